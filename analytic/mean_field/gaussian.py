"""Factorised approximations of a Gaussian, in closed form (Bishop 2006, section 10.1.2)."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from exactpost.analytic.distributions import roots
from exactpost.analytic.distributions.gaussian import Gaussian
from exactpost.analytic.mean_field.optimum import Optimum
from exactpost.arrays import Array, Shapes, unflatten


def kl_divergence(fit: Gaussian, target: Gaussian) -> float:
    """KL(fit ‖ target)."""
    spread = np.sum((target.root @ fit.factor) ** 2) - len(target.loc)
    offset = np.sum((target.root @ (fit.loc - target.loc)) ** 2)
    kl = (spread + offset) / 2 + roots.log_det(fit.root) - roots.log_det(target.root)
    return max(float(kl), 0.0)


def factorised(target: Gaussian) -> Gaussian:
    """The best Gaussian with independent components: the same mean, and variances 1/Λᵢᵢ."""
    return Gaussian(target.name, target.loc, np.diag(np.linalg.norm(target.root, axis=0)))


def variance_ratio(target: Gaussian) -> Array:
    """Each factor's variance over the exact one: 1/(Λᵢᵢ Σᵢᵢ), at most 1."""
    return np.asarray((factorised(target).sd[target.name] / target.sd[target.name]) ** 2)


def principal_axes(cov: ArrayLike) -> Array:
    """Eigenvectors in columns, the longest axis first. For draws, pass ``np.cov(draws.T)``."""
    return np.linalg.eigh(np.atleast_2d(np.asarray(cov, float)))[1][:, ::-1]


def factorised_on_axes(target: Gaussian, axes: Array) -> Gaussian:
    """The best fit that is independent along the orthogonal columns of `axes`, rotated back."""
    lengths = np.linalg.norm(target.root @ axes, axis=0)
    return Gaussian(target.name, target.loc, roots.root_of_rows((axes * lengths).T))


def gaussian_optimum(target: Gaussian, shapes: Shapes | None = None) -> Optimum:
    """`shapes` names the parts of a target that holds several variables."""
    shapes, fit = shapes or target.shapes, factorised(target)
    loc, scale = unflatten(target.loc, shapes), unflatten(fit.sd[fit.name], shapes)
    return Optimum(
        loc=loc,
        scale=scale,
        space=dict.fromkeys(shapes, "identity"),
        exact_scale=unflatten(target.sd[target.name], shapes),
        mean=loc,
        sd=scale,
        kl=kl_divergence(fit, target),
    )


def linear_optimum(target: Gaussian, fitted: str, offset: float, basis: Array) -> Optimum:
    """Where ADVI fits another variable, and the target is offset + basis × that one."""
    loc = np.linalg.solve(basis, target.loc - offset)
    inner = gaussian_optimum(Gaussian(fitted, loc, roots.root_of_rows(target.root @ basis)))
    sd = np.linalg.norm(basis * inner.scale[fitted], axis=1)
    return replace(inner, mean={target.name: target.loc}, sd={target.name: sd})
