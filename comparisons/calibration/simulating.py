"""What a worker does: simulate, fit and rank, keeping the compiled model between batches."""

import pickle
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

from exactpost.analytic.distributions.scipy_frozen import as_exact
from exactpost.comparisons.aligning import align
from exactpost.comparisons.calibration.quantities import Quantities
from exactpost.comparisons.calibration.sides import (
    Simulation,
    Simulator,
    source_of,
    target_of,
)
from exactpost.comparisons.calibration.tally import summarise
from exactpost.comparisons.engines import draws_of, run_engine
from exactpost.comparisons.jobs import seed_for
from exactpost.comparisons.problems.conjugate import ConjugateProblem
from exactpost.comparisons.problems.problem import Problem
from exactpost.comparisons.user_code import one_line
from exactpost.errors import EngineError, InputError
from exactpost.mcmc.engine import Engine, Request
from exactpost.mcmc.quiet import quiet

_PILOTS = 12


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a simulation depends on but its number. `many` fits repay a longer compilation."""

    problem: Problem
    simulator: Problem | Simulator
    engine: Engine
    draws: int
    tune: int
    seed: int
    with_exact: bool
    many: bool


class Study:
    """A plan made ready. It changes the plan's models, so those must be copies."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._target = plan, target_of(plan.problem)
        self._names = list(self._target.parameters)
        self._source = source_of(plan.simulator, self._names, plan.with_exact)
        # `align` reads nothing of this but its names and shapes.
        self._shaped = as_exact(
            {name: stats.norm(np.zeros(shape)) for name, shape in self._target.parameters.items()}
        )

    def quantities(self) -> Quantities:
        """Found by a few simulations, which also show whether the two sides go together."""
        truths, errors = [], []
        for number in range(_PILOTS):
            try:
                values = self._simulate(f"pilot {number}").values
                truths.append({name: values[name] for name in self._names})
            except EngineError as error:
                errors.append(error)
        if len(truths) < 2:
            raise InputError(f"{errors[0]}, nearly every time: is the prior too vague?")
        return Quantities.of(truths, self._target.has_data)

    def run(self, number: int, quantities: Quantities) -> dict[str, Any]:
        plan = self._plan
        simulation = self._simulate(f"simulation {number}")
        case = self._target.given(simulation.values)
        engine = self._engine(case.reused)
        seed = seed_for(plan.seed, f"fit {number}")
        request = Request(tuple(self._names), seed, plan.draws, plan.tune, chains=1)
        output = run_engine(engine, case.model, request)
        draws, _ = align(draws_of(engine, output), self._shaped)
        rng = np.random.default_rng(seed_for(plan.seed, f"ranks {number}"))
        return summarise(
            simulation.values, draws, quantities, case.log_likelihood, simulation.exact, rng
        )

    def _simulate(self, key: str) -> Simulation:
        simulator = self._plan.simulator
        try:
            simulation = self._source(seed_for(self._plan.seed, key))
        except Exception as error:
            # A family refuses data that an extreme draw from its prior has made impossible.
            if isinstance(error, InputError) and not isinstance(simulator, ConjugateProblem):
                raise
            raise EngineError(f"simulating failed with {one_line(error)}") from error
        for name, shape in (self._target.parameters | self._target.observed).items():
            if name not in simulation.values:
                raise InputError(
                    f"the simulator gives no {name}, which the model has: "
                    f"it gives {', '.join(simulation.values) or 'none of its variables'}"
                )
            if (found := np.shape(simulation.values[name])) != shape:
                raise InputError(f"{name} is simulated with shape {found}, but fitted as {shape}")
            if not np.isfinite(simulation.values[name]).all():
                raise EngineError(f"the simulated {name} is not finite")
        return simulation

    def _engine(self, reused: bool) -> Engine:
        from exactpost.mcmc.refitting import for_refitting

        return for_refitting(self._plan.engine, reused, self._plan.many)


@lru_cache(maxsize=1)
def study_of(pickled_plan: bytes) -> Study:
    with quiet():
        return Study(pickle.loads(pickled_plan))


def run_batch(pickled_plan: bytes, quantities: Quantities, numbers: range) -> list[dict[str, Any]]:
    """A summary of each simulation, or the error that ended it."""
    study, summaries = study_of(pickled_plan), []
    with quiet(), np.errstate(all="ignore"):
        for number in numbers:
            try:
                summaries.append(study.run(number, quantities))
            except EngineError as error:
                summaries.append({"error": str(error)[:300]})
    return summaries
