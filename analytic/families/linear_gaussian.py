"""What is common to families with a Gaussian prior and Gaussian noise of known size."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from exactpost.analytic.distributions import roots
from exactpost.analytic.families.family import Family
from exactpost.analytic.families.least_squares import LOG_2PI, absorb
from exactpost.arrays import Array, Values, flatten


class LinearGaussian(Family):
    """The parameters, flattened, are N(loc, (rootᵀ root)⁻¹)."""

    loc: Array
    root: Array

    @abstractmethod
    def _equations(self, data: Values) -> Array:
        """What the data says, as rows [a, b] that each mean b ~ N(a · (θ - loc), 1)."""

    @abstractmethod
    def _log_likelihood(self, data: Values, parameters: Array) -> Any: ...

    def _update(self, data: Values) -> Self:
        loc, root, _ = absorb(self.loc, self.root, self._equations(data))
        return self._with(loc=loc, root=root)

    def _log_evidence(self, data: Values, after: Self) -> Any:
        """Likelihood × prior / posterior, at the posterior mean."""
        moved = roots.times(self.root, after.loc - self.loc)
        narrowed = roots.log_det(after.root) - roots.log_det(self.root)
        return self._log_likelihood(data, after.loc) - np.vecdot(moved, moved) / 2 - narrowed


def log_normal(residual: Array, sd: float | Array) -> Any:
    """The log density of independent errors, summed over the last axis."""
    white = residual / sd
    log_sd = np.log(sd).sum(-1) if np.ndim(sd) else white.shape[-1] * np.log(sd)
    return -np.vecdot(white, white) / 2 - log_sd - white.shape[-1] * LOG_2PI / 2


class DirectlyObserved(LinearGaussian):
    """Each row is one of the parameters plus noise."""

    @abstractmethod
    def _seen(self, inputs: Values) -> tuple[Array, float | Array]:
        """For each row, the index of its parameter and the sd of its noise."""

    def _equations(self, data: Values) -> Array:
        """One for each parameter, from the weighted mean of its rows."""
        index, sd = self._seen(data)
        batch, size = index.shape[:-1], len(self.loc)
        cell = index + size * np.arange(np.prod(batch, dtype=int)).reshape(*batch, 1)
        weights = np.broadcast_to(sd**-2, index.shape)
        precision, total = (
            np.bincount(cell.ravel(), values.ravel(), size * cell[..., 0].size).reshape(
                *batch, -1, 1
            )
            for values in (weights, weights * (data["y"] - self.loc[index]))
        )
        root = np.sqrt(precision)
        return np.concatenate([root * np.eye(size), total / np.where(root > 0, root, 1)], axis=-1)

    def _log_likelihood(self, data: Values, parameters: Array) -> Any:
        index, sd = self._seen(data)
        return log_normal(data["y"] - np.take_along_axis(parameters, index, -1), sd)

    def _simulate(
        self, truth: Values, inputs: Values, rows: int, random: np.random.RandomState
    ) -> Array:
        index, sd = self._seen(inputs)
        mean = flatten(truth, self.prior().shapes)[index]
        return np.asarray(mean + sd * random.standard_normal(rows))
