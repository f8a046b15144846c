"""`run`: several engines on one problem, side by side, with a report."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from exactpost.comparisons.checking import check, prepare
from exactpost.comparisons.engines import as_engine
from exactpost.comparisons.output.folder import claim_folder
from exactpost.comparisons.problems.conjugate import ConjugateProblem
from exactpost.comparisons.problems.from_model import as_problem
from exactpost.comparisons.problems.problem import Problem
from exactpost.comparisons.result import Result, Verdict
from exactpost.mcmc.engine import Engine
from exactpost.mcmc.quiet import quiet


def run(
    problem: Any,
    engines: Sequence[Any] = (),
    seed: int = 0,
    alpha: float = 0.001,
    *,
    out: str | PathLike[str] | None = None,
    animations: bool = True,
    formats: Sequence[str] = (),
    on_step: Callable[[str], None] = lambda step: None,
) -> Result:
    """`check` each engine, by default nuts and advi, under one `alpha`.

    The result's `parts` are the engines' results. If `out` is given, that folder gets the report,
    result.json, the draws and the figures: PNG, and each of `formats` ("pdf", "svg").
    """
    problem = as_problem(problem)
    chosen = [as_engine(engine) for engine in ([engines] if isinstance(engines, str) else engines)]
    if out is None:
        return _check_all(problem, chosen, seed, alpha, on_step)
    with claim_folder(Path(out), "run") as folder:
        # The problem's own figures need no engine, so another core draws them meanwhile.
        painter = ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1"})
        try:
            drawing = None
            if isinstance(problem, ConjugateProblem):
                drawing = painter.submit(_problem_pictures, problem, seed, animations, formats)
            result = _check_all(problem, chosen, seed, alpha, on_step)
            on_step("Writing the report")
            from exactpost.comparisons.figures.gallery import of_engines
            from exactpost.comparisons.output.saving import save

            with quiet():
                galleries = [("The engines", list(of_engines(result, formats)))]
            galleries.append(("The problem", drawing.result() if drawing else []))
        finally:
            painter.shutdown(kill_workers=True)
        about = [problem.description, getattr(problem, "source", "")]
        save(folder, problem.name, result, galleries, list(filter(None, about)))
    return result


def _problem_pictures(*arguments: Any) -> list[Any]:
    from exactpost.comparisons.figures.gallery import of_problem

    with quiet():
        return list(of_problem(*arguments))


def _check_all(
    problem: Problem, engines: list[Engine], seed: int, alpha: float, on_step: Callable[[str], None]
) -> Result:
    on_step("Computing the exact posterior and building the PyMC model")
    with quiet():
        prepared = prepare(problem)
        same = prepared.same
    if same is not None and not same:
        return same
    if not engines:
        names = ["nuts"] if prepared.model.discrete_value_vars else ["nuts", "advi"]
        engines = [as_engine(name) for name in names]
    by_name = {engine.name: engine for engine in engines}
    parts = {}
    for name, engine in by_name.items():
        on_step(f"Running {name}")
        parts[name] = check(problem, engine, seed, alpha / len(by_name))
    verdict = Verdict.worst(part.verdict for part in parts.values())
    wanted = isinstance(problem, ConjugateProblem) or any(part.fit for part in parts.values())
    return Result(
        verdict,
        " ".join(_sentence(engine, parts[name]) for name, engine in by_name.items()),
        notes=(*problem.notes, *([same.reason] if same else [])),
        alpha=alpha,
        exact=prepared.exact,
        parts=parts,
        seed=seed,
        optimum=problem.optimum() if wanted else None,
    )


def _sentence(engine: Engine, result: Result) -> str:
    if engine.claim == "mean-field":
        findings = {
            Verdict.PASS: "reached the mean-field optimum",
            Verdict.INCONCLUSIVE: "could not be verified",
            Verdict.FAIL: "has not converged",
        }
    else:
        findings = {
            Verdict.PASS: "agrees with the exact posterior",
            Verdict.INCONCLUSIVE: "could not be verified",
            Verdict.FAIL: "differs from the exact answer",
        }
    return f"{engine.name} {findings[result.verdict]}."
