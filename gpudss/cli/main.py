"""How the gpudss command starts and ends. It imports little, so that it handles signals from its first moments."""

import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence

from gpudss.errors import GpudssError
from gpudss.io.stopping import handling, stop

if sys.platform == "linux":
    import resource

_NO_MEMORY = "The machine ran out of memory. Give a smaller --memory, so that more goes to temporary files."


def main(arguments: Sequence[str] | None = None) -> None:
    with handling(stop):
        try:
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


def limit_libraries(threads: int | None) -> None:
    """Polars sizes its own pool of threads once, when it is imported."""
    if threads and "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))


def _explanation(error: BaseException) -> str | None:
    """What to tell the user; None for a fault in gpudss, which keeps its traceback."""
    if isinstance(error, GpudssError):
        return str(error)
    # At this limit a library fails in its own way: to load, to start a thread, or with an error about something else.
    if limit := _address_space():
        lines = str(error).strip().splitlines() or [type(error).__name__]
        return (
            f"gpudss failed ({lines[-1]}) with its address space limited to {limit / 1e6:,.0f} MB, as by ulimit -v. "
            "That limit counts far more than the memory in use. Raise it, or give fewer --threads."
        )
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return _NO_MEMORY
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return "The system allows no more threads. Give fewer --threads, or raise ulimit -u."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename and error.strerror else f"{error}."
    return None


def _address_space() -> int | None:
    """The limit on it, if the process has come near enough for that to explain a failure."""
    if sys.platform != "linux":
        return None
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return None
    with open("/proc/self/status", "rb", buffering=0) as status:  # noqa: PTH123
        peak = 1024 * int(status.read(4096).partition(b"VmPeak:")[2].split()[0])
    return limit if limit - peak < max(limit // 2, 10**9) else None


def program() -> None:
    """`main` as a process of its own, which may set what a library may not."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and the engine has its own
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that NumPy can reuse what Arrow frees
    gc.set_threshold(100_000)  # collecting among the libraries' objects slows their import, and the exit
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # once `main` has ended, there is nothing left to tidy
    try:
        main()
    finally:
        gc.freeze()
