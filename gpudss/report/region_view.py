"""What a figure of one region shows: each sample's reads, a line for each group, and the genes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.errors import InputError
from gpudss.report.groups import Groups
from gpudss.stats.pooled import fraction, pooled_levels

Region = tuple[str, int, int]


@dataclass(frozen=True, eq=False)
class RegionView:
    left: int
    right: int
    pooled: int  # the bp whose sites are summed into one point, or 0 if each site has its own
    span: int  # the lines' window
    pos: NDArray[np.float64]
    x: NDArray[np.int64]  # methylated reads, (samples, points)
    n: NDArray[np.int64]
    lines: list[tuple[NDArray[np.float64], NDArray[np.float64]]]  # each group's positions and levels; NaN at a break


def view_region(
    counts: Counts, region: Region, groups: Groups, *, points: int, span: int | None = None, flank: int | None = None
) -> RegionView:
    """The region and its flanks, with about `points` points a sample at most."""
    (chromosome, start, end), sites = region, counts.sites
    reach = max((end - start) // 2, 500) if flank is None else flank
    left, right = max(start - reach, 1), end + reach
    first, last = sites.between(sites.numbers[chromosome], left, right)
    if first == last:
        raise InputError(f"There are no sites in {chromosome}:{left:,}-{right:,}. Give a wider region or flank.")
    pos = sites.pos[first:last].astype(np.int64)
    if flank is None:  # empty flanks would squeeze an RRBS fragment into a sliver
        low, high = min(int(pos[0]), start), max(int(pos[-1]), end)
        margin = max((high - low) // 20, 10)
        left, right = max(low - margin, left), min(high + margin, right)
    if span is None:  # short beside the region, so that the lines reach its level and turn at its edges
        span = min((end - start) // 5, (right - left) // 25)
    pooled = -(-(right - left + 1) // points) if len(pos) > points else 0
    point = np.unique((pos - start) // max(pooled, 1), return_inverse=True)[1]

    x, n = np.zeros((2, len(counts.samples), point[-1] + 1), np.int64)
    levels, weights = np.zeros((2, len(groups), point[-1] + 1))
    for at, site_x, site_n, level in pooled_levels(counts, list(groups.values()), first, last, span):
        own, firsts = np.unique(point[at.start - first : at.stop - first], return_index=True)
        reads = np.array([site_n[rows].sum(0, np.float64) for rows in groups.values()])
        parts: tuple[Any, ...] = (x, site_x), (n, site_n), (levels, np.nan_to_num(level) * reads), (weights, reads)
        for total, values in parts:
            total[:, own] += np.add.reduceat(values, firsts, axis=1, dtype=total.dtype)
    centres = np.bincount(point, pos) / np.bincount(point)
    gap = max(span, 1000, (right - left) // 10)
    return RegionView(
        left, right, pooled, span, centres, x, n, [_line(centres, level, gap) for level in fraction(levels, weights)]
    )


def _line(pos: NDArray[np.float64], level: NDArray[np.float64], gap: int) -> tuple[Any, Any]:
    """A line through the points at which a group has reads, broken where they lie over `gap` bp apart."""
    known = np.isfinite(level)
    breaks = np.flatnonzero(np.diff(pos[known]) > gap) + 1
    return np.insert(pos[known], breaks, np.nan), np.insert(level[known], breaks, np.nan)
