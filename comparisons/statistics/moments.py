"""The draws' own moments, in the user's units, computed a block at a time."""

from dataclasses import dataclass

import numpy as np

from exactpost.arrays import Array, Values
from exactpost.comparisons.statistics.scores import blocks


@dataclass(frozen=True)
class Moments:
    """Flat over components."""

    mean: Array
    sd: Array
    kurtosis: Array

    @classmethod
    def of(cls, values: Values, weights: Array | None) -> "Moments":
        """Of values shaped (draw, *shape)."""
        total = len(next(iter(values.values())))
        shares = np.ones(total) if weights is None else weights.ravel().astype(float)
        each = [_moments(v.reshape(total, -1), shares / shares.sum()) for v in values.values()]
        return cls(*np.hstack(each))


def _moments(values: Array, shares: Array) -> Array:
    # Working from one draw, in units of the range, keeps the digits of 1e9 ± 0.01 and of 1e-200.
    origin = values[shares.argmax()].astype(float)
    unit = values.max(0).astype(float) - values.min(0)
    unit[unit == 0] = 1
    parts = list(blocks(len(values), values.shape[1]))
    mean = sum(shares[rows] @ (values[rows] - origin) for rows in parts)
    second, fourth = np.zeros((2, values.shape[1]))
    for rows in parts:
        squares = ((values[rows] - origin - mean) / unit) ** 2
        second += shares[rows] @ squares
        fourth += shares[rows] @ (squares * squares)
    return np.stack([origin + mean, np.sqrt(second) * unit, fourth / second**2])
