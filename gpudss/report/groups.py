"""The groups by which samples are coloured."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.sites import natural_order
from gpudss.errors import InputError

Groups = dict[str, list[int]]  # each label's samples, as rows of the counts


def named_groups(counts: Counts, groups: Mapping[str, Sequence[str]] | str | None) -> Groups:
    """Groups from sample names by label, or from a covariate. By default `group`, else up to six single samples."""
    if groups is None and "group" not in counts.covariates:
        samples = counts.samples
        groups = {name: [name] for name in samples} if len(samples) <= 6 else {"all samples": samples}
    if isinstance(groups, Mapping):
        if not groups or any(isinstance(names, str) or not len(names) for names in groups.values()):
            raise InputError("groups needs a list of samples for each label, such as {'treated': ['t1', 't2']}.")
        return {str(label): counts.rows_of(names) for label, names in groups.items()}
    if (covariate := counts.covariates.get(groups or "group")) is None or not any(covariate.values):
        known = ", ".join(counts.covariates) or "none"
        raise InputError(f"No sample has a covariate {groups!r}. Name one that they have ({known}), or list groups.")
    levels = covariate.levels or natural_order({value for value in covariate.values if value is not None})
    members = {level: [j for j, value in enumerate(covariate.values) if value == level] for level in levels}
    return {level: rows for level, rows in members.items() if rows}


def run_groups(counts: Counts, record: Mapping[str, Any]) -> Groups:
    """The groups that a run compared, or else those made by the covariates that its test names.

    A continuous covariate is cut in two at its median, and an interaction's covariates are crossed.
    """
    test, design = record["test"], record["design"] or {}
    if compared := {label: names for label, names in test["groups"].items() if names}:
        return named_groups(counts, compared)
    columns = {name: name for name in design.get("continuous", ())}
    for name, levels in design.get("factors", {}).items():
        columns |= dict.fromkeys([name, *(name + level for level in levels)], name)
    tested = dict.fromkeys(columns.get(part, "") for part in test["name"].split(":"))
    if not all(name in counts.covariates for name in tested):
        return named_groups(counts, None)
    splits = [_halves(counts, name) if name in design["continuous"] else named_groups(counts, name) for name in tested]
    crossed = {
        ", ".join(labels): sorted(set.intersection(*(set(split[k]) for split, k in zip(splits, labels, strict=True))))
        for labels in product(*splits)
    }
    return {label: rows for label, rows in crossed.items() if rows}


def _halves(counts: Counts, name: str) -> Groups:
    values = np.array(counts.covariates[name].values, float)
    cut = min(float(np.median(values)), values[values < values.max()].max())
    return {
        f"{name} > {cut:g}": np.flatnonzero(values > cut).tolist(),
        f"{name} ≤ {cut:g}": np.flatnonzero(values <= cut).tolist(),
    }


def group_numbers(groups: Groups, samples: int) -> NDArray[np.int64]:
    """Each sample's place among the groups, or -1."""
    numbers = np.full(samples, -1)
    for k, rows in enumerate(groups.values()):
        numbers[rows] = k
    return numbers
