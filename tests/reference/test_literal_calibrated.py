"""The calibrated method's reads, priors and scan against literal references. test_literal_model.py has the fit."""

import numpy as np
import pytest
from scipy import stats

import gpudss
from gpudss.backend.arrays import to_host
from gpudss.methods.calibrated.prior import f_quantile, fit_prior
from gpudss.methods.calibrated.reads import Features, Weigher, sides
from gpudss.regions.assembly import Null
from gpudss.regions.scan import BINS, ScanWindows, score_bins
from gpudss.runtime.chunk import Chunk
from gpudss.stats.smoothing import Windows
from tests.support import literal
from tests.support import literal_calibrated as reference

GROUPS = (0, 1), (2, 3, 4)


@pytest.fixture(scope="module")
def study():
    counts = gpudss.simulate(sites=450, groups=(2, 3), missing=0.4, mode="rrbs", chromosomes=2, seed=1).counts
    where = counts.positions()
    return counts, list(map(literal.Site, where.chr, where.pos, counts.methylated.tolist(), counts.total.tolist()))


@pytest.mark.parametrize("span", [0, 500])
def test_reads_agree(study, span, backend):
    (counts, sites), weigher = study, Weigher(sides(5, GROUPS))
    keys, cells = backend.put(counts.sites.keys(0, len(sites))), map(backend.put, counts.cells.read(0, len(sites)))
    terms, _ = weigher.terms(Chunk(keys, slice(0, len(sites)), 0, dict(zip("xn", cells, strict=True))))
    weighed = [reference.weighed(site, GROUPS) for site in sites]
    if span:
        edges, weighed = Windows(keys, span).edges, reference.steadied(sites, GROUPS)
        terms = terms.steadied(keys).running().over(edges[0, :], edges[1, :])
    reads = weigher.reads(terms, keys, smoothed=bool(span))
    expected = [reference.unit_reads([weighed[k] for k in near]) for near in literal.windows(sites, span // 2)]
    for ours, theirs in zip(reads[:3], zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(to_host(ours).T, theirs, atol=1e-6)


def test_windows_and_peaks_agree(study, backend):
    (counts, sites), random = study, np.random.default_rng(0)
    size, expected = len(sites), reference.scan_windows(sites, 2000)
    windows = ScanWindows(backend.put(counts.sites.keys(0, size)), counts.sites.offsets, 2000)
    edges = enumerate(zip(to_host(windows.first), to_host(windows.stop), strict=True))
    assert [(place, a, b) for place, (a, b) in edges if b > a] == [window[:3] for window in expected]

    score, winner = np.zeros(size), random.choice([-2.0, -1.0, 1.0, 2.0, 3.0], size)
    score[[window.place for window in expected]] = 2.5 + random.permutation(len(expected)) / 256
    scored = [backend.put(values) for values in (score, winner, np.full(size, 2.0))]
    even = backend.put(np.full((1, size), 0.1)), backend.put(np.ones(size))
    found, null = windows.peaks(scored, even, slice(0, size))
    places = np.array([window.place for window in reference.peaks(expected, score, winner)])
    true = np.abs(winner[places]) == 1
    assert 10 < true.sum() < len(places) - 10
    np.testing.assert_array_equal(found.score, score[places[true]])
    np.testing.assert_array_equal(null, 2 * np.bincount(score_bins(score[places[~true]]), minlength=BINS))


@pytest.mark.parametrize("relabellings", [0, 2, 50])
def test_q_values_agree(relabellings):
    random = np.random.default_rng(relabellings)
    scores, null = (np.round(128 * (2.75 + random.exponential(tail, 40))) / 128 for tail in (0.9, 0.3))
    ours = Null(np.bincount(score_bins(null), minlength=BINS), relabellings, 5000).q_values(scores)
    np.testing.assert_allclose(ours, reference.q_values(scores, null, relabellings, 5000))


@pytest.mark.parametrize("df", [1, 2, 9, 200])
def test_quantiles_of_f_have_two_digits(df):
    others = np.array([2, 4.5, 30, 1000])
    for chance in 0.5, 0.95, 0.99:
        np.testing.assert_allclose(f_quantile(df, others, chance), stats.f.ppf(chance, df, others), rtol=0.01)


def test_a_known_prior_is_recovered():
    random, units, slopes = np.random.default_rng(0), 30_000, np.array([0.4, 0.5, -0.3, 0.8, 0.0])
    features = Features(*random.uniform([[-3], [1], [3], [-1], [0]], [[-0.7], [4], [6], [1], [3]], (5, units)))
    scale, df = np.exp(0.2 + slopes @ features), random.choice([3.0, 4.0, 4.0], units)
    prior = fit_prior(features, df * scale * random.f(df, 7), df, np.ones(units))
    np.testing.assert_allclose(prior.slopes, slopes, atol=0.05)
    np.testing.assert_allclose(prior.at(features)[0], scale, rtol=0.1)
    assert prior.df == pytest.approx(7, rel=0.1)
