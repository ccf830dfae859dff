"""Two groups of samples, by their names or by a covariate's levels."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpudss.data.covariates import Covariate
from gpudss.design.formula import two_group_design
from gpudss.design.model import Design, Hypothesis
from gpudss.design.variables import Variables, compared_levels, comparison_parts
from gpudss.errors import InputError

MOST_LEVELS = 20


class Comparison(NamedTuple):
    group1: tuple[str, ...]
    group2: tuple[str, ...]
    labels: tuple[str, str] = ("group1", "group2")

    @property
    def samples(self) -> tuple[str, ...]:
        return self.group1 + self.group2

    def design(self) -> tuple[Design, Hypothesis]:
        """The design of these samples alone, group 1 first, and the test of group 1 minus group 2."""
        first = len(self.group1)
        return two_group_design(self.samples, range(first), range(first, len(self.samples)), self.labels)

    @classmethod
    def of(
        cls,
        samples: Sequence[str],
        covariates: Mapping[str, Covariate],
        group1: Sequence[str] | None,
        group2: Sequence[str] | None,
        compare: Sequence[str] | None,
    ) -> "Comparison":
        if compare is not None and group1 is None and group2 is None:
            return cls._of_levels(samples, covariates, compare)
        if compare is not None or group1 is None or group2 is None:
            raise InputError("Give group1 and group2 as lists of samples, or else compare=(covariate, level, level).")
        first, second = ((group,) if isinstance(group, str) else tuple(group) for group in (group1, group2))
        if not first or not second:
            raise InputError("A group is empty. Give each at least one sample.")
        if both := [name for name in first if name in second]:
            raise InputError(f"Sample {both[0]!r} is in both groups. Keep it in one.")
        return cls(first, second)

    @classmethod
    def _of_levels(
        cls, samples: Sequence[str], covariates: Mapping[str, Covariate], compare: Sequence[str]
    ) -> "Comparison":
        variables = Variables(samples, covariates)
        column, asked = comparison_parts(compare)
        values, levels = variables.labels(column := variables.names.find(column))
        first, second = (levels[k] for k in compared_levels(column, levels, asked))
        members = (
            tuple(s for s, value in zip(samples, values, strict=True) if value == level) for level in (first, second)
        )
        return cls(next(members), next(members), (first, second))


def every_pair(
    samples: Sequence[str], covariates: Mapping[str, Covariate], column: str, reference: Mapping[str, str] | None = None
) -> list[tuple[str, str, str]]:
    """A comparison (column, later level, earlier level) for each two levels, so that the reference is subtracted."""
    variables = Variables(samples, covariates, reference)
    values, levels = variables.labels(column := variables.names.find(column))
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise InputError(
            f"{column} has {len(levels)} level{'s' * (len(levels) > 1)}, and every pair is tested for 2 to "
            f"{MOST_LEVELS}. Name another column or, of many levels, the two to compare."
        )
    if len(levels) > 3 and 2 * sum(values.count(level) == 1 for level in levels) > len(levels):
        raise InputError(
            f"Most of the {len(levels)} values of {column} belong to one sample each, so they are no groups. Name the "
            f"two to compare or, for an amount, test its trend: --design '~ {column}' --coef {column}."
        )
    return [(column, later, earlier) for earlier, later in itertools.combinations(levels, 2)]
