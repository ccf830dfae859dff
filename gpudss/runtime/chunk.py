"""What a pass sees at one time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.scans import spread

# What a chunk function returns: columns of results for its own sites, and a summary to be merged with the others'.
Outcome: TypeAlias = tuple[dict[str, Array], Any]


class Reordered(dict[str, Array]):
    """Columns whose values are the chunk's as a whole, such as a sorted copy, and not each site's own."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive sites, with a halo of neighbours on each side. Every array's last axis runs over all of them."""

    keys: Array  # all 0 in a pass that has neither counts nor a halo
    own: slice  # the sites to answer for
    start: int  # the first own site's index in the whole input
    arrays: Mapping[str, Array] = field(default_factory=dict)  # "x" and "n" (samples, sites), and earlier results
    chosen: Array = None  # after `where`: which of the former own sites remain

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def size(self) -> int:
        return int(self.own.stop - self.own.start)

    def mine(self, name: str) -> Array:
        """An array without its halo."""
        return self.arrays[name][..., self.own]

    def part(self, first: int, start: int, stop: int, last: int) -> "Chunk":
        """Sites `start` to `stop` with a halo from `first` to `last`, all counted within this chunk."""
        arrays = {name: array[..., first:last] for name, array in self.arrays.items()}
        own = slice(start - first, stop - first)
        return Chunk(self.keys[first:last], own, self.start + start - self.own.start, arrays)

    def where(self, mask: Array) -> "Chunk":
        """Only the sites in `mask`."""
        xp = namespace(mask)
        index = xp.nonzero(mask)[0]
        if index.shape == mask.shape:
            return self
        own = slice(*to_host(xp.searchsorted(index, beside([self.own.start, self.own.stop], index))).tolist())
        arrays = {name: xp.take(array, index, axis=-1) for name, array in self.arrays.items()}
        return replace(self, keys=xp.take(self.keys, index), own=own, arrays=arrays, chosen=mask[self.own])

    def restore(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """Results for the own sites, with NaN at those that `where` left out."""
        return {name: part if self.chosen is None else spread(part, self.chosen) for name, part in columns.items()}
