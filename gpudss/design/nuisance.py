"""What a test allows for without asking about it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpudss.design.model import Design, Floats, Grouping, Hypothesis
from gpudss.design.scaling import classes, complement, independent, is_indicator


class Split(NamedTuple):
    """Design rows in columns of which the last are tested: their coefficients are the contrast's values."""

    free: Floats  # nuisance that the hypothesis's profiles leave at its mean, as they do batch or age
    held: Floats  # nuisance that they hold at some value, such as a third group
    tested: Floats


def split(design: Design, hypothesis: Hypothesis) -> tuple[Split, Split]:
    """The samples' rows, and the profiles'. The hidden factors are among the free columns."""
    contrast, matrix = hypothesis.contrast, design.matrix
    used = contrast.any(axis=1)
    slack = 1e-9 * np.ptp(matrix, axis=0) + 1e-14 * np.abs(matrix).max(axis=0)
    free = ~used & (np.abs(hypothesis.profiles - matrix.mean(axis=0)) <= slack).all(axis=0)
    untested = complement(contrast[used])
    tested = contrast[used] @ np.linalg.inv(contrast.T @ contrast)

    def parts(rows: Floats, hidden: Floats) -> Split:
        held = np.hstack([rows[:, ~used & ~free], _product(rows[:, used], untested)])
        return Split(np.hstack([rows[:, free], hidden]), held, _product(rows[:, used], tested))

    at_mean = np.tile(design.hidden.mean(axis=0), (len(hypothesis.profiles), 1))
    return parts(matrix, design.hidden), parts(hypothesis.profiles, at_mean)


def _product(rows: Floats, weights: Floats) -> Floats:
    """The product, with rows that are equal but for rounding made equal."""
    product = rows @ weights
    codes = classes(product)
    return product[np.unique(codes, return_index=True)[1]][codes]


def adjusted_for(design: Design, *, hidden: ArrayLike | None = None, sex: ArrayLike | None = None) -> Design:
    """The design with hidden factors' (samples, k) scores, or each sample's sex as 0 or 1, among its nuisance.

    A column is left out if the design has it already, or if it would take the last residual degree of freedom.
    """
    if hidden is not None:
        design = replace(design, hidden_factors=_new(design.matrix, np.asarray(hidden, np.float64)))
    sex = design.sex if sex is None else sex
    if sex is not None:
        column = _new(np.hstack([design.matrix, design.hidden]), np.asarray(sex, np.float64)[:, None])
        design = replace(design, sex=column[:, 0] if column.size else None)
    return design


def _new(matrix: Floats, columns: Floats) -> Floats:
    samples, known = matrix.shape
    return columns[:, independent(np.hstack([matrix, columns]))[known:]][:, : max(samples - known - 1, 0)]


def nuisance_factors(design: Design, untested: NDArray[np.bool_]) -> list[Grouping]:
    """The levels that `untested` columns code, by term. In a bare matrix, neighbours sharing no sample are a term."""
    matrix = design.matrix
    distinct = 1 + np.count_nonzero(np.diff(np.sort(matrix, axis=0), axis=0), axis=0)
    coded = np.flatnonzero(untested & (distinct > 1) & (is_indicator(matrix) | (distinct == 2))).tolist()
    terms = {label: [k for k in columns if k in coded] for label, columns in design.terms.items()}
    if not design.terms:
        runs: list[list[int]] = []
        for column in coded:
            if not runs or matrix[matrix[:, column] != 0][:, runs[-1]].any():
                runs.append([])
            runs[-1].append(column)
        terms = {" to ".join(design.columns[k] for k in sorted({run[0], run[-1]})): run for run in runs}

    def levels(label: str, columns: list[int]) -> Floats:
        variable = design.variables.get(label)  # it still has the levels whose columns were aliased
        whole = variable is not None and variable.is_factor and len(columns) == len(design.terms[label])
        return variable.basis if variable is not None and whole else matrix[:, columns]

    return [Grouping(label, classes(levels(label, columns))) for label, columns in terms.items() if columns]
