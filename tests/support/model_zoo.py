"""Models for `exact_posterior`, each with an answer found another way.

A model in SOLVED is described inside a `pm.Model` and returns its answer. Those answers come from
closed forms, or from covariance-form Gaussian algebra on a fixed Gauss-Legendre grid.
"""

from dataclasses import dataclass, field
from itertools import pairwise, product

import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import linalg, special, stats

SOLVED, REFUSED = {}, {}
RNG = np.random.default_rng(11)
X = RNG.standard_normal((12, 3))
Y = X @ [1.0, -0.5, 0.2] + 0.7 * RNG.standard_normal(12)
GROUP = np.array([0, 1, 2, 0, 1, 2, 0, 0, 1, 2, 2, 2])
TIME = np.linspace(0, 3, 12)
COV = np.array([[2.0, 0.6, 0.3], [0.6, 1.0, -0.2], [0.3, -0.2, 1.5]])
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
EYE = np.eye(12)


@dataclass
class Answer:
    mean: dict
    sd: dict
    log_evidence: float | None
    marginals: dict = field(default_factory=dict)


def solved(describe):
    SOLVED[describe.__name__] = describe
    return describe


def refused(*words):
    def register(describe):
        REFUSED[describe.__name__] = describe, words
        return describe

    return register


def build(describe):
    with pm.Model() as model:
        answer = describe()
    return model, answer


def closed(log_evidence, **marginals):
    means = {name: x.mean() for name, x in marginals.items()}
    return Answer(means, {name: x.std() for name, x in marginals.items()}, log_evidence, marginals)


def rule(*edges, order=24):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    panels = [((a + b + (b - a) * nodes) / 2, weights * (b - a) / 2) for a, b in pairwise(edges)]
    return np.concatenate(panels, axis=1)


POSITIVE = rule(0, 0.1, 0.3, 0.6, 1, 2, 4, 10, order=14)


def summarise(logs, means, variances=None, proper=True):
    """From log masses and, by name, the mean and variance at each node."""
    total = special.logsumexp(logs)
    weights = np.exp(logs - total)
    mean = {name: np.tensordot(weights, x, 1) for name, x in means.items()}
    spread = {k: (x - mean[k]) ** 2 + (variances or {}).get(k, 0) for k, x in means.items()}
    sd = {name: np.sqrt(np.tensordot(weights, x, 1)) for name, x in spread.items()}
    return Answer(mean, sd, total if proper else None)


def on_grid(log_density, outputs=None, proper=True, **rules):
    """For models with no Gaussian part. The functions take a vector for each name."""
    values, weights = (
        [x.ravel() for x in np.meshgrid(*(r[k] for r in rules.values()))] for k in (0, 1)
    )
    logs = log_density(*values) + np.log(weights).sum(axis=0)
    means = outputs(*values) if outputs else dict(zip(rules, values, strict=True))
    return summarise(logs, means, proper=proper)


def mixed(given, **rules):
    """`given` returns the log prior of its arguments, and what `gaussian` returns."""
    logs, rows = [], []
    for nodes in product(*(r.T for r in rules.values())):
        values, weights = np.reshape(nodes, (-1, 2)).T
        log_prior, (log_likelihood, found) = given(*values)
        logs.append(log_prior + log_likelihood + np.log(weights).sum())
        rows.append({name: (x, 0) for name, x in zip(rules, values, strict=True)} | found)
    means, variances = ({k: np.array([x[k][i] for x in rows]) for k in rows[0]} for i in (0, 1))
    return summarise(np.array(logs), means, variances)


def gaussian(prior, design, noise, y=Y, **maps):
    """x ~ N(0, prior) and y ~ N(design x, noise). Each of `maps` is a matrix, or an index, of x."""
    total = design @ prior @ design.T + noise
    gain = np.linalg.solve(total, design @ prior).T
    mean, cov = gain @ y, prior - gain @ design @ prior
    log_likelihood = -(np.linalg.slogdet(2 * np.pi * total)[1] + y @ np.linalg.solve(total, y)) / 2
    maps = {k: x if isinstance(x, np.ndarray) else np.eye(len(mean))[x] for k, x in maps.items()}
    return log_likelihood, {k: (x @ mean, ((x @ cov) * x).sum(-1)) for k, x in maps.items()}


def half_normal(*values):
    return sum(np.log(2 / np.pi) / 2 - x**2 / 2 for x in values)


def regression(prior, design, **maps):
    """Y has an unknown sd `s`, which is half-normal."""
    return mixed(
        lambda s: (half_normal(s), gaussian(prior, design, s**2 * EYE, **maps)), s=POSITIVE
    )


def observe(mean):
    pm.Normal("y", mean, pm.HalfNormal("s"), observed=Y)


def spelling(name, line):
    """The same regression, however it is written."""

    def describe():
        observe(line(pm.Normal("b", 0, 2, shape=3)))
        return regression(4 * np.eye(3), X, b=slice(3))

    SOLVED[name] = describe


for _name, _line in {
    "matmul": lambda b: X @ b,
    "row_times_matrix": lambda b: b @ X.T,
    "data_container": lambda b: pt.dot(pm.Data("X", X), b),
    "einsum": lambda b: pt.einsum("ij,j->i", X, b),
    "tensordot": lambda b: pt.tensordot(X, b, 1),
    "sum_of_products": lambda b: sum(b[k] * X[:, k] for k in range(3)),
    "broadcast_and_mean": lambda b: 3 * (X * b).mean(axis=1),
    "batched_matmul": lambda b: (X.reshape(2, 6, 3) @ b[:, None]).ravel(),
    "stacked": lambda b: X @ pt.concatenate([b[:1], pt.stack([b[1], b[2]])]),
    "differences_of_cumsum": lambda b: X @ pt.diff(pt.concatenate([[0], b.cumsum()])),
    "set_and_increment": lambda b: X @ pt.zeros(3)[[0, 1]].set(b[:2])[[2, 2]].inc(b[2] / 2),
    "masked": lambda b: X @ pt.where(np.array([True, False, True]), b, b[::-1]),
    "diagonal_and_tile": lambda b: (pt.tile(pt.diag(pt.diag(b)), (12, 1)) * X).sum(1),
    "repeated": lambda b: (pt.repeat(b, 12).reshape((3, 12)).T * X).sum(1),
    "solved_for": lambda b: X @ COV @ pt.linalg.solve(COV, b),
    "plus_zero": lambda b: np.zeros(1) + X @ b,
    "outer": lambda b: (pt.outer(pt.ones(12), b) * X).sum(-1),
}.items():
    spelling(_name, _line)


def _groups():
    design = np.column_stack([np.ones(12), np.eye(3)[GROUP]])
    maps = {"m": 0, "a": np.column_stack([np.ones(3), np.eye(3)])}

    def given(t, s):
        return half_normal(t, s), gaussian(np.diag([1, *[t**2] * 3]), design, s**2 * EYE, **maps)

    return mixed(given, t=POSITIVE, s=POSITIVE)


@solved
def centred_with_dims():
    pm.modelcontext(None).add_coord("group", ["a", "b", "c"])
    a = pm.Normal("a", pm.Normal("m"), tau=pm.HalfNormal("t") ** -2, dims="group")
    observe(a[pm.Data("index", GROUP)])
    return _groups()


@solved
def non_centred():
    a = pm.Deterministic("a", pm.Normal("m") + pm.HalfNormal("t") * pm.Normal("z", shape=3))
    observe(a[GROUP])
    return _groups()


@solved
def crossed_factors_with_many_levels():
    rng = np.random.default_rng(5)
    rows, columns, y = rng.integers(220, size=300), rng.integers(7, size=300), rng.normal(size=300)
    m, b = pm.Normal("m"), pm.Normal("b", shape=7)
    a = pm.Normal("a", 0, pm.Uniform("t", 0.2, 0.6), shape=220)
    pm.Normal("y", m + b[columns] + a[rows], 1, observed=y)
    design = np.column_stack([np.ones(300), np.eye(7)[columns], np.eye(220)[rows]])
    maps = {"m": 0, "b": slice(1, 8), "a": slice(8, 228)}

    def given(t):
        prior = np.diag(np.repeat([1, t**2], [8, 220]))
        return -np.log(0.4), gaussian(prior, design, np.eye(300), y, **maps)

    return mixed(given, t=rule(0.2, 0.6))


@solved
def funnel_over_many_groups():
    y = np.random.default_rng(5).normal(size=(210, 2))
    a = pm.Normal("a", pm.Normal("m"), pm.HalfNormal("t"), shape=210)
    pm.Normal("y", a[:, None], 1, observed=y)
    # Each group's sum and difference, over the root of two, are independent.
    sums, differences = (y @ [[1, 1], [1, -1]]).T / np.sqrt(2)

    def given(t):
        design, noise = np.full((210, 1), np.sqrt(2)), (1 + 2 * t**2) * np.eye(210)
        within = stats.norm.logpdf(differences).sum()
        return half_normal(t) + within, gaussian(np.eye(1), design, noise, sums, m=0)

    return mixed(given, t=rule(0, 0.3, 0.6, 1.2))


@solved
def eight_schools():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    design = np.column_stack([np.ones(8), np.eye(8)])

    def given(tau):
        prior, noise = np.diag([25, *[tau**2] * 8]), np.diag(ERRORS**2)
        found = gaussian(prior, design, noise, EFFECTS, mu=0, theta=design)
        return stats.halfcauchy.logpdf(tau, scale=5), found

    return mixed(given, tau=rule(0, 3, 10, 30, 100, 1000))


def multivariate(name, **parameters):
    def describe():
        t = pm.HalfNormal("t")
        b = pm.MvNormal("b", np.zeros(3), **{key: x(t) for key, x in parameters.items()})
        pm.Normal("y", X @ b, 0.7, observed=Y)
        return mixed(
            lambda t: (half_normal(t), gaussian(t**2 * COV, X, 0.49 * EYE, b=slice(3))), t=POSITIVE
        )

    SOLVED[name] = describe


multivariate("by_covariance", cov=lambda t: t**2 * COV)
multivariate("by_cholesky", chol=lambda t: t * np.linalg.cholesky(COV))
multivariate("by_precision", tau=lambda t: np.linalg.inv(COV) / t**2)


@solved
def multivariate_rows():
    rows = Y.reshape(4, 3)
    pm.MvNormal("y", pm.Normal("m", shape=3), pm.HalfNormal("s") ** 2 * COV, observed=rows)
    design, noise = np.tile(np.eye(3), (4, 1)), np.kron(np.eye(4), COV)
    return mixed(
        lambda s: (half_normal(s), gaussian(np.eye(3), design, s**2 * noise, m=slice(3))),
        s=POSITIVE,
    )


@solved
def random_walk():
    start = pm.Normal.dist(0, 2)
    x = pm.GaussianRandomWalk("x", sigma=pm.HalfNormal("t"), init_dist=start, steps=11)
    pm.Normal("y", x, 0.5, observed=Y)
    steps = np.minimum.outer(np.arange(12), np.arange(12))
    return mixed(
        lambda t: (half_normal(t), gaussian(4 + t**2 * steps, EYE, EYE / 4, x=slice(12))),
        t=POSITIVE,
    )


@solved
def latent_autoregression():
    rho = pm.Uniform("rho", -1, 1)
    x = pm.AR("x", rho=rho[None], sigma=1, init_dist=pm.Normal.dist(), shape=12)
    pm.Normal("y", x, 0.5, observed=Y)

    def given(rho):
        root = np.linalg.inv(EYE - rho * np.eye(12, k=-1))
        return np.log(0.5), gaussian(root @ root.T, EYE, EYE / 4, x=slice(12))

    return mixed(given, rho=rule(-1, 0, 1))


@solved
def observed_autoregression():
    rho, start = pm.Normal("rho", shape=2), pm.Normal.dist()
    pm.AR("y", rho, pm.HalfNormal("s"), constant=True, init_dist=start, observed=Y)
    design = np.column_stack([np.ones(11), Y[:-1]])

    def given(s):
        found = gaussian(np.eye(2), design, s**2 * np.eye(11), Y[1:], rho=slice(2))
        return half_normal(s) + stats.norm.logpdf(Y[0]), found

    return mixed(given, s=POSITIVE)


@solved
def zero_sum():
    observe(pm.ZeroSumNormal("a", sigma=2, shape=3)[GROUP])
    return regression(4 * (np.eye(3) - 1 / 3), np.eye(3)[GROUP], a=slice(3))


def _kernel(length):
    return np.exp(-(np.subtract.outer(TIME, TIME) ** 2) / (2 * length**2)) + 1e-6 * EYE


@solved
def marginal_gaussian_process():
    kernel = pm.gp.cov.ExpQuad(1, pm.Uniform("length", 0.2, 1))
    process = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Normal("m")), cov_func=kernel)
    process.marginal_likelihood("y", TIME[:, None], Y, sigma=pm.HalfNormal("s"))

    def given(length, s):
        found = gaussian(np.eye(1), np.ones((12, 1)), _kernel(length) + s**2 * EYE, m=0)
        return half_normal(s) - np.log(0.8), found

    return mixed(given, length=rule(0.2, 0.4, 1), s=POSITIVE)


@solved
def latent_gaussian_process():
    kernel = pm.gp.cov.ExpQuad(1, pm.Uniform("length", 0.2, 1))
    pm.Normal("y", pm.gp.Latent(cov_func=kernel).prior("f", TIME[:, None]), 0.5, observed=Y)
    return mixed(
        lambda length: (-np.log(0.8), gaussian(_kernel(length), EYE, EYE / 4, f=slice(12))),
        length=rule(0.2, 0.4, 1),
    )


@solved
def quadratic_potentials():
    b, s = pm.Flat("b", shape=3), pm.HalfNormal("s")
    pm.Potential("prior", -0.5 * b @ np.linalg.inv(COV) @ b + b.sum() - b[0] - b[1:].sum())
    gaps = Y - X @ b
    pm.Potential("fit", -pt.dot(gaps, gaps) / (2 * s**2) - 12 * pt.log(s))
    answer = regression(COV, X, b=slice(3))
    return Answer(answer.mean, answer.sd, None)


@solved
def a_square_with_the_wrong_sign():
    x = pm.Normal("x")
    pm.Potential("push", x**2 / 4 + x)
    return closed(1 + np.log(2) / 2, x=stats.norm(2, np.sqrt(2)))


@solved
def log_normal_block():
    rate = pm.LogNormal("rate", 0, 1, shape=3)
    pm.LogNormal("y", pt.log(rate[GROUP]), 0.5, observed=np.exp(Y))
    log_likelihood, found = gaussian(np.eye(3), np.eye(3)[GROUP], EYE / 4, rate=slice(3))
    mean, variance = found["rate"]
    return closed(log_likelihood - Y.sum(), rate=stats.lognorm(variance**0.5, scale=np.exp(mean)))


@solved
def missing_data():
    seen = np.arange(12) % 5 != 1
    line = X @ pm.Normal("b", shape=3)
    pm.Normal("y", line, pm.HalfNormal("s"), observed=np.where(seen, Y, np.nan))
    whole = np.hstack([X, EYE])

    def given(s):
        prior, maps = np.diag([1, 1, 1, *[s**2] * 12]), {"y_unobserved": whole[~seen]}
        return half_normal(s), gaussian(prior, whole[seen], 0, Y[seen], b=slice(3), **maps)

    return mixed(given, s=POSITIVE)


@solved
def noise_that_varies_by_row():
    noise = pt.exp(pm.Normal("slope", 0, 0.3) * TIME)
    pm.Normal("y", X @ pm.Normal("b", shape=3), noise, observed=Y)

    def given(slope):
        found = gaussian(np.eye(3), X, np.diag(np.exp(2 * slope * TIME)), b=slice(3))
        return stats.norm.logpdf(slope, 0, 0.3), found

    return mixed(given, slope=rule(-2, -0.5, 0, 0.5, 2))


@solved
def product_of_gaussians():
    size = pm.Normal("size", 1, 1)
    pm.Normal("y", size * (X @ pm.Normal("b", shape=3)), 0.7, observed=Y)

    def given(size):
        return stats.norm.logpdf(size, 1), gaussian(np.eye(3), size * X, 0.49 * EYE, b=slice(3))

    return mixed(given, size=rule(-7, -3, -1, -0.3, 0, 0.3, 1, 3, 9))


@solved
def one_component_outside_the_block():
    b = pm.Normal("b", shape=4)
    pm.Normal("y", X @ b[:3], pt.exp(b[3]), observed=Y)

    def given(u):
        return stats.norm.logpdf(u), gaussian(np.eye(3), X, np.exp(2 * u) * EYE, b=slice(3))

    found = mixed(given, u=rule(-4, -1, 0, 1, 4))
    mean, sd = ({"b": np.r_[x["b"], x["u"]]} for x in (found.mean, found.sd))
    return Answer(mean, sd, found.log_evidence)


@solved
def three_scales():
    a = pm.Normal("a", 0, pm.Uniform("t", 0.2, 2), shape=3)
    b = pm.Normal("b", 0, pm.Uniform("u", 0.2, 2), shape=3)
    pm.Normal("y", a[GROUP] + X @ b, pm.Uniform("s", 0.5, 1.5), observed=Y)
    design = np.hstack([np.eye(3)[GROUP], X])

    def given(t, u, s):
        prior = np.diag(np.repeat([t, u], 3) ** 2)
        return -2 * np.log(1.8), gaussian(prior, design, s**2 * EYE, a=slice(3), b=slice(3, 6))

    return mixed(given, t=rule(0.2, 2), u=rule(0.2, 2), s=rule(0.5, 1.5, order=16))


@solved
def truncated():
    pm.Normal("y", pm.TruncatedNormal("m", 0, 1, lower=0.5, upper=3), 1, observed=1.0)
    sd = np.sqrt(0.5)
    kept = np.diff(stats.norm.cdf([0.5, 3], 0.5, sd)) / np.diff(stats.norm.cdf([0.5, 3]))
    log_evidence = stats.norm.logpdf(1, 0, np.sqrt(2)) + np.log(kept[0])
    return closed(log_evidence, m=stats.truncnorm(0, 2.5 / sd, 0.5, sd))


@solved
def half_normal_with_no_transform():
    pm.HalfNormal("x", 2, default_transform=None)
    return closed(0, x=stats.halfnorm(0, 2))


@solved
def ordered_pair():
    pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    pair = np.array([-1, 1])
    return closed(np.log(0.5), x=stats.skewnorm(pair))


@solved
def dirichlet():
    counts, prior = np.array([7, 0, 30]), np.array([1, 0.5, 2])
    pm.Multinomial("y", 37, pm.Dirichlet("p", prior), observed=counts)
    after = prior + counts
    log_evidence = stats.dirichlet_multinomial.logpmf(counts, prior, 37)
    return closed(log_evidence, p=stats.beta(after, after.sum() - after))


@solved
def dirichlet_in_four_parts():
    pm.Dirichlet("p", [2, 3, 4, 5])
    return closed(0, p=stats.beta([2, 3, 4, 5], [12, 11, 10, 9]))


@solved
def beta_piled_at_both_ends():
    pm.Beta("p", 0.2, 0.3)
    return closed(0, p=stats.beta(0.2, 0.3))


@solved
def gamma_with_huge_counts():
    pm.Poisson("y", pm.Gamma("rate", 2, 1e-6), observed=[3_000_000])
    log_evidence = stats.nbinom.logpmf(3_000_000, 2, 1e-6 / (1 + 1e-6))
    return closed(log_evidence, rate=stats.gamma(3_000_002, scale=1 / (1 + 1e-6)))


def _logistic(dose, deaths, line):
    def log_density(a, b):
        chance = special.expit(a[:, None] + b[:, None] * line)
        prior = stats.norm.logpdf(a, 0, 10) + stats.norm.logpdf(b, 0, 10)
        return stats.binom.logpmf(deaths, 5, chance).sum(1) + prior

    a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
    pm.Binomial("y", 5, pm.math.invlogit(a + b * dose), observed=deaths)
    return log_density


@solved
def bioassay():
    dose = np.array([-0.86, -0.3, -0.05, 0.73])
    log_density = _logistic(dose, [0, 1, 3, 5], dose)
    return on_grid(log_density, a=rule(-12, -3, 0, 3, 8, 20), b=rule(-8, 0, 5, 12, 25, 60))


@solved
def logistic_on_uncentred_years():
    years, deaths = np.arange(1990.0, 1996), np.array([0, 1, 1, 3, 4, 5])
    a, b = pm.Flat("a"), pm.Flat("b")
    pm.Binomial("y", 5, logit_p=a + b * years, observed=deaths)

    def log_density(c, b):
        odds = c[:, None] + b[:, None] * (years - 1992)
        return (deaths * special.log_expit(odds) + (5 - deaths) * special.log_expit(-odds)).sum(1)

    rules = {"c": rule(-14, -4, -1, 1, 4, 10), "b": rule(-2, 0, 1, 2, 4, 12)}
    return on_grid(log_density, lambda c, b: {"a": c - 1992 * b, "b": b}, False, **rules)


def _mixture(weights, means, sds):
    weights, means, sds = map(np.array, (weights, means, sds))
    return summarise(np.log(weights), {"x": means}, {"x": sds**2})


@solved
def far_second_mode():
    pm.NormalMixture("x", [0.999, 0.001], [0, 5000], [1, 0.01], initval=0)
    return _mixture([0.999, 0.001], [0, 5000], [1, 0.01])


@solved
def spike_inside_a_slab():
    pm.NormalMixture("x", [0.7, 0.3], [0, 13.7], [10, 1e-4])
    return _mixture([0.7, 0.3], [0, 13.7], [10, 1e-4])


@solved
def two_modes_in_the_plane():
    means = np.array([[0.0, 0], [40, -70]])
    parts = [pm.MvNormal.dist(m, v * np.eye(2)) for m, v in zip(means, (1, 0.01), strict=True)]
    pm.Mixture("x", [0.6, 0.4], parts, initval=[0, 0])
    return _mixture([0.6, 0.4], means, [[1, 1], [0.1, 0.1]])


@solved
def sign_that_the_data_cannot_tell():
    pm.Normal("y", pm.Normal("x", 1, 10) ** 2, 0.5, observed=100.0)
    return on_grid(
        lambda x: stats.norm.logpdf(x, 1, 10) + stats.norm.logpdf(100, x**2, 0.5),
        x=rule(-10.3, -10, -9.7, 9.7, 10, 10.3),
    )


@solved
def neals_funnel():
    pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    return Answer({"v": 0, "x": np.zeros(9)}, {"v": 3, "x": np.full(9, np.exp(9 / 4))}, 0)


@solved
def funnel_with_no_gaussian_part():
    pm.Logistic("x", 0, pm.HalfNormal("t"))
    half = stats.halfnorm()
    return Answer({"t": half.mean(), "x": 0}, {"t": half.std(), "x": np.pi / 3**0.5}, 0)


@solved
def no_mean():
    pm.Cauchy("x", 3, 2)
    pm.HalfCauchy("t", 1)
    return closed(0, x=stats.cauchy(3, 2), t=stats.halfcauchy())


@solved
def no_variance():
    pm.StudentT("x", nu=2, mu=1)
    pm.InverseGamma("v", 1.5, 2)
    return closed(0, x=stats.t(2, 1), v=stats.invgamma(1.5, scale=2))


@solved
def barely_a_variance():
    pm.StudentT("x", nu=2.5)
    return closed(0, x=stats.t(2.5))


@solved
def gaussian_whose_mixture_has_no_variance():
    pm.Normal("x", 0, tau=pm.Gamma("precision", 1, 1))
    return closed(0, x=stats.t(2), precision=stats.expon())


@solved
def uniform_and_pareto():
    pm.Uniform("y", 0, pm.Pareto("top", 3, 1, initval=9), observed=[2.0, 4.5, 3.3])
    return closed(np.log(3 / 6) - 6 * np.log(4.5), top=stats.pareto(6, scale=4.5))


@solved
def laplace_likelihood():
    pm.Laplace("y", pm.Normal("m"), pm.HalfNormal("s"), observed=Y)

    def log_density(m, s):
        return stats.laplace.logpdf(Y[:, None], m, s).sum(0) + stats.norm.logpdf(m) + half_normal(s)

    return on_grid(log_density, m=rule(-7, *np.sort(Y), 7), s=POSITIVE)


@solved
def narrow_window():
    x = pm.Normal("x")
    pm.Potential("bonus", pt.switch(abs(x - 1.3) < 1e-4, 9, 0))
    return on_grid(
        lambda x: stats.norm.logpdf(x) + 9 * (abs(x - 1.3) < 1e-4),
        x=rule(-9, -3, 1.3 - 1e-4, 1.3 + 1e-4, 9),
    )


@solved
def broken_stick():
    knot = pm.Uniform("knot", 0, 3)
    pm.Normal("y", pm.Normal("b") * pt.maximum(TIME - knot, 0), 1, observed=Y)

    def given(knot):
        return -np.log(3), gaussian(np.eye(1), np.maximum(TIME - knot, 0)[:, None], EYE, b=0)

    return mixed(given, knot=rule(*TIME, order=12))


@solved
def angle():
    pm.VonMises("x", 2.5, 1.5)
    return on_grid(lambda x: stats.vonmises.logpdf(x, 1.5, 2.5), x=rule(-np.pi, 0, np.pi))


@solved
def switch_point():
    counts = np.random.default_rng(3).poisson(np.where(np.arange(111) < 40, 3, 1))
    years = np.arange(1851, 1962)
    switch = pm.DiscreteUniform("switch", 1851, 1961)
    rate = pm.math.switch(switch >= years, pm.Exponential("early", 1), pm.Exponential("late", 1))
    pm.Poisson("y", rate, observed=counts)
    shapes = 1 + np.array([counts.cumsum(), counts.sum() - counts.cumsum()])
    rates = 1 + np.array([years - 1850, 1961 - years])
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(0)
    logs -= special.gammaln(counts + 1).sum() + np.log(111)
    means, variances = (
        dict(zip(("early", "late"), shapes / rates**k, strict=True)) for k in (1, 2)
    )
    return summarise(logs, means | {"switch": years}, variances)


@solved
def discrete_mixture():
    y, labels = Y[:5], np.array(list(product((0, 1), repeat=5)))
    z = pm.Categorical("z", [0.3, 0.7], shape=5)
    pm.Normal("y", pm.Normal("m", 0, 2, shape=2)[z], 0.5, observed=y)
    found = [gaussian(4 * np.eye(2), np.eye(2)[x], np.eye(5) / 4, y, m=slice(2)) for x in labels]
    logs = np.log([0.3, 0.7])[labels].sum(1) + [x[0] for x in found]
    means, variances = (np.array([x[1]["m"][k] for x in found]) for k in (0, 1))
    return summarise(logs, {"z": labels, "m": means}, {"m": variances})


@solved
def variable_selection():
    masks = np.array(list(product((0, 1), repeat=3)))
    observe(X @ (pm.Bernoulli("used", 0.5, shape=3) * pm.Normal("b", shape=3)))
    found = [regression(np.eye(3), X * mask, b=slice(3)) for mask in masks]
    means = {name: np.array([x.mean[name] for x in found]) for name in "bs"}
    variances = {name: np.array([x.sd[name] ** 2 for x in found]) for name in "bs"}
    logs = np.array([x.log_evidence for x in found]) - np.log(8)
    return summarise(logs, means | {"used": masks}, variances)


@solved
def unbounded_count():
    pm.Binomial("y", pm.Poisson("n", 30), 0.4, observed=9)
    return closed(stats.poisson.logpmf(9, 12), n=stats.poisson(18, loc=9))


def _flat_regression(design, y):
    """Under flat priors on the coefficients and on log s, by mpmath (Gelman et al., BDA3, 14.2)."""
    b, log_s = pm.Flat("b", shape=design.shape[1]), pm.Flat("log_s")
    pm.Normal("y", design @ b, pt.exp(log_s), observed=y)
    free = len(y) - design.shape[1]
    with mpmath.workdps(60):
        design, y = mpmath.matrix(design.tolist()), mpmath.matrix(y.tolist())
        inverse = (design.T * design) ** -1
        fit = inverse * design.T * y
        squares = float(mpmath.norm(y - design * fit) ** 2)
        scales = [float(mpmath.sqrt(inverse[k, k] * squares / free)) for k in range(len(fit))]
    answer = closed(None, b=stats.t(free, np.array(fit.tolist(), float).ravel(), scales))
    answer.mean["log_s"] = (np.log(squares / 2) - special.digamma(free / 2)) / 2
    answer.sd["log_s"] = np.sqrt(special.polygamma(1, free / 2)) / 2
    return answer


@solved
def data_near_1e8():
    return _flat_regression(np.column_stack([np.ones(12), X]), 1e8 + Y)


@solved
def as_collinear_as_longley():
    years = np.arange(1947.0, 1959)
    design = np.column_stack([np.ones(12), years, years**2, 1e5 * X[:, 0] + 300 * years])
    return _flat_regression(design, 6e4 + 300 * Y)


@solved
def tiny_units():
    return _flat_regression(X * 1e9, Y * 1e-12)


@solved
def recursion_by_scan():
    rho = pm.Uniform("rho", 0, 1)
    decay = pytensor.scan(
        lambda x, rho: x * rho, outputs_info=pt.ones(()), non_sequences=rho, n_steps=12,
        return_updates=False,
    )  # fmt: skip
    pm.Normal("y", pm.Normal("b") * decay, 1, observed=Y)

    def given(rho):
        return 0, gaussian(np.eye(1), rho ** np.arange(1, 13)[:, None], EYE, b=0)

    return mixed(given, rho=rule(0, 0.7, 1))


@solved
def state_space_by_scan():
    rho = pm.Uniform("rho", 0, 1)
    states = pytensor.scan(
        lambda shock, older, old, rho: rho * old - 0.2 * older + shock,
        sequences=pm.Normal("shocks", shape=12), non_sequences=rho,
        outputs_info={"initial": pt.zeros(2), "taps": [-2, -1]}, return_updates=False,
    )  # fmt: skip
    pm.Normal("y", pm.Deterministic("x", states), 0.5, observed=Y)

    def given(rho):
        design = np.linalg.inv(EYE - rho * np.eye(12, k=-1) + 0.2 * np.eye(12, k=-2))
        return 0, gaussian(EYE, design, EYE / 4, x=design)

    return mixed(given, rho=rule(0, 1))


@solved
def conditional_autoregression():
    neighbours = np.eye(12, k=1) + np.eye(12, k=-1)
    x = pm.CAR("x", np.zeros(12), neighbours, pm.Uniform("alpha", 0, 0.9), 2)
    pm.Normal("y", x, 1, observed=Y)
    # PyMC leaves these constants out of the density.
    left_out = (np.log(neighbours.sum(0)).sum() - 12 * np.log(2 * np.pi)) / 2

    def given(alpha):
        prior = np.linalg.inv(2 * (np.diag(neighbours.sum(0)) - alpha * neighbours))
        return -np.log(0.9) - left_out, gaussian(prior, EYE, EYE, x=slice(12))

    return mixed(given, alpha=rule(0, 0.7, 0.9))


@solved
def curved_ridge():
    pm.Logistic("b", pm.Normal("a") ** 2, 0.1)
    return Answer({"a": 0, "b": 1}, {"a": 1, "b": np.sqrt(2 + np.pi**2 / 300)}, 0)


@solved
def bound_that_is_a_variable():
    pm.Uniform("u", 0, pm.Exponential("a", 1))
    return Answer({"a": 1, "u": 1 / 2}, {"a": 1, "u": np.sqrt(5 / 12)}, 0)


@solved
def log_gammas_that_cancel_far_out():
    counts = np.arange(12) % 5
    pm.BetaBinomial("y", n=20, alpha=2, beta=pm.HalfCauchy("b", 2), observed=counts)

    def log_density(b):
        fit = stats.betabinom.logpmf(counts[:, None], 20, 2, b).sum(0)
        return fit + stats.halfcauchy.logpdf(b, scale=2)

    return on_grid(log_density, b=rule(0, 8, 20, 50, 200, 1000))


@solved
def deterministic_through_einsum():
    observe(pm.Deterministic("line", pt.einsum("ij,j->i", X, pm.Normal("b", shape=3))))
    return regression(np.eye(3), X, line=X)


@solved
def correlation():
    rows = X[:, :2] @ linalg.cholesky(COV[:2, :2])
    r = pm.Uniform("r", -1, 1)
    pm.MvNormal("y", pm.Normal("m", shape=2), pt.stack([[1, r], [r, 1]]), observed=rows)

    def given(r):
        design, noise = np.tile(np.eye(2), (12, 1)), np.kron(EYE, [[1, r], [r, 1]])
        return np.log(0.5), gaussian(np.eye(2), design, noise, rows.ravel(), m=slice(2))

    return mixed(given, r=rule(-1, -0.7, 0, 0.7, 0.9, 1))


@refused("b (4)", "4 dimensions")
def heavy_tailed_regression():
    pm.StudentT("y", nu=4, mu=np.column_stack([X, TIME]) @ pm.Normal("b", shape=4), observed=Y)


@refused("x (12)")
def gaussian_except_far_away():
    x = pm.Normal("x", shape=12)
    pm.Potential("wall", pt.switch(x.sum() > 40, -np.inf, 0))


@refused("x (5)")
def slightly_quartic():
    pm.Potential("tilt", -1e-12 * (pm.Normal("x", shape=5) ** 2).sum() ** 2)


@refused("x (5)")
def ordered_vector():
    pm.Normal("x", shape=5, transform=pm.distributions.transforms.ordered, initval=np.arange(5))


@refused("improper", "a, m")
def intercept_and_every_group():
    observe(pm.Flat("a", shape=3)[GROUP] + pm.Flat("m") + pm.Normal("b") * TIME)


@refused("improper", "b")
def collinear_up_to_rounding():
    observe(np.column_stack([X, X @ [0.1, 0.7, 0.3]]) @ pm.Flat("b", shape=4))


@refused("improper", "unused")
def flat_and_unused():
    pm.Flat("unused")
    observe(pm.Normal("m"))


@refused("improper", "log_tau")
def flat_on_a_log_scale():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pt.exp(pm.Flat("log_tau")), shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)


@refused("improper", "log_tau")
def plateau_far_below_the_mode():
    theta = pt.exp(pm.Flat("log_tau")) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, ERRORS / 20, observed=EFFECTS)


@refused("improper", "tau")
def centred_plateau_far_below_the_mode():
    tau = pm.HalfFlat("tau")
    pm.Potential("jeffreys", -pt.log(tau))
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), tau, shape=8)
    pm.Normal("y", theta, ERRORS / 20, observed=EFFECTS)


@refused("improper", "s")
def too_few_rows_for_a_flat_scale():
    pm.Normal("y", pm.Flat("m"), pm.HalfFlat("s"), observed=[0.3, 1.2])


@refused("improper", "b")
def separated_classes():
    pm.Bernoulli("y", logit_p=pm.Flat("b") * X[:, 0], observed=X[:, 0] > 0)


@refused("improper")
def ridge_in_the_rest():
    pm.Poisson("y", pt.exp(pm.Flat("a") + pm.Flat("b")), observed=[3, 4])


@refused("improper")
def perfect_fit():
    line = pm.Normal("a") + pm.Normal("b") * TIME
    pm.Normal("y", line, pm.HalfNormal("s"), observed=0.1 + 0.7 * TIME)


@refused("improper", "x")
def growing_without_bound():
    pm.Potential("push", pm.Normal("x", shape=5) ** 2)


@refused("improper", "p")
def haldane_prior_with_no_failures():
    p = pm.Uniform("p")
    pm.Potential("haldane", -pt.log(p) - pt.log1p(-p))
    pm.Binomial("y", 5, p, observed=5)


@refused("z", "combinations")
def many_labels():
    pm.Normal("y", pm.Bernoulli("z", 0.5, shape=40), observed=np.zeros(40))


@refused("n", "too many values")
def count_with_a_long_tail():
    pm.Geometric("n", 1e-4)


@refused("b (5,000)", "limit")
def huge_block():
    pm.Normal("b", shape=5000)


@refused("minibatch")
def minibatches():
    pm.Normal("y", pm.Normal("m"), observed=pm.Minibatch(Y, batch_size=4), total_size=12)


@refused("undefined", "x")
def undefined_in_places():
    pm.Potential("root", pt.sqrt(pm.Normal("x") + 1))


@refused("finite")
def impossible_data():
    pm.Poisson("y", pm.HalfNormal("rate"), observed=[-1])
