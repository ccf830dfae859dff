"""From what a user asks to the designs to fit, and the questions to ask of each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpudss.data.covariates import Covariate
from gpudss.design.comparison import Comparison, every_pair
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.mixtures import in_pure_tumour, within_cell_types
from gpudss.design.model import Design, Hypothesis
from gpudss.design.variables import Variables, comparison_parts
from gpudss.errors import InputError


class Plan(NamedTuple):
    """One fit, and the questions to ask of it."""

    design: Design
    hypotheses: Sequence[Hypothesis]


def make_plans(
    samples: Sequence[str], covariates: Mapping[str, Covariate], tests: Sequence[Mapping[str, Any]], *,
    design: Any = None, reference: Mapping[str, str] | None = None, factors: Collection[str] = (),
    cells: Sequence[str] | None = None, purity: str | None = None,
) -> list[Plan]:  # fmt: skip
    """Each of `tests` holds one keyword of `hypothesis`. A `compare` of a column alone is every pair of its levels.

    Without a design, each comparison is a test of its two groups alone.
    """
    asked = list(_each_pair(tests, samples, covariates, reference))
    if design is not None:
        if isinstance(design, str):
            factors = [*([factors] if isinstance(factors, str) else factors), *_two_valued(asked, samples, covariates)]
        built = build_design(design, samples, covariates, reference=reference, factors=factors)
        plans = [Plan(built, [hypothesis(built, **test) for test in asked or [{}]])]
    elif reference or factors or any("compare" not in test for test in asked):
        raise InputError("--coef, --term, --contrast, --reference and --factor need a --design, such as '~ group'.")
    elif not asked:
        raise InputError(
            f"Say what to test: --compare COLUMN A B, or a --design. The columns are: {', '.join(covariates)}."
        )
    else:
        designs = (Comparison.of(samples, covariates, None, None, test["compare"]).design() for test in asked)
        plans = [Plan(built, [question]) for built, question in designs]
    if cells is None and purity is None:
        return plans
    singles = [(plan.design, question) for plan in plans for question in plan.hypotheses]
    mixed = [mixture_plan(*single, samples, covariates, cells=cells, purity=purity) for single in singles]
    if len(mixed) == 1 or cells is None:
        return mixed
    return [
        Plan(plan.design, [replace(part, name=f"{question.name} in {part.name}") for part in plan.hypotheses])
        for plan, (_, question) in zip(mixed, singles, strict=True)
    ]


def mixture_plan(
    design: Design, question: Hypothesis, samples: Sequence[str], covariates: Mapping[str, Covariate], *,
    cells: Sequence[str] | None = None, purity: str | None = None,
) -> Plan:  # fmt: skip
    """A question within each cell type, or in pure tumour. `covariates` are those of `samples`."""
    rows = [list(samples).index(sample) for sample in design.samples]
    own = {name: covariate.take(rows) for name, covariate in covariates.items()}
    if purity is None:
        return Plan(*within_cell_types(design, question, own, cells or ()))
    design, question = in_pure_tumour(design, question, own, purity)
    return Plan(design, [question])


def _two_valued(
    tests: Sequence[Mapping[str, Any]], samples: Sequence[str], covariates: Mapping[str, Covariate]
) -> list[str]:
    """The compared columns that have two values, such as 0 and 1, and so are the same design as labels or amounts."""
    sheet = Variables(samples, covariates)
    columns = [sheet.names.find(comparison_parts(test["compare"])[0]) for test in tests if "compare" in test]
    return [column for column in columns if len(sheet.labels(column)[1]) == 2]


def _each_pair(
    tests: Sequence[Mapping[str, Any]],
    samples: Sequence[str],
    covariates: Mapping[str, Covariate],
    reference: Mapping[str, str] | None,
) -> Iterator[Mapping[str, Any]]:
    for test in tests:
        compare = test.get("compare")
        if compare is None or isinstance(compare, str) or len(compare) != 1:
            yield test
        else:
            yield from ({"compare": pair} for pair in every_pair(samples, covariates, compare[0], reference))
