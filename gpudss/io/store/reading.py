"""A store's arrays as counts that are read on demand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import WrapperStore

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.sites import Sites
from gpudss.data.storage import Cells
from gpudss.errors import GpudssError
from gpudss.io.store.location import Location


class _NothingMissing(WrapperStore[Any]):
    """Zarr reads an absent chunk as zeros. A gpudss store has every chunk, so here that is an error."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (value := await super().get(key, prototype, byte_range)) is None:
            raise FileNotFoundError(f"{key} is missing")
        return value


@contextmanager
def _reading(location: Location, member: str) -> Iterator[None]:
    try:
        yield
    except GpudssError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise location.error(
            f"cannot read {member} ({error}). If the store is damaged, copy it or import it again."
        ) from error


def _array(location: Location, name: str) -> zarr.Array[Any]:
    store = _NothingMissing(location.zarr_store(name, read_only=True))
    return zarr.open_array(store, mode="r", zarr_format=3).with_config({"order": "F"})


class StoreCells(Cells):
    """Some samples of a store. Only the chunks that hold them are fetched."""

    def __init__(self, location: Location, identity: str, rows: Sequence[int], grain: int) -> None:
        self._location, self._identity, self._rows = location, identity, np.asarray(rows, dtype=np.int64)
        self.grain, self.portable = grain, location.fs.protocol != "memory"

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreCells, (self._location, self._identity, self._rows, self.grain)

    def subset(self, rows: Sequence[int]) -> "StoreCells":
        """The samples at `rows`, in that order."""
        return StoreCells(self._location, self._identity, self._rows[list(rows)].tolist(), self.grain)

    @cached_property
    def _arrays(self) -> dict[str, zarr.Array[Any]]:
        return {name: _array(self._location, name) for name in ("methylated", "total")}

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        try:
            return self._read("methylated", start, stop), self._read("total", start, stop)
        finally:
            self.check_unchanged()

    def check_unchanged(self) -> None:
        with _reading(self._location, "total"):
            if self._location.attributes("total").get("id") != self._identity:
                raise self._location.error("the store was replaced, removed or damaged while open. Open it again.")

    def _read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        with _reading(self._location, name):
            array = self._arrays[name]
            width = array.chunks[1]
            if np.array_equal(self._rows, np.arange(array.shape[1])):
                return np.asarray(array[start:stop]).T
            values = np.empty((len(self._rows), len(range(array.shape[0])[start:stop])), array.dtype)
            for first in np.unique(self._rows // width * width).tolist():
                wanted = (first <= self._rows) & (self._rows < first + width)
                values[wanted] = np.asarray(array[start:stop, first : first + width]).T[self._rows[wanted] - first]
            return values


def read(location: Location, samples: Sequence[str] | None) -> Counts:
    def load(name: str) -> NDArray[Any]:
        with _reading(location, name):
            return np.asarray(_array(location, name)[...])

    with _reading(location, "the store"):
        header = location.header()
        identity, levels, provenance = header["id"], header["levels"], header["provenance"]
        grain = _array(location, "total").chunks[0]
    sites = Sites(tuple(load("chromosome").tolist()), np.append(0, np.cumsum(load("chromosome_sites"))), load("pos"))
    names = load("sample").tolist()
    covariates = {
        name: Covariate(tuple(value or None for value in values), tuple(levels[name]) if name in levels else None)
        for name, values in zip(load("covariate").tolist(), load("covariates").T.tolist(), strict=True)
    }
    cells = StoreCells(location, identity, range(len(names)), grain)
    cells.check_unchanged()
    counts = Counts.of(sites, cells, names, covariates, provenance)
    return counts if samples is None else counts.select(samples)
