"""Small symmetric linear systems in which every number is a vector of sites.

An entry that is zero at every site is left out, so a design of many pairs costs about as much as its samples.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gpudss.kernels import Ops, Value

Sparse = dict[int, Value]
# A pivot under this, where weights are at least 1 and columns are of unit size, is rounding error.
SINGULAR = 1e-9


class Layout(NamedTuple):
    """Which sum is each entry of X'WX's lower triangle and of X'Wz, and where some fixed vectors are not 0."""

    gram: tuple[tuple[tuple[int, int], int], ...]
    moments: tuple[int, ...]
    vectors: tuple[tuple[int, ...], ...]
    tested: int  # the first vectors are the contrast's columns; the others are rows of the design


class Factor:
    """L D L' of a matrix given by its lower triangle. A column whose pivot is under its floor drops out."""

    def __init__(
        self, xp: Ops, size: int, lower: Mapping[tuple[int, int], Value], floors: Sequence[Value] | None = None
    ) -> None:
        columns: list[Sparse] = [{} for _ in range(size)]
        for (i, j), value in sorted(lower.items()):
            columns[j][i] = value
        self.multipliers: list[Sparse] = []
        self.inverses: list[Value] = []
        self.pivots = pivots = [column.pop(k) for k, column in enumerate(columns)]
        for k, column in enumerate(columns):
            if floors is None:
                self.inverses.append(1.0 / xp.maximum(pivots[k], SINGULAR))
            else:
                self.inverses.append(xp.where(pivots[k] > floors[k], 1.0 / pivots[k], 0.0))
            self.multipliers.append({i: value * self.inverses[k] for i, value in column.items()})
            for j, value in column.items():
                pivots[j] = pivots[j] - self.multipliers[k][j] * value
                _subtract(columns[j], {i: m for i, m in self.multipliers[k].items() if i > j}, value)

    def reduce(self, vector: Mapping[int, Value]) -> Sparse:
        """L^-1 vector."""
        reduced = dict(vector)
        for k, multipliers in enumerate(self.multipliers):
            if k in reduced:
                _subtract(reduced, multipliers, reduced[k])
        return reduced

    def inner(self, a: Sparse, b: Sparse) -> Value:
        """u' M^-1 v, for the reduced vectors a and b of u and v."""
        terms = [self.inverses[k] * a[k] * b[k] for k in sorted(a.keys() & b.keys())]
        return sum(terms[1:], terms[0]) if terms else 0.0 * self.inverses[0]


def _subtract(target: Sparse, multipliers: Sparse, value: Value) -> None:
    for i, multiplier in multipliers.items():
        target[i] = target[i] - multiplier * value if i in target else -(multiplier * value)


class Solution:
    """The weighted least squares fit of every site. Vectors are named by their place in the layout."""

    def __init__(self, xp: Ops, layout: Layout, gram: Value, moments: Value | None, weights: Value | None) -> None:
        self._xp, self.tested = xp, layout.tested
        self.rows = range(layout.tested, len(layout.vectors))
        self._factor = Factor(xp, len(layout.moments), {place: gram[k] for place, k in layout.gram})
        self._data = self._factor.reduce({i: moments[k] for i, k in enumerate(layout.moments)} if moments else {})
        entries = iter(weights or ())
        self._vectors = [self._factor.reduce({i: next(entries) for i in places}) for places in layout.vectors]
        self.full_rank = functools.reduce(xp.minimum, self._factor.pivots) > SINGULAR

    def residual(self, squares: Value) -> Value:
        """The weighted residual sum, from z'Wz."""
        return self._xp.maximum(squares - self._factor.inner(self._data, self._data), 0.0)

    def value(self, vector: int) -> Value:
        """vector' beta."""
        return self._factor.inner(self._vectors[vector], self._data)

    def covariance(self, a: int, b: int) -> Value:
        """a' (X'WX)^-1 b."""
        return self._factor.inner(self._vectors[a], self._vectors[b])

    def wald(self) -> Value:
        """beta'C (C'SC)^-1 C'beta, negated where a single column's estimate is negative."""
        if self.tested == 1:
            estimate = self.value(0)
            return estimate * self._xp.abs(estimate) / self.covariance(0, 0)
        # Dividing by the first variance keeps the pivots clear of the threshold however deep the site is.
        unit = 1.0 / self.covariance(0, 0)
        lower = {(a, b): self.covariance(a, b) * unit for a in range(self.tested) for b in range(a + 1)}
        factor = Factor(self._xp, self.tested, lower)
        estimates = factor.reduce({a: self.value(a) for a in range(self.tested)})
        return factor.inner(estimates, estimates) * unit


@functools.cache
def solving(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A plain kernel from `kernel(xp, solution, *rest)`."""

    @functools.wraps(kernel)
    def solve(xp: Ops, gram: Value, moments: Value | None, weights: Value | None, *rest: Value, layout: Layout) -> Any:
        return kernel(xp, Solution(xp, layout, gram, moments, weights), *rest)

    return solve
