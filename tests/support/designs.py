"""Small designs for the tests of gpudss.design."""

from gpudss.data.covariates import Covariate
from gpudss.design.formula import build_design


def design_of(formula, *, reference=None, factors=(), **columns):
    """A design from columns given as sequences. A string is a column of one-letter levels."""
    covariates = {
        name: Covariate(tuple(v if v is None else str(v) for v in values)) for name, values in columns.items()
    }
    samples = [f"s{j}" for j in range(len(next(iter(columns.values()))))]
    return build_design(formula, samples, covariates, reference=reference, factors=factors)
