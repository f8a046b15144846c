"""The arithmetic that the Gaussian families share. No cross product is ever formed."""

import numpy as np

from exactpost.analytic.distributions import roots
from exactpost.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))
_ROWS_IN_CACHE = 2048


def centred(y: Array, origin: float | Array) -> tuple[Array, Array]:
    """For rows along the last axis: their mean less `origin`, and their deviations from it.

    Shifting by the first row keeps all digits of data that lies far from zero.
    """
    deviations = np.subtract(y, y[..., :1], order="C")
    shift = deviations.sum(-1) / y.shape[-1]
    deviations -= shift[..., None]
    return (y[..., 0] - origin) + shift, deviations


def stacked_root(root: Array, rows: Array) -> Array:
    """The root of rootᵀ root + rowsᵀ rows."""
    if rows.ndim == 2 and len(rows) > _ROWS_IN_CACHE > 8 * len(root):
        blocks = np.array_split(rows, len(rows) // _ROWS_IN_CACHE)
        rows = np.concatenate([np.linalg.qr(block, mode="r") for block in blocks])
    stack = np.empty((*rows.shape[:-2], rows.shape[-2] + root.shape[-2], rows.shape[-1]))
    stack[..., : rows.shape[-2], :] = rows
    stack[..., rows.shape[-2] :, :] = root
    return roots.root_of_rows(stack)


def absorb(loc: Array, root: Array, design: Array, residual: Array) -> tuple[Array, Array, Array]:
    """Condition N(loc, (rootᵀ root)⁻¹) on residual ~ N(design (θ - loc), I).

    Returns the new loc and root, and the least sum of squares, the prior's share included
    (Bierman 1977, the square-root information filter).
    """
    size = len(loc)
    padded = np.zeros((size + 1, size + 1))
    padded[:size, :size] = root
    rows = np.empty((*residual.shape, size + 1))
    rows[..., :size], rows[..., size] = design, residual
    upper = stacked_root(padded, rows)
    new_root = upper[..., :size, :size]
    return loc + roots.solve(new_root, upper[..., :size, size]), new_root, upper[..., -1, -1] ** 2
