"""The units that a test takes: sorted sites, or regions whose sites are pooled."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

MAX_POSITION = 2**32 - 1
# A key is one sortable integer for a site: chromosome number << KEY_SHIFT | position. Keys of different chromosomes
# lie further apart than any window or merging distance, so no code needs a loop over chromosomes.
KEY_SHIFT = 34
POSITION_MASK = (1 << KEY_SHIFT) - 1

_LONG_RUN = 32  # keys on one chromosome that are worth a search of their own
_DIGITS = re.compile(r"([0-9]+)")


def pack_keys(chromosome: Any, pos: Any) -> NDArray[np.int64]:
    """The keys of positions on numbered chromosomes."""
    return np.asarray(chromosome, np.int64) << KEY_SHIFT | np.asarray(pos, np.int64)


def unpack_keys(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The chromosome number and the position of each key."""
    return keys >> KEY_SHIFT, keys & POSITION_MASK


def end_to_end(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers in each range, one range after another."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)


def shared_sites(ranges: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many of each range's sites lie in any of the others. Both are (2, ranges): starts, then stops."""
    starts, stops = np.insert(others[:, np.argsort(others[0], kind="stable")], 0, 0, axis=1)
    stops = np.maximum.accumulate(stops)
    starts[1:] = np.maximum(starts[1:], stops[:-1])  # now no two overlap
    last = np.searchsorted(starts, ranges, side="right") - 1
    below = np.cumsum(stops - starts)[last] - np.maximum(stops[last] - ranges, 0)
    return np.asarray(below[1] - below[0])


def natural_order(names: Iterable[str]) -> list[str]:
    """Names sorted with their numbers as numbers: chr2 before chr10."""
    ordered = sorted(names)  # breaks ties, such as 01 and 1
    # All names are padded in one piece of text, which is quick for 100,000 scaffolds.
    parts = _DIGITS.split("\n".join(name.replace("\n", " ") for name in ordered))
    width = max(map(len, parts[1::2]), default=0)
    parts[1::2] = [digits.zfill(width) for digits in parts[1::2]]
    keys = dict(zip(ordered, "\0".join(parts).split("\n"), strict=False))
    return sorted(ordered, key=keys.__getitem__)


@dataclass(frozen=True, eq=False)
class Sites:
    """Distinct 1-based positions, rising within each chromosome, with chromosomes in natural order.

    Chromosome `c` holds `pos[offsets[c]:offsets[c + 1]]`, which may be empty.
    """

    chromosomes: tuple[str, ...]
    offsets: NDArray[np.int64]
    pos: NDArray[np.uint32]
    noun: ClassVar[str] = "sites"

    @classmethod
    def from_keys(cls, chromosomes: Iterable[str], keys: NDArray[np.int64]) -> "Sites":
        names = tuple(chromosomes)
        offsets = np.searchsorted(keys, np.arange(len(names) + 1, dtype=np.int64) << KEY_SHIFT)
        return cls(names, offsets.astype(np.int64), keys.astype(np.uint32))

    def __len__(self) -> int:
        return len(self.pos)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each chromosome's place in `chromosomes`."""
        return {name: number for number, name in enumerate(self.chromosomes)}

    def chromosome_of(self, index: NDArray[np.int64] | int) -> NDArray[np.int64]:
        """The chromosome number of each site index."""
        return np.searchsorted(self.offsets, index, side="right") - 1

    def chromosome_numbers(self, start: int, stop: int) -> NDArray[np.int32]:
        """The chromosome number of sites `start` to `stop`."""
        first, last = int(self.chromosome_of(start)), int(self.chromosome_of(max(stop - 1, start)))
        lengths = np.diff(self.offsets[first : last + 2].clip(start, stop))
        return np.repeat(np.arange(first, first + len(lengths), dtype=np.int32), lengths)

    def keys(self, start: int, stop: int) -> NDArray[np.int64]:
        """The keys of sites `start` to `stop`."""
        return (self.chromosome_numbers(start, stop).astype(np.int64) << KEY_SHIFT) | self.pos[start:stop]

    def places(self, at: slice | NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """The columns that say where some units are."""
        numbers = self.chromosome_numbers(at.start, at.stop) if isinstance(at, slice) else self.chromosome_of(at)
        return {"chr": numbers, "pos": self.pos[at].astype(np.int64)}

    def take(self, index: NDArray[Any]) -> "Sites":
        """The sites at some rising indices."""
        return Sites(self.chromosomes, np.searchsorted(index, self.offsets).astype(np.int64), self.pos[index])

    def inside(self, chromosome: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> NDArray[np.int64]:
        """The (2, regions) starts and stops of the sites in 1-based, inclusive regions of numbered chromosomes."""
        return self.ranges(pack_keys(chromosome, start), pack_keys(chromosome, end))

    def keys_at(self, index: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.chromosome_of(index) << KEY_SHIFT | self.pos[index]

    def count_below(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many sites lie below each key. Keys that often change chromosome are all searched for at once."""
        chromosome, pos = keys >> KEY_SHIFT, keys & POSITION_MASK
        low, high = self.offsets[chromosome], self.offsets[chromosome + 1]
        runs = np.flatnonzero(np.diff(chromosome, prepend=-1, append=-1))
        if len(runs) * _LONG_RUN < len(keys):
            for start, stop in pairwise(runs.tolist()):
                last = (pos[start:stop] - 1).clip(0, MAX_POSITION).astype(np.uint32)
                low[start:stop] += self.pos[low[start] : high[start]].searchsorted(last, side="right")
            return low
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            below = (low < high) & (self.pos.take(middle, mode="clip") < pos)
            low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
        return low

    def ranges(self, first: NDArray[np.int64], last: NDArray[np.int64]) -> NDArray[np.int64]:
        """The (2, ranges) starts and stops of the sites from keys `first` to `last`, inclusive."""
        return np.stack([self.count_below(first), self.count_below(last + 1)])

    def between(self, chromosome: int, first: int, last: int) -> tuple[int, int]:
        """The index range of a chromosome's sites from position `first` to `last`, inclusive."""
        begin, end = self.offsets[chromosome : chromosome + 2]
        # Bounds of the array's own type: any other would make NumPy convert the whole chromosome.
        below, upto = (np.uint32(min(max(bound, 0), MAX_POSITION)) for bound in (first - 1, last))
        start, stop = self.pos[begin:end].searchsorted(np.array([below, upto]), side="right")
        return int(begin + start), int(begin + max(start, stop))


@dataclass(frozen=True, eq=False)
class PooledRegions(Sites):
    """Given regions or tiles, each tested as one unit. `pos` holds their starts, which may repeat."""

    end: NDArray[np.uint32]
    sizes: NDArray[np.uint32]  # the sites in each
    names: NDArray[Any] | None
    noun: ClassVar[str] = "regions"

    def places(self, at: slice | NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        chromosome, start = super().places(at).values()
        named = {} if self.names is None else {"name": self.names[at]}
        end, sizes = self.end[at].astype(np.int64), self.sizes[at].astype(np.int64)
        return {"chr": chromosome, "start": start, "end": end, **named, "nCG": sizes}
