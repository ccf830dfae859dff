"""Samples that are mixtures: of cell types with known shares, or of tumour and normal tissue.

A mixture's level is the sum of its parts' levels, each times its share. So these designs are fitted to levels.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpudss.data.covariates import Covariate
from gpudss.design.aliasing import full_rank, restricted
from gpudss.design.model import Design, Floats, Hypothesis
from gpudss.design.scaling import independent
from gpudss.design.variables import Variables
from gpudss.errors import InputError

log = logging.getLogger(__name__)

_SLACK = 0.05  # by which estimated shares may miss a sum of 1
_NORMAL = 0.1  # a group whose mean purity is under this is normal tissue


def within_cell_types(
    design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate], columns: Sequence[str]
) -> tuple[Design, list[Hypothesis]]:
    """The design in which each cell type has its own level and effect, and the hypothesis within each type."""
    sheet = Variables(design.samples, covariates)
    names = [sheet.names.find(name) for name in columns]
    if not names or len(set(names)) < len(names):
        raise InputError("Name each column of cell shares once, as in cell1,cell2,cell3.")
    shares = _shares(sheet, design.samples, names)
    for sample, column in np.argwhere(np.isnan(shares))[:1]:
        raise InputError(
            f"{names[column]} is missing for {design.samples[sample]}. Fill it in, or leave the sample out."
        )
    total = shares.sum(axis=1, keepdims=True)
    if total.max() > 1 + _SLACK:
        raise InputError(
            f"The cell shares of {design.samples[total.argmax()]} add up to {total.max():.0%}. "
            "Give cell types that do not overlap."
        )
    parts = names
    if total.min() < 1 - _SLACK:
        log.info("The cell shares add up to less than 100%. The rest is fitted as one more type, which is not tested.")
        shares, parts = np.hstack([shares, np.maximum(1 - total, 0.0)]), [*names, "other cells"]
    mixture = _Mixture(design, hypothesis, shares / shares.sum(axis=1, keepdims=True), parts)
    questions = []
    for name, pure in zip(names, np.eye(len(parts)), strict=False):
        contrast = mixture.rows(hypothesis.contrast.T, pure, whole=0.0).T
        profiles, labels = mixture.rows(hypothesis.profiles, pure), tuple(f"{x} in {name}" for x in hypothesis.labels)
        questions.append(mixture.ask(replace(hypothesis, name=name, contrast=contrast, profiles=profiles), labels))
    return mixture.design, questions


def in_pure_tumour(
    design: Design, hypothesis: Hypothesis, covariates: Mapping[str, Covariate], column: str
) -> tuple[Design, Hypothesis]:
    """The design in which each tumour is diluted by normal tissue, and the hypothesis at a purity of 1.

    A group is normal tissue if its purities are all missing, all 1, or near 0.
    """
    sheet = Variables(design.samples, covariates)
    name = sheet.names.find(column)
    purity = _shares(sheet, design.samples, [name])[:, 0]
    normal = np.zeros(len(purity), bool)
    for rows in map(list, hypothesis.groups):
        own = purity[rows]
        normal[rows] = np.isnan(own).all() or np.nanmean(own) < _NORMAL or (own == 1).all()
    purity = np.where(normal, 0.0, purity)
    if np.isnan(purity).any():
        sample = design.samples[np.isnan(purity).argmax()]
        raise InputError(f"{name} is missing for {sample}. Fill it in, with 0 for normal tissue.")
    if not purity.any():
        raise InputError(f"{name} shows no impure tumour. Give each tumour's share of tumour cells, from 0 to 1.")
    mixture = _Mixture(design, hypothesis, purity[:, None], [name])
    pure = np.array([[not normal[rows[0]]] for rows in hypothesis.groups] or [[True]] * len(hypothesis.labels), float)
    profiles = mixture.rows(hypothesis.profiles, pure)
    contrast = mixture.rows(hypothesis.contrast.T, np.ones(1), whole=0.0).T
    if not pure.all():
        steps = (profiles[0] - profiles[1:]).T
        contrast = steps[:, independent(steps)]
    labels = tuple(f"{x} at {name} 1" if at else x for x, at in zip(hypothesis.labels, pure[:, 0], strict=True))
    return mixture.design, mixture.ask(replace(hypothesis, contrast=contrast, profiles=profiles), labels)


def _shares(sheet: Variables, samples: Sequence[str], names: Sequence[str]) -> Floats:
    """(samples, columns) from 0 to 1, whether the sheet has shares or percentages."""
    given = np.column_stack([sheet.amounts(name) for name in names])
    shares = given / 100 if (given > 2).any() else given
    for sample, column in np.argwhere((shares < -_SLACK) | (shares > 1 + _SLACK))[:1]:
        raise InputError(
            f"{names[column]} is {given[sample, column]:g} for {samples[sample]}. "
            "Give shares from 0 to 1, or percentages."
        )
    if shares is not given and np.count_nonzero((given > 0) & (given <= 1)) > np.count_nonzero(given > 1):
        sample, column = np.argwhere(given > 2)[0]
        raise InputError(
            f"{names[column]} is {given[sample, column]:g} for {samples[sample]}, but most values are under 1. "
            "Give all as shares, or all as percentages."
        )
    return np.asarray(np.clip(shares, 0.0, 1.0))


class _Mixture:
    """The tested variables' columns times each part's share, then the shares, then the design's other columns."""

    def __init__(self, design: Design, hypothesis: Hypothesis, shares: Floats, parts: Sequence[str]) -> None:
        self._own = own = _of_tested_variables(design, hypothesis)
        names = [f"{part}:{design.columns[k]}" for part in parts for k in np.flatnonzero(own)]
        names += [*(f"share of {part}" for part in parts), "(Whole)"]
        places = len(names) + np.cumsum(~own) - 1
        terms = {label: tuple(places[list(at)].tolist()) for label, at in design.terms.items() if not own[at[0]]}
        columns = (*names, *(design.columns[k] for k in np.flatnonzero(~own)))
        matrix = self.rows(design.matrix, shares)
        mixed = replace(design, matrix=matrix, columns=columns, terms=terms, products=(), on_levels=True, written=None)
        self.design, self._parts = full_rank(mixed), ", ".join(parts)

    def rows(self, rows: Floats, shares: Floats, whole: float = 1.0) -> Floats:
        """Rows of the plain design at some shares. With `whole` 0 they are differences of rows."""
        shares = np.broadcast_to(shares, (len(rows), shares.shape[-1]))
        crossed = (shares[:, :, None] * rows[:, None, self._own]).reshape(len(rows), -1)
        return np.hstack([crossed, whole * shares, np.full((len(rows), 1), whole), rows[:, ~self._own]])

    def ask(self, hypothesis: Hypothesis, labels: tuple[str, ...]) -> Hypothesis:
        try:
            return restricted(self.design, replace(hypothesis, labels=labels))
        except InputError as error:
            raise InputError(
                f"{hypothesis.name} cannot be tested in this mixture. Each group needs more samples than there are "
                f"parts, and the shares ({self._parts}) must vary among them, each in its own way."
            ) from error


def _of_tested_variables(design: Design, hypothesis: Hypothesis) -> NDArray[np.bool_]:
    used = np.asarray(hypothesis.contrast.any(axis=1))
    if not design.products:
        return used
    tested = {label for column in np.flatnonzero(used) for label, _ in design.products[column]}
    return used | np.array([bool(tested & dict(product).keys()) for product in design.products])
