"""Samples that belong together although the design takes them as independent."""

from collections.abc import Mapping

import numpy as np

from gpudss.data.covariates import Covariate
from gpudss.design.model import Design, Grouping, Hypothesis
from gpudss.design.scaling import classes


def _ignored(design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate]) -> list[Grouping]:
    """The sheet's columns whose values repeat, each within one tested group, in a way that the design cannot see."""
    labels, rows = classes(design.matrix @ hypothesis.contrast), classes(design.matrix)
    if hypothesis.groups:
        labels = classes(np.column_stack([np.isin(np.arange(len(rows)), group) * 1.0 for group in hypothesis.groups]))
    used = {*design.factors, *design.continuous}
    found = []
    for name, covariate in covariates.items():
        numbers: dict[object, int] = {}
        codes = np.array([numbers.setdefault(value or j, len(numbers)) for j, value in enumerate(covariate.values)])
        column = Grouping(name, codes)
        repeated = column.sizes[column.sizes > 1]
        # A few ties, as among ages, are no grouping.
        if name in used or len(repeated) < 2 or 2 * repeated.sum() < len(codes) or not _nests(codes, labels):
            continue
        known = _nests(rows, codes) and _nests(codes, rows)
        if not known and not _nests(labels, codes) and not (design.grouping and _nests(codes, design.grouping.codes)):
            found.append(column)
    return found


def _nests(inner: np.ndarray, outer: np.ndarray) -> bool:
    return len({*zip(inner.tolist(), outer.tolist(), strict=True)}) == len({*inner.tolist()})


def grouping_notes(design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate]) -> list[str]:
    """A note if a column of the sheet nests within the tested groups. `covariates` are of the design's samples."""
    return [
        f"The {len(column.codes)} samples have only {len(column.sizes)} values of {column.name}, each within one "
        f"tested group, but they are tested as independent. If samples of one {column.name} are alike, many findings "
        f"will be false. The default method allows for that if you add (1|{column.name}) to a --design."
        for column in _ignored(design, hypothesis, covariates)[:1]
    ]
