"""The multivariate Gaussian, in square-root precision form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, stats

from exactpost.analytic.exact import Exact, Marginal
from exactpost.arrays import Array, Shapes, Values


@dataclass(frozen=True, eq=False)
class Gaussian(Exact):
    """N(loc, (rootᵀ root)⁻¹), with `root` upper triangular."""

    name: str
    loc: Array
    root: Array

    @classmethod
    def from_cov(cls, name: str, mean: Array, cov: Array) -> "Gaussian":
        upper = np.linalg.cholesky(np.asarray(cov)[::-1, ::-1])[::-1, ::-1]
        return cls(name, np.asarray(mean, float), linalg.solve_triangular(upper, np.eye(len(cov))))

    @property
    def shapes(self) -> Shapes:
        return {self.name: self.loc.shape[-1:]}

    @cached_property
    def _factor(self) -> Array:
        return np.asarray(linalg.solve_triangular(self.root, np.eye(len(self.root))))

    def covariance(self) -> Array:
        return self._factor @ self._factor.T

    def marginal(self, name: str) -> Marginal:
        frozen: Marginal = stats.norm(self.loc, np.linalg.norm(self._factor, axis=1))
        return frozen

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return {self.name: self.loc + rng.standard_normal((size, len(self.loc))) @ self._factor.T}

    def log_density(self, values: Values) -> Array:
        white = (values[self.name] - self.loc) @ self.root.T
        log_scale = np.log(np.abs(np.diag(self.root)) / np.sqrt(2 * np.pi)).sum()
        return np.asarray(log_scale - 0.5 * (white**2).sum(-1))

    def marginal_scores(self, name: str, values: Array, rng: np.random.Generator) -> Array:
        return np.asarray((values - self.loc) / self.sd[name])

    @cached_property
    def _whitener(self) -> Array:
        """The inverse symmetric root of the correlation matrix (Kessy et al. 2018, ZCA-cor)."""
        _, lengths, axes = np.linalg.svd(self.root * self.sd[self.name])
        return np.asarray(axes.T * lengths @ axes)

    def joint_scores(self, values: Values, rng: np.random.Generator) -> dict[str, Array]:
        return {self.name: self.marginal_scores(self.name, values[self.name], rng) @ self._whitener}
