"""The data of a problem file: written in it, or in a table beside it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exactpost.analytic.families import settings
from exactpost.analytic.families.columns import Column
from exactpost.arrays import Array
from exactpost.comparisons.problems import text
from exactpost.errors import InputError

Positions = dict[str, list[int]]


@dataclass(frozen=True, eq=False)
class Given:
    """Columns by role, not yet checked against the family, and where they came from."""

    values: dict[str, Array]
    source: str = "[data]"
    place: Callable[[int], str] = lambda row: f"[data], row {row + 1}"
    notes: tuple[str, ...] = ()


def read_data(problem_file: Path, table: dict[str, Any], columns: Sequence[Column]) -> Given:
    text.refuse_unknown(table, ["file", *(column.name for column in columns)], "in [data]")
    name = table.pop("file", None)
    named = {role: _names(value) for role, value in table.items() if _names(value)}
    written = {
        role: settings.numbers(f"data.{role}", value)
        for role, value in table.items()
        if role not in named or name is None
    }
    if name is None:
        return Given(written)
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise InputError('the data file must be a name in quotes, as in data = "points.csv"')
    if "y" in written:
        raise InputError("with data.file, data.y must name a column of that file")
    wanted = [column for column in columns if column.name not in written]
    read = _read_file(text.data_path(problem_file, name), wanted, named)
    return Given(read.values | written, read.source, read.place, read.notes)


def _names(value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    return names if all(isinstance(name, str) for name in names) else []


def _read_file(path: Path, columns: Sequence[Column], named: dict[str, list[str]]) -> Given:
    # Built-in problems have no data file, and are spared the import.
    from exactpost.comparisons.readers import tables
    from exactpost.comparisons.readers.files import read_bytes
    from exactpost.comparisons.readers.layout import key

    asked = [name for names in named.values() for name in names]
    layout = tables.open_table(path, read_bytes(path), asked)
    header = [key(name) for name in layout.header]
    positions = {role: [tables.position(layout, n) for n in names] for role, names in named.items()}
    for column in columns:
        if column.name not in positions and column.name in header:
            found = tables.position(layout, column.name)
            # In a table of points, "y" beside "x" is one coordinate and not the whole.
            if not (column.vector or any(found in own for own in positions.values())):
                positions[column.name] = [found]
    rest = [i for i in tables.value_columns(layout) if not any(i in p for p in positions.values())]
    # The prior states how many columns a vector has, so leaving out remarks cannot go unnoticed.
    if any(column.vector and column.name not in positions for column in columns):
        numeric = {
            i for row in layout.sample for i, cell in enumerate(row) if re.search(r"\d", cell)
        }
        rest = [i for i in rest if i in numeric] or rest
    labels = [repr(layout.header[i]) if header else str(i + 1) for i in rest]
    taker = _taker_of_rest(path, columns, positions, labels, explicit=bool(named))
    if taker:
        positions[taker] = rest
    table = tables.read_columns(layout, [i for own in positions.values() for i in own], finite=True)
    ends = np.cumsum([len(own) for own in positions.values()])
    values = dict(zip(positions, np.split(table.values, ends[:-1], axis=1), strict=True))
    for column in columns:
        if column.name in values and not column.vector:
            if values[column.name].shape[1] != 1:
                raise InputError(f"data.{column.name} must name one column")
            values[column.name] = values[column.name][:, 0]
    shown = ", ".join(labels[:12]) + ", ..." * (len(labels) > 12)
    notes = (f"{taker} is column{'s' * (len(rest) > 1)} {shown} of {path.name}.",)
    return Given(values, str(path), table.place, notes if taker and header else ())


def _taker_of_rest(
    path: Path, columns: Sequence[Column], positions: Positions, labels: list[str], explicit: bool
) -> str | None:
    """The role of the columns that nothing has claimed. None is left out unless the user chose."""
    found = f"columns {', '.join(labels[:12])}" if labels else "no other columns"
    if "y" not in positions:
        if len(labels) == 1 or (labels and columns[0].vector):
            return "y"
        raise InputError(
            f'{path} has {found}, and none called y; write [data] with file and y = "its name"'
        )
    for column in columns:
        if column.vector and column.name not in positions and labels:
            return column.name
    unfilled = [column.name for column in columns if column.name not in positions]
    if labels and unfilled and not explicit:
        raise InputError(
            f'{path} also has {found}; write [data] with file and {unfilled[0]} = "its name" '
            'to use one, or with y = "y" to leave them out'
        )
    return None
