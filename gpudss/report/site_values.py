"""One number for each site, a batch at a time: from a run's site table or from the counts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.data.sites import KEY_SHIFT
from gpudss.io.run.folder import SavedRun
from gpudss.stats.smoothing import moving_average

_BATCH_CELLS = 1 << 22


def site_values(run: SavedRun, column: str, places: Sequence[str] = ("pos",)) -> Iterator[tuple[NDArray[Any], ...]]:
    """The rows of the site table that have a value in a column: a key for each of `places`, then the values."""
    numbers = run.counts.sites.numbers
    for batch in run.site_batches(["chr", *places, column]):
        names = pc.dictionary_encode(batch["chr"])
        bases = np.array([numbers[name] for name in names.dictionary.to_pylist()], np.int64) << KEY_SHIFT
        values = np.asarray(batch[column].to_numpy(zero_copy_only=False), np.float64)
        known = np.isfinite(values)
        base = bases[names.indices.to_numpy()[known]]
        yield *(base + batch[place].to_numpy()[known] for place in places), values[known]


def fraction(part: NDArray[np.number], whole: NDArray[np.number]) -> NDArray[np.float64]:
    """`part / whole`, and NaN where `whole` is not positive."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def pooled_levels(
    counts: Counts, groups: Sequence[Sequence[int]], start: int, stop: int, span: int
) -> Iterator[tuple[int, NDArray[np.number], NDArray[np.number], NDArray[np.float64]]]:
    """Batches of sites `start` to `stop`: the first one's index, the samples' reads, and each group's level.

    A level is the group's methylated share of all its reads within `span // 2` bp, and NaN where it has none.
    """
    sites, size = counts.sites, max(_BATCH_CELLS // len(counts.samples), 1)
    for first in range(start, stop, size):
        last = min(first + size, stop)
        before, after = (
            sites.between(int(sites.chromosome_of(i)), int(sites.pos[i]) - span // 2, int(sites.pos[i]) + span // 2)
            for i in (first, last - 1)
        )
        x, n = map(to_host, counts.cells.read(before[0], after[1]))
        reads = np.array([[cells[list(rows)].sum(0, np.float64) for rows in groups] for cells in (x, n)])
        own = slice(first - before[0], last - before[0])
        methylated, total = moving_average(reads, sites.keys(before[0], after[1]), span=span)[..., own]
        yield first, x[:, own], n[:, own], fraction(methylated, total)
