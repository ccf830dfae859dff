"""Normal scores of t and F statistics, from the centre to where the p-value underflows."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from gpudss.backend.arrays import to_host
from gpudss.backend.fusion import fused
from gpudss.kernels.scores import KNOWN_VARIANCE, normal_score

DFS = np.array([2, 2.7, 4.5, 8, 23.31, 204, 1200])


def exact_score(wald, tested, df):
    """From the log of the F distribution's tail, integrated relative to the density at its start."""
    start = wald / tested
    if (p := special.fdtrc(tested, df, start)) > 1e-200:
        return -special.ndtri(p / 2)
    a, b, share = tested / 2, (tested + df) / 2, wald / (df + wald)
    rest, _ = integrate.quad(lambda u: np.exp(a * u - b * np.log1p(np.expm1(u) * share)), 0, 100 / (df * share))
    return -special.ndtri_exp(stats.f.logpdf(start, tested, df) + np.log(start * rest / 2))


def scores(device, tested, wald, df):
    wald, df = (device.put(np.array(v, float)) for v in np.broadcast_arrays(wald, df))
    return to_host(fused(normal_score, most=tested)(wald, tested, df))


@pytest.mark.parametrize("tested", [1, 2, *(pytest.param(k, marks=pytest.mark.slow) for k in (5, 40))])
def test_scores_hold_far_into_the_tail(backend, tested):
    walds = np.concatenate([np.geomspace(1e-2, 1e12, 29), tested + np.sqrt(tested) * np.linspace(0, 12, 25)])
    wald, df = (grid.ravel() for grid in np.meshgrid(walds, DFS))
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
def test_a_known_variance_gives_the_chi_square_test(backend, tested):
    wald = np.geomspace(0.2, 200, 40)
    expected = stats.norm.isf(stats.chi2.sf(wald, tested) / 2)
    np.testing.assert_allclose(scores(backend, tested, wald, KNOWN_VARIANCE), expected, rtol=1e-6, atol=1e-6)
