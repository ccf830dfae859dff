"""A design and a question about it, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Variable:
    """One variable of a formula, such as `group`, `factor(batch)` or `log(age)`, as (samples, k) numbers.

    A factor has one 0/1 column for each level, the reference included.
    """

    basis: NDArray[np.float64]
    suffixes: tuple[str, ...]  # what each column adds to a coefficient's name; for a factor, its levels
    covariates: tuple[str, ...]  # the sheet's columns that it is made from
    is_factor: bool = False


class Grouping(NamedTuple):
    """Samples that belong together, such as one person's."""

    name: str
    codes: Indices  # each sample's group, numbered from 0

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    @property
    def members(self) -> Floats:
        """A 0/1 column for each group."""
        return np.eye(len(self.sizes))[self.codes]

    def means(self, columns: Floats) -> Floats:
        """Each group's mean row of (samples, k) columns."""
        sums = np.zeros((len(self.sizes), columns.shape[1]))
        np.add.at(sums, self.codes, columns)
        return sums / self.sizes[:, None]

    def deviations(self, columns: Floats) -> Floats:
        """The columns less their groups' means: exactly 0 where a group's samples agree."""
        shifted = columns - columns[np.unique(self.codes, return_index=True)[1]][self.codes]
        return shifted - self.means(shifted)[self.codes]


@dataclass(frozen=True, eq=False)
class Design:
    """A full-rank design matrix, (samples, coefficients), with R's names."""

    matrix: NDArray[np.float64]
    samples: tuple[str, ...]
    columns: tuple[str, ...]
    # Each term's columns, by R's term label ("cell", "case:cell"); the intercept is not a term.
    terms: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    formula: str | None = None
    # Each factor's levels, the reference first, and the covariates taken as continuous.
    factors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    continuous: tuple[str, ...] = ()
    # A formula's variables by label and, for each column, the (label, basis column) pairs that it is the product of.
    variables: Mapping[str, Variable] = field(default_factory=dict)
    products: tuple[tuple[tuple[str, int], ...], ...] = ()
    grouping: Grouping | None = None  # from `(1|person)`
    on_levels: bool = False  # whether effects add on the scale of levels, as in mixtures and interactions
    # The design as it was written, where that has aliased columns, which `matrix` leaves out.
    written: "Design | None" = None
    # Further nuisance columns, which no hypothesis names: hidden factors, and sex, which counts on chrX and chrY only.
    hidden_factors: Floats | None = None
    sex: Floats | None = None

    @property
    def hidden(self) -> Floats:
        """(samples, factors)."""
        return np.empty((len(self.samples), 0)) if self.hidden_factors is None else self.hidden_factors


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That `contrast.T @ beta` is zero, with the design rows at which its effect is shown.

    One contrast column has two profiles whose difference, first minus second, is a positive multiple of it, so the
    difference of their fitted levels has the statistic's sign. Several columns have two or more profiles.
    """

    name: str
    contrast: NDArray[np.float64]  # (coefficients, tested columns), of full column rank
    profiles: NDArray[np.float64]  # (profiles, coefficients), other covariates at their means
    labels: tuple[str, ...]  # one for each profile: a level's name, or words such as "age 70"
    # The samples (row numbers) behind each profile where profiles are groups of samples; otherwise empty.
    groups: tuple[tuple[int, ...], ...] = ()
    # For a continuous covariate, how many of its units lie between the two profiles; otherwise None.
    units: float | None = None
    # The samples whose mean the other covariates are held at, where not all are: treated animals, say, for a treatment.
    among: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Relabellings:
    """The tested columns with the samples' labels shuffled. The rest of the design stays as it is."""

    columns: Floats  # (relabellings, samples, tested columns), each in place of `split(...).tested`
    # One plain sentence: how the samples were relabelled or, with none, why the design allows none.
    note: str

    @property
    def count(self) -> int:
        return len(self.columns)
