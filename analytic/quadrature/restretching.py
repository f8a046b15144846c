"""New axes for a lattice that halving alone would resolve too slowly."""

from dataclasses import replace

import numpy as np

from exactpost.analytic.quadrature.axes import Axis, Stretch
from exactpost.analytic.quadrature.lattice import Lattice


def sharpened(lattice: Lattice, needed: set[int]) -> tuple[Axis, ...] | None:
    """Axes with a new centre, if the error lingers in one spot, as in a funnel's neck."""
    for k in needed:
        axis = lattice.frame.axes[k]
        if axis.level < 3 or len(axis.stretch.centres) > 30 or axis.breaks.size:
            continue
        line, errors = lattice.by_line(k, lattice.contrasts()[k])
        order = np.lexsort((lattice.weights, line))
        peaks = order[np.r_[np.diff(line[order]) > 0, True]]
        numbers = lattice.index[peaks, 1 + k]
        near = np.convolve(np.bincount(numbers, np.abs(errors), axis.count), np.ones(3), "same")
        if near.max() < 0.8 * np.abs(errors).sum() or near.max() < 1e-9:
            continue
        spot = np.abs(numbers - near.argmax()) <= 1
        centre = axis.places[numbers[spot][np.abs(errors[spot]).argmax()]]
        # A slight error that lingers is a neck, which goes on narrowing.
        shrink = 10 if near.max() > 0.02 else 3000
        scale = 2.0**-axis.level / float(axis.stretch.slope(centre)) / shrink
        if scale < 1e3 * np.spacing(abs(centre)):
            continue
        axes = [replace(x, level=min(x.level, 1)) for x in lattice.frame.axes]
        axes[k] = replace(axes[k], stretch=axis.stretch.around(centre, scale))
        return tuple(axes)
    return None


def widened(lattice: Lattice, needed: set[int]) -> tuple[Axis, ...] | None:
    """Axes that stay even over a curved ridge, which is far longer than it looks at its modes."""
    axes = list(lattice.frame.axes)
    for k in needed:
        axis = axes[k]
        if axis.level < 2 or axis.breaks.size:
            continue
        below = np.cumsum(np.bincount(lattice.index[:, 1 + k], lattice.weights))
        low, middle, high = axis.places[np.searchsorted(below, [0.005, 0.5, 0.995])]
        scale, finest = (high - low) / 5, axis.stretch.scales.min()
        rough = np.abs(lattice.by_line(k, lattice.contrasts()[k])[1]).sum() > 1e-3
        if rough and 4 < scale / finest < 3000:
            stretch = Stretch(np.array([middle]), np.array([scale]))
            axes[k] = replace(axis, stretch=stretch, level=int(np.log2(scale / finest)))
    return tuple(axes) if tuple(axes) != lattice.frame.axes else None
