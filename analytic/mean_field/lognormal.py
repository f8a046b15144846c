"""ADVI's optimum where a Gamma variable is fitted in log space. All in closed form."""

import numpy as np
from scipy import special

from exactpost.analytic.distributions.normal_scale import GaussianGamma
from exactpost.analytic.distributions.special import log_rising
from exactpost.analytic.mean_field.gaussian import gaussian_optimum
from exactpost.analytic.mean_field.optimum import Optimum
from exactpost.arrays import Array


def lognormal_moments(loc: Array, scale: Array) -> tuple[Array, Array]:
    """The mean and sd of exp(N(loc, scale²))."""
    with np.errstate(over="ignore"):
        mean = np.exp(loc + np.square(scale) / 2)
        return np.asarray(mean), np.asarray(mean * np.sqrt(np.expm1(np.square(scale))))


def _stirling_error(shape: float) -> float:
    """log Γ less Stirling's approximation, which is also the KL of the fit to a log Gamma."""
    if shape > 1e3:
        return 1 / (12 * shape)
    return float(
        special.gammaln(shape) - (shape - 0.5) * np.log(shape) + shape - np.log(2 * np.pi) / 2
    )


def gamma_optimum(name: str, shape: float, rate: float, inverse: bool = False) -> Optimum:
    """The fit has the Gamma's mean, and variance 1 / shape in log space."""
    loc, scale = np.log(shape / rate) - 0.5 / shape, np.asarray(shape**-0.5)
    loc = np.asarray(-loc if inverse else loc)
    mean, sd = lognormal_moments(loc, scale)
    return Optimum(
        loc={name: loc},
        scale={name: scale},
        space={name: "log"},
        exact_scale={name: np.asarray(np.sqrt(special.polygamma(1, shape)))},
        mean={name: mean},
        sd={name: sd},
        kl=_stirling_error(shape),
    )


def gaussian_gamma_optimum(target: GaussianGamma) -> Optimum:
    """The location sees the precision's exact mean. Each of its components adds ½ to the shape."""
    location, spread = target.shapes
    half, precision = len(target.core.loc) / 2, float(target.shape / target.rate)
    shape = target.shape + half
    gaussian = gaussian_optimum(target.given(precision), {location: target.shapes[location]})
    gamma = gamma_optimum(spread, shape, shape / precision, inverse=target.as_variance)
    assert gaussian.kl is not None
    # The KL of independent but otherwise free factors, as in coordinate ascent, comes on top.
    independence = shape * np.log1p(half / target.shape) + half * (np.log(target.shape) - 1)
    independence -= log_rising(target.shape, half)
    return Optimum(
        loc=gaussian.loc | gamma.loc,
        scale=gaussian.scale | gamma.scale,
        space=gaussian.space | gamma.space,
        exact_scale={
            location: target.sd[location],
            spread: np.asarray(np.sqrt(special.polygamma(1, target.shape))),
        },
        mean=gaussian.mean | gamma.mean,
        sd=gaussian.sd | gamma.sd,
        kl=float(gaussian.kl + _stirling_error(shape) + independence),
    )
