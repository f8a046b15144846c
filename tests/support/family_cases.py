"""A small case of each family, with its likelihood written a third time, in SciPy.

A family that is registered but has no case here fails the contract tests.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from exactpost import load_problem

COV = [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]]
X = [[0.5, -1.0], [1.5, 0.3], [-0.7, 0.8], [0.1, 2.0], [2.2, -0.4], [0.5, -1.0]]
SITES = X[:5]
GAMMA = {"shape": 5.5, "rate": 2.0}
BETA = {"alpha": 5.5, "beta": 3.0}


@dataclass(frozen=True)
class Case:
    known: dict
    prior: dict
    likelihood: Callable  # (parameters, data) -> log density of each row
    inputs: dict = field(default_factory=dict)
    predict: dict = field(default_factory=dict)


def gaussian_rows(y, mean, precision):
    return stats.multivariate_normal(mean, np.linalg.inv(precision)).logpdf(y)


def line(p, d):
    return p["beta"][0] + d["x"] @ p["beta"][1:]


CASES = {
    "gaussian-mean": Case(
        {"precision": COV},
        {"mean": [1, -2, 0.5], "cov": COV},
        lambda p, d: gaussian_rows(d["y"], p["mu"], COV),
    ),
    "gaussian-precision": Case(
        {"mean": 1.5}, GAMMA, lambda p, d: stats.norm.logpdf(d["y"], 1.5, p["precision"] ** -0.5)
    ),
    "normal-gamma": Case(
        {},
        {"mean": 1.5, "count": 0.7, **GAMMA},
        lambda p, d: stats.norm.logpdf(d["y"], p["mu"], p["precision"] ** -0.5),
    ),
    "wishart-precision": Case(
        {"mean": [1, -2, 0.5]},
        {"df": 9.5, "scale": COV},
        lambda p, d: gaussian_rows(d["y"], [1, -2, 0.5], p["precision"]),
    ),
    "normal-wishart": Case(
        {},
        {"mean": [1, -2, 0.5], "count": 0.7, "df": 9.5, "inverse_scale": COV},
        lambda p, d: gaussian_rows(d["y"], p["mu"], p["precision"]),
    ),
    "linear-regression": Case(
        {"noise_sd": 0.8},
        {"mean": [1, -2, 0.5], "precision": COV},
        lambda p, d: stats.norm.logpdf(d["y"], line(p, d), 0.8),
        {"x": X},
        {"x": [[3, 1], [-1, 0]]},
    ),
    "normal-inverse-gamma": Case(
        {},
        {"mean": [1, -2, 0.5], "relative_cov": COV, "shape": 5.5, "scale": 2},
        lambda p, d: stats.norm.logpdf(d["y"], line(p, d), p["variance"] ** 0.5),
        {"x": X},
        {"x": [[3, 1], [-1, 0]]},
    ),
    "gaussian-hierarchy": Case(
        {"between_sd": 1.5, "groups": 4},
        {"mean": 2, "sd": 3},
        lambda p, d: stats.norm.logpdf(d["y"], p["theta"][d["group"].astype(int)], d["sd"]),
        {"group": [0, 1, 3, 1, 0, 1], "sd": [1, 2, 0.5, 1, 3, 1]},
        {"group": [2, 3], "sd": [1, 0.5]},
    ),
    "gaussian-process": Case(
        {"noise_sd": 0.8, "sites": SITES},
        {"mean": 1, "sd": 2, "lengthscale": [1.5, 2], "kernel": "matern-5/2"},
        lambda p, d: stats.norm.logpdf(
            d["y"], p["f"][[SITES.index(x) for x in d["x"].tolist()]], 0.8
        ),
        {"x": X},
        {"x": [[1, 0], X[1]]},
    ),
    "beta-binomial": Case(
        {},
        BETA,
        lambda p, d: stats.binom.logpmf(d["y"], d["trials"], p["p"]),
        {"trials": [5, 0, 12, 1, 3, 8]},
    ),
    "beta-negative-binomial": Case(
        {"successes": 3}, BETA, lambda p, d: stats.nbinom.logpmf(d["y"], 3, p["p"])
    ),
    "dirichlet-multinomial": Case(
        {},
        {"concentration": [0.8, 2, 5, 1.5]},
        lambda p, d: stats.multinomial.logpmf(d["y"], d["trials"].astype(int), p["p"]),
        {"trials": [5, 2, 12, 1, 3, 8]},
    ),
    "gamma-poisson": Case(
        {},
        GAMMA,
        lambda p, d: stats.poisson.logpmf(d["y"], p["rate"] * d["exposure"]),
        {"exposure": [0.5, 2, 1, 1, 3, 1.7]},
    ),
    "gamma-rate": Case(
        {"shape": 2.5}, GAMMA, lambda p, d: stats.gamma.logpdf(d["y"], 2.5, scale=1 / p["rate"])
    ),
    "uniform-pareto": Case(
        {}, {"shape": 4.5, "minimum": 0.5}, lambda p, d: stats.uniform.logpdf(d["y"], 0, p["upper"])
    ),
}


def toml(family, **tables):
    lines = [f'family = "{family}"']
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines)


def case_problem(family, folder, rows=6):
    """The case as a problem file, with data that is drawn from its prior."""
    case, path = CASES[family], folder / f"{family}.toml"
    tables = {"known": case.known, "prior": case.prior, "predict": case.predict}
    path.write_text(toml(family, **tables, data={"y": []}))
    empty = load_problem(path)
    truth = {k: v[0] for k, v in empty.prior().sample(1, np.random.default_rng(1)).items()}
    inputs = {k: np.array(v)[np.arange(rows) % len(v)] for k, v in case.inputs.items()}
    data = empty.family.simulate(truth, rows, 2, **inputs)
    path.write_text(toml(family, **tables, data={k: v.tolist() for k, v in data.items()}))
    return load_problem(path)


def each_draw(draws):
    return [dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True)]
