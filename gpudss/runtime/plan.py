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


class Halo(NamedTuple):
    """The neighbours that a site's result depends on: those within `bp`, and the nearest `sites` on each side."""

    bp: int = 0
    sites: int = 0


def chunk_spans(sites: Sites, size: int, halo: Halo, halos: int = 4) -> Iterator[Span]:
    """Chunks of about `size` sites, or of so many `halos` if that is more. There is one even of no sites."""
    start = 0
    while True:
        first = _around(sites, start, halo)[0] if start else 0
        stop = min(start + max(size, halos * (start - first)), len(sites))
        yield Span(first, start, stop, _around(sites, stop - 1, halo)[1] if stop else 0)
        if (start := stop) == len(sites):
            return


def checked_spans(sites: Sites, chunk: Span, size: int, halo: Halo) -> list[Span]:
    """Up to three short spans that do not overlap, from the middle, the end and the start of a chunk."""
    length = chunk.stop - chunk.start
    size = min(size, length // 3)
    starts = [chunk.start + k * (length - size) // 2 for k in (1, 2, 0)] if size else [chunk.start][:length]
    ends = [(start, start + (size or length)) for start in starts]
    return [Span(_around(sites, a, halo)[0], a, b, _around(sites, b - 1, halo)[1]) for a, b in ends]


def _around(sites: Sites, index: int, halo: Halo) -> tuple[int, int]:
    first, last = max(index - halo.sites, 0), min(index + 1 + halo.sites, len(sites))
    if not halo.bp:
        return first, last
    pos = int(sites.pos[index])
    near = sites.between(int(sites.chromosome_of(index)), pos - halo.bp, pos + halo.bp)
    return min(first, near[0]), max(last, near[1])


def halves(keys: NDArray[np.int64], own: slice, halo: Halo) -> list[Span]:
    """A chunk cut in two."""

    def span(start: int, stop: int) -> Span:
        first, last = start, stop
        if any(halo):
            first = min(int(keys.searchsorted(keys[start] - halo.bp)), max(start - halo.sites, 0))
            last = max(int(keys.searchsorted(keys[stop - 1] + halo.bp, "right")), min(stop + halo.sites, len(keys)))
        return Span(first, start, stop, last)

    middle = (own.start + own.stop) // 2
    return [span(own.start, middle), span(middle, own.stop)]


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
