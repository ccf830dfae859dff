"""Results for every site, kept on a device, in memory or in a temporary file."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, to_host
from gpudss.data.sites import Sites
from gpudss.runtime.spill import DiskArray

BLOCK_SITES = 1 << 15
Block: TypeAlias = dict[str, NDArray[Any]]  # some rows of a table, in host memory


class DiskColumn:
    """A (sites,) or (rows, sites) array in a temporary file, indexed as `[..., start:stop]`."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self._rows = shape, math.prod(shape[:-1])
        self._file = DiskArray(math.prod(shape), dtype)

    def _span(self, index: tuple[Any, slice]) -> slice:
        start, stop, _ = index[1].indices(self.shape[-1])
        return slice(start * self._rows, stop * self._rows)

    def __getitem__(self, index: tuple[Any, slice]) -> NDArray[Any]:
        return self._file[self._span(index)].reshape(-1, *self.shape[:-1]).T

    def __setitem__(self, index: tuple[Any, slice], values: NDArray[Any]) -> None:
        self._file[self._span(index)] = values.T.ravel()


class Units(NamedTuple):
    """Regions that are each tested as one site."""

    chromosomes: tuple[str, ...]
    chromosome: NDArray[np.int32]
    start: NDArray[np.int64]  # 1-based and inclusive, as `end` is
    end: NDArray[np.int64]
    sites: NDArray[np.int64]
    names: NDArray[np.object_] | None


@dataclass(frozen=True, eq=False)
class SiteTable:
    """A test's results. An untested site has a NaN `stat`, and a row only if `untested_rows` is set."""

    sites: Sites
    columns: Mapping[str, Array]
    untested_rows: bool = True
    units: Units | None = None

    @property
    def chromosomes(self) -> tuple[str, ...]:
        return (self.units or self.sites).chromosomes

    @property
    def names(self) -> list[str]:
        return [*self.places(slice(0, 0)), *self.columns]

    def block(self, start: int, stop: int, names: list[str] | None = None) -> Block:
        """The rows of sites `start` to `stop`, on the host. `chr` holds places in `chromosomes`."""
        places = self.places(slice(start, stop))
        block = {
            name: places[name] if name in places else to_host(self.columns[name][..., start:stop])
            for name in names or self.names
        }
        if self.untested_rows or (tested := ~np.isnan(to_host(self.columns["stat"][..., start:stop]))).all():
            return block
        return {name: values[tested] for name, values in block.items()}

    def spans(self, step: int = BLOCK_SITES) -> Iterator[tuple[int, int]]:
        """Ranges of sites of a size to handle at once; at least one."""
        size = len(self.sites)
        return ((start, min(start + step, size)) for start in range(0, max(size, 1), step))

    def places(self, at: slice | NDArray[np.int64]) -> Block:
        """The columns that say where some sites, or given regions, are."""
        if (units := self.units) is None:
            sites = self.sites
            numbers = sites.chromosome_numbers(at.start, at.stop) if isinstance(at, slice) else sites.chromosome_of(at)
            return {"chr": numbers, "pos": sites.pos[at].astype(np.int64)}
        places: dict[str, Any] = {"chr": units.chromosome, "start": units.start, "end": units.end, "name": units.names}
        return {name: values[at] for name, values in (places | {"nCG": units.sites}).items() if values is not None}
