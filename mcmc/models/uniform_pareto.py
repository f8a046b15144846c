"""y ~ Uniform(0, upper), upper ~ Pareto(shape, minimum)."""

from typing import Any

import numpy as np
import pymc as pm

from exactpost.arrays import Values
from exactpost.mcmc.models.parts import (
    Given,
    is_long,
)


def add_prior(given: Given, data: Values) -> None:
    # Below the largest observation the density drops to zero, a wall that no gradient shows.
    least = data["y"].max(initial=given["prior_minimum"])
    above = pm.distributions.transforms.Interval(lower=least)
    shape, minimum = given["prior_shape"], given["prior_minimum"]
    pm.Pareto("upper", shape, minimum, default_transform=above, initval=2 * least)


def add_likelihood(model: pm.Model, given: Given, data: Values) -> None:
    # Not held in a container: the transform is fixed, so other data needs another model.
    y = data["y"]
    if is_long(data):
        inverse = 1 / max(y.max(), np.finfo(float).tiny)
        pm.Pareto("y_inverse_max", len(y), 1 / model["upper"], observed=inverse)
    else:
        pm.Uniform("y", 0, model["upper"], observed=y)


def new_observation(model: pm.Model, given: Given, inputs: Values) -> Any:
    return pm.Uniform.dist(0, model["upper"])
