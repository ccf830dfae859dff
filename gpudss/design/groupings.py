"""Samples that belong together although the design takes them as independent."""

import logging
from collections.abc import Mapping

import numpy as np

from gpudss.data.covariates import Covariate
from gpudss.design.model import Design, Grouping, Hypothesis
from gpudss.design.scaling import classes

log = logging.getLogger(__name__)


def ignored_groupings(design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate]) -> list[Grouping]:
    """The sheet's columns whose values repeat, each within one tested group, in a way that the design cannot see."""
    labels, rows = classes(design.matrix @ hypothesis.contrast), classes(design.matrix)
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


def warn_of_ignored(design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate]) -> None:
    """Say so if a column of the sheet nests within the tested groups. `covariates` are those of the design's samples."""
    for column in ignored_groupings(design, hypothesis, covariates)[:1]:
        log.warning(
            "The %d samples have only %d values of %s, each within one tested group, but they are tested as "
            "independent. If samples of one %s are alike, many findings will be false. To allow for that, give a "
            "--design with (1|%s), as in '~ group + (1|%s)'.",
            *(len(column.codes), len(column.sizes), *[column.name] * 4),
        )
