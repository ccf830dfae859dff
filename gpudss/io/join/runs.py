"""One sample's rows as sorted runs, from which any range of sites can be fetched.

A file in any order is sorted a run at a time, so no step needs a whole sample in memory.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT, MAX_POSITION, POSITION_MASK
from gpudss.io.join.shelf import Shelf

FENCE = 512  # rows between the keys of a run that stay in memory
_SHORTEST_STRETCH = 4096  # rows, on average, that are worth a run of their own


class Piece(NamedTuple):
    """Rows of one sample."""

    keys: NDArray[Any]
    methylated: NDArray[Any]
    total: NDArray[Any]

    @classmethod
    def join(cls, pieces: Sequence["Piece"]) -> "Piece":
        if len(pieces) == 1:
            return pieces[0]
        return cls(*(np.concatenate(arrays) for arrays in zip(_EMPTY, *pieces, strict=True)))

    def in_order(self) -> "Piece":
        if np.all(self.keys[1:] >= self.keys[:-1]):
            return self
        order = np.argsort(self.keys, kind="stable")
        return Piece(*(array.take(order) for array in self))


_EMPTY = Piece(np.empty(0, np.int64), np.empty(0, np.uint8), np.empty(0, np.uint8))


class _Run:
    """Rows in any order, of any chromosomes."""

    def __init__(self, piece: Piece, shelf: Shelf) -> None:
        self.arrays = [shelf.put(array) for array in piece]
        self.base = np.int64(0)  # what the stored keys lack
        self.fences = _EMPTY.keys  # every FENCE-th key and the last, once sorted

    def sort(self, moves: NDArray[np.int64]) -> None:
        """Add to each chromosome's keys its entry of `moves`, and put the rows in order."""
        stored = Piece(*(array[:] for array in self.arrays))
        np.add(stored.keys, moves.take(stored.keys >> KEY_SHIFT), out=stored.keys)
        piece = stored.in_order()
        for array, values in zip(self.arrays[: 1 if piece is stored else 3], piece, strict=False):
            array[:] = values
        self.fences = _fences(piece.keys)

    def between(self, low: int, high: int) -> Piece:
        first, last = self.fences.searchsorted((low, high)).tolist()
        start = max(first - 1, 0) * FENCE
        keys = self.arrays[0][start : last * FENCE] + self.base
        begin, end = keys.searchsorted((low, high)).tolist()
        span = slice(start + begin, start + end)
        return Piece(keys[begin:end], self.arrays[1][span], self.arrays[2][span])


class _Stretch(_Run):
    """Rows of one chromosome that came in order, as most do. They keep only their positions and need no sorting."""

    def __init__(self, piece: Piece, shelf: Shelf) -> None:
        super().__init__(Piece(piece.keys.astype(np.uint32), piece.methylated, piece.total), shelf)
        self.base, self.fences = piece.keys[0] & ~POSITION_MASK, _fences(piece.keys)

    def sort(self, moves: NDArray[np.int64]) -> None:
        move = moves[self.base >> KEY_SHIFT]
        self.base, self.fences = self.base + move, self.fences + move


def _fences(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.append(keys[::FENCE], keys[-1])


class Runs:
    """Takes rows in any order; after `flush` and `sort`, gives them back by ranges of keys."""

    def __init__(self, shelf: Shelf, run_rows: int) -> None:
        self._shelf, self._run_rows = shelf, run_rows
        self._runs: list[_Run] = []
        self._waiting: list[Piece] = []
        self._waiting_rows = self.rows = 0

    def add(self, piece: Piece) -> None:
        count = len(piece.keys)
        self.rows += count
        breaks = np.diff(piece.keys).view(np.uint64) > MAX_POSITION  # a step back, or to another chromosome
        if (np.count_nonzero(breaks) + 1) * _SHORTEST_STRETCH <= count:
            for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), count]):
                self._runs.append(_Stretch(Piece(*(array[start:stop] for array in piece)), self._shelf))
            return
        self._waiting.append(piece)
        self._waiting_rows += count
        if self._waiting_rows >= self._run_rows:
            self.flush()

    def flush(self) -> None:
        if self._waiting_rows:
            self._runs.append(_Run(Piece.join(self._waiting), self._shelf))
        self._waiting, self._waiting_rows = [], 0

    def sort(self, ranks: NDArray[np.int64]) -> None:
        """Give chromosome `c` the number `ranks[c]`, and sort each run."""
        moves = (ranks - np.arange(len(ranks))) << KEY_SHIFT
        for run in self._runs:
            run.sort(moves)
        self._first, self._last = (np.array([run.fences[end] for run in self._runs], np.int64) for end in (0, -1))

    @property
    def fences(self) -> NDArray[np.int64]:
        """Every FENCE-th key of each run: an even sample of the rows, unsorted."""
        return np.concatenate([_EMPTY.keys, *(run.fences[:-1] for run in self._runs)])

    def between(self, low: int, high: int) -> Piece:
        """The rows with `low <= key < high`, in order. A key may repeat."""
        touched = np.flatnonzero((self._first < high) & (self._last >= low)).tolist()
        piece = Piece.join([self._runs[run].between(low, high) for run in touched])
        return piece.in_order() if len(touched) > 1 else piece
