"""Named arrays, and the one order in which their components are flattened."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Values = Mapping[str, Array]
Shapes = Mapping[str, Shape]


def component_labels(shapes: Shapes) -> list[str]:
    """One label a scalar, in the order of `flatten`: ``tau``, ``mu[0]``, ``cov[0,1]``."""
    return [
        f"{name}[{','.join(map(str, index))}]" if shape else name
        for name, shape in shapes.items()
        for index in np.ndindex(shape)
    ]


def flatten(values: Values, shapes: Shapes) -> Array:
    """Join arrays shaped (..., *shape) into one shaped (..., component)."""
    columns = []
    for name, shape in shapes.items():
        value = np.asarray(values[name])
        columns.append(value.reshape(*value.shape[: value.ndim - len(shape)], prod(shape)))
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)


def unflatten(flat: Array, shapes: Shapes) -> dict[str, Array]:
    """Undo `flatten`."""
    ends = np.cumsum([prod(shape) for shape in shapes.values()])
    return {
        name: flat[..., end - prod(shape) : end].reshape((*flat.shape[:-1], *shape))
        for (name, shape), end in zip(shapes.items(), ends, strict=True)
    }
