"""The few general operations along sites that are not kernels, with no statistics in them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudss.backend.arrays import Array, as_float, is_cupy, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.jit import sequential
from gpudss.backend.operands import Counting, Deferred, Stack, Table, deferred


def ranks(keys: Array, offsets: Sequence[int]) -> Array:
    """For each offset and each of the rising int64 `keys`, how many keys lie below key + offset: (offsets, keys)."""
    shifts = np.array(offsets, dtype=np.int64)
    if (found := sequential.ranks(keys, shifts)) is not None:
        return found
    if is_cupy(keys):
        return fused(_rank)(Table(keys), Counting(len(keys)), shifts[:, None], len(keys))
    xp = namespace(keys)
    return xp.astype(xp.searchsorted(keys, keys + xp.asarray(shifts[:, None], device=keys.device)), xp.int32)


def _rank(xp: Any, keys: Any, site: Any, offset: Any, sites: Any) -> Any:
    below = 0.0
    for bit in reversed(range(31)):
        further = below + 2.0**bit
        below = xp.where((further <= sites) & (keys.difference(site, further - 1.0) < offset), further, below)
    return xp.astype(below, "int32")


def _count_below(xp: Any, table: Any, values: Any) -> Any:
    return xp.astype(table.count_below(values), "int64")


def count_below(table: Array, values: Array) -> Array:
    """How many entries of the rising `table` lie below each value. For NaN it is anything from none to all."""
    return fused(_count_below)(Table(table), values)


class RunningSums(NamedTuple):
    """From these, the sum over any range of sites is one difference. It is an operand for kernels."""

    totals: Any  # a Table, with the total before each site and then that of all
    unit: Any

    def between(self, first: Any, stop: Any) -> Any:
        """Inside a kernel: the sum from site `first` up to `stop`."""
        return self.totals.difference(first, stop) * self.unit

    def over(self, first: Any, stop: Any) -> Deferred:
        """An operand that a kernel sees as those sums."""
        return deferred(_between)(self, first, stop)


def _between(xp: Any, sums: RunningSums, first: Any, stop: Any) -> Any:
    return sums.between(first, stop)


def _size(xp: Any, values: Any) -> Any:
    return xp.total(xp.abs(values))


def _fixed_point(xp: Any, values: Any, site: Any, scale: Any) -> Any:
    scaled = xp.where(site > 0.0, values[site - 1.0] * scale, 0.0)
    return xp.astype(scaled + xp.where(scaled < 0.0, -0.5, 0.5), "int64")


def running_sums(values: Array, *, unit: float | None = None) -> RunningSums:
    """Of finite (sites,) or (rows, sites) values.

    A range of zeros gives exactly 0, and a range of whole numbers its exact sum. Otherwise the error is that of
    rounding the sum of all the values, so rows should be of like size. With a `unit`, each value is instead rounded to
    a multiple of it, and a range's sum depends on nothing outside the range; it must be under 2 ** 62 units.
    """
    if (totals := sequential.totals(values, unit and 1.0 / unit)) is not None:
        return RunningSums(Table(totals), unit or 1.0)
    # In fixed point a scan is exact in any order, so a GPU's long chunks lose no precision.
    xp = namespace(values)
    rows = values if values.ndim == 2 else values[None, :]
    if unit is None and xp.isdtype(values.dtype, "real floating"):
        unit = math.ldexp(1.0, math.frexp(_sum(fused(_size)(rows)) + 1e-200)[1] - 62)
    unit = unit or 1.0
    fixed = fused(_fixed_point)(Table(rows), Counting(values.shape[-1] + 1), 1.0 / unit)
    # The rows are scanned as one, because a GPU gives a row of a batch only a small part of its threads.
    return RunningSums(Table(xp.reshape(_scan(xp.reshape(fixed, (-1,))), (*values.shape[:-1], fixed.shape[-1]))), unit)


def _banded(xp: Any, sums: RunningSums, edges: list[Any], weights: list[Any]) -> Any:
    bands = [weight * sums.between(*ends) for weight, ends in zip(weights, itertools.pairwise(edges), strict=True)]
    return sum(bands[1:], bands[0])


def range_sums(values: Array, edges: Array, weights: Sequence[float] = (1.0,)) -> Array:
    """The sum over b of `weights[b] * sum(values[..., edges[b]:edges[b + 1]])`, for each column of `edges`.

    `edges` is (len(weights) + 1, ranges). The sums are as good as those of `running_sums`.
    """
    return fused(_banded)(running_sums(values), Stack(edges), list(weights))


def prefix_sums(values: Array) -> Array:
    """Along the last axis, the sum of the values before each one, and last the sum of all."""
    if (totals := sequential.totals(values)) is not None:
        return totals
    xp, values = namespace(values), as_float(values)
    if isinstance(values, np.ndarray) or math.prod(values.shape[:-1]) > 1:
        return xp.cumulative_sum(values, axis=-1, include_initial=True)
    flat = xp.reshape(values, (-1,))
    return xp.reshape(_scan(fused(_after_zero)(Table(flat), Counting(flat.shape[0] + 1))), (*values.shape[:-1], -1))


def _after_zero(xp: Any, values: Any, site: Any) -> Any:
    return xp.where(site > 0.0, values[site - 1.0], 0.0)


def _sum(flat: Array) -> float:
    """`flat` may be overwritten. A GPU's scan needs no compiling, and its sum does."""
    return float(to_host(_scan(flat)[-1:]).sum() if is_cupy(flat) else namespace(flat).sum(flat))


def _scan(flat: Array) -> Array:
    """The running total, for which `flat` may be overwritten."""
    if not is_cupy(flat):
        return namespace(flat).cumulative_sum(flat)
    from cupy.cuda import cub

    # `cumsum` makes this same call, but on a copy.
    totals = cub.cub_scan(flat, cub.CUPY_CUB_CUMSUM) if flat.size else flat
    return flat.cumsum(dtype=flat.dtype) if totals is None else totals


def nonzero(mask: Array) -> Array:
    """The flat indices at which a bool array is true."""
    xp = namespace(mask)
    flat = xp.reshape(mask, (-1,))
    if not is_cupy(flat):
        return xp.nonzero(flat)[0]
    before = running_sums(flat).totals  # CuPy's own takes five more kernels, each compiled on a cold start
    return fused(_place_of)(before, Counting(int(to_host(before.array[-1:])[0])))


def _place_of(xp: Any, before: Any, number: Any) -> Any:
    return xp.astype(before.count_below(number + 1.0) - 1.0, "int64")


def _least_within(xp: Any, values: Any, site: Any, step: Any) -> Any:
    near = [values[site + k * step] for k in range(4)]
    return xp.minimum(xp.minimum(near[0], near[1]), xp.minimum(near[2], near[3]))


def suffix_minimum(values: Array) -> Array:
    """The minimum of the floats `values[i:]` for each i."""
    if isinstance(values, np.ndarray):
        return np.minimum.accumulate(values[::-1])[::-1]
    length, step = values.shape[0], 1
    while step < length:  # neither the standard nor CuPy has a running minimum; each round reaches four times as far
        values, step = fused(_least_within)(Table(values), Counting(length), step), 4 * step
    return values


def sort(values: Array) -> Array:
    return namespace(values).sort(values, stable=False)


def spread(values: Array, mask: Array) -> Array:
    """`values` at the true places of `mask`, and NaN (or zero, in a type that has none) at the others."""
    xp = namespace(values)
    fill = xp.nan if xp.isdtype(values.dtype, "real floating") else False if values.dtype == xp.bool else 0
    full = xp.full(mask.shape, fill, dtype=values.dtype, device=values.device)
    full[mask] = values
    return full
