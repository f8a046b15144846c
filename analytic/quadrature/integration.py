"""Laying a lattice over a posterior and refining it until it converges, or refusing."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import special

from exactpost.analytic.quadrature import modes as search
from exactpost.analytic.quadrature.block import EPSILON, Block
from exactpost.analytic.quadrature.integrand import Integrand, Quantity, listed
from exactpost.analytic.quadrature.lattice import Flood, Lattice, OverBudget
from exactpost.analytic.quadrature.layout import Survey, first_frame, seeds, survey
from exactpost.analytic.quadrature.moments import Moments, moments, tail_multiple
from exactpost.arrays import Array
from exactpost.errors import NoExactAnswer

TOLERANCE = 1e-6
# Refinement goes on to the first goal while it is cheap, and to the second while it is possible.
_CHEAP_GOAL, _CHEAP_SECONDS = 1e-10, 0.5
_GOAL, MOST_SECONDS = 1e-7, 150.0
_MOST_NODES, _MOST_SCALARS = 2_000_000, 25_000_000
# How well each single line of nodes, and each marginal CDF, must be resolved.
_LINE_GOAL, _CDF_GOAL = 3e-3, 1e-3


@dataclass(frozen=True, eq=False)
class Integral:
    """`credit` is the measured factor by which a rule's error is below the next coarser one's."""

    block: Block
    modes: search.Modes
    lattice: Lattice
    moments: Moments
    credit: float
    error: float
    cdf_errors: Array


def integrate(integrand: Integrand, tracked: list[Quantity]) -> Integral:
    """Converge the total mass, and the moments of the `tracked` quantities."""
    found = survey(integrand)
    block = found.block
    if not integrand.proper:
        _require_falling_tails(block, found.modes)
    logged = np.concatenate([np.full(x.rows.matrix.shape[0], x.logged) for x in tracked])
    seconds = block.seconds + 1e-7 * len(logged) + sum(x.factors.seconds for x in tracked)
    most = int(min(MOST_SECONDS / seconds, _MOST_NODES, _MOST_SCALARS / len(logged)))
    dimensions = len(integrand.start)
    cheap = _CHEAP_SECONDS / seconds
    depth = (
        90.0
        if dimensions < 2 and cheap > 1000 * len(integrand.states)
        else 36.0
        if cheap > 20**dimensions
        else 25.0
    )
    flood = Flood(block, tracked, logged, depth, most)
    try:
        return _refined(flood, found, cheap)
    except OverBudget:
        raise NoExactAnswer(
            f"quadrature over {listed(integrand.rest_labels)} does not converge within "
            f"{most:,} nodes, the limit for a model of this size"
        ) from None


def _refined(flood: Flood, found: Survey, cheap: float) -> Integral:
    frame = first_frame(found)
    if 12 ** len(frame.axes) > flood.most_nodes or len(frame.states) > flood.most_nodes:
        raise OverBudget
    lattice = flood(flood.evaluate(frame, seeds(frame, found.modes)))
    while True:
        _require_covered(flood.block.integrand, lattice)
        integral, changes, unresolved = _assessed(flood, found, lattice)
        needed = _worst_axes(lattice, changes * integral.credit, _GOAL) | unresolved
        wanted = _worst_axes(lattice, changes, _CHEAP_GOAL + 10 * _noise(lattice)) - needed
        size = np.count_nonzero(lattice.log_weights > -flood.depth)
        if size * 2 ** len(needed | wanted) < cheap:
            needed |= wanted
        if not needed:
            break
        if (sharper := _sharpened(lattice, needed)) is not None:
            frame = replace(lattice.frame, axes=sharper)
            lattice = flood(flood.evaluate(frame, seeds(frame, found.modes)))
            continue
        try:
            if (
                size * 2 ** len(needed) > flood.most_nodes
                or max(x.count for x in frame.axes) > _MOST_NODES
            ):
                raise OverBudget
            lattice = flood(lattice.finer(sorted(needed)))
            frame = lattice.frame
        except OverBudget:
            if unresolved or not integral.error < TOLERANCE:
                labels = [flood.block.integrand.axis_labels[k] for k in sorted(needed)]
                raise NoExactAnswer(
                    f"quadrature over {listed(labels)} does not converge: with {len(lattice.index):,} "
                    f"nodes its error is still about {max(integral.error, TOLERANCE):.0e}. The posterior may have an edge, "
                    "kink or thin ridge that runs across the variables"
                ) from None
            break
    if not integral.error < TOLERANCE:
        raise _ill_conditioned(flood.block.integrand)
    return integral


def _assessed(flood: Flood, found: Survey, lattice: Lattice) -> tuple[Integral, Array, set[int]]:
    """The integral so far, its largest change under each contrast, and the axes too coarse."""
    centre = lattice.loc[lattice.log_masses.argmax()]
    summary = moments(lattice, [(lattice.loc, lattice.scale)], flood.logged, centre)
    contrasts = lattice.contrasts()
    changes = np.maximum(
        np.abs(contrasts @ lattice.weights), summary.changes.max(axis=1, initial=0)
    )
    axes = range(len(lattice.frame.axes))
    fine, coarse = (
        np.array([np.abs(_by_line(lattice, k, rows[k])[1]).sum() for k in axes])
        for rows in (contrasts, lattice.contrasts(2))
    )
    # A smooth integrand gains far more at each level than at the last. A kink gains 4 every time.
    gain = np.max(fine / coarse, where=fine > 1e-9, initial=0)
    credit = max(gain, 3e-3) if gain < 0.05 else 1.0
    cdf_changes = _cdf_changes(lattice, contrasts)
    unresolved = {k for k in axes if fine[k] > _LINE_GOAL}
    unresolved |= _worst_axes(lattice, cdf_changes.max(axis=1, initial=0), _CDF_GOAL)
    edge = lattice.weights[lattice.open_sides.any(axis=1)].sum() * tail_multiple(lattice)
    error = credit * changes.max(initial=0) + max(edge, summary.cut.max()) + _noise(lattice)
    integral = Integral(
        flood.block,
        found.modes,
        lattice,
        summary,
        credit,
        error,
        cdf_changes.max(axis=0, initial=0),
    )
    return integral, np.maximum(changes, 1e-5 * cdf_changes.max(axis=1, initial=0)), unresolved


def _noise(lattice: Lattice) -> float:
    held = lattice.weights > 0
    return float(lattice.weights[held] @ lattice.noise[held] + EPSILON * abs(lattice.log_total))


def _cdf_changes(lattice: Lattice, contrasts: Array) -> Array:
    """A mixture over nodes is smooth only if its parts overlap, which no moment shows."""
    held = lattice.weights > 1e-12
    weights, loc, scale = lattice.weights[held], lattice.loc[held], lattice.scale[held]
    changes = np.zeros((len(contrasts), loc.shape[1]))
    mixed = np.flatnonzero((scale > 0).all(axis=0))
    loc, scale, rows = loc[:, mixed], scale[:, mixed], contrasts[:, held] * weights
    top = weights.argmax()
    for offset in (-1.1, 0.6) if len(contrasts) else ():
        below = special.ndtr((loc[top] + offset * scale[top] - loc) / scale)
        changes[:, mixed] = np.maximum(changes[:, mixed], np.abs(rows @ (below - weights @ below)))
    return changes


def _by_line(lattice: Lattice, axis: int, multiples: Array) -> tuple[Array, Array]:
    """Each node's line along an axis, and the weighted sum on each line."""
    index = lattice.index.copy()
    index[:, 1 + axis] = 0
    line = np.unique(lattice.frame.keys(index), return_inverse=True)[1]
    return line, np.bincount(line, multiples * lattice.weights)


def _worst_axes(lattice: Lattice, changes: Array, goal: float) -> set[int]:
    """Blame single axes where they show an error, and otherwise the subsets that do."""
    axes: set[int] = set()
    worst = changes.max(initial=0)
    for subset, change in zip(lattice.subsets, changes, strict=True):
        if change > max(goal, 1e-3 * worst) and not axes.intersection(subset):
            axes.update(subset)
    return axes


def _sharpened(lattice: Lattice, needed: set[int]) -> tuple | None:
    """Axes with a new centre, if halving has long failed to resolve one spot, as in a funnel's neck."""
    for k in needed:
        axis = lattice.frame.axes[k]
        if axis.level < 4 or len(axis.stretch.centres) > 30 or axis.breaks.size:
            continue
        line, errors = _by_line(lattice, k, lattice.contrasts()[k])
        order = np.lexsort((lattice.weights, line))
        peaks = order[np.r_[np.diff(line[order]) > 0, True]]
        numbers = lattice.index[peaks, 1 + k]
        near = np.convolve(np.bincount(numbers, np.abs(errors), axis.count), np.ones(3), "same")
        if near.max() < 0.8 * np.abs(errors).sum() or near.max() < 1e-9:
            continue
        spot = np.abs(numbers - near.argmax()) <= 1
        centre = axis.places[numbers[spot][np.abs(errors[spot]).argmax()]]
        scale = 2.0**-axis.level / float(axis.stretch.slope(centre)) / 30
        if scale < 1e3 * np.spacing(abs(centre)):
            continue
        axes = [replace(x, level=min(x.level, 1)) for x in lattice.frame.axes]
        axes[k] = replace(axes[k], stretch=axis.stretch.around(centre, scale))
        return tuple(axes)
    return None


def _require_covered(integrand: Integrand, lattice: Lattice) -> None:
    if not np.isfinite(lattice.log_total):
        raise _ill_conditioned(integrand)
    shares = (lattice.weights @ lattice.open_sides).reshape(-1, 2).sum(axis=1)
    if open_axes := [
        x for x, share in zip(integrand.axis_labels, shares, strict=True) if share > TOLERANCE
    ]:
        raise NoExactAnswer(
            f"the posterior of {listed(open_axes)} does not fall off within the range where it can "
            "be computed: it is improper, or too close to improper, or undefined (NaN) in places"
        )
    states = lattice.index[:, 0]
    tail = integrand.tail_states[states]
    sizes = 1 + (integrand.states[states[tail]] ** 2).sum(axis=1)
    if lattice.weights[tail] @ sizes**1.5 > 1e-9:
        raise NoExactAnswer(
            f"{listed(integrand.rest_labels[: integrand.states.shape[1]])} can take too many values to sum over"
        )


def _require_falling_tails(block: Block, modes: search.Modes) -> None:
    """A flat prior can leave a plateau so far below the mode that no flood would reach it."""
    integrand = block.integrand
    dimensions = len(integrand.start)
    directions = sorted(product((0, 1, -1), repeat=dimensions), key=np.count_nonzero)[1:]
    lengths = (
        np.r_[1.5 ** np.arange(2, 15), np.geomspace(1e3, 1e28, 6)]
        if block.seconds < 1e-3
        else 2.0 ** np.arange(1, 9)
    )
    for direction in map(np.array, directions):
        step = direction * np.where(integrand.limits < 1e3, 1, np.maximum(modes.sd[0], 1))
        places = modes.place[0] + lengths[:, None] * step
        within = (np.abs(places) <= integrand.limits).all(axis=1)
        states = np.tile(integrand.states[modes.state[0]], (within.sum(), 1))
        found = block.log_density(np.column_stack([states, places[within]]))
        masses = (found + np.log(lengths[within]))[np.isfinite(found)]
        walled = np.isneginf(found[lengths[within] < 300]).any()
        if (
            len(masses) > 2
            and not walled
            and (np.diff(masses[-3:]) > -1e-3).all()
            and abs(masses[-1]) < 1e12
        ):
            labels = [x for x, moves in zip(integrand.axis_labels, direction, strict=True) if moves]
            raise NoExactAnswer(
                f"the posterior is improper: its density does not fall off along {listed(labels)}"
            )


def _ill_conditioned(integrand: Integrand) -> NoExactAnswer:
    return NoExactAnswer(
        f"the posterior of {listed(integrand.block_labels + integrand.rest_labels)} is improper, "
        f"or so badly conditioned that rounding errors pass {TOLERANCE:.0e}"
    )
