"""What is common to the regressions: predictors `x`, and perhaps an intercept."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from exactpost.analytic.distributions import roots
from exactpost.analytic.families import settings
from exactpost.analytic.families.columns import Column
from exactpost.analytic.families.family import Family
from exactpost.arrays import Array, Values
from exactpost.errors import InputError


class Regression(Family):
    """With `intercept`, beta[0] is the intercept and `x` needs no column of ones."""

    columns = (Column("y"), Column("x", vector=True))

    def __init__(self, prior_mean: ArrayLike, intercept: bool) -> None:
        if not isinstance(intercept, bool):
            raise InputError("intercept must be true or false")
        self.loc = settings.vector("prior_mean", prior_mean)
        self.intercept = intercept
        self.width = len(self.loc) - intercept

    def _defaults(self, rows: int, y: Array | None) -> Mapping[str, ArrayLike]:
        return {} if self.width else {"x": np.empty((rows, 0))}

    def _width_advice(self, found: int) -> str:
        first = ", the intercept's first" if self.intercept else ""
        return f"give the prior mean {found + self.intercept} numbers{first}"

    def _design(self, x: Array) -> Array:
        return np.insert(x, 0, 1, axis=-1) if self.intercept else x

    def _fitted(self, x: Array, beta: Array) -> Array:
        if self.intercept:
            return np.asarray(roots.times(x, beta[..., 1:]) + beta[..., :1])
        return roots.times(x, beta)

    def _residual_rows(self, data: Values) -> Array:
        """The design, and beside it what the prior mean leaves of y."""
        rows = np.empty((*data["y"].shape, len(self.loc) + 1))
        rows[..., 0] = 1
        rows[..., int(self.intercept) : -1] = data["x"]
        rows[..., -1] = data["y"] - self._fitted(data["x"], self.loc)
        return rows
