"""The public tests: two groups, or any design."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

from gpudss import defaults
from gpudss.analysis.fits import CalibratedFit, DssFit, Fit, check_size, checked_relabelling
from gpudss.analysis.study import Study, checked_span, refuse_options
from gpudss.analysis.two_group import dss_two_groups
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design, two_group_design
from gpudss.design.model import Design
from gpudss.errors import InputError
from gpudss.runtime.engine import Execution, ExecutionOptions


def dml_test(
    counts: Counts,
    group1: Sequence[str] | None = None,
    group2: Sequence[str] | None = None,
    *,
    compare: Sequence[str] | None = None,
    method: str = defaults.METHOD,
    span: int | None = None,
    equal_disp: bool = False,
    permutations: int | None = None,
    seed: int | None = None,
    regions: Any = None,
    tiles: int | None = None,
    **execution: Unpack[ExecutionOptions],
) -> Result:
    """Test every site for a difference between two groups of samples: group 1 minus group 2.

    Args:
        group1, group2: The groups' sample names. One sample in each is allowed.
        compare: In place of the groups, (covariate, level 1, level 2).
        method: "calibrated", or "dss" for the numbers of R's DSS.
        span: The smoothing window in bp; 500 by default, and 0 for none.
        equal_disp: For "dss": whether the groups share each site's dispersion.
        permutations, seed: For "calibrated": the most relabellings behind the regions' q-values, and their draw.
        regions, tiles: Test whole regions in place of sites: a BED file, a DataFrame with 1-based chr, start and end,
            or tiles of this many bp.
        execution: device, threads, memory, scheduler, progress and chunk_sites.
    """
    comparison = Comparison.of(counts.samples, counts.covariates, group1, group2, compare)
    span = checked_span(method, span, regions, tiles)
    checked_relabelling(method, permutations, seed, regions is not None or tiles is not None)
    check_two_groups(comparison, method, span, equal_disp)
    counts, first = counts.select(comparison.samples), len(comparison.group1)
    design, hypothesis = two_group_design(
        counts.samples, range(first), range(first, len(counts.samples)), comparison.labels
    )
    study = Study(counts, method, span, Execution(**execution), regions, tiles)
    study.two_groups = True
    if method == "dss":
        return dss_two_groups(study, design, hypothesis, equal_disp)
    return CalibratedFit(study, design).ask(hypothesis, permutations, seed)


def check_two_groups(comparison: Comparison, method: str, span: int, equal_disp: bool) -> None:
    if method != "dss":
        refuse_options(method, equal_disp=equal_disp)
    elif not span and not equal_disp and min(len(comparison.group1), len(comparison.group2)) == 1:
        raise InputError(
            "With one sample in a group, the dss method needs smoothing or a shared dispersion. "
            "Give a --span above 0, or --equal-disp."
        )


def dml_fit(
    counts: Counts,
    design: Any,
    *,
    method: str = defaults.METHOD,
    span: int | None = None,
    reference: Mapping[str, str] | None = None,
    factors: Collection[str] = (),
    regions: Any = None,
    tiles: int | None = None,
    **execution: Unpack[ExecutionOptions],
) -> Fit:
    """Fit a design at every site. The fit's `test` then answers any number of questions.

    Args:
        design: A formula over the covariates, such as "~ case + cell + case:cell", or a design matrix: a DataFrame
            matched to the samples by name, or an array with rows in their order.
        reference: The reference level of some factors; by default the first in R's order.
        factors: Covariates whose numbers are labels, not amounts.

    The other arguments are those of `dml_test`.
    """
    span = checked_span(method, span, regions, tiles)
    if not isinstance(design, Design):
        design = build_design(design, counts.samples, counts.covariates, reference=reference, factors=factors)
    check_size(method, design)
    study = Study(counts.select(design.samples), method, span, Execution(**execution), regions, tiles)
    return (DssFit if method == "dss" else CalibratedFit)(study, design)
