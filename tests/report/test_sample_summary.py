import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.report import sample_summary
from gpudss.report.sample_summary import summarise_samples


def test_depth_and_methylation_worked_by_hand():
    x, n = [[3, 0, 0], [10, 1, 0], [0, 0, 0], [0, 2, 0]], [[10, 0, 0], [10, 4, 0], [40, 0, 0], [0, 2, 0]]
    checks = summarise_samples(gpudss.Counts("chr1", [1, 2, 3, 4], x, n))
    np.testing.assert_allclose(checks.covered, [0.75, 0.5, 0])
    np.testing.assert_allclose(checks.depth, [20, 3, np.nan])
    np.testing.assert_allclose(checks.level, [1.3 / 3, 0.625, np.nan])
    assert checks.at_least[:, checks.depths == 3].ravel().tolist() == [0.75, 0.25, 0]
    assert np.flatnonzero(checks.histogram[0]).tolist() == [0, 3, 9]
    assert checks.nearest[2] == -1
    assert np.isnan(checks.correlation[0, 1])


def test_correlations_are_pearsons_over_the_tiles_that_both_samples_cover():
    counts = gpudss.simulate(sites=3000, depth=3, missing=0.4).counts
    places = counts.positions()
    x, n = (
        pd.DataFrame(reads.astype(int)).groupby([places["chr"], places["pos"] // 1000], observed=True).sum()
        for reads in (counts.methylated, counts.total)
    )
    assert (n < 10).any(axis=None)
    np.testing.assert_allclose(summarise_samples(counts).correlation, (x / n.where(n >= 10)).corr())


def test_a_swapped_sample_lies_with_its_true_group_and_a_shallow_one_stays_with_its_own():
    counts = gpudss.simulate(sites=20_000, groups=(4, 4)).counts
    x, n = counts.methylated.astype(int), counts.total.astype(int)
    x[:, [0, 7]], n[:, [0, 7]] = x[:, [7, 0]], n[:, [7, 0]]
    random = np.random.default_rng(0)
    x[:, 1], unmethylated = random.binomial(x[:, 1], 0.1), random.binomial(n[:, 1] - x[:, 1], 0.1)
    n[:, 1] = x[:, 1] + unmethylated
    checks = summarise_samples(gpudss.Counts(counts.positions()["chr"], counts.sites.pos, x, n))
    truly_b = np.array([1, 0, 0, 0, 1, 1, 1, 0], bool)
    np.testing.assert_array_equal(checks.scores[:, 0] < 0, truly_b)
    np.testing.assert_array_equal(truly_b[checks.nearest], truly_b)
    assert 1 > checks.explained.sum() > checks.explained[0] > 1.5 * checks.explained[1]


def test_large_counts_are_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(sample_summary, "_KEPT_CELLS", 0)
    n = np.repeat([[10, 10], [30, 30]], 50_000, axis=0)
    checks = summarise_samples(gpudss.Counts("chr1", np.arange(1, 100_001), n // 2, n))
    assert checks.sites <= 10_000
    assert checks.depth == pytest.approx([20, 20])
