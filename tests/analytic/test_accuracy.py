"""Inputs on which the textbook formulas fail in float64, against the same formulas at 50 digits."""

import mpmath as mp
import numpy as np
import pytest

from exactpost import analytic


@pytest.fixture(autouse=True)
def _fifty_digits():
    with mp.workdps(50):
        yield


def exact(array):
    return mp.matrix(np.asarray(array, float).tolist())


def floats(matrix):
    return np.array(matrix.tolist(), float).squeeze()


@pytest.mark.parametrize(("prior_mean", "count"), [(1e8, 1.0), (0.0, 1e-20)])
def test_normal_gamma_far_from_zero(prior_mean, count):
    y = 1e8 + np.random.default_rng(0).standard_normal(1000)
    prior = analytic.NormalGamma(
        prior_mean=prior_mean, prior_count=count, prior_shape=2, prior_rate=1
    )
    points, k, m = [mp.mpf(value) for value in y], mp.mpf(count), mp.mpf(prior_mean)
    mean = (k * m + sum(points)) / (k + len(y))
    rate = 1 + (sum(value**2 for value in points) + k * m**2 - (k + len(y)) * mean**2) / 2
    after = prior.update(y)
    assert after.rate == pytest.approx(float(rate), rel=1e-13, abs=0)
    assert abs(after.loc - float(mean)) <= np.spacing(1e8)


@pytest.mark.parametrize("seed", range(5))
def test_a_precision_of_condition_1e10(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((5, 5)))[0]
    spectrum = np.geomspace(1, 1e10, 5)
    precision = axes * spectrum @ axes.T
    precision = (precision + precision.T) / 2
    y = 3 + rng.standard_normal((20, 5)) / np.sqrt(spectrum) @ axes.T
    found = analytic.GaussianMean(precision=precision, prior_mean=[0] * 5, prior_sd=10).posterior(y)
    cov = (20 * exact(precision) + mp.eye(5) / 100) ** -1
    mean = cov * exact(precision) * exact(y).T * mp.ones(20, 1)
    sd = np.sqrt(np.diag(floats(cov)))
    assert np.abs((found.mean["mu"] - floats(mean)) / sd).max() < 1e-8
    assert found.sd["mu"] == pytest.approx(sd, rel=1e-6)


def test_a_regression_like_longleys():
    """Six trending series in their own units, among them the year."""
    rng, years = np.random.default_rng(0), np.arange(1947.0, 1963)
    trend = np.outer(years - 1947, [2, 2e4, 100, 60, 1400, 1]) + np.array(
        [83, 2e5, 2e3, 2e3, 1e5, 1947]
    )
    x = trend + rng.standard_normal((16, 6)) * [1, 8e3, 600, 600, 500, 0]
    y = -3.5e6 + x @ [15, -0.04, -2, -1, -0.05, 1830] + 300 * rng.standard_normal(16)
    after = analytic.NormalInverseGamma(
        prior_mean=[0] * 7, prior_relative_sd=1e8, prior_shape=1, prior_scale=1
    ).update(y, x=x)
    design = exact(np.column_stack([np.ones(16), x]))
    mean = (design.T * design + mp.eye(7) / 10**16) ** -1 * design.T * exact(y)
    scale = 1 + (exact(y).T * (exact(y) - design * mean))[0] / 2
    assert after.loc == pytest.approx(floats(mean), rel=1e-10, abs=0)
    assert after.scale == pytest.approx(float(scale), rel=1e-10, abs=0)


def log_beta(*parts):
    return sum(map(mp.loggamma, parts)) - mp.loggamma(sum(parts))


def log_ways(*counts):
    return mp.loggamma(sum(counts) + 1) - sum(mp.loggamma(count + 1) for count in counts)


@pytest.mark.parametrize("size", [10, 10**4, 10**8, 10**12])
def test_the_evidence_of_huge_counts(size):
    a, b, half = 3 * size // 10, 7 * size // 10, mp.mpf(0.5)
    counts = [size, size + int(size**0.5)]
    poisson = analytic.GammaPoisson(prior_shape=2, prior_rate=1 / size)
    rate, total = mp.mpf(1 / size), sum(counts) + 2
    found_and_expected = [
        (
            analytic.BetaBinomial(prior_alpha=0.5, prior_beta=2).posterior(a, trials=size),
            log_ways(a, b) + log_beta(a + half, b + 2) - log_beta(half, 2),
        ),
        (
            analytic.DirichletMultinomial(prior_concentration=[0.5, 2, 1]).posterior([a, b, 1]),
            log_ways(a, b, 1) + log_beta(a + half, b + 2, 2) - log_beta(half, 2, 1),
        ),
        (
            analytic.BetaNegativeBinomial(prior_alpha=0.5, prior_beta=2, successes=3).posterior(b),
            log_ways(b, 2) + log_beta(3 + half, b + 2) - log_beta(half, 2),
        ),
        (
            poisson.posterior(counts),
            2 * mp.log(rate) + mp.loggamma(total) - total * mp.log(rate + 2)
            - sum(mp.loggamma(count + 1) for count in counts),
        ),
    ]  # fmt: skip
    for posterior, expected in found_and_expected:
        assert posterior.log_evidence == pytest.approx(float(expected), rel=1e-12, abs=0)
