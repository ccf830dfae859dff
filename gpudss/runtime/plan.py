"""Cutting the sites into chunks with halos."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import Sites


class Span(NamedTuple):
    """Sites `start` to `stop`, and with their halo `first` to `last`."""

    first: int
    start: int
    stop: int
    last: int

    def within(self, outer: "Span") -> "Span":
        return Span(*(index - outer.first for index in self))


def chunk_spans(sites: Sites, size: int, reach: int) -> Iterator[Span]:
    """Chunks of about `size` sites with every neighbour within `reach` bp. There is one even of no sites."""
    start = 0
    while True:
        first = _around(sites, start, reach)[0] if start else 0
        stop = min(start + max(size, 4 * (start - first)), len(sites))  # a wide halo is worth a long chunk
        yield Span(first, start, stop, _around(sites, stop - 1, reach)[1] if stop else 0)
        if (start := stop) == len(sites):
            return


def _around(sites: Sites, index: int, reach: int) -> tuple[int, int]:
    if not reach:
        return index, index + 1
    pos = int(sites.pos[index])
    return sites.between(int(sites.chromosome_of(index)), pos - reach, pos + reach)


def halves(keys: NDArray[np.int64], own: slice, reach: int) -> list[Span]:
    """A chunk cut in two."""
    middle = (own.start + own.stop) // 2
    return [
        Span(int(keys.searchsorted(keys[a] - reach)), a, b, int(keys.searchsorted(keys[b - 1] + reach, "right")))
        for a, b in ((own.start, middle), (middle, own.stop))
    ]


def batches(spans: Sequence[Span], sites: int) -> list[list[Span]]:
    """Consecutive chunks in groups that are read at once, each of about `sites` sites."""
    groups: list[list[Span]] = []
    for span in spans:
        if groups and span.start == groups[-1][-1].stop and span.stop - groups[-1][0].start <= sites:
            groups[-1].append(span)
        else:
            groups.append([span])
    return groups


def extent(spans: Sequence[Span]) -> Span:
    return Span(spans[0].first, spans[0].start, spans[-1].stop, spans[-1].last)
