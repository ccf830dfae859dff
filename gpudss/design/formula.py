"""Design matrices, with R's names and coding, from a formula, a table or two groups."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.covariates import Covariate, match_covariates
from gpudss.design.aliasing import causes, full_rank
from gpudss.design.model import Design, Grouping, Hypothesis, Variable
from gpudss.design.terms import FormulaTerms, parse_terms
from gpudss.design.variables import Variables
from gpudss.errors import InputError

log = logging.getLogger(__name__)

INTERCEPT = "(Intercept)"
MOST_COLUMNS = 2_500
Product = tuple[tuple[str, int], ...]


def build_design(
    design: Any,
    samples: Sequence[str],
    covariates: Mapping[str, Covariate],
    *,
    reference: Mapping[str, str] | None = None,
    factors: Collection[str] = (),
) -> Design:
    """The design of `samples`. A formula's aliased columns are left out, and a matrix may have none.

    Args:
        design: A formula such as "~ group + batch", a DataFrame of numbers matched by sample name, or an array with
            rows in the samples' order.
        reference: The reference level of some factors; by default the first in R's order. It makes a column a factor.
        factors: Columns of numbers that are labels, not amounts.
    """
    factors = [factors] if isinstance(factors, str) else factors
    if isinstance(design, str):
        built = _from_formula(design, tuple(samples), Variables(samples, covariates, reference, factors))
    elif reference or factors:
        raise InputError("Reference levels and factors apply to a formula. Leave them out with a design matrix.")
    else:
        built = _from_matrix(design, tuple(samples))
    _check(built)
    built = full_rank(built)
    if built.written is not None:
        problem = f"The design has aliased columns, whose effects cannot be told apart: {causes(built.written)}."
        if built.formula is None or not built.columns:
            raise InputError(f"{problem} Remove those columns.")
        log.warning("%s They are left out, which changes no test that can be made.", problem)
    for name, levels in built.factors.items():
        log.info("%s is a factor of %d levels; its reference is %s.", name, len(levels), levels[0])
    if built.continuous:
        log.info("Taken as continuous: %s. Declare a column of numeric labels a factor.", ", ".join(built.continuous))
    return built


def two_group_design(
    samples: Sequence[str], rows1: Sequence[int], rows2: Sequence[int], labels: Sequence[str]
) -> tuple[Design, Hypothesis]:
    """One 0/1 column for each group, and the test of group 1 minus group 2. The rows share out all of `samples`."""
    if not len(rows1) or not len(rows2) or sorted([*rows1, *rows2]) != list(range(len(samples))):
        raise InputError("Each group needs a sample, and each sample must be in exactly one group.")
    first, second = labels
    matrix = np.zeros((len(samples), 2))
    matrix[list(rows1), 0] = matrix[list(rows2), 1] = 1.0
    groups = (tuple(map(int, rows1)), tuple(map(int, rows2)))
    question = Hypothesis(f"{first} - {second}", np.array([[1.0], [-1.0]]), np.eye(2), (first, second), groups)
    return Design(matrix, tuple(samples), (first, second)), question


def model_rows(products: Sequence[Product], bases: Mapping[str, NDArray[np.float64]], size: int) -> NDArray[np.float64]:
    """(size, columns) design rows from each variable's basis. A basis of one row holds for every sample."""
    rows = np.ones((size, len(products)))
    for column, product in enumerate(products):
        for label, k in product:
            rows[:, column] *= bases[label][..., k]
    return rows


def _from_formula(formula: str, samples: tuple[str, ...], sheet: Variables) -> Design:
    intercept, hidden_terms, grouped = _parse(formula, sheet)
    show = sheet.names.show
    variables = {show(part): sheet.variable(part) for part in dict.fromkeys(itertools.chain(*hidden_terms))}
    factors = {v.covariates[0]: v.suffixes for v in variables.values() if v.is_factor}
    if unused := [name for name in sheet.reference if name not in factors]:
        raise InputError(f"{unused[0]} has a reference level but is not in the design. Add it, or drop the reference.")
    if sum(math.prod(len(variables[show(part)].suffixes) for part in term) for term in hidden_terms) > MOST_COLUMNS:
        raise InputError(f"The design has over {MOST_COLUMNS:,} columns, which is the limit. Cross fewer factors.")
    products: list[Product] = [()] if intercept else []
    terms = {}
    for label, coded in _coded([tuple(map(show, term)) for term in hidden_terms], variables, intercept).items():
        terms[label] = tuple(range(len(products), len(products) + len(coded)))
        products += coded
    return Design(
        model_rows(products, {label: variable.basis for label, variable in variables.items()}, len(samples)),
        samples,
        tuple(":".join(name + variables[name].suffixes[k] for name, k in product) or INTERCEPT for product in products),
        terms,
        formula,
        factors,
        tuple(dict.fromkeys(name for v in variables.values() if not v.is_factor for name in v.covariates)),
        variables,
        tuple(products),
        grouping=None if grouped is None else _grouping(sheet.names.find(show(grouped)), sheet, factors),
        on_levels=any(len(term) > 1 for term in hidden_terms),
    )


def _parse(formula: str, sheet: Variables) -> FormulaTerms:
    example = "Give covariates only, as in '~ group + batch + group:batch'."
    right = formula.strip().removeprefix("~")
    if "~" in right or not right.strip():
        raise InputError(f"The design {formula!r} is empty or has something before its '~'. {example}")
    try:
        return parse_terms(sheet.names.hide(right.replace("as.factor(", "factor(")))
    except (SyntaxError, RecursionError) as error:
        raise InputError(f"Cannot read the design {formula!r}. {example}") from error


def _grouping(name: str, sheet: Variables, factors: Collection[str]) -> Grouping | None:
    if name in factors:
        raise InputError(f"The design has both {name} and (1|{name}). Keep one of them.")
    grouping = Grouping(name, sheet.factor(name).basis.argmax(axis=1))
    if grouping.sizes.max() == 1:
        log.warning("No two samples share their %s, so (1|%s) changes nothing.", name, name)
        return None
    return grouping


def _coded(
    terms: Sequence[tuple[str, ...]], variables: Mapping[str, Variable], intercept: bool
) -> dict[str, list[Product]]:
    """Each term's columns by R's rule.

    A factor loses its reference level where an earlier term holds the rest of its term. With no intercept, the first
    factor keeps every level. A term's first variable varies fastest.
    """
    coded = {}
    for place, term in enumerate(terms):
        choices = []
        for label in term:
            rest, variable = set(term) - {label}, variables[label]
            spanned = intercept and (not rest or any(rest <= set(earlier) for earlier in terms[:place]))
            intercept = intercept or variable.is_factor
            choices.append([(label, k) for k in range(variable.is_factor and spanned, len(variable.suffixes))])
        coded[":".join(term)] = [product[::-1] for product in itertools.product(*choices[::-1])]
    return coded


def _from_matrix(design: Any, samples: tuple[str, ...]) -> Design:
    columns = None
    if hasattr(design, "columns"):
        _refuse_twins([str(name) for name in design.columns])
        matched = match_covariates(design, samples)
        truth: dict[str | None, float] = {"True": 1.0, "False": 0.0, None: np.nan}
        columns = tuple(matched)
        design = list(zip(*([truth.get(v, v) for v in column.values] for column in matched.values()), strict=True))
    try:
        matrix = np.array(design, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("A design matrix holds only numbers. For factors, give a formula: '~ group'.") from error
    if matrix.ndim != 2 or len(matrix) != len(samples):
        raise InputError(f"The design matrix is {matrix.shape}. It must be ({len(samples)} samples, coefficients).")
    return Design(matrix, samples, columns or tuple(f"x{k}" for k in range(matrix.shape[1])))


def _refuse_twins(columns: Sequence[str]) -> None:
    if twice := [name for name, times in Counter(columns).items() if times > 1]:
        raise InputError(f"Two columns of the design are called {twice[0]!r}. Rename a covariate or a level.")


def _check(design: Design) -> None:
    names = design.columns
    if not names:
        raise InputError("The design has no columns. Name a covariate, as in '~ group'.")
    _refuse_twins(names)
    for row, column in np.argwhere(~np.isfinite(design.matrix))[:1]:
        raise InputError(f"{names[column]} is missing or not finite for sample {design.samples[row]}. Fill it in.")
