"""Small inputs on which DSS's rules go wrong, and that the default method must get right."""

import logging

import numpy as np
import pytest

import gpudss
from tests.support.cases import AB, case


def places(regions):
    return regions.sort_values("start")[["start", "end", "nCG"]].to_numpy().tolist()


def unsmoothed(name, **options):
    return gpudss.dml_test(case(name), compare=AB, span=0, **options)


def test_sites_that_share_a_window_share_its_evidence():
    counts = case("uncovered_neighbours")
    cluster = (counts.positions()["pos"] < 2000).to_numpy()
    covered = counts.total[cluster].all(axis=1)
    assert (len(covered), covered.sum()) == (16, 1)
    p = gpudss.dml_test(counts, compare=AB)["pval"][cluster]
    np.testing.assert_allclose(p, p[covered][0], rtol=1e-9)
    assert p[covered][0] < 0.01


@pytest.mark.parametrize("dis_merge", [None, 10**6])
def test_opposite_signs_stay_apart(dis_merge):
    regions = gpudss.call_dmr(unsmoothed("opposite_signs"), dis_merge=dis_merge).sort_values("start")
    assert places(regions) == [[1400, 1580, 10], [1600, 1780, 10]]
    np.testing.assert_allclose(regions["diff.Methy"], [0.9, -0.9], atol=0.02)
    assert list(regions["direction"]) == ["higher in A", "higher in B"]


def test_the_merge_distance_is_used_as_given():
    result = unsmoothed("merge_distance")
    assert places(gpudss.call_dmr(result, dis_merge=219)) == [[1200, 1580, 20], [1800, 2180, 20]]
    for distance in 220, 500:
        assert places(gpudss.call_dmr(result, dis_merge=distance)) == [[1200, 2180, 50]]


def test_dss_says_which_merge_distance_it_used(caplog):
    with caplog.at_level(logging.WARNING):
        assert len(gpudss.call_dmr(unsmoothed("merge_distance", method="dss"), dis_merge=500)) == 2
    assert "merged within 50 bp" in caplog.text


def test_minimums_are_inclusive():
    result = unsmoothed("three_site_region")
    assert places(gpudss.call_dmr(result, min_cg=3, min_len=81)) == [[1800, 1880, 3]]
    assert gpudss.call_dmr(result, min_cg=4).empty and gpudss.call_dmr(result, min_len=82).empty


@pytest.mark.parametrize("span", [0, 500])
def test_one_strong_region_stands_alone_with_two_relabellings(span):
    result = gpudss.dml_test(case("unmethylated_group"), compare=AB, span=span)
    assert result.info["relabellings"]["count"] == 2
    assert places(gpudss.call_dmr(result)) == [[100020, 101200, 60]]
