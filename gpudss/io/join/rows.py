"""One lane's rows as sorted batches, from which any range of sites can be fetched.

A file in any order is sorted a batch at a time, so no step needs all of it in memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import MAX_POSITION, pack_keys, unpack_keys
from gpudss.data.storage import compact_dtype
from gpudss.io.join.slabs import Slabs

FENCE = 512  # rows between the keys of a batch that stay in memory
_SHORTEST_STRETCH = 4096  # rows, on average, that are worth a batch of their own


class SampleRows(NamedTuple):
    """One sample's reads at some sites."""

    keys: NDArray[Any]
    methylated: NDArray[Any]
    total: NDArray[Any]

    @classmethod
    def join(cls, parts: Sequence["SampleRows"]) -> "SampleRows":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays) for arrays in zip(NO_ROWS, *parts, strict=True)))

    def take(self, index: NDArray[np.int64] | slice) -> "SampleRows":
        return SampleRows(*(array[index] for array in self))

    def in_order(self) -> "SampleRows":
        return self if np.all(self.keys[1:] >= self.keys[:-1]) else self.take(np.argsort(self.keys, kind="stable"))


NO_ROWS = SampleRows(np.empty(0, np.int64), np.empty(0, np.uint8), np.empty(0, np.uint8))


class _Batch:
    """Rows in any order, of any chromosomes."""

    def __init__(self, rows: SampleRows, slabs: Slabs) -> None:
        self.arrays = list(map(slabs.keep, rows))
        self.fences = NO_ROWS.keys  # every FENCE-th key and the last, once sorted

    def sort(self, ranks: NDArray[np.int64]) -> None:
        keys, methylated, total = (array[:] for array in self.arrays)
        renumbered = SampleRows(_renumbered(keys, ranks), methylated, total)
        rows = renumbered.in_order()
        for array, values in zip(self.arrays[: 1 if rows is renumbered else 3], rows, strict=False):
            array[:] = values
        self.fences = _fences(rows.keys)

    def _keys(self, first: int, last: int) -> NDArray[np.int64]:
        """Those from one fence to another."""
        return self.arrays[0][first * FENCE : last * FENCE]

    def between(self, low: int, high: int) -> SampleRows:
        first, last = self.fences.searchsorted((low, high)).tolist()
        keys = self._keys(first := max(first - 1, 0), last)
        begin, end = keys.searchsorted((low, high)).tolist()
        span = slice(first * FENCE + begin, first * FENCE + end)
        return SampleRows(keys[begin:end], self.arrays[1][span], self.arrays[2][span])


class _Stretch(_Batch):
    """Rows of one chromosome that came in order, as most do. They keep only each one's step from the key before."""

    def __init__(self, rows: SampleRows, steps: NDArray[np.int64], slabs: Slabs) -> None:
        self.arrays = [slabs.keep(steps, compact_dtype(steps.max())), *map(slabs.keep, rows[1:])]
        self.fences = _fences(rows.keys)

    def sort(self, ranks: NDArray[np.int64]) -> None:
        self.fences = _renumbered(self.fences, ranks)

    def _keys(self, first: int, last: int) -> NDArray[np.int64]:
        steps = super()._keys(first, last).astype(np.int64)
        steps[:1] = self.fences[first]
        return np.add.accumulate(steps, out=steps)


def _renumbered(keys: NDArray[np.int64], ranks: NDArray[np.int64]) -> NDArray[np.int64]:
    chromosomes, pos = unpack_keys(keys)
    return pack_keys(ranks.take(chromosomes), pos)


def _fences(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([keys[::FENCE], keys[-1:]])


class SortedRows:
    """Takes rows in any order; after `flush` and `sort`, gives them back by ranges of keys."""

    def __init__(self, slabs: Slabs, batch_rows: int) -> None:
        self._slabs, self._batch_rows = slabs, batch_rows
        self._batches: dict[int, _Batch] = {}
        self._waiting: list[SampleRows] = []
        self._waiting_rows = self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: SampleRows) -> None:
        count = len(rows.keys)
        self._count += count
        steps = np.empty_like(rows.keys)
        steps[:1] = -1
        np.subtract(rows.keys[1:], rows.keys[:-1], out=steps[1:])
        starts = np.flatnonzero(steps.view(np.uint64) > MAX_POSITION)  # back, or to another chromosome
        if len(starts) * _SHORTEST_STRETCH <= count:
            steps[starts] = 0
            for span in map(slice, starts, [*starts[1:], count]):
                self._batches[len(self._batches)] = _Stretch(rows.take(span), steps[span], self._slabs)
            return
        self._waiting.append(rows)
        self._waiting_rows += count
        if self._waiting_rows >= self._batch_rows:
            self.flush()

    def flush(self) -> None:
        if self._waiting_rows:
            self._batches[len(self._batches)] = _Batch(SampleRows.join(self._waiting), self._slabs)
        self._waiting, self._waiting_rows = [], 0

    def sort(self, ranks: NDArray[np.int64]) -> None:
        """Give chromosome `c` the number `ranks[c]`, and sort each batch."""
        batches = self._batches.values()
        for batch in batches:
            batch.sort(ranks)
        self._first, self._last = (np.array([batch.fences[end] for batch in batches], np.int64) for end in (0, -1))

    @property
    def fences(self) -> NDArray[np.int64]:
        """Every FENCE-th key of each batch: an even sample of the rows, unsorted."""
        return np.concatenate([NO_ROWS.keys, *(batch.fences[:-1] for batch in self._batches.values())])

    def between(self, low: int, high: int) -> SampleRows:
        """The rows with `low <= key < high`, in order. A key may repeat."""
        touched = np.flatnonzero((self._first < high) & (self._last >= low)).tolist()
        rows = SampleRows.join([self._batches[number].between(low, high) for number in touched])
        return rows.in_order() if len(touched) > 1 else rows

    def forget_below(self, key: int) -> None:
        """Free the batches that lie wholly below a key, where no more will be asked for."""
        for number in np.flatnonzero(self._last < key).tolist():
            self._batches.pop(number, None)
