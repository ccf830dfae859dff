"""The one test that sites, windows and regions all take: a weighted fit, with its variance moderated by a prior."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Stack
from gpudss.design.model import Design, Floats, Hypothesis, Relabellings
from gpudss.design.nuisance import Split, split
from gpudss.design.scaling import independent, well_scaled
from gpudss.kernels import moderated as kernels
from gpudss.kernels import response as responses
from gpudss.kernels.moderated import Prior, Strata
from gpudss.methods.calibrated.equations import Equations, Observations, first_labelling
from gpudss.methods.calibrated.precision import sample_precisions
from gpudss.methods.calibrated.regression import Fitted, Regression, Response, System

__all__ = ["Contrast", "Model", "Response"]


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


class Model:
    """A design, ready to be fitted to any units' reads. It has one variance or, with a grouping, two."""

    def __init__(self, design: Design) -> None:
        self.design, self.precisions = design, np.ones(len(design.samples))
        matrix = np.hstack([design.matrix, design.hidden])
        parts = Split(matrix, matrix[:, :0], matrix[:, :0]), Split(matrix[:0], matrix[:0, :0], matrix[:0, :0])
        untested, nothing = np.ones(len(design.columns), bool), np.empty((0, len(matrix), 0))
        self._regression = Regression(design, parts, untested, nothing)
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
        (weights, weighted), columns = response.samples[:2], regression.columns
        found = sample_precisions(
            weights, weighted, share, np.hstack([columns.free, columns.held]), regression.grouping, self.design.hidden
        )
        model.precisions = self.precisions * found
        return model

    def response(self, reads: WeightedReads) -> Response:
        fitted = None
        if self._basis is not None:
            deviations = fused(responses.deviations)(reads.y, reads.m)
            fitted = beside(self._basis, deviations) @ (beside(self._basis.T, deviations) @ deviations)
        found = fused(responses.response)(reads.y, reads.m, reads.load, reads.alone, self.precisions[:, None], fitted)
        sex_linked = None if self.design.sex is None else reads.sex_linked
        return Response(Observations(*found[:4]), *found[4:], reads.alone, sex_linked)  # type: ignore[call-arg]

    def residuals(self, response: Response) -> list[tuple[Array, Array]]:
        """Each variance's residual sums and their degrees of freedom."""
        return self._regression.residuals(response, self._regression.rows(response, None))

    def question(self, hypothesis: Hypothesis, relabellings: Relabellings | None = None) -> "Contrast":
        return Contrast(self.design, hypothesis, relabellings)

    @functools.cached_property
    def _unabsorbed(self) -> tuple[System, Floats]:
        scaled, transform = well_scaled(np.hstack([self.design.matrix, self.design.hidden]))
        return self._regression.unabsorbed(scaled), transform[: len(self.design.columns)]

    def estimates(self, response: Response, priors: Sequence[Prior], rows: Floats) -> tuple[Sequence[Array], ...]:
        """Each design row's fitted value, then its standard error, then its level; NaN where it cannot be estimated.

        They leave sex out, and hold the hidden factors at 0.
        """
        (system, transform), response = self._unabsorbed, response._replace(sex_linked=None)
        rows, regression = rows @ transform, self._regression
        fitted = Fitted(response.samples) if regression.absorbed else regression.rows(response, priors)
        places = tuple(tuple((system.shapes[0].random + np.flatnonzero(row)).tolist()) for row in rows)
        weights = [Stack(np.append(np.abs(row).max(), row[row != 0])) for row in rows]
        kernel = fused(kernels.estimates, shapes=system.shapes, places=places, on_levels=self.design.on_levels)
        found = kernel(system.strata(response, fitted, priors), weights, response.stretch)
        return found[::3], found[1::3], found[2::3]


class Contrast:
    """One hypothesis, ready to be asked under the true labels and the relabelled ones."""

    def __init__(self, design: Design, hypothesis: Hypothesis, relabellings: Relabellings | None) -> None:
        self.hypothesis, self.tested, self._on_levels = hypothesis, hypothesis.contrast.shape[1], design.on_levels
        relabelled = relabellings.columns if relabellings else np.empty((0, len(design.samples), self.tested))
        untested = np.asarray(~hypothesis.contrast.any(axis=1))
        self._regression = Regression(design, split(design, hypothesis), untested, relabelled)
        self.relabellings, self._errors = len(relabelled), self._regression.columns.errors(relabelled)
        self.width = self._regression.width + (2 + self.tested) * len(hypothesis.labels)
        own = self._regression.columns.own
        among = np.isin(np.arange(len(own)), hypothesis.among or range(len(own)))
        self._means = Equations(np.column_stack([among, own]), np.empty((1, len(own), 0)))

    def _true(self, response: Response, priors: Sequence[Prior]) -> tuple[Strata, kernels.Shapes]:
        system = self._regression.system(response)
        return system.strata(response, self._regression.rows(response, priors), priors), system.shapes

    def columns(self, response: Response, priors: Sequence[Prior], *, df: bool = False) -> dict[str, Array]:
        """The site table's columns, NaN at an untested unit, and if asked for the test's degrees of freedom."""
        (strata, shapes), columns = self._true(response, priors), self._regression.columns
        names = {name: name for name in ("mu1", "mu2", "diff", *["diff.se"] * (self.tested == 1), "stat", "pval")}
        if self.tested > 1:
            names |= {f"mu.{label}": str(k) for k, label in enumerate(self.hypothesis.labels)}
        names |= {name: name for name, wanted in (("slope", self.hypothesis.units), ("df", df)) if wanted}
        centre, means, size, held = None, None, len(shapes[0].moments), columns.own.shape[1]
        if (
            columns.intercept is not None
            and self._regression.system(response).sums_samples
            and not self.hypothesis.among
        ):
            centre = kernels.Centre(shapes[0], columns.intercept, tuple(range(size - held, size)))
        elif columns.centred:
            centre = kernels.Centre(self._means.shape, 0, tuple(range(1, held + 1)))
            means = self._means.sums(response.samples, response.weight, None)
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
    ) -> tuple[Array, Array, Array]:
        """The best labelling's score, its number, and how many relabellings are about as strong.

        The true labels are number 1, and win a tie. With one tested column the number has the sign of its effect.
        Each labelling's F is divided by its `inflation`, and no standard error counts as less than `floor`. A
        relabelling's floor is in proportion to its own error, so that the floor favours no labelling.
        """
        system, fitted = self._regression.system(response, relabelled=True), self._regression.rows(response, priors)
        numbers = np.arange(1.0 + self.relabellings)
        factors = np.ones(len(numbers)) if inflation is None else 1 / inflation
        labellings = np.stack([numbers, factors, floor * self._errors])[:, :, None]
        best = None
        for batch in reversed(system.batches):
            strata, own = system.strata(response, fitted, priors, batch), labellings[:, batch.start : batch.stop]
            best = fused(kernels.strongest, shapes=system.shapes)(strata, best, Stack(own))
        score, winner, crowd = fused(kernels.winner, shapes=system.shapes)(_true(strata), *best or ())
        return score, winner, crowd

    def ratios(self, response: Response, priors: Sequence[Prior]) -> Array:
        """(labellings, units) F statistics, the true labels' first; 0 where there is no test."""
        system, fitted = self._regression.system(response, relabelled=True), self._regression.rows(response, priors)
        xp, kernel = namespace(response.weight), fused(kernels.ratios, shapes=system.shapes)
        found = [kernel(system.strata(response, fitted, priors, batch)) for batch in system.batches]
        return xp.concat([part if part.ndim == 2 else part[None, :] for part in found])


def _true(strata: Strata) -> Strata:
    return strata._replace(whole=first_labelling(strata.whole), within=strata.within and first_labelling(strata.within))


def _stacked(rows: Sequence[Array]) -> Array:
    return rows[0][None, :] if len(rows) == 1 else namespace(rows[0]).stack(list(rows))
