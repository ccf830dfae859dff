"""Settings of the whole process, which the command may make and a library may not."""

import ctypes
import os
import sys

from gpudss.errors import ResourceError

if sys.platform == "linux":
    import resource

LEAST_ADDRESS_SPACE = 550_000_000  # what the libraries map. With less, some of them abort the process.
_BYTES_FOR_AN_ARENA = 4_000_000_000
_MALLOC = {-8: 1, -3: 32_000_000, -1: 256_000_000}  # glibc's M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD
_REMEDY = "That limit counts far more than the memory in use. Raise it"


def limit_libraries(threads: int | None) -> None:
    """Polars sizes its own pool of threads once, when it is imported."""
    if threads and "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))


def share_one_heap() -> None:
    """What one step or thread frees, the next then reuses. NumPy allocates under Python's lock, so none waits more."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for setting in _MALLOC.items():
            mallopt(*setting)


def address_space() -> int | None:
    """The limit of `ulimit -v`, which some batch queues set."""
    if sys.platform != "linux" or (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return None
    return limit


def fit_address_space() -> None:
    """Polars's allocator reserves a gigabyte for a few threads, and uses little of it. Under a limit it may not."""
    if (limit := address_space()) is None:
        return
    if limit < LEAST_ADDRESS_SPACE:
        raise ResourceError(f"{_limited(limit)}, and gpudss needs {LEAST_ADDRESS_SPACE / 1e6:.0f} MB. {_REMEDY}.")
    arenas = max(limit // _BYTES_FOR_AN_ARENA, 1)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{arenas},retain:false,background_thread:false")


def out_of_address_space(error: BaseException) -> str | None:
    """A message, if the process has come near enough to that limit for it to explain a failure.

    Each library fails there in its own way: to load, to start a thread, or with an error about something else.
    """
    if (limit := address_space()) is None:
        return None
    with open("/proc/self/status", "rb", buffering=0) as status:  # noqa: PTH123
        peak = 1024 * int(status.read(4096).partition(b"VmPeak:")[2].split()[0])
    if peak < limit // 2 and not isinstance(error, MemoryError):
        return None
    cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    return f"{_limited(limit)}, and that is too little ({cause}). {_REMEDY}, or give fewer --threads or less --memory."


def _limited(limit: int) -> str:
    return f"The address space is limited to {limit / 1e6:,.0f} MB, as by ulimit -v"
