"""The interface of every exact answer: a posterior, a prior or a predictive."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactpost.arrays import Array, Shapes, Values

# A score is capped where float64 runs out of tail probability.
LARGEST_SCORE = 38.0


class Marginal(Protocol):
    """The distribution of each component of an array by itself, as in a frozen SciPy one.

    Every method broadcasts against the array's shape, and gives NaN for a component whose
    marginal is not known. Counts have `pmf`, everything else has `pdf`.
    """

    def cdf(self, x: ArrayLike, /) -> Any: ...
    def sf(self, x: ArrayLike, /) -> Any: ...
    def ppf(self, q: ArrayLike, /) -> Any: ...
    def support(self) -> tuple[Any, Any]: ...
    def mean(self) -> Any: ...
    def std(self) -> Any: ...


def normal_scores(below: Array, above: Array) -> Array:
    """Standard normal quantiles of both tail probabilities, keeping the digits of the smaller."""
    depth = np.maximum(special.ndtri(np.minimum(below, above)), -LARGEST_SCORE)
    return np.where(below < above, depth, -depth)


class Exact(ABC):
    """A joint distribution of named arrays that is known exactly. Immutable and picklable.

    Methods take values shaped (draw, *shape). A moment that does not exist is NaN or inf.
    """

    #: log p(data), for a posterior under a proper prior.
    log_evidence: float | None = None

    @property
    @abstractmethod
    def shapes(self) -> Shapes:
        """The shape of each array, in the order that `exactpost.arrays.flatten` follows."""

    @abstractmethod
    def marginal(self, name: str) -> Marginal:
        """The componentwise distribution of one array."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent joint draws."""

    @abstractmethod
    def log_density(self, values: Values) -> Array:
        """The joint log density (or mass) of each draw; -inf outside the support."""

    @cached_property
    def mean(self) -> dict[str, Array]:
        return {name: np.asarray(self.marginal(name).mean()) for name in self.shapes}

    @cached_property
    def sd(self) -> dict[str, Array]:
        return {name: np.asarray(self.marginal(name).std()) for name in self.shapes}

    def covariance(self) -> Array | None:
        """The covariance of all components, flattened; None where it is not known."""
        return None

    def marginal_scores(self, name: str, values: Array, rng: np.random.Generator) -> Array:
        """Map each component through its own marginal, so that right draws are standard normal.

        Counts are spread evenly over their step of the CDF (Dunn and Smyth 1996).
        """
        marginal = self.marginal(name)
        below, above = marginal.cdf(values), marginal.sf(values)
        if hasattr(marginal, "pmf"):
            share = rng.random(np.shape(values))
            below = (1 - share) * marginal.cdf(values - 1) + share * below
            above = (1 - share) * marginal.sf(values - 1) + share * above
        return normal_scores(below, above)

    def joint_scores(self, values: Values, rng: np.random.Generator) -> dict[str, Array] | None:
        """Map draws so that right ones are *independent* standard normals, across all arrays.

        A score stands in the place of the component that it mostly reflects, and is NaN for a
        component that others fix, as in the upper half of a symmetric matrix. The map depends
        neither on units nor, where it can be helped, on the order of components. None means
        that only marginals are known.
        """
        return None
