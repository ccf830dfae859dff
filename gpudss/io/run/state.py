"""The `state` folder of a run: its result as binary arrays, of which the tables are exports."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.result import Question, Result, Tally
from gpudss.data.sites import PooledRegions, Sites
from gpudss.data.storage import CountStorage
from gpudss.data.table import SiteTable
from gpudss.io.place import Place, checksum, place_of
from gpudss.io.run.arrays import SavedColumn, SavedCounts, count_pieces, write_column, write_pieces
from gpudss.io.run.record import STATE, plain, read_record
from gpudss.options.execution import Execution

NAMES, ARRAYS, POSITIONS, COUNTS = (f"{STATE}/{name}" for name in ("names.json", "arrays.npz", "pos.npy", "counts.npy"))
Files: TypeAlias = Callable[[str], Path]  # from a file's name in the run to a local path, once the file is checked
_OWN = "test", "sites"  # the entries of a result's `info` that are not among its details


def write_state(folder: Path, result: Result, store: Mapping[str, str] | None, like: Path | None) -> dict[str, str]:
    """Returns the checksums of the large files.

    With `store`, the counts are read from there instead of from a copy. `like` is a run that may hold the same counts.
    """
    table, counts, units = result.table, result.counts, result.table.sites
    (folder / STATE).mkdir()
    names: dict[str, Any] = {"chromosomes": units.chromosomes, "columns": list(table.columns), "store": store}
    names |= {"table": [table.untested_rows, table.pval, table.fdr], "sample_table": result.sample_table}
    names["details"] = [name for name in result.info if name not in _OWN]
    sites = units if counts is None else counts.sites
    arrays = {"offsets": sites.offsets}
    arrays |= {f"candidates.{name}": values for name, values in result.candidates.items()}
    if isinstance(units, PooledRegions):
        arrays |= {f"units.{name}": getattr(units, name) for name in ("offsets", "pos", "end", "sizes")}
        names["units"] = None if units.names is None else units.names.tolist()
    large = {POSITIONS: sites.pos} | {_column(k): column for k, column in enumerate(table.columns.values())}
    sums = {name: write_column(folder / name, column) for name, column in large.items()}
    if counts is not None:
        names |= {"samples": counts.samples, "covariates": counts.covariates, "provenance": list(counts.provenance)}
        if store is None:
            sums[COUNTS] = _write_counts(folder, counts, place_of(like) if like else None)
    (folder / NAMES).write_text(json.dumps(names, default=plain), encoding="utf-8")
    np.savez(folder / ARRAYS, allow_pickle=False, **arrays)
    return sums


def _column(number: int) -> str:
    return f"{STATE}/column{number}.npy"


def _write_counts(folder: Path, counts: Counts, like: Place | None) -> str:
    theirs = like and read_record(like).get("checksums", {}).get(COUNTS)
    if like and theirs and theirs == checksum(count_pieces(counts)):
        (like / COUNTS).copy_to(folder / COUNTS)
        return str(theirs)
    return write_pieces(folder / COUNTS, count_pieces(counts))


def read_names(files: Files) -> dict[str, Any]:
    return dict(json.loads(files(NAMES).read_bytes()))


def read_arrays(files: Files, prefix: str) -> dict[str, NDArray[Any]]:
    """The small arrays whose names start with `prefix`, by the rest of their names."""
    with np.load(files(ARRAYS)) as saved:
        return {name.removeprefix(prefix): saved[name] for name in saved.files if name.startswith(prefix)}


def read_sites(files: Files, names: Mapping[str, Any]) -> Sites:
    return Sites(tuple(names["chromosomes"]), read_arrays(files, "offsets")[""], np.load(files(POSITIONS)))


def read_cells(files: Files, sites: Sites) -> CountStorage:
    return SavedCounts(files(COUNTS), len(sites))


def named_counts(sites: Sites, cells: CountStorage, names: Mapping[str, Any], record: Mapping[str, Any]) -> Counts:
    covariates = {
        name: Covariate(tuple(values), levels and tuple(levels))
        for name, (values, levels) in names["covariates"].items()
    }
    provenance = {name: record[name] for name in names.get("provenance", ("inputs", "left_out")) if name in record}
    return Counts.of(sites, cells, names["samples"], covariates, provenance)


def read_result(files: Files, record: Mapping[str, Any], counts: Counts | None, execution: Execution) -> Result:
    names = read_names(files)
    units = read_sites(files, names) if counts is None else counts.sites
    if "units" in names:
        labels = None if names["units"] is None else np.array(names["units"], np.dtypes.StringDType())
        units = PooledRegions(units.chromosomes, **read_arrays(files, "units."), names=labels)
    columns = {name: SavedColumn(files(_column(k))) for k, name in enumerate(names["columns"])}
    table = SiteTable(units, columns, *names["table"])
    rest = {"candidates": read_arrays(files, "candidates."), "sample_table": names["sample_table"]}
    return recorded_result(record, names["details"], table, counts, execution=execution, **rest)


def recorded_result(
    record: Mapping[str, Any], details: list[str], table: SiteTable, counts: Counts | None, **rest: Any
) -> Result:
    """A table with what run.json says of it. `details` names the entries that become the result's."""
    question = Question(**{f.name: record["test"][f.name] for f in fields(Question) if f.name in record["test"]})
    return Result(
        table, record["settings"]["method"], question, Tally(**record["sites"]), counts,
        notes=tuple(record.get("warnings", ())), details={name: record[name] for name in details if name in record},
        **rest,
    )  # fmt: skip
