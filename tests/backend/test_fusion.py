"""Kernels and their operands, on every kind of device, against NumPy written out by hand."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

from gpudss.backend.arrays import to_host
from gpudss.backend.fusion import fused
from gpudss.backend.jit import native, tracing
from gpudss.backend.operands import Counting, Stack, Table, deferred

SHAPES = pytest.mark.parametrize("shape", [(3, 301), (1, 128), (2, 32), (4, 1), (2, 0)], ids=str)


def check(found, wanted):
    for got, want in zip(found, wanted, strict=True):
        np.testing.assert_allclose(to_host(got), want, rtol=1e-13, atol=1e-14, strict=True)


def mixed(xp, cells, sites, rows, number, unused):
    chosen = xp.where((sites > 0.0) | (rows < number), xp.minimum(cells, sites), -xp.abs(rows) / (number + 1.0))
    return chosen, cells, xp.round(3.0 * sites) + xp.floor(sites), xp.erfc(xp.sqrt(xp.maximum(rows, 0.0)))


@pytest.mark.parametrize("summed", [False, True])
@SHAPES
def test_operands_broadcast_and_outputs_have_rows_if_they_vary_by_row(backend, shape, summed):
    rng = np.random.default_rng(1)
    cells = rng.integers(0, 3, (shape[0], 2 * shape[1]), dtype=np.uint8)
    sites, rows = rng.normal(size=shape[1]), rng.normal(size=(shape[0], 1))
    x, s = map(backend.put, (cells, sites))
    plain = type("Plain", (), vars(np) | {"erfc": special.erfc})
    wanted = [np.broadcast_to(part, shape).astype(float) for part in mixed(plain, cells[:, ::2], sites, rows, 0.25, 0)]
    wanted = [part.sum(axis=0) if summed else part[0] if k == 2 else part for k, part in enumerate(wanted)]
    check(fused(mixed, summed=summed)(x[:, ::2], s, rows, 0.25, s), wanted)


def standardised(xp, values, shift):
    shifted, far = xp.exp(values) + shift, shift > 0.0
    centred = shifted - xp.total(shifted) / xp.total(1.0)
    scaled = centred / xp.sqrt(xp.total(centred * centred) + 1.0)
    return shifted, scaled, xp.greatest(xp.where(far, scaled, xp.row())), xp.total(values * xp.row()), far


@SHAPES
def test_totals_over_rows_serve_later_steps_of_the_same_kernel(backend, shape):
    values, shift = np.random.default_rng(2).normal(size=shape), np.linspace(-1, 1, shape[1])
    shifted, row = np.exp(values) + shift, np.arange(shape[0])[:, None]
    centred = shifted - shifted.mean(axis=0)
    scaled = centred / np.sqrt((centred**2).sum(axis=0) + 1.0)
    wanted = shifted, scaled, np.where(shift > 0, scaled, row).max(axis=0), (values * row).sum(axis=0), shift > 0
    check(fused(standardised)(backend.put(values), backend.put(shift)), wanted)


def classified(xp, value):
    return xp.isnan(value), ~(value == 1.0) & (value != 2.0), xp.greatest(value), xp.astype(xp.total(3.0), "uint16")


def test_truths_nan_and_narrow_outputs(backend):
    values = np.tile([[np.nan, 1.0, 2.0, 3.0], [0.0, np.nan, -1.0, 9.0]], 10)
    wanted = np.isnan(values), (values != 1) & (values != 2), values.max(axis=0), np.full(40, 6, np.uint16)
    check(fused(classified)(backend.put(values)), wanted)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint32", "int64", "float32"])
def test_compact_operands_are_read_as_they_are(backend, dtype):
    values = np.tile([0, 1, -1, 100, 2**31 + 5], (2, 9)).astype(dtype)
    check([fused(lambda xp, a, b: a + b)(backend.put(values), backend.put(values[:1]))], [2.0 * values.astype(float)])


def looked_up(xp, site, places, flat, by_row, keys, edges):
    return flat[places], by_row[site], by_row[places], keys.difference(site, site + 1.0), edges.count_below(places)


@pytest.mark.parametrize("entries", [0, 1, 12])
def test_tables_are_read_at_their_nearest_end_and_int64_differences_are_exact(backend, entries):
    places = np.tile([[-5.0, np.nan, 0.0, 2.9, 11.0, 1e30], [1.0, 2.0, 3.0, 4.0, np.inf, -np.inf]], 6)
    flat, by_row = np.arange(5, 5 + entries, dtype=np.uint8), np.arange(2.0 * entries).reshape(2, entries)
    keys, edges = 2**60 + np.arange(37) ** 2, np.arange(entries) - 0.5
    tables = (Table(backend.put(table)) for table in (flat, by_row, keys, edges))
    *found, below = fused(looked_up)(Counting(36), backend.put(places), *tables)
    at, site = (np.clip(np.nan_to_num(a), 0, max(entries - 1, 0)).astype(int) for a in (places, np.arange(36.0)))
    flat, by_row = (flat, by_row) if entries else (np.zeros(1), np.zeros((2, 1)))
    check(found, [flat[at].astype(float), by_row[:, site], np.take_along_axis(by_row, at, 1), np.diff(keys) * 1.0])
    real = ~np.isnan(places)
    np.testing.assert_array_equal(to_host(below)[real], np.searchsorted(edges, places[real]))


class Line(NamedTuple):
    slope: object
    offset: object


def drawn(xp, line, cells, sites, numbers, nothing, *, power):
    assert nothing is None
    return line.slope * sum(cells[:power]) + line.offset, sites[0] * numbers[1] - sites[1]


def test_stacks_tuples_settings_and_deferred_operands(backend):
    rng = np.random.default_rng(3)
    cells, sites = rng.normal(size=(3, 2, 40)), rng.normal(size=(2, 40))
    line = Line(2.0, deferred(lambda xp, a, b: a * b)(*[backend.put(sites[0])] * 2))
    operands = line, Stack(backend.put(cells)), Stack(backend.put(sites)), Stack(np.array([5.0, 7.0])), None
    for power in (2, 3):
        wanted = 2.0 * cells[:power].sum(axis=0) + sites[0] ** 2, 7.0 * sites[0] - sites[1]
        check(fused(drawn, power=power)(*operands), wanted)


def wide(xp, arrays, numbers):
    return tuple(array * number + arrays[0] for array, number in zip(arrays, numbers, strict=True))


def test_a_kernel_may_have_hundreds_of_operands_and_outputs(backend):
    rng = np.random.default_rng(4)
    arrays, numbers = [rng.normal(size=shape) for shape in [(3, 50), (50,), (1, 50), (3, 1)] * 25], rng.normal(size=100)
    check(fused(wide)(list(map(backend.put, arrays)), list(numbers)), wide(np, arrays, numbers))


def test_a_kernel_too_long_to_compile_still_runs(backend, monkeypatch):
    monkeypatch.setattr(tracing, "MOST_STEPS", 3)
    values = np.linspace(0, 1, 40)
    check(
        [fused(lambda xp, x: xp.erfc(xp.round(x) + 2.0 * x))(backend.put(values))],
        [special.erfc(values.round() + 2 * values)],
    )


def test_a_kernel_that_branches_is_refused():
    with native.compiling(True), pytest.raises(TypeError, match=r"use xp\.where"):
        fused(lambda xp, x: x if x > 0.0 else -x)(np.ones(40))
