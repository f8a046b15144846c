"""The published values of Suyama, section 3.4.1, and Bishop, section 10.1.2."""

import subprocess
import sys

import numpy as np
import pytest

from exactpost import analytic, load_problem


def density(exact, point):
    return np.exp(exact.log_density(dict.fromkeys(exact.shapes, np.array([point]))))[0]


def test_gaussian_mean_gives_the_published_values():
    problem = load_problem("gaussian-mean")
    posterior, predictive = problem.posterior(), problem.predictive()
    assert posterior.mean["mu"] == pytest.approx([23.79214395, 49.72868583], abs=2e-8)
    assert posterior.covariance().ravel() == pytest.approx(
        [11.85383279, 1.96060747, 1.96060747, 7.93261784], abs=1e-8
    )
    assert predictive.precision().ravel() == pytest.approx(
        [0.00170541, -0.00042626, -0.00042626, 0.00255793], abs=1e-8
    )
    corner, tail = [-48.48469228, -10], [-38.2455532, -13.2455532]
    found = [
        density(problem.family.likelihood(problem.truth["mu"]), corner),
        density(predictive, corner),
        density(problem.prior(), tail),
        density(posterior, tail),
    ]
    published = [1.88323099e-07, 2.48593290e-07, 7.01611475e-05, 2.60363564e-152]
    assert found == pytest.approx(published, rel=1e-6, abs=0)
    assert analytic.variance_ratio(posterior) == pytest.approx([0.95912046] * 2)


def test_each_step_of_a_trace_keeps_its_own_values():
    problem = load_problem("gaussian-mean")
    noise = np.linalg.inv([[600, 100], [100, 400]])
    steps = problem.family.trace(problem.data["y"])
    assert len(steps) == 51
    for seen, step in enumerate(steps):
        assert step.prior().precision() == pytest.approx(seen * noise + np.eye(2) / 1000)
    assert steps[0].predictive().covariance() == pytest.approx(np.array([[1600, 100], [100, 1400]]))


def test_mean_field_gives_the_published_values():
    problem = load_problem("mean-field")
    target, optimum, ascent = problem.posterior(), problem.optimum(), problem.ascent()
    assert target.precision().ravel() == pytest.approx([3.25, 3.89711432, 3.89711432, 7.75])
    assert target.sd["z"] ** 2 == pytest.approx([0.775, 0.325])
    assert optimum.sd["z"] ** 2 == pytest.approx([0.30769231, 0.12903226])
    assert analytic.variance_ratio(target) == pytest.approx([0.39702233] * 2)
    means = np.array([step.mean["z"] for step in ascent.steps])
    assert means[0].tolist() == [3, 7]
    assert means[2:] / means[1:-1] == pytest.approx(np.full((19, 2), 0.60297767))
    assert optimum.kl == pytest.approx(0.46188137)
    assert ascent.kl[-1] == pytest.approx(0.46188137, abs=1e-6)


def test_principal_axes_remove_the_error():
    target = load_problem("mean-field").posterior()
    draws = target.sample(5000, np.random.default_rng(0))["z"]
    exact, estimated = (
        analytic.factorised_on_axes(target, analytic.principal_axes(cov))
        for cov in (target.covariance(), np.cov(draws.T))
    )
    assert exact.covariance() == pytest.approx(target.covariance())
    assert analytic.kl_divergence(exact, target) < 1e-14
    assert 1e-14 < analytic.kl_divergence(estimated, target) < 0.002


def test_listing_loads_no_numerics_and_the_exact_side_no_pymc():
    script = """
import sys
from exactpost.comparisons import problems
assert problems.problem_descriptions() and problems.family_descriptions()
assert problems.problem_text("mean-field")
assert not {"numpy", "scipy", "pandas", "pydantic"} & sys.modules.keys()
problems.load_problem("gaussian-mean").optimum()
assert not {"pymc", "pytensor"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
