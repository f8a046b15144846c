"""Minimising the noise-free objective, in coordinates that no choice of units can upset.

Newton steps bring a fit near the optimum from any distance, and L-BFGS finishes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from exactpost.arrays import Array
from exactpost.errors import EngineError
from exactpost.mcmc.variational.objective import Candidate, Evaluation, Objective
from exactpost.mcmc.variational.points import NormalPoints

CONVERGED = 1e-4  # in sds
_NEAR, _NUDGE = 0.2, 0.01
_MOST_ROUNDS = 300


@dataclass(frozen=True, eq=False)
class Solution:
    candidate: Candidate
    distance: float
    elbo: list[float]


class LocalFrame:
    """Coordinates around one candidate in which the loss has a Hessian near the identity."""

    def __init__(
        self, objective: Objective, origin: Candidate, at: Evaluation, points: NormalPoints
    ) -> None:
        self._objective, self._origin = objective, origin
        # The diagonal of the expected Hessian, by Stein's lemma (Opper and Archambeau 2009).
        diagonal = points.weights @ ((at.slopes - at.by_loc) @ origin.factor * points.rows)
        stiffness = np.sqrt(np.maximum(np.abs(diagonal), 1e-6))
        values, vectors = np.linalg.eigh(_coupling(objective, origin, at, points))
        self._curvatures = np.maximum(np.abs(values), 1e-12)
        whitener = vectors / np.sqrt(self._curvatures) / stiffness[:, None]
        self._axes = origin.factor @ whitener
        # A log scale has curvature 2 at its optimum.
        self._units = np.where(objective.on_diagonal, np.sqrt(0.5), 1.0)
        if objective.full_rank:
            stretch = np.linalg.qr(whitener.T).R.T
            stretch *= np.sign(np.diag(stretch))
        else:
            stretch = np.diag(1 / stiffness)
        entries = stretch[objective.free]
        entries[objective.on_diagonal] = np.log(entries[objective.on_diagonal])
        self._loc_step, self._factor_step = -at.by_loc @ self._axes, entries / self._units
        self.size = len(self._loc_step) + len(self._factor_step)

    def factor_steps(self) -> Iterator[Array]:
        """The step that is exact for a Gaussian target, and then shorter ones."""
        for length in 0.3 ** np.arange(4):
            yield np.concatenate([0 * self._loc_step, length * self._factor_step])

    def loc_steps(self) -> Iterator[Array]:
        """Newton's step, and then ever more damped ones (Marquardt 1963)."""
        for damping in [0, *(self._curvatures.min() * 4.0 ** np.arange(30))]:
            kept = self._curvatures / (self._curvatures + damping)
            yield np.concatenate([kept * self._loc_step, 0 * self._factor_step])

    def candidate(self, position: Array) -> Candidate:
        size = len(self._axes)
        entries = position[size:] * self._units
        stretch = np.zeros((size, size))
        stretch[self._objective.free] = entries
        np.fill_diagonal(stretch, np.exp(np.diag(stretch)))
        loc = self._origin.loc + self._axes @ position[:size]
        return Candidate(loc, self._origin.factor @ stretch)

    def gradient(self, position: Array, at: Evaluation) -> Array:
        by_entry = (self._origin.factor.T @ at.by_factor)[self._objective.free] * self._units
        growth = np.exp(position[len(self._axes) :] * self._units * self._objective.on_diagonal)
        return np.concatenate([at.by_loc @ self._axes, by_entry * growth])

    def distance(self, at: Evaluation) -> float:
        """The longest part of a Newton step from the origin, in its own sds."""
        size = len(self._axes)
        gradient = self.gradient(np.zeros(self.size), at)
        shift = self._axes @ gradient[:size] / self._origin.scale
        return float(max(np.abs(shift).max(), np.abs(gradient[size:] * self._units).max()))


def _coupling(
    objective: Objective, origin: Candidate, at: Evaluation, points: NormalPoints
) -> Array:
    """The Hessian by `loc` with a unit diagonal, from differences at a few of the points.

    Stein's lemma would give it free, but with noise that drowns a nearly flat direction.
    """
    size = len(origin.loc)
    few = slice(2 * max(1, min(16, 256 // size)))
    nudged = points.rows[few, None] + _NUDGE * np.eye(size)
    slopes = objective.slopes(origin, nudged.reshape(-1, size)).reshape(nudged.shape)
    hessian = np.tensordot(points.weights[few], slopes - at.slopes[few, None], 1) @ origin.factor
    lengths = np.sqrt(np.abs(np.diag(hessian)))
    coupling = np.nan_to_num(
        (hessian + hessian.T) / 2 / np.outer(lengths, lengths), posinf=0, neginf=0
    )
    np.fill_diagonal(coupling, 1)
    return np.asarray(coupling)


def minimise(objective: Objective, start: Candidate, points: NormalPoints) -> Solution:
    candidate, at = _finite_start(objective, start, points)
    elbo = [-at.loss]
    for _ in range(_MOST_ROUNDS):
        frame = LocalFrame(objective, candidate, at, points)
        distance = frame.distance(at)
        if distance < CONVERGED:
            break
        moves = [_quasi_newton, _newton] if distance < _NEAR else [_newton, _quasi_newton]
        for move in moves:
            moved, there = move(objective, frame, points, at.loss)
            if there.loss < at.loss:
                break
        else:
            break
        candidate, at = moved, there
        elbo.append(-at.loss)
    return Solution(candidate, distance, elbo)


def _finite_start(
    objective: Objective, start: Candidate, points: NormalPoints
) -> tuple[Candidate, Evaluation]:
    for shrink in 10.0 ** -np.arange(8):
        candidate = Candidate(start.loc, start.factor * shrink)
        if np.isfinite((at := objective(candidate, points)).loss):
            return candidate, at
    raise EngineError("ADVI cannot start: the log density is not finite around the initial point")


def _newton(
    objective: Objective, frame: LocalFrame, points: NormalPoints, loss: float
) -> tuple[Candidate, Evaluation]:
    """Move the factor and then the mean, so that a poor step in one cannot hold back the other."""
    reached = np.zeros(frame.size)
    best = None
    for steps in (frame.factor_steps(), frame.loc_steps()):
        for step in steps:
            candidate = frame.candidate(reached + step)
            if (at := objective(candidate, points)).loss < loss:
                reached, loss, best = reached + step, at.loss, (candidate, at)
                break
    return best or (candidate, at)


def _quasi_newton(
    objective: Objective, frame: LocalFrame, points: NormalPoints, loss: float
) -> tuple[Candidate, Evaluation]:
    def loss_and_gradient(position: Array) -> tuple[float, Array]:
        at = objective(frame.candidate(position), points)
        if not np.isfinite(at.loss):
            return 1e6, np.zeros_like(position)  # L-BFGS-B backs off a wall, but stops at inf.
        return at.loss - loss, frame.gradient(position, at)

    options = {"gtol": CONVERGED / 4, "ftol": 0, "maxfun": 60, "maxls": 10, "maxcor": 30}
    origin = np.zeros(frame.size)
    found = optimize.minimize(
        loss_and_gradient, origin, jac=True, method="L-BFGS-B", options=options
    )
    candidate = frame.candidate(found.x)
    return candidate, objective(candidate, points)
