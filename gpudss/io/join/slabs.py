"""Many small arrays kept within the budget, in a few large ones."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.runtime.budget import Budget

_SLAB_BYTES = 34_000_000  # over 32 MiB, so that malloc maps it on its own: in huge pages, and returned once freed


class Slabs:
    """Keeps copies of arrays for any thread. Small blocks from malloc would stay with the process after their use."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self._free, self._may_grow = np.empty(0, np.uint8), budget.spare >= 2 * _SLAB_BYTES

    def keep(self, values: NDArray[Any], dtype: Any = None) -> Any:
        """A copy, of `dtype` if given, in memory or in a temporary file. It is read and written as `[..., a:b]`."""
        dtype = np.dtype(dtype or values.dtype)
        size, place = values.size * dtype.itemsize, None
        with self._lock:
            if len(self._free) < size <= _SLAB_BYTES // 4 and self._may_grow:
                slab = self._budget.array((_SLAB_BYTES,), np.uint8)
                self._may_grow = isinstance(slab, np.ndarray)
                self._free = slab if self._may_grow else self._free
            if size <= len(self._free):
                place, self._free = self._free[:size], self._free[-(-size // 8) * 8 :]
        if place is None:
            return self._budget.keep(values.astype(dtype))
        kept = place.view(dtype).reshape(values.shape)
        kept[...] = values
        return kept
