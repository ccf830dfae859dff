"""Counts to weighted reads, and those to a unit's prior variance, for the calibrated method."""

from typing import Any

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip, weight

DISPERSION = 0.08  # it only sets weights
NEIGHBOURS, NEIGHBOUR_REACH = 2, 1_000  # on either side of a site, and within so many bp
_STEADY_DF, _USUAL_SCATTER = 4.0, 0.8  # what speaks for a site being a usual one
LEVEL_OFFSET = 0.01  # keeps the logarithm of a level finite
_TINY = 1e-9


def on_chromosomes(xp: Ops, keys: Value, bounds: Any) -> Value:
    """Whether each key lies between the first and second of the rising `bounds`, or the third and fourth, and so on."""
    below = bounds.count_below(keys)
    return below > 2.0 * xp.floor(0.5 * below)


def site_terms(xp: Ops, x: Value, n: Value, side: Value, lift: Value, left_out: Value) -> tuple[Value, ...]:
    """The fields of `Terms`, then whether the site has reads. `side` is 0 for a sample that is not compared."""
    seen = xp.where(n > 0.0, side, 0.0)
    shared = xp.greatest(seen) + xp.greatest(xp.where(seen > 0.0, -seen, -1e9)) > 0.0
    has_reads = xp.greatest(n) > 0.0
    if left_out is not None:
        shared, has_reads = shared & ~left_out, has_reads & ~left_out
    w = xp.where(shared, weight(n, DISPERSION), 0.0)
    y, m = w * (x if lift is None else x + (n - x) * lift), w * n
    pooled, depth, sites = xp.total(y), xp.total(m), xp.where(shared, 1.0, 0.0)
    excess = y - m * (pooled / xp.maximum(depth, _TINY))
    return excess, m, pooled, xp.total(w * m), sites, *_spread(xp, excess, m), has_reads


def _spread(xp: Ops, excess: Value, m: Value) -> tuple[Value, Value]:
    """The samples' weighted squares about their pooled level, and its degrees of freedom."""
    covered = xp.total(xp.where(m > 0.0, 1.0, 0.0))
    return xp.total(excess * excess / xp.maximum(m, _TINY)), xp.maximum(covered - 1.0, 0.0)


def steadied(xp: Ops, terms: Any, site: Value, keys: Any, excesses: Any, reads: Any) -> tuple[Value, ...]:
    """The terms, weighted down at a site where samples stray from their own levels at its neighbours, as at a SNP."""
    excess, m = 0.0, 0.0
    for step in (*range(-NEIGHBOURS, 0), *range(1, NEIGHBOURS + 1)):
        distance = xp.abs(keys.difference(site, site + step))
        beyond = keys.difference(site + step - (1.0 if step > 0 else -1.0), site + step) == 0.0  # the chunk's end
        near = xp.where((distance <= NEIGHBOUR_REACH) & ~beyond, 1.0, 0.0)
        excess, m = excess + near * excesses[site + step], m + near * reads[site + step]
    both, apart = terms.m * m, terms.excess * m - excess * terms.m
    squares = xp.total(apart * apart / xp.maximum(both * (terms.m + m), _TINY))
    df = xp.maximum(xp.total(xp.where(both > 0.0, 1.0, 0.0)) - 1.0, 0.0)
    level = terms.y / xp.maximum(xp.total(terms.m), _TINY)
    g = (_STEADY_DF + df) / (_STEADY_DF + squares / (_USUAL_SCATTER * (level * (1.0 - level) + 0.02)))
    return g * terms.excess, g * terms.m, g * terms.y, g * g * terms.load, g * terms.squares


def stop_if_read(xp: Ops, first: Value, stop: Value, has_reads: Value) -> Value:
    """A site without reads has an empty window, and so no test."""
    return xp.astype(xp.where(has_reads > 0.0, stop, first), "int32")


def as_they_are(xp: Ops, terms: Any) -> tuple[Value, ...]:
    return tuple(terms)


def methylated(xp: Ops, excess: Value, m: Value, pooled: Value) -> Value:
    """Each sample's weighted methylated reads."""
    return clip(xp, excess + m * (pooled / xp.maximum(xp.total(m), _TINY)), 0.0, m)


def extent(xp: Ops, keys: Any, first: Value, stop: Value) -> Value:
    return xp.maximum(keys.difference(first, stop - 1.0), 0.0)


def unit_reads(xp: Ops, terms: Any, length: Value) -> tuple[Value, ...]:
    """Each sample's methylated and total reads, the load, 1 / sites, and the features of the variance prior."""
    excess, m, depth = terms.excess, terms.m, xp.maximum(xp.total(terms.m), _TINY)
    level, sites = clip(xp, terms.y / depth, 0.0, 1.0), xp.maximum(terms.sites, 1.0)
    # What the samples' own levels leave of the squares is scatter from site to site, which no labelling changes.
    between, used = _spread(xp, excess, m)
    scatter = xp.maximum(terms.squares - between, 0.0) / (level * (1.0 - level) + 0.005)
    scatter = (scatter + 1.0) / (xp.maximum(terms.df - used, 0.0) + 2.0)
    folded = xp.minimum(level, 1.0 - level) + LEVEL_OFFSET
    features = folded, sites, (depth + 1.0) / sites, scatter + 0.02, length + 100.0
    return methylated(xp, excess, m, terms.y), m, terms.load, 1.0 / sites, *map(xp.log, features)


def prior_scale(xp: Ops, features: Any, slopes: Any, most: Any, intercept: Value) -> Value:
    terms = (slope * xp.minimum(feature, top) for feature, slope, top in zip(features, slopes, most, strict=True))
    return xp.exp(sum(terms, intercept))


def support(xp: Ops, n: Value, members: Any, *, wide: str, narrow: str) -> tuple[Value, ...]:
    """Each group's reads, then each group's samples that have any."""
    reads = [xp.astype(xp.total(n * member), wide) for member in members]
    return *reads, *(xp.astype(xp.total(xp.minimum(n, member)), narrow) for member in members)


def before_failure(xp: Ops, value: Value, offset: Value, failure: Value, least: Value) -> Value:
    return clip(xp, (value - offset) / (1.0 - failure), least, 1.0)
