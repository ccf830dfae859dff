"""Which sites are loci and which runs are regions, by DSS's rules or by the calibrated method's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array
from gpudss.backend.fusion import fused
from gpudss.data.sites import Sites
from gpudss.kernels.common import chance_within
from gpudss.stats.runs import AREA, DIFF_AFTER, DIFF_BEFORE, Runs, ends, join, site_counts

_LEAST_AREA, _NOISE_SHARE = 15.0, 0.05  # where there is no relabelling


@dataclass(frozen=True)
class DssRules:
    delta: float
    p_threshold: float
    min_len: int
    min_cg: int
    dis_merge: int
    pct_sig: float

    needs: ClassVar = "stat", "pval", "pvals", "diff", "diff.se"

    def score(self, columns: Mapping[str, Array]) -> Array:
        if self.delta:
            return fused(chance_within)(columns["diff"], columns["diff.se"], self.delta)
        return columns["pval" if "pval" in columns else "pvals"]

    def significant(self, columns: Mapping[str, Array]) -> Array:
        return self.score(columns) < self.p_threshold

    def regions(self, runs: Runs, sites: Sites) -> Runs:
        runs = join(runs, sites, min(self.dis_merge, self.min_len))
        count = site_counts(runs)
        return runs[
            :, (runs[AREA] / count > self.pct_sig) & (_lengths(runs, sites) > self.min_len) & (count > self.min_cg)
        ]


@dataclass(frozen=True)
class CalibratedRules:
    delta: float
    fdr: float
    min_len: int
    min_cg: int
    dis_merge: int

    def score(self, columns: Mapping[str, Array]) -> Array:
        return columns["pval"]

    def significant(self, columns: Mapping[str, Array]) -> Array:
        return (columns["fdr"] <= self.fdr) & (abs(columns["diff"]) >= self.delta)

    def regions(self, runs: Runs, sites: Sites) -> Runs:
        """Candidates merged and filtered. Observed and null ones are treated alike."""
        runs = join(runs, sites, self.dis_merge)
        count = site_counts(runs)
        large = np.abs(runs[DIFF_AFTER] - runs[DIFF_BEFORE]) >= self.delta * count
        return runs[:, large & (_lengths(runs, sites) >= self.min_len) & (count >= self.min_cg)]


Rules: TypeAlias = DssRules | CalibratedRules


def _lengths(runs: Runs, sites: Sites) -> NDArray[np.int64]:
    first, last = ends(runs, sites)
    return last - first + 1


def noise_area(areas: NDArray[np.float64], tested: int) -> float:
    """Where there is no relabelling: the area that a region must exceed to stand out among `tested` sites.

    Independent noise gives fewer than tested * exp(-a / 2) areas over a. That must be a small share of those kept.
    """
    needed = 2 * np.log(max(tested, 1) / _NOISE_SHARE / np.arange(1, len(areas) + 2))
    passing = np.flatnonzero(np.sort(areas)[::-1] > needed[:-1])
    return max(float(needed[passing.max(initial=0)]), _LEAST_AREA)


def area_q_values(areas: NDArray[np.float64], null: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The estimated false share of the regions at least as large as each, from each relabelling's areas."""
    order = np.argsort(areas, kind="stable")
    rising, chance = areas[order], np.sort(np.concatenate(null))
    reached = rising * (1 - 1e-9)  # areas that are equal but for rounding count as equal
    false = (1 + len(chance) - np.searchsorted(chance, reached)) / len(null)
    q = np.empty_like(areas)
    q[order] = np.minimum(np.minimum.accumulate(false / (len(areas) - np.searchsorted(rising, reached))), 1.0)
    return q
