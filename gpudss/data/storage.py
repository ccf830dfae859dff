"""Where the counts of a `Counts` live: in memory, on a device, in a temporary file or in a store."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace, near

MAX_DEPTH = 2**32 - 1


def compact_dtype(largest: int) -> np.dtype[Any]:
    """The smallest unsigned type that holds counts up to `largest`."""
    return np.min_scalar_type(max(int(largest), 0))


class CountStorage(ABC):
    """Methylated and total reads for every sample and site, read by ranges of sites from any thread."""

    # Sites that one read fetches whatever is asked for, such as a store's chunk; 0 where any range costs its size.
    grain: int = 0
    # Whether a pickled copy is small and reads the same counts in another process.
    portable: bool = False

    @abstractmethod
    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        """Methylated and total reads, each (samples, stop - start) of one unsigned type. Callers do not write to them.

        A sample with no row at a site has 0 of 0 reads.
        """

    @property
    def resident_bytes(self) -> int:
        """The host memory that the counts hold."""
        return 0

    def subset(self, rows: Sequence[int]) -> "CountStorage":
        """The samples at `rows`, in that order."""
        return SampleSubset(self, rows)

    def for_range(self, start: int, stop: int) -> "CountStorage":
        """Cells that need answer only `read(start, stop)`, and may be smaller to send to another process."""
        return self


@dataclass(eq=False)
class ArrayStorage(CountStorage):
    """Two (samples, sites) arrays, on the host, on a device or in a temporary file."""

    methylated: Array
    total: Array

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        return self.methylated[..., start:stop], self.total[..., start:stop]

    @property
    def resident_bytes(self) -> int:
        return sum(array.nbytes for array in (self.methylated, self.total) if type(array) is np.ndarray)


class SampleSubset(CountStorage):
    """Some samples of other cells, in a given order."""

    def __init__(self, cells: CountStorage, rows: Sequence[int]) -> None:
        self._cells, self._rows = cells, np.asarray(rows, dtype=np.int64)
        self.grain, self.portable = cells.grain, cells.portable

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        methylated, total = self._cells.read(start, stop)
        with near(total):
            xp, rows = namespace(total), beside(self._rows, total)
            return xp.take(methylated, rows, axis=0), xp.take(total, rows, axis=0)

    @property
    def resident_bytes(self) -> int:
        return self._cells.resident_bytes


class SiteSubset(CountStorage):
    """Some sites of other cells. Site `first + k` is their site `index[k]`."""

    def __init__(self, cells: CountStorage, index: NDArray[np.uint32], first: int = 0) -> None:
        self._cells, self._index, self._first = cells, index, first
        self.grain, self.portable = cells.grain, cells.portable

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        if not len(index := self._index[start - self._first : stop - self._first]):
            return self._cells.read(0, 0)
        methylated, total = self._cells.read(int(index[0]), int(index[-1]) + 1)
        with near(total):
            xp, at = namespace(total), beside((index - index[0]).astype(np.int64), total)
            return xp.take(methylated, at, axis=1), xp.take(total, at, axis=1)

    @property
    def resident_bytes(self) -> int:
        return self._cells.resident_bytes + self._index.nbytes

    def subset(self, rows: Sequence[int]) -> CountStorage:
        return SiteSubset(self._cells.subset(rows), self._index, self._first)

    def for_range(self, start: int, stop: int) -> CountStorage:
        return SiteSubset(self._cells, self._index[start - self._first : stop - self._first], start)
