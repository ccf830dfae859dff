"""Loci and regions from a test's result."""

import logging
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss import defaults
from gpudss.analysis.intervals import column_sums, read_sums
from gpudss.analysis.study import refuse_options
from gpudss.backend.arrays import namespace, to_host
from gpudss.data.result import Result, as_frame
from gpudss.data.sites import KEY_SHIFT
from gpudss.data.table import Block
from gpudss.errors import InputError
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.regions import CalibratedRules, DssRules, Rules, area_q_values, noise_area
from gpudss.stats.runs import AREA, CANDIDATE_SITES, DSS_GAP, FIRST, LAST, Runs, dss_fragments, site_counts, stitch

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_DEFAULTS: dict[str, Any] = {
    "delta": 0.0, "fdr": defaults.FDR, "p_threshold": defaults.P_THRESHOLD, "min_len": defaults.MIN_LEN,
    "min_cg": defaults.MIN_CG, "dis_merge": defaults.DIS_MERGE, "pct_sig": defaults.PCT_SIG,
}  # fmt: skip
_SHARES = "delta", "fdr", "p_threshold", "pct_sig"


def call_dml(
    result: Result, *, delta: float | None = None, fdr: float | None = None, p_threshold: float | None = None
) -> "pd.DataFrame":
    """The significant sites, best first.

    Calibrated: those with an FDR of at most `fdr` (0.05) and a difference of at least `delta` (0). DSS: those whose
    score is under `p_threshold` (1e-5); for two groups it is the chance that the difference is within `delta` (0.1).
    """
    if delta is None and result.method == "dss" and "diff" in result.columns:
        delta = defaults.LOCI_DELTA
    rules = rules_for(result, delta=delta, fdr=fdr, p_threshold=p_threshold)
    _, found = _all_loci(result, rules)
    order = np.lexsort((-np.abs(found["stat"]), rules.score(found)))
    return as_frame({name: values[order] for name, values in found.items()}, result.table.chromosomes)


def call_dmr(
    result: Result,
    *,
    delta: float | None = None,
    fdr: float | None = None,
    p_threshold: float | None = None,
    min_len: int | None = None,
    min_cg: int | None = None,
    dis_merge: int | None = None,
    pct_sig: float | None = None,
) -> "pd.DataFrame":
    """The differentially methylated regions, best first. `start` and `end` are 1-based and inclusive.

    Args:
        delta: The least difference (0).
        fdr: For the calibrated method: the largest q-value (0.05).
        p_threshold, pct_sig: For DSS: a site's largest score (1e-5), and the share of sites that must have it (0.5).
        min_len, min_cg: The least length (50) and sites (3). DSS needs more than these.
        dis_merge: Regions this close are merged (100). DSS caps it at `min_len`.
    """
    options = {name: value for name, value in locals().items() if name != "result"}
    return as_frame(find_regions(result, rules_for(result, **options)).table, result.table.chromosomes)


def rules_for(result: Result, **options: Any) -> Rules:
    return checked_rules(result.method, "diff" in result.columns, result.table.units is not None, **options)


def checked_rules(method: str, has_diff: bool, given_regions: bool, **options: Any) -> Rules:
    """The method's rules from the options that are not None."""
    kind = DssRules if method == "dss" else CalibratedRules
    names, given = (
        [field.name for field in fields(kind)],
        {k: value for k, value in options.items() if value is not None},
    )
    refuse_options(method, **{name: value for name, value in given.items() if name not in names})
    for name, value in given.items():
        option = f"--{name.replace('_', '-')} ({name})"
        if not 0 <= value <= (1 if name in _SHARES else 2**32):
            raise InputError(f"{option} is {value}. Give a number from 0{' to 1' if name in _SHARES else ' up'}.")
        if given_regions and name not in ("delta", "fdr", "p_threshold"):
            raise InputError(f"{option} does not apply to given regions or tiles. Leave it out.")
    if given.get("delta") and not has_diff:
        raise InputError("--delta needs differences, which DSS's general test lacks. Choose --method calibrated.")
    if method != "dss" and given.get("min_cg", CANDIDATE_SITES) < CANDIDATE_SITES:
        raise InputError(f"A calibrated region has at least {CANDIDATE_SITES} sites. Raise --min-cg, or call loci.")
    rules = kind(**{name: (_DEFAULTS | given)[name] for name in names})
    if method == "dss" and "dis_merge" in given and rules.dis_merge > rules.min_len:
        log.warning("As DSS does, regions are merged within %d bp (--min-len), not %d.", rules.min_len, rules.dis_merge)
    return rules


def loci(block: Block, rules: Rules) -> Block:
    """The significant rows of part of a site table."""
    index = np.flatnonzero(rules.significant(block))
    return _with_chance({name: values[index] for name, values in block.items()}, rules)


def _with_chance(found: Block, rules: Rules) -> Block:
    if isinstance(rules, DssRules) and rules.delta:
        found["postprob.overThreshold"] = 1.0 - rules.score(found)
    return found


def _all_loci(result: Result, rules: Rules) -> tuple[NDArray[np.int64], Block]:
    """The significant sites and their rows. They are chosen where the columns are."""
    columns, choose = result.table.columns, partial(_significant_rows, rules=rules)
    _, parts = result.engine.run("loci", choose, width=len(columns), reads=columns, counts=False)
    index, *values = map(np.concatenate, zip(*parts, strict=True))
    return index, _with_chance(result.table.places(index) | dict(zip(columns, values, strict=True)), rules)


def _significant_rows(chunk: Chunk, *, rules: Rules) -> Outcome:
    xp = namespace(chunk.keys)
    index = xp.nonzero(rules.significant(chunk.arrays))[0]
    return {}, [to_host(index) + chunk.start, *(to_host(xp.take(values, index)) for values in chunk.arrays.values())]


class Regions(NamedTuple):
    table: Block  # best first
    reads: tuple[NDArray[np.int64], ...] | None  # methylated and total, (samples, regions)
    note: str


def find_regions(result: Result, rules: Rules) -> Regions:
    places, edges, q, note = _given(result, rules) if result.table.units else _found(result, rules)
    count = places["nCG"] if result.table.units is None else 1
    wanted = {name: result.table.columns[name] for name in ("stat", "mu1", "mu2") if name in result.table.columns}
    sums = column_sums(result.engine, wanted, edges)
    table = {name: places[name] for name in ("chr", "start", "end")}
    table |= {"length": places["end"] - places["start"] + 1, "nCG": places["nCG"]}
    if "mu1" in sums:
        first, second = sums["mu1"] / count, sums["mu2"] / count
        table |= {"meanMethy1": first, "meanMethy2": second, "diff.Methy": first - second}
    table["areaStat"] = sums["stat"]
    reads = None
    if result.counts_engine is not None:
        keys = (places["chr"].astype(np.int64) << KEY_SHIFT | places[end] for end in ("start", "end"))
        reads = read_sums(result.counts_engine, result.counts_engine.sites.ranges(*keys))
    if q is not None:
        table |= {"qval": q} | _direction(result, sums["stat"]) | _support(result, reads)
    if "name" in places:
        table["name"] = places["name"]
    order = np.lexsort((-np.abs(sums["stat"]), *([] if q is None else [q])))
    in_order = reads and tuple(part[:, order] for part in reads)
    return Regions({name: values[order] for name, values in table.items()}, in_order, note)


_Called = tuple[Block, NDArray[np.int64], NDArray[np.float64] | None, str]


def _given(result: Result, rules: Rules) -> _Called:
    """The significant ones among given regions."""
    index, found = _all_loci(result, rules)
    return found, np.stack([index, index + 1]), None if result.method == "dss" else found["fdr"], ""


def _found(result: Result, rules: Rules) -> _Called:
    engine, sites, q, note = result.engine, result.table.sites, None, ""
    if isinstance(rules, DssRules):
        reads = {name: column for name, column in result.table.columns.items() if name in rules.needs}
        _, parts = engine.run(
            "regions", partial(_dss_runs, rules=rules), width=12, reach=DSS_GAP, reads=reads, counts=False
        )
        runs = rules.regions(next(stitch(parts, sites, DSS_GAP, 1)), sites)
        note = f"Runs within {min(rules.dis_merge, rules.min_len)} bp were merged."
    else:
        runs, q, note = _calibrated(result, rules)
    edges = runs[[FIRST, LAST]].astype(np.int64)
    start, end = sites.pos[edges].astype(np.int64)
    places = {
        "chr": sites.chromosome_of(edges[0]),
        "start": start,
        "end": end,
        "nCG": site_counts(runs).astype(np.int64),
    }
    return places, np.stack([edges[0], edges[1] + 1]), q, note


def _dss_runs(chunk: Chunk, *, rules: DssRules) -> Outcome:
    return {}, dss_fragments(chunk, rules.significant({name: chunk.mine(name) for name in chunk.arrays}))


def _calibrated(result: Result, rules: CalibratedRules) -> tuple[Runs, NDArray[np.float64], str]:
    assert result.candidates is not None
    sites, note = result.table.sites, result.info["relabellings"]["note"]
    with result.engine.timed("regions"):
        runs = rules.regions(result.candidates.observed, sites)
        if not result.candidates.null:
            least = noise_area(runs[AREA], result.info["sites"]["tested"])
            note += f" So regions have no q-value; those with an area over {least:.3g} are reported."
            log.warning("%s", note)
            runs = runs[:, runs[AREA] > least]
            return runs, np.full(runs.shape[1], np.nan), note
        q = area_q_values(runs[AREA], [rules.regions(null, sites)[AREA] for null in result.candidates.null])

    def lower(strong: NDArray[np.float64]) -> None:
        region = np.searchsorted(runs[FIRST], strong[0], side="right") - 1
        inside = np.flatnonzero((region >= 0) & (strong[0] <= runs[LAST][region]))
        np.minimum.at(q, region[inside], strong[1, inside])

    if len(q):
        strong = partial(_strong_sites, tests=result.info["sites"]["tested"])
        result.engine.run(
            "regions", strong, width=4, reads={"pval": result.table.columns["pval"]}, counts=False, fold=lower
        )
    return runs[:, q <= rules.fdr], q[q <= rules.fdr], note


def _strong_sites(chunk: Chunk, *, tests: int) -> Outcome:
    """The index and Bonferroni-adjusted p of each site that is significant by itself at some rate."""
    xp, adjusted = namespace(chunk.keys), chunk["pval"] * tests
    index = xp.nonzero(adjusted < 1.0)[0]
    return {}, to_host(xp.stack([xp.astype(index + chunk.start, xp.float64), xp.take(adjusted, index)]))


def _direction(result: Result, area: NDArray[np.float64]) -> Block:
    test = result.info["test"]
    words = [f"higher in {label}" for label in test["labels"]] if test["signed"] else ["differs"] * 2
    return {"direction": np.array(words, dtype=object)[(area < 0).astype(np.int64)]}


def _support(result: Result, reads: tuple[NDArray[np.int64], ...] | None) -> Block:
    assert result.counts is not None and reads is not None
    totals = {end: reads[1][result.counts.rows_of(names)] for end, names in result.info["test"]["support"].items()}
    support = {f"reads{end}": total.sum(axis=0) for end, total in totals.items()}
    return support | {f"covered{end}": np.count_nonzero(total, axis=0) for end, total in totals.items()}
