"""Laying a lattice over a posterior and refining it until it converges, or refusing."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from exactpost.analytic.quadrature import modes as search
from exactpost.analytic.quadrature.block import EPSILON, Block
from exactpost.analytic.quadrature.integrand import Integrand, Quantity, listed
from exactpost.analytic.quadrature.lattice import Flood, Lattice, OverBudget
from exactpost.analytic.quadrature.layout import Survey, first_frame, seeds, survey
from exactpost.analytic.quadrature.moments import Moments, mixture_changes, moments, tail_multiple
from exactpost.analytic.quadrature.restretching import sharpened, widened
from exactpost.arrays import Array
from exactpost.errors import NoExactAnswer

TOLERANCE = 1e-6
# Refinement goes on to the first goal while it is cheap, and to the second while it is possible.
_CHEAP_GOAL, _CHEAP_SECONDS = 1e-10, 0.5
_GOAL, _MOST_SECONDS = 2e-7, 150.0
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


def integrate(integrand: Integrand, tracked: list[Quantity]) -> Integral:
    """Converge the total mass, and the moments of the `tracked` quantities."""
    found = survey(integrand)
    block = found.block
    if not integrand.proper:
        _require_falling_tails(block, found.modes)
    logged = np.concatenate([np.full(x.rows.matrix.shape[0], x.logged) for x in tracked])
    seconds = 3e-6 + block.seconds + 1e-7 * len(logged) + sum(x.factors.seconds for x in tracked)
    most = int(min(_MOST_SECONDS / seconds, _MOST_NODES, _MOST_SCALARS / len(logged)))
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
    restretched: set[int] = set()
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
        if axes := sharpened(lattice, needed) or widened(lattice, needed - restretched):
            restretched |= {k for k, x in enumerate(axes) if x.stretch is not frame.axes[k].stretch}
            frame = replace(frame, axes=axes)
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
                raise _unconverged(integral, sorted(needed)) from None
            break
    if not integral.error < TOLERANCE:
        raise _ill_conditioned(flood.block.integrand)
    # A mean cannot be placed between two floats, which is no reason to refuse.
    spacing = np.nan_to_num(
        np.spacing(np.abs(integral.moments.mean)) / integral.moments.sd, posinf=0
    )
    return replace(integral, error=float(integral.error + spacing.max()))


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
        np.array([np.abs(lattice.by_line(k, rows[k])[1]).sum() for k in axes])
        for rows in (contrasts, lattice.contrasts(2))
    )
    # A smooth integrand gains far more at each level than at the last. A kink gains 4 every time.
    gain = np.max(fine / coarse, where=fine > 1e-9, initial=0)
    credit = max(gain, 1e-3) if gain < 0.05 else 1.0
    cdf_changes = mixture_changes(lattice, lattice.loc, lattice.scale)
    unresolved = {k for k in axes if fine[k] > _LINE_GOAL}
    unresolved |= _worst_axes(lattice, cdf_changes.max(axis=1, initial=0), _CDF_GOAL)
    edge = lattice.weights[lattice.open_sides.any(axis=1)].sum() * tail_multiple(lattice)
    error = credit * changes.max(initial=0) + max(edge, summary.cut.max()) + _noise(lattice)
    integral = Integral(flood.block, found.modes, lattice, summary, credit, error)
    return integral, np.maximum(changes, 1e-5 * cdf_changes.max(axis=1, initial=0)), unresolved


def _noise(lattice: Lattice) -> float:
    held = lattice.weights > 0
    return float(lattice.weights[held] @ lattice.noise[held] + EPSILON * abs(lattice.log_total))


def _worst_axes(lattice: Lattice, changes: Array, goal: float) -> set[int]:
    """Blame single axes where they show an error, and otherwise the subsets that do."""
    axes: set[int] = set()
    worst = changes.max(initial=0)
    for subset, change in zip(lattice.subsets, changes, strict=True):
        if change > max(goal, 1e-3 * worst) and not axes.intersection(subset):
            axes.update(subset)
    return axes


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
            f"{listed(integrand.rest_labels[: integrand.states.shape[1]])} can take too many "
            "values to sum over"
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


def _unconverged(integral: Integral, axes: list[int]) -> NoExactAnswer:
    integrand = integral.block.integrand
    return NoExactAnswer(
        f"quadrature over {listed([integrand.axis_labels[k] for k in axes])} does not converge on "
        f"{len(integral.lattice.index):,} nodes. The posterior may have an edge, kink or thin "
        "ridge that runs across the variables" + ("" if integrand.proper else ", or be improper")
    )


def _ill_conditioned(integrand: Integrand) -> NoExactAnswer:
    return NoExactAnswer(
        f"the posterior of {listed(integrand.block_labels + integrand.rest_labels)} is improper, "
        f"or so badly conditioned that rounding errors pass {TOLERANCE:.0e}"
    )
