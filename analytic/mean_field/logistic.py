"""ADVI's optimum for Beta, Dirichlet and Pareto targets, by numerical integration.

With v = (u, -Σu) and p = softmax(v), which is PyMC's simplex transform, a Dirichlet has log
density Σ αᵢ log pᵢ in u. At the optimum its gradient has expectation zero and its curvature in
each uᵢ has expectation 1/scaleᵢ² (Opper and Archambeau 2009). The logit of a Beta is 2u.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from exactpost.analytic.families.count_densities import log_dirichlet
from exactpost.analytic.mean_field.lognormal import lognormal_moments
from exactpost.analytic.mean_field.optimum import Optimum
from exactpost.arrays import Array

MOST_PARTS = 100
# Two independent sets of points must agree this well, in sd, or no optimum is claimed.
AGREEMENT = 1e-3
# Below this the fit is so wide that the grid no longer resolves the logistic curve.
_LEAST_CONCENTRATION = 0.01


@dataclass(frozen=True, eq=False)
class _Fit:
    """`mean` and `sd` are those of p."""

    loc: Array
    scale: Array
    mean: Array
    sd: Array
    kl: float


def _fit(alpha: Array, points: Array, weights: Array, start: _Fit | None = None) -> _Fit | None:
    """Damped Newton steps on both conditions; None if they do not settle."""
    centre, largest = np.log(alpha) - np.log(alpha).mean(), np.argmax(alpha)
    lift = np.vstack([np.eye(len(alpha) - 1), -np.ones(len(alpha) - 1)])
    loc = start.loc if start else centre[:-1]
    scale = start.scale if start else np.zeros_like(loc)
    for _ in range(500):
        u = loc + scale * points
        log_p = special.log_softmax(np.column_stack([u, -u.sum(1)]), axis=1)
        p = np.exp(log_p)
        mean = weights @ p
        # Both are completed from the small parts, since 1 - p has no digits left near one.
        pull = alpha - alpha.sum() * mean
        pull[largest] -= pull.sum()
        together = (p.T * weights) @ p * (1 - np.eye(len(alpha)))
        curvature = alpha.sum() * lift.T @ (np.diag(together.sum(1)) - together) @ lift
        step, wanted = np.linalg.solve(curvature, lift.T @ pull), np.diag(curvature) ** -0.5
        if np.abs([step, wanted - scale] / wanted).max() < 1e-6:
            at = alpha / alpha.sum()
            fall = weights @ (np.log(at) - log_p) @ alpha
            peak = log_dirichlet(at, alpha) + np.log(at).sum() + np.log(len(alpha))
            entropy = np.log(scale * np.sqrt(2 * np.pi * np.e)).sum()
            return _Fit(loc, scale, mean, np.sqrt(weights @ (p - mean) ** 2), fall - peak - entropy)
        loc, scale = loc + 0.7 * step, scale + 0.7 * (wanted - scale)
    return None


def _fit_two_parts(alpha: float, beta: float) -> _Fit | None:
    """By the trapezoid rule, which converges geometrically under a Gaussian weight."""
    if min(alpha, beta) < _LEAST_CONCENTRATION:
        return None
    points = np.linspace(-14, 14, 2801)
    return _fit(np.array([alpha, beta]), points[:, None], special.softmax(-(points**2) / 2))


def _fit_by_sobol(alpha: Array, power: int, seed: int, start: _Fit | None) -> _Fit | None:
    """On scrambled Sobol points, mirrored and given exact second moments."""
    size = len(alpha) - 1
    points = special.ndtri(stats.qmc.Sobol(size, bits=52, rng=seed).random_base2(power))
    points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points))).T
    if start:
        # The last part hangs on the sum of all others, so the best coordinate is turned that way.
        points = points @ np.linalg.qr(start.scale[:, None], mode="complete")[0].T
    weights = np.full(2 * len(points), 0.5 / len(points))
    return _fit(alpha, np.concatenate([points, -points]), weights, start)


def _fit_many_parts(alpha: Array) -> _Fit | None:
    if len(alpha) > MOST_PARTS or alpha.min() < _LEAST_CONCENTRATION:
        return None
    fit = _fit_by_sobol(alpha, 10, 0, None)
    for power in (13, 15):
        if fit is None:
            return None
        other, fit = (_fit_by_sobol(alpha, power, seed, fit) for seed in (1, 2))
        if fit and other:
            gaps = [fit.loc - other.loc, fit.scale - other.scale] / fit.scale
            gaps_in_p = [fit.mean - other.mean, fit.sd - other.sd] / fit.sd
            if np.abs(gaps).max() < AGREEMENT and np.abs(gaps_in_p).max() < 2 * AGREEMENT:
                return fit
    return None


def _optimum(name: str, space: str, kl: float, **fields: object) -> Optimum:
    named = {field: {name: np.asarray(value)} for field, value in fields.items()}
    return Optimum(space={name: space}, kl=max(float(kl), 0.0), **named)


def _logit_sd(alpha: float, beta: float) -> float:
    return float(np.sqrt(special.polygamma(1, [alpha, beta]).sum()))


def beta_optimum(name: str, alpha: float, beta: float) -> Optimum | None:
    if (fit := _fit_two_parts(alpha, beta)) is None:
        return None
    return _optimum(
        name,
        "logit",
        fit.kl,
        loc=2 * fit.loc[0],
        scale=2 * fit.scale[0],
        exact_scale=_logit_sd(alpha, beta),
        mean=fit.mean[0],
        sd=fit.sd.min(),
    )


def pareto_optimum(name: str, shape: float, minimum: float) -> Optimum | None:
    """In log(x - minimum), a Pareto is the logit of Beta(1, shape), shifted by log(minimum)."""
    if (fit := _fit_two_parts(1, shape)) is None:
        return None
    loc, scale = np.log(minimum) + 2 * fit.loc[0], 2 * fit.scale[0]
    excess, sd = lognormal_moments(loc, scale)
    return _optimum(
        name,
        "interval",
        fit.kl,
        loc=loc,
        scale=scale,
        exact_scale=_logit_sd(1, shape),
        mean=minimum + excess,
        sd=sd,
    )


def dirichlet_optimum(name: str, alpha: Array) -> Optimum | None:
    fit = _fit_two_parts(*alpha) if len(alpha) == 2 else _fit_many_parts(alpha)
    if fit is None:
        return None
    # u is a linear map of the logarithms of independent Gammas.
    centring = (np.eye(len(alpha)) - 1 / len(alpha))[:-1]
    return _optimum(
        name,
        "simplex",
        fit.kl,
        loc=fit.loc,
        scale=fit.scale,
        exact_scale=np.sqrt(centring**2 @ special.polygamma(1, alpha)),
        mean=fit.mean,
        sd=fit.sd,
    )
