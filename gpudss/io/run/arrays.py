"""Large arrays as .npy files. They are checksummed as they are written, and read by ranges of sites.

They are never mapped, so they do not count as the process's memory.
"""

import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, to_host
from gpudss.data.counts import Counts
from gpudss.data.storage import ArrayStorage, CountStorage
from gpudss.errors import InputError
from gpudss.io.place import checksum, place_of
from gpudss.runtime.spill import DiskArray, NpyColumn, npy_header

_PIECE_VALUES, _BLOCK_CELLS = 1 << 19, 1 << 17


def write_pieces(path: Path, pieces: Iterable[Any]) -> str:
    """Write a file, and return its checksum."""
    with path.open("wb") as file:
        return checksum(piece for piece in pieces if file.write(piece))


def write_column(path: Path, column: Array) -> str:
    """Write a column's file, and return its checksum."""
    if not isinstance(column, NpyColumn):
        return write_pieces(path, _column_pieces(column))
    (own := place_of(column.path)).copy_to(path)
    return checksum(own.blocks())


def _column_pieces(column: Array) -> Iterator[Any]:
    """The bytes of a column's file. One in host memory is not copied."""
    yield npy_header(to_host(column[..., 0:0]).dtype, (size := column.shape[-1],))
    for start in range(0, size, _PIECE_VALUES):
        yield np.ascontiguousarray(to_host(column[..., start : min(start + _PIECE_VALUES, size)]))


def count_pieces(counts: Counts) -> Iterator[Any]:
    """The bytes of (blocks, 2, samples, sites of a block): methylated, then total. Zeros fill the last block."""
    size, samples, dtype = len(counts), len(counts.samples), to_host(counts.cells.read(0, 0)[1]).dtype
    length = max(min(_BLOCK_CELLS // samples, size), 1)
    yield npy_header(dtype, (-(-size // length), 2, samples, length))
    step = length * max(16, counts.cells.grain // length)
    for start in range(0, size, step):
        parts = [to_host(part) for part in counts.cells.read(start, min(start + step, size))]
        for at in range(0, parts[0].shape[1], length):
            block = np.zeros((2, samples, length), dtype)
            for half, part in zip(block, parts, strict=True):
                half[:, : part.shape[1] - at] = part[:, at : at + length]
            yield block


class _File:
    """It stays open, so a run that replaces the folder changes nothing for a reader."""

    def __init__(self, path: Path) -> None:
        self._path, self._file, self._lock = path, path.open("rb"), threading.Lock()
        weakref.finalize(self, self._file.close)
        npy.read_magic(self._file)
        self.shape, _, self.dtype = npy.read_array_header_1_0(self._file)
        self._offset = self._file.tell()

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        if values.size:
            with self._lock:
                self._file.seek(self._offset + start * values[:1].nbytes)
                if self._file.readinto(values.data) != values.nbytes:
                    raise InputError.at(self._path, None, "was cut short while it was open. Run the test again.")
        return values


class SavedColumn(DiskArray):
    """A column in a run's folder. It cannot be written to."""

    def __init__(self, path: Path) -> None:
        self._saved = _File(path)
        self.shape, self.dtype = self._saved.shape, self._saved.dtype

    def __getitem__(self, index: Any) -> NDArray[Any]:
        return self._saved.rows(*(index[-1] if isinstance(index, tuple) else index).indices(self.shape[0])[:2])


class SavedCounts(CountStorage):
    """What `count_pieces` wrote. They pickle with their values."""

    def __init__(self, path: Path, sites: int) -> None:
        self._saved, self._sites = _File(path), sites

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayStorage, self.read(0, self._sites)

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        *_, samples, length = self._saved.shape
        stop = max(min(stop, self._sites), start)
        values = np.empty((2, samples, stop - start), self._saved.dtype)
        for number in range(start // length, -(-stop // length) if stop > start else 0):
            first, last = max(number * length, start), min((number + 1) * length, stop)
            block = self._saved.rows(number, number + 1)[0]
            values[..., first - start : last - start] = block[..., first - number * length : last - number * length]
        return values[0], values[1]
