"""What a column's name says: a component of an array, or a draw's weight."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from exactpost.arrays import Array
from exactpost.errors import InputError

#: The name of draws that come without one.
UNNAMED = "x"

_LARGEST_RANK = 30
_BRACKETS = re.compile(r"([^\[\]]+?) ?\[(.+)\]")

Index = tuple[str, ...]


def is_log_weight(name: str) -> bool:
    return re.sub(r"[ ._]", "", name.lower()) in ("logweight", "logweights")


def is_component(name: str) -> bool:
    return bool(_split(name)[1])


def group_components(names: Sequence[str], source: str) -> dict[str, Array]:
    """For each parameter, an array of its own shape that holds its columns' positions."""
    members: dict[str, list[tuple[Index, int]]] = {}
    for position, name in enumerate(names):
        parameter, index = _split(name)
        members.setdefault(parameter, []).append((index, position))
    arrays = {}
    for parameter, columns in members.items():
        (index, position), *others = columns
        if not others and "[" not in names[position] and set(index) - {"0", "1"}:
            arrays[names[position]] = np.array(position)  # a scalar named in R's way: sigma.2
        else:
            arrays[parameter] = _arrange(parameter, columns, names, source)
    return arrays


def _split(name: str) -> tuple[str, Index]:
    """theta[1,2], theta[1][2], theta.1.2, or theta.1.2. as R rewrites the first."""
    if match := _BRACKETS.fullmatch(name):
        return match[1], tuple(part.strip() for part in re.split(r",|\]\[", match[2]))
    parts = name.removesuffix(".").split(".")
    cut = len(parts)
    while cut > 1 and parts[cut - 1].isdecimal():
        cut -= 1
    return (".".join(parts[:cut]), tuple(parts[cut:])) if cut < len(parts) else (name, ())


def _arrange(
    parameter: str, columns: Sequence[tuple[Index, int]], names: Sequence[str], source: str
) -> Array:
    rank = len(columns[0][0])
    found: dict[Index, int] = {}
    for index, position in columns:
        index = tuple(part.lstrip("0") or "0" if part.isdecimal() else part for part in index)
        if index in found or len(index) != rank:
            other = names[found.get(index, columns[0][1])]
            raise InputError(
                f"{source}: the columns {other!r} and {names[position]!r} "
                f"cannot both belong to {parameter!r}; rename one"
            )
        found[index] = position
    if rank > _LARGEST_RANK:
        raise InputError(f"{source}: {parameter!r} has more than {_LARGEST_RANK} indices")

    # Labels keep their order. Numbers count from 0 or from 1, and are never trusted as a size.
    labels = [list(dict.fromkeys(axis)) for axis in zip(*found, strict=True)]
    numeric = [all(map(str.isdecimal, axis)) for axis in labels]
    first = (
        0
        if any(counts and "0" in axis for axis, counts in zip(labels, numeric, strict=True))
        else 1
    )
    axes = [
        [str(first + i) for i in range(len(axis))] if counts else axis
        for axis, counts in zip(labels, numeric, strict=True)
    ]
    if gap := next((index for index in product(*axes) if index not in found), None):
        raise InputError(
            f"{source} has no column {parameter}[{','.join(gap)}]; "
            f"give all components of {parameter!r}, counted from 0 or from 1, or none"
        )
    return np.array([found[index] for index in product(*axes)]).reshape([*map(len, axes)])
