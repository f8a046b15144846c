"""The register of conjugate families. Reading it loads no numerical library.

The family ``a-b`` has its formulas in ``analytic/families/a_b.py``, as the class ``AB``, and its
PyMC model in ``mcmc/models/a_b.py``.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exactpost.analytic.families.family import Family

FAMILIES = {
    "gaussian-mean": "Gaussian with unknown mean and known covariance",
    "gaussian-target": "a Gaussian given outright, with no data",
}


def class_name(family: str) -> str:
    return family.title().replace("-", "")


def family_class(family: str) -> "type[Family]":
    module = import_module(f"{__name__}.{family.replace('-', '_')}")
    found: type[Family] = getattr(module, class_name(family))
    return found
