"""Fixed points that stand in for ADVI's random draws, so that its objective has no noise."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from exactpost.arrays import Array


@dataclass(frozen=True, eq=False)
class NormalPoints:
    """Weighted rows whose first three moments are exactly those of a standard normal."""

    rows: Array
    weights: Array


def fewest_points(size: int) -> int:
    """A power of two that leaves room to match all second moments."""
    return max(64, 1 << (4 * size - 1).bit_length())


@dataclass(frozen=True, eq=False)
class Layout:
    """Orthonormal `axes` (rows), and the share of the integrand's difficulty along each."""

    axes: Array
    shares: Array

    @classmethod
    def even(cls, size: int) -> "Layout":
        return cls(np.eye(size), np.full(size, 1 / size))

    @classmethod
    def along_bends(cls, slopes: Array, points: NormalPoints) -> "Layout":
        """The directions in which a gradient is least linear come first (Constantine 2015)."""
        centred = slopes - points.weights @ slopes
        bends = centred - points.rows @ (points.rows.T * points.weights @ centred)
        _, sizes, axes = np.linalg.svd(
            np.sqrt(points.weights)[:, None] * bends, full_matrices=False
        )
        return cls(axes, sizes**2 / (sizes**2).sum())

    def points(self, count: int, rng: np.random.Generator) -> NormalPoints:
        """Scrambled Sobol points (Owen 1998), mirrored and whitened: exact for a Gaussian target.

        They are spread wider than the normal and weighted back, since a log scale puts much of an
        expectation in the tails. The spread is shared out, to keep the weights even.
        """
        spread = np.sqrt(1 + 2 * self.shares**0.75)
        uniform = stats.qmc.Sobol(len(spread), rng=rng).random(count // 2) + 2.0**-31
        half = spread * special.ndtri(uniform)
        rows = np.stack([half, -half], axis=1).reshape(count, -1)
        weights = special.softmax(-0.5 * rows**2 @ (1 - spread**-2))
        root = np.linalg.cholesky(rows.T * weights @ rows)
        white = linalg.solve_triangular(root, rows.T, lower=True).T
        return NormalPoints(white @ self.axes, weights)
