"""The scan's peaks to regions with q-values, for the whole genome."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import Sites, shared_sites
from gpudss.regions.scan import BINS, BINS_A_SCORE, Peaks, score_bins

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

FOCAL_GAP, BLOCK_GAP = 20_000, 1_000_000  # bp without a site, or between tiles, that no region crosses
STANDS_OUT = 2.0  # times a block's difference, which a focal change in the same direction must pass
BLOCK_SITES, BLOCK_LENGTH = 512, 10_000  # a block has at least these
FIRM = 0.05  # a peak with a larger q-value than this does not extend one with a smaller
_MOST_Q, _ALWAYS_KEPT = 0.5, 10_000  # beyond the best so many, weaker regions are forgotten
_SLACK = 0.25  # firm pieces are one across a gap of this share of the smaller's sites
_TAILS = np.array([math.erfc(k / BINS_A_SCORE / math.sqrt(2)) for k in range(BINS)])


@dataclass(frozen=True)
class Null:
    """What chance gives: the relabellings' peaks by score, and the number of windows tested."""

    histogram: Floats
    relabellings: int
    windows: int

    def q_values(self, scores: Floats) -> Floats:
        """The false share of the regions that score at least as high as each."""
        bins = score_bins(scores)
        found = np.maximum(np.cumsum(np.bincount(bins, minlength=BINS)[::-1])[::-1], 1)
        by_chance = self.windows * _TAILS
        if self.relabellings:
            # Bonferroni's bound lets one strong region stand alone where relabellings are few. A region at the
            # threshold counts as half a discovery, so a lone one needs twice the evidence.
            relabelled = (1 + np.cumsum(self.histogram[::-1])[::-1]) / self.relabellings
            q = np.minimum(relabelled, by_chance * found) / (found - 0.5)
        else:
            q = 0.5 * by_chance / found  # windows overlap by half
        return np.minimum(np.minimum.accumulate(q), 1.0)[bins]


class Found(NamedTuple):
    regions: Peaks  # rising, and apart from each other
    q: Floats

    def take(self, index: NDArray[np.bool_] | Indices | slice) -> "Found":
        return Found(self.regions.take(index), self.q[index])


def assembled(peaks: Peaks, null: Null, sites: Sites, gap: int) -> Found:
    """Peaks that touch and agree in direction are one region, and one discovery. None crosses a gap over `gap` bp."""
    peaks = peaks.take(np.lexsort((peaks.score, peaks.stop, peaks.first)))
    is_firm = null.q_values(peaks.score) <= FIRM
    firm, weak = _merged(peaks.take(is_firm), sites, gap, _SLACK)[0], peaks.take(~is_firm)
    weak = _merged(weak.take(_apart(weak, firm)), sites, gap)[0]
    regions = Peaks.joined([firm, weak])
    q = null.q_values(regions.score)
    weakest = np.partition(regions.score, -_ALWAYS_KEPT)[-_ALWAYS_KEPT] if len(q) > _ALWAYS_KEPT else 0.0
    kept = np.flatnonzero((q <= _MOST_Q) | (regions.score >= weakest))
    return Found(regions, q).take(kept[np.argsort(regions.first[kept])])


def with_blocks(peaks: Peaks, null: Null, broad: Found, sites: Sites) -> tuple[Found, Found]:
    """Focal regions and blocks, from the peaks of the scan of sites and the regions of that of tiles, in sites."""
    narrow = assembled(peaks, null, sites, FOCAL_GAP)
    long, broad = _is_long(narrow.regions, sites), broad.take(broad.q <= _MOST_Q)
    pieces = Peaks.joined([narrow.regions.take(long), broad.regions])
    order, q = np.lexsort((pieces.stop, pieces.first)), np.concatenate([narrow.q[long], broad.q])
    pieces, q, is_firm = pieces.take(order), q[order], q[order] <= FIRM
    firm, starts = _merged(pieces.take(is_firm), sites, BLOCK_GAP, _SLACK)
    alone = ~is_firm & (_apart(pieces, firm))
    weak, others = _merged(pieces.take(alone), sites, BLOCK_GAP)
    least = [np.minimum.reduceat(q[which], at) for which, at in ((is_firm, starts), (alone, others))]
    blocks = Found(Peaks.joined([firm, weak]), np.concatenate(least))
    blocks = blocks.take(np.argsort(blocks.regions.first))
    blocks = blocks.take(_is_long(blocks.regions, sites))
    return _with_cores(narrow.take(~long), peaks, null, blocks.regions, sites), blocks


def _with_cores(focal: Found, peaks: Peaks, null: Null, blocks: Peaks, sites: Sites) -> Found:
    """Peaks that are much stronger than their block, in its direction, are taken out of the pieces that they joined."""
    if not len(blocks.first):
        return focal

    def stands_out(each: Peaks) -> NDArray[np.bool_]:
        block = blocks.take(np.maximum(blocks.first.searchsorted(each.stop) - 1, 0))
        along = (each.effect * block.direction).sum(axis=0)
        return np.asarray((block.first < each.stop) & (each.first < block.stop) & (along > STANDS_OUT * block.size))

    apart = focal.regions.take(stands_out(focal.regions))
    strong = peaks.take(stands_out(peaks) & (null.q_values(peaks.score) <= FIRM))
    strong = strong.take(_apart(strong, apart))
    cores = _merged(strong.take(np.lexsort((strong.stop, strong.first))), sites, FOCAL_GAP)[0]
    others = focal.take(_apart(focal.regions, cores))
    regions = Peaks.joined([others.regions, cores])
    q = np.r_[others.q, null.q_values(regions.score)[len(others.q) :]]
    return Found(regions, q).take(np.argsort(regions.first))


def _is_long(regions: Peaks, sites: Sites) -> NDArray[np.bool_]:
    length = sites.pos[regions.stop - 1] - sites.pos[regions.first]
    return (regions.stop - regions.first >= BLOCK_SITES) & (length >= BLOCK_LENGTH)


def _merged(peaks: Peaks, sites: Sites, gap: int, slack: float = 0.0) -> tuple[Peaks, Indices]:
    """Rising peaks joined into regions that do not overlap; and the first peak of each region."""
    first, stop = peaks.first, np.maximum.accumulate(peaks.stop)
    if not len(first):
        return peaks, first
    near = (sites.keys_at(first[1:]) - sites.keys_at(stop[:-1] - 1) <= gap) & agree(peaks.direction)
    starts = np.flatnonzero(np.r_[True, ~near | (first[1:] > stop[:-1])])
    if slack:
        sizes = np.maximum.reduceat(stop, starts) - first[starts]
        apart = first[starts[1:]] - stop[starts[1:] - 1] > slack * np.minimum(sizes[1:], sizes[:-1])
        starts = starts[np.r_[True, apart | ~near[starts[1:] - 1]]]
    weights = peaks.stop - first
    effect = np.add.reduceat(peaks.effect * weights, starts, axis=1) / np.add.reduceat(weights, starts)
    # Where opposite regions overlap, the earlier ends at the later's start.
    stop = np.minimum(np.maximum.reduceat(peaks.stop, starts), np.r_[first[starts[1:]], stop[-1]])
    regions, whole = (
        Peaks(first[starts], stop, np.maximum.reduceat(peaks.score, starts), effect),
        stop > first[starts],
    )
    return regions.take(whole), starts[whole]


def agree(direction: Floats) -> NDArray[np.bool_]:
    """Whether each of some (columns, regions) directions is like the one before it."""
    return np.asarray((direction[:, 1:] * direction[:, :-1]).sum(axis=0) > 0.5)


def _apart(these: Peaks, others: Peaks) -> NDArray[np.bool_]:
    return shared_sites(np.stack(these[:2]), np.stack(others[:2])) == 0
