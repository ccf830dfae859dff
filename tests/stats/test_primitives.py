"""The public batched statistics against SciPy and NumPy, on each kind of device."""

import numpy as np
import pytest
from scipy import optimize, stats

import gpudss
from gpudss.backend.arrays import is_device_array, to_host


def run(backend, function, *arrays, **options):
    found = function(*map(backend.put, arrays), **options)
    found = found if isinstance(found, tuple) else (found,)
    assert all(is_device_array(array) != backend.is_host for array in found)
    return [to_host(array) for array in found]


@pytest.mark.parametrize("span", [0, 1, 101, 500])
def test_moving_average(backend, span):
    rng = np.random.default_rng(0)
    pos, chromosome = np.tile(np.cumsum(rng.integers(1, 90, 100)), 2), np.repeat([0, 7], 100)
    values = rng.random((200, 3)) * [1e-9, 1, 1e9]
    inside = (np.abs(pos - pos[:, None]) <= span // 2) & (chromosome == chromosome[:, None])
    wanted = inside @ values / inside.sum(axis=1, keepdims=True)
    for column in (slice(None), 0):
        (found,) = run(backend, gpudss.moving_average, values[:, column], pos, chromosome=chromosome, span=span)
        np.testing.assert_allclose(found, wanted[:, column], rtol=1e-10, strict=True)


@pytest.mark.parametrize("each_sample", [False, True])
def test_dispersion_is_the_mode_of_scipys_posterior(backend, each_sample):
    rng = np.random.default_rng(1)
    n, mean = rng.poisson(rng.choice([1, 20, 500], (30, 1)), (30, 4)), rng.uniform(0.05, 0.95, (30, 1))
    x = rng.binomial(n, rng.beta(8 * mean, 8 * (1 - mean), n.shape))
    mean = mean + rng.uniform(-0.04, 0.04, n.shape) if each_sample else mean[:, 0]

    def cost(t, site):
        size, mu = np.expm1(-t), mean[site]
        return ((t + 2.5) / 0.8) ** 2 / 2 - stats.betabinom.logpmf(x[site], n[site], mu * size, (1 - mu) * size).sum()

    modes = [
        optimize.minimize_scalar(cost, bounds=(-5, -0.02), args=(k,), options={"xatol": 1e-8}).x for k in range(30)
    ]
    (found,) = run(backend, gpudss.eb_dispersion, x, n, mean, m0=-2.5, tau=0.8)
    np.testing.assert_allclose(found, np.exp(modes), rtol=1e-5)


@pytest.mark.parametrize("shape", [(60,), (20, 3)])
def test_wald_test(backend, shape):
    mu1, mu2, variance = np.random.default_rng(2).uniform(0.01, 1, (3, *shape))
    variance = variance / 20
    stat, pval = run(backend, gpudss.wald_test, mu1, mu2, variance)
    np.testing.assert_allclose(stat, (mu1 - mu2) / np.sqrt(variance), rtol=1e-14, strict=True)
    np.testing.assert_allclose(pval, 2 * stats.norm.sf(np.abs(stat)), rtol=1e-11, atol=1e-300)


def test_weighted_least_squares(backend):
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(8), np.repeat([0, 1], 4), rng.uniform(2e4, 3e4, 8)])
    z, w = rng.normal(size=(40, 8)), rng.uniform(0.1, 30, (40, 8)) * 10.0 ** rng.integers(-12, 12, (40, 1))
    w[0], w[1, 4:], w[2, 3], z[2, 3] = 0, 0, 0, np.nan
    beta, errors = run(backend, gpudss.weighted_least_squares, z, w, design=design)
    assert np.isnan(beta[:2]).all() and np.isnan(errors[:2]).all()
    for site in range(2, 40):
        root = np.sqrt(w[site])
        inverse = np.linalg.pinv(design * root[:, None])
        np.testing.assert_allclose(beta[site], inverse @ (np.nan_to_num(z[site]) * root), rtol=1e-8)
        np.testing.assert_allclose(errors[site], np.linalg.norm(inverse, axis=1), rtol=1e-8)


@pytest.mark.parametrize(
    "pvals",
    [[], [np.nan], [1.0], [0.0, 0.0, np.nan, 1.0, 0.04], np.round(np.random.default_rng(4).random(999) ** 3, 3)],
    ids=len,
)
def test_benjamini_hochberg(backend, pvals):
    wanted = np.array(pvals, np.float64)
    (found,) = run(backend, gpudss.benjamini_hochberg, wanted.copy())
    wanted[~np.isnan(wanted)] = stats.false_discovery_control(wanted[~np.isnan(wanted)])
    np.testing.assert_allclose(found, wanted, rtol=1e-14, strict=True)


ONES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (gpudss.moving_average, (ONES, [1, 3, 2]), "sorted"),
        (gpudss.moving_average, (ONES, [1, 2]), "one position for each site"),
        (gpudss.moving_average, ([1, np.nan], [1, 2]), "finite"),
        (gpudss.moving_average, (np.ones((1, 1, 1)), [1]), "shape"),
        (gpudss.eb_dispersion, (ONES, ONES, [0.5, 0.5]), "mean the same"),
        (gpudss.eb_dispersion, (2 * ONES, ONES, ONES / 2), "methylated <= total"),
        (gpudss.wald_test, ([1, 2], [1, 2, 3], 1.0), "shape of mu1"),
        (gpudss.weighted_least_squares, (ONES, ONES, np.ones((3, 1))), "design"),
        (gpudss.benjamini_hochberg, ([0.5, 1.5],), "from 0 to 1"),
    ],
)
def test_bad_input_is_a_clear_error(function, arguments, message):
    with pytest.raises(gpudss.InputError, match=message):
        function(*arguments)
