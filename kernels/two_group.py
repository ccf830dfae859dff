"""DSS's two-group test. A kernel's rows are the samples of one group."""

import math
from collections.abc import Sequence
from typing import Any

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import two_sided_p, weight

PAIR_DECAY = 0.8


def group_survey(xp: Ops, x: Value, n: Value, samples: Value) -> tuple[Value, Value, Value, Value]:
    """A site's reads, its sum of x / n, its samples with reads, and the log moment estimate of its dispersion.

    That estimate is NaN unless every sample has over 10 reads, and minus infinity if all their ratios are equal.
    """
    ratio = x / xp.maximum(n, 1.0)
    ratios = xp.total(ratio)
    mean = ratios / samples
    variance = xp.total((ratio - mean) * (ratio - mean)) / xp.maximum(samples - 1.0, 1.0)
    moment = xp.where(xp.greatest(ratio) > -xp.greatest(-ratio), xp.log(variance / (mean * (1.0 - mean))), -math.inf)
    moment = xp.where(xp.greatest(-n) < -10.0, moment, math.nan)
    return xp.total(n), ratios, xp.total(xp.minimum(n, 1.0)), xp.astype(moment, "float32")


def coverage_filter(
    xp: Ops, reads: Sequence[Value], sizes: Sequence[Value], values: Sequence[Value], moments: Sequence[Value]
) -> tuple[Value, ...]:
    """Whether a site is kept, from each group's nearby reads; the values there, else 0; the moments there, else NaN."""
    kept = (reads[0] > 2.0 * sizes[0]) & (reads[1] > 2.0 * sizes[1])
    chosen = (xp.astype(xp.where(kept, moment, math.nan), "float32") for moment in moments)
    return kept, *(xp.where(kept, value, 0.0) for value in values), *chosen


def group_reads(xp: Ops, x: Value, n: Value) -> tuple[Value, Value]:
    return xp.total(x), xp.total(n)


def level(xp: Ops, x: Value, n: Value, window: Value, pseudo: Value, mean: Value) -> Value:
    """A window's methylation, with `pseudo` reads of the overall mean added for each of its sites."""
    return (x + window * pseudo * mean) / (n + window * pseudo)


def own_group(xp: Ops, first: Value, second: Value, first_size: Value) -> Value:
    """Each sample's value, from those of the two groups."""
    return xp.where(xp.row() < first_size, first, second)


def group_dispersion(xp: Ops, n: Value, found: Value, pool_reads: Value, typical: Value) -> tuple[Value, Value]:
    """The dispersion, which is the prior's at a site with no reads; and the sum of the cells' weights."""
    phi = xp.where(pool_reads > 0.0, found, typical)
    return phi, xp.total(weight(n, phi))


def both_have_reads(xp: Ops, kept: Value, n: Value, first_size: Value) -> Value:
    first = xp.total(own_group(xp, n, 0.0, first_size))
    return (kept > 0.0) & (first > 0.0) & (xp.total(n) > first)


def weighted_sums(xp: Ops, x: Value, n: Value, phi: Value, scale: Value, added: Value) -> tuple[Value, Value, Value]:
    """A site's weighted x and n, and the spread behind its variance once each sample has `added` more reads."""
    w = weight(n, phi) * scale
    padded = w * n + added
    return xp.total(w * x), xp.total(w * n), xp.total(padded * (1.0 + (padded - 1.0) * phi))


def covariance_load(xp: Ops, n: Value, phi: Value, mu: Value, scale: Value, added: Value) -> Value:
    """The factor that a cell brings to its covariance with a neighbour."""
    return mu * (1.0 - mu) * phi * (weight(n, phi) * scale * n + added)


def pair_flows(
    xp: Ops,
    site: Value,
    loads: Value,
    sums: Any,
    behind: Sequence[Value],
    ahead: Sequence[Value],
    first: Any,
    stop: Any,
) -> tuple[Value, Value]:
    """The pairs that a site brings as it enters the sliding window, and those less the ones that leave with it.

    `behind` and `ahead` are the far edges of its bands of partners, the nearest band first.
    """
    # Site l enters when l + 1 comes in reach, and site k leaves after the window of k's last neighbour.
    earliest = xp.minimum(first[first[site + 1.0]], site)
    latest = xp.maximum(stop[stop[site] - 1.0] - 1.0, site + 1.0)
    # A band's weight is the sum of these steps, from its own outwards.
    steps = [(1.0 - PAIR_DECAY * (band + 1 < len(behind))) * PAIR_DECAY**band for band in range(len(behind))]
    before = sum(w * sums.between(xp.maximum(edge, earliest), site) for w, edge in zip(steps, behind, strict=True))
    after = sum(w * sums.between(site + 1.0, xp.minimum(edge, latest)) for w, edge in zip(steps, ahead, strict=True))
    brought = xp.total(loads * before)
    return brought, brought - xp.total(loads * after)


def window_pairs(xp: Ops, brought: Any, balance: Any, first: Value, stop: Value) -> Value:
    """The sum over the pairs in a window without its last site."""
    return brought.between(first, stop - 1.0) + balance[first]


def site_variance(xp: Ops, mu: Value, spread: Value, depth: Value) -> Value:
    return mu * (1.0 - mu) * spread / (depth * depth)


def smoothed_variance(xp: Ops, mu: Value, spread: Value, pairs: Value, reads: Value, window: Value) -> Value:
    depth = reads + window  # each site has one read added
    return (xp.maximum(window - 1.0, 1.0) * mu * (1.0 - mu) * spread + 2.0 * pairs) / (depth * depth)


def wald(xp: Ops, mu1: Value, mu2: Value, variance: Value) -> tuple[Value, Value, Value, Value]:
    """The difference, its standard error, the statistic and its p-value."""
    diff, se = mu1 - mu2, xp.sqrt(variance)
    return diff, se, diff / se, two_sided_p(xp, diff / se)


def bounded_wald(xp: Ops, mu1: Value, mu2: Value, first: Value, second: Value, smoothed: Value) -> tuple[Value, ...]:
    """As `wald`, from the groups' variances, whose sum DSS keeps away from 0 and 1."""
    variance = first + second
    capped = xp.where((variance > 1.0 - 1e-5) & (smoothed > 0.0), 1.0 - 1e-4, variance)
    return wald(xp, mu1, mu2, xp.where(variance < 1e-5, 1e-5 + 9e-5 * smoothed, capped))


def window_size(xp: Ops, first: Value, stop: Value) -> Value:
    return stop - first
