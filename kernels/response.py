"""From weighted reads to what is fitted: a response for each sample, or for each couple of samples of one group."""

from collections.abc import Sequence

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip

# Pseudo-counts for each allele of a sample of average depth: in a window, and at a site that stands alone.
WINDOW_PSEUDO, SITE_PSEUDO = 0.2, 1.8
# On the scale of levels, a sample's variance is this much that of the pooled level, and otherwise that of its own fit.
POOLED_SHARE = 0.2


def response(
    xp: Ops, y: Value, m: Value, load: Value, alone: Value, precision: Value, fitted: Value | None
) -> tuple[Value, ...]:
    """Each cell's weight and weighted response; each unit's z'Wz, samples, weight, level, depth, sampling, stretch.

    The response is the arcsine of the level. The pull towards one half is the same for all samples, so equal levels
    stay equal at any depth. The extra reads cancel, to second order, the bias that the arcsine's bend gives a sample
    with few reads. With `fitted` deviations it is 2 level - 1 itself, weighted by the binomial variance of the fit.
    """
    samples, depth = xp.total(xp.where(m > 0.0, 1.0, 0.0)), xp.maximum(xp.total(m), 1e-6)
    pooled, per_read = xp.total(y) / depth, xp.maximum(samples, 1.0) / depth
    pull = 1.0 + 2.0 * (WINDOW_PSEUDO + (SITE_PSEUDO - WINDOW_PSEUDO) * alone) * per_read
    spread = 4.0 * pooled * (1.0 - pooled)
    if fitted is None:
        extra = xp.maximum(0.5 * pull * spread / (pull * pull - 1.0 + spread), 1e-9)
        z = xp.asin(clip(xp, (2.0 * y - m) / (m * pull + extra), -1.0, 1.0))
        weights, stretch = m * precision, pull + extra * per_read
    else:
        own = 2.0 * pooled - 1.0 + fitted
        variance = POOLED_SHARE * spread + (1.0 - POOLED_SHARE) * xp.maximum(1.0 - own * own, 0.0)
        z = (2.0 * y - m) / xp.maximum(m, 1e-9)
        weights, stretch = m * precision / (variance + pull * pull - 1.0), 1.0 + 0.0 * pull
    weighted, sampling = weights * z, xp.maximum(load / (depth * pull * pull), 1e-12)
    level = xp.minimum(pooled, 1.0 - pooled)
    return weights, weighted, xp.total(weighted * z), samples, xp.total(weights), level, depth, sampling, stretch


def deviations(xp: Ops, y: Value, m: Value) -> Value:
    """Twice each sample's level less the pooled one, and 0 where it has no reads."""
    pooled = xp.total(y) / xp.maximum(xp.total(m), 1e-6)
    return 2.0 * (y - m * pooled) / xp.maximum(m, 1e-9)


def differences(
    xp: Ops, weights: Sequence[Value], weighted: Sequence[Value], group: Value | None
) -> tuple[Value, Value, Value, Value]:
    """Two samples of one group as one row: its weight and weighted difference; each unit's z'Wz and independent rows.

    The rows of all such couples give exactly the fit in which each group has a coefficient of its own.
    """
    a, b = weights
    share = 1.0 / xp.maximum(a + b if group is None else group, 1e-9)
    row, product = a * b * share, (weighted[0] * b - weighted[1] * a) * share
    count = xp.round(xp.total(xp.where(row > 0.0, (a + b) * share, 0.0)))
    return row, product, xp.total(product * product / xp.maximum(row, 1e-300)), count


def correlated_rows(
    xp: Ops, weights: Sequence[Value], weighted: Sequence[Value], group: Value, couple: Value, ratio: Value
) -> tuple[Value, Value, Value]:
    """The same for groups whose effects are random, with `ratio` times the variance of a unit weight.

    Each sample also has a row of its own, where `couple` is 0. Together they give generalised least squares.
    """
    a, b = weights[0], xp.where(couple > 0.0, ratio * weights[1], 1.0)
    share = 1.0 / (1.0 + ratio * group)
    row, product = a * b * share, (weighted[0] * b - couple * ratio * weighted[1] * a) * share
    return row, product, xp.total(product * product / xp.maximum(row, 1e-300))


def repeats(xp: Ops, groups: Value, samples: Value) -> Value:
    """The samples with reads beyond the first of each group, from the groups' weights."""
    return samples - xp.total(xp.where(groups > 0.0, 1.0, 0.0))
