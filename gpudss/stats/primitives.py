"""The batched statistics on plain arrays. Each takes NumPy or CuPy arrays, and answers on the same device."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, as_float, beside, is_device_array, namespace, near, to_host
from gpudss.backend.fusion import fused
from gpudss.data.sites import pack_keys
from gpudss.errors import InputError
from gpudss.kernels.gls import estimates
from gpudss.kernels.two_group import wald
from gpudss.options.testing import SPAN
from gpudss.stats import dispersion, fdr, smoothing
from gpudss.stats.systems import Systems


def _moved(values: Any, like: Array) -> Array:
    if is_device_array(values) and is_device_array(like):
        return namespace(like).asarray(values, device=like.device)
    return beside(to_host(values), like)


@contextlib.contextmanager
def _rows(first: Any, *others: Any) -> Iterator[list[Array]]:
    """(sites,) or (sites, samples) arguments as floats with the sites last, on the first one's device."""
    first = first if is_device_array(first) else np.asarray(first)
    if first.ndim not in (1, 2):
        raise InputError(f"The values have shape {first.shape}. Give (sites,) or (sites, samples).")
    with near(first):
        arrays = [as_float(_moved(values, first)) for values in (first, *others)]
        yield [array.T if array.ndim == 2 else array for array in arrays]


def moving_average(values: Array, pos: Array, *, chromosome: Array = None, span: int = SPAN) -> Array:
    """The mean of (sites,) or (sites, samples) `values` over the sites within `span // 2` bp of each.

    `chromosome` holds a whole number for each site. Sites are sorted by it, then by `pos`.
    """
    with _rows(values) as (rows,):
        xp = namespace(rows)
        keys = xp.astype(_moved(pos, rows), xp.int64)
        if chromosome is not None:
            keys = keys + xp.astype(_moved(chromosome, rows), xp.int64) * int(pack_keys(1, 0))
        if keys.shape != rows.shape[-1:] or (keys.shape[0] and to_host(xp.any(keys[1:] < keys[:-1]))):
            raise InputError("pos needs one position for each site, sorted by chromosome and then by position.")
        if span < 0 or not to_host(xp.all(xp.isfinite(rows))):
            raise InputError("A moving average needs finite values and a span of 0 or more.")
        means = smoothing.moving_average(rows, keys, span=span)
        return means.T if means.ndim == 2 else means


def eb_dispersion(methylated: Array, total: Array, mean: Array, *, m0: float = -3.0, tau: float = 1.0) -> Array:
    """Each site's beta-binomial dispersion under a log-normal(m0, tau) prior.

    Counts are (sites, samples), and the methylation level `mean` is (sites,) or (sites, samples).
    """
    with _rows(methylated, total, mean) as (x, n, mu):
        if x.ndim != 2 or n.shape != x.shape or mu.shape not in (x.shape, x.shape[1:]):
            raise InputError("methylated and total must both be (sites, samples), and mean the same or (sites,).")
        if not tau > 0 or not to_host(namespace(x).all((x >= 0.0) & (x <= n))):
            raise InputError("A dispersion needs 0 <= methylated <= total at every site, and a tau above 0.")
        return dispersion.shrunken_dispersion(x, n, mu, dispersion.DispersionPrior(m0, tau))


def wald_test(mu1: Array, mu2: Array, variance: Array) -> tuple[Array, Array]:
    """The statistic and two-sided p-value of each difference `mu1 - mu2`, whose variance is given."""
    with _rows(mu1, mu2, variance) as operands:
        if any(operand.shape not in ((), operands[0].shape) for operand in operands):
            raise InputError("mu2 and variance must each be one number, or have the shape of mu1.")
        stat, pval = (found.T if found.ndim == 2 else found for found in fused(wald)(*operands)[2:])
        return stat, pval


def weighted_least_squares(response: Array, weights: Array, design: Any) -> tuple[Array, Array]:
    """Every site's coefficients and their standard errors, the square roots of the diagonal of (X'WX)^-1.

    `response` and `weights` are (sites, samples), and `design` is (samples, coefficients). Both results are
    (sites, coefficients), with NaN where the samples of positive weight leave the design short of full rank.
    """
    matrix = to_host(design).astype(np.float64)
    with _rows(response, weights) as (z, w):
        if z.ndim != 2 or w.shape != z.shape or matrix.ndim != 2 or len(matrix) != z.shape[0]:
            raise InputError("response and weights must both be (sites, samples), and design (samples, coefficients).")
        xp, systems, size = namespace(z), Systems(matrix), matrix.shape[1]
        unit = xp.maximum(xp.max(w, axis=0), 1e-300)  # the solver expects weights of about 1
        scale = 0.0 * systems.covered_samples(as_float(w > 0.0)) + 1.0 / unit
        gram, moments = systems.gram(w / unit), systems.moments(xp.where(w > 0.0, z, 0.0) * (w / unit))
        found = systems.solver(estimates, np.eye(size))(gram, moments, scale)
        return xp.stack(found[:size], axis=1), xp.stack(found[size:], axis=1)


def benjamini_hochberg(pvals: Array) -> Array:
    """Adjusted p-values. A NaN counts as no test, and stays NaN."""
    with _rows(pvals) as (values,):
        if values.ndim != 1 or to_host(namespace(values).any((values < 0.0) | (values > 1.0))):
            raise InputError("pvals must be one row of numbers from 0 to 1, with NaN for no test.")
        return fdr.benjamini_hochberg(values)
