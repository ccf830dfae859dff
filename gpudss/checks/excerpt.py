"""A bounded, even excerpt of the counts, on the host: all that the sample checks and hidden factors look at."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.data.sites import Sites, end_to_end
from gpudss.data.storage import CountStorage
from gpudss.stats.pooled import ratio

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

WINDOW = 8  # consecutive sites whose reads are pooled; single sites are mostly read noise
STRETCH = 128
DISPERSION = 0.08  # makes each of a site's n reads worth 1 / (1 + (n - 1) DISPERSION)
ENOUGH = 2.0  # the weight at which a window says something about a sample
_CELLS, _SITES, _BLOCKS = 1 << 22, (1 << 13, 1 << 16), 64
_NEAR, _FETCHED_CELLS, _WORKED_CELLS = 512, 1 << 22, 1 << 17


def even_ranges(sites: Sites, wanted: int, block: int, chromosomes: Mask | None = None) -> tuple[Indices, Indices]:
    """Rising starts and stops of evenly spaced ranges with about `wanted` sites in all, or with every site.

    No range is longer than `block` or leaves its chromosome. The chromosomes are laid end to end by their size and
    positions, so their names and order play no part. `chromosomes` says which of them may be used.
    """
    sizes = np.diff(sites.offsets)
    used = np.flatnonzero(sizes if chromosomes is None else sizes * chromosomes)
    used = used[np.lexsort((sites.pos[sites.offsets[used + 1] - 1], sites.pos[sites.offsets[used]], sizes[used]))]
    ends = np.cumsum(sizes[used])
    total = int(sizes[used].sum())
    stride = max(block * total // wanted, block)
    firsts = np.arange((stride - block) // 2, total, stride)
    cuts = np.unique(np.concatenate([firsts, np.minimum(firsts + block, total), ends]))
    chosen = (cuts[:-1] - (stride - block) // 2) % stride < block
    starts, lengths = cuts[:-1][chosen], np.diff(cuts)[chosen]
    owner = np.searchsorted(ends, starts, side="right")
    starts = starts + sites.offsets[used[owner] + 1] - ends[owner]
    order = np.argsort(starts)
    return starts[order], (starts + lengths)[order]


def read_ranges(cells: CountStorage, starts: Indices, stops: Indices) -> Iterator[tuple[Indices, NDArray, NDArray]]:
    """The ranges' site numbers, methylated reads and total reads, on the host, in small batches of whole ranges."""
    samples = cells.read(0, 0)[1].shape[0]
    longest, first = max(_FETCHED_CELLS // samples, cells.grain), 0
    apart = np.append(np.flatnonzero(starts[1:] - stops[:-1] > max(cells.grain, _NEAR)) + 1, len(starts))
    while first < len(starts):
        begin = int(starts[first])
        within = max(int(stops.searchsorted(begin + longest)), first + 1)
        last = min(int(apart[apart.searchsorted(first, "right")]), within)
        x, n = map(to_host, cells.read(begin, int(stops[last - 1])))
        lengths = (stops - starts)[first:last]
        before = np.cumsum(lengths) - lengths
        index = end_to_end(starts[first:last], stops[first:last])
        for part in np.split(index, before[1:][np.diff(before * samples // _WORKED_CELLS) > 0]):
            yield part, x.take(part - begin, axis=1), n.take(part - begin, axis=1)
        first = last


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Windows of WINDOW sites, and each sample's totals over their sites."""

    chromosome: Indices  # (windows,)
    stretch: Indices  # (windows,): the same for those in one stretch of STRETCH sites, which often vary together
    level: Floats  # (samples, windows), on a like footing whichever of a window's sites a sample covers
    weight: Floats  # (samples, windows): what the reads behind each level are worth
    sites: int
    methylated: Floats  # like the rest, (samples,)
    reads: Floats
    covered: Floats  # sites with reads
    shared: Floats  # of those, the sites where at least half of the samples have reads

    def windows(self, which: Mask) -> "Excerpt":
        """Only some windows, with the same totals."""
        if which.all():
            return self
        by_window = "chromosome", "stretch", "level", "weight"
        return replace(self, **{name: getattr(self, name)[..., which] for name in by_window})

    def converted(self, failure: Floats | None) -> "Excerpt":
        """With every sample's levels as they would be at the worst rate of failed conversion."""
        if failure is None:
            return self
        return replace(self, level=self.level + (1 - self.level) * lift_to_worst(failure))


def lift_to_worst(failure: Floats) -> Floats:
    """(samples, 1): the share of each one's unmethylated reads that the worst rate of failed conversion would turn.

    Raising levels, unlike lowering them, needs no clipping, which would leave a bias where they are near 0.
    """
    return ((failure.max() - failure) / (1 - failure))[:, None]


def take_excerpt(counts: Counts, chromosomes: Mask, *, share: float = 1.0) -> Excerpt:
    """An excerpt of some chromosomes, of `share` times the usual size. It does not depend on where the counts lie."""
    samples = len(counts.samples)
    block = max(int(np.clip(_CELLS // samples, *_SITES) * share) // (_BLOCKS * WINDOW), 1) * WINDOW
    starts, stops = even_ranges(counts.sites, block * _BLOCKS, block, chromosomes)
    firsts, levels, weights = [np.empty(0, np.int64)], [np.empty((samples, 0))], [np.empty((samples, 0))]
    totals = np.zeros((4, samples))
    for index, x, n in read_ranges(counts.cells, starts, stops):
        at = np.flatnonzero((index - starts[starts.searchsorted(index, "right") - 1]) % WINDOW == 0)
        worth = 1 / (1 + (n - 1.0) * DISPERSION)
        y, m, covered = worth * x, worth * n, n > 0
        site_y, site_m = y.sum(0), m.sum(0)
        weight = np.add.reduceat(m, at, axis=1)
        departure = np.add.reduceat(y - m * ratio(site_y, site_m), at, axis=1)
        pooled = ratio(np.add.reduceat(site_y, at), np.add.reduceat(site_m, at))
        firsts.append(index[at])
        levels.append(np.clip(pooled + ratio(departure, weight), 0, 1))
        weights.append(weight)
        totals += [cells.sum(1) for cells in (x, n, covered, covered & (2 * covered.sum(0) >= samples))]
    chromosome = counts.sites.chromosome_of(first := np.concatenate(firsts))
    stretch = first - (first - counts.sites.offsets[chromosome]) % STRETCH
    return Excerpt(chromosome, stretch, np.hstack(levels), np.hstack(weights), int((stops - starts).sum()), *totals)
