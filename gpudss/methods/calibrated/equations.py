"""The normal equations of every unit at once: a design's products, summed by one matrix product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Stack
from gpudss.design.model import Floats
from gpudss.kernels import estimable as kernels
from gpudss.kernels.estimable import NormalSums, Shape

_MOST_STEPS = 1_500  # of a factorisation that is written out in one kernel: 16 dense columns
_FUSED_STEPS = 8_000  # from about here a kernel runs an operation at a time, and each entry is an array
_BLOCK = 8  # columns that one launch takes out


class Observations(NamedTuple):
    """What is fitted: samples, or couples of samples."""

    weights: Array  # (rows, units)
    weighted: Array  # the weights times the response
    squares: Array  # z'Wz, and like the next (units,)
    count: Array  # of independent rows with reads


class _Products:
    """Products of two columns, each summed against every unit. Equal ones are summed once, unless they must stay."""

    def __init__(self, columns: Sequence[Floats], pairs: Sequence[tuple[int, int]], *, merged: bool = True) -> None:
        """Each column is (1, rows) or (labellings, rows)."""
        self._columns, keys = columns, []
        found: dict[tuple[bool, int], tuple[int, int]] = {}
        for number, (i, j) in enumerate(pairs):
            product = columns[i] * columns[j] + 0.0
            varies = bool((product != product[0]).any()) if merged else len(product) > 1
            keys.append((varies, hash((product if varies else product[0]).tobytes()) if merged else number))
            found.setdefault(keys[-1], (i, j))
        order = {key: place for place, key in enumerate(sorted(found, key=lambda key: key[0]))}
        self.places = tuple(order[key] for key in keys)
        self.shared, self.varying = ([pair for key, pair in found.items() if key[0] == kind] for kind in (False, True))

    def sums(self, cells: Array, batch: range) -> tuple[Stack, Stack | None]:
        """The shared sums, (k, units), and the varying ones, (k, labellings, units)."""
        columns = [column if len(column) == 1 else column[batch.start : batch.stop] for column in self._columns]
        rows = [columns[i][:1] * columns[j][:1] for i, j in self.shared]
        sums = beside(np.concatenate(rows + [columns[i] * columns[j] for i, j in self.varying]), cells) @ cells
        varying = namespace(cells).reshape(sums[len(rows) :, :], (len(self.varying), len(batch), cells.shape[1]))
        return Stack(sums[: len(rows), :]), Stack(varying) if self.varying else None


class Equations:
    """Those of (rows, k) nuisance columns with each of (labellings, rows, tested) tested ones.

    A wide design's first `removable` columns are taken out a block at a time, so that no kernel grows with them.
    """

    def __init__(self, nuisance: Floats, tested: Floats, *, sex: int | None = None, removable: int = 0) -> None:
        columns = [*nuisance.T[:, None], *np.ascontiguousarray(tested.transpose(2, 0, 1))]
        columns = columns or [np.zeros((1, len(nuisance)))]  # where every coefficient is absorbed
        size, touched = len(columns), np.array([column.any(axis=0) for column in columns], np.float64)
        pattern = np.tril(touched @ touched.T + np.eye(size)) > 0
        removed = min(removable, size - 1)
        self.removed = removed = removed * (_steps(pattern) - _steps(pattern[removed:, removed:]) > _MOST_STEPS)
        if removed:
            pattern = np.tri(size, dtype=bool)
        pairs = [(i, j) for j, i in np.argwhere(pattern.T).tolist()]
        self._gram = _Products(columns, pairs, merged=not removed)
        ones = np.ones((1, len(nuisance)))
        self._moments = _Products([*columns, ones], [(i, size) for i in range(size)], merged=not removed)
        self._full = Shape(
            tuple(zip(pairs, self._gram.places, strict=True)), self._moments.places, tested.shape[2], sex
        )
        self.shape = self._full
        if removed:
            left = [(i - removed, j - removed) for i, j in pairs if j >= removed]
            gram, sex = tuple((pair, k) for k, pair in enumerate(left)), None if sex is None else sex - removed
            self.shape = Shape(gram, tuple(range(size - removed)), tested.shape[2], sex)
        copies = 4 if _steps(pattern[removed:, removed:]) > _FUSED_STEPS else 2 if removed else 1
        sums = [
            len(self._gram.shared) + len(self._moments.shared),
            len(self._gram.varying) + len(self._moments.varying),
        ]
        self.width = copies * sums[0], copies * sums[1]  # floats for each unit: shared, and for each labelling

    def sums(self, rows: Observations, weight: Array, sex_linked: Array | None, batch: range = range(1)) -> NormalSums:
        gram, moments = self._gram.sums(rows.weights, batch), self._moments.sums(rows.weighted, batch)
        sums = NormalSums(*gram, *moments, rows.squares, rows.count, weight, sex_linked)
        return _without_first(self.removed, sums, self._full) if self.removed else sums


def _steps(pattern: NDArray[np.bool_]) -> int:
    """About the operations that it takes to factor a matrix whose lower triangle has these entries."""
    pattern, steps = pattern.copy(), 0
    for k in range(len(pattern)):
        below = k + 1 + np.flatnonzero(pattern[k + 1 :, k])
        pattern[np.ix_(below, below)] = True
        steps += len(below) * (len(below) + 1)
    return steps


def _without_first(count: int, sums: NormalSums, shape: Shape) -> NormalSums:
    """The sums of what the first `count` columns leave of the others, as lists.

    Each column is one array: its shared entries from the diagonal down, then the varying ones, then the response's.
    """
    xp, places, size = namespace(sums.squares), dict(shape.gram), len(shape.moments)
    shared = size if sums.varying_gram is None else size - shape.tested
    labellings = 1 if sums.varying_gram is None else sums.varying_gram.array.shape[1]
    done: list[tuple[Array, Array]] = []  # each eliminated column, and 1 / its pivot

    def given(i: int, j: int) -> Array:
        """The row after the last is the response's."""
        stacks, place = (sums[:2], places[i, j]) if i < size else (sums[2:4], shape.moments[j])
        first = stacks[0].array.shape[0]
        return stacks[0].array[place, ...] if place < first else stacks[1].array[place - first, ...]

    def entry(k: int, i: int) -> Array:
        column, first = done[k][0], shared - k + (i - shared) * labellings
        return column[i - k, :] if i < shared else column[-1, :] if i == size else column[first : first + labellings, :]

    def less(start: Array, left: Sequence[Array], j: int) -> Array:
        terms = [(part, entry(k, j), done[k][1]) for k, part in enumerate(left)]
        for first in range(0, len(terms), _BLOCK):
            block = terms[first : first + _BLOCK]
            start = fused(kernels.less_products)(start, (block * _BLOCK)[:_BLOCK], len(block))
        return start

    squares, rows = sums.squares, sums.count
    for j in range(count):
        own = sums.shared_gram.array[places[j, j] : places[shared - 1, j] + 1, :]
        column = xp.concat([own, *(given(i, j) for i in range(shared, size)), given(size, j)[None, :]])
        column = less(column, [earlier[j - k :, :] for k, (earlier, _) in enumerate(done)], j)
        inverse, squares, rows = fused(kernels.removed)(column[0, :], column[-1, :], squares, rows, sums.depth)
        done.append((column, inverse))
    wanted = [pair for pair, _ in shape.gram if pair[1] >= count], [(size, j) for j in range(count, size)]
    gram, moments = ([less(given(i, j), [entry(k, i) for k in range(count)], j) for i, j in pairs] for pairs in wanted)
    return NormalSums(gram, None, moments, None, squares, rows, *sums[6:])


def first_labelling(sums: NormalSums) -> NormalSums:
    def first(part: Stack | list[Array] | None) -> Stack | list[Array] | None:
        if isinstance(part, list):
            return [entry if entry.ndim == 1 else entry[0, :] for entry in part]
        return part if part is None or part.array.ndim == 2 else Stack(part.array[:, 0, :])

    return NormalSums._make([*map(first, sums[:4]), *sums[4:]])
