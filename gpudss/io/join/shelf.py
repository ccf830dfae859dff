"""Where arrays wait between the steps of reading: in memory up to an allowance, then in temporary files."""

import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpudss.runtime.spill import DiskArray

_SMALLEST_FILE = 1 << 24


class Shelved(Protocol):
    """A 1-D array that is read and written by slices."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> NDArray[Any]: ...
    def __setitem__(self, span: slice, values: NDArray[Any], /) -> None: ...


class _OnDisk:
    def __init__(self, file: DiskArray, offset: int, array: NDArray[Any]) -> None:
        self._file, self._offset, self._length, self._dtype = file, offset, len(array), array.dtype
        self[:] = array

    def __len__(self) -> int:
        return self._length

    def _bytes(self, span: slice) -> slice:
        start, stop, _ = span.indices(self._length)
        return slice(self._offset + start * self._dtype.itemsize, self._offset + stop * self._dtype.itemsize)

    def __getitem__(self, span: slice, /) -> NDArray[Any]:
        return self._file[self._bytes(span)].view(self._dtype)

    def __setitem__(self, span: slice, values: NDArray[Any], /) -> None:
        self._file[self._bytes(span)] = np.ascontiguousarray(values, self._dtype).view(np.uint8)


class Shelf:
    """Keeps arrays for any thread. A temporary file goes when the shelf and the last array in it have gone."""

    def __init__(self, allowance: int) -> None:
        self.allowance, self.resident, self.on_disk = allowance, 0, 0
        self._file: DiskArray | None = None
        self._used = 0
        self._lock = threading.Lock()

    def put(self, array: NDArray[Any]) -> Shelved:
        size = array.nbytes
        with self._lock:
            if not size or self.resident + size <= self.allowance:
                self.resident += size
                return array
            if self._file is None or self._used + size > self._file.shape[0]:
                # Each file is larger than the last, so that few are open however much is kept.
                self._file, self._used = DiskArray(max(size, _SMALLEST_FILE, self.on_disk // 8), np.uint8), 0
            file, offset = self._file, self._used
            self._used += size
            self.on_disk += size
        return _OnDisk(file, offset, array)
