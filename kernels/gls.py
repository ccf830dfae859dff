"""Weighted least squares on the arcsine scale, and DSS-general's test."""

import math

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import arcsine, clip, sine, two_sided_p, weight, with_sign
from gpudss.kernels.linear import Solution


def covered(xp: Ops, weights: Value) -> tuple[Value, Value]:
    """1 for a sample with reads, whose weight is at least 1, and 0 for one without; and each site's total."""
    has_reads = xp.minimum(xp.round(weights), 1.0)
    return has_reads, xp.total(has_reads)


def rank_or_nan(xp: Ops, solution: Solution, samples: Value) -> Value:
    """The number of covered samples where they leave the design its full rank, and NaN elsewhere."""
    return xp.where(solution.full_rank, samples, math.nan)


def estimates(xp: Ops, solution: Solution, scale: Value) -> tuple[Value, ...]:
    """Each design row's fitted value, then each one's standard error. A NaN `scale` marks a site with no fit."""
    values = (solution.value(row) + 0.0 * scale for row in solution.rows)
    return *values, *(xp.sqrt(scale * solution.covariance(row, row)) for row in solution.rows)


def level(xp: Ops, z: Value) -> Value:
    return clip(xp, 0.5 + 0.5 * sine(xp, z), 0.0, 1.0)


def window_average(xp: Ops, total: Value, window: Value) -> Value:
    return xp.round(total / window)


def dss_response(xp: Ops, x: Value, n: Value, weights: Value) -> tuple[Value, Value]:
    """z, and z times its weight."""
    z = arcsine(xp, x, n, 0.1)
    return z, z * weights


def dss_sums(xp: Ops, z: Value, n: Value) -> tuple[Value, Value]:
    return z * z * n, xp.maximum(n - 1.0, 0.0)


def dss_dispersion(xp: Ops, solution: Solution, squares: Value, excess: Value, samples: Value, df: Value) -> Value:
    """The method of moments; `excess` is the sum of n - 1. Where that is 0, the weights do not depend on phi."""
    return clip(xp, (solution.residual(squares) - df) * samples / df / xp.maximum(excess, 1.0), 0.001, 0.999)


def dss_weights(xp: Ops, z: Value, n: Value, phi: Value) -> tuple[Value, Value]:
    weights = n * weight(n, phi)
    return weights, z * weights


def dss_test(xp: Ops, solution: Solution, scale: Value) -> tuple[Value, Value]:
    wald = solution.wald() / scale
    stat = with_sign(xp, xp.sqrt(xp.abs(wald) / solution.tested), wald)
    return stat, two_sided_p(xp, stat)
