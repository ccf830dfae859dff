"""The calibrated method against its literal reference."""

import numpy as np
import pytest

import gpudss
from gpudss.design.hypotheses import hypothesis
from gpudss.design.relabel import relabel
from tests.support import literal
from tests.support import literal_calibrated as reference

CLOSE = {"rtol": 1e-4, "atol": 1e-5}  # the dispersion is searched for, and scores come from a table
RULES = [
    {"fdr": 0.05, "delta": 0, "min_len": 50, "min_cg": 3, "dis_merge": 100},
    {"fdr": 1, "delta": 0.25, "min_len": 200, "min_cg": 5, "dis_merge": 2000},
    {"fdr": 1, "delta": 0, "min_len": 0, "min_cg": 3, "dis_merge": 0},
]
CASES = {
    "1 v 1": ({"groups": (1, 1), "depth": 40, "effect": (0.6, 0.9)}, "~group", "group"),
    "2 v 3, unequal": ({"groups": (2, 3), "group_variance": (4, 1), "sites": 500}, "~group", "group"),
    "sparse": ({"sites": 300, "depth": 8, "missing": 0.4, "mode": "rrbs", "effect": (0.7, 0.9)}, "~group", "group"),
    "pairs": ({"groups": (4, 4), "paired": True}, "~pair+group", "group"),
    "age": ({"groups": (7,), "follow": "age", "batches": 2}, "~batch+age", "age"),
    "three levels": ({"groups": (3, 2, 3)}, "~group", "group"),
}


@pytest.mark.parametrize("span", [0, 500])
@pytest.mark.parametrize("case", CASES)
def test_sites_and_regions_agree(case, span):
    scenario, formula, term = CASES[case]
    counts = gpudss.simulate(**{"sites": 150, "region_share": 0.3, "effect": (0.3, 0.7), "seed": 1} | scenario).counts
    fit = gpudss.dml_fit(counts, formula, span=span, chunk_sites=64)
    result, design, asked = fit.test(term=term, permutations=3), fit.design.matrix, hypothesis(fit.design, term=term)

    where = counts.positions()
    sites = list(map(literal.Site, where.chr, where.pos, counts.methylated.tolist(), counts.total.tolist()))
    tested = reference.levels(sites, design, span)
    weights = reference.sample_weights(tested, design)
    prior = reference.variance_prior(tested, design, weights, span)
    np.testing.assert_allclose(result.info["priors"]["weights"], weights, **CLOSE)
    np.testing.assert_allclose(result.info["priors"]["s0"] + result.info["priors"]["d0"], prior, **CLOSE)

    expected, *relabelled = (
        reference.site_test(tested, matrix, question.contrast, question.profiles, weights, prior, span)
        for matrix, question in [(design, asked), *relabel(fit.design, asked, count=3, seed=0).cases]
    )
    ours = result.to_frame().dropna(subset="stat")
    assert list(ours.chr) == list(expected.chr)
    for column in expected.columns.drop(["chr", "window"]):
        np.testing.assert_allclose(ours[column], expected[column], **CLOSE, err_msg=column)

    for rules in RULES:
        found = gpudss.call_dmr(result, **rules).sort_values(["chr", "start"])
        wanted = reference.regions(expected, relabelled, **rules)
        assert found[["chr", "start", "end"]].to_numpy().tolist() == wanted.drop(columns="qval").to_numpy().tolist()
        np.testing.assert_allclose(found.qval, wanted.qval.to_numpy(float), **CLOSE)
    assert len(wanted), "the loosest rules must leave something to compare"
