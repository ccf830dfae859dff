"""Unrecorded factors that move much of the genome at once, and whether chance explains how they fell."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpudss.checks.excerpt import ENOUGH, Floats, Mask
from gpudss.methods.calibrated.prior import f_quantile
from gpudss.methods.calibrated.projection import Parts, Projection
from gpudss.stats.pooled import ratio

_LEAST_DF, MOST_FACTORS, _LEAST_WINDOWS = 4, 10, 200
_STRONG = 1.1  # times the power that noise alone would give a factor
_BEYOND_CHANCE = 0.001
_LARGE = 0.04  # the root mean square difference in level that makes a shift a large one
_TUKEY, _MAD, _ROUNDS = 4.685, 0.6745, 20
# Most windows of a genome that differs throughout have twice the difference that chance gives, and this much in level.
_GENOME_WIDE, _SLIGHT = 2.0, 0.005
_GENOME_WIDE_ALONE = 1.1  # a sample that is a group by itself has no replicate to show that it is noisy
_LET_IN, _MOST_UNEQUAL = (0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, MOST_FACTORS), 30
_KNOTS = np.linspace(0, 1, 6)


@dataclass(frozen=True, eq=False)
class Shift:
    """How the windows' effects follow from their levels and the factors, where the whole genome differs."""

    model: Projection
    directions: Floats  # (samples, factors)
    floor: float
    coefficients: Floats
    limit: float  # the departure from the trend past which a window is no part of it

    def beyond(self, level: Floats, weight: Floats) -> Mask:
        """Which regions, of (samples, regions), differ by more than the shift explains."""
        parts = self.model.part(level, weight, self.floor)
        left = parts.effect - self.coefficients @ _trend_terms(parts, self.directions)
        return (np.linalg.norm(left, axis=0) > self.limit) & ((left * parts.effect).sum(0) > 0)


def _trend_terms(parts: Parts, directions: Floats) -> Floats:
    tents = np.maximum(1 - np.abs(parts.mean - _KNOTS[:, None]) / _KNOTS[1], 0)
    return np.vstack([directions.T @ parts.residual, tents / parts.scale])


class Factors(NamedTuple):
    scores: Floats  # (samples, factors), with mean 0 and variance 1, the strongest first
    shares: Floats  # of the variance that the design leaves
    real: Mask  # part of the tested difference
    adjusted: Mask
    throughout: bool  # whether much of the genome differs, by more than chance explains
    shift: Shift | None


def find_factors(level: Floats, weight: Floats, model: Projection, count: int | None = None) -> Factors | None:
    """The strong factors of (samples, windows), or the first `count`. None where there are too few windows to tell."""
    present = (weight >= ENOUGH).sum(0)
    if not present.any() or model.df < 1 or not model.columns:
        return None
    # The spare degrees of freedom are those of the usual window, whose samples may not all have reads.
    usual = int(np.median(present[present > 0]))
    used, spare = present >= min(0.9 * len(level), usual), model.df - len(level) + usual
    if used.sum() < _LEAST_WINDOWS:
        return None
    level, weight, plain = level[:, used], weight[:, used], model
    model, strong = _equalised(level, weight, model, spare)
    parts = model.part(level, weight)
    powers, directions = _components(parts.residual, model.df)
    count = min(strong if count is None else count, max(len(powers) - 1, 0))
    directions, power = directions[:, :count], powers[:count]
    loadings = directions.T @ parts.residual
    # A factor is more methylation on the whole, so that its sign is the same in any order of the samples.
    signs = np.where(loadings.sum(1) < 0, -1, 1)
    directions, loadings = directions * signs, loadings * signs[:, None]
    imbalance, _ = _robust_fit(parts.effect, loadings)
    scores, uneven = directions / model.gain, model.tested @ imbalance / model.gain
    # Noise in the loadings pulls the imbalance towards 0. That suits a covariate, but would hide a large difference.
    reliability = np.maximum(1 - ratio(np.median(powers[count:]) if count else 0.0, power), 1 / 3)
    strength = np.sqrt(np.square(loadings * parts.slope).mean(1))
    real, large = _verdicts(plain, scores + uneven, scores + uneven / reliability, strength)
    # Beside a large real difference, the other factors' imbalance cannot be told from parts of it.
    adjusted = ~real & ~large.any()
    throughout = bool(real.any()) or _differs_throughout(parts, directions, imbalance, model)
    shift = None
    if throughout or model.tests_one_sample:
        floor = float(np.median(parts.scale**2 - parts.variance))
        shift = Shift(model, directions, floor, *_robust_fit(parts.effect, _trend_terms(parts, directions)))
    scores += uneven
    scores = ratio(scores - scores.mean(0), scores.std(0))
    return Factors(scores, ratio(power, powers.sum()), real, adjusted, throughout, shift)


def _verdicts(model: Projection, scores: Floats, corrected: Floats, strength: Floats) -> tuple[Mask, Mask]:
    """Which factors are part of the tested difference, and which are a large part.

    `strength` is the root mean square change in level for a unit of score. Each factor is judged twice, since a few odd
    samples must not hide the others' difference.
    """
    real, large = np.zeros((2, len(strength)), bool)
    for given, whole in (scores, corrected), (model.without_outliers(scores), model.without_outliers(corrected)):
        size = strength * np.ptp(model.tested @ (model.tested.T @ given), axis=0)
        large |= (size >= _LARGE) & (model.odds(whole) >= 1)
        real |= model.odds(given) * model.df / model.columns > f_quantile(model.columns, model.df, 1 - _BEYOND_CHANCE)
    return real | large, large


def _equalised(level: Floats, weight: Floats, model: Projection, spare: int) -> tuple[Projection, int]:
    """The model under which the samples are equally noisy, beside the strong factors; and how many those are.

    A factor is what samples share. Otherwise the noise of a variable group would pass for factors, and adjusting for
    them would leave only the quiet group to show the variance. So at first all of a sample's variance counts as its own
    noise, and factors are let in one after another.
    """
    worth = np.maximum(ratio(weight.sum(1), (weight > 0).sum(1)), 1e-3)
    least, most, model = worth / _MOST_UNEQUAL, worth * _MOST_UNEQUAL, model.weighed(worth)
    residual, count = model.part(level, weight).residual, 0
    if len(residual) < residual.shape[1]:  # the same products of samples, from fewer columns
        powers, directions = _components(residual, model.df)
        residual = directions * np.sqrt(powers)
    for allowed in _LET_IN:
        own = np.square(residual).sum(1)
        if allowed:
            powers, directions = _components(residual, model.df)
            if not (count := min(_strong(powers, level.shape[1], model.df, spare), allowed)):
                break
            own -= np.square(directions[:, :count]) @ (powers[:count] - powers[count:].mean())
        expected = 1 - np.square(model.whole).sum(1)
        worth = np.clip(worth * (expected + 0.01) / (ratio(own * model.df, own.sum()) + 0.01), least, most)
        model, before = model.weighed(worth), model
        residual = model.residual(residual * (model.gain / before.gain))
    return model, count


def _components(residual: Floats, df: int) -> tuple[Floats, Floats]:
    """Squared singular values, from the largest and without the zeros, and their left vectors."""
    tall = residual.shape[0] > residual.shape[1]
    powers, vectors = np.linalg.eigh(residual.T @ residual if tall else residual @ residual.T)
    rank = min(df, int((powers > 1e-9 * powers.max(initial=0)).sum()))
    powers, vectors = powers[::-1][:rank], vectors[:, ::-1][:, :rank]
    return powers, residual @ vectors / np.sqrt(powers) if tall else vectors


def _strong(powers: Floats, windows: int, df: int, spare: int) -> int:
    """Up to the last factor that stands above the later ones by more than the edge of pure noise does."""
    if spare < _LEAST_DF:
        return 0
    edge = _STRONG * (1 + np.sqrt(2 * df / windows)) ** 2  # neighbouring windows are not independent
    candidates = range(min(spare // 2, len(powers) // 2, MOST_FACTORS))
    return max((k + 1 for k in candidates if powers[k] > edge * powers[k + 1 :].sum() / (df - k - 1)), default=0)


def _robust_fit(effect: Floats, terms: Floats) -> tuple[Floats, float]:
    """Coefficients by Tukey's biweight, so that true regions do not count, and the departure whose weight is 0."""
    coefficients: Any = np.zeros((len(effect), 0))
    weights, limit = np.ones(effect.shape[1]), 0.0
    for _ in range(_ROUNDS if len(terms) else 0):
        weighted = terms * weights
        coefficients = np.linalg.lstsq(weighted @ terms.T, weighted @ effect.T, rcond=1e-10)[0].T
        left = np.linalg.norm(effect - coefficients @ terms, axis=0)
        limit = max(_TUKEY * float(np.median(left)) / _MAD, 1e-12)
        weights = np.maximum(1 - (left / limit) ** 2, 0) ** 2
    return coefficients, limit


def _differs_throughout(parts: Parts, directions: Floats, imbalance: Floats, model: Projection) -> bool:
    """Whether even the median window differs by far more than chance, once some factors are adjusted for."""
    loadings, tested, df = directions.T @ parts.residual, len(parts.effect), model.df - directions.shape[1]
    left = parts.effect - imbalance @ loadings
    spread = np.ptp(model.tested @ left / model.gain, axis=0) * parts.slope
    effect = np.square(left).mean(0) / (1 + np.square(imbalance).sum() / tested)
    variance = np.square(parts.residual - directions @ loadings).sum(0) / df
    times = _GENOME_WIDE_ALONE if model.tests_one_sample else _GENOME_WIDE
    beyond_chance = effect > times**2 * f_quantile(tested, df, 0.5) * variance
    return bool(beyond_chance.mean() > 0.5 + 1 / np.sqrt(len(effect)) and np.median(spread) >= _SLIGHT)
