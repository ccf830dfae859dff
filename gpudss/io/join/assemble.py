"""Blocks of sites put together as the sites and cells of a `Counts`, within the memory budget."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import Sites, unpack_keys
from gpudss.data.storage import ArrayStorage, CountStorage, compact_dtype
from gpudss.io.join.merge import starts_of
from gpudss.io.join.selection import SiteBlock
from gpudss.io.join.slabs import Slabs
from gpudss.runtime.budget import Budget
from gpudss.runtime.threads import threaded_map

_POSITION_BYTES = 4


def check_positions_fit(sites: int, budget: Budget, about: str) -> None:
    """Positions always stay in memory, in the half of the budget that other arrays leave."""
    remedy = "keep fewer sites with --context or --min-depth"
    budget.require(2 * _POSITION_BYTES * sites, f"{about} {sites:,} sites, which need", remedy)


class KeptBlock(NamedTuple):
    """A block of sites that waits, in memory or in a temporary file, until all are known."""

    chromosomes: NDArray[np.int64]
    offsets: NDArray[np.int64]  # where each of them starts
    largest: int
    arrays: list[Any]  # positions, methylated reads and all reads


class Assembly:
    """Takes blocks in the order of their keys. Their number of sites and their largest count are not known ahead."""

    def __init__(self, samples: int, budget: Budget) -> None:
        self._samples, self._budget, self._slabs = samples, budget, Slabs(budget)
        self._blocks: list[tuple[int, KeptBlock]] = []
        self.sites = 0

    def keep(self, block: SiteBlock) -> KeptBlock:
        """A block as `add` takes it. Any thread may do this, in any order."""
        numbers, pos = unpack_keys(block.keys)
        first = np.flatnonzero(starts_of(numbers))
        arrays = [self._slabs.keep(pos, np.uint32), self._slabs.keep(block.methylated), self._slabs.keep(block.total)]
        return KeptBlock(numbers[first], first, int(block.total.max(initial=0)), arrays)

    def add(self, block: KeptBlock) -> None:
        self._blocks.append((self.sites, block))
        self.sites += len(block.arrays[0])
        check_positions_fit(self.sites, self._budget, "There are at least")

    def finish(self, names: Sequence[str]) -> tuple[Sites, CountStorage]:
        """The sites, on those of the chromosomes `names` that have any, and their counts."""
        nothing = np.empty(0, np.int64)
        numbers = np.concatenate([nothing, *(block.chromosomes for _, block in self._blocks)])
        offsets = np.concatenate([nothing, *(start + block.offsets for start, block in self._blocks)])
        dtype = compact_dtype(max((block.largest for _, block in self._blocks), default=0))
        pos = np.empty(self.sites, np.uint32)
        methylated, total = (self._budget.array((self._samples, self.sites), dtype) for _ in range(2))

        def emptied() -> Iterator[tuple[int, KeptBlock]]:
            while self._blocks:
                yield self._blocks.pop()

        def copy(placed: tuple[int, KeptBlock]) -> None:
            start, block = placed
            for whole, part in zip((pos, methylated, total), block.arrays, strict=True):
                whole[..., start : start + part.shape[-1]] = part[..., :]

        list(threaded_map(copy, emptied(), self._budget.threads))
        new = starts_of(numbers)
        chromosomes = tuple(map(names.__getitem__, numbers[new].tolist()))
        return Sites(chromosomes, np.append(offsets[new], self.sites), pos), ArrayStorage(methylated, total)
