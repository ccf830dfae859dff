"""The prior of the residual variance, in strata of methylation level and depth."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, namespace
from gpudss.backend.fusion import fused
from gpudss.kernels.reads import bin_number

Floats = NDArray[np.float64]

_WINDOW_PRIOR, _SITE_PRIOR = (1.0, 20.0), (0.55, 8.0)  # s0 and d0 without replicates
_ENOUGH_WINDOWS = 50  # independent ones, to fit a stratum's tail
_MOST_DF = 0.6  # times the root of the windows: few of them cannot show that a tail is light
_CAUTIOUS_DF = 4.0
_PRIOR_DFS = np.arange(4, 401) / 2  # whole and half numbers, so that few tables of the t distribution serve all sites


def survey_stride(sites: int, samples: int) -> int:
    """The step between the sites that the prior is fitted on. With more samples the prior matters less."""
    return max(-(-sites // min(max(1_500_000 // samples, 5_000), 250_000)), 1)


class Survey(NamedTuple):
    """An even sample of the tested sites."""

    level: Floats  # folded at one half
    depth: Floats
    df: Floats
    share: Floats  # of an independent window: under 1 where the sampled sites' windows overlap
    weights: Floats  # (samples, sites)
    weighted: Floats  # the weights times the arcsine levels


@dataclass(frozen=True)
class VariancePrior:
    """Each stratum's scaled inverse chi-square prior. Strata are numbered level by level, then by depth."""

    level_edges: tuple[float, ...]
    depth_edges: tuple[float, ...]
    scales: Floats
    dfs: Floats

    def stratum(self, level: Array, depth: Array) -> Array:
        xp = namespace(level)
        row, column = fused(bin_number)(level, *self.level_edges), fused(bin_number)(depth, *self.depth_edges)
        return xp.astype(row * (len(self.depth_edges) + 1) + column, xp.int64)

    def describe(self) -> dict[str, Any]:
        edges = {"level_edges": list(self.level_edges), "depth_edges": list(self.depth_edges)}
        return edges | {"s0": self.scales.tolist(), "d0": self.dfs.tolist()}


def unreplicated_prior(*, single_sites: bool) -> VariancePrior:
    return VariancePrior((), (), *np.array([_SITE_PRIOR if single_sites else _WINDOW_PRIOR]).T)


def fit_variance_prior(survey: Survey, residual: Floats) -> VariancePrior:
    """The prior from the surveyed sites' residual sums."""
    size = min(len(residual), round(5 * survey.share.sum()))
    edges = _edges(survey.level, min(size // 2_500, 5)), _edges(survey.depth, min(size // 12_500, 4))
    strata = VariancePrior(*edges, np.empty(0), np.empty(0)).stratum(survey.level, survey.depth)
    strata[survey.df == 0] = -1
    members = (np.flatnonzero(strata == number) for number in range((len(edges[0]) + 1) * (len(edges[1]) + 1)))
    scales, dfs = np.array([_match(residual[at], survey.df[at], survey.share[at]) for at in members]).T
    return VariancePrior(*edges, scales, dfs)


def _edges(values: Floats, bins: int) -> tuple[float, ...]:
    if bins < 2:
        return ()
    # An edge is often the very value of many sites. Just above it, rounding cannot move them across.
    return tuple((np.sort(values)[len(values) * np.arange(1, bins) // bins] * (1 + 1e-7) + 1e-9).tolist())


def _match(residual: Floats, df: Floats, share: Floats) -> tuple[float, float]:
    """s0 and d0 for which s0 F(df, d0) has the median and 99th percentile of the sites with the commonest df."""
    windows = np.bincount(df.astype(np.int64), share, minlength=1)
    common = int(windows.argmax())
    if round(windows[common]) < _ENOUGH_WINDOWS:
        return _cautious(residual, df)
    median, top = np.maximum(np.quantile(residual[df == common] / common, [0.5, 0.99]), 1e-9)
    medians, tops = _f_quantiles(common)
    allowed = _MOST_DF * round(windows[common]) ** 0.5 >= _PRIOR_DFS
    best = np.abs(np.log(tops / medians * median / top))[allowed].argmin()
    return median / medians[best], _PRIOR_DFS[best]


def _cautious(residual: Floats, df: Floats) -> tuple[float, float]:
    """For few windows: a heavy tail, and the median's scale if that is over 1."""
    from scipy import special

    scale = np.median(residual / df / special.fdtri(df, _CAUTIOUS_DF, 0.5)) if len(df) else 1.0
    return max(float(scale), 1.0), _CAUTIOUS_DF


@functools.cache
def _f_quantiles(df: int) -> Floats:
    from scipy import special

    return special.fdtri(df, _PRIOR_DFS, np.array([[0.5], [0.99]]))
