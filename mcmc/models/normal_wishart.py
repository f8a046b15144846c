"""y ~ N(mu, precision⁻¹), mu ~ N(mean, (count × precision)⁻¹), precision ~ Wishart."""

from typing import Any

import pymc as pm

from exactpost.arrays import Values
from exactpost.mcmc.models.parts import (
    Given,
    held,
    is_long,
    mean_of_rows,
    vector,
)
from exactpost.mcmc.models.wishart_precision import observe_scatter, wishart_prior


def add_prior(given: Given, data: Values) -> None:
    mean = vector(given["prior_mean"])
    pm.MvNormal("mu", mean, tau=given["prior_count"] * wishart_prior(given, len(mean)))


def add_likelihood(model: pm.Model, given: Given, data: Values) -> None:
    y, mu, precision = data["y"], model["mu"], model["precision"]
    if is_long(data):
        mean = mean_of_rows(y)
        pm.MvNormal("y_mean", mu, tau=len(y) * precision, observed=held("y_mean", mean))
        observe_scatter(y - mean, len(y) - 1, precision)
    else:
        pm.MvNormal("y", mu, tau=precision, observed=held("y", y))


def new_observation(model: pm.Model, given: Given, inputs: Values) -> Any:
    return pm.MvNormal.dist(model["mu"], tau=model["precision"])
