"""The few general operations along sites that are not elementwise, with no statistics in them.

Each is array API code. Those that weigh on a CPU run also have a compiled loop, which is tested against that code.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, as_float, beside, is_cupy, namespace
from gpudss.backend.jit import native


def ranks(keys: Array, offsets: Sequence[int]) -> Array:
    """For each offset and each of the rising int64 `keys`, how many keys lie below key + offset: (offsets, keys)."""
    xp, shifts = namespace(keys), np.asarray(offsets, dtype=np.int64)
    if not (isinstance(keys, np.ndarray) and native.should_compile(len(keys))):
        return xp.searchsorted(keys, keys + beside(shifts[:, None], keys))
    padded = np.concatenate([keys, np.full(4, np.iinfo(np.int64).max)])
    out, cursors = np.empty((len(shifts), len(keys)), np.int64), np.zeros_like(shifts)
    pointers = (array.ctypes.data for array in (padded, shifts, cursors, out))
    _compiled(_ranks_loop, "iiIIII")(len(keys), len(shifts), *pointers)
    return out


def _ranks_loop(sites: int, offsets: int, keys: Any, shifts: Any, cursors: Any, out: Any) -> None:
    for i in range(sites):
        for b in range(offsets):
            target, at, step = keys[i] + shifts[b], cursors[b], 4
            while step == 4:  # four comparisons at a time leave the processor few branches to guess
                step = (keys[at] < target) + (keys[at + 1] < target) + (keys[at + 2] < target) + (keys[at + 3] < target)
                at += step
            cursors[b] = out[b * sites + i] = at


def count_below(table: Array, values: Array) -> Array:
    """How many floats of the rising `table` lie below each value. For NaN it is anything from none to all."""
    if not (isinstance(values, np.ndarray) and len(table) and native.should_compile(len(values))):
        return namespace(values).searchsorted(table, values)
    arrays = np.ascontiguousarray(table, np.float64), np.ascontiguousarray(values, np.float64)
    out = np.zeros(len(values), np.int64)
    _compiled(_count_below_loop, "iiFFI")(len(table), len(values), *(array.ctypes.data for array in (*arrays, out)))
    return out


def _count_below_loop(entries: int, count: int, table: Any, values: Any, out: Any) -> None:
    for first in range(0, count, 256):  # many searches step together, so that their waits for memory overlap
        left = entries
        while left > 0:
            half = left // 2
            for i in range(first, min(first + 256, count)):
                out[i] += (left - half) * (table[out[i] + half] < values[i])
            left = half


def range_sums(values: Array, edges: Array, weights: Sequence[float] = (1.0,)) -> Array:
    """The sum over b of `weights[b] * sum(values[..., edges[b]:edges[b + 1]])`, for each column of `edges`.

    `values` is (sites,) or (rows, sites) and finite; `edges` is (len(weights) + 1, ranges). A range of zeros gives
    exactly 0, and a range of whole numbers its exact sum. Otherwise the error is that of rounding the sum of all the
    values, so rows should be of like size.
    """
    xp, values = namespace(values), as_float(values)
    if isinstance(values, np.ndarray) and native.should_compile(values.size):
        out, prefix = np.empty((*values.shape[:-1], edges.shape[1])), np.zeros(values.shape[-1] + 1)
        arrays = [np.ascontiguousarray(values), np.ascontiguousarray(edges, np.int64), np.array(weights), prefix, out]
        sizes = len(values) if values.ndim == 2 else 1, values.shape[-1], len(weights), edges.shape[1]
        _compiled(_range_sums_loop, "iiiiFIFFF")(*sizes, *(array.ctypes.data for array in arrays))
        return out
    # In fixed point a scan is exact in any order, so a GPU's long chunks lose no precision.
    # The rows are scanned as one, because a GPU gives a row of a batch only a small part of its threads.
    scale = math.ldexp(1.0, 62 - math.frexp(float(xp.sum(xp.abs(values))) + 1e-200)[1])
    fixed = xp.zeros((*values.shape[:-1], values.shape[-1] + 1), dtype=xp.int64, device=values.device)
    fixed[..., 1:] = xp.astype(xp.round(values * scale), xp.int64)
    prefix = xp.reshape(_scan(xp.reshape(fixed, (-1,))), fixed.shape)
    del fixed
    total, below = None, xp.take(prefix, edges[0, :], axis=-1)
    for b, weight in enumerate(weights):
        above = xp.take(prefix, edges[b + 1, :], axis=-1)
        band = as_float(above - below) * (weight / scale)
        total, below = band if total is None else total + band, above
    return total


def prefix_sums(values: Array) -> Array:
    """Along the last axis, the sum of the values before each one, and last the sum of all."""
    xp, values = namespace(values), as_float(values)
    if isinstance(values, np.ndarray) and native.should_compile(values.size):
        values, out = np.ascontiguousarray(values), np.empty((*values.shape[:-1], values.shape[-1] + 1))
        sizes = math.prod(values.shape[:-1]), values.shape[-1]
        _compiled(_prefix_sums_loop, "iiFF")(*sizes, values.ctypes.data, out.ctypes.data)
        return out
    if isinstance(values, np.ndarray) or math.prod(values.shape[:-1]) > 1:
        return xp.cumulative_sum(values, axis=-1, include_initial=True)
    padded = xp.concat([xp.zeros(1, dtype=xp.float64, device=values.device), xp.reshape(values, (-1,))])
    return xp.reshape(_scan(padded), (*values.shape[:-1], -1))


def _prefix_sums_loop(rows: int, sites: int, values: Any, out: Any) -> None:
    for row in range(rows):
        out[row * (sites + 1)] = running = 0.0
        for i in range(sites):
            running += values[row * sites + i]
            out[row * (sites + 1) + i + 1] = running


def _scan(flat: Array) -> Array:
    # CuPy takes its single-pass scan only when given no axis, and the compatibility layer always gives one.
    return flat.cumsum() if is_cupy(flat) else namespace(flat).cumulative_sum(flat)


def _range_sums_loop(
    rows: int, sites: int, bands: int, ranges: int, values: Any, edges: Any, weights: Any, prefix: Any, out: Any
) -> None:
    for row in range(rows):
        running = 0.0
        for i in range(sites):
            running += values[row * sites + i]
            prefix[i + 1] = running
        if bands == 1:
            for k in range(ranges):
                out[row * ranges + k] = weights[0] * (prefix[edges[ranges + k]] - prefix[edges[k]])
            continue
        for k in range(ranges):
            total, below = 0.0, prefix[edges[k]]
            for b in range(bands):
                above = prefix[edges[(b + 1) * ranges + k]]
                total, below = total + weights[b] * (above - below), above
            out[row * ranges + k] = total


@functools.cache
def _compiled(function: Callable[..., None], signature: str) -> Callable[..., None]:
    source = f"from typing import Any\n{inspect.getsource(function)}\nloop = {function.__name__}"
    return native.load(source, signature)


def suffix_minimum(values: Array) -> Array:
    """The minimum of `values[i:]` for each i."""
    if isinstance(values, np.ndarray):
        return np.minimum.accumulate(values[::-1])[::-1]
    xp, length, step = namespace(values), values.shape[0], 1
    while step < length:  # neither the standard nor CuPy has a running minimum; this doubles the reach each time
        values = xp.concat([xp.minimum(values[: length - step], values[step:]), values[length - step :]])
        step *= 2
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
