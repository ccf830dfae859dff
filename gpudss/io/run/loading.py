"""A result read back from a run's folder, and its regions called again."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpudss.data.result import Result
from gpudss.errors import InputError
from gpudss.io.run import folder as layout
from gpudss.io.run import state
from gpudss.io.run.dss_table import find_dss_table, read_dss_table
from gpudss.io.run.folder import SavedRun
from gpudss.io.run.saving import share, write_calls, write_run
from gpudss.methods import caller_for
from gpudss.options.execution import Execution
from gpudss.options.thresholds import Thresholds


def read_result(source: Path, execution: Execution) -> Result:
    limits, table = replace(execution, device="auto", scheduler=None), find_dss_table(source)
    return SavedRun(source).result(limits) if table is None else read_dss_table(table, limits)


def call_again(source: Path, out: Path | None, thresholds: Thresholds, execution: Execution) -> dict[str, Any]:
    """Write the loci and regions of `source` under other thresholds, in place or in `out`. Returns run.json."""
    if (table := find_dss_table(source)) is not None:
        if out is None:
            raise InputError.at(table, None, "is a table from R's DSS. Give --out for its regions.")
        layout.check_folder(out, None)
        return write_run(read_dss_table(table, execution), thresholds, out, None)
    run = SavedRun(source)
    record, result = run.record, run.result(execution)
    caller, in_place = caller_for(result, thresholds), out is None or (out.exists() and out.samefile(source))
    layout.check_folder(out := out or source, run.table)
    unchanged = [name for name in record["files"] if name == run.table or name.startswith(f"{state.STATE}/")]
    with layout.replacing_run(out, record, keep=unchanged if in_place else ()) as stage:
        record["regions"] = write_calls(result, caller, stage) | {"asked": thresholds.given()}
        for name in () if in_place else unchanged:
            (shutil.copyfile if name == run.table else share)(source / name, stage / name)
    return record
