"""The memory model: what a job must hold, and where each column of results goes."""

import contextlib
import math
import threading
import weakref

import numpy as np

from gpudss.backend.arrays import Array
from gpudss.backend.devices import Device
from gpudss.data.table import DiskColumn
from gpudss.errors import ResourceError
from gpudss.runtime.resources import describe_bytes

PROCESS_BYTES = 300_000_000  # Python and its libraries
THREAD_BYTES = 64_000_000  # one chunk's arrays, or one block of text
SITE_BYTES = 16  # a position, and the summaries that grow with the sites: prior estimates, null candidates
_MOST_WORKING_BYTES = 24 << 30  # longer chunks hide no more of a GPU's launch costs


def working_bytes(free: int) -> int:
    """The part of a device's free memory that is left for one chunk's arrays. Counts and results may fill the rest."""
    return min(free // 4, _MOST_WORKING_BYTES)


class Memory:
    """A budget, less what a job of this size cannot do without. Half of the rest may hold columns."""

    def __init__(self, budget: int, sites: int, resident: int, threads: int) -> None:
        fixed = PROCESS_BYTES + SITE_BYTES * sites + resident
        if budget < fixed + THREAD_BYTES:
            raise ResourceError(
                f"These {sites:,} sites need {describe_bytes(fixed + THREAD_BYTES)} of memory and the budget is "
                f"{describe_bytes(budget)}. Raise --memory, or use a larger machine."
            )
        self.threads = min(threads, max((budget - fixed) // (2 * THREAD_BYTES), 1))
        # Bytes for a step's own use, such as sorting p-values.
        self.spare = self._room = (budget - fixed - self.threads * THREAD_BYTES) // 2
        self.device_reserve = 0  # the engine sets it, once it has a device
        self._lock = threading.RLock()

    def column(self, shape: tuple[int, ...], dtype: str, device: Device) -> Array:
        """Room for results: on the device while it has plenty, then in host memory, then in a temporary file."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not device.is_host and size < device.free_bytes() - self.device_reserve:
            with contextlib.suppress(MemoryError):  # free memory can be in pieces, or another process can take it
                return device.empty(shape, dtype)
        with self._lock:
            if size > self._room:
                return DiskColumn(shape, dtype)
            self._room -= size
        column = np.empty(shape, dtype)
        weakref.finalize(column, self._release, size)
        return column

    def _release(self, size: int) -> None:
        with self._lock:
            self._room += size
