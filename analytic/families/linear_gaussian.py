"""What is common to families with a Gaussian prior and Gaussian noise of known size."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from exactpost.analytic.distributions import roots
from exactpost.analytic.families.family import Family
from exactpost.analytic.families.least_squares import LOG_2PI, absorb
from exactpost.arrays import Array, Values


class LinearGaussian(Family):
    """The parameters, flattened, are N(loc, (rootᵀ root)⁻¹)."""

    loc: Array
    root: Array

    @abstractmethod
    def _equations(self, data: Values) -> tuple[Array, Array]:
        """A design and a residual, such that the data says residual ~ N(design (θ - loc), I)."""

    @abstractmethod
    def _log_likelihood(self, data: Values, parameters: Array) -> Any: ...

    def _update(self, data: Values) -> Self:
        loc, root, _ = absorb(self.loc, self.root, *self._equations(data))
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


def root_with_noise(factor: Array, noise_factor: Array) -> Array:
    """The precision root of a sum of two independent Gaussians, from their covariance factors."""
    return roots.root_of_factor(np.concatenate([factor, noise_factor], axis=-1))
