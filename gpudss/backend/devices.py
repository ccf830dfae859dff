"""Finding and choosing the device that computes."""

import contextlib
import functools
import importlib.util
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, is_cupy, is_device_array, namespace, to_host
from gpudss.backend.jit import native
from gpudss.errors import DeviceError, InputError

log = logging.getLogger(__name__)

# Starting CUDA takes about a second, in which the CPU tests this many cells.
GPU_FROM_CELLS = 10_000_000
INSTALL_ADVICE = (
    "For an NVIDIA GPU, install its driver and, in the gpudss checkout, run: pip install '.[cuda13]' "
    "(or '.[cuda12]' if nvidia-smi shows CUDA 12)."
)


@dataclass(frozen=True)
class Device:
    """The CPU, with compiled loops or as plain NumPy, which is the oracle."""

    compiled: bool = True

    @property
    def name(self) -> str:
        return "cpu"

    @property
    def is_host(self) -> bool:
        return True

    def put(self, array: Array) -> Array:
        """The array on this device; no copy if it is there."""
        return to_host(array)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.empty(shape, dtype)

    def free_bytes(self) -> int:
        """Memory of its own that the device can still give; the host's is budgeted apart."""
        return 0

    def active(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which this thread computes on this device."""
        return native.compiling(self.compiled)

    def wait(self) -> None:
        """Return once the work that this thread has queued is done."""


@dataclass(frozen=True)
class ArrayApiDevice(Device):
    """The device that `sample` is on, for any array API library."""

    sample: Array = None
    assumed_bytes: int = 2**33  # the standard has no way to ask

    @property
    def name(self) -> str:
        return str(self.sample.device)

    @property
    def is_host(self) -> bool:
        return False

    def put(self, array: Array) -> Array:
        return namespace(self.sample).asarray(array, device=self.sample.device)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        xp = namespace(self.sample)
        return xp.empty(shape, dtype=getattr(xp, dtype), device=self.sample.device)

    def free_bytes(self) -> int:
        return self.assumed_bytes


@dataclass(frozen=True)
class CudaDevice(Device):
    number: int = 0

    @property
    def name(self) -> str:
        return f"cuda:{self.number} ({_gpu_model(self.number)})"

    @property
    def is_host(self) -> bool:
        return False

    def put(self, array: Array) -> Array:
        import cupy

        with self.active():
            if is_cupy(array):
                return cupy.asarray(array)
            # asarray would stage a copy in page-locked memory, which is slow to get and is then held.
            host = to_host(array)
            copy = cupy.empty(host.shape, host.dtype, "F" if np.isfortran(host) else "C")  # or `set` would transpose it
            copy.set(host)
            return copy

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        import cupy

        with self.active():
            return cupy.empty(shape, dtype)

    def free_bytes(self) -> int:
        import cupy

        with self.active():
            return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        import cupy

        with cupy.cuda.Device(self.number):
            yield

    def wait(self) -> None:
        import cupy

        with self.active():
            cupy.cuda.get_current_stream().synchronize()


@functools.cache
def _gpu_model(number: int) -> str:
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


def cupy_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


def gpu_count() -> int:
    """How many GPUs this process sees; 0 without CuPy or a driver."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


def cuda_versions() -> dict[str, str]:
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
def cuda_problem(number: int = 0) -> str | None:
    """Why GPU `number` cannot be used, or None if it compiles and runs a kernel and a matrix product."""
    if not cupy_installed():
        return "CuPy is not installed"
    try:
        import cupy

        if number >= (count := cupy.cuda.runtime.getDeviceCount()):
            return f"there is no GPU {number}; this process sees {count}"
        with cupy.cuda.Device(number):
            ones = cupy.ones((2, 2))
            (ones @ (ones + 1.0)).get()
    except Exception as error:  # a missing driver or toolkit raises many types, some of them CuPy's own
        return f"CuPy is installed but cannot use a GPU ({' '.join(str(error).split())[:200]})"
    return None


def choose_device(request: str | Device, cells: int, sample: Array = None) -> Device:
    """The device for a job of this many cells. With 'auto', counts that are on a device, as `sample` is, stay there."""
    if isinstance(request, Device):
        return request
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", request)
    if match is None:
        raise InputError(f"The device is {request!r}. Choose auto, cpu, cuda or cuda:N.")
    cpu = Device(compiled=cells >= native.COMPILE_FROM_CELLS)
    if request == "cpu":
        return cpu
    if is_cupy(sample) and match[1] is None:
        return CudaDevice(number=sample.device.id)
    if request == "auto" and is_device_array(sample):
        return ArrayApiDevice(sample=sample)
    if request == "auto" and (cells < GPU_FROM_CELLS or not cupy_installed()):
        return cpu
    number = int(match[1] or 0)
    if (problem := cuda_problem(number)) is None:
        return CudaDevice(number=number)
    if request != "auto":
        raise DeviceError(f"Cannot run on {request}: {problem}. {INSTALL_ADVICE} Or choose the device cpu.")
    log.warning("Using the CPU: %s.", problem)
    return cpu
