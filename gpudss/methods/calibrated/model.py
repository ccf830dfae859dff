"""The one test that sites, windows and regions all take: a weighted fit, with its variance moderated by a prior."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Stack
from gpudss.design.model import Design, Floats, Grouping, Hypothesis, Relabellings
from gpudss.design.nuisance import Split, nuisance_factors, split
from gpudss.design.scaling import independent, well_scaled
from gpudss.kernels import moderated as kernels
from gpudss.kernels.moderated import Prior, Strata
from gpudss.methods.calibrated.equations import (
    Columns,
    Couples,
    Equations,
    Rows,
    batches,
    first_labelling,
    gathered,
    worth_absorbing,
)
from gpudss.methods.calibrated.precision import sample_precisions

_BATCH_FLOATS = 96  # for each unit, of the sums of labellings that are tested together
_UNFUSED_COLUMNS = 30  # about here a kernel is too long to compile, and each entry of its factor is an array


class WeightedReads(Protocol):
    @property
    def y(self) -> Array:
        """(samples, units) methylated reads."""

    @property
    def m(self) -> Array:
        """(samples, units) reads: 0 where a sample has none."""

    @property
    def load(self) -> Array:
        """Each unit's sum of reads times their squared weights."""

    @property
    def alone(self) -> Array:
        """1 for a site by itself, 1 / sites for a region, and 0 for a window."""

    @property
    def sex_linked(self) -> Array | None:
        """Which units are on chrX or chrY, or None if none is."""


class Response(NamedTuple):
    """All that the test needs of the reads. Relabelling changes none of it."""

    samples: Rows
    weight: Array  # the samples' total, and like the rest (units,)
    level: Array  # the pooled level's distance from 0 or 1
    depth: Array  # the weighted reads, before the samples' precisions
    sampling: Array  # the variance that read sampling alone gives
    stretch: Array  # the factor that undoes the pseudo-counts' pull on a fitted level
    alone: Array
    sex_linked: Array | None


class _Fitting(NamedTuple):
    """The rows of some units: `whole` for every design, and with a grouping those within the groups too."""

    whole: Rows
    within: Rows | None = None
    inflation: Array | None = None


class _System:
    """One design's equations under each labelling."""

    def __init__(self, nuisance: Floats, tested: Floats, sex: int | None, couples: Couples | None, random: bool):
        self._equations = [Equations(nuisance, tested, sex)] if couples is None else []
        for after_samples in () if couples is None else (True, False) if random else (False,):
            rows = (couples.differences(part, after_samples=after_samples) for part in (nuisance, tested))  # type: ignore[union-attr]
            self._equations.append(Equations(next(rows), next(rows), sex))
        self.shapes = tuple(equations.shape for equations in self._equations)
        each, columns = sum(equations.varying for equations in self._equations), len(self.shapes[0].moments)
        shared = sum(equations.shared for equations in self._equations)
        if columns > _UNFUSED_COLUMNS:
            shared, each = shared + 3 * len(self.shapes[0].gram), each + 3 * columns * tested.shape[2]
        self.batch = min(max(_BATCH_FLOATS // max(each, 1), 1 if tested.shape[2] > 4 else 24), len(tested))
        self.width = shared + 2 * each * self.batch

    def strata(
        self, response: Response, fitting: _Fitting, priors: Sequence[Prior], labellings: range = range(1)
    ) -> Strata:
        sums = [
            equations.sums(rows, response.weight, response.sex_linked, labellings)  # type: ignore[arg-type]
            for equations, rows in zip(self._equations, fitting, strict=False)
        ]
        within = sums[1] if len(sums) > 1 else None
        return Strata(sums[0], within, fitting.inflation, list(priors), response.alone, response.sampling)


def _true(strata: Strata) -> Strata:
    return strata._replace(whole=first_labelling(strata.whole), within=strata.within and first_labelling(strata.within))


class _Regression:
    """A split design, with its pairs or batches absorbed, for units that are sex-linked and for those that are not."""

    def __init__(self, design: Design, parts: tuple[Split, Split], untested: np.ndarray, relabelled: Floats) -> None:
        self.random, absorbed = design.grouping is not None, None
        if not self.random:
            absorbed = worth_absorbing(np.hstack(parts[0][:2]), nuisance_factors(design, untested))
        grouping: Grouping | None = design.grouping or absorbed
        self.absorbed, self.couples = absorbed, grouping and Couples(grouping)
        self._columns = [Columns(*parts, absorbed, sex) for sex in (None, design.sex)[: 1 + (design.sex is not None)]]
        self._relabelled = relabelled
        self.true = self._systems(relabelled[:0])
        self.relabelled = self._systems(relabelled) if len(relabelled) else self.true
        rows = 0 if self.couples is None else self.couples.ends.shape[1] + self.random * len(design.samples)
        self.width = (7 + 3 * self.random) * rows + self.relabelled[-1].width + 20

    def _systems(self, relabelled: Floats) -> list[_System]:
        return [_System(c.nuisance, c.tested(relabelled), c.sex, self.couples, self.random) for c in self._columns]

    def columns(self, response: Response | None = None) -> Columns:
        return self._columns[0 if response is None or response.sex_linked is None else -1]

    def system(self, response: Response, *, relabelled: bool = False) -> _System:
        return (self.relabelled if relabelled else self.true)[0 if response.sex_linked is None else -1]

    def fitting(self, response: Response, priors: Sequence[Prior] | None) -> _Fitting:
        """With a grouping and priors, the groups' variance is estimated at each unit. Without priors it is a guess."""
        samples, couples = response.samples, self.couples
        if couples is None:
            return _Fitting(samples)
        ends = couples.with_samples if self.random else couples.ends
        weights, weighted = (gathered(cells, ends) for cells in samples[:2])
        if not self.random:
            group = None if couples.only_pairs else couples.group_weights(samples.weights, ends[0])
            return _Fitting(Rows(*fused(kernels.differences)(Stack(weights), Stack(weighted), group)))
        group, first = couples.group_weights(samples.weights, ends[0]), samples.weights.shape[0]
        within = Rows(
            *fused(kernels.differences)(Stack(weights[:, first:, :]), Stack(weighted[:, first:, :]), group[first:, :])
        )
        is_couple, sizes = (ends[0] != ends[1])[:, None], (response.weight, samples.count, within.count)

        def at(ratio: Array, inflation: Array) -> _Fitting:
            rows = fused(kernels.correlated_rows)(Stack(weights), Stack(weighted), group, is_couple, ratio)
            return _Fitting(Rows(rows[0], rows[1], rows[2], samples.count), within, inflation)

        guess = at(*fused(kernels.first_ratio)(*sizes))
        if priors is None:
            return guess
        residuals = self.residuals(response, guess)
        del guess
        return at(*fused(kernels.fitted_ratio)(residuals, list(priors), response.alone, *sizes))

    def residuals(self, response: Response, fitting: _Fitting) -> list[tuple[Array, Array]]:
        system = self.system(response)
        found = fused(kernels.residuals, shapes=system.shapes)(system.strata(response, fitting, ()))
        return list(zip(found[::2], found[1::2], strict=True))


class Model:
    """A design, ready to be fitted to any units' reads. It has one variance or, with a grouping, two."""

    def __init__(self, design: Design) -> None:
        self.design, self.precisions = design, np.ones(len(design.samples))
        matrix = np.hstack([design.matrix, design.hidden])
        parts = Split(matrix, matrix[:, :0], matrix[:, :0]), Split(matrix[:0], matrix[:0, :0], matrix[:0, :0])
        untested, nothing = np.ones(len(design.columns), bool), np.empty((0, len(matrix), 0))
        self._regression = _Regression(design, parts, untested, nothing)
        self._basis = np.linalg.qr(well_scaled(matrix)[0]).Q if design.on_levels else None
        self.width = 4 * len(matrix) + self._regression.width  # floats for each unit

    @property
    def dfs(self) -> tuple[int, ...]:
        """Each variance's residual degrees of freedom where every sample has reads: within groups, then between."""
        matrix, grouping = np.hstack([self.design.matrix, self.design.hidden]), self.design.grouping
        whole = matrix.shape[0] - matrix.shape[1]
        if grouping is None:
            return (whole,)
        within = len(matrix) - len(grouping.sizes) - int(independent(grouping.deviations(matrix)).sum())
        return within, whole - within

    @property
    def replicated(self) -> tuple[bool, ...]:
        return tuple(df > 0 for df in self.dfs)

    def weighed(self, reads: WeightedReads, share: Floats) -> "Model":
        """The model with each sample's precision, from host reads. `share` is each unit's of an independent window."""
        response, regression, model = self.response(reads), self._regression, copy.copy(self)
        if response.sex_linked is not None and not response.sex_linked.all():
            share = np.where(response.sex_linked, 0.0, share)
        grouping = regression.couples and regression.couples.grouping
        weights, weighted = response.samples[:2]
        found = sample_precisions(weights, weighted, share, regression.columns().nuisance, grouping)
        model.precisions = self.precisions * found
        return model

    def response(self, reads: WeightedReads) -> Response:
        fitted = None
        if self._basis is not None:
            deviations = fused(kernels.deviations)(reads.y, reads.m)
            fitted = beside(self._basis, deviations) @ (beside(self._basis.T, deviations) @ deviations)
        found = fused(kernels.response)(reads.y, reads.m, reads.load, reads.alone, self.precisions[:, None], fitted)
        sex_linked = None if self.design.sex is None else reads.sex_linked
        return Response(Rows(*found[:4]), *found[4:], reads.alone, sex_linked)  # type: ignore[call-arg]

    def residuals(self, response: Response) -> list[tuple[Array, Array]]:
        """Each variance's residual sums and their degrees of freedom."""
        return self._regression.residuals(response, self._regression.fitting(response, None))

    def question(self, hypothesis: Hypothesis, relabellings: Relabellings | None = None) -> "Question":
        return Question(self.design, hypothesis, relabellings)

    @functools.cached_property
    def _unabsorbed(self) -> tuple[_System, Floats]:
        scaled, transform = well_scaled(np.hstack([self.design.matrix, self.design.hidden]))
        couples = self._regression.couples if self._regression.random else None
        system = _System(scaled, np.empty((1, len(scaled), 0)), None, couples, couples is not None)
        return system, transform[: len(self.design.columns)]

    def estimates(self, response: Response, priors: Sequence[Prior], rows: Floats) -> tuple[Sequence[Array], ...]:
        """Each design row's fitted value, then its standard error, then its level; NaN where it cannot be estimated.

        They leave sex out, and hold the hidden factors at 0.
        """
        (system, transform), response = self._unabsorbed, response._replace(sex_linked=None)
        random, rows = self._regression.random, rows @ transform
        fitting = self._regression.fitting(response, priors) if random else _Fitting(response.samples)
        places = tuple(tuple(np.flatnonzero(row).tolist()) for row in rows)
        weights = [Stack(np.append(np.abs(row).max(), row[row != 0])) for row in rows]
        kernel = fused(kernels.estimates, shapes=system.shapes, places=places, on_levels=self.design.on_levels)
        found = kernel(system.strata(response, fitting, priors), weights, response.stretch)
        return found[::3], found[1::3], found[2::3]


class Question:
    """One hypothesis, ready to be asked under the true labels and the relabelled ones."""

    def __init__(self, design: Design, hypothesis: Hypothesis, relabellings: Relabellings | None) -> None:
        self.hypothesis, self.tested, self._on_levels = hypothesis, hypothesis.contrast.shape[1], design.on_levels
        relabelled = relabellings.columns if relabellings else np.empty((0, len(design.samples), self.tested))
        untested = np.asarray(~hypothesis.contrast.any(axis=1))
        self._regression = _Regression(design, split(design, hypothesis), untested, relabelled)
        self.relabellings, self.width = len(relabelled), self._regression.width + 2 * len(hypothesis.labels)
        self._means = None
        if self._regression.absorbed is not None:  # couples hold no sums over samples
            own = self._regression.columns().own
            self._means = Equations(np.hstack([np.ones((len(own), 1)), own]), np.empty((1, len(own), 0)))

    def _true(self, response: Response, priors: Sequence[Prior]) -> tuple[Strata, kernels.Shapes]:
        system = self._regression.system(response)
        return system.strata(response, self._regression.fitting(response, priors), priors), system.shapes

    def columns(self, response: Response, priors: Sequence[Prior], *, df: bool = False) -> dict[str, Array]:
        """The site table's columns, NaN at an untested unit, and if asked for the test's degrees of freedom."""
        (strata, shapes), columns = self._true(response, priors), self._regression.columns(response)
        names = {name: name for name in ("mu1", "mu2", "diff", *["diff.se"] * (self.tested == 1), "stat", "pval")}
        if self.tested > 1:
            names |= {f"mu.{label}": str(k) for k, label in enumerate(self.hypothesis.labels)}
        names |= {name: name for name, wanted in (("slope", self.hypothesis.units), ("df", df)) if wanted}
        centre, means, size, held = None, None, len(shapes[0].moments), columns.own.shape[1]
        if self._means is not None:
            centre = kernels.Centre(self._means.shape, 0, tuple(range(1, held + 1)))
            means = self._means.sums(response.samples, response.weight, None)
        elif columns.intercept is not None:
            centre = kernels.Centre(shapes[0], columns.intercept, tuple(range(size - held, size)))
        settings: dict[str, Any] = {"centre": centre, "on_levels": self._on_levels, "wanted": tuple(names.values())}
        profiles, per_unit = columns.profiles.tolist(), 1 / (self.hypothesis.units or 1)
        found = fused(kernels.table, shapes=shapes, **settings)(strata, means, profiles, response.stretch, per_unit)
        return dict(zip(names, found, strict=True))

    def effect(self, response: Response, priors: Sequence[Prior]) -> tuple[Array, Array]:
        """The (tested, units) effect on the scale of the fit, and its variance: 0 and infinity at an untested unit."""
        strata, shapes = self._true(response, priors)
        variance, *effect = fused(kernels.effect, shapes=shapes)(strata)
        return _stacked(effect), variance

    def scan(
        self, response: Response, priors: Sequence[Prior], *, inflation: Floats | None = None, floor: float = 0.0
    ) -> tuple[Array, Array, Array, Array]:
        """The best labelling's score and its number, then the true labels' `effect` and variance.

        The true labels are number 1, and win a tie. With one tested column the number has the sign of its effect.
        Each labelling's F is divided by its `inflation`, and no standard error counts as less than `floor`.
        """
        system, fitting = self._regression.system(response, relabelled=True), self._regression.fitting(response, priors)
        numbers = np.arange(1.0 + self.relabellings)
        labellings = np.stack([numbers, np.ones(len(numbers)) if inflation is None else 1 / inflation])[:, :, None]
        best = None
        for batch in reversed(list(batches(len(numbers), system.batch))):
            strata, own = system.strata(response, fitting, priors, batch), labellings[:, batch.start : batch.stop]
            best = fused(kernels.strongest, shapes=system.shapes)(strata, best, Stack(own), floor)
        score, winner, variance, *effect = fused(kernels.winner, shapes=system.shapes)(_true(strata), best)
        return score, winner, _stacked(effect), variance

    def ratios(self, response: Response, priors: Sequence[Prior]) -> Array:
        """(labellings, units) F statistics, the true labels' first; 0 where there is no test."""
        system, fitting = self._regression.system(response, relabelled=True), self._regression.fitting(response, priors)
        xp, kernel = namespace(response.weight), fused(kernels.ratios, shapes=system.shapes)
        parts = batches(1 + self.relabellings, system.batch)
        found = [kernel(system.strata(response, fitting, priors, batch)) for batch in parts]
        return xp.concat([part if part.ndim == 2 else part[None, :] for part in found])


def _stacked(rows: Sequence[Array]) -> Array:
    return rows[0][None, :] if len(rows) == 1 else namespace(rows[0]).stack(list(rows))
