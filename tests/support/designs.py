"""Small designs for the tests of gpudss.design."""

from gpudss.data.covariates import Covariate
from gpudss.design.formula import build_design


def covariates_of(**columns):
    """Covariates from columns given as sequences. A string is a column of one-letter levels."""
    return {name: Covariate(tuple(v if v is None else str(v) for v in values)) for name, values in columns.items()}


def design_of(formula, *, reference=None, factors=(), **columns):
    samples = [f"s{j}" for j in range(len(next(iter(columns.values()))))]
    return build_design(formula, samples, covariates_of(**columns), reference=reference, factors=factors)
