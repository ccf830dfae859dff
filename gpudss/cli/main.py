"""How the gpudss command starts and ends. It imports little, so that it handles signals from its first moments."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence

from gpudss.cli.limits import address_space, fit_address_space, out_of_address_space, share_one_heap
from gpudss.errors import GpudssError
from gpudss.runtime.stopping import handling, stop

_NO_MEMORY = "The machine ran out of memory. Give a smaller --memory, so that more goes to temporary files."


def main(arguments: Sequence[str] | None = None) -> None:
    with handling(stop):
        try:
            share_one_heap()
            fit_address_space()
            from gpudss.cli.commands import dispatch

            show_notes()
            dispatch(sys.argv[1:] if arguments is None else arguments)
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:  # a library written in Rust raises one that is no Exception
            if (message := _explanation(error)) is None:
                raise
            sys.exit(f"error: {message}")


def show_notes() -> None:
    from gpudss.cli import console

    console.show_notes()


def _explanation(error: BaseException) -> str | None:
    """What to tell the user; None for a fault in gpudss, which keeps its traceback."""
    if isinstance(error, GpudssError):
        return str(error)
    if message := out_of_address_space(error):
        return message
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return _NO_MEMORY
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return "The system allows no more threads. Give fewer --threads, or raise ulimit -u."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename and error.strerror else f"{error}."
    return None


def program() -> None:
    """`main` as a process of its own, which may set what a library may not."""
    succeeded: list[bool] = []
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and the engine has its own
    sys.setswitchinterval(0.0005)  # a thread that has finished a compiled call should not wait long to start the next
    gc.set_threshold(100_000)  # collecting among the libraries' objects slows their import
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # once `main` has ended, there is nothing left to tidy
    # This runs after every library's own tidying, and spares the time of taking their objects apart.
    atexit.register(lambda: succeeded and os._exit(0))
    try:
        main()
    except SystemExit as ended:
        if isinstance(ended.code, str) and address_space():  # a library that half loaded can crash as Python ends
            print(ended.code, file=sys.stderr, flush=True)
            os._exit(1)
        if not ended.code:
            sys.stdout.flush()
            succeeded.append(True)
        raise
