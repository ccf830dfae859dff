"""Designs whose columns follow from each other, and the questions that they can still answer."""

from dataclasses import replace

import numpy as np

from gpudss.design.model import Design, Floats, Hypothesis
from gpudss.design.scaling import aliases, classes, independent
from gpudss.errors import InputError, listed


def full_rank(design: Design) -> Design:
    """The design without the columns that follow from earlier ones."""
    kept = np.flatnonzero(independent(design.matrix)).tolist()
    if len(kept) == len(design.columns):
        return design
    terms = {label: tuple(kept.index(k) for k in columns if k in kept) for label, columns in design.terms.items()}
    return replace(
        design,
        matrix=design.matrix[:, kept],
        columns=tuple(design.columns[k] for k in kept),
        terms={label: columns for label, columns in terms.items() if columns},
        products=tuple(design.products[k] for k in kept if design.products),
        written=design,
    )


def causes(written: Design) -> str:
    """What each aliased column follows from, in words."""
    names, found = written.columns, []
    for column, weights in aliases(written.matrix).items():
        others = [names[k] for k in np.flatnonzero(weights) if k != column]
        found.append(f"{names[column]} follows from {listed(others)}" if others else f"{names[column]} is all 0")
    return listed(found, separator="; ")


def estimable_part(written: Design, contrast: Floats) -> Floats:
    """The combinations of a contrast's columns that can be estimated or, if there are none, the contrast itself."""
    if not (overlap := _overlap(written, contrast)).any():
        return contrast
    combinations = list(aliases(overlap).values())
    return contrast @ np.array(combinations).T.round(12) if combinations else contrast


def restricted(design: Design, hypothesis: Hypothesis) -> Hypothesis:
    """A hypothesis about the design as it was written, as one about the columns that it kept."""
    if design.written is None:
        return hypothesis
    if _overlap(design.written, hypothesis.contrast).any():
        raise InputError(
            f"{hypothesis.name} cannot be tested, because the design has aliased columns: {causes(design.written)}. "
            + _remedy(design.written, hypothesis)
        )
    kept = [design.written.columns.index(name) for name in design.columns]
    contrast, profiles = hypothesis.contrast[kept], hypothesis.profiles[:, kept]
    return replace(hypothesis, contrast=contrast, profiles=profiles, among=_like(design.written, hypothesis.profiles))


def _like(written: Design, profiles: Floats) -> tuple[int, ...]:
    """The samples that have the profiles' levels of the aliased factors, if the profiles need such samples."""
    if not _overlap(written, profiles.T).any():
        return ()
    aliased = np.any(list(aliases(written.matrix).values()), axis=0)
    held = aliased & (profiles == profiles[0]).all(axis=0) & (written.matrix == profiles[0]).any(axis=0)
    return tuple(np.flatnonzero((written.matrix == profiles[0])[:, held].all(axis=1)).tolist())


def _overlap(written: Design, contrast: Floats) -> Floats:
    """(aliases, tested): how each column changes along each direction that the samples cannot see."""
    unseen = np.reshape(list(aliases(written.matrix).values()), (-1, len(contrast)))
    overlap = unseen @ contrast
    return np.where(np.abs(overlap) > 1e-9 * np.abs(unseen) @ np.abs(contrast), overlap, 0.0)


def _remedy(written: Design, hypothesis: Hypothesis) -> str:
    labels = classes(written.matrix @ hypothesis.contrast)
    for variable in written.variables.values():
        levels = len(variable.suffixes)
        if variable.is_factor and labels.max() + 1 < levels < len(labels):
            name = variable.covariates[0]
            if classes(np.column_stack([variable.basis, labels])).max() < levels:
                return f"What is tested never changes within one {name}, so write (1|{name}) in place of {name}."
    return "Remove a term, or merge levels."
