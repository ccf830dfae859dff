import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpudss
from gpudss.checks.excerpt import DISPERSION, WINDOW, even_ranges, read_ranges, take_excerpt
from gpudss.data.counts import Counts
from gpudss.data.sites import Sites
from gpudss.data.storage import ArrayStorage


def sites_of(sizes):
    pos = np.concatenate([np.arange(1, size + 1) for size in sizes]).astype(np.uint32)
    return Sites(tuple(f"c{k}" for k in range(len(sizes))), np.cumsum([0, *sizes]), pos)


@given(st.lists(st.integers(0, 400), min_size=1, max_size=30), st.integers(1, 20), st.integers(1, 30))
def test_ranges_hold_about_what_is_wanted_and_stay_in_their_chromosomes(sizes, blocks, block):
    sites, wanted = sites_of(sizes), blocks * block
    starts, stops = even_ranges(sites, wanted, block)
    assert (starts[1:] >= stops[:-1]).all()
    assert ((stops > starts) & (stops - starts <= block)).all()
    assert (sites.chromosome_of(starts) == sites.chromosome_of(stops - 1)).all()
    taken = (stops - starts).sum()
    assert taken == len(sites) if len(sites) <= wanted else wanted - block <= taken <= 2 * wanted + block


def test_the_order_of_chromosomes_does_not_change_which_sites_are_taken():
    def taken(sizes):
        sites = sites_of(sizes)
        starts, stops = even_ranges(sites, 320, 16)
        return sorted(zip(np.take(sizes, sites.chromosome_of(starts)), sites.pos[starts], stops - starts, strict=True))

    assert taken([5000, 7, 1200, 3100]) == taken([7, 3100, 5000, 1200])


@pytest.mark.parametrize("grain", [0, 700])
def test_ranges_are_read_whole_and_in_order(grain):
    n = np.random.default_rng(0).integers(0, 99, (40, 20_000), dtype=np.uint8)
    cells = ArrayStorage(n // 2, n)
    cells.grain = grain
    starts, stops = np.array([0, 10, 3000, 9000, 19_990]), np.array([10, 2500, 8000, 9001, 20_000])
    index, x, total = (np.concatenate(part, axis=-1) for part in zip(*read_ranges(cells, starts, stops), strict=True))
    assert index.tolist() == [i for a, b in zip(starts, stops, strict=True) for i in range(a, b)]
    assert (total == n[:, index]).all()
    assert (x == n[:, index] // 2).all()


def test_windows_follow_the_formula():
    counts = gpudss.simulate(sites=83, chromosomes=1, missing=0.3, depth=6).counts
    found, x, n = take_excerpt(counts, np.array([True])), counts.methylated, counts.total
    y, m = (reads / (1 + (n - 1) * DISPERSION) for reads in (x, n))
    assert found.level.shape == (6, 11)
    for k, j in np.ndindex(11, 6):
        window = range(k * WINDOW, min(k * WINDOW + WINDOW, 83))
        departure = sum(y[i, j] - m[i, j] * y[i].sum() / m[i].sum() for i in window)
        level = y[window].sum() / m[window].sum() + (departure and departure / m[window, j].sum())
        assert found.level[j, k] == pytest.approx(np.clip(level, 0, 1))
        assert found.weight[j, k] == pytest.approx(m[window, j].sum())
    assert found.reads.tolist() == n.sum(0).tolist()
    assert found.covered.tolist() == (n > 0).sum(0).tolist()


def test_a_large_input_gives_the_same_bounded_excerpt_from_a_device_or_a_store(strict, tmp_path):
    counts, every = gpudss.simulate(sites=150_000, groups=(1, 1)).counts, np.ones(2, bool)
    expected = take_excerpt(counts, every)
    assert expected.sites == pytest.approx(65_536, rel=0.02)
    on_device = Counts.of(
        counts.sites, ArrayStorage(*map(strict.put, counts.cells.read(0, len(counts)))), counts.samples
    )
    gpudss.write_store(counts, tmp_path / "store")
    for other in on_device, gpudss.read_counts(tmp_path / "store"):
        np.testing.assert_allclose(take_excerpt(other, every).level, expected.level, rtol=1e-12)
