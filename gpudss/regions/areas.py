"""The calibrated method's regions: runs of sites whose areas stand out from those under relabellings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, namespace, to_host
from gpudss.data.result import Result
from gpudss.data.sites import Sites
from gpudss.data.table import Rows, SiteTable
from gpudss.errors import InputError
from gpudss.options.thresholds import FDR
from gpudss.regions.caller import Caller, Regions, best_first, region_reads, region_rows, table_engine
from gpudss.regions.fragments import (
    AREA,
    CANDIDATE_SITES,
    DIFF_AFTER,
    DIFF_BEFORE,
    FIRST,
    LAST,
    Runs,
    ends,
    join,
    site_counts,
)
from gpudss.regions.sums import column_sums
from gpudss.runtime.chunk import Chunk, Outcome

_LEAST_AREA, _NOISE_SHARE = 15.0, 0.05  # where there is no relabelling


@dataclass(frozen=True, kw_only=True)
class AreaCaller(Caller):
    fdr: float = FDR
    min_len: int = 50
    min_cg: int = CANDIDATE_SITES
    dis_merge: int = 100

    def check(self, given: Mapping[str, Any]) -> None:
        if self.min_cg < CANDIDATE_SITES:
            raise InputError(f"A calibrated region has at least {CANDIDATE_SITES} sites. Raise --min-cg, or call loci.")

    def significant(self, table: SiteTable, columns: Mapping[str, Array]) -> Array:
        return (columns["fdr"] <= self.fdr) & (abs(columns["diff"]) >= self.loci_delta)

    def described(self, result: Result, rows: Rows) -> Regions:
        found = region_rows(rows, rows) | {"qval": rows["fdr"], "direction": _direction(result, rows["stat"])}
        rest = [f"{kind}{end}" for kind in ("reads", "covered") for end in result.question.support]
        return Regions(best_first(found | {name: rows[name] for name in (*rest, "name") if name in rows}))

    def among_sites(self, result: Result) -> Regions:
        sites, engine, tests = result.table.sites, table_engine(result), result.tally.tested
        runs, *null = (self._filtered(found, sites) for found in result.candidates.values())
        notes: tuple[str, ...] = ()
        if null:
            q = area_q_values(runs[AREA], [chance[AREA] for chance in null])
            pvals, strong = {"pval": result.table.columns["pval"]}, partial(_strong_sites, tests=tests)
            if len(q):
                engine.run("regions", strong, width=4, reads=pvals, counts=False, fold=partial(_lower, q, runs))
            runs, q = runs[:, q <= self.fdr], q[q <= self.fdr]
        else:
            least = noise_area(runs[AREA], tests)
            notes = (
                f"With no relabelling, regions have no q-value; those with an area over {least:.3g} are reported.",
            )
            runs = runs[:, runs[AREA] > least]
            q = np.full(runs.shape[1], np.nan)
        edges, count = runs[[FIRST, LAST]].astype(np.int64), site_counts(runs).astype(np.int64)
        first, last = map(sites.places, edges)
        edges[1] += 1
        places = {"chr": first["chr"], "start": first["pos"], "end": last["pos"], "nCG": count}
        rows = region_rows(places, column_sums(engine, result.table, edges), count)
        rows |= {"qval": q, "direction": _direction(result, rows["areaStat"])}
        assert result.counts is not None
        n = region_reads(result, places)(np.arange(len(q)))[1]
        totals = {end: n[result.counts.rows_of(names)] for end, names in result.question.support.items()}
        rows |= {f"reads{end}": total.sum(axis=0) for end, total in totals.items()}
        rows |= {f"covered{end}": np.count_nonzero(total, axis=0) for end, total in totals.items()}
        return Regions(best_first(rows), notes)

    def _filtered(self, runs: Runs, sites: Sites) -> Runs:
        """Candidates merged and filtered. Observed and null ones are treated alike."""
        runs = join(runs, sites, self.dis_merge)
        count = site_counts(runs)
        large = np.abs(runs[DIFF_AFTER] - runs[DIFF_BEFORE]) >= self.delta * count
        return runs[:, large & (_lengths(runs, sites) >= self.min_len) & (count >= self.min_cg)]


def _strong_sites(chunk: Chunk, *, tests: int) -> Outcome:
    """The index and Bonferroni-adjusted p of each site that is significant by itself at some rate."""
    xp, adjusted = namespace(chunk.keys), chunk["pval"] * tests
    index = xp.nonzero(adjusted < 1.0)[0]
    return {}, to_host(xp.stack([xp.astype(index + chunk.start, xp.float64), xp.take(adjusted, index)]))


def _lower(q: NDArray[np.float64], runs: Runs, strong: NDArray[np.float64]) -> None:
    region = np.searchsorted(runs[FIRST], strong[0], side="right") - 1
    inside = np.flatnonzero((region >= 0) & (strong[0] <= runs[LAST][region]))
    np.minimum.at(q, region[inside], strong[1, inside])


def _direction(result: Result, area: NDArray[np.float64]) -> NDArray[Any]:
    question = result.question
    words = [f"higher in {label}" for label in question.labels] if question.signed else ["differs"] * 2
    return np.array(words, dtype=object)[(area < 0).astype(np.int64)]


def _lengths(runs: Runs, sites: Sites) -> NDArray[np.int64]:
    first, last = ends(runs, sites)
    return last - first + 1


def noise_area(areas: NDArray[np.float64], tested: int) -> float:
    """Where there is no relabelling: the area that a region must exceed to stand out among `tested` sites.

    Independent noise gives fewer than tested * exp(-a / 2) areas over a. That must be a small share of those kept.
    """
    needed = 2 * np.log(max(tested, 1) / _NOISE_SHARE / np.arange(1, len(areas) + 2))
    passing = np.flatnonzero(np.sort(areas)[::-1] > needed[:-1])
    return max(float(needed[passing.max(initial=0)]), _LEAST_AREA)


def area_q_values(areas: NDArray[np.float64], null: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The estimated false share of the regions at least as large as each, from each relabelling's areas."""
    order = np.argsort(areas, kind="stable")
    rising, chance = areas[order], np.sort(np.concatenate(null))
    reached = rising * (1 - 1e-9)  # areas that are equal but for rounding count as equal
    false = (1 + len(chance) - np.searchsorted(chance, reached)) / len(null)
    q = np.empty_like(areas)
    q[order] = np.minimum(np.minimum.accumulate(false / (len(areas) - np.searchsorted(rising, reached))), 1.0)
    return q
