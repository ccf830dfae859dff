"""A result read back from a run's folder, and its regions called again."""

import shutil
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from gpudss.analysis.calling import checked_rules, rules_for
from gpudss.analysis.pooling import unit_sites
from gpudss.data.result import Result
from gpudss.data.sites import KEY_SHIFT
from gpudss.data.table import SiteTable, Units
from gpudss.errors import InputError
from gpudss.io.run import folder as layout
from gpudss.io.run import state
from gpudss.io.run.dss_table import find_dss_table, read_dss_table
from gpudss.io.run.folder import SavedRun
from gpudss.io.run.saving import share, write_calls
from gpudss.runtime.engine import Engine, Execution, ExecutionOptions
from gpudss.stats.runs import Candidates

_PLACES = "chr", "pos", "start", "end", "name", "nCG"
_INFO = "settings", "device", "design", "test", "priors", "sites", "relabellings"


def load(source: str | PathLike[str], **execution: Unpack[ExecutionOptions]) -> Result:
    """The result in a run's folder, or in a table that R's DSS wrote, ready for `call_dml` and `call_dmr`."""
    limits = replace(Execution(**execution), device="cpu", scheduler=None)
    table = find_dss_table(Path(source))
    return _load(SavedRun(source), limits) if table is None else read_dss_table(table, limits)


def call_again(source: Path, out: Path | None, execution: Execution, **thresholds: Any) -> dict[str, Any]:
    """Write the loci and regions of `source` under other thresholds, in place or in `out`. Returns run.json."""
    if (table := find_dss_table(source)) is not None:
        if out is None:
            raise InputError.at(table, None, "is a table from R's DSS. Give --out for its regions.")
        layout.check_folder(out, None)
        result = read_dss_table(table, execution)
        record = result.info | {"inputs": [{"path": str(table)}]}
        with layout.replacing_run(out, record) as stage:
            record["regions"] = write_calls(result, rules_for(result, **thresholds), stage, None)
        return record
    run = SavedRun(source)
    record, settings = run.record, run.record["settings"]
    rules = checked_rules(settings["method"], "diff" in record["columns"], settings["units"] != "sites", **thresholds)
    in_place = out is None or (out.exists() and out.samefile(source))
    layout.check_folder(out := out or source, run.table)
    result = _load(run, execution)
    unchanged = [name for name in record["files"] if name == run.table or name.startswith(f"{state.STATE}/")]
    with layout.replacing_run(out, record, keep=unchanged if in_place else ()) as stage:
        record["regions"] = write_calls(result, rules, stage, None)
        for name in () if in_place else unchanged:
            (shutil.copyfile if name == run.table else share)(source / name, stage / name)
    return record


def _load(run: SavedRun, execution: Execution) -> Result:
    counts, record = run.counts, run.record
    engine = counts_engine = Engine(counts.sites, counts.cells, len(counts.samples), execution)
    names, units = [name for name in record["columns"] if name not in _PLACES], None
    if record["settings"]["units"] != "sites":
        units = _units(run)
        engine = Engine(unit_sites(len(units.start)), None, 0, execution)
    columns = {name: engine.memory.column((len(engine.sites),), _dtype(name), engine.device) for name in names}
    done, rows, untested_rows = 0, 0, "phi1" not in names
    for batch in run.site_batches(["chr", "pos", *names] if units is None else names):
        if not len(batch):
            continue
        index = np.arange(done, done + len(batch)) if units else _site_index(run, batch, done)
        if untested_rows and index[-1] + 1 - done != len(batch):
            raise _changed(run)
        for name, column in columns.items():  # DSS's two-group table has no rows for the sites that it dropped
            values = np.full(index[-1] + 1 - done, np.nan)
            values[index - done] = batch[name].to_numpy(zero_copy_only=False)
            column[..., done : index[-1] + 1] = values
        done, rows = int(index[-1]) + 1, rows + len(batch)
    if rows != (len(engine.sites) if untested_rows else record["sites"]["tested"]):
        raise _changed(run)
    for column in columns.values() if done < len(engine.sites) else ():
        column[..., done:] = np.full(len(engine.sites) - done, np.nan)
    runs = list(run.arrays("runs.").values())
    info = {name: record[name] for name in _INFO if name in record}
    table = SiteTable(engine.sites, columns, untested_rows, units)
    return Result(table, info, engine, counts, counts_engine, Candidates(runs[0], runs[1:]) if runs else None)


def _dtype(name: str) -> str:
    return "int64" if name.startswith(("reads", "covered")) else "float64"


def _changed(run: SavedRun) -> InputError:
    problem = "was filtered, sorted or cut short since the run. Regions need every row: run the test again."
    return InputError.at(run.folder / str(run.table), None, problem)


def _chromosomes(run: SavedRun, column: Any) -> np.ndarray:
    names = column.dictionary_encode()
    numbers = [run.counts.sites.numbers.get(name, -1) for name in names.dictionary.to_pylist()]
    if -1 in numbers:
        raise _changed(run)
    return np.array(numbers, np.int64)[names.indices.to_numpy()]


def _site_index(run: SavedRun, batch: Any, done: int) -> np.ndarray:
    """Which of the run's sites a batch's rows are. They rise, from `done` on."""
    sites, keys = run.counts.sites, _chromosomes(run, batch["chr"]) << KEY_SHIFT | batch["pos"].to_numpy()
    known = sites.keys(done, max(int(sites.count_below(keys[-1:] + 1)[0]), done))
    index = np.arange(len(keys)) if len(known) == len(keys) else np.searchsorted(known, keys)
    if index.max() >= len(known) or (known[index] != keys).any() or (np.diff(index) <= 0).any():
        raise _changed(run)
    return index + done


def _units(run: SavedRun) -> Units:
    import pyarrow as pa

    names = [name for name in run.record["columns"] if name in _PLACES]
    if not (batches := list(run.site_batches(names))):
        none = np.empty(0, np.int64)
        return Units(run.counts.sites.chromosomes, np.empty(0, np.int32), none, none, none, None)
    table = pa.concat_batches(batches)
    labels = np.array(table["name"].to_pylist(), dtype=object) if "name" in names else None
    start, end, sites = (table[name].to_numpy() for name in ("start", "end", "nCG"))
    return Units(
        run.counts.sites.chromosomes, _chromosomes(run, table["chr"]).astype(np.int32), start, end, sites, labels
    )
