"""nutpie's NUTS on the log density that PyMC compiles.

PyTensor keeps that function on disk, whereas nutpie's own compilation takes seconds every time.
"""

from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
from nutpie.compiled_pyfunc import from_pyfunc

from exactpost.arrays import Array
from exactpost.mcmc.density import LogDensity, density_of
from exactpost.mcmc.engine import Output, Request
from exactpost.mcmc.engines import pymc_nuts


def run(model: pm.Model, request: Request) -> Output:
    if model.discrete_value_vars:
        return pymc_nuts.run(model, request)  # PyMC pairs NUTS with steps for discrete variables.
    density = density_of(model)
    sampler = nutpie.sample(
        _for_nutpie(density),
        draws=request.draws,
        tune=request.tune,
        chains=request.chains,
        seed=request.seed,
        target_accept=0.9,
        cores=1,  # A PyTensor function is not thread-safe.
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,  # When it blocks, nutpie swallows Ctrl-C and returns short chains.
    )
    try:
        positions, statistics = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:
        sampler.cancel()
        raise

    def kept(chains: list[Any], column: str) -> Array:
        rows = [_to_numpy(chain.column(column)) for chain in chains]
        return np.stack(rows)[:, -request.draws :]

    return Output(
        density.constrain(kept(positions, "position"), request.names),
        divergences=int(kept(statistics, "diverging").sum()),
        gradients=int(kept(statistics, "n_steps").sum()),
    )


def _for_nutpie(density: LogDensity) -> Any:
    def jittered_start(seed: int) -> Array:
        return density.start + np.random.default_rng(seed).uniform(-1, 1, density.size)

    return from_pyfunc(
        density.size,
        lambda: density,
        lambda *_: lambda position: {"position": position},
        [np.dtype(float)],
        [(density.size,)],
        ["position"],
        make_initial_point_fn=jittered_start,
    )


def _to_numpy(column: Any) -> Array:
    array = pyarrow.array(column)
    flat = array.flatten() if hasattr(array, "flatten") else array
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(len(array), -1)
