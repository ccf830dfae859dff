"""Fusion, the compiled elementary functions, scans, and the cache of machine code."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from gpudss.backend import scans
from gpudss.backend.arrays import to_host
from gpudss.backend.fusion import fused
from gpudss.backend.jit import native

RNG = np.random.default_rng(0)


def elementary(xp, x):
    return xp.log(x), xp.exp(x), xp.asin(x)


@pytest.mark.parametrize(
    ("output", "reference", "values"),
    [
        (0, np.log, np.append(np.exp(RNG.uniform(-708, 709, 50_000)), 1 + RNG.normal(0, 1e-6, 10_000))),
        (0, np.log, RNG.uniform(0.25, 4, 50_000)),
        (1, np.exp, RNG.uniform(-40, 40, 50_000)),
        (1, np.exp, RNG.uniform(-708, 709, 50_000)),
        (2, np.arcsin, np.append(RNG.uniform(-1, 1, 50_000), [-1, -0.5, 0, 1e-100, 0.5, 1 - 1e-16, 1])),
    ],
    ids=["log", "log near 1", "exp", "exp far", "asin"],
)
def test_compiled_functions_are_good_to_a_few_ulp(output, reference, values):
    with native.compiling(True):
        np.testing.assert_array_max_ulp(fused(elementary)(values)[output], reference(values), 4)


def test_compiled_functions_at_the_ends_of_their_domains():
    values = np.array([0.0, -2.0, 800.0, -800.0, np.inf, -np.inf, np.nan])
    with native.compiling(True), np.errstate(all="ignore"):
        np.testing.assert_allclose(fused(elementary)(values), elementary(np, values), rtol=1e-15)


def mixed(xp, cells, sites, rows, number, unused):
    chosen = xp.where((sites > 0.0) | (rows < number), xp.minimum(cells, sites), -xp.abs(rows) / (number + 1.0))
    return chosen, cells, xp.round(3.0 * sites) + xp.floor(sites), xp.erfc(xp.sqrt(xp.maximum(rows, 0.0)))


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("shape", [(3, 301), (1, 128), (4, 1), (2, 0)])
def test_operands_broadcast_and_outputs_take_the_whole_shape(backend, shape, summed):
    rng = np.random.default_rng(1)
    cells = rng.integers(0, 3, (shape[0], 2 * shape[1]), dtype=np.uint8)
    sites, rows = rng.normal(size=shape[1]), rng.normal(size=(shape[0], 1))
    x, s, r = map(backend.put, (cells, sites, rows))
    found = fused(mixed, summed=summed)(x[:, ::2], s, r, 0.25, s)
    plain = type("Plain", (), vars(np) | {"erfc": special.erfc})
    for got, want in zip(found, np.broadcast_arrays(*mixed(plain, cells[:, ::2], sites, rows, 0.25, 0)), strict=True):
        want = want.astype(np.float64)
        np.testing.assert_allclose(to_host(got), want.sum(axis=0) if summed else want, atol=1e-14, strict=True)


def wide(xp, *operands):
    return xp.maximum(sum(operands[1:-1], operands[0]), xp.sqrt(operands[-1]))


def test_a_kernel_of_too_many_operands_to_fuse_still_runs(backend):
    values = np.random.default_rng(2).normal(size=(200, 50))
    found = fused(wide)(*map(backend.put, values), 4.0)
    np.testing.assert_allclose(to_host(found), np.maximum(values.sum(axis=0), 2.0), rtol=1e-13)


def test_a_kernel_that_branches_is_refused():
    with native.compiling(True), pytest.raises(TypeError, match=r"use xp\.where"):
        fused(lambda xp, x: x if x > 0.0 else -x)(np.ones(3))


@given(st.lists(st.integers(0, 60), max_size=40), st.lists(st.integers(-300, 300), min_size=1, max_size=4))
def test_ranks(backend, gaps, offsets):
    keys = np.cumsum(np.array(gaps, np.int64) + 1)
    wanted = (keys[None, None, :] < keys[None, :, None] + np.array(offsets)[:, None, None]).sum(axis=2)
    np.testing.assert_array_equal(to_host(scans.ranks(backend.put(keys), offsets)), wanted, strict=True)


@given(st.lists(st.integers(0, 30), max_size=40), st.integers(0, 600))
def test_count_below(backend, entries, count):
    table, values = np.sort(np.array(entries, float)), np.random.default_rng(count).integers(-2, 64, count) / 2
    found = to_host(scans.count_below(backend.put(table), backend.put(np.append(values, np.nan))))
    np.testing.assert_array_equal(found[:-1], (table < values[:, None]).sum(axis=1))
    assert 0 <= found[-1] <= len(table)


@given(st.sampled_from([(), (1,), (3,)]), st.integers(0, 50), st.integers(1, 4), st.integers(-30, 30))
def test_range_sums_and_prefix_sums(backend, rows, sites, bands, power):
    rng = np.random.default_rng(sites)
    values, weights = rng.normal(size=(*rows, sites)) * 10.0**power, rng.random(bands).tolist()
    edges, wanted = np.sort(rng.integers(0, sites + 1, (bands + 1, 7)), axis=0), np.zeros((*rows, 7))
    for b, k in np.ndindex(bands, 7):
        wanted[..., k] += weights[b] * values[..., edges[b, k] : edges[b + 1, k]].sum(axis=-1)
    close = {"rtol": 0, "atol": 1e-13 * 10.0**power, "strict": True}
    found = scans.range_sums(backend.put(values), backend.put(edges), weights)
    np.testing.assert_allclose(to_host(found), wanted, **close)
    prefixes = np.stack([values[..., :k].sum(axis=-1) for k in range(sites + 1)], axis=-1)
    np.testing.assert_allclose(to_host(scans.prefix_sums(backend.put(values))), prefixes, **close)


def test_ranges_of_zeros_and_of_whole_numbers_are_exact(backend):
    rng, edges = np.random.default_rng(3), np.array([[90_000], [90_010]])
    fractions, whole = rng.random((2, 100_000)), rng.integers(0, 2**32, (2, 100_000), dtype=np.uint32)
    fractions[:, 90_000:90_010] = 0.0
    for values in (fractions, whole):
        found = scans.range_sums(backend.put(values), backend.put(edges))
        np.testing.assert_array_equal(to_host(found)[:, 0], values[:, 90_000:90_010].sum(axis=1))


@given(st.lists(st.integers(-99, 99), max_size=70))
def test_suffix_minimum_sort_and_spread(backend, numbers):
    values = np.array(numbers, np.float64)
    there, mask = backend.put(values), values > 0
    assert to_host(scans.suffix_minimum(there)).tolist() == [min(numbers[k:]) for k in range(len(numbers))]
    assert to_host(scans.sort(there)).tolist() == sorted(numbers)
    for dtype, fill in ((np.float64, np.nan), (np.uint16, 0), (np.bool_, False)):
        found = scans.spread(backend.put(values[mask].astype(dtype)), backend.put(mask))
        np.testing.assert_array_equal(to_host(found), np.where(mask, values, fill).astype(dtype), strict=True)


_USE_A_LOOP = """
import sys, numpy as np
from gpudss.backend.fusion import fused
assert fused(lambda xp, x: x * {factor})(np.ones(10**6)).sum() == {factor} * 10**6
print("numba" in sys.modules)
"""


def compiles(cache, factor=3):
    """Whether a new process that uses one loop has to import Numba."""
    command, environment = [sys.executable, "-c", _USE_A_LOOP.format(factor=factor)], {"GPUDSS_CACHE_DIR": str(cache)}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return {"True": True, "False": False}[done.stdout.strip()]


def test_cached_code_is_used_unless_it_is_damaged_or_the_kernel_changed(tmp_path):
    assert compiles(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    assert compiles(tmp_path, factor=4)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file" / "cache")
