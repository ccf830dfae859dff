"""A store's arrays as counts that are read on demand.

Chunks are decoded here, with Zarr's own codecs. Zarr takes a missing chunk for zeros, is slow to import, and spends
most of a read on its event loop and on copies.
"""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.sites import Sites
from gpudss.data.storage import CountStorage
from gpudss.errors import GpudssError
from gpudss.io.place import Place, Url
from gpudss.io.store.location import METADATA, attributes, header

_CACHED_BYTES = 1 << 23  # of each array: the chunks at the end of one range are those at the start of the next


@contextmanager
def _reading(store: Place, member: str) -> Iterator[None]:
    try:
        yield
    except GpudssError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise store.error(
            f"cannot read {member} ({error}). If the store is damaged, copy it or import it again."
        ) from error


class _Array:
    """One array, as (columns, rows): for the counts, that is (samples, sites)."""

    def __init__(self, store: Place, name: str) -> None:
        about = json.loads((store / name / METADATA).read())
        codecs = [codec["name"] for codec in about["codecs"]]
        transposed = codecs[0] == "transpose"
        if codecs[transposed:] not in (["bytes", "blosc", "crc32c"], ["vlen-utf8", "blosc", "crc32c"]):
            raise ValueError("another program has rewritten it")
        self.dtype = np.dtype(object if about["data_type"] == "string" else about["data_type"]).newbyteorder("<")
        shape, chunks = about["shape"], about["chunk_grid"]["configuration"]["chunk_shape"]
        (self.rows, self.columns), (self.length, self.width) = ([*sizes, 1][:2] for sizes in (shape, chunks))
        key = about["chunk_key_encoding"]["configuration"]["separator"].join(["c", *["{}"] * len(shape)])
        decode = partial(_chunk, store / name, key, self.dtype, (self.width, self.length), "C" if transposed else "F")
        self._chunk = lru_cache(_CACHED_BYTES // (self.length * self.width * self.dtype.itemsize))(decode)

    def read(self, start: int = 0, stop: int | None = None, columns: NDArray[np.int64] | None = None) -> NDArray[Any]:
        start, stop, _ = slice(start, stop).indices(self.rows)
        columns = np.arange(self.columns) if columns is None else columns
        values = np.empty((len(columns), max(stop - start, 0)), self.dtype)
        down = range(start // self.length, math.ceil(stop / self.length) if stop > start else 0)
        for row, column in itertools.product(down, set((columns // self.width).tolist())):
            first = row * self.length
            part = self._chunk(row, column)[:, max(start - first, 0) : stop - first]
            wanted, at = columns // self.width == column, max(first - start, 0)
            values[wanted, at : at + part.shape[1]] = part[columns[wanted] % self.width]
        return values


def _chunk(array: Place, key: str, dtype: np.dtype[Any], shape: tuple[int, int], order: Any, *at: int) -> NDArray[Any]:
    data = (array / key.format(*at)).read()
    body = data[:-4]
    if len(data) <= 4 or google_crc32c.value(body) != int.from_bytes(data[-4:], "little"):
        raise ValueError(f"{key.format(*at)} does not match its checksum")
    plain = blosc.decompress(body)
    values = VLenUTF8().decode(plain) if dtype.hasobject else np.frombuffer(plain, dtype)
    return np.reshape(values, shape, order=order)


class StoreCells(CountStorage):
    """Some samples of a store. Only the chunks that hold them are fetched."""

    def __init__(self, store: Place, identity: str, rows: Sequence[int], grain: int) -> None:
        self._store, self._identity, self._rows = store, identity, np.asarray(rows, dtype=np.int64)
        self.grain, self.portable = grain, not (isinstance(store, Url) and store.fs.protocol == "memory")

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreCells, (self._store, self._identity, self._rows, self.grain)

    def subset(self, rows: Sequence[int]) -> "StoreCells":
        """The samples at `rows`, in that order."""
        return StoreCells(self._store, self._identity, self._rows[list(rows)].tolist(), self.grain)

    @cached_property
    def _arrays(self) -> dict[str, _Array]:
        return {name: _Array(self._store, name) for name in ("methylated", "total")}

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        try:
            return self._read("methylated", start, stop), self._read("total", start, stop)
        finally:
            self.check_unchanged()

    def check_unchanged(self) -> None:
        with _reading(self._store, "total"):
            if attributes(self._store / "total").get("id") != self._identity:
                raise self._store.error("the store was replaced, removed or damaged while open. Open it again.")

    def _read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        with _reading(self._store, name):
            return self._arrays[name].read(start, stop, self._rows)


def read(store: Place, samples: Sequence[str] | None) -> Counts:
    def load(name: str) -> NDArray[Any]:
        with _reading(store, name):
            return _Array(store, name).read()

    with store.reading():
        found = header(store)
    with _reading(store, "the store"):
        identity, levels, provenance = found["id"], found["levels"], found["provenance"]
        grain = _Array(store, "total").length
    offsets = np.append(0, np.cumsum(load("chromosome_sites")))
    sites, names = Sites(tuple(load("chromosome")[0]), offsets, load("pos")[0]), load("sample")[0].tolist()
    covariates = {
        name: Covariate(tuple(value or None for value in values), tuple(levels[name]) if name in levels else None)
        for name, values in zip(load("covariate")[0], load("covariates").tolist(), strict=True)
    }
    cells = StoreCells(store, identity, range(len(names)), grain)
    cells.check_unchanged()
    counts = Counts.of(sites, cells, names, covariates, provenance)
    return counts if samples is None else counts.select(samples)
