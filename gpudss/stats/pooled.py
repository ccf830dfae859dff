"""Groups' levels from their reads alone, with no model: for figures and tracks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.stats.smoothing import Windows

_BATCH_CELLS = 1 << 22


def ratio(top: Any, bottom: Any, otherwise: float = 0.0) -> NDArray[np.float64]:
    """The quotient where `bottom` is positive."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom > 0)


fraction = partial(ratio, otherwise=np.nan)  # a level, which no reads leave unknown


def pooled_levels(
    counts: Counts, groups: Sequence[Sequence[int]], start: int, stop: int, span: int
) -> Iterator[tuple[slice, NDArray[np.number], NDArray[np.number], NDArray[np.float64]]]:
    """Batches of sites `start` to `stop`: which they are, the samples' reads, and each group's level.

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
        own = slice(first - before[0], last - before[0])
        windows = Windows(sites.keys(before[0], after[1]), span, own)
        sums = (windows.sum(np.array([cells[list(rows)].sum(0, np.float64) for rows in groups])) for cells in (x, n))
        yield slice(first, last), x[:, own], n[:, own], fraction(*sums)
