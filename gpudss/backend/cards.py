"""NVIDIA cards through CuPy: which there are, computing on one, its memory, and copies to and from it."""

import contextlib
import functools
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.errors import DeviceError, GpudssError

# Large copies go through page-locked buffers of one size, which CuPy's pool then hands out again and again.
_BUFFER_BYTES, _DIRECT_BYTES = 4 << 20, 1 << 16
_FEW_ROWS = 32
_REMEDY = "Choose the device cpu, and run `gpudss doctor` to check the GPU."


class CardMemoryError(DeviceError, MemoryError):
    """A GPU's own memory is used up."""


def cupy_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


def count() -> int:
    """How many GPUs this process sees; 0 without CuPy or a driver."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


@functools.cache
def model(number: int) -> str:
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


def versions() -> dict[str, str]:
    """CuPy's version, and the CUDA versions of its runtime and of the driver, where CuPy can tell."""
    found = {}
    with contextlib.suppress(ImportError, RuntimeError):
        import cupy

        found["cupy"] = cupy.__version__
        for part in ("runtime", "driver"):
            if version := getattr(cupy.cuda.runtime, f"{part}GetVersion")():
                found[f"CUDA {part}"] = f"{version // 1000}.{version % 1000 // 10}"
    return found


@functools.cache
def problem(number: int) -> str | None:
    """Why GPU `number` cannot be used, or None if it gets a matrix product, a kernel and a sort right."""
    if not cupy_installed():
        return "CuPy is not installed"
    try:
        import cupy

        if number >= (seen := cupy.cuda.runtime.getDeviceCount()):
            return f"there is no GPU {number}; this process sees {seen}"
        with using(number):
            host = np.arange(900.0).reshape(30, 30) * 37 % 101
            values = cupy.asarray(host)
            found = cupy.sort((values @ values).reshape(-1)[::2]).get()
        if not np.array_equal(found, np.sort((host @ host).ravel()[::2])):
            return f"GPU {number} gets a simple calculation wrong"
    except Exception as error:  # a missing driver or toolkit raises many types, some of them CuPy's own
        return f"CuPy is installed but cannot use a GPU ({_briefly(error.__cause__ or error)})"
    return None


def _briefly(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def failure(number: int, what: str) -> DeviceError:
    return DeviceError(f"GPU {number} {what}. {_REMEDY}")


@contextlib.contextmanager
def using(number: int) -> Iterator[None]:
    """A context in which this thread computes on a GPU, and in which whatever fails there is a DeviceError."""
    import cupy

    runtime, restore = cupy.cuda.runtime, False
    try:
        if (before := runtime.getDevice()) != number:
            # Every thread begins on GPU 0, and going back there would start it, though it may be someone else's.
            restore = bool(
                before or (cupy.cuda.driver.ctxGetCurrent() and cupy.get_default_memory_pool().total_bytes())
            )
            runtime.setDevice(number)
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        remedy = "Free some, raise CUPY_GPU_MEMORY_LIMIT if it is set, or choose the device cpu."
        raise CardMemoryError(f"GPU {number} ran out of memory. {remedy}") from error
    except (GpudssError, MemoryError, OSError):
        raise
    except Exception as error:
        raise failure(number, f"failed ({_briefly(error)})") from error
    finally:
        if restore:
            with contextlib.suppress(RuntimeError):  # after a fault, CUDA refuses every call
                runtime.setDevice(before)


def free_bytes() -> int:
    """What the current GPU can still give, within the limit of CuPy's pool."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = int(cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes())
    return min(free, max(pool.get_limit() - pool.used_bytes(), 0)) if pool.get_limit() else free


def _in_rows(array: Any) -> bool:
    """Whether a GPU's array is a few rows that are each contiguous, so that copying it needs no kernel."""
    return bool(array.ndim == 2 and len(array) <= _FEW_ROWS and array.strides[1] == array.itemsize)


def _staged(array: Any, host: NDArray[Any]) -> Iterator[tuple[Any, NDArray[Any], NDArray[Any]]]:
    """Matching contiguous parts of a GPU's array and the host's, each with page-locked room for it."""
    import cupy

    step = _BUFFER_BYTES // array.itemsize
    buffer = np.frombuffer(cupy.cuda.alloc_pinned_memory(_BUFFER_BYTES), array.dtype, step)
    runs = [(array.reshape(-1), host.reshape(-1))] if array.flags.c_contiguous else zip(array, host, strict=True)
    for there, here in runs:
        for start in range(0, len(here), step):
            yield there[start : start + step], here[start : start + step], buffer[: len(here) - start]


def upload(host: NDArray[Any], out: Any = None) -> Any:
    """A copy on the current GPU, in `out` if that is given. CuPy's own would lock memory of the array's whole size."""
    import cupy

    if out is None:
        if host.size > 1 and not any(host.strides):
            return cupy.broadcast_to(cupy.asarray(host.flat[:1]), host.shape)
        if host.nbytes <= _DIRECT_BYTES:
            return cupy.asarray(host)
        return upload(host.T).T if np.isfortran(host) else upload(host, cupy.empty(host.shape, host.dtype))
    if not (out.flags.c_contiguous or _in_rows(out)):
        out[...] = upload(host)
        return out
    for there, here, buffer in _staged(out, host):
        buffer[:] = here
        there.set(buffer)
        cupy.cuda.get_current_stream().synchronize()
    return out


def download(array: Any, out: NDArray[Any] | None) -> NDArray[Any]:
    """A GPU's array in host memory: in `out`, which is contiguous and may be of another type, or in a new array."""
    import cupy

    out = np.empty(array.shape, array.dtype) if out is None else out
    with using(array.device.id):
        if array.size > 1 and not any(array.strides):
            out[...] = array[(0,) * array.ndim].get()
            return out
        whole = array if array.flags.c_contiguous or _in_rows(array) else cupy.ascontiguousarray(array)
        for there, here, buffer in _staged(whole, out):
            here[:] = there.get(out=buffer)
    return out


def _receipt() -> Path:
    """It lies in CuPy's cache, and so goes when that is cleared. Finding it needs no CuPy."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache"))  # noqa: PTH111
    spec = importlib.util.find_spec("cupy")
    installed = int(Path(spec.origin).stat().st_mtime) if spec and spec.origin else 0
    return folder / f"gpudss-{gpudss.__version__}-{installed}"


def kernels_cached() -> bool:
    """Whether this gpudss has run a test with this CuPy, whose cache then holds most of the kernels."""
    return os.path.exists(_receipt())  # noqa: PTH110 (never raises)


def note_kernels_cached() -> None:
    with contextlib.suppress(OSError):
        if os.environ.get("CUPY_CACHE_IN_MEMORY", "0") == "0":
            _receipt().touch()
