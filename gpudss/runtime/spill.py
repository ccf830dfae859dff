"""Arrays kept in temporary files, for what does not fit in the memory budget."""

import math
import shutil
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpudss.errors import ResourceError
from gpudss.runtime.resources import describe_bytes

_REMEDY = "Free some space, point TMPDIR at a larger disk, or raise --memory."


class SpillFile:
    """A file with no name, so it goes with its last array, however the process ends. `TMPDIR` chooses its folder."""

    def __init__(self) -> None:
        self.size, self.lock = 0, threading.Lock()
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.raw.close)

    def reserve(self, size: int) -> int:
        """The offset of `size` new bytes."""
        if size > shutil.disk_usage(folder := tempfile.gettempdir()).free:
            raise ResourceError(f"{folder} has no room for {describe_bytes(size)} of temporary data. {_REMEDY}")
        with self.lock:
            self.size += size
            return self.size - size


class DiskArray:
    """A (sites,) or (rows, sites) array, zero at first, that any thread reads and writes as `[..., start:stop]`.

    It is read rather than mapped, so it never counts as the process's memory. It pickles as a plain array.
    """

    def __init__(self, shape: int | tuple[int, ...], dtype: DTypeLike, spill: SpillFile | None = None) -> None:
        self.shape, self.dtype = shape if isinstance(shape, tuple) else (shape,), np.dtype(dtype)
        self._site_bytes, self._spill = math.prod(self.shape[:-1]) * self.dtype.itemsize, spill or SpillFile()
        self._offset = self._spill.reserve(self._site_bytes * self.shape[-1])

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[..., :],)

    def _seek(self, index: Any) -> int:
        """Go to the first of some sites, and say how many they are."""
        start, stop, _ = (index[-1] if isinstance(index, tuple) else index).indices(self.shape[-1])
        self._spill.file.seek(self._offset + start * self._site_bytes)
        return int(max(stop - start, 0))

    def __getitem__(self, index: Any) -> NDArray[Any]:
        with self._spill.lock:
            values = np.zeros((self._seek(index), *self.shape[:-1]), self.dtype)
            self._spill.file.readinto(values.reshape(-1).data)
        return values.T

    def take(self, sites: NDArray[np.int64], axis: int) -> NDArray[Any]:
        """Some sites in any order, as NumPy's `take` gives them for the last axis."""
        return np.concatenate([self[..., :0], *(self[..., site : site + 1] for site in sites.tolist())], axis=axis)

    def __setitem__(self, index: Any, values: NDArray[Any]) -> None:
        data = np.ascontiguousarray(values.T, self.dtype).reshape(-1).data
        try:
            with self._spill.lock:
                self._seek(index)
                self._spill.file.write(data)
                self._spill.file.flush()
        except OSError as error:
            where = tempfile.gettempdir()
            raise ResourceError(f"Cannot write temporary data in {where}: {error.strerror}. {_REMEDY}") from error
