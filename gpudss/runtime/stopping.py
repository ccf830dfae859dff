"""What happens when a signal asks the process to stop.

Python raises KeyboardInterrupt wherever the main thread happens to be. Inside an import, a callback from C or a
finaliser, the exception is lost or crashes the process. So the command raises none: it tidies up and exits there.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
_TIDYING_SECONDS = 20  # a server that does not answer must not keep the process alive
_pending: list[Callable[[], Any]] = []


@contextmanager
def handling(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Give the signals to `handler` for a while. One that is ignored, as under nohup, stays so."""
    on_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in SIGNALS if on_main}
    previous = {number: old for number, old in previous.items() if old not in (signal.SIG_IGN, None)}
    try:
        for number in previous:
            signal.signal(number, handler)
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives during the block takes effect after it."""
    arrived: list[int] = []
    try:
        with handling(lambda number, _: arrived.append(number)):
            yield
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def tidying(tidy: Callable[[], Any]) -> Iterator[None]:
    """Call `tidy` when the block ends, in whatever way, or when a signal stops the command within it."""
    _pending.append(tidy)
    try:
        yield
    finally:
        with uninterrupted():
            _pending.remove(tidy)
            tidy()


def on_stop(tidy: Callable[[], Any]) -> None:
    """Call `tidy` if a signal stops the command."""
    _pending.append(tidy)


def stop(number: int, _: Any) -> None:
    """The command's signal handler. It does not return."""
    try:
        for other in SIGNALS:
            signal.signal(other, lambda *_: None)
        with suppress(RuntimeError):
            threading.Timer(_TIDYING_SECONDS, os._exit, [128 + number]).start()
        for tidy in _pending[::-1]:
            with suppress(Exception):
                tidy()
        os.write(2, f"Stopped by {signal.Signals(number).name}.\n".encode())
        sys.stdout.flush()
    finally:
        os._exit(128 + number)
