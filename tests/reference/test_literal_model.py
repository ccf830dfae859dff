"""Every kind of design against full matrices, one unit at a time."""

import pickle

import numpy as np
import pytest

from gpudss.backend.arrays import to_host
from gpudss.backend.devices import Device
from gpudss.design.hypotheses import hypothesis
from gpudss.design.mixtures import in_pure_tumour, within_cell_types
from gpudss.design.nuisance import adjusted_for
from gpudss.design.relabel import relabel
from gpudss.methods.calibrated.model import Model
from tests.support.designs import covariates_of, design_of
from tests.support.literal_model import literal_test, on_device, random_reads

RNG = np.random.default_rng(0)
SHARES = RNG.dirichlet([3, 2, 2], 24)
SHEET = {
    "group": "AB" * 12,
    "three": "AABBCC" * 4,
    "pair": np.repeat(list("abcdefghijkl"), 2),
    "litter": "aaabbbbccdeeefffgghhhiij",
    "arm": "xxxyyyyxxyxxxyyyxxyyyxxy",
    "side": "xxyy" * 6,
    "batch": "u" * 11 + "v" * 11 + "ww",
    "age": RNG.integers(20, 70, 24),
    "purity": [0 if k % 2 == 0 else round(RNG.uniform(0.3, 0.9), 2) for k in range(24)],
    **{f"x{k}": RNG.random(24) for k in range(15)},
    **{f"cell{k}": column for k, column in enumerate(SHARES.T)},
}
WIDE = "+".join(f"x{k}" for k in range(15))
CASES = {
    "two groups": ("~group", {"coef": "groupB"}),
    "a third group": ("~0+three+age", {"compare": ("three", "C", "A")}),
    "a rare batch": ("~batch+group+age", {"coef": "age"}),
    "no intercept": ("~0+age+cell0", {"coef": "cell0"}),
    "a term": ("~batch+group", {"term": "batch"}),
    "pairs": ("~pair+group", {"coef": "groupB"}),
    "litters": ("~litter+three+age", {"term": "three"}),
    "pairs with aliased arms": ("~side*group+pair", {"term": "side:group"}),
    "an interaction": ("~three*group", {"compare": ("group", "A", "B")}),
    "between": ("~arm+age+(1|litter)", {"coef": "army"}),
    "within": ("~group+side+(1|pair)", {"coef": "groupB"}),
    "both": ("~arm+age+(1|litter)", {"coef": "age"}),
    "a grouped term": ("~three+(1|litter)", {"term": "three"}),
    "a grouped interaction": ("~side*group+(1|pair)", {"term": "side:group"}),
    "a few large groups": ("~group+age+(1|batch)", {"coef": "age"}),
    "wide": (f"~three+{WIDE}", {"compare": ("three", "B", "A")}),
    "wide with sex": (f"~three+{WIDE}", {"term": "three"}),
    "cells": ("~group+age", {"coef": "groupB"}),
    "purity": ("~pair+group", {"coef": "groupB"}),
    "hidden factors and sex": ("~group+batch", {"coef": "groupB"}),
}


def prepared(case):
    formula, asked = CASES[case]
    design = design_of(formula, **SHEET)
    question = hypothesis(design, **asked)
    if case == "cells":
        design, (_, question, _) = within_cell_types(design, question, covariates_of(**SHEET), list(SHEET)[-3:])
    if case == "purity":
        design, question = in_pure_tumour(design, question, covariates_of(**SHEET), "purity")
    if case == "hidden factors and sex":
        design = adjusted_for(design, hidden=SHARES[:, :2], sex=SHARES[:, 2] > 0.25)
    if case == "wide with sex":
        design = adjusted_for(design, sex=SHARES[:, 2] > 0.25)
    reads = random_reads(24, 32, missing=0.1 if "wide" in case else 0.3, alone=0.5, sex_linked=np.arange(32) % 2 == 0)
    reads.m[1::2, 3] = reads.y[1::2, 3] = 0
    return design, question, reads, [(1.3, 6.3), (2.9, 4.0)][: 1 + (design.grouping is not None)]


def check_site_table(case, backend):
    design, question, reads, priors = prepared(case)
    model = pickle.loads(pickle.dumps(Model(design)))
    asked, response = model.question(question), model.response(on_device(reads, backend))
    table = {name: to_host(values) for name, values in asked.columns(response, priors, df=True).items()}
    effect, variance = map(to_host, asked.effect(response, priors))
    residuals = np.array([list(map(to_host, pair)) for pair in model.residuals(response)])
    step = (question.profiles[0] - question.profiles[1]) @ np.linalg.pinv(question.contrast).T
    assert np.isfinite(table["pval"]).sum() > 20
    for unit in range(32):
        literal = literal_test(design, question, reads, unit, priors)
        if literal is None:
            assert all(np.isnan(values[unit]) for values in table.values())
            assert (variance[unit], effect[:, unit].any()) == (np.inf, False)
            continue
        np.testing.assert_allclose(residuals[:, :, unit], literal.residuals, rtol=1e-7, atol=1e-7)
        np.testing.assert_allclose([table["pval"][unit], table["df"][unit]], [literal.pval, literal.df], rtol=1e-5)
        if asked.tested == 1:
            np.testing.assert_allclose(effect[:, unit], literal.effect * step, rtol=1e-7)
            np.testing.assert_allclose(variance[unit] ** 0.5, literal.error * step, rtol=1e-7)
            assert table["stat"][unit] * effect[0, unit] > 0 <= table["diff"][unit] * effect[0, unit]
        if asked.tested == 1 and design.on_levels:
            np.testing.assert_allclose(table["diff"][unit], np.clip(effect[0, unit] / 2, -1, 1), rtol=1e-9)
            np.testing.assert_allclose(table["diff.se"][unit], variance[unit] ** 0.5 / 2, rtol=1e-9)


def check_scan(case, backend):
    design, question, reads, priors = prepared(case)
    model, relabellings = Model(design), relabel(design, question, count=4, seed=0)
    asked, response = model.question(question, relabellings), model.response(on_device(reads, backend))
    inflation = np.array([1, 1.1, 0.9, 1, 1.2])
    score, winner, crowd = map(to_host, asked.scan(response, priors, inflation=inflation))
    ratios = to_host(asked.ratios(response, priors))
    for unit in range(0, 32, 3):
        each = [literal_test(design, question, reads, unit, priors, tested) for tested in (None, *relabellings.columns)]
        np.testing.assert_allclose(ratios[:, unit], [fit.chi2 / fit.rank if fit else 0 for fit in each], rtol=1e-6)
        best = np.argmax(strengths := [fit.chi2 if fit else 0 for fit in each] / inflation)
        assert (score[unit] > 0) == (each[0] is not None)
        if each[0] is not None:
            assert winner[unit] == (1 + best) * (np.sign(each[best].effect[0]) if asked.tested == 1 else 1)
            assert crowd[unit] == pytest.approx(np.sum((strengths[1:] / strengths[best]) ** 8), rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("check", [check_site_table, check_scan])
@pytest.mark.parametrize("case", CASES)
def test_plain_numpy_is_literal(check, case):
    with (device := Device(compiled=False)).active():
        check(case, device)


@pytest.mark.parametrize("check", [check_site_table, check_scan])
@pytest.mark.parametrize("case", ["pairs", *(pytest.param(c, marks=pytest.mark.slow) for c in CASES if c != "pairs")])
def test_every_device_is_literal(check, case, backend):
    check(case, backend)


@pytest.mark.parametrize("case", ["a third group", "pairs", "between", "a few large groups", "an interaction"])
def test_a_coefficient_is_that_of_its_own_test(case, backend):
    design, question, reads, priors = prepared(case)
    model = Model(design)
    response, step = model.response(on_device(reads, backend)), question.profiles[:1] - question.profiles[1:]
    (value,), (error,), _ = model.estimates(response, priors, step)
    effect, variance = map(to_host, model.question(question).effect(response, priors))
    tested = np.isfinite(variance)
    np.testing.assert_allclose(to_host(value), np.where(tested, effect[0], np.nan), rtol=1e-7)
    if design.grouping is None:
        np.testing.assert_allclose(to_host(error)[tested] ** 2, variance[tested], rtol=1e-7)


@pytest.mark.parametrize("case", ["two groups", "pairs"])
def test_levels_are_reached_from_the_mean_sample(case):
    design, question, reads, priors = prepared(case)
    model = Model(design)
    table = model.question(question).columns(model.response(reads), priors)
    for unit in range(4, 32):
        fit = literal_test(design, question, reads, unit, priors)
        mean, share = (np.average(v, weights=fit.weights) for v in (fit.z, design.matrix[fit.covered, -1]))
        z = mean + (np.array([1, 0]) - share) * fit.effect
        np.testing.assert_allclose([table["mu1"][unit], table["mu2"][unit]], (1 + fit.stretch * np.sin(z)) / 2)
        if case == "two groups":
            weights = [fit.weights @ (design.matrix[fit.covered, -1] == k) for k in (1, 0)]
            error = np.sqrt(np.sum((fit.stretch * np.cos(z) / 2) ** 2 / weights) / np.sum(np.reciprocal(weights)))
            np.testing.assert_allclose(table["diff.se"][unit], error * fit.error)
