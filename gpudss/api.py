"""The public verbs: test, fit, call loci and regions, save and load."""

import logging
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.table import as_frame, chosen
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design
from gpudss.design.plans import make_plans, mixture_plan
from gpudss.errors import InputError
from gpudss.io.run import loading, saving
from gpudss.methods import Fit, caller_for, method_named
from gpudss.options import takes_options
from gpudss.options.execution import Execution
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import LocusThresholds, Thresholds

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@takes_options
def dml_test(
    counts: Counts, group1: Sequence[str] | None = None, group2: Sequence[str] | None = None, *,
    compare: Sequence[str] | None = None, fitting: Fitting, relabelling: Relabelling, execution: Execution,
) -> Result:  # fmt: skip
    """Test every site for a difference between two groups of samples: group 1 minus group 2.

    Args:
        group1, group2: The groups' sample names. One sample in each is allowed.
        compare: In place of the groups, (covariate, level 1, level 2).
    """
    design, hypothesis = Comparison.of(counts.samples, counts.covariates, group1, group2, compare).design()
    method = method_named(fitting.method)
    method.check_options(fitting, relabelling)
    if fitting.cells is not None:
        raise InputError("cells gives a result for each cell type. Call dml_test_mixture, which returns them all.")
    if fitting.purity is not None:
        design, (hypothesis,) = mixture_plan(
            design, hypothesis, counts.samples, counts.covariates, purity=fitting.purity
        )
    fit = method.fit(counts, design, fitting, execution, two_groups=True)
    return fit.ask(hypothesis, relabelling)


@takes_options
def dml_fit(
    counts: Counts, design: Any, *, reference: Mapping[str, str] | None = None, factors: Collection[str] = (),
    fitting: Fitting, execution: Execution,
) -> Fit:  # fmt: skip
    """Fit a design at every site. The fit's `test` then answers any number of questions.

    Args:
        design: A formula over the covariates, such as "~ case + cell + case:cell", or a design matrix: a DataFrame
            matched to the samples by name, or an array with rows in their order.
        reference: The reference level of some factors; by default the first in R's order.
        factors: Covariates whose numbers are labels, not amounts.
    """
    if fitting.cells is not None or fitting.purity is not None:
        raise InputError("A mixture's fit depends on what is tested. Call dml_test_mixture, which takes a design too.")
    built = build_design(design, counts.samples, counts.covariates, reference=reference, factors=factors)
    return method_named(fitting.method).fit(counts, built, fitting, execution, two_groups=False)


@takes_options
def dml_test_mixture(
    counts: Counts, design: Any = None, *, compare: Sequence[str] | None = None, coef: str | int | None = None,
    term: str | None = None, contrast: Any = None, reference: Mapping[str, str] | None = None,
    factors: Collection[str] = (), fitting: Fitting, relabelling: Relabelling, execution: Execution,
) -> dict[str, Result]:  # fmt: skip
    """One test within each cell type of `cells`, or in pure tumour by `purity`: a result for each column's name.

    The design and the test are as for `dml_fit` and its `test`. Without a design, `compare` names two groups.
    """
    method = method_named(fitting.method)
    method.check_options(fitting, relabelling)
    names = fitting.cells or ([fitting.purity] if fitting.purity else [])
    asked = {"compare": compare, "coef": coef, "term": term, "contrast": contrast}
    test = {keyword: value for keyword, value in asked.items() if value is not None}
    plan, *others = make_plans(
        counts.samples, counts.covariates, [test], design=design, reference=reference, factors=factors,
        cells=fitting.cells, purity=fitting.purity,
    )  # fmt: skip
    if others or not names:
        raise InputError("Give one test, and either cells=[columns of cell shares] or purity=column.")
    fit = method.fit(counts, plan.design, fitting, execution, two_groups=design is None)
    return {name: fit.ask(question, relabelling) for name, question in zip(names, plan.hypotheses, strict=True)}


@takes_options
def call_dml(result: Result, *, thresholds: LocusThresholds) -> "pd.DataFrame":
    """The significant sites, best first.

    Calibrated: those with an FDR of at most `fdr` (0.05) and a difference of at least `delta` (0). DSS: those whose
    score is under `p_threshold` (1e-5); for two groups it is the chance that the difference is within `delta` (0.1).
    """
    caller = caller_for(result, thresholds)
    loci, score = caller.ranked(result.table, caller.loci(result))
    return as_frame(chosen(loci, np.lexsort((-np.abs(loci["stat"]), score))), result.table.sites.chromosomes)


@takes_options
def call_dmr(result: Result, *, thresholds: Thresholds) -> "pd.DataFrame":
    """The differentially methylated regions, best first. `start` and `end` are 1-based and inclusive."""
    regions = caller_for(result, thresholds).regions(result)
    for note in regions.notes:
        log.warning("%s", note)
    return as_frame(regions.rows, result.table.sites.chromosomes)


@takes_options
def save(
    result: Result, out: str | PathLike[str], *, sites_format: str = "tsv", thresholds: Thresholds
) -> dict[str, Any]:
    """Write the folder that `gpudss run` writes, and return its run.json."""
    table = saving.table_name(result.table.sites.noun, sites_format)
    return saving.write_run(result, thresholds, out, table)


@takes_options
def load(source: str | PathLike[str], *, execution: Execution) -> Result:
    """The result in a run's folder, or in a table that R's DSS wrote, ready for `call_dml` and `call_dmr`."""
    return loading.read_result(source, execution)
