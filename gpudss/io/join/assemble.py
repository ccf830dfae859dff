"""Blocks of sites put together as the sites and cells of a `Counts`, within a memory budget."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT, Sites
from gpudss.data.storage import ArrayCells, Cells, compact_dtype
from gpudss.errors import ResourceError
from gpudss.io.join.merge import starts_of
from gpudss.io.join.selection import Block
from gpudss.io.join.shelf import Shelf, Shelved
from gpudss.runtime.resources import describe_bytes
from gpudss.runtime.spill import DiskArray

_POSITION_BYTES = 4


class DiskCells(Cells):
    """Counts in a temporary file, site by site, so that any range of sites is one read."""

    def __init__(self, samples: int, sites: int, dtype: np.dtype[Any]) -> None:
        self._samples = samples
        self._file = DiskArray(2 * samples * sites, dtype)

    def write(self, start: int, counts: NDArray[Any]) -> None:
        """Store methylated reads above total reads, (2 * samples, sites)."""
        self._file[2 * self._samples * start :] = counts.T.ravel()

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        width = 2 * self._samples
        counts = np.ascontiguousarray(self._file[width * start : width * stop].reshape(-1, width).T)
        return counts[: self._samples], counts[self._samples :]


def check_positions_fit(sites: int, budget: int, about: str) -> None:
    """Positions always stay in memory, and may take half of the budget."""
    if sites * _POSITION_BYTES > budget // 2:
        raise ResourceError(
            f"{about} {sites:,} sites, which need a memory budget of {describe_bytes(2 * _POSITION_BYTES * sites)}; "
            f"it is {describe_bytes(budget)}. Raise --memory, or keep fewer sites with --context or --min-depth."
        )


class Assembly:
    """Takes blocks in the order of their keys. Their number of sites and their largest count are not known ahead."""

    def __init__(self, samples: int, budget: int, allowance: int) -> None:
        self._samples, self._budget, self._shelf = samples, budget, Shelf(allowance)
        self._blocks: deque[tuple[Shelved, Shelved]] = deque()
        self._chromosomes, self._offsets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        self.sites = self._largest = 0

    def add(self, block: Block) -> None:
        if not len(block.keys):
            return
        numbers = block.keys >> KEY_SHIFT
        first = np.flatnonzero(starts_of(numbers))
        self._chromosomes.append(numbers[first])
        self._offsets.append(first + self.sites)
        self.sites += len(block.keys)
        check_positions_fit(self.sites, self._budget, "There are at least")
        self._largest = max(self._largest, int(block.total.max()))
        counts = np.concatenate([block.methylated, block.total]).ravel()
        self._blocks.append((self._shelf.put(block.keys.astype(np.uint32)), self._shelf.put(counts)))

    def finish(self, names: Sequence[str]) -> tuple[Sites, Cells]:
        """The sites, on those of the chromosomes `names` that have any, and their counts."""
        samples, dtype = self._samples, compact_dtype(self._largest)
        pos = np.empty(self.sites, np.uint32)
        fits = 2 * samples * self.sites * dtype.itemsize <= self._budget // 4
        held = np.empty((2 * samples, self.sites if fits else 0), dtype)
        cells = ArrayCells(held[:samples], held[samples:]) if fits else DiskCells(samples, self.sites, dtype)
        start = 0
        while self._blocks:
            positions, flat = self._blocks.popleft()
            span, counts = slice(start, start + len(positions)), flat[:].reshape(2 * samples, -1)
            pos[span] = positions[:]
            if isinstance(cells, DiskCells):
                cells.write(start, counts)
            else:
                held[:, span] = counts
            start = span.stop
        numbers, offsets = np.concatenate(self._chromosomes), np.concatenate(self._offsets)
        new = starts_of(numbers)
        chromosomes = tuple(map(names.__getitem__, numbers[new].tolist()))
        return Sites(chromosomes, np.append(offsets[new], self.sites), pos), cells
