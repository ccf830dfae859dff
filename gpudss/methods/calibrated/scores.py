"""Normal scores of t and F statistics, from a table that serves any device and is accurate far into the tail."""

import math

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.kernels import moderated as kernels

CANDIDATE_SCORE = 1.96
_KNOWN_VARIANCE = 1e9  # degrees of freedom that make F a chi-square


class Scores:
    """The z whose two-sided p is that of `wald / variance / tested` on F(tested, df), for whole and half `dfs`."""

    def __init__(self, tested: int, dfs: NDArray[np.float64]) -> None:
        from scipy import special

        self._tested, dfs = tested, np.append(np.unique(dfs), _KNOWN_VARIANCE)
        self._rows = np.searchsorted(dfs, np.arange(2 * dfs[-2] + 1) / 2).astype(np.float64)
        knots = np.arange(kernels.KNOTS)
        u = kernels.BEND * knots / (kernels.KNOTS - knots)
        scores = -special.ndtri_exp(_log_tail(u, tested, dfs[:, None]) - math.log(2))
        self._table = (scores / (u + kernels.BEND)).ravel()
        self._critical = tested * special.fdtri(tested, dfs, math.erf(CANDIDATE_SCORE / math.sqrt(2)))

    def row(self, df: Array) -> Array:
        xp = namespace(df)
        return xp.take(beside(self._rows, df), xp.astype(2.0 * df, xp.int64))

    def thresholds(self, row: Array, sampling: Array) -> tuple[Array, Array]:
        """What a candidate's Wald sum must pass: a number of variances, and an amount."""
        xp = namespace(row)
        return xp.take(beside(self._critical, row), xp.astype(row, xp.int64)), float(self._critical[-1]) * sampling

    def score(self, wald: Array, variance: Array, df: Array, row: Array, sampling: Array) -> Array:
        """The size of the score, which is never above what the variance of read sampling alone would give."""
        xp = namespace(wald)
        if self._tested == 1:
            most = xp.sqrt(xp.abs(wald) / sampling)
        else:
            most = self._look_up(wald, sampling, _KNOWN_VARIANCE, len(self._critical) - 1)
        return xp.minimum(self._look_up(wald, variance, df, row), most)

    def _look_up(self, wald: Array, variance: Array, df: Array, row: Array) -> Array:
        xp, table = namespace(wald), beside(self._table, wald)
        first, at, scale = fused(kernels.table_place)(wald, variance, df, row)
        first = xp.astype(first, xp.int64)
        return fused(kernels.interpolate)(at, scale, *(xp.take(table[k:], first) for k in range(4)))


def _log_tail(u: NDArray[np.float64], tested: int, df: NDArray[np.float64]) -> NDArray[np.float64]:
    """log P(F > f), where u ** 2 = df log(1 + tested f / df)."""
    from scipy import special

    a, b, log_x = np.broadcast_arrays(df / 2, tested / 2, -u * u / df)
    rest, near = -np.expm1(log_x), log_x > -0.01
    p = np.empty(log_x.shape)
    p[near] = special.betaincc(b[near], a[near], rest[near])
    p[~near] = special.betainc(a[~near], b[~near], np.exp(log_x[~near]))
    with np.errstate(divide="ignore", invalid="ignore"):
        # Where p underflows, the first term of its continued fraction is right to six digits.
        far = a * log_x + b * np.log(rest) - special.betaln(a, b) - np.log(a * (1 - b + (a + b) * rest) / (a + 1))
        return np.where((p > 1e-280) & (log_x > -600), np.log(p), far)
