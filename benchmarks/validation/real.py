"""Both methods on public data sets."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpudss
from benchmarks.validation.page import Tables, marked, table
from tests.support.settings import METHODS, ONE_CORE


class AbsentDataError(Exception):
    """A public data set is not in the data folder."""


class _Comparison(NamedTuple):
    name: str
    data_set: str
    group1: str
    group2: str
    over: float = -math.inf  # the target for the calibrated method's sites
    most: float = math.inf


_APL, _CONTROLS = "APL1 APL2 APL3 APL7 APL8", ("APL10961 APL11436", "APL11523 APL11624 APL5894")
_COMPARISONS = [
    _Comparison("H1 v H1", "dmrseq_chr21", "h1.r1", "h1.r2", most=20),
    _Comparison("IMR90 v IMR90", "dmrseq_chr21", "imr90.r1", "imr90.r2", most=20),
    _Comparison("Remission v remission, 2 v 3", "biseq_apl", *_CONTROLS),
    _Comparison("IMR90 v H1, 2 v 2", "dmrseq_chr21", "imr90.r1 imr90.r2", "h1.r1 h1.r2", over=100_000),
    _Comparison("IMR90 v H1, 1 v 1", "dmrseq_chr21", "imr90.r1", "h1.r1", over=40_000),
    _Comparison("Wild type v met1-3, CG, 1 v 1", "dmrcaller_CG", "WT", "met1-3", over=10_000),
    _Comparison("Wild type v met1-3, CHH, 1 v 1", "dmrcaller_CHH", "WT", "met1-3"),
    _Comparison("Leukaemia v remission, 5 v 5", "biseq_apl", _APL, " ".join(_CONTROLS)),
    _Comparison("The same, labels mixed", "biseq_apl", f"APL1 APL2 {_CONTROLS[1]}", f"APL3 APL7 APL8 {_CONTROLS[0]}"),
    _Comparison("DSS's example, 2 v 2", "dss_two_group", "cond1_1 cond1_2", "cond2_1 cond2_2"),
    _Comparison("The same, labels mixed", "dss_two_group", "cond1_1 cond2_1", "cond1_2 cond2_2"),
    _Comparison("Lung tumour v normal, 1 v 1", "modkit_lung", "primary-tumour", "adjacent-normal"),
]


def read(data: Path, name: str) -> gpudss.Counts:
    if not (sheet := data / name / "samples.tsv").exists():
        raise AbsentDataError(f"there is no {sheet}")
    return gpudss.read_counts(sheet)


def real_data(data: Path) -> Tables:
    rows = []
    for name, data_set, group1, group2, over, most in _COMPARISONS:
        groups, counts = (group1.split(), group2.split()), read(data, data_set)
        sites = [gpudss.dml_test(counts, *groups, method=method, **ONE_CORE) for method in METHODS]
        found, regions = [result.info["sites"]["significant"] for result in sites], list(map(gpudss.call_dmr, sites))
        cells = [
            " / ".join(f"{count:,}" for count in pair)
            for pair in (found, map(len, regions), (_sites_within(counts, each) for each in regions))
        ]
        rows.append([name, f"`{data_set}`", marked(cells[0], not over < found[0] <= most), *cells[1:]])
    return {"real": table(["Comparison", "Data", "Sites", "Regions", "Sites in regions"], rows)}


def _sites_within(counts: gpudss.Counts, regions: pd.DataFrame) -> int:
    numbers = np.array([counts.sites.numbers[name] for name in regions["chr"]], np.int64)
    first, stop = np.sort(counts.sites.inside(numbers, regions["start"].to_numpy(), regions["end"].to_numpy()))
    return int((stop - np.maximum(first, np.r_[0, stop[:-1]])).sum())
