"""Sums over ranges of sites, such as regions. The ranges rise by their starts, and may overlap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.scans import range_sums
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine


@dataclass(frozen=True)
class _Sums:
    values: Callable[[Chunk], Array]
    edges: NDArray[np.int64]  # (2, ranges)
    furthest: NDArray[np.int64]  # the running maximum of the ranges' stops

    def touching(self, start: int, stop: int) -> slice:
        return slice(int(self.furthest.searchsorted(start, "right")), int(self.edges[0].searchsorted(stop)))

    def wanted(self, start: int, stop: int) -> bool:
        return (ranges := self.touching(start, stop)).start < ranges.stop

    def __call__(self, chunk: Chunk) -> Outcome:
        ranges, values = self.touching(chunk.start, chunk.start + chunk.size), self.values(chunk)
        edges = beside(np.clip(self.edges[:, ranges] - chunk.start, 0, chunk.size), values)
        return {}, (ranges, to_host(range_sums(values, edges)))


def _sums(
    engine: Engine, values: Callable[[Chunk], Array], edges: NDArray[np.int64], out: NDArray[Any], **options: Any
) -> NDArray[Any]:
    def add(summary: tuple[slice, NDArray[np.float64]]) -> None:
        out[:, summary[0]] += summary[1].astype(out.dtype)

    sums = _Sums(values, edges, np.maximum.accumulate(edges[1]))
    engine.run("regions", sums, width=4 * len(out), wanted=sums.wanted, fold=add, **options)
    return out


def column_sums(engine: Engine, columns: Mapping[str, Array], edges: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    """Each column's sum over the tested sites of each (2, ranges) range. `stat` must be among the columns."""

    def tested_values(chunk: Chunk) -> Array:
        xp = namespace(chunk.keys)
        return xp.where(xp.isnan(chunk["stat"]), 0.0, xp.stack([chunk[name] for name in columns]))

    sums = _sums(engine, tested_values, edges, np.zeros((len(columns), edges.shape[1])), reads=columns, counts=False)
    return dict(zip(columns, sums, strict=True))


def read_sums(engine: Engine, edges: NDArray[np.int64], dtype: DTypeLike = np.int64) -> tuple[NDArray[Any], ...]:
    """Each sample's methylated and total reads in each (2, ranges) range, as two (samples, ranges) arrays."""
    return tuple(np.split(_sums(engine, _reads, edges, np.zeros((2 * engine.samples, edges.shape[1]), dtype)), 2))


def _reads(chunk: Chunk) -> Array:
    return namespace(chunk.keys).concat([chunk["x"], chunk["n"]])
