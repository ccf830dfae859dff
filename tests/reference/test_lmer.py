"""A grouping against lmerTest's mixed model of the plain levels. The fixture's script made both."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpudss

FIXTURE = Path(__file__).parents[1] / "fixtures" / "r_lmer"


@pytest.mark.parametrize("coef", ["groupB", "visit", "weight"], ids=["between", "within", "both"])
def test_estimates_and_ranks_agree(coef):
    sheet, lmer = (pd.read_csv(FIXTURE / name, sep="\t") for name in ("sheet.tsv", "lmer.tsv"))
    x, n = np.hsplit(np.loadtxt(FIXTURE / "counts.tsv.gz", np.int64), 2)
    counts = gpudss.Counts(
        ["chr1"] * len(x), 1 + 5000 * np.arange(len(x)), x, n, samples=sheet["sample"], covariates=sheet
    )
    fit = gpudss.dml_fit(counts, "~ group + visit + weight + (1|person)", span=0, hidden=0)
    ours, theirs = fit.test(coef=coef, permutations=0).to_frame(), lmer[lmer.coef == coef]
    estimate, expected = ours["diff" if coef == "groupB" else "slope"].to_numpy(), theirs.estimate.to_numpy()
    score = stats.norm.isf(theirs.p / 2) * np.sign(expected)
    assert np.linalg.norm(estimate - expected) < 0.08 * np.linalg.norm(expected)
    assert stats.spearmanr(ours.pval, theirs.p).statistic > 0.97
    assert np.polyfit(score, ours.stat, 1)[0] == pytest.approx(1, abs=0.1)
