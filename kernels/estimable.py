"""Weighted least squares that fits, at each unit, whatever its samples can estimate.

Nuisance columns come first and tested ones last. A column that adds nothing at a unit, as that of an absent batch
does, drops out there and frees its degree of freedom.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpudss.kernels import Ops, Value
from gpudss.kernels.linear import SINGULAR, Factor, Sparse


class Shape(NamedTuple):
    """Where each entry of X'WX's lower triangle and of X'Wz is among the sums: the shared ones, then the varying."""

    gram: tuple[tuple[tuple[int, int], int], ...]
    moments: tuple[int, ...]
    tested: int
    sex: int | None  # the column that counts only where a unit is sex-linked
    hidden: range = range(0)  # columns that count only where there are as many rows as columns
    random: int = 0  # how many of the first columns have random coefficients


class NormalSums(NamedTuple):
    """A fit's operands. The first four are lists of sums: `shared` by all labellings, or with a row for each."""

    shared_gram: Value
    varying_gram: Value | None
    shared_moments: Value
    varying_moments: Value | None
    squares: Value  # z'Wz
    count: Value  # of independent observations
    depth: Value  # the samples' weight, against which a pivot is judged
    sex_linked: Value | None


def entries(sums: NormalSums, shape: Shape) -> tuple[dict[tuple[int, int], Value], list[Value]]:
    gram, moments = (
        [*sums.shared_gram, *(sums.varying_gram or ())],
        [*sums.shared_moments, *(sums.varying_moments or ())],
    )
    return {place: gram[k] for place, k in shape.gram}, [moments[k] for k in shape.moments]


class LeastSquares:
    """Random coefficients have `ratio` times the variance of a unit weight. That is a ridge on their diagonal."""

    def __init__(self, xp: Ops, sums: NormalSums, shape: Shape, ratio: Value | None = None) -> None:
        self._xp, size = xp, len(shape.moments)
        lower, moments = entries(sums, shape)
        for k in range(shape.random):
            lower[k, k] = lower[k, k] + 1.0 / xp.maximum(ratio, 1e-30)
        floors = [SINGULAR * sums.depth] * size
        for k in shape.hidden:
            floors[k] = xp.where(sums.count >= size - (shape.sex is not None), floors[k], math.inf)
        if shape.sex is not None:
            floors[shape.sex] = xp.where(sums.sex_linked > 0.0, floors[shape.sex], math.inf)
        self._factor = factor = Factor(xp, size, lower, floors)
        self._data = data = factor.reduce(dict(enumerate(moments)))
        self._kept = kept = [xp.where(inverse > 0.0, 1.0, 0.0) for inverse in factor.inverses]
        explained = [data[k] * data[k] * factor.inverses[k] for k in range(size)]
        self.columns = range(first := size - shape.tested, size)
        self.wald, self.tested = sum(explained[first:], 0.0), sum(kept[first:], 0.0)
        self.information = [factor.pivots[k] * kept[k] for k in self.columns]
        self.residual = xp.maximum(sums.squares - sum(explained[:first], 0.0) - self.wald, 0.0)
        self.df = sums.count - sum(kept[shape.random : first], 0.0) - self.tested
        self.direction = data[size - 1]  # it has the sign of the last coefficient

    def vector(self, weights: Sparse) -> Sparse:
        """A weighted sum of coefficients, in the form that the methods below take."""
        return self._factor.reduce(weights)

    def value(self, vector: Sparse) -> Value:
        return self._factor.inner(vector, self._data)

    def covariance(self, a: Sparse, b: Sparse) -> Value:
        return self._factor.inner(a, b)

    def estimable(self, vector: Sparse, size: Value = 1.0) -> Value:
        """Whether it leans on no column that dropped out. `size` is that of its weights."""
        lost = sum(((1.0 - self._kept[k]) * self._xp.abs(value) for k, value in vector.items()), 0.0 * self._kept[0])
        return lost < 1e-6 * size


def less_products(xp: Ops, start: Value, terms: Sequence[tuple[Value, Value, Value]], count: Value) -> Value:
    """What the first `count` of some eliminated columns leave of an entry: each gives two entries and 1 / its pivot."""
    for k, (a, b, inverse) in enumerate(terms):
        start = start - a * (b * xp.where(count > k, inverse, 0.0))
    return start


def removed(xp: Ops, pivot: Value, moment: Value, squares: Value, count: Value, depth: Value) -> tuple[Value, ...]:
    """1 / a column's pivot, or 0 where it drops out; then z'Wz and the independent rows without it."""
    inverse = xp.where(pivot > SINGULAR * depth, 1.0 / pivot, 0.0)
    return inverse, squares - moment * moment * inverse, count - xp.where(inverse > 0.0, 1.0, 0.0)
