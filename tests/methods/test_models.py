"""Whole analyses with groupings, absent levels, mixtures and interactions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gpudss
from gpudss.design.hypotheses import hypothesis
from gpudss.design.mixtures import within_cell_types
from gpudss.design.model import Relabellings
from gpudss.design.nuisance import adjusted_for
from gpudss.design.relabel import relabel
from gpudss.methods.calibrated.model import Model
from tests.support.designs import covariates_of, design_of
from tests.support.literal_model import random_reads
from tests.support.runs import command

REPORTS = Path(__file__).parents[3] / "shared" / "cases" / "reports"
B_MINUS_A = "group", "B", "A"
SITES = 2_000
POS = 60 * np.arange(1, SITES + 1)
CHANGED = np.arange(SITES) % 200 // 20 == 5  # ten regions of 20 sites


def wave(rng, count):
    """Noise that ten neighbours share, for `count` samples."""
    return np.repeat(rng.normal(size=(SITES // 10, count)), 10, axis=0)


def counts_of(rng, levels, absent=False, **columns):
    total = rng.poisson(25, levels.shape) * ~np.asarray(absent)
    sheet = pd.DataFrame({"sample": [f"s{j}" for j in range(levels.shape[1])], **columns})
    return gpudss.Counts(
        ["chr1"] * SITES, POS, rng.binomial(total, levels), total, samples=sheet["sample"], covariates=sheet
    )


def assert_finds(result, difference, tolerance):
    regions = gpudss.call_dmr(result)
    overlaps = (regions.start.to_numpy()[:, None] <= POS[CHANGED][19::20]) & (
        regions.end.to_numpy()[:, None] >= POS[CHANGED][::20]
    )
    true = overlaps.any(axis=1)
    assert overlaps.sum(axis=0).tolist() == [1] * 10
    assert (~true).sum() <= 2
    assert regions["diff.Methy"][true].median() == pytest.approx(difference, abs=tolerance)


def visits(change, seed=0):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(16), 3)
    levels = expit(0.3 * wave(rng, 16))[:, person] + change * np.outer(CHANGED, person % 2)
    return counts_of(rng, levels.clip(0, 1), group=np.where(person % 2, "B", "A"), person=person)


def test_visits_hold_their_error_rate_only_with_their_grouping(caplog):
    grouped = gpudss.dml_fit(visits(0), "~ group + (1|person)").test(compare=B_MINUS_A)
    assert "(1|person)" not in caplog.text
    assert np.mean(grouped["pval"] < 0.05) < 0.08
    ignored = gpudss.dml_test(visits(0), compare=B_MINUS_A, hidden=0)
    assert np.mean(ignored["pval"] < 0.05) > 0.15
    assert any("(1|person)" in note for note in ignored.notes)


@pytest.mark.slow
def test_at_most_one_null_study_of_visits_in_twenty_has_a_region():
    fits = (gpudss.dml_fit(visits(0, seed), "~ group + (1|person)") for seed in range(100))
    assert sum(not gpudss.call_dmr(fit.test(compare=B_MINUS_A)).empty for fit in fits) <= 5


def test_a_grouping_gives_the_true_labels_no_advantage():
    """Visits that agree exactly put the variance at its floor, which must not depend on the labels."""
    person, reads = np.repeat(np.arange(8), 3), random_reads(8, missing=0)
    reads.y, reads.m = (30 * reads.y / reads.m)[person], np.full((24, 40), 30.0)
    reads.load = reads.m.sum(axis=0)
    labels = [np.isin(person, group).astype(float) for group in ([0, 1, 2, 3], [0, 1, 4, 5])]
    ratios = []
    for true, other in labels, labels[::-1]:
        model = Model(design := design_of("~ group + (1|person)", group=true, person=person))
        question = model.question(hypothesis(design, coef=1), Relabellings(other[None, :, None], ""))
        ratios.append(question.ratios(model.response(reads), [(0.5, 4.0), (6.0, 4.0)]))
    np.testing.assert_allclose(ratios[0], ratios[1][::-1], rtol=1e-7)


def test_the_least_error_gives_a_cell_type_no_advantage_over_its_relabellings():
    shares = dict(zip("xyz", np.random.default_rng(0).dirichlet([3, 2, 2], 40).T, strict=True))
    design = design_of("~ group", group="AB" * 20)
    design, (asked, *_) = within_cell_types(design, hypothesis(design, coef=1), covariates_of(**shares), "xyz")
    model = Model(design)
    question = model.question(asked, relabel(design, asked, count=4, seed=0))
    winners = question.scan(model.response(random_reads(40, 1000)), [(1.0, 8.0)], floor=1.0)[1]
    assert np.mean(np.abs(winners) == 1) == pytest.approx(1 / 5, abs=0.06)


def test_an_effect_between_persons_is_found():
    assert_finds(gpudss.dml_fit(visits(0.25), "~ group + (1|person)").test(compare=B_MINUS_A), 0.25, 0.03)


@pytest.mark.parametrize("formula", ["~ pair + group", "~ sex + group", "~ sex + pair + group", "~ group + (1|pair)"])
def test_absent_pairs_and_levels_drop_no_site(formula):
    rng, pair, tumour = np.random.default_rng(1), np.arange(16) // 2, np.arange(16) % 2
    levels = 0.3 + 0.02 * wave(rng, 8)[:, pair] + 0.3 * np.outer(CHANGED, tumour)
    absent = np.outer(np.arange(SITES) >= SITES // 2, pair < 4)
    sheet = {"group": list("AB" * 8), "pair": [f"p{k}" for k in pair], "sex": np.where(pair < 4, "F", "M")}
    result = gpudss.dml_fit(counts_of(rng, levels, absent, **sheet), formula).test(compare=B_MINUS_A)
    assert np.isfinite(result["pval"]).all()
    assert_finds(result, 0.3, 0.02)


def test_hidden_factors_cost_no_site_its_test():
    design, reads, priors = design_of("~group", group="AB" * 6), random_reads(12, missing=0), [(1.0, 8.0)]
    reads.m[5:, :10] = reads.y[5:, :10] = 0
    models = Model(design), Model(adjusted_for(design, hidden=np.random.default_rng(0).normal(size=(12, 4))))
    plain, adjusted = (
        m.question(hypothesis(design, coef=1)).columns(m.response(reads), priors)["stat"] for m in models
    )
    assert np.isclose(plain, adjusted).tolist() == [True] * 10 + [False] * 30


def test_a_term_tests_the_levels_that_have_reads():
    design, reads = design_of("~group", group="ABC" * 3), random_reads(9, missing=0)
    reads.m[0::3] = reads.y[0::3] = 0
    model = Model(design)
    term, two = (
        model.question(hypothesis(design, **asked)).columns(model.response(reads), [(1.0, 8.0)])
        for asked in ({"term": "group"}, {"compare": ("group", "B", "C")})
    )
    assert np.isnan(term["mu.A"]).all()
    np.testing.assert_allclose(
        [term["pval"], term["mu.B"], term["diff"]], [two["pval"], two["mu1"], abs(two["diff"])], 1e-5
    )


def test_an_interaction_is_on_the_scale_of_levels():
    rng, drug, after = np.random.default_rng(2), np.arange(16) // 8, np.arange(16) % 2
    both = np.arange(SITES) % 200 < 40  # the groups differ here, before and after alike
    levels = 0.05 + 0.15 * after + 0.4 * np.outer(both, drug) + 0.3 * np.outer(CHANGED, drug * after)
    sheet = {"animal": [f"m{k // 2}" for k in range(16)], "arm": np.where(drug, "drug", "ctrl"), "time": list("ab" * 8)}
    result = gpudss.dml_fit(counts_of(rng, levels, **sheet), "~ animal + arm * time").test(term="arm:time")
    assert_finds(result, 0.3, 0.02)
    np.testing.assert_allclose([result["mu1"][both].mean(), result["mu2"][both].mean()], 0.6, atol=0.02)


def test_purity_gives_the_difference_in_pure_tumour():
    rng = np.random.default_rng(3)
    purity = np.tile([0, 1], 6) * rng.uniform(0.3, 0.9, 12)
    counts = counts_of(rng, 0.1 + 0.6 * np.outer(CHANGED, purity), group=list("AB" * 6), purity=purity)
    assert_finds(gpudss.dml_test(counts, compare=B_MINUS_A, purity="purity"), 0.6, 0.03)


def test_each_cell_type_gets_a_folder_with_its_own_regions(tmp_path):
    rng = np.random.default_rng(4)
    shares = rng.dirichlet([3, 2, 2], 30)
    levels = expit(wave(rng, 3) - 1.5) @ shares.T + 0.5 * np.outer(CHANGED, shares[:, 1] * (np.arange(30) % 2))
    counts = counts_of(rng, levels.clip(0, 1), group=list("AB" * 15), **dict(zip("xyz", shares.T, strict=True)))
    gpudss.write_store(counts, tmp_path / "in.zarr")
    assert not command(
        "run", tmp_path / "in.zarr", "--compare", *B_MINUS_A, "--cells", "x,y,z", "--out", tmp_path / "r"
    )
    assert_finds(gpudss.load(tmp_path / "r" / "y"), 0.5, 0.05)
    assert [len(pd.read_csv(tmp_path / "r" / name / "dmrs.tsv", sep="\t")) <= 1 for name in "xz"] == [True, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda counts: gpudss.dml_test(counts, compare=B_MINUS_A, cells=["person"]), "dml_test_mixture"),
        (lambda counts: gpudss.dml_fit(counts, "~ group", purity="person"), "dml_test_mixture"),
        (lambda counts: gpudss.dml_test_mixture(counts, compare=B_MINUS_A), "either cells"),
        (lambda counts: gpudss.dml_test(counts, compare=B_MINUS_A, purity="person", method="dss"), "does not apply"),
        (lambda counts: gpudss.dml_fit(counts, "~ group + (1|person)", method="dss"), "no groupings"),
    ],
)
def test_what_cannot_be_fitted_is_refused(call, message):
    with pytest.raises(gpudss.InputError, match=message):
        call(visits(0))


@pytest.mark.skipif(not REPORTS.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    ("case", "formula", "asked", "differences"),
    [
        ("oxbs_interaction", "~ group * assay", {"term": "group:assay"}, []),
        ("pair_missing_drops_site", "~ person + parent", {"compare": ("parent", "mat", "pat")}, [0.86] * 10),
        ("repeated_measures", "~ animal + treatment * time", {"term": "treatment:time"}, [-0.30, -0.32, -0.26]),
    ],
)
def test_reported_designs(case, formula, asked, differences):
    result = gpudss.dml_fit(gpudss.read_counts(REPORTS / case / "samples.tsv"), formula).test(**asked)
    assert np.isfinite(result["pval"]).all()
    np.testing.assert_allclose(gpudss.call_dmr(result).sort_values("start")["diff.Methy"], differences, atol=0.035)
