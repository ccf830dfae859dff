"""What the page shows of the samples: their groups, covariates and measures, and which of those go together."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from gpudss.data.sites import natural_order
from gpudss.io.names import short_names
from gpudss.report.groups import Groups, group_numbers
from gpudss.report.packing import listed
from gpudss.report.palette import colour, symbol
from gpudss.report.reported import Reported
from gpudss.report.sample_summary import LEVEL_BINS, SampleSummary

OTHERS = "other samples"
Column = dict[str, Any]  # a title, a kind (number, share or text) and a value for each sample; text also has levels
_MEASURES = {
    "covered": ("Sites covered", "share"),
    "depth": ("Mean depth", "number"),
    "level": ("Mean methylation", "share"),
    "conversion": ("Conversion", "share"),
    "inferred_sex": ("Sex, from the reads", "text"),
}
_FACTORS = {"hidden": "Hidden factor", "global": "Global factor"}


def sample_data(reported: Reported, groups: Groups, summary: SampleSummary) -> dict[str, Any]:
    counts, design = reported.counts, reported.record.get("design") or {}
    names, numbers = counts.samples, group_numbers(groups, len(counts.samples))
    labels = [*groups, OTHERS] if (numbers < 0).any() else list(groups)
    group: Column = _text("Group", [labels[k] for k in numbers], labels) | {"strip": True}
    covariates = [
        _covariate(name, column.values, column.levels or design.get("factors", {}).get(name))
        for name, column in counts.covariates.items()
        if list(column.values) != group["values"]
    ]
    if any(column["title"].casefold() == "group" for column in covariates):
        group["title"] = "Tested group"
    covariates.sort(key=lambda column: column["title"] not in (design.get("formula") or ""))

    own: dict[str, Any] = {
        "covered": summary.covered,
        "depth": summary.depth,
        "level": summary.level,
        **reported.result.sample_table,
    }
    suspect = list(own.pop("suspect", [""] * len(names)))
    measures, axes = [], _components(summary) if len(names) > 2 else []
    for name, values in own.items():
        if factor := re.fullmatch(rf"({'|'.join(_FACTORS)})(\d+)", name):
            axes.append(_number(f"{_FACTORS[factor[1]]} {factor[2]}", values))
        else:
            title, kind = _MEASURES.get(name, (name, "text" if isinstance(values[0], str) else "number"))
            measures.append(_text(title, values) if kind == "text" else _number(title, values, kind))
    columns = [group, *covariates, *measures, *axes]
    if len(names) > 2:
        columns.append(_text("Most like", [names[j] if j >= 0 else None for j in summary.nearest]))
    if any(suspect):
        columns.append(_text("Suspect", suspect))
    tested = [k for k, column in enumerate(columns) if k and column["title"] == reported.record["test"]["name"]]
    return {
        "samples": {
            "name": names,
            "short": short_names(names),
            "group": listed(numbers % len(labels)),
            "suspect": suspect,
        },
        "groups": [
            {"label": label, "short": short, **look(k if k < len(groups) else -1)}
            for k, (label, short) in enumerate(zip(labels, group["short"], strict=True))
        ],
        "sampleColumns": columns,
        "testedColumn": tested[0] if tested else 0,
        "associations": _associations(columns, len(covariates) + len(measures) + 1, len(axes)),
        "depths": listed(summary.depths),
        "atLeast": listed(summary.at_least, 3),
        "levelBins": listed((np.arange(LEVEL_BINS) + 0.5) / LEVEL_BINS),
        "histogram": listed(summary.histogram, 3),
        "correlation": listed(summary.correlation, 3),
    }


def look(group: int) -> dict[str, str]:
    return {"colour": colour(group), "symbol": symbol(group)}


def _number(title: str, values: Any, kind: str = "number") -> Column:
    return {"title": title, "kind": kind, "values": listed(np.array(values, float))}


def _text(title: str, values: Sequence[str | None], levels: Sequence[str] | None = None) -> Column:
    found = {value for value in values if value}
    order = [level for level in levels or () if level in found]
    order += natural_order(found - set(order))
    known = [value or None for value in values]
    return {"title": title, "kind": "text", "values": known, "levels": order, "short": short_names(order)}


def _covariate(name: str, values: Sequence[str | None], levels: Sequence[str] | None) -> Column:
    try:
        column = _text(name, values, levels) if levels else _number(name, values)
    except ValueError:
        column = _text(name, values)
    distinct = len(set(column["values"]) - {None})
    return column | {"strip": distinct > 1 and (column["kind"] != "text" or distinct < len(values))}


def _components(summary: SampleSummary) -> list[Column]:
    shares = np.nan_to_num(summary.explained)
    return [
        _number(f"PC{k}", scores) | {"axis": f"PC{k} ({share:.0%} of variance)"}
        for k, (scores, share) in enumerate(zip(summary.scores.T, shares, strict=True), 1)
    ]


def _associations(columns: list[Column], first_axis: int, count: int) -> dict[str, Any]:
    """For each covariate and measure that varies, how much of each component and factor it explains."""
    axes = range(first_axis, first_axis + count)
    rows = {
        k: [association(columns[k], np.array(columns[a]["values"], float)) for a in axes] for k in range(first_axis)
    }
    return {"axes": list(axes), "rows": [(k, cells) for k, cells in rows.items() if any(cells)]}


def association(column: Column, scores: NDArray[np.float64]) -> tuple[float, float] | None:
    """The share of the scores' variance that a column explains (adjusted R²), and its F test's p-value."""
    known = np.array([value is not None for value in column["values"]]) & np.isfinite(scores)
    values, y = np.array(column["values"], object)[known], scores[known]
    if len(set(values)) < 2 or not np.ptp(y):
        return None
    if column["kind"] == "text":
        level = np.unique(values, return_inverse=True)[1]
        terms, explained = level.max(), (np.bincount(level, y) / np.bincount(level))[level].var() / y.var()
    else:
        terms, explained = 1, np.corrcoef(values.astype(float), y)[0, 1] ** 2
    if (free := len(y) - 1 - terms) < 1:
        return None
    rest = max(1 - explained, 1e-12) / free
    return max(float(1 - rest * (len(y) - 1)), 0.0), float(fdtrc(terms, free, explained / terms / rest))
