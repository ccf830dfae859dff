"""Normal scores of t and F statistics, from the centre to where the p-value underflows."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from gpudss.backend.arrays import to_host
from gpudss.methods.calibrated.scores import CANDIDATE_SCORE, Scores

DFS = np.array([2, 4.5, 8, 23.5, 204, 1200])


def exact_score(wald, tested, df):
    """From the log of the F distribution's tail, integrated relative to the density at its start."""
    start, log_density = wald / tested, stats.f(tested, df).logpdf
    if (p := stats.f.sf(start, tested, df)) > 1e-200:
        return stats.norm.isf(p / 2)
    a, b, share = tested / 2, (tested + df) / 2, wald / (df + wald)
    rest, _ = integrate.quad(lambda u: np.exp(a * u - b * np.log1p(np.expm1(u) * share)), 0, 100 / (df * share))
    return -special.ndtri_exp(log_density(start) + np.log(start * rest / 2))


def scores(device, tested, wald, df, sampling=1e-30):
    table, (wald, df) = Scores(tested, DFS), (device.put(np.array(v, float)) for v in np.broadcast_arrays(wald, df))
    return to_host(table.score(wald, 0.0 * df + 1.0, df, table.row(df), 0.0 * df + sampling))


@pytest.mark.parametrize("tested", [1, 2, 5])
def test_scores_hold_far_into_the_tail(backend, tested):
    wald, df = (grid.ravel() for grid in np.meshgrid(np.geomspace(1e-2, 1e12, 29), DFS))
    expected = [exact_score(value, tested, d) for value, d in zip(wald, df, strict=True)]
    assert max(expected) > 100  # a p-value of 1e-308 is a score of 37.5
    np.testing.assert_allclose(scores(backend, tested, wald, df), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("tested", [1, 3])
def test_scores_rise_from_zero(strict, tested):
    with strict.active():
        found = scores(strict, tested, np.append(0, np.geomspace(1e-2, 1e15, 20_000)), 8)
    assert found[0] == pytest.approx(0, abs=1e-12)
    assert (np.diff(found) > 0).all()


@pytest.mark.parametrize("tested", [1, 3])
def test_no_score_beats_that_of_read_sampling(backend, tested):
    wald = np.geomspace(1, 1e3, 20)
    expected = stats.norm.isf(stats.chi2.sf(wald / 5, tested) / 2)
    np.testing.assert_allclose(scores(backend, tested, wald, 1200, sampling=5), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("tested", [1, 2, 5])
def test_the_critical_values_are_where_a_score_makes_a_candidate(tested):
    table, ones = Scores(tested, DFS), np.ones(len(DFS))
    critical, least = table.thresholds(table.row(DFS), ones)
    for wald, variance, sampling in (critical, ones, 1e-30 * ones), (least, 1e-30 * ones, ones):
        np.testing.assert_allclose(table.score(wald, variance, DFS, table.row(DFS), sampling), CANDIDATE_SCORE, 1e-6)
