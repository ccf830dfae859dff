"""A result read back from a run's folder, or from a table of R's DSS."""

from dataclasses import replace
from os import PathLike

from gpudss.data.result import Result
from gpudss.io.run.dss_table import find_dss_table, read_dss_table
from gpudss.io.run.folder import SavedRun
from gpudss.options.execution import Execution


def read_result(source: str | PathLike[str], execution: Execution) -> Result:
    limits, table = replace(execution, device="auto", scheduler=None), find_dss_table(source)
    return SavedRun(source).result(limits) if table is None else read_dss_table(table, limits)
