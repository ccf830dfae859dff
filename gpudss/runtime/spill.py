"""Arrays kept in temporary files, for what does not fit in the memory budget."""

import io
import math
import shutil
import tempfile
import threading
import uuid
import weakref
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from gpudss.errors import ResourceError
from gpudss.runtime.resources import describe_bytes

_REMEDY = "Free some space, point TMPDIR at a larger disk, or raise --memory."


class SpillFile:
    """A file that goes with its last array.

    In `TMPDIR` it has no name, so it also goes however the process ends. In another `folder` it has a `path`.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.size, self.lock, self.folder = 0, threading.Lock(), folder or tempfile.gettempdir()
        self.remedy = "Choose a writable folder with room." if folder else _REMEDY
        self.path = folder and folder / uuid.uuid4().hex
        self.file: Any = self.path.open("x+b") if self.path else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.raw.close)
        if self.path:
            weakref.finalize(self, self.path.unlink, missing_ok=True)

    def reserve(self, size: int) -> int:
        """The offset of `size` new bytes."""
        if size > shutil.disk_usage(self.folder).free:
            raise ResourceError(f"{self.folder} has no room for {describe_bytes(size)} of data. {self.remedy}")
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
            values = np.empty((self._seek(index), *self.shape[:-1]), self.dtype)
            data = values.reshape(-1).view(np.uint8)
            data[self._spill.file.readinto(data.data) :] = 0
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
            spill = self._spill
            raise ResourceError(f"Cannot write to {spill.folder}: {error.strerror}. {spill.remedy}") from error


class NpyColumn(DiskArray):
    """A column in a .npy file of its own, so that saving it takes only another name for its `path`."""

    def __init__(self, sites: int, dtype: DTypeLike, folder: Path) -> None:
        spill = SpillFile(folder)
        self.path = cast(Path, spill.path)
        spill.reserve(spill.file.write(npy_header(np.dtype(dtype), (sites,))))
        super().__init__(sites, dtype, spill)


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    npy.write_array_header_1_0(text := io.BytesIO(), {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return text.getvalue()
