"""The prior of a unit's residual variance: a scaled inverse chi-square, whose scale follows the unit's features."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array
from gpudss.backend.fusion import fused
from gpudss.kernels import reads as kernels
from gpudss.methods.calibrated.reads import Features

Floats = NDArray[np.float64]

_ENOUGH_WINDOWS = 50  # independent ones, to fit a trend or a tail
_MOST_DF = 0.6  # times the root of the windows: few of them cannot show that a tail is light
_CAUTIOUS_DF = 4.0
_DFS = np.geomspace(2, 200, 25)
_STEPS, _RIDGE = 6, 2.0
_TREND_DF, _BULK_TREND_DF = 8.0, 1.5  # the tails that trends are fitted with; true effects lie in the bulk's
_BULK_DF = 60.0
_BULK_REACH = 0.95  # beyond this quantile of level or scatter, as in plants' CHH, true regions may be all there is
# Steeper trends in the bulk come from true regions that have levels or sizes to themselves.
_BULK_SLOPES = Features(0.0, 0.0, -1.0, 0.0, 0.0), Features(level=0.9, sites=0.7, depth=1.0, scatter=1.5, length=0.0)
_LEAST_READS = 2.0  # of the rarer kind, without which a unit says little of its variance


@dataclass(frozen=True)
class Prior:
    intercept: float  # of the scale's logarithm
    df: float
    slopes: tuple[float, ...] = (0.0,) * len(Features._fields)
    most: tuple[float, ...] = (np.inf,) * len(Features._fields)  # the trend is flat beyond these

    def at(self, features: Features) -> tuple[Array, float]:
        """Each unit's scale, and the degrees of freedom."""
        return fused(kernels.prior_scale)(features, self.slopes, self.most, self.intercept), self.df

    def describe(self) -> dict[str, Any]:
        return {
            "d0": self.df,
            "log_s0": self.intercept,
            "slopes": dict(zip(Features._fields, self.slopes, strict=True)),
        }


def fixed_prior(*, single_sites: bool) -> Prior:
    """Where nothing is replicated: read sampling, and the usual scatter from site to site."""
    return (
        Prior(-0.6, 8.0)
        if single_sites
        else Prior(-0.7, 20.0, Features(level=0.0, sites=0.0, depth=0.3, scatter=0.0, length=0.0))
    )


def fit_prior(features: Features, residual: Floats, df: Floats, share: Floats, *, cautious: bool = False) -> Prior:
    """From surveyed units' residual sums. `share` is the part of an independent unit that each is.

    A `cautious` tail is heavier by one standard error of its estimate.
    """
    rarer = (np.exp(features.level) - kernels.LEVEL_OFFSET) * np.exp(features.sites + features.depth)
    telling = (df > 0) & (rarer >= _LEAST_READS)
    used = np.flatnonzero(telling if share @ telling >= _ENOUGH_WINDOWS else df > 0)
    x, residual, df, share = np.stack(features)[:, used], residual[used], df[used], share[used]
    usual = float(np.bincount(df.round().astype(np.int64), share, minlength=1).argmax())
    alike = np.abs(df - usual) <= 0.1 * usual
    if (windows := share[alike].sum()) < _ENOUGH_WINDOWS:
        scale = np.median(residual[alike]) / usual / f_quantile(usual, _CAUTIOUS_DF, 0.5) if alike.any() else 1.0
        return Prior(float(np.log(max(scale, 1.0))), _CAUTIOUS_DF)
    slopes = _trend(x, residual, df, share, _TREND_DF)
    far = min(0.99 + cautious * (0.01 / windows) ** 0.5, 0.995)
    median, top = np.maximum(np.quantile((residual / df / np.exp(slopes @ x))[alike], [0.5, far]), 1e-9)
    spreads = np.log(f_quantile(usual, _DFS, 0.99) / f_quantile(usual, _DFS, 0.5))
    prior_df = min(np.exp(np.interp(-np.log(top / median), -spreads, np.log(_DFS))), _MOST_DF * windows**0.5)
    return Prior(float(np.log(median / f_quantile(usual, prior_df, 0.5))), float(prior_df), tuple(slopes.tolist()))


def fit_bulk(features: Features, squares: Floats, share: Floats, tested: int) -> Prior | None:
    """Without replicates, from the surveyed windows' squared effects themselves, most of which are taken as null."""
    used = np.flatnonzero(squares > 0)
    if share[used].sum() < _ENOUGH_WINDOWS:
        return None
    x, squares = np.stack(features)[:, used], squares[used]
    slopes = _trend(x, squares, np.full(len(used), float(tested)), share[used], _BULK_TREND_DF).clip(*_BULK_SLOPES)
    scale = np.median(squares / np.exp(slopes @ x)) / tested / f_quantile(tested, _BULK_DF, 0.5)
    most = Features(*np.quantile(x, _BULK_REACH, axis=1).tolist())._replace(sites=np.inf, depth=np.inf)
    return Prior(float(np.log(scale)), _BULK_DF, tuple(slopes.tolist()), tuple(most))


def _trend(x: Floats, residual: Floats, df: Floats, share: Floats, prior_df: float) -> Floats:
    """The slopes of the log scale on (features, units) `x`, by Fisher's scoring for a heavy-tailed F."""
    x = np.vstack([np.ones(len(df)), x - (x @ share / share.sum())[:, None]])
    ridge = np.diag([0.0, *[_RIDGE] * (len(x) - 1)])
    inverse = np.linalg.inv((x * (share * df * prior_df / (df + prior_df + 2))) @ x.T + ridge)
    coefficients = np.zeros(len(x))
    coefficients[0] = np.log(max(np.median(residual / df), 0.1 * np.mean(residual / df), 1e-9))
    for _ in range(_STEPS):
        score = (prior_df + df) * residual / (prior_df * np.exp(coefficients @ x) + residual) - df
        coefficients += inverse @ (x @ (share * score) - ridge @ coefficients)
    return coefficients[1:]


def f_quantile(df: float, others: Any, chance: float) -> Any:
    """Of F(df, others), to three digits. SciPy's takes longer to import than a small run does."""
    return np.exp(np.interp(-1 / np.asarray(others), *_log_quantiles(float(df), chance)))


@functools.lru_cache(64)
def _log_quantiles(df: float, chance: float) -> tuple[Floats, Floats]:
    others, edges = np.geomspace(1, 1e4, 60)[:, None], 0.1 * np.sinh(np.linspace(-6.5, 6.5, 601))
    log_f = 0.5 * (edges[1:] + edges[:-1])
    density = 0.5 * (df * log_f - (df + others) * np.log1p(df * np.exp(log_f) / others))
    below = np.cumsum(np.exp(density - density.max(axis=1, keepdims=True)) * np.diff(edges), axis=1)
    return -1 / others[:, 0], np.array([np.interp(chance * row[-1], row, edges[1:]) for row in below])
