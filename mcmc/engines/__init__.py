"""The built-in engines. A new one is a module here with a `run` function, and a line below."""
# ruff: noqa: E501

from exactpost.errors import InputError
from exactpost.mcmc.engine import Engine

ENGINES = {
    engine.name: engine
    for engine in (
        Engine("nuts", "nutpie's NUTS on PyMC's compiled log density", "chains", "exact"),
        Engine("advi", "PyMC's mean-field ADVI, run to convergence", "independent", "mean-field"),
        Engine("advi-default", "pm.fit() at its defaults", "independent", "mean-field"),
        Engine("fullrank-advi", "PyMC's full-rank ADVI, run to convergence", "independent", "approximation"),
        Engine("pymc-nuts", "pm.sample with PyMC's own NUTS", "chains", "exact"),
        Engine("nutpie", "pm.sample with nutpie's NUTS", "chains", "exact"),
        Engine("metropolis", "pm.sample with pm.Metropolis", "chains", "exact"),
        Engine("slice", "pm.sample with pm.Slice", "chains", "exact"),
        Engine("demetropolisz", "pm.sample with pm.DEMetropolisZ", "chains", "exact"),
        Engine("smc", "pm.sample_smc", "particles", "exact"),
        Engine("numpyro", "pm.sample with NumPyro's NUTS", "chains", "exact", "numpyro"),
        Engine("emcee", "emcee's stretch move", "ensemble", "exact", "emcee"),
        Engine("laplace", "pymc-extras' Laplace fit", "independent", "approximation", "pymc-extras"),
        Engine("pathfinder", "pymc-extras' Pathfinder", "independent", "approximation", "pymc-extras"),
    )
}  # fmt: skip


def find_engine(name: str) -> Engine:
    """The built-in engine of that name, if it can run here."""
    if name not in ENGINES:
        raise InputError(
            f"there is no engine {name!r}: use one of {', '.join(ENGINES)}, or FILE.py:FUNCTION"
        )
    ENGINES[name].require()
    return ENGINES[name]
