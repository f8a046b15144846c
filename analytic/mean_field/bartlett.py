"""ADVI's optimum for a Wishart precision that is written through a Bartlett factor.

The precision is B A Aᵀ Bᵀ for a fixed lower triangular basis B. The fitted variables are the
logarithms of A's squared diagonal, and the entries below it, row by row. Under a Wishart target
the columns of A are independent, and each leaves one equation in one unknown.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize, special, stats

from exactpost.analytic.distributions import roots
from exactpost.analytic.distributions.normal_scale import GaussianWishart
from exactpost.analytic.distributions.wishart import Wishart
from exactpost.analytic.mean_field.optimum import Optimum
from exactpost.arrays import Array


def _pivot(df: float, own: float, left: float) -> tuple[float, float]:
    """The mean and variance of one log Aⱼⱼ².

    `own` is the curvature in Aⱼⱼ alone, and `left` what remains once the entries below follow it.
    """

    def curvature(variance: float) -> float:
        return float(left + own * np.expm1(variance / 4))

    def condition(variance: float) -> float:
        return float(variance * df * (1 + own * np.exp(variance / 4) / curvature(variance)) / 4 - 1)

    variance = optimize.brentq(condition, 0, min(2.001 / df, 2000), xtol=1e-300)
    return np.log(df / curvature(variance)) - variance / 4, variance


def _moments(basis: Array, loc: Array, variance: Array) -> tuple[Array, Array]:
    """The precision's mean and sd. Each column adds w wᵀ, whose moments follow from cumulants."""
    mean, spread = np.zeros_like(basis), np.zeros_like(basis)
    for j, lever in enumerate(basis.T):
        pivot = stats.lognorm(np.sqrt(variance[j, j]) / 2, scale=np.exp(loc[j, j] / 2))
        centre, wobble, skew, kurtosis = pivot.stats("mvsk")
        m = basis[:, j:] @ np.append(centre, loc[j + 1 :, j])
        cov = basis[:, j:] * np.append(wobble, variance[j + 1 :, j]) @ basis[:, j:].T
        own = np.diag(cov)
        half = np.outer(m**2, own) + 2 * skew * wobble**1.5 * np.outer(m * lever, lever**2)
        mean += cov + np.outer(m, m)
        spread += np.outer(own, own) + cov**2 + 2 * np.outer(m, m) * cov + half + half.T
        spread += kurtosis * wobble**2 * np.outer(lever**2, lever**2)
    return mean, np.sqrt(spread)


def _exact_sd(target: Wishart, basis: Array) -> Array:
    """Of each fitted variable, in its place in A: a linear map of the standard factor."""
    dfs = target.df - np.arange(len(basis))
    squared = roots.root_of_rows(roots.invert(target.root).T @ np.linalg.inv(basis).T).T ** 2
    later = squared.sum(1, keepdims=True) - squared.cumsum(1)
    chi_variance = dfs - 2 * special.poch(dfs / 2, 0.5) ** 2
    below = np.tril(squared * chi_variance + later, -1)
    return np.asarray(np.sqrt(below + np.diag(special.polygamma(1, dfs / 2))))


def _split(name: str, factor: Array) -> dict[str, Array]:
    parts = {
        f"{name}_chi2": np.diag(factor),
        f"{name}_normal": factor[np.tri(len(factor), k=-1) > 0],
    }
    return {key: values for key, values in parts.items() if values.size}


def wishart_optimum(target: Wishart, basis: Array) -> Optimum:
    # In this order a column's trailing block is a leading block of the triangular root.
    flipped = roots.root_of_rows((target.root @ basis)[:, ::-1])
    own, left = (flipped**2).sum(0)[::-1], np.diag(flipped)[::-1] ** 2
    size, kl = len(basis), 0.0
    loc, variance = np.zeros((size, size)), np.tri(size) / own[:, None]
    for j in range(size):
        df, rest = float(target.df - j), size - j - 1
        loc[j, j], variance[j, j] = _pivot(df, own[j], left[j])
        follow = np.linalg.solve(flipped[:rest, :rest], flipped[:rest, rest])[::-1]
        loc[j + 1 :, j] = -follow * np.exp(loc[j, j] / 2 + variance[j, j] / 8)
        kl += special.gammaln(df / 2) + df / 2 * (1 - loc[j, j] - np.log(left[j] / 2))
        kl += np.log(own[j + 1 :] / left[j + 1 :]).sum() / 2
        kl -= np.log(2 * np.pi * np.e * variance[j, j]) / 2
    mean, sd = _moments(basis, loc, variance)
    fitted = _split(target.name, loc)
    return Optimum(
        loc=fitted,
        scale=_split(target.name, np.sqrt(variance)),
        space=dict(zip(fitted, ("log", "identity"), strict=False)),
        exact_scale=_split(target.name, _exact_sd(target, basis)),
        mean={target.name: mean},
        sd={target.name: sd},
        kl=float(kl),
    )


def gaussian_wishart_optimum(target: GaussianWishart, basis: Array) -> Optimum | None:
    """Alternate: the location's spread acts on the precision like one more observation."""
    exact, name = target.wishart, target.location_name
    scale = (target.count * np.diag(exact.mean[exact.name])) ** -0.5
    for _ in range(200):
        rows = np.concatenate([exact.root, np.diag(np.sqrt(target.count) * scale)])
        seen = replace(exact, df=exact.df + 1, root=roots.root_of_rows(rows))
        fit = wishart_optimum(seen, basis)
        before, scale = scale, (target.count * np.diag(fit.mean[exact.name])) ** -0.5
        if np.allclose(scale, before, rtol=1e-9, atol=0):
            break
    else:
        return None
    assert fit.kl is not None
    return Optimum(
        loc={name: target.loc} | fit.loc,
        scale={name: scale} | fit.scale,
        space={name: "identity"} | fit.space,
        exact_scale={name: target.sd[name]} | _split(exact.name, _exact_sd(exact, basis)),
        mean={name: target.loc} | fit.mean,
        sd={name: scale} | fit.sd,
        kl=fit.kl + target.independence_kl(-np.log(scale).sum(), seen.root),
    )
