"""Where along each axis a piecewise constant function changes, whatever the other axes hold."""

import numpy as np

from exactpost.analytic.quadrature.integrand import Function, Integrand
from exactpost.arrays import Array

_MOST_PLACES = 600


def changes(function: Function, integrand: Integrand, axis: int, near: Array) -> Array:
    """The places, to the last digit, that two unrelated lines along the axis have in common.

    `near` is a point with some weight. Stepping just past each place found uncovers those that
    the scan stepped over, such as the two sides of a narrow window.
    """
    if not function(near[None]).size:
        return np.zeros(0)
    column = integrand.states.shape[1] + axis
    other = near.copy()
    other[column - axis :] += 0.37 * np.sqrt([2, 3, 5])[: len(integrand.start)]
    limit = integrand.limits[axis]
    sizes = np.r_[np.geomspace(1e-6, limit, 60), np.linspace(0.1, 9.7, 20)]
    scan = np.unique(
        np.r_[sizes, -sizes, near[column] + sizes, near[column] - sizes].clip(-limit, limit)
    )
    found = np.zeros(0)
    for _ in range(12):
        low, high, output = _brackets(function, near, column, scan)
        low, high = _bisected(function, near, column, low, high, output)
        fresh = ~np.isin(high, found)
        if not fresh.any() or len(found) > _MOST_PLACES:
            break
        sides = [_along(function, other, column, x)[np.arange(len(x)), output] for x in (low, high)]
        found = np.union1d(found, high[sides[0] != sides[1]])
        scan = np.unique(np.r_[scan, low, high])
    return found


def _along(function: Function, base: Array, column: int, places: Array) -> Array:
    points = np.tile(base, (len(places), 1))
    points[:, column] = places
    return function(points)


def _brackets(
    function: Function, base: Array, column: int, scan: Array
) -> tuple[Array, Array, Array]:
    found = _along(function, base, column, scan)
    place, output = np.nonzero(np.abs(np.diff(found, axis=0)) > 0)
    still_open = np.nextafter(scan[place], np.inf) < scan[place + 1]
    place, output = place[still_open], output[still_open]
    nearest = np.argsort(np.abs(scan[place] - base[column]), kind="stable")[:_MOST_PLACES]
    return scan[place[nearest]], scan[place[nearest] + 1], output[nearest]


def _bisected(
    function: Function, base: Array, column: int, low: Array, high: Array, output: Array
) -> tuple[Array, Array]:
    """Narrow each bracket down to neighbouring floats, which stand in order as integers."""
    rows, cuts = np.arange(len(low)), 15 if len(low) < 20 else 1
    low, high = _ordinal(low.view(np.int64)), _ordinal(high.view(np.int64))
    while (high - 1 > low).any():
        step = np.maximum(high // (cuts + 1) - low // (cuts + 1), 1)
        inner = np.minimum(low[:, None] + step[:, None] * np.arange(cuts + 1), high[:, None] - 1)
        found = _along(function, base, column, _ordinal(inner).view(float).ravel())
        found = found.reshape(len(low), cuts + 1, -1)[rows, :, output]
        moved = np.column_stack([found[:, 1:] != found[:, :1], np.ones(len(low), bool)]).argmax(1)
        ends = np.column_stack([inner, high])
        low, high = ends[rows, moved], ends[rows, moved + 1]
    return _ordinal(low).view(float), _ordinal(high).view(float)


def _ordinal(bits: Array) -> Array:
    """Between the bits of floats and integers in the same order. It is its own inverse."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
