"""What every region caller is, and the loci and regions that any of them gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, is_device_array, namespace, to_host
from gpudss.backend.devices import choose_device
from gpudss.data.result import Result
from gpudss.data.sites import PooledRegions
from gpudss.data.table import Rows, SiteTable, chosen, joined
from gpudss.errors import InputError
from gpudss.options import spelled
from gpudss.options.thresholds import LocusThresholds
from gpudss.regions.sums import read_sums
from gpudss.runtime.budget import held_bytes
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine


class Regions(NamedTuple):
    rows: Rows  # best first
    notes: tuple[str, ...] = ()  # what a user should know of them


@dataclass(frozen=True, kw_only=True)
class Caller(ABC):
    """Its fields are the thresholds that it takes, with their defaults. A `delta` that is given holds for loci too."""

    delta: float = 0.0
    loci_delta: float = 0.0

    @classmethod
    def of(cls, thresholds: LocusThresholds, method: str, *, has_difference: bool, pooled: bool) -> Self:
        given, own = thresholds.given(), {each.name for each in fields(cls)}
        for name in given:
            if name not in own:
                raise InputError(f"{spelled(name)} does not apply to the {method} method. Leave it out.")
            if pooled and not hasattr(LocusThresholds, name):
                raise InputError(f"{spelled(name)} does not apply to given regions or tiles. Leave it out.")
        if not has_difference:
            if thresholds.delta:
                raise InputError("--delta needs differences, which DSS's general test lacks. Leave it out.")
            given["delta"] = 0.0
        caller = cls(**given, **({"loci_delta": given["delta"]} if "delta" in given else {}))
        caller.check(given)
        return caller

    @abstractmethod
    def check(self, given: Mapping[str, Any]) -> None:
        """Refuse, or warn of, thresholds that this caller cannot follow."""

    @abstractmethod
    def significant(self, table: SiteTable, columns: Mapping[str, Array]) -> Array:
        """Which of some rows of the table are loci. `table` only names the columns."""

    def ranked(self, table: SiteTable, loci: Rows) -> tuple[Rows, NDArray[np.float64]]:
        """Loci with any columns that the caller adds, and a score that is least for the best."""
        return loci, loci[table.pval]

    @abstractmethod
    def among_sites(self, result: Result) -> Regions:
        """The regions of a test of sites."""

    @abstractmethod
    def described(self, result: Result, rows: Rows) -> Regions:
        """The table of significant given regions, from their rows of the result's table."""

    def regions(self, result: Result) -> Regions:
        if isinstance(result.table.sites, PooledRegions):
            return self.described(result, replace(self, loci_delta=self.delta).loci(result))
        return self.among_sites(result)

    def loci(self, result: Result) -> Rows:
        """The significant rows, in the genome's order. They are chosen where the columns are."""
        columns, names_only = result.table.columns, replace(result.table, columns={})
        choose = partial(_significant_rows, caller=self, table=names_only)
        return joined(table_engine(result).run("loci", choose, width=len(columns), reads=columns, counts=False)[1])


def _significant_rows(chunk: Chunk, *, caller: Caller, table: SiteTable) -> Outcome:
    xp = namespace(chunk.keys)
    index = xp.nonzero(caller.significant(table, chunk.arrays))[0]
    values = {name: to_host(xp.take(column, index)) for name, column in chunk.arrays.items()}
    return {}, table.sites.places(to_host(index) + chunk.start) | values


def table_engine(result: Result) -> Engine:
    """An engine for passes over a result's columns, on the device that holds them."""
    stat, sites = result.table.columns["stat"], result.table.sites
    device = choose_device("auto" if is_device_array(stat) else "cpu", len(sites), stat)
    return _later(result, Engine(sites, None, 0, replace(result.execution, device=device), held=_held(result)))


def counts_engine(result: Result) -> Engine:
    """An engine for passes over a result's counts at sites. They stay where they are."""
    counts, execution = result.counts, result.execution
    assert counts is not None
    if counts.cells.grain or not is_device_array(counts.cells.read(0, 0)[1]):
        execution = replace(execution, device="cpu")
    held = held_bytes(*result.table.columns.values())
    return _later(result, Engine(counts.sites, counts.cells, len(counts.samples), execution, held=held))


def region_reads(result: Result, regions: Rows) -> Callable[[NDArray[np.int64]], tuple[NDArray[Any], NDArray[Any]]]:
    """A function from some of the regions' row numbers to their methylated and total reads, each (samples, rows)."""
    assert result.counts is not None
    edges = result.counts.sites.inside(regions["chr"], regions["start"], regions["end"])
    order = np.argsort(edges[0], kind="stable")
    cells, place = read_sums(counts_engine(result), edges[:, order], result.counts.most_depth), np.argsort(order)
    return lambda rows: (cells.methylated.take(place[rows], axis=-1), cells.total.take(place[rows], axis=-1))


def _held(result: Result) -> int:
    return held_bytes(*result.table.columns.values()) + (result.counts.cells.resident_bytes if result.counts else 0)


def _later(result: Result, engine: Engine) -> Engine:
    engine.seconds = result.seconds
    return engine


def region_rows(places: Rows, sums: Mapping[str, NDArray[np.float64]], count: Any = 1) -> Rows:
    """DSS's columns of regions, from the sums of the site table's columns over `count` rows each."""
    rows = {name: places[name] for name in ("chr", "start", "end")}
    rows |= {"length": places["end"] - places["start"] + 1, "nCG": places["nCG"]}
    if "mu1" in sums:
        first, second = sums["mu1"] / count, sums["mu2"] / count
        rows |= {"meanMethy1": first, "meanMethy2": second, "diff.Methy": first - second}
    return rows | {"areaStat": sums["stat"]}


def best_first(rows: Rows) -> Rows:
    """By q-value where there is one, then by the size of the area."""
    return chosen(rows, np.lexsort((-np.abs(rows["areaStat"]), *([rows["qval"]] if "qval" in rows else []))))
