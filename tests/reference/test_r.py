"""gpudss and the literal reference against R's DSS, on the outputs that fixtures/r_dss/make_outputs.R wrote."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from tests.support import literal

FIXTURES = Path(__file__).parents[1] / "fixtures" / "r_dss"
CASES, CALLS = (json.loads((FIXTURES / f"{name}.json").read_text()) for name in ("cases", "calls"))

# General designs are closed-form, and the fixtures have 10 digits.
EXACT = {"rtol": 1e-8, "atol": 1e-9}
# R's search for a dispersion stops up to 3.2e-4 from the optimum in log phi, measured against the literal reference's
# exact root. That moves a mean by up to 1.9e-5 and a statistic by up to 1.9e-4 of its size.
SEARCHED = {
    **{name: {"rtol": 5e-4} for name in ("phi1", "phi2", "diff.se")},
    **{name: {"atol": 5e-5} for name in ("mu1", "mu2", "diff", "meanMethy1", "meanMethy2", "diff.Methy")},
    **{name: {"rtol": 3e-4, "atol": 3e-4} for name in ("stat", "pval", "fdr", "postprob.overThreshold")},
    "areaStat": {"rtol": 3e-4, "atol": 1e-3},  # statistics of both signs may cancel
}
# Near phi = 0.99 an empty cell's weight is about 100, which magnifies that shortfall: a mean moves by 4.8e-5 and a
# statistic by 3.9e-4. Given R's dispersions, the literal reference matches this case to 1e-8.
SENSITIVITY = {"two_peaks": 2}


def table(name):
    return pd.read_csv(FIXTURES / name, sep="\t")


def question(case):
    return {key: case[key] for key in ("coef", "term", "contrast") if key in case}


def counts_of(case):
    reads, sheet = table(f"inputs/{case['data']}.tsv.gz"), table(f"inputs/{case['data']}.samples.tsv")
    x, n = (reads[[f"{sample}.{kind}" for sample in sheet["sample"]]].to_numpy() for kind in "XN")
    return gpudss.Counts(reads.chr, reads.pos, x, n, samples=sheet["sample"], covariates=sheet)


@functools.cache
def by_gpudss(name):
    """The site table, and the functions that call loci and regions from it."""
    case = CASES[name]
    options = {"method": "dss", "span": case["span"]}
    if "groups" in case:
        result = gpudss.dml_test(counts_of(case), *case["groups"], **options, equal_disp=case.get("equal_disp", False))
    else:
        result = gpudss.dml_fit(counts_of(case), case["design"], **options).test(**question(case))
    return result.to_frame(), functools.partial(gpudss.call_dml, result), functools.partial(gpudss.call_dmr, result)


@functools.cache
def by_literal(name):
    case = CASES[name]
    counts = counts_of(case)
    where = counts.positions()
    sites = list(map(literal.Site, where.chr, where.pos, counts.methylated.tolist(), counts.total.tolist()))
    if "groups" in case:
        groups = map(counts.rows_of, case["groups"])
        found = literal.two_group_test(sites, *groups, span=case["span"], equal_disp=case.get("equal_disp", False))
    else:
        design = build_design(case["design"], counts.samples, counts.covariates)
        contrast = hypothesis(design, **question(case)).contrast
        found = literal.general_test(sites, design.matrix, contrast, span=case["span"])
    return found, functools.partial(literal.loci, found), functools.partial(literal.regions, found)


def assert_agrees(ours, r, name):
    assert list(ours) == list(r)
    assert list(ours.chr) == list(r.chr)
    for column in r.columns[1:]:
        tolerance = SEARCHED.get(column, EXACT) if "groups" in CASES[name] else EXACT
        tolerance = {kind: limit * SENSITIVITY.get(name, 1) for kind, limit in tolerance.items()}
        np.testing.assert_allclose(ours[column].to_numpy(float), r[column].to_numpy(float), **tolerance, err_msg=column)


def settings(name, kind):
    """Each setting that applies to the case, with R's table for it."""
    r = table(f"outputs/{name}.{kind}.tsv.gz")
    for number, setting in enumerate(CALLS[kind]):
        if "groups" in CASES[name] or not setting["delta"]:
            yield setting, r[r.setting == number].drop(columns="setting")


@pytest.mark.parametrize("run", [by_gpudss, by_literal])
@pytest.mark.parametrize("name", CASES)
class TestAgainstR:
    def test_sites(self, name, run):
        assert_agrees(run(name)[0], table(f"outputs/{name}.sites.tsv.gz"), name)

    def test_loci(self, name, run):
        sites, call, _ = run(name)
        for setting, r in settings(name, "loci"):
            loci, extra = call(**setting), ["postprob.overThreshold"] * bool(setting["delta"])
            assert list(loci) == [*sites, *extra]
            # R's order is arbitrary where its score rounds to 0, so the order is checked by itself.
            score = 1 - loci[extra[0]] if extra else loci.filter(like="pval").iloc[:, 0]
            assert score.is_monotonic_increasing
            r = r.rename(columns={"postprob": "postprob.overThreshold"})
            assert_agrees(*(t[["chr", "pos", *extra]].sort_values("pos") for t in (loci, r)), name)

    def test_regions(self, name, run):
        for setting, r in settings(name, "regions"):
            assert_agrees(run(name)[2](**setting), r, name)
