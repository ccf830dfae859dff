"""The `state` folder of a run: its result as binary arrays, of which the tables are exports."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, to_host
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.result import Question, Result, Tally
from gpudss.data.sites import PooledRegions, Sites
from gpudss.data.storage import ArrayCells, Cells
from gpudss.data.table import SiteTable
from gpudss.errors import InputError
from gpudss.options.execution import Execution

STATE = "state"
NAMES, ARRAYS = f"{STATE}/names.json", f"{STATE}/arrays.npz"
_BLOCK_VALUES = 1 << 21
_DETAILS = "settings", "device", "design", "priors", "relabellings"


def write_state(folder: Path, result: Result, extra: Mapping[str, NDArray[Any]], store: str | None) -> None:
    """With `store`, the counts are read from there instead of from a copy."""
    table, counts, units = result.table, result.counts, result.table.sites
    (folder / STATE).mkdir()
    names: dict[str, Any] = {"chromosomes": units.chromosomes, "columns": list(table.columns), "store": store}
    names |= {"table": [table.untested_rows, table.pval, table.fdr], "sample_table": result.sample_table}
    sites = units if counts is None else counts.sites
    arrays = {"offsets": sites.offsets, "pos": sites.pos, **extra}
    arrays |= {f"candidates.{name}": values for name, values in result.candidates.items()}
    if isinstance(units, PooledRegions):
        arrays |= {f"units.{name}": getattr(units, name) for name in ("offsets", "pos", "end", "sizes")}
        names["units"] = None if units.names is None else units.names.tolist()
    for k, column in enumerate(table.columns.values()):
        _write_array(folder / STATE / f"column{k}.npy", lambda a, b, column=column: column[..., a:b], len(units))  # type: ignore[misc]
    if counts is not None:
        names |= {"samples": counts.samples, "covariates": counts.covariates}
        for k, name in enumerate(() if store else ("methylated", "total")):
            _write_array(folder / STATE / f"{name}.npy", lambda a, b, k=k: counts.cells.read(a, b)[k], len(counts))  # type: ignore[misc]
    (folder / NAMES).write_text(json.dumps(names), encoding="utf-8")
    np.savez(folder / ARRAYS, **arrays)  # type: ignore[arg-type]


def _write_array(path: Path, read: Callable[[int, int], Array], sites: int) -> None:
    """A (sites,) or (sites, samples) array, from ranges of it that have the sites last."""
    empty = to_host(read(0, 0))
    with path.open("wb") as file:
        npy.write_array_header_1_0(
            file, {"descr": empty.dtype.str, "fortran_order": False, "shape": (sites, *empty.shape[:-1])}
        )
        for start in range(0, sites, step := max(_BLOCK_VALUES // int(np.prod(empty.shape[:-1])), 1)):
            file.write(np.ascontiguousarray(to_host(read(start, min(start + step, sites))).T).data)


def read_counts(folder: Path, own_cells: Callable[[int], Cells] | None = None) -> Counts | None:
    """The counts of the samples that were tested, read on demand."""
    names = json.loads((folder / NAMES).read_bytes())
    if "samples" not in names:
        return None
    sites, samples = _sites(folder, names), names["samples"]
    if names["store"] is not None:
        from gpudss.io.read import read_counts

        stored = read_counts(names["store"], samples=samples)
        if not np.array_equal(stored.sites.pos, sites.pos):
            raise InputError.at(
                names["store"], None, f"has changed since {folder} was made from it. Run the test again."
            )
        cells = stored.cells
    elif own_cells is None:
        cells = ArrayCells(*(np.load(folder / STATE / f"{name}.npy", "r").T for name in ("methylated", "total")))
    else:
        cells = own_cells(len(samples))
    covariates = {
        name: Covariate(tuple(values), levels and tuple(levels))
        for name, (values, levels) in names["covariates"].items()
    }
    return Counts.of(sites, cells, samples, covariates)


def arrays(folder: Path, prefix: str) -> dict[str, NDArray[Any]]:
    """The saved arrays whose names start with `prefix`, by the rest of their names."""
    with np.load(folder / ARRAYS) as saved:
        return {name.removeprefix(prefix): saved[name] for name in saved.files if name.startswith(prefix)}


def _sites(folder: Path, names: Mapping[str, Any]) -> Sites:
    return Sites(tuple(names["chromosomes"]), arrays(folder, "offsets")[""], arrays(folder, "pos")[""])


def read_state(folder: Path, record: Mapping[str, Any], counts: Counts | None, execution: Execution) -> Result:
    names = json.loads((folder / NAMES).read_bytes())
    units = _sites(folder, names) if counts is None else counts.sites
    if "units" in names:
        labels = names["units"] and np.array(names["units"], np.dtypes.StringDType())
        units = PooledRegions(units.chromosomes, **arrays(folder, "units."), names=labels)
    columns = {name: np.load(folder / STATE / f"column{k}.npy", "r") for k, name in enumerate(names["columns"])}
    table, candidates = SiteTable(units, columns, *names["table"]), arrays(folder, "candidates.")
    return recorded_result(record, table, counts, execution, candidates=candidates, sample_table=names["sample_table"])


def recorded_result(
    record: Mapping[str, Any], table: SiteTable, counts: Counts | None, execution: Execution, **rest: Any
) -> Result:
    """A table with what run.json says of it."""
    question = Question(**{f.name: record["test"][f.name] for f in fields(Question) if f.name in record["test"]})
    details = {name: record[name] for name in _DETAILS if name in record}
    return Result(
        table, record["settings"]["method"], question, Tally(**record["sites"]), counts,
        notes=tuple(record.get("warnings", ())), details=details, execution=execution, **rest,
    )  # fmt: skip
