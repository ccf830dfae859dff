"""The default method's error rates and power, on seeded simulations. docs/validation.md has the full-size ones."""

import numpy as np
import pytest

import gpudss
from gpudss.simulation.truth import region_recovery
from tests.support import measures
from tests.support.settings import SETTINGS, SPANS, Setting, thinned

NULLS = [
    "1 v 1, 30x, independent", "2 v 2, 30x", "3 v 3", "2 v 5, dispersions 3:1", "2 v 5, dispersions 1:3", "4 pairs",
    "4 v 4, batch and age", "3 groups of 3", "3 v 3, 10x, CHH",
]  # fmt: skip


def assert_calibrated(p):
    """At 0.05 and 0.001. These inputs are too small to judge 1e-5."""
    assert (measures.inflation(p)[:2] <= measures.MOST_INFLATION[:2]).all()


@pytest.mark.parametrize(
    "name", [NULLS[1], *(pytest.param(name, marks=pytest.mark.slow) for name in NULLS[:1] + NULLS[2:])]
)
def test_null_sites_and_tiles_keep_their_error_rates(name):
    setting = SETTINGS[name]
    counts = setting.null(120_000)
    for options in *({"span": span, "relabel": False} for span in SPANS), {"tiles": 200}:
        assert_calibrated(measures.p_values(setting.test(counts, **options)))


@pytest.mark.slow
def test_given_regions_of_any_size_keep_their_error_rates():
    setting, random = SETTINGS["3 v 3"], np.random.default_rng(0)
    counts = setting.simulate(200_000, region_share=0, chromosomes=1).counts
    where, first = counts.positions(), np.cumsum(random.choice([1, 2, 5, 20], 25_000))
    regions = where.iloc[first[:-1]].rename(columns={"pos": "start"}).assign(end=where["pos"].to_numpy()[first[1:] - 1])
    p = measures.p_values(setting.test(counts, regions=regions))
    assert_calibrated(p)
    assert measures.inflation(p)[0] > 0.7


def test_tiles_of_one_site_are_unsmoothed_sites(backend):
    counts, groups = gpudss.simulate(sites=400).counts, ("group", "A", "B")
    tiles = gpudss.dml_test(counts, compare=groups, tiles=1, device=backend, chunk_sites=150).to_frame()
    sites = gpudss.dml_test(counts, compare=groups, span=0, permutations=0).to_frame()
    columns = ["diff", "diff.se", "stat"]
    np.testing.assert_allclose(tiles[columns], sites[columns], atol=1e-9)


@pytest.mark.slow
def test_small_inputs_keep_their_error_rates():
    setting = SETTINGS["3 v 3"]
    results = (setting.test(setting.null(100, draw=draw), relabel=False) for draw in range(200))
    assert_calibrated(np.concatenate([measures.p_values(result) for result in results]))


@pytest.mark.slow
@pytest.mark.parametrize("span", SPANS)
def test_uneven_depth_at_low_methylation_is_no_difference(span):
    setting = Setting("uneven", {"mode": "chh", "depth": 30})
    result = setting.test(thinned(setting.null(100_000), 1 / 6), span=span)
    assert_calibrated(measures.p_values(result))
    assert abs(np.nanmean(result["diff"])) < 0.003
    assert gpudss.call_dmr(result).empty


@pytest.mark.slow
def test_large_groups_of_uneven_depth_do_not_differ():
    setting = Setting("uneven", {"groups": (40, 40), "depth": 30})
    result = setting.test(thinned(setting.null(40_000), 1 / 6))
    assert_calibrated(measures.p_values(result))
    assert gpudss.call_dmr(result).empty


@pytest.mark.parametrize("span", [500, pytest.param(0, marks=pytest.mark.slow)])
def test_sites_are_ranked_well_and_regions_found(span):
    setting = SETTINGS["3 v 3"]
    simulation = setting.simulate(200_000)
    ours, dss = (setting.test(simulation.counts, method, span=span) for method in ("calibrated", "dss"))
    shares = [measures.true_shares(result, simulation.truth)[simulation.truth.sum() - 1] for result in (ours, dss)]
    assert 100 * (shares[0] - shares[1]) >= measures.LEAST_GAIN[span]
    found, false = region_recovery(simulation.regions, gpudss.call_dmr(ours))
    assert false <= measures.MOST_FALSE
    assert found >= measures.LEAST_FOUND


def test_the_dss_method_fails_the_same_check():
    setting = SETTINGS["3 v 3"]
    assert measures.inflation(measures.p_values(setting.test(setting.null(50_000), "dss")))[1] > 10
