"""Arrays kept in a temporary file, for what does not fit in the memory budget."""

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


class DiskArray:
    """A 1-D array, zero at first, that is read and written by slices from any thread.

    The file has no name, so it goes when the array does, however the process ends. It is read rather than mapped,
    so it never counts as the process's memory. `TMPDIR` chooses its folder.
    """

    def __init__(self, length: int, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = (length,)
        size, folder = length * self.dtype.itemsize, tempfile.gettempdir()
        if size > shutil.disk_usage(folder).free:
            raise ResourceError(f"{folder} has no room for {describe_bytes(size)} of temporary data. {_REMEDY}")
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()

    def __getitem__(self, span: slice) -> NDArray[Any]:
        start, stop, _ = span.indices(self.shape[0])
        values = np.zeros(max(stop - start, 0), self.dtype)
        with self._lock:
            self._file.seek(start * self.dtype.itemsize)
            self._file.readinto(values.data)
        return values

    def __setitem__(self, span: slice, values: NDArray[Any]) -> None:
        start, _, _ = span.indices(self.shape[0])
        data = np.ascontiguousarray(values, self.dtype).data
        try:
            with self._lock:
                self._file.seek(start * self.dtype.itemsize)
                self._file.write(data)
                self._file.flush()
        except OSError as error:
            where = tempfile.gettempdir()
            raise ResourceError(f"Cannot write temporary data in {where}: {error.strerror}. {_REMEDY}") from error
