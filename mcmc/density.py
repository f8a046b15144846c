"""A PyMC model as a plain function of one unconstrained vector."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad

from exactpost.arrays import Array, flatten, unflatten
from exactpost.errors import InputError
from exactpost.mcmc.batches import Batched, uncompiled


class LogDensity:
    """A posterior for samplers that know nothing of PyMC.

    Call it with `size` numbers for the log density (Jacobian included) and its gradient. `start`
    is the model's initial point, and `constrain` turns such vectors back into named variables.
    """

    def __init__(self, model: pm.Model) -> None:
        if model.discrete_value_vars:
            names = ", ".join(value.name for value in model.discrete_value_vars)
            raise InputError(f"{names} is discrete and has no gradient: use the engine nuts")
        self.model = model
        with uncompiled():
            self._initial_point = make_initial_point_fn(model=model, return_transformed=True)
        self._point = self._initial_point(0)
        start = self._by_variable(self._point)
        #: The unconstrained shape of each free variable.
        self.shapes = {name: value.shape for name, value in start.items()}
        self.start: Array = flatten(start, self.shapes).astype(float)
        self.size = len(self.start)
        #: About how many numbers one evaluation touches.
        self.work = self.size + count_observed(model)
        self._constrainers: dict[tuple[str, ...], Batched] = {}

    def __call__(self, position: ArrayLike) -> tuple[float, Array]:
        vector = np.ascontiguousarray(position, dtype=float)
        # The compiled function trusts its input, and would read past the end of a short one.
        if vector.shape != (self.size,):
            raise InputError(f"the log density takes {self.size} numbers, not shape {vector.shape}")
        value, gradient = self._compiled(vector)
        return float(value), gradient

    def values(self, positions: Array) -> Array:
        """The log density of each row."""
        return self._batched([positions])[0]

    def constrain(
        self, positions: ArrayLike, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Free variables and deterministics, or those named, for vectors shaped (..., size)."""
        vectors = np.asarray(positions, dtype=float)
        if vectors.shape[-1:] != (self.size,):
            raise InputError(f"the last axis must hold {self.size} numbers, not {vectors.shape}")
        wanted = tuple(names or (v.name for v in self.model.free_RVs + self.model.deterministics))
        if wanted not in self._constrainers:
            outputs = self.model.replace_rvs_by_values([self.model[name] for name in wanted])
            vector, joined = self._of_one_vector(outputs)
            self._constrainers[wanted] = Batched([vector], joined, self.size)
        found = self._constrainers[wanted]([vectors.reshape(-1, self.size)])
        return {
            name: value.reshape(vectors.shape[:-1] + value.shape[1:])
            for name, value in zip(wanted, found, strict=True)
        }

    def split(self, vector: Array) -> dict[str, Array]:
        """The unconstrained piece of each free variable."""
        return unflatten(vector, self.shapes)

    def follow_data(self) -> bool:
        """Move `start` to suit the model's present data. False if that has changed `shapes`."""
        start = self._by_variable(self._initial_point(0))
        if any(value.shape != self.shapes[name] for name, value in start.items()):
            return False
        self.start = flatten(start, self.shapes).astype(float)
        return True

    def _by_variable(self, point: dict[str, Array]) -> dict[str, Array]:
        return {rv.name: point[self.model.rvs_to_values[rv].name] for rv in self.model.free_RVs}

    def _of_one_vector(self, outputs: Sequence[Any]) -> tuple[Any, list[Any]]:
        values = [self.model.rvs_to_values[rv] for rv in self.model.free_RVs]
        joined, vector = join_nonshared_inputs(self._point, outputs, values)
        return vector, joined

    @cached_property
    def _graph(self) -> tuple[Any, Any]:
        vector, [value] = self._of_one_vector([self.model.logp()])
        return vector, rewrite_pregrad(value)

    @cached_property
    def _compiled(self) -> Any:
        vector, value = self._graph
        outputs = [value, pytensor.grad(value, vector)]
        function = pm.compile([vector], outputs, allow_input_downcast=True)
        function.trust_input = vector.dtype == "float64"
        return function

    @cached_property
    def _batched(self) -> Batched:
        vector, value = self._graph
        return Batched([vector], [value], self.work)


def count_observed(model: pm.Model) -> int:
    """How many numbers the model's observed variables hold."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    with uncompiled():
        return sum(
            prod(data.shape.eval() if None in data.type.shape else data.type.shape)
            for data in observed
        )


def density_of(model: pm.Model) -> LogDensity:
    """The model's `LogDensity`, compiled once for all engines and all data of one shape.

    The compiled functions read the model's data containers, so only the start has to follow them.
    """
    shapes = tuple(np.shape(variable.get_value(borrow=True)) for variable in model.data_vars)
    state = len(model.named_vars), shapes
    if not _density(model, state).follow_data():
        _density.cache_clear()
    return _density(model, state)


@lru_cache(maxsize=2)
def _density(model: pm.Model, state: object) -> LogDensity:
    """`state` is part of the key, since a model can gain variables or be given other data."""
    return LogDensity(model)
