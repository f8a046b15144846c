import numpy as np
import pytest
from family_cases import CASES, case_problem, each_draw
from scipy import special, stats

from exactpost import InputError, analytic, load_problem

WITH_ASCENT = [
    "gaussian-mean", "normal-gamma", "normal-wishart", "linear-regression",
    "normal-inverse-gamma", "gaussian-hierarchy", "gaussian-process",
]  # fmt: skip


@pytest.mark.parametrize("family", WITH_ASCENT)
def test_the_elbo_rises_and_is_the_one_of_its_definition(family, tmp_path):
    problem = case_problem(family, tmp_path)
    ascent = problem.ascent()
    assert (np.diff(ascent.elbo) > -1e-10).all()
    assert ascent.elbo[0] < ascent.elbo[-1] < problem.posterior().log_evidence
    for sweep in (0, -1):
        fit = ascent.steps[sweep]
        draws = fit.sample(1500, np.random.default_rng(0))
        likelihood = [CASES[family].likelihood(p, problem.data).sum() for p in each_draw(draws)]
        gap = problem.prior().log_density(draws) + likelihood - fit.log_density(draws)
        assert abs(gap.mean() - ascent.elbo[sweep]) < 5 * stats.sem(gap)


def test_normal_gamma_ascent_has_the_variance_ratios_of_theory(tmp_path):
    problem = case_problem("normal-gamma", tmp_path)
    fit, exact, a = problem.ascent().steps[-1], problem.posterior(), problem.updated.shape
    for name, ratio in {"mu": (a - 1) / a, "precision": a / (a + 0.5)}.items():
        assert fit.mean[name] == pytest.approx(exact.mean[name])
        assert (fit.sd[name] / exact.sd[name]) ** 2 == pytest.approx(ratio)


def test_blocks_keep_the_correlation_within_them():
    problem = load_problem("paired-blocks")
    precision = problem.posterior().precision() * np.kron(np.eye(2), np.ones((2, 2)))
    assert problem.ascent().steps[-1].precision() == pytest.approx(precision)
    with pytest.raises(InputError, match="each of the components"):
        analytic.coordinate_ascent(problem.posterior(), blocks=[[0, 1], [1, 2, 3]])


def test_advi_is_too_wide_on_a_gamma():
    family = analytic.GammaPoisson(prior_shape=3, prior_rate=2)
    ratio = (family.optimum().sd["rate"] / family.prior().sd["rate"]) ** 2
    assert ratio == pytest.approx(3 * np.expm1(1 / 3))


def test_advi_on_a_beta_is_narrow_in_logits_and_wide_in_probability():
    problem = load_problem("coin-flips")
    optimum = problem.optimum()
    assert (optimum.scale["p"] / optimum.exact_scale["p"]) ** 2 == pytest.approx(0.943, abs=1e-3)
    assert (optimum.sd["p"] / problem.posterior().sd["p"]) ** 2 == pytest.approx(1.043, abs=1e-3)


@pytest.mark.parametrize("alpha", [[0.3, 0.3, 0.3], [40, 9, 0.5], [1e7, 2, 1e6]])
def test_the_simplex_optimum_is_stationary_on_a_plain_grid(alpha):
    optimum = analytic.DirichletMultinomial(prior_concentration=alpha).optimum()
    z = np.stack(np.meshgrid(*[np.linspace(-9, 9, 301)] * 2), -1).reshape(-1, 2)
    weights, scale = special.softmax(-(z**2).sum(1) / 2), optimum.scale["p"]
    u = optimum.loc["p"] + scale * z
    p = special.softmax(np.column_stack([u, -u.sum(1)]), axis=1)
    pull = alpha - sum(alpha) * p
    gradient = scale * (pull[:, :2] - pull[:, 2:])
    assert weights @ gradient == pytest.approx([0, 0], abs=1e-4)
    assert weights @ (gradient * z) == pytest.approx([-1, -1], abs=1e-4)
    assert np.sqrt(weights @ (p - weights @ p) ** 2) == pytest.approx(optimum.sd["p"], rel=1e-4)


def test_no_optimum_is_claimed_beyond_the_quadratures_reach():
    assert analytic.DirichletMultinomial(prior_concentration=[0.1] * 500).optimum() is None


def test_the_wishart_optimums_moments_are_those_of_its_draws():
    scale, rng = np.array([[2, 0.8], [0.8, 1]]), np.random.default_rng(0)
    family = analytic.WishartPrecision(mean=[0, 0], prior_df=3, prior_scale=scale)
    after = family.update([[1, 2], [-2, -1], [0.5, 0.3]])
    optimum, basis, size = after.optimum(), np.linalg.cholesky(scale), 400_000
    chi2, normal = (
        rng.normal(loc, optimum.scale[name], (size, len(loc))) for name, loc in optimum.loc.items()
    )
    half = basis @ (np.exp(chi2 / 2)[..., None] * np.eye(2) + normal[..., None] * np.tri(2, k=-1))
    assert (half @ half.mT).std(0) == pytest.approx(optimum.sd["precision"], rel=0.015)
    inverse = np.linalg.inv(basis)
    factor = np.linalg.cholesky(inverse @ after.prior().sample(size, rng)["precision"] @ inverse.T)
    found = [*np.log(factor.diagonal(0, 1, 2) ** 2).std(0), factor[:, 1, 0].std()]
    assert found == pytest.approx(np.concatenate([*optimum.exact_scale.values()]), rel=0.01)
