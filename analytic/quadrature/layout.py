"""Surveying a posterior, and laying axes to suit its modes, correlations and breaks."""

from dataclasses import dataclass

import numpy as np

from exactpost.analytic.quadrature import hints
from exactpost.analytic.quadrature.axes import Axis, Stretch, clearance
from exactpost.analytic.quadrature.block import EPSILON, Block
from exactpost.analytic.quadrature.integrand import Integrand, listed
from exactpost.analytic.quadrature.lattice import Frame
from exactpost.analytic.quadrature.modes import Modes, climb, first_modes, heights, more_modes
from exactpost.arrays import Array
from exactpost.errors import NoExactAnswer

_MOST_CENTRES = 40


@dataclass(frozen=True, eq=False)
class Survey:
    block: Block
    modes: Modes
    breaks: list[Array]


def survey(integrand: Integrand) -> Survey:
    block = Block(integrand, np.zeros(len(integrand.block_labels)))
    modes = first_modes(block)
    block, modes = _recentred(block, modes)
    near = _best_point(integrand, modes)
    axes = range(len(integrand.start))
    breaks = [hints.changes(integrand.switches, integrand, k, near) for k in axes]
    landmarks = [
        np.r_[hints.changes(integrand.crossings, integrand, k, near), _beside(breaks[k])]
        for k in axes
    ]
    modes = more_modes(block, modes, landmarks)
    if not modes.state.size:
        if flat := block.unidentified(near):
            raise NoExactAnswer(
                "the posterior is improper: neither the data nor the priors pin down "
                f"{listed(flat)}"
            )
        raise NoExactAnswer(
            f"no values of {listed(integrand.rest_labels + integrand.block_labels)} were found "
            "at which the log density is finite. Look for impossible or missing (NaN) data"
        )
    block, modes = _recentred(block, modes)
    _require_resolvable(block, modes)
    return Survey(block, modes, [_relevant(block, modes, k, breaks[k]) for k in axes])


def first_frame(found: Survey) -> Frame:
    integrand, modes = found.block.integrand, _weighty(found.modes)
    dimensions = len(integrand.start)
    lower = np.linalg.qr(modes.basis[0].T).R.T if dimensions else np.zeros((0, 0))
    shear = lower / np.diag(lower)
    for k in range(dimensions):
        # Shear only where it saves much: a marginal along a plain axis is the more accurate.
        if found.breaks[k].size or abs(lower[k, k]) > 0.5 * np.linalg.norm(lower[k]):
            shear[k] = np.eye(dimensions)[k]
    centres = modes.place @ np.linalg.inv(shear).T
    scales = 1 / np.linalg.norm(np.linalg.solve(modes.basis, shear[None]), axis=1)
    axes = []
    for k, limit in enumerate(integrand.limits):
        stretch = Stretch(centres[:1, k], scales[:1, k])
        for centre, scale in zip(centres[1:, k], scales[1:, k], strict=True):
            if scale * stretch.slope(centre) < 0.5 and len(stretch.centres) < _MOST_CENTRES:
                stretch = stretch.around(centre, scale)
        offset = centres[0, k] - modes.place[0, k]
        breaks = found.breaks[k]
        distinct = np.diff(breaks, prepend=-np.inf) > 1e3 * clearance(breaks, stretch)
        axes.append(Axis(stretch, offset - limit, offset + limit, breaks[distinct]))
    return Frame(integrand.states, tuple(axes), shear)


def seeds(frame: Frame, modes: Modes) -> Array:
    """The corners around each mode, and whole lines through the best to see the far tails."""
    nodes = frame.unsheared(modes.place)
    index = np.column_stack(
        [modes.state, *(axis.number(nodes[:, k]).astype(int) for k, axis in enumerate(frame.axes))]
    )
    best, last = index[0], np.array(frame.extent) - 1
    for unit in np.eye(len(last), dtype=int)[1:]:
        index = np.vstack([index, np.minimum(index + unit, last)])
    for k, axis in enumerate(frame.axes):
        line = np.tile(best, (axis.count, 1))
        line[:, 1 + k] = np.arange(axis.count)
        index = np.vstack([index, line])
    return np.unique(frame.keys(index))


def _best_point(integrand: Integrand, modes: Modes) -> Array:
    state, place = (modes.state[0], modes.place[0]) if modes.state.size else (0, integrand.start)
    return np.concatenate([integrand.states[state], place])


def _recentred(block: Block, modes: Modes) -> tuple[Block, Modes]:
    """Move the block's origin to its mean, and give up Cholesky, if rounding errors call for it."""
    point = _best_point(block.integrand, modes)
    before = block
    given = block.at(point)
    if np.abs(given.target).max(initial=0) > 1e3 and np.isfinite(given.shift).all():
        block = Block(block.integrand, block.centre + given.shift[0], block.quick)
        given = block.at(point)
    if block.quick and modes.state.size and not given.noise[0] < 1e-9:
        block = Block(block.integrand, block.centre, quick=False)
    if block is before:
        return block, modes
    return block, climb(
        block, modes.state, modes.place, modes.basis
    ) if modes.state.size else first_modes(block)


def _require_resolvable(block: Block, modes: Modes) -> None:
    """A perfect fit drives a scale to zero, where only rounding would stop it."""
    integrand = block.integrand
    given = block.at(_best_point(integrand, modes))
    sds = np.r_[given.sd[0, :-1], modes.sd[0]]
    means = np.r_[given.centre + given.shift[0], modes.place[0]]
    labels = integrand.block_labels + integrand.axis_labels
    if narrow := [
        x for x, sd, mean in zip(labels, sds, means, strict=True) if sd < 1e3 * EPSILON * abs(mean)
    ]:
        raise NoExactAnswer(
            f"the posterior of {listed(narrow)} is narrower than float64 can resolve, or "
            "improper, as when the model fits the data perfectly"
        )


def _weighty(modes: Modes) -> Modes:
    """Those that could show in a variance."""
    distance = np.abs((modes.place - modes.place[0]) / modes.sd[0]).sum(axis=1)
    weighty: Array = modes.log_mass + 2 * np.log1p(distance) > modes.log_mass[0] - 25
    return modes[weighty]


def _beside(breaks: Array) -> Array:
    gap = 1e-9 * (1 + np.abs(breaks))
    return np.concatenate([breaks - gap, breaks + gap, (breaks[1:] + breaks[:-1]) / 2])


def _relevant(block: Block, modes: Modes, axis: int, breaks: Array) -> Array:
    """The breaks that stand where there is weight, and at which the density is in fact not smooth.

    Many only choose between two formulas for the same smooth function, or come from rounding.
    """
    breaks = breaks[np.abs(breaks) < 0.99 * block.integrand.limits[axis]]
    if not breaks.size:
        return np.zeros(0)
    gaps = np.diff(np.r_[-np.inf, breaks, np.inf])
    gaps[gaps < 1e-9 * modes.sd[0, axis]] = np.inf
    step = np.minimum(np.minimum(gaps[1:], gaps[:-1]) / 5, 0.01 * min(modes.sd[0, axis], 1e3))
    kept = np.zeros(len(breaks), bool)
    weighty = _weighty(modes)[:8]
    for state, place, sd in zip(weighty.state, weighty.place, weighty.sd, strict=True):
        places = np.tile(place + 0.1 * sd, (2, len(breaks), 8, 1))
        places[0] = place
        places[..., axis] = breaks[:, None] + step[:, None] * (np.arange(8) - 3.3)
        found = heights(block, np.array(state), places)
        highest = found.max(axis=2)
        rough = ~(np.abs(np.diff(found, 7)[..., 0]) < 1e-7 + 1e-13 * np.abs(highest))
        distance = np.abs(breaks - place[axis]) / sd[axis]
        weighs = (distance < 12) | (highest + 3 * np.log1p(distance) > modes.height[0] - 20)
        kept |= (rough & weighs & np.isfinite(highest)).any(axis=0)
    return np.asarray(breaks[kept])
