"""The calibrated method's moderated test of weighted reads."""

import functools

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip, sine, two_sided_p, with_sign
from gpudss.kernels.linear import Solution

# Pseudo-counts for each allele of a sample of average depth: in a window, and at a site that stands alone.
WINDOW_PSEUDO, SITE_PSEUDO = 0.2, 1.8
# The score table: KNOTS even steps of u / (u + BEND), where u = sqrt(df log(1 + chi2 / df)) is nearly the score.
KNOTS = 512
BEND = 4.0


def response(xp: Ops, y: Value, m: Value, pull: Value, extra: Value, precision: Value) -> tuple[Value, Value]:
    """A cell's weight, and its arcsine level times that."""
    weights = m * precision
    return weights, weights * xp.asin((2.0 * y - m) / (m * pull + extra))


def window_sums(xp: Ops, y: Value, m: Value) -> tuple[Value, Value]:
    return y, m


def squares(xp: Ops, weights: Value, weighted: Value) -> Value:
    return weighted * weighted / xp.maximum(weights, 1e-9)


def site_scales(xp: Ops, y: Value, m: Value, load: Value, samples: Value, alone: Value) -> tuple[Value, ...]:
    """From a window's sums: the level folded at one half, the variance of read sampling, the two terms that shrink a
    sample's level towards one half, and the stretch that undoes them, which is NaN where `samples` is.

    The pull is the same for all samples, so equal levels stay equal at any depth. The extra reads cancel, to second
    order, the bias that the arcsine's bend gives a sample with few reads.
    """
    m = xp.maximum(m, 1e-6)
    level, per_read = xp.minimum(y, m - y) / m, samples / m
    pseudo = WINDOW_PSEUDO + (SITE_PSEUDO - WINDOW_PSEUDO) * alone
    pull = 1.0 + 2.0 * pseudo * xp.where(samples > 0.0, per_read, 1.0)
    spread = 4.0 * level * (1.0 - level)
    extra = xp.maximum(0.5 * pull * spread / (pull * pull - 1.0 + spread), 1e-9)
    return level, xp.maximum(load / (m * pull * pull), 1e-12), pull, extra, pull + extra * per_read


def level(xp: Ops, z: Value, stretch: Value) -> Value:
    """The methylation of a fitted z. `stretch` undoes the pull of the pseudo-counts towards one half."""
    return clip(xp, 0.5 + 0.5 * stretch * sine(xp, z), 0.0, 1.0)


def _levels(xp: Ops, solution: Solution, stretch: Value) -> list[Value]:
    return [level(xp, solution.value(row), stretch) for row in solution.rows]


def _ends(xp: Ops, solution: Solution, levels: list[Value]) -> tuple[Value, Value]:
    if solution.tested == 1:
        return levels[0], levels[1]
    return functools.reduce(xp.maximum, levels), functools.reduce(xp.minimum, levels)


def moderated_variance(
    xp: Ops, solution: Solution, squares: Value, prior_sum: Value, df: Value, lowest: Value
) -> Value:
    return xp.maximum((prior_sum + solution.residual(squares)) / df, lowest)


def observed_test(
    xp: Ops, solution: Solution, squares: Value, prior_sum: Value, df: Value, lowest: Value, sampling: Value,
    stretch: Value,
) -> tuple[Value, ...]:  # fmt: skip
    """The signed Wald sum, the moderated variance, mu1, mu2 and their difference.

    Then, for one tested column, the difference's standard error; for several, each profile's level.
    """
    variance, levels = moderated_variance(xp, solution, squares, prior_sum, df, lowest), _levels(xp, solution, stretch)
    mu1, mu2 = _ends(xp, solution, levels)
    if solution.tested > 1:
        return solution.wald(), variance, mu1, mu2, mu1 - mu2, *levels
    # The delta method, with the slope of the level taken where the pseudo-counts leave it, so that it is never 0.
    a, b = solution.rows
    slope_a, slope_b = (_slope(xp, (value - 0.5) / stretch, stretch) for value in levels)
    spread = slope_a * (slope_a * solution.covariance(a, a) - 2.0 * slope_b * solution.covariance(a, b))
    spread = spread + slope_b * slope_b * solution.covariance(b, b)
    return solution.wald(), variance, mu1, mu2, mu1 - mu2, xp.sqrt(xp.maximum(variance, sampling) * spread)


def _slope(xp: Ops, offset: Value, stretch: Value) -> Value:
    return stretch * xp.sqrt(0.25 - offset * offset)


def relabelled_test(
    xp: Ops, solution: Solution, squares: Value, prior_sum: Value, df: Value, lowest: Value, critical: Value,
    least: Value, stretch: Value,
) -> tuple[Value, Value, Value]:  # fmt: skip
    """The signed Wald sum where it passes `critical` variances and `least`, else 0; the variance; the difference."""
    variance, wald = moderated_variance(xp, solution, squares, prior_sum, df, lowest), solution.wald()
    mu1, mu2 = _ends(xp, solution, _levels(xp, solution, stretch))
    passes = solution.full_rank & (xp.abs(wald) > xp.maximum(critical * variance, least))
    return xp.where(passes, wald, 0.0), variance, xp.where(solution.full_rank, mu1 - mu2, 0.0)


def table_place(xp: Ops, wald: Value, variance: Value, df: Value, row: Value) -> tuple[Value, Value, Value]:
    """The first of four knots in the flattened score table, the distance past it, and the scale of its values."""
    ratio = xp.abs(wald) / (variance * df)
    whole = 1.0 + ratio
    u = xp.sqrt(df * (xp.log(whole) + (ratio - (whole - 1.0)) / whole))  # log1p, by correcting the rounding of 1 + x
    place = KNOTS * u / (u + BEND)
    first = clip(xp, xp.floor(place) - 1.0, 0.0, KNOTS - 4.0)
    return row * KNOTS + first, place - first, u + BEND


def interpolate(xp: Ops, at: Value, scale: Value, a: Value, b: Value, c: Value, d: Value) -> Value:
    """The cubic through four even knots, times `scale`."""
    first, second, third = b - a, c - 2.0 * b + a, d - 3.0 * (c - b) - a
    return xp.maximum(scale * (a + at * (first + (at - 1.0) * (0.5 * second + (at - 2.0) * (1 / 6) * third))), 0.0)


def signed_score(xp: Ops, score: Value, wald: Value) -> tuple[Value, Value]:
    return with_sign(xp, score, wald), two_sided_p(xp, score)
