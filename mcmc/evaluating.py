"""What a model says at given values of its variables: its log density, and new observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import vectorize_graph

from exactpost.arrays import Array, Values
from exactpost.mcmc.batches import NUMPY, Batched
from exactpost.mcmc.density import count_observed


def log_density_at(model: pm.Model, values: Values) -> Array:
    """The joint log density at each draw of the free variables, in the user's units."""
    plain = remove_value_transforms(model)
    inputs = [plain.rvs_to_values[rv] for rv in plain.free_RVs]
    batches = [values[rv.name] for rv in plain.free_RVs]
    return Batched(inputs, [plain.logp()], count_observed(model))(batches)[0]


def predict(
    model: pm.Model, observation: Mapping[str, Any], draws: Values, seed: int
) -> dict[str, Array]:
    """One draw of each random variable in `observation` for each posterior draw."""
    batch = {
        model[name]: pt.as_tensor(np.concatenate(values), dtype=model[name].dtype)
        for name, values in draws.items()
    }
    variables = vectorize_graph(list(observation.values()), batch)
    chains_and_draws = next(iter(draws.values())).shape[:2]
    drawn = pm.compile([], variables, random_seed=seed, mode=NUMPY)()
    return {
        name: values.reshape(chains_and_draws + values.shape[1:])
        for name, values in zip(observation, drawn, strict=True)
    }
