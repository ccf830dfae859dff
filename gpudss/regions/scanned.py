"""The calibrated method's caller. The test has found every candidate region, so thresholds only choose among them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array
from gpudss.data.result import Result
from gpudss.data.table import Rows, SiteTable, chosen
from gpudss.options.thresholds import DELTA, FDR
from gpudss.regions.assembly import agree
from gpudss.regions.caller import Caller, Regions, best_first, region_reads, region_rows, table_engine
from gpudss.regions.candidates import concatenated, size, within_blocks
from gpudss.regions.sums import TESTED, column_sums


@dataclass(frozen=True, kw_only=True)
class ScanCaller(Caller):
    delta: float = DELTA
    fdr: float = FDR
    min_len: int = 0
    min_cg: int = 3
    dis_merge: int = 0

    def check(self, given: Mapping[str, Any]) -> None:
        """It follows any thresholds."""

    def significant(self, table: SiteTable, columns: Mapping[str, Array]) -> Array:
        return (columns["fdr"] <= self.fdr) & (abs(columns["diff"]) >= self.loci_delta)

    def described(self, result: Result, rows: Rows) -> Regions:
        found = region_rows(rows, rows) | {"qval": rows["fdr"], "direction": _direction(result, rows["stat"])}
        return Regions(best_first(found | {name: rows[name] for name in (*_support(result), "name") if name in rows}))

    def among_sites(self, result: Result) -> Regions:
        sites, candidates = result.table.sites, dict(result.candidates)
        significant = chosen(candidates, candidates["q"] <= self.fdr)
        found = self._chosen(significant, result, self.delta)
        smaller = len(self._chosen(significant, result, 0.0)["q"]) - len(found["q"])
        note = f"Regions that differ by less than {self.delta:g} are left out: --delta 0 would add {smaller:,}."

        edges, diff = np.stack([found["first"], found["stop"]]), found["mu1"] - found["mu2"]
        first, last = sites.places(edges[0]), sites.places(edges[1] - 1)
        places = {"chr": first["chr"], "start": first["pos"], "end": last["pos"], "nCG": found["sites"]}
        areas = column_sums(table_engine(result), result.table, edges, ("stat",))
        rows = region_rows(places, areas | {name: found[name] for name in ("mu1", "mu2")})
        rows |= {"qval": found["q"], "direction": _direction(result, diff)}
        counted = self.dis_merge or not found.keys() >= set(_support(result))
        rows |= _counted_support(result, places) if counted else {name: found[name] for name in _support(result)}
        rows["kind"] = np.array(["focal", "block"], dtype=object)[found["block"].astype(np.int64)]
        rows |= {
            f"diff.{end}": np.clip(diff + sign * found["margin"], -1, 1) for end, sign in (("lower", -1), ("upper", 1))
        }
        if "beyond" in found:
            rows["beyond.shift"] = np.array(["no", "yes"], dtype=object)[found["beyond"].astype(np.int64)]
        return Regions(best_first(rows), (note,) if smaller > 0 else ())

    def _chosen(self, found: Rows, result: Result, delta: float) -> Rows:
        """The blocks, and the focal regions that are not just parts of them, in the genome's order."""
        blocks, focal = (self._passing(chosen(found, found["block"] == kind), result, delta) for kind in (True, False))
        owner, stands_out = within_blocks(focal, blocks)
        focal = chosen(focal, (owner < 0) | stands_out)
        return concatenated([blocks, focal])

    def _passing(self, found: Rows, result: Result, delta: float) -> Rows:
        if self.dis_merge and len(found["q"]):
            found = _merged(found, result, self.dis_merge)
        pos = result.table.sites.pos
        length = pos[found["stop"] - 1].astype(np.int64) - pos[found["first"]] + 1
        return chosen(found, (size(found) >= delta) & (length >= self.min_len) & (found["sites"] >= self.min_cg))


def _merged(found: Rows, result: Result, distance: int) -> Rows:
    """Neighbours in one direction as one row. Its levels are the means of its parts' and of the sites between them."""
    sites = result.table.sites
    near = sites.keys_at(found["first"][1:]) - sites.keys_at(found["stop"][:-1] - 1) <= distance
    joins = near & agree(found["direction"])
    starts, after = np.flatnonzero(np.r_[True, ~joins]), np.r_[np.where(joins, found["first"][1:], 0), 0]
    gaps = np.stack([found["stop"], np.maximum(after, found["stop"])])
    between = column_sums(table_engine(result), result.table, gaps, (TESTED, "mu1", "mu2"))
    total = partial(np.add.reduceat, indices=starts)
    merged = chosen(found, starts)
    merged["stop"], merged["q"] = np.maximum.reduceat(found["stop"], starts), np.minimum.reduceat(found["q"], starts)
    merged["sites"] = total(found["sites"] + between[TESTED].astype(np.int64))
    merged["margin"] = total(found["margin"] * found["sites"]) / total(found["sites"])
    return merged | {
        name: total(found[name] * found["sites"] + between[name]) / merged["sites"] for name in ("mu1", "mu2")
    }


def _counted_support(result: Result, places: Rows) -> Rows:
    assert result.counts is not None
    total = region_reads(result, places)(np.arange(len(places["chr"])))[1]
    groups = {end: total[result.counts.rows_of(names)] for end, names in result.question.support.items()}
    reads = {f"reads{end}": own.sum(axis=0) for end, own in groups.items()}
    return reads | {f"covered{end}": np.count_nonzero(own, axis=0) for end, own in groups.items()}


def _support(result: Result) -> list[str]:
    return [f"{kind}{end}" for kind in ("reads", "covered") for end in result.question.support]


def _direction(result: Result, signed: NDArray[np.float64]) -> NDArray[Any]:
    question = result.question
    words = [f"higher in {label}" for label in question.labels] if question.signed else ["differs"] * 2
    return np.array(words, dtype=object)[(signed < 0).astype(np.int64)]
