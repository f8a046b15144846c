"""y ~ N(mean, precision⁻¹), precision ~ Wishart(df, scale)."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from exactpost.arrays import Array, Values
from exactpost.mcmc.models.parts import (
    Given,
    factor_of_inverse,
    held,
    is_long,
    square,
    vector,
)


def add_prior(given: Given, data: Values) -> None:
    wishart_prior(given, len(vector(given["mean"])))


def add_likelihood(model: pm.Model, given: Given, data: Values) -> None:
    y, mean = data["y"], vector(given["mean"])
    if is_long(data):
        observe_scatter(y - mean, len(y), model["precision"])
    else:
        pm.MvNormal("y", mean, tau=model["precision"], observed=held("y", y))


def new_observation(model: pm.Model, given: Given, inputs: Values) -> Any:
    return pm.MvNormal.dist(vector(given["mean"]), tau=model["precision"])


def wishart_prior(given: Given, size: int) -> Any:
    """Bartlett's decomposition, written out: PyMC 5 has no Wishart that samples correctly."""
    if "prior_scale" in given:
        basis = np.linalg.cholesky(square(given["prior_scale"], size))
    else:
        basis = factor_of_inverse(square(given["prior_inverse_scale"], size))
    pivots = pm.ChiSquared("precision_chi2", given["prior_df"] - np.arange(size))
    factor = pt.sqrt(pivots) * np.eye(size)
    if size > 1:
        below = pm.Normal("precision_normal", shape=size * (size - 1) // 2)
        factor = factor[np.tril_indices(size, -1)].set(below)
    half = pt.dot(basis, factor)
    return pm.Deterministic("precision", half @ half.T)


def observe_scatter(errors: Array, df: int, precision: Any) -> None:
    """The scatter matrix is Wishart; its density is written up to a constant."""

    def log_density(scatter: Any, precision: Any) -> Any:
        return (
            df * pt.log(pt.diag(pt.linalg.cholesky(precision))).sum()
            - (scatter * precision).sum() / 2
        )

    scatter = held("y_scatter", errors.T @ errors)
    pm.CustomDist(
        "y_scatter", precision, logp=log_density, signature="(n,n)->(n,n)", observed=scatter
    )
