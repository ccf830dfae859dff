"""A site table that R's DSS wrote, as a result."""

from os import PathLike
from pathlib import Path

import numpy as np

from gpudss.data.counts import site_keys
from gpudss.data.result import Question, Result, Tally
from gpudss.data.sites import Sites
from gpudss.data.table import SiteTable
from gpudss.errors import InputError
from gpudss.io.fields import DELIMITERS, split_fields
from gpudss.io.place import place_of
from gpudss.io.run.journal import unfinished
from gpudss.io.run.record import RECORD
from gpudss.io.text import TextFile
from gpudss.options.execution import Execution
from gpudss.options.thresholds import FDR

_TWO_GROUPS = "mu1", "mu2", "diff", "diff.se", "stat", "phi1", "phi2", "pval", "fdr"
_GENERAL = "stat", "pvals", "fdrs"
_WHOLE = "Save all that DMLtest or DMLtest.multiFactor returns."


def find_dss_table(source: str | PathLike[str]) -> Path | None:
    """The table that `source` is or holds, unless it is a gpudss run, whole or unfinished."""
    if not (place := place_of(source)).is_local or (place / RECORD).exists() or unfinished(place):
        return None
    path = Path(place.name).expanduser()
    return path if path.is_file() else min(path.glob("sites.tsv*"), default=None)


def read_dss_table(path: Path, execution: Execution) -> Result:
    """As R's write.table, write.csv or fwrite saves it, with or without row names, in any order."""
    import pandas as pd

    header = next((line for _, line in TextFile(path).lines()), "")
    delimiter = max(DELIMITERS, key=lambda mark: len(split_fields(header, mark)))
    found = split_fields(header, delimiter)
    names = next((names for names in (_TWO_GROUPS, _GENERAL) if {"chr", "pos", *names} <= set(found)), None)
    if names is None:
        advice = "Name the run's folder." if (path.parent / RECORD).exists() else _WHOLE
        raise InputError.at(path, 1, f"these are not the columns of a site table from R's DSS. {advice}")
    try:
        frame = pd.read_csv(
            path, sep=delimiter, decimal="," if delimiter == ";" else ".",
            dtype={"chr": str} | dict.fromkeys(("pos", *names), float), keep_default_na=False,
            na_values={name: ["NA", "NaN", ""] for name in names},
        )  # fmt: skip
        chromosomes, keys = site_keys(frame["chr"], frame["pos"])
    except (ValueError, OSError, EOFError) as error:
        raise InputError.at(path, None, f"cannot be read ({error}). {_WHOLE}") from error
    order = np.argsort(keys, kind="stable")
    if (np.diff(keys[order]) == 0).any():
        raise InputError.at(path, None, "lists a site twice. Give the table of one test.")
    columns = {name: frame[name].to_numpy()[order] for name in names}
    pvals, fdr = columns[names[-2]], columns[names[-1]]
    if "postprob.overThreshold" in found or _filtered(pvals, fdr):
        raise InputError.at(path, None, f"holds only some of the tested sites, and regions need them all. {_WHOLE}")
    sites, tested = Sites.from_keys(chromosomes, keys[order]), int(np.count_nonzero(~np.isnan(columns["stat"])))
    table, tally = SiteTable(sites, columns, True, *names[-2:]), Tally(len(sites), tested, int(np.sum(fdr <= FDR)))
    question, details = Question(path.name, f"the test in {path.name}"), {"inputs": [{"path": str(path)}]}
    return Result(table, "dss", question, tally, details=details, execution=execution)


def _filtered(pvals: np.ndarray, fdr: np.ndarray) -> bool:
    """Whether the FDR was computed over more rows than these, and those missing are the less significant.

    The largest p-value of a whole table is its own FDR. A table of some chromosomes keeps p-values near 1.
    """
    if np.isnan(pvals).all():
        return False
    top = np.nanargmax(pvals)
    return bool(pvals[top] < 0.5 and fdr[top] > 1.01 * pvals[top])
