"""exactpost tells a Bayesian whether their inference is right."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactpost.errors import EngineError, InputError, NoExactAnswer

if TYPE_CHECKING:
    from exactpost.comparisons.draws import Draws
    from exactpost.comparisons.result import Result, Verdict

# Loaded on first use, so that `--help` and a pytest run that checks no draws stay quick.
_HOMES = {
    "Draws": "draws",
    "Result": "result",
    "Verdict": "result",
    "assert_agrees": "assertions",
    "check": "checking",
    "compare": "comparing",
    "exact_posterior": "model_posterior",
    "load_problem": "problems",
    "log_density": "checking",
    "read_draws": "readers",
}

__all__ = ["Draws", "EngineError", "InputError", "NoExactAnswer", "Result", "Verdict"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'exactpost' has no attribute {name!r}")
    return getattr(import_module(f"exactpost.comparisons.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
