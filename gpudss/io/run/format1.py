"""Run folders of format 1, whose site table is their only copy of the results."""

import logging
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpudss.data import schema
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.sites import PooledRegions, Sites, pack_keys
from gpudss.data.storage import CountStorage
from gpudss.data.table import Rows, SiteTable
from gpudss.errors import InputError
from gpudss.io.run import state
from gpudss.io.run.retest import retest
from gpudss.options.execution import Execution
from gpudss.regions.assembly import Null
from gpudss.regions.caller import table_engine
from gpudss.regions.scan import BINS, score_bins
from gpudss.regions.sums import TESTED, column_sums

log = logging.getLogger(__name__)
COUNTS = f"{state.STATE}/counts.arrow"
_DETAILS = ["settings", "device", "design", "priors", "relabellings"]
_PLACES = "chr", "pos", "start", "end", "name", "nCG"
_FIRST, _SIGN, _LAST, _AREA = 0, 4, 5, 8  # among the rows of the saved runs. An area is a squared normal score.


class SavedCells(CountStorage):
    """An Arrow file with a batch for each block of sites. Its columns are (samples, sites) arrays, flattened."""

    def __init__(self, path: Path, samples: int) -> None:
        columns = (column.get_chunks() for column in pl.read_ipc(path))
        self._blocks = [[part.to_numpy().reshape(samples, -1) for part in pair] for pair in zip(*columns, strict=True)]
        self._starts = np.cumsum([0, *(x.shape[1] for x, _ in self._blocks[:-1])]).tolist()

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        first, last = bisect_right(self._starts, start) - 1, bisect_right(self._starts, max(stop - 1, start))
        parts = [
            [values[:, max(start - at, 0) : stop - at] for values in block]
            for at, block in zip(self._starts[first:last], self._blocks[first:last], strict=True)
        ]
        x, n = (np.concatenate(pieces, axis=1) for pieces in zip(*parts, strict=True))
        return x, n


class _Candidates(Mapping[str, NDArray[Any]]):
    """What today's region caller needs, made when it is first asked for."""

    def __init__(self, record: Mapping[str, Any], result: Result, runs: list[NDArray[np.float64]]) -> None:
        self._record, self._result, self._runs = record, result, runs

    @cached_property
    def _candidates(self) -> Mapping[str, NDArray[Any]]:
        assert self._result.counts is not None
        try:
            return retest(self._record, self._result.counts, self._result.execution).candidates
        except InputError as error:
            if len(self._runs) == 1:  # with no relabelling, an area gives no q-value
                raise
            log.warning("%s Until then, its regions are chosen among the candidates that it saved.", error)
            return _saved_candidates(self._result, self._runs, self._record["sites"]["tested"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._candidates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._candidates)

    def __len__(self) -> int:
        return len(self._candidates)


def _saved_candidates(result: Result, runs: list[NDArray[np.float64]], tested: int) -> Rows:
    """`runs` are the stretches of significant sites under the true labels, and then under each relabelling."""
    scores, *null = (np.sqrt(each[_AREA]) for each in runs)
    chance = Null(np.bincount(score_bins(np.concatenate(null)), minlength=BINS).astype(float), len(null), tested)
    first, stop = edges = np.stack([runs[0][_FIRST], runs[0][_LAST] + 1]).astype(np.int64)
    sums = column_sums(table_engine(result), result.table, edges, (TESTED, "mu1", "mu2"))
    found = {"first": first, "stop": stop, "direction": runs[0][_SIGN][None], "q": chance.q_values(scores)}
    found |= {"block": np.zeros(len(first), bool), "margin": np.full(len(first), np.nan)}
    return found | {"sites": sums[TESTED].astype(np.int64)} | {mu: sums[mu] / sums[TESTED] for mu in ("mu1", "mu2")}


def read_sites(files: state.Files, names: Mapping[str, Any]) -> Sites:
    return Sites(tuple(names["chromosomes"]), *(state.read_arrays(files, name)[""] for name in ("offsets", "pos")))


def read_cells(files: state.Files, sites: Sites) -> CountStorage:
    try:
        return SavedCells(files(COUNTS), len(state.read_names(files)["samples"]))
    except pl.exceptions.PolarsError as error:
        raise ValueError(error) from error


def read_result(files: state.Files, record: Mapping[str, Any], counts: Counts, execution: Execution) -> Result:
    """The site table is as the run wrote it. A run that wrote none is tested again."""
    name = next((name for name in record["files"] if name.startswith(("sites.", "regions."))), None)
    if name is None:
        return retest(record, counts, execution)
    table = _read_table(files(name), record, counts)
    result = state.recorded_result(record, _DETAILS, table, counts, execution=execution)
    runs = list(state.read_arrays(files, "runs.").values())
    return replace(result, candidates=_Candidates(record, result, runs)) if runs else result


def _read_table(path: Path, record: Mapping[str, Any], counts: Counts) -> SiteTable:
    changed = InputError.at(
        path, None, "was filtered, sorted or cut short since the run. Regions need every row: run the test again."
    )
    types = {"int64": pl.Int64, "float64": pl.Float64}
    kinds = {name: types.get(schema.column(name).dtype, pl.String) for name in record["columns"]}
    try:
        if path.suffix == ".parquet":
            frame = pl.read_parquet(path, columns=list(kinds), glob=False)
        else:
            missing = {name: "NA" for name, kind in kinds.items() if kind != pl.String}
            frame = pl.read_csv(path, separator="\t", schema=kinds, null_values=missing, glob=False)
        chromosome = frame["chr"].replace_strict(counts.sites.numbers, return_dtype=pl.Int64).to_numpy()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError.at(path, None, f"cannot be read ({error}). If it was changed, run the test again.") from error
    units: Sites = counts.sites
    if "pos" in kinds:
        index = units.count_below(keys := pack_keys(chromosome, frame["pos"].to_numpy()))
        if (index >= len(units)).any() or (units.keys_at(index) != keys).any() or (np.diff(index) <= 0).any():
            raise changed
    else:
        offsets, index = np.searchsorted(chromosome, np.arange(len(units.chromosomes) + 1)), np.arange(len(frame))
        start, end, sizes = (frame[name].to_numpy().astype(np.uint32) for name in ("start", "end", "nCG"))
        labels = frame["name"].fill_null("").to_numpy() if "name" in kinds else None
        units = PooledRegions(units.chromosomes, offsets, start, end, sizes, labels)
    untested_rows, tally = "phi1" not in kinds, record["sites"]  # DSS's two-group table has no rows for dropped sites
    if len(frame) != (
        tally["read"] - tally["dropped"].get("no site in the region", 0) if untested_rows else tally["tested"]
    ):
        raise changed
    columns = {name: np.zeros(len(units), schema.column(name).dtype) for name in kinds if name not in _PLACES}
    for name, column in columns.items():
        if not untested_rows:
            column[:] = np.nan
        column[index] = frame[name].to_numpy()
    return SiteTable(units, columns, untested_rows, *(("pvals", "fdrs") if "pvals" in kinds else ()))
