import gzip

import arviz as az
import numpy as np
import pytest
import xarray as xr

from exactpost import Draws, InputError, read_draws
from exactpost.comparisons.readers import write_draws
from exactpost.comparisons.readers.labelled import from_labelled, is_labelled

THETA = np.arange(24.0).reshape(2, 4, 3)
COORDS = {"chain": [0, 1], "draw": range(4)}
POSTERIOR = xr.Dataset({"theta": (("chain", "draw", "school"), THETA)}, COORDS)
STATS = xr.Dataset({"diverging": (("chain", "draw"), THETA[..., 0] < 7)}, COORDS)


def trace(**groups):
    """What this generation of ArviZ uses."""
    if az.__version__.startswith("0."):
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


@pytest.mark.parametrize(
    "source",
    [
        trace(posterior=POSTERIOR, prior=POSTERIOR + 1),
        xr.DataTree.from_dict({"posterior": POSTERIOR})["posterior"],
        POSTERIOR.transpose("school", "draw", "chain"),
        POSTERIOR["theta"].T,
        POSTERIOR.stack(sample=("chain", "draw")).isel(sample=[3, 1, 7, 0, 2, 6, 5, 4]),
    ],
)
def test_axes_are_found_by_label(source):
    assert is_labelled(source)
    assert np.array_equal(from_labelled(source)["theta"], THETA)


def test_divergences_are_counted_among_the_draws_kept():
    assert from_labelled(trace(posterior=POSTERIOR, sample_stats=STATS)).divergences == 3
    later = POSTERIOR.isel(draw=slice(2, None))
    assert from_labelled(trace(posterior=later, sample_stats=STATS)).divergences == 1


def test_kinds():
    smc = xr.Dataset({"log_marginal_likelihood": ("chain", [-3.0, -3.1])})
    emcee = POSTERIOR.assign_attrs(inference_library="emcee")
    assert from_labelled(trace(posterior=POSTERIOR)).kind == "chains"
    assert from_labelled(trace(posterior=POSTERIOR, sample_stats=smc)).kind == "particles"
    assert from_labelled(trace(posterior=emcee)).kind == "ensemble"


def test_what_is_no_posterior_is_refused():
    with pytest.raises(InputError, match=r"no posterior group \(only prior\)"):
        from_labelled(trace(prior=POSTERIOR))
    with pytest.raises(InputError, match="the axes are: dim_0"):
        from_labelled(xr.DataArray([1.0, 2.0]))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: trace(posterior=POSTERIOR, sample_stats=STATS).to_netcdf(path),
        lambda path: POSTERIOR.to_netcdf(path, engine="h5netcdf"),
        lambda path: POSTERIOR.to_netcdf(path, engine="scipy"),
    ],
)
def test_netcdf_whole_gzipped_and_cut_off(tmp_path, write):
    path = tmp_path / "trace.nc"
    write(str(path))
    content = path.read_bytes()
    assert np.array_equal(read_draws(path)["theta"], THETA)
    path.write_bytes(gzip.compress(content))
    assert np.array_equal(read_draws(path)["theta"], THETA)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"trace\.nc is cut off"):
        read_draws(path)


def test_written_draws_come_back_whole_and_open_in_arviz(tmp_path):
    names = ["theta", "a/b", "a_b", "chain", "theta_dim_0", "σ² <b>", ".", ""]
    arrays = {name: THETA + i for i, name in enumerate(names)} | {"k": THETA[..., 0] > 3}
    draws = Draws(arrays, "particles", -THETA[..., 1], divergences=0, notes=("One.", "Two."))
    write_draws(draws, tmp_path / "draws.nc")

    read = read_draws(tmp_path / "draws.nc")
    assert list(read) == list(arrays)
    assert all(np.array_equal(read[name], arrays[name]) for name in arrays)
    assert (read.kind, read.divergences, read.notes) == ("particles", 0, draws.notes)
    assert np.array_equal(read.log_weights, draws.log_weights)
    assert np.array_equal(az.from_netcdf(tmp_path / "draws.nc")["posterior"]["theta"], THETA)
