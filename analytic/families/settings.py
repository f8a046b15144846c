"""Checks of a family's known values and prior. Messages name the keyword at fault."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactpost.analytic.distributions import roots
from exactpost.analytic.families.columns import POSITIVE, REAL, Domain
from exactpost.arrays import Array
from exactpost.errors import InputError

MOST_DIMENSIONS = 1000


def numbers(name: str, value: Any, domain: Domain = REAL) -> Array:
    """A new float array. NumPy alone would read true as 1 and "2" as 2."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "iuf"):
        for cell in np.asarray(value, object).reshape(-1):
            if isinstance(cell, list | tuple | np.ndarray):
                raise InputError(f"{name} has rows of different lengths")
            if isinstance(cell, bool) or not isinstance(
                cell, int | float | np.integer | np.floating
            ):
                raise InputError(f"{name} must hold numbers only, not {cell!r:.40}")
    try:
        array = np.array(value, float)
    except OverflowError:
        raise InputError(f"{name} must be {domain.wording}") from None
    if not (valid := domain.holds(array)).all():
        raise InputError(f"{name} must be {domain.wording}, not {array[~valid][0]:g}")
    return array


def number(name: str, value: Any, domain: Domain = POSITIVE) -> float:
    array = numbers(name, value, domain)
    if array.ndim:
        raise InputError(f"{name} must be one number, not a list")
    return float(array)


def vector(name: str, value: Any, domain: Domain = REAL, most: int = MOST_DIMENSIONS) -> Array:
    array = np.atleast_1d(numbers(name, value, domain))
    if array.ndim > 1 or not 1 <= len(array) <= most:
        raise InputError(f"{name} must be a flat list of 1 to {most:,} numbers")
    return array


def one_of(**options: Any) -> tuple[str, Any]:
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        found = f", not {' and '.join(name for name, _ in given)} together" if given else ""
        raise InputError(f"give one of {', '.join(options)}{found}")
    return given[0]


def matrix(name: str, value: ArrayLike, size: int) -> Array:
    """Symmetric and positive definite. One number, or a flat list, stands for the diagonal."""
    array = numbers(name, value)
    if array.shape not in ((), (size,), (size, size)):
        found = " × ".join(map(str, array.shape))
        raise InputError(f"{name} has size {found}, but the mean has {size} numbers; match them")
    if array.ndim < 2:
        return np.eye(size) * numbers(name, array, POSITIVE)
    sd = np.sqrt(numbers(f"the diagonal of {name}", np.diag(array), POSITIVE))
    # The slack lets through a matrix that was itself computed, say by inversion.
    if (uneven := np.argwhere(np.abs(array - array.T) > 1e-6 * np.outer(sd, sd))).size:
        i, j = uneven[0]
        raise InputError(
            f"{name} is not symmetric: row {i + 1}, column {j + 1} holds {array[i, j]:.10g}, "
            f"but row {j + 1}, column {i + 1} holds {array[j, i]:.10g}"
        )
    array = (array + array.T) / 2
    if np.linalg.eigvalsh(array / np.outer(sd, sd))[0] < 8 * size * np.finfo(float).eps:
        raise InputError(f"{name} is not positive definite; its correlations are too strong")
    return np.asarray(array)


def precision_root(size: int, **options: ArrayLike | None) -> Array:
    """From whichever option was given. Its name ends in ``cov``, ``precision`` or ``sd``."""
    name, value = one_of(**options)
    if name.endswith("sd"):
        if (sd := numbers(name, value, POSITIVE)).ndim > 1:
            raise InputError(f"{name} must be a number or a flat list, not a matrix")
        return roots.invert(matrix(name, sd, size))
    root_of = roots.root_of_cov if name.endswith("cov") else roots.root_of_precision
    return root_of(matrix(name, value, size))
