"""Sums over ranges of sites, such as regions. The ranges rise by their starts, and may overlap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.scans import range_sums
from gpudss.data.sites import end_to_end
from gpudss.data.storage import ArrayStorage, compact_dtype
from gpudss.data.table import SiteTable
from gpudss.kernels.scan import zero_if_nan
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
# From a chunk and some (2, ranges) edges within it, on its device, to (rows, ranges) sums on the host.
Summer = Callable[[Chunk, Array], Floats]

TESTED = "tested"
_BATCH_SUMS = 1 << 21  # the most that one pass gathers


@dataclass(frozen=True)
class _Sums:
    summer: Summer
    edges: Indices  # (2, ranges)
    furthest: Indices  # the running maximum of the ranges' stops
    halo: int  # the sites beside a range that its sums depend on

    def touching(self, start: int, stop: int) -> slice:
        return slice(int(self.furthest.searchsorted(start, "right")), int(self.edges[0].searchsorted(stop)))

    def wanted(self, start: int, stop: int) -> bool:
        return (ranges := self.touching(start, stop)).start < ranges.stop

    def __call__(self, chunk: Chunk) -> Outcome:
        ranges, like = self.touching(chunk.start, chunk.start + chunk.size), next(iter(chunk.arrays.values()))
        edges = np.clip(self.edges[:, ranges] - chunk.start, 0, chunk.size) + chunk.own.start
        first, stop = np.maximum(edges[0] - self.halo, 0), np.minimum(edges[1] + self.halo, like.shape[-1])
        if 0 < (total := int((stop - first).sum())) < chunk.size // 4:  # few sites are wanted: work on them alone
            xp, shift = namespace(like), stop - np.cumsum(stop - first)
            index = beside(end_to_end(first, stop), like)
            arrays = {name: xp.take(array, index, axis=-1) for name, array in chunk.arrays.items()}
            keys = xp.take(chunk.keys, index) if chunk.keys.shape[0] else chunk.keys
            chunk, edges = Chunk(keys, slice(0, total), 0, arrays), edges - shift
        return {}, (ranges, self.summer(chunk, beside(edges, like)))


def range_totals(engine: Engine, summer: Summer, rows: int, edges: Indices, halo: int = 0, **options: Any) -> Floats:
    """The (rows, ranges) sums over (2, ranges) ranges, in one pass. `options` are those of `Engine.run`."""
    out, sums = np.zeros((rows, edges.shape[1])), _Sums(summer, edges, np.maximum.accumulate(edges[1]), halo)

    def add(summary: tuple[slice, Floats]) -> None:
        out[:, summary[0]] += summary[1]

    engine.run("regions", sums, width=4 * rows, halo=halo, wanted=sums.wanted, fold=add, **options)
    return out


def batched_totals(
    engine: Engine, summer: Summer, rows: int, edges: Indices, halo: int = 0
) -> Iterator[tuple[slice, Floats]]:
    """As `range_totals`, for as many ranges at a time as take little memory. There is a batch even of no ranges."""
    for start in range(0, max(edges.shape[1], 1), step := max(_BATCH_SUMS // rows, 1)):
        at = slice(start, min(start + step, edges.shape[1]))
        yield at, range_totals(engine, summer, rows, edges[:, at], halo)


def column_sums(
    engine: Engine, table: SiteTable, edges: Indices, names: tuple[str, ...] = ("stat", "mu1", "mu2")
) -> dict[str, Floats]:
    """The sums of those of some columns that the table has, over the tested sites of each (2, ranges) range.

    The name TESTED gives the number of those sites.
    """
    names = tuple(name for name in names if name in table.columns or name == TESTED)
    columns = {name: table.columns[name] for name in ("stat", *names) if name != TESTED}

    def tested_sums(chunk: Chunk, within: Array) -> Floats:
        tested = (fused(zero_if_nan)(chunk["stat"], chunk.arrays.get(name, 1.0)) for name in names)
        return np.vstack([to_host(range_sums(values[None, :], within)) for values in tested])

    sums = range_totals(engine, tested_sums, len(names), edges, reads=columns, counts=False)
    return dict(zip(names, sums, strict=True))


def read_sums(engine: Engine, edges: Indices, most_depth: int) -> ArrayStorage:
    """Each sample's reads in each (2, ranges) range, within the budget. No site has more than `most_depth`."""
    samples, dtype = engine.samples, compact_dtype(int((edges[1] - edges[0]).max(initial=1)) * most_depth)
    x, n = (engine.budget.array((samples, edges.shape[1]), dtype) for _ in "xn")
    for at, sums in batched_totals(engine, _read_sums, 2 * samples, edges):
        x[..., at], n[..., at] = np.split(sums.astype(dtype), 2)
    return ArrayStorage(x, n)


def _read_sums(chunk: Chunk, edges: Array) -> Floats:
    return np.concatenate([to_host(range_sums(chunk[name], edges)) for name in "xn"])
