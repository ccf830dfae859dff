"""Sums over ranges of sites, such as regions. The ranges rise by their starts, and may overlap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.scans import range_sums
from gpudss.data.storage import ArrayCells, compact_dtype
from gpudss.data.table import SiteTable
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine

_BATCH_SUMS = 1 << 20  # the most that one pass gathers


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
    engine: Engine, values: Callable[[Chunk], Array], rows: int, edges: NDArray[np.int64], **options: Any
) -> NDArray[np.float64]:
    out, sums = np.zeros((rows, edges.shape[1])), _Sums(values, edges, np.maximum.accumulate(edges[1]))

    def add(summary: tuple[slice, NDArray[np.float64]]) -> None:
        out[:, summary[0]] += summary[1]

    engine.run("regions", sums, width=4 * rows, wanted=sums.wanted, fold=add, **options)
    return out


def column_sums(engine: Engine, table: SiteTable, edges: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """The sums of `stat`, and of the levels where there are any, over the tested sites of each (2, ranges) range."""
    columns = {name: table.columns[name] for name in ("stat", "mu1", "mu2") if name in table.columns}

    def tested_values(chunk: Chunk) -> Array:
        xp = namespace(chunk.keys)
        return xp.where(xp.isnan(chunk["stat"]), 0.0, xp.stack([chunk[name] for name in columns]))

    return dict(
        zip(columns, _sums(engine, tested_values, len(columns), edges, reads=columns, counts=False), strict=True)
    )


def read_sums(engine: Engine, edges: NDArray[np.int64], most_depth: int) -> ArrayCells:
    """Each sample's reads in each (2, ranges) range, within the budget. No site has more than `most_depth`."""
    samples, count = engine.samples, edges.shape[1]
    dtype = compact_dtype(int((edges[1] - edges[0]).max(initial=1)) * most_depth)
    x, n = (engine.budget.array((samples, count), dtype) for _ in "xn")
    for start in range(0, count, step := max(_BATCH_SUMS // (2 * samples), 1)):
        sums = _sums(engine, _reads, 2 * samples, edges[:, start : start + step]).astype(dtype)
        x[..., start : start + step], n[..., start : start + step] = sums[:samples], sums[samples:]
    return ArrayCells(x, n)


def _reads(chunk: Chunk) -> Array:
    return namespace(chunk.keys).concat([chunk["x"], chunk["n"]])
