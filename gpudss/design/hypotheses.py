"""The question asked of a design: a coefficient, a term, a contrast or two levels of a factor."""

import logging
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.design.aliasing import estimable_part, restricted
from gpudss.design.expressions import Names
from gpudss.design.model import Design, Hypothesis
from gpudss.design.profiles import level_profiles, with_profiles
from gpudss.design.scaling import aliases
from gpudss.design.variables import compared_levels, comparison_parts
from gpudss.errors import InputError

log = logging.getLogger(__name__)

MOST_TESTED = 50  # the work grows with the cube of a test's columns


def hypothesis(
    design: Design,
    *,
    coef: str | int | None = None,
    term: str | None = None,
    contrast: Any = None,
    compare: Sequence[str] | None = None,
) -> Hypothesis:
    """The hypothesis that exactly one of the keywords names.

    Args:
        coef: A coefficient's name, or its place counting from 0.
        term: A term's label, such as "cell" or "case:cell". All its columns are tested at once.
        contrast: Text such as "(groupB + groupC)/2 - groupD", a mapping from coefficients to weights, or a vector of
            weights. A list of those, or a (coefficients, r) matrix, tests several at once.
        compare: (factor, A, B), for A minus B. It is averaged over the samples where the factor has interactions.
    """
    return restricted(design, _asked(design.written or design, coef, term, contrast, compare))


def _asked(
    design: Design, coef: str | int | None, term: str | None, contrast: Any, compare: Sequence[str] | None
) -> Hypothesis:
    if sum(choice is not None for choice in (coef, term, contrast, compare)) != 1:
        raise InputError(
            "Say what to test with exactly one of coef, term, contrast and compare. "
            f"The coefficients are {', '.join(design.columns)}."
        )
    identity = np.eye(len(design.columns))
    if coef is not None:
        column = _column(design, coef)
        return with_profiles(design, design.columns[column], identity[:, [column]])
    if term is not None:
        label = _term(design, term)
        return with_profiles(design, label, estimable_part(design, _few(label, identity[:, design.terms[label]])))
    if compare is not None:
        return _comparison(design, compare)
    matrix = _few("The contrast", _contrast(design, contrast))
    name = contrast.strip() if isinstance(contrast, str) else "; ".join(_written(design, c) for c in matrix.T)
    if not matrix.size or aliases(matrix):
        raise InputError(f"The contrast {name!r} is zero, or one column follows from the others. Leave that one out.")
    return with_profiles(design, name, matrix)


def _few(name: str, contrast: NDArray[np.float64]) -> NDArray[np.float64]:
    if contrast.shape[1] > MOST_TESTED:
        raise InputError(
            f"{name} has {contrast.shape[1]} columns, and one test takes at most {MOST_TESTED}. Compare two of its "
            "levels, or merge levels. Pairs and batches need no test: the design allows for them."
        )
    return contrast


def _column(design: Design, coef: str | int) -> int:
    if isinstance(coef, Integral) and not isinstance(coef, bool) and 0 <= int(coef) < len(design.columns):
        return int(coef)
    return Names(design.columns, "coefficient").index(str(coef))


def _term(design: Design, term: str) -> str:
    """A term's label, from its variables in any order, with or without `factor()`."""
    if not design.terms:
        raise InputError("This design has no terms. Test a coefficient or a contrast, or give a formula with terms.")
    asked = sorted(part.strip(" `") for part in str(term).split(":"))
    for label, columns in design.terms.items():
        parts = {name: design.variables[name] for name, _ in design.products[columns[0]]}
        if asked in (sorted(parts), sorted(v.covariates[0] if v.is_factor else name for name, v in parts.items())):
            return label
    return Names(design.terms, "term", any_case=True).find(str(term))


def _comparison(design: Design, compare: Sequence[str]) -> Hypothesis:
    column, asked = comparison_parts(compare)
    known = (*design.factors, *design.continuous)
    if column.casefold() in map(str.casefold, known):
        column = Names(known, "covariate", any_case=True).find(column)
    if column in design.continuous:
        raise InputError(
            f"{column} is continuous in this design. Write factor({column}) for its levels, or test its coefficient."
        )
    if column not in design.factors:
        factors = ", ".join(design.factors) or "none"
        raise InputError(f"{column} is not a factor of the design (those are: {factors}). Add it to the formula.")
    first, second = compared_levels(column, design.factors[column], asked)
    label = next(name for name, v in design.variables.items() if v.is_factor and v.covariates == (column,))
    if any(len(product) > 1 and label in dict(product) for product in design.products):
        log.info("%s has interactions, so its levels are compared on average over the other covariates.", column)
    profiles, labels, groups = level_profiles(design, label, (first, second))
    return Hypothesis(" - ".join(labels), (profiles[0] - profiles[1])[:, None], profiles, labels, groups)


def _contrast(design: Design, contrast: Any) -> NDArray[np.float64]:
    size = len(design.columns)
    if isinstance(contrast, str):
        matrix = _parsed(design, contrast)[:, None]
    elif hasattr(contrast, "columns"):  # a DataFrame with a row for each coefficient
        return _contrast(design, [dict(column) for _, column in contrast.items()])
    elif isinstance(contrast, Mapping) or hasattr(contrast, "iloc"):
        weights = {_column(design, name): weight for name, weight in contrast.items()}
        return _contrast(design, [weights.get(column, 0.0) for column in range(size)])
    elif isinstance(contrast, Sequence) and contrast and all(isinstance(part, str | Mapping) for part in contrast):
        matrix = np.hstack([_contrast(design, part) for part in contrast])
    else:
        try:
            matrix = np.array(contrast, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError("A contrast's weights must be numbers, one for each coefficient.") from error
    if matrix.ndim not in (1, 2) or len(matrix) != size or not np.isfinite(matrix).all():
        raise InputError(f"A contrast needs one row of finite weights for each of {', '.join(design.columns)}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _parsed(design: Design, text: str) -> NDArray[np.float64]:
    """The weights of a linear expression: its values where one coefficient is 1 and the rest are 0."""
    names, size = Names(design.columns, "coefficient"), len(design.columns)
    # Only a linear expression is also 0 at the origin and agrees with its weights at a point of no special kind.
    probe = -np.sqrt(np.arange(size) + np.pi)
    points = np.column_stack([np.eye(size), np.zeros(size), probe])
    values = names.evaluate(names.hide(text), lambda name: points[names.index(name)], {}) * np.ones(size + 2)
    weights, origin, probed = values[:size], values[-2], values[-1]
    if not np.isfinite(values).all() or origin or abs(probed - weights @ probe) > 1e-12 * np.abs(weights) @ -probe:
        raise InputError(f"The contrast {text!r} is not a weighted sum of coefficients, such as '(a + b)/2 - c'.")
    return np.asarray(weights + 0.0)


def _written(design: Design, weights: NDArray[np.float64]) -> str:
    parts = (
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}{name}"
        for name, weight in zip(design.columns, weights, strict=True)
        if weight
    )
    return " ".join(parts).removeprefix("+ ") or "0"
