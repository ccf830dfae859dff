"""Finding and choosing the device that computes."""

import contextlib
import logging
import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudss.backend import cards
from gpudss.backend.arrays import Array, is_cupy, is_device_array, namespace, to_host
from gpudss.backend.jit import native
from gpudss.errors import DeviceError, InputError

log = logging.getLogger(__name__)

# The seconds that `auto` goes by. Only the CPU's are measured; docs/dev/gpu.md says where the others come from.
_CPU_CELL, _GPU_CELL = 1e-7, 1.5e-9  # to test one site of one sample, on one core or on a card
_THREAD_POWER = 0.85  # the CPU's speed grows as this power of its threads
_CUDA_START, _CUDA_COMPILING = 1.0, 6.0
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

    @property
    def members(self) -> tuple["Device", ...]:
        """The devices that this one stands for, each of which takes tasks."""
        return (self,)

    def put(self, array: Array) -> Array:
        """The array on this device; no copy if it is there."""
        return to_host(array)

    def fill(self, target: Array, host: Array) -> None:
        """Write host values into a view of an array on this device."""
        target[...] = self.put(host)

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
    """A GPU. Its `helpers` are further ones, which share the passes over the counts."""

    number: int = 0
    helpers: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return ", ".join(f"cuda:{number} ({cards.model(number)})" for number in (self.number, *self.helpers))

    @property
    def is_host(self) -> bool:
        return False

    @property
    def members(self) -> tuple[Device, ...]:
        return tuple(CudaDevice(number=number) for number in (self.number, *self.helpers))

    def put(self, array: Array) -> Array:
        if is_cupy(array) and array.device.id == self.number:
            return array
        host = to_host(array)  # not every pair of cards can reach each other
        with self.active():
            return cards.upload(host)

    def fill(self, target: Array, host: Array) -> None:
        with self.active():
            cards.upload(host, target)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        import cupy

        with self.active():
            return cupy.empty(shape, dtype)

    def free_bytes(self) -> int:
        with self.active():
            return cards.free_bytes()

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return cards.using(self.number)

    def wait(self) -> None:
        import cupy

        with self.active():
            cupy.cuda.get_current_stream().synchronize()


ORACLE = Device(compiled=False)


def cuda_problem(number: int = 0) -> str | None:
    """Why a GPU cannot be used, or None."""
    return cards.problem(number)


def gpu_is_quicker(cells: int, threads: int) -> bool:
    """By an estimate of each device's seconds, made without starting CUDA."""
    start = _CUDA_START if "cupy" not in sys.modules else 0.1 * _CUDA_START
    saved = cells * (_CPU_CELL / threads**_THREAD_POWER - _GPU_CELL) - start
    return saved > 0 and cards.cupy_installed() and (saved > _CUDA_COMPILING or cards.kernels_cached())


def choose_device(request: str | Device, cells: int, sample: Array = None, *, threads: int = 1) -> Device:
    """The device for a job of this many cells. With 'auto', counts that are on a device, as `sample` is, stay there."""
    if isinstance(request, Device):
        return request
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d{1,9}|all))?", str(request))
    if match is None:
        raise InputError(f"The device is {request!r}. Choose auto, cpu, cuda, cuda:N or cuda:all.")
    cpu = Device(compiled=cells >= native.COMPILE_FROM_CELLS)
    if request == "cpu":
        return cpu
    if is_cupy(sample) and match[1] is None:
        return CudaDevice(number=sample.device.id)
    if request == "auto" and is_device_array(sample):
        return ArrayApiDevice(sample=sample)
    if request == "auto" and not gpu_is_quicker(cells, threads):
        return cpu
    numbers = range(max(cards.count(), 1)) if match[1] == "all" else [int(match[1] or 0)]
    problems = {number: cuda_problem(number) for number in numbers}
    if usable := [number for number, problem in problems.items() if problem is None]:
        for number in problems.keys() - usable:
            log.warning("Leaving out GPU %d: %s.", number, problems[number])
        return CudaDevice(number=usable[0], helpers=tuple(usable[1:]))
    if request != "auto":
        raise DeviceError(
            f"Cannot run on {request}: {problems[numbers[0]]}. {INSTALL_ADVICE} Or choose the device cpu."
        )
    log.warning("Using the CPU: %s.", problems[0])
    return cpu
