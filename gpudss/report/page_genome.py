"""What the page shows of all that was tested: the p-values, and a sample of the sites along the genome."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpudss.data.table import SiteTable, chosen, joined
from gpudss.report.packing import listed
from gpudss.report.reported import Reported, tested_rows

if TYPE_CHECKING:
    import pandas as pd

P_BINS = 40
GENOME_SITES = 8000
_STEPS, _LEAST_P = 100, 1e-300  # the QQ plot counts p-values in this many steps a power of ten
_QQ_POINTS = 1500


def genome_data(reported: Reported, regions: "pd.DataFrame") -> dict[str, Any]:
    sites, table, test = reported.counts.sites, reported.table, reported.record["test"]
    held = np.diff(sites.offsets) > 0
    first, last = (
        np.where(held, sites.pos.take(at, mode="clip"), 1) for at in (sites.offsets[:-1], sites.offsets[1:] - 1)
    )
    if "diff.Methy" in regions:
        column, height = "diff", regions["diff.Methy"]
        title = " minus ".join(test["labels"]) if test["signed"] else "Highest minus lowest"
        title = title if len(title) <= 36 else "Difference"
    else:
        summed = regions["nCG"] if reported.record["settings"]["units"] == "sites" else 1
        column, height, title = "stat", regions["areaStat"] / summed, "Statistic"
    tested: dict[str, Any] = {"chr": [], "pos": [], "value": []}
    pvalues = None
    if table is not None and (count := reported.record["sites"]["tested"]):
        tested, pvalues = _survey(table, column, -(-count // GENOME_SITES))
    return {
        "chromosomes": {"name": sites.chromosomes, "first": listed(first), "last": listed(last)},
        "genome": {"height": {"title": title, "values": listed(height.to_numpy(float), 3)}, "tested": tested},
        "pvalues": pvalues,
    }


def _survey(table: SiteTable, column: str, stride: int) -> tuple[Any, Any]:
    """Every `stride`-th tested unit, and the distribution of all their p-values."""
    place, parts, seen = "pos" if "pos" in table.names else "start", [], 0
    histogram, steps = np.zeros(P_BINS), np.zeros(round(-np.log10(_LEAST_P)) * _STEPS + 1)
    for rows in tested_rows(table, ["chr", place, column, table.pval]):
        pval = rows[table.pval].astype(np.float64)
        histogram += np.bincount(np.minimum(pval * P_BINS, P_BINS - 1).astype(np.int64), minlength=P_BINS)
        steps += np.bincount(np.rint(-_STEPS * np.log10(pval.clip(_LEAST_P))).astype(np.int64), minlength=len(steps))
        parts.append(chosen(rows, np.arange(-seen % stride, len(pval), stride)))
        seen += len(pval)
    sample, step = joined(parts), np.flatnonzero(steps)[::-1]  # the least p-value first
    rank = np.cumsum(steps[step]) - steps[step] / 2
    kept = np.unique(np.geomspace(1, len(step), _QQ_POINTS).round().astype(np.int64) - 1)
    kept = np.union1d(kept, np.flatnonzero(step < 5 * _STEPS))
    return (
        {"chr": listed(sample["chr"]), "pos": listed(sample[place]), "value": listed(sample[column], 3)},
        {
            "shares": listed(histogram / seen),
            "expected": listed(-np.log10(rank[kept] / seen)),
            "observed": listed(step[kept] / _STEPS),
        },
    )
