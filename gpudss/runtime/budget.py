"""The one memory budget: what a job must hold, how many threads fit, and where each large array goes."""

import contextlib
import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpudss.backend.arrays import Array
from gpudss.backend.devices import Device
from gpudss.errors import ResourceError
from gpudss.options.execution import Resources
from gpudss.runtime.resources import describe_bytes, memory_budget, thread_count
from gpudss.runtime.spill import DiskArray, SpillFile

PROCESS_BYTES = 300_000_000  # Python and its libraries
THREAD_BYTES = 64_000_000  # one chunk's arrays, or one block of text
FLOAT_BYTES = 6  # held for each float of a pass's width, since not all are live at once
SITE_BYTES = 16  # a position, and the summaries that grow with the sites
_DENSE_HALO = 1.25  # a chunk's halo also spans the smoothing window, whose sites are not known ahead
_MOST_WORKING_BYTES = 24 << 30  # longer chunks hide no more of a GPU's launch costs


def working_bytes(free: int) -> int:
    """The part of a device's free memory that is left for one chunk's arrays. Counts and results may fill the rest."""
    return min(free // 4, _MOST_WORKING_BYTES)


class Budget:
    """The limit, less what a step over `sites` cannot do without and the bytes that earlier steps still hold.

    Half of the rest may hold large arrays, which go to a temporary file beyond that. The other half is `spare`, for
    the step's own use, such as sorting p-values.
    """

    def __init__(self, resources: Resources, sites: int = 0, held: int = 0) -> None:
        self.limit, self._fixed = memory_budget(resources.memory), PROCESS_BYTES + SITE_BYTES * sites + held
        self.require(0, f"These {sites:,} sites need" if sites else "Python and its libraries need")
        free = self.limit - self._fixed
        self.threads = min(thread_count(resources.threads), max(free // (2 * THREAD_BYTES), 1))
        self.spare = self._room = (free - self.threads * THREAD_BYTES) // 2
        self.device_reserve = 0  # the engine sets it, once it has a device
        self._lock = threading.RLock()
        self._spill: weakref.ref[SpillFile] | None = None

    def require(self, size: int, what: str, remedy: str = "use a larger machine") -> None:
        """Refuse a step that must hold `size` bytes at once, if they do not fit. `what` ends in "need" or "needs"."""
        if (needed := self._fixed + THREAD_BYTES + size) > self.limit:
            needed += -needed % (10**8 if needed > 10**9 else 10**6)  # up to a budget that is enough
            raise ResourceError(
                f"{what} {describe_bytes(needed)} of memory and the budget is {describe_bytes(self.limit)}. "
                f"Raise --memory, or {remedy}."
            )

    def threads_for(self, chunk_bytes: int, what: str) -> int:
        """How many threads can each hold a chunk of this size, which may take what is spare. One must."""
        room = self.threads * THREAD_BYTES + self.spare
        if chunk_bytes > room:
            self.require(2 * (chunk_bytes - THREAD_BYTES), what)
        return min(self.threads, max(room // max(chunk_bytes, 1), 1))

    def require_chunk(self, least_floats: int, what: str, *, counts_in_memory: bool) -> None:
        """As `threads_for`, before the counts are read. They may then fill half of what is left."""
        chunk_bytes = int(_DENSE_HALO * FLOAT_BYTES * least_floats)
        self.require((4 if counts_in_memory else 2) * (chunk_bytes - THREAD_BYTES), what)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike, device: Device | None = None) -> Array:
        """Room for an array: on the device while it has plenty, then in host memory, then in a temporary file."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if device and not device.is_host and size < device.free_bytes() - self.device_reserve:
            with contextlib.suppress(MemoryError):  # free memory can be in pieces, or another process can take it
                return device.empty(shape, np.dtype(dtype).name)
        return self._held(np.empty(shape, dtype)) if self._take(size) else self._spilled(shape, dtype)

    def keep(self, values: NDArray[Any]) -> Array:
        """The array itself if there is room for it, and otherwise a copy in a temporary file."""
        if self._take(values.nbytes):
            return self._held(values)
        spilled = self._spilled(values.shape, values.dtype)
        spilled[..., :] = values
        return spilled

    def _take(self, size: int) -> bool:
        with self._lock:
            if fits := size <= self._room:
                self._room -= size
            return fits

    def _held(self, values: NDArray[Any]) -> NDArray[Any]:
        weakref.finalize(values, self._take, -values.nbytes)
        return values

    def _spilled(self, shape: tuple[int, ...], dtype: DTypeLike) -> DiskArray:
        with self._lock:
            spill = (self._spill and self._spill()) or SpillFile()
            self._spill = weakref.ref(spill)
        return DiskArray(shape, dtype, spill)


def held_bytes(*arrays: Array) -> int:
    """The host memory that arrays hold, which may be on a device or in a file."""
    return sum(array.nbytes for array in arrays if type(array) is np.ndarray)
