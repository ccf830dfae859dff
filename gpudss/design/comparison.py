"""Two groups of samples, by their names or by a covariate's levels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpudss.data.covariates import Covariate
from gpudss.design.formula import two_group_design
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError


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
        if isinstance(compare, str) or len(compare) != 3:
            raise InputError(f"compare is {compare!r}. Give a covariate and two of its levels: group A B.")
        column, first, second = map(str, compare)
        alike = [name for name in covariates if name.casefold() == column.casefold()]  # headers are saved in any case
        if column not in covariates and len(alike) != 1:
            raise InputError(
                f"There is no covariate {column!r}. The covariates are: {', '.join(covariates) or 'none'}."
            )
        values = covariates[column if column in covariates else alike[0]].values
        levels = sorted({value for value in values if value is not None})
        if first == second:
            raise InputError(f"The comparison names {first!r} twice. Give two different levels of {column}.")
        for level in (first, second):
            if level not in levels:
                raise InputError(f"{column} has no level {level!r}. Choose two of: {', '.join(levels)}.")
        for sample, value in zip(samples, values, strict=True):
            if value is None:
                raise InputError(f"Sample {sample!r} has no {column}. Fill it in, or leave the sample out.")
            if value not in (first, second) and value.casefold() in (first.casefold(), second.casefold()):
                raise InputError(
                    f"Sample {sample!r} has {column} {value!r}, which differs from a compared level only in case. "
                    "Spell them alike, or give it a clearly different level."
                )
        members = (
            tuple(s for s, value in zip(samples, values, strict=True) if value == level) for level in (first, second)
        )
        return cls(next(members), next(members), (first, second))
