"""The operations along sites, on every kind of device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudss.backend import scans
from gpudss.backend.arrays import to_host
from gpudss.backend.fusion import fused


@given(st.lists(st.integers(0, 60), max_size=40), st.lists(st.integers(-300, 300), min_size=1, max_size=4))
def test_ranks(backend, gaps, offsets):
    keys = np.cumsum(np.array(gaps, np.int64) + 1)
    wanted = (keys[None, None, :] < keys[None, :, None] + np.array(offsets)[:, None, None]).sum(axis=2)
    np.testing.assert_array_equal(
        to_host(scans.ranks(backend.put(keys), offsets)), wanted.astype(np.int32), strict=True
    )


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


def spread_over_rows(xp, first, second):
    return xp.total(first * second)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float64"])
def test_range_sums_are_an_operand_of_a_kernel(backend, dtype):
    rng = np.random.default_rng(4)
    values, (first, stop) = (rng.random((3, 500)) * 3).astype(dtype), np.sort(rng.integers(0, 401, (2, 77)), axis=0)
    sums, ends = scans.running_sums(backend.put(values)[:, 100:]), (backend.put(first), backend.put(stop))
    wanted = [
        np.square(values[:, 100 + a : 100 + b].sum(axis=1, dtype=float)).sum() for a, b in zip(first, stop, strict=True)
    ]
    np.testing.assert_allclose(to_host(fused(spread_over_rows)(sums.over(*ends), sums.over(*ends))), wanted, rtol=1e-12)


def test_with_a_unit_a_ranges_sum_is_the_same_whatever_comes_before(backend):
    values, unit = np.random.default_rng(5).normal(size=(2, 3_000)), 2.0**-50
    values[:, :2_000] = 1_000.0  # the running total passes 2 ** 63 units many times
    first = backend.put(np.arange(2_000, 2_900))
    whole, part = (
        to_host(
            fused(lambda xp, sums: sums)(
                scans.running_sums(backend.put(values[:, skip:]), unit=unit).over(first - skip, first - skip + 9)
            )
        )
        for skip in (0, 2_000)
    )
    np.testing.assert_array_equal(whole, part)
    np.testing.assert_allclose(whole[:, 0], values[:, 2_000:2_009].sum(axis=1), atol=1e-14)


@given(st.lists(st.booleans(), max_size=40))
def test_nonzero(backend, truths):
    mask = np.array([truths, truths[::-1]], np.bool_)
    np.testing.assert_array_equal(to_host(scans.nonzero(backend.put(mask))), np.flatnonzero(mask), strict=True)
