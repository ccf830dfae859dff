"""The calibrated test of any units: from normal equations to moderated scores and effects."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip, sine, two_sided_p, with_sign
from gpudss.kernels.estimable import LeastSquares, NormalSums, Shape, entries
from gpudss.kernels.linear import Sparse
from gpudss.kernels.scores import KNOWN_VARIANCE, normal_score

MOST_INFLATION = 1e4
# A labelling's strength, from 0 to 1, and its number and sign share one float, so one maximum finds all three.
_STEPS, _PLACES = 2.0**40, 4096.0
_HALF_STRENGTH = 100.0  # the chi-square whose strength is one half

Prior = tuple[Value, Value]  # a variance's scale and degrees of freedom


class Strata(NamedTuple):
    """What a test takes. `within`, `ratio` and `inflation` belong to a design with a grouping."""

    whole: NormalSums
    within: NormalSums | None
    ratio: Value | None  # the groups' variance, in variances of a unit weight
    inflation: Value | None  # how many times a group's mean is more variable than its samples' scatter implies
    priors: Sequence[Prior]
    alone: Value
    sampling: Value


Shapes = tuple[Shape, ...]  # of `whole`, then of `within`


def first_ratio(xp: Ops, weight: Value, samples: Value, repeats: Value) -> tuple[Value, Value]:
    """The ratio at which groups vary as much as an average sample does, and its inflation."""
    return samples / xp.maximum(weight, 1e-9), 1.0 + samples / xp.maximum(samples - repeats, 1.0)


def fitted_ratio(
    xp: Ops, residuals: Sequence[tuple[Value, Value]], priors: Sequence[Prior], alone: Value, weight: Value,
    samples: Value, repeats: Value,
) -> tuple[Value, Value]:  # fmt: skip
    """The ratio that the two moderated variances show, and its inflation."""
    within, between = (_moderated(xp, *pair, prior, alone)[0] for pair, prior in zip(residuals, priors, strict=True))
    inflation = clip(xp, between / within, 1.0, MOST_INFLATION)
    return (inflation - 1.0) * (samples - repeats) / xp.maximum(weight, 1e-9), inflation


def _moderated(xp: Ops, residual: Value, df: Value, prior: Prior, alone: Value) -> tuple[Value, Value]:
    """At a single site, replicates often agree by all being 0 or 1, which is no sign of a small variance."""
    scale, prior_df = prior
    df = df + prior_df
    return xp.maximum((scale * prior_df + residual) * (1.0 / df), xp.maximum(scale * alone, 1e-12)), df


def _fits(xp: Ops, strata: Strata, shapes: Shapes) -> list[LeastSquares]:
    return [LeastSquares(xp, sums, shape, strata.ratio) for sums, shape in zip(strata[:2], shapes, strict=False)]


def _residuals(xp: Ops, fits: Sequence[LeastSquares], inflation: Value) -> list[tuple[Value, Value]]:
    if len(fits) == 1:
        return [(fits[0].residual, fits[0].df)]
    whole, within = fits
    between = xp.maximum(whole.residual - within.residual, 0.0) * inflation
    return [(within.residual, within.df), (between, xp.maximum(whole.df - within.df, 0.0))]


def residuals(xp: Ops, strata: Strata, *, shapes: Shapes) -> tuple[Value, ...]:
    """Each variance's residual sum and degrees of freedom."""
    return tuple(value for pair in _residuals(xp, _fits(xp, strata, shapes), strata.inflation) for value in pair)


def _variance(xp: Ops, strata: Strata, fits: Sequence[LeastSquares]) -> tuple[Value, Value, Value]:
    """The moderated variance of a unit weight, its degrees of freedom, and what read sampling alone would make it.

    With a grouping, each stratum counts by its share of the information, and the degrees are Satterthwaite's.
    """
    pairs = zip(_residuals(xp, fits, strata.inflation), strata.priors, strict=True)
    moderated = [_moderated(xp, *pair, prior, strata.alone) for pair, prior in pairs]
    if len(fits) == 1:
        return *moderated[0], strata.sampling
    (within, within_df), (between, between_df) = moderated
    shares = [b / xp.maximum(a, 1e-300) for a, b in zip(fits[0].information, fits[1].information, strict=True)]
    share = xp.minimum(sum(shares) / xp.maximum(fits[0].tested, 1.0), 1.0) if shares else 0.5
    rest = (1.0 - share) / strata.inflation
    within, between = share * within, rest * between
    variance = within + between
    df = variance * variance / (within * within / within_df + between * between / between_df)
    return variance, df, (share + rest) * strata.sampling


def _floored(xp: Ops, strata: Strata, fits: Sequence[LeastSquares]) -> Value:
    variance, _, sampling = _variance(xp, strata, fits)
    return xp.maximum(variance, sampling)


def _score(xp: Ops, fit: LeastSquares, chi2: Value, df: Value) -> Value:
    most = len(fit.columns)
    return normal_score(xp, chi2, 1.0 if most == 1 else xp.maximum(fit.tested, 1.0), df, most)


def _chi2(xp: Ops, strata: Strata, fits: Sequence[LeastSquares], floor: Value) -> Value:
    """What labellings compete by. No variance is under that of read sampling, and no error under `floor`."""
    fit, variance = fits[0], _floored(xp, strata, fits)
    return fit.wald / (variance + floor * floor / len(fit.columns) * sum(fit.information))


def ratios(xp: Ops, strata: Strata, *, shapes: Shapes) -> Value:
    fits = _fits(xp, strata, shapes)
    return _chi2(xp, strata, fits, 0.0) / xp.maximum(fits[0].tested, 1.0)


def strongest(
    xp: Ops, strata: Strata, best: Sequence[Value] | None, labellings: Sequence[Value], *, shapes: Shapes
) -> tuple[Value, Value]:
    """The key of the strongest labelling so far, and the sum of the relabellings' `_power`.

    `labellings` holds their numbers, the factors on their chi2, and their least standard errors.
    """
    fits, (number, factor, floor) = _fits(xp, strata, shapes), labellings
    chi2 = _chi2(xp, strata, fits, floor) * factor
    # The true labels, number 0, win a tie.
    strength = xp.floor(chi2 / (chi2 + _HALF_STRENGTH) * (_STEPS - 1024.0)) + xp.where(number > 0.0, 0.0, 64.0)
    key = xp.greatest(strength * _PLACES + 2.0 * number + xp.where(fits[0].direction < 0.0, 1.0, 0.0))
    power = xp.total(xp.where(number > 0.0, _power(chi2), 0.0))
    return (key, power) if best is None else (xp.maximum(key, best[0]), power + best[1])


def _power(chi2: Value) -> Value:
    """So steep that a sum of these, over the largest, counts the labellings that are about as strong."""
    for _ in range(3):
        chi2 = chi2 * chi2
    return chi2


def winner(xp: Ops, strata: Strata, key: Value, power: Value, *, shapes: Shapes) -> tuple[Value, ...]:
    """The strongest labelling's score, its number from 1, signed, and how many relabellings are about as strong."""
    fits = _fits(xp, strata, shapes)
    fit, (_, df, _) = fits[0], _variance(xp, strata, fits)
    strength = xp.floor(key * (1.0 / _PLACES))
    place = key - strength * _PLACES
    number = xp.floor(0.5 * place)
    strength = strength - xp.where(number > 0.0, 0.0, 64.0)
    chi2 = _HALF_STRENGTH * strength / (_STEPS - 1024.0 - strength)
    score = _score(xp, fit, chi2, df)
    signed = xp.where(place > 2.0 * number, -1.0 - number, 1.0 + number) if len(fit.columns) == 1 else 1.0 + number
    return xp.where(fit.tested > 0.0, score, 0.0), signed, power / (_power(chi2) + 1e-30)


def effect(xp: Ops, strata: Strata, *, shapes: Shapes) -> tuple[Value, ...]:
    """The mean variance of the tested coefficients, which is infinite at an untested unit, then each coefficient."""
    fits = _fits(xp, strata, shapes)
    return _effect(xp, fits[0], _floored(xp, strata, fits))


def _effect(xp: Ops, fit: LeastSquares, variance: Value) -> tuple[Value, ...]:
    vectors = [fit.vector({k: 1.0}) for k in fit.columns]
    spread = sum(fit.covariance(vector, vector) for vector in vectors) / len(vectors)
    return xp.where(fit.tested > 0.0, variance * spread, math.inf), *map(fit.value, vectors)


class Centre(NamedTuple):
    """Where the sums over samples are: of the intercept, and of the columns that profiles hold."""

    shape: Shape
    intercept: int
    columns: tuple[int, ...]


def table(
    xp: Ops, strata: Strata, means: NormalSums | None, profiles: Sequence[Sequence[Value]], stretch: Value,
    per_unit: Value, *, shapes: Shapes, centre: Centre | None, on_levels: bool, wanted: tuple[str, ...],
) -> tuple[Value, ...]:  # fmt: skip
    """The `wanted` columns of the site table, NaN at an untested unit. A profile gives values to the last columns.

    Its fit is reached from the unit's own mean sample, so that it needs no coefficient of a batch or a pair.
    """
    fits = _fits(xp, strata, shapes)
    fit, (variance, df, sampling) = fits[0], _variance(xp, strata, fits)
    held = range(fit.columns.stop - len(profiles[0]), fit.columns.stop)
    base, uncertainty, origin = 0.0, 0.0, [0.0] * len(held)
    if centre is not None:
        (gram, moments), one = entries(means or strata.whole, centre.shape), centre.intercept
        uncertainty = 1.0 / xp.maximum(gram[one, one], 1e-300)
        base, origin = moments[one] * uncertainty, [gram[k, one] * uncertainty for k in centre.columns]
    vectors = [fit.vector({k: v - o for k, v, o in zip(held, row, origin, strict=True)}) for row in profiles]
    values = [base + fit.value(vector) for vector in vectors]
    levels = [0.5 + 0.5 * z if on_levels else level(xp, z, stretch) for z in values]
    if len(fit.columns) == 1:
        found = _two_levels(xp, fit, vectors, levels, uncertainty, None if on_levels else stretch)
        found["diff.se"] = xp.sqrt(xp.maximum(variance, sampling) * found["diff.se"])
        most = xp.sqrt(fit.wald / sampling)
    else:
        found = _several_levels(xp, [fit.estimable(vector) for vector in vectors], levels)
        most = _score(xp, fit, fit.wald / sampling, KNOWN_VARIANCE + 0.0 * df)
    score = xp.minimum(_score(xp, fit, fit.wald / variance, df), most)
    found["stat"] = with_sign(xp, score, fit.direction) if len(fit.columns) == 1 else score
    found["diff"] = found["mu1"] - found["mu2"]
    found |= {"pval": two_sided_p(xp, score), "slope": found["diff"] * per_unit, "df": df}
    return tuple(xp.where(fit.tested > 0.0, found[name], math.nan) for name in wanted)


def level(xp: Ops, z: Value, stretch: Value) -> Value:
    """The methylation of a fitted z. `stretch` undoes the pull of the pseudo-counts towards one half."""
    return clip(xp, 0.5 + 0.5 * stretch * sine(xp, z), 0.0, 1.0)


def _two_levels(
    xp: Ops,
    fit: LeastSquares,
    vectors: Sequence[Sparse],
    levels: Sequence[Value],
    uncertainty: Value,
    stretch: Value | None,
) -> dict[str, Value]:
    """mu1, mu2, and their difference's variance at unit weight, by the delta method."""
    if stretch is None:  # fitted levels outside 0 to 1 move in together, which keeps their difference
        shift = xp.maximum(-xp.minimum(*levels), 0.0) - xp.maximum(xp.maximum(*levels) - 1.0, 0.0)
        levels, slopes = [clip(xp, value + shift, 0.0, 1.0) for value in levels], [0.5, 0.5]
    else:  # the slope is taken where the pseudo-counts leave the level, so that it is never 0
        slopes = [xp.sqrt(0.25 * stretch * stretch - (value - 0.5) * (value - 0.5)) for value in levels]
    step = {k: slopes[0] * value - slopes[1] * vectors[1][k] for k, value in vectors[0].items()}
    gap = slopes[0] - slopes[1]
    return {"mu1": levels[0], "mu2": levels[1], "diff.se": fit.covariance(step, step) + gap * gap * uncertainty}


def _several_levels(xp: Ops, known: Sequence[Value], levels: Sequence[Value]) -> dict[str, Value]:
    """The highest and the lowest level, of those that can be estimated if any can; and each level by its number."""
    pairs = [(there, clip(xp, value, 0.0, 1.0)) for there, value in zip(known, levels, strict=True)]
    none = ~functools.reduce(operator.or_, known)
    ends = {
        "mu1": functools.reduce(xp.maximum, (xp.where(there | none, value, 0.0) for there, value in pairs)),
        "mu2": functools.reduce(xp.minimum, (xp.where(there | none, value, 1.0) for there, value in pairs)),
    }
    return ends | {str(k): xp.where(there, value, math.nan) for k, (there, value) in enumerate(pairs)}


def estimates(
    xp: Ops, strata: Strata, rows: Sequence[Sequence[Value]], stretch: Value, *, shapes: Shapes,
    places: tuple[tuple[int, ...], ...], on_levels: bool,
) -> tuple[Value, ...]:  # fmt: skip
    """For each design row, whose weights are at its `places`: the fitted value, its standard error and its level."""
    fits = _fits(xp, strata, shapes)
    fit, variance = fits[0], _floored(xp, strata, fits)
    found = []
    for columns, (size, *weights) in zip(places, rows, strict=True):
        vector = fit.vector(dict(zip(columns, weights, strict=True)))
        z = xp.where(fit.estimable(vector, size), fit.value(vector), math.nan)
        fitted = clip(xp, 0.5 + 0.5 * z, 0.0, 1.0) if on_levels else level(xp, z, stretch)
        found += [z, xp.sqrt(variance * fit.covariance(vector, vector)) + 0.0 * z, fitted]
    return tuple(found)
