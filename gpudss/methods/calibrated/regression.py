"""A design's regression at any units: its columns, its rows, and the sums that the kernels take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Stack
from gpudss.design.model import Design, Floats, Grouping
from gpudss.design.nuisance import Split, nuisance_factors
from gpudss.design.scaling import independent, is_indicator, spans, well_scaled, without
from gpudss.kernels import moderated as kernels
from gpudss.kernels import response as responses
from gpudss.kernels.moderated import Prior, Strata
from gpudss.methods.calibrated.couples import Couples, gathered, has_few_couples, worth_absorbing
from gpudss.methods.calibrated.equations import Equations, Observations

_BATCH = 24  # labellings that are tested together, unless each has many sums
_BATCH_FLOATS = 4_000


class Response(NamedTuple):
    """All that the test needs of the reads. Relabelling changes none of it."""

    samples: Observations
    weight: Array  # the samples' total, and like the rest (units,)
    level: Array  # the pooled level's distance from 0 or 1
    depth: Array  # the weighted reads, before the samples' precisions
    sampling: Array  # the variance that read sampling alone gives
    stretch: Array  # the factor that undoes the pseudo-counts' pull on a fitted level
    alone: Array
    sex_linked: Array | None


class Fitted(NamedTuple):
    """The rows of some units. The last three belong to a design with a grouping."""

    whole: Observations
    within: Observations | None = None  # None where the groups are columns, so that both fits have the same rows
    ratio: Array | None = None  # the groups' variance, in variances of a unit weight
    inflation: Array | None = None


class DesignColumns:
    """A well-conditioned form of a split design: `free` nuisance, then `own`, the held and the tested columns.

    One tested column is scaled so that its coefficient is the difference between the two profiles.
    """

    def __init__(self, design: Split, profiles: Split, absorbed: Grouping | None, hidden: int) -> None:
        (samples, size), self._absorbed = design.tested.shape, absorbed
        # With no intercept, a fit cannot be reached from the mean sample, and every column is held.
        self.centred = spans(np.hstack(design[:2]), np.ones((samples, 1)))
        ones = np.ones((samples, int(self.centred)))
        nuisance = np.hstack([ones, design.free, design.held])
        first = (1 + design.free.shape[1]) * self.centred
        kept = independent(nuisance if absorbed is None else absorbed.deviations(nuisance))
        kept[0:1] |= self.centred
        free = well_scaled(nuisance[:, :first][:, kept[:first]])[0]
        self.intercept = int((free == 1).all(axis=0).argmax()) if self.centred and absorbed is None else None
        self.free = free if absorbed is None else free[:, (free != 1).any(axis=0)]

        self.hidden = int(kept[first - hidden : first].sum()) * self.centred  # the last of the free columns
        held = first + np.flatnonzero(kept[first:])
        own = np.hstack([nuisance[:, held], design.tested])
        shown = np.hstack([np.hstack([profiles.free, profiles.held])[:, held - ones.shape[1]], profiles.tested])
        origin = (own.max(axis=0) + own.min(axis=0)) / 2 * self.centred
        own, shown = own - origin, shown - origin
        if is_indicator(own / (reach := np.abs(own).max(axis=0))).all():
            transform = np.diag(0.5 / reach)
        else:  # each column is made orthogonal to those before it, which leaves the tested coefficients' span as it is
            triangle = np.linalg.qr(np.hstack([ones, own])).R[ones.shape[1] :, ones.shape[1] :]
            transform = np.linalg.inv(triangle) * np.sign(np.diag(triangle)) * np.sqrt(samples) / 2
        if size == 1:
            transform[:, -1] /= transform[-1, -1] * (shown[0, -1] - shown[1, -1])
        self.own, self.profiles = own @ transform, shown @ transform
        self.held, self._true = np.hsplit(self.own, [len(held)])
        self._given, self._to_tested = design.tested, transform[len(held) :, len(held) :]

    def tested(self, relabelled: Floats) -> Floats:
        """(labellings, samples, tested): the true columns, then the relabelled ones."""
        return np.concatenate([self._true[None], self._true + (relabelled - self._given) @ self._to_tested])

    def errors(self, relabelled: Floats) -> Floats:
        """Each labelling's standard error at equal weights, over that of the true labels.

        They differ where nuisance follows the true labels, as the other cell types' effects do.
        """
        tested, nuisance = self.tested(relabelled), np.hstack([self.free, self.held])
        if self._absorbed is not None:
            nuisance = np.hstack([self._absorbed.members, nuisance])
        sizes = np.linalg.norm(without(np.linalg.qr(nuisance).Q, tested), axis=(1, 2))
        return np.asarray(sizes[0] / sizes)


class System:
    """One design's equations under each labelling.

    Pairs and small groups are fitted through `couples`. A random `grouping` that has none gets a column for each group.
    """

    def __init__(
        self, free: Floats, held: Floats, tested: Floats, sex: Floats | None, couples: Couples | None,
        grouping: Grouping | None, hidden: int = 0,
    ) -> None:  # fmt: skip
        groups = free[:, :0] if grouping is None or couples is not None else grouping.members
        free = np.hstack([groups, free])
        nuisance = np.hstack([free, *([] if sex is None else [sex[:, None]]), held])
        parts = [(nuisance, tested)]
        if couples is not None:
            parts = [
                (couples.differences(nuisance, after_samples=both), couples.differences(tested, after_samples=both))
                for both in ((False,) if grouping is None else (True, False))
            ]
        sexed, removable = None if sex is None else free.shape[1], 0 if groups.size else free.shape[1] - hidden
        self._equations = [Equations(*part, sex=sexed, removable=removable) for part in parts]
        self.shapes = tuple(equations.shape for equations in self._equations)
        if grouping is None:
            stop = free.shape[1] - self._equations[0].removed
            self.shapes = (self.shapes[0]._replace(hidden=range(stop - hidden, stop)),)
        if groups.size:
            self.shapes = self.shapes[0]._replace(random=groups.shape[1]), self.shapes[0]
        # Whether the first sums are over the samples, with the free columns where they were given.
        self.sums_samples = grouping is couples is None and not self._equations[0].removed
        shared, each = np.sum([equations.width for equations in self._equations], axis=0).tolist()
        size = min(max(_BATCH_FLOATS // max(each, 1), 1), _BATCH, len(tested))
        self.batches = [range(first, min(first + size, len(tested))) for first in range(0, len(tested), size)]
        self.width = shared + 2 * each * size

    def strata(self, response: Response, rows: Fitted, priors: Sequence[Prior], batch: range = range(1)) -> Strata:
        sums = [
            equations.sums(part, response.weight, response.sex_linked, batch)
            for equations, part in zip(self._equations, (rows.whole, rows.within), strict=False)
            if part is not None
        ]
        within = None if rows.ratio is None else sums[-1]
        return Strata(sums[0], within, rows.ratio, rows.inflation, list(priors), response.alone, response.sampling)


class Regression:
    """A split design with its pairs or batches absorbed. Its systems leave sex out, and then allow for it."""

    def __init__(
        self, design: Design, parts: tuple[Split, Split], untested: NDArray[np.bool_], relabelled: Floats
    ) -> None:
        self._grouping, self.absorbed = design.grouping, None
        if design.grouping is None:
            self.absorbed = worth_absorbing(np.hstack(parts[0][:2]), nuisance_factors(design, untested))
        self.grouping = design.grouping or self.absorbed
        self._couples = Couples(self.grouping) if self.grouping and has_few_couples(self.grouping) else None
        self.columns = columns = DesignColumns(*parts, self.absorbed, design.hidden.shape[1])

        def systems(relabelled: Floats) -> list[System]:
            own, sexes = (columns.free, columns.held, columns.tested(relabelled)), (None, design.sex)
            rest = self._couples, design.grouping, columns.hidden
            return [System(*own, sex, *rest) for sex in sexes[: 1 + (design.sex is not None)]]

        self._true = systems(relabelled[:0])
        self._relabelled = systems(relabelled) if len(relabelled) else self._true
        rows = 0 if self._couples is None else self._couples.ends.shape[1]
        rows = 7 * rows if design.grouping is None else 10 * (rows + len(design.samples))
        self.width = rows + self._relabelled[-1].width + 20

    def system(self, response: Response, *, relabelled: bool = False) -> System:
        return (self._relabelled if relabelled else self._true)[0 if response.sex_linked is None else -1]

    def unabsorbed(self, columns: Floats) -> System:
        """The system in which each of the columns keeps its coefficient."""
        couples = None if self.absorbed else self._couples
        return System(columns[:, :0], columns, np.empty((1, len(columns), 0)), None, couples, self._grouping)

    def rows(self, response: Response, priors: Sequence[Prior] | None) -> Fitted:
        """With a grouping and priors, the groups' variance is estimated at each unit. Without priors it is a guess."""
        samples, couples = response.samples, self._couples
        if self._grouping is not None:
            return self._grouped(response, self._grouping, priors)
        if couples is None:
            return Fitted(samples)
        group = None if couples.only_pairs else couples.group_weights(samples.weights, couples.ends[0])
        ends = (Stack(gathered(cells, couples.ends)) for cells in samples[:2])
        return Fitted(Observations(*fused(responses.differences)(*ends, group)))

    def _grouped(self, response: Response, grouping: Grouping, priors: Sequence[Prior] | None) -> Fitted:
        samples, couples, within = response.samples, self._couples, None
        if couples is None:
            groups = beside(grouping.members.T, samples.weights) @ samples.weights
            repeats = fused(responses.repeats)(groups, samples.count)
        else:
            ends, first = couples.with_samples, len(grouping.codes)
            cells, group = (
                [gathered(part, ends) for part in samples[:2]],
                couples.group_weights(samples.weights, ends[0]),
            )
            within = Observations(
                *fused(responses.differences)(*(Stack(part[:, first:, :]) for part in cells), group[first:, :])
            )
            repeats = within.count

        def at(ratio: Array, inflation: Array) -> Fitted:
            if couples is None:
                return Fitted(samples, None, ratio, inflation)
            rows = fused(responses.correlated_rows)(*map(Stack, cells), group, (ends[0] != ends[1])[:, None], ratio)
            return Fitted(Observations(rows[0], rows[1], rows[2], samples.count), within, ratio, inflation)

        sizes = response.weight, samples.count, repeats
        guess = at(*fused(kernels.first_ratio)(*sizes))
        if priors is None:
            return guess
        residuals = self.residuals(response, guess)
        del guess
        return at(*fused(kernels.fitted_ratio)(residuals, list(priors), response.alone, *sizes))

    def residuals(self, response: Response, rows: Fitted) -> list[tuple[Array, Array]]:
        system = self.system(response)
        found = fused(kernels.residuals, shapes=system.shapes)(system.strata(response, rows, ()))
        return list(zip(found[::2], found[1::2], strict=True))
