"""The one reader of CSV, TSV and spreadsheets, for data and draws alike."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from exactpost.arrays import Array
from exactpost.comparisons.readers import cells
from exactpost.comparisons.readers.files import ZIP, read_bytes
from exactpost.comparisons.readers.layout import Layout, find_layout, key
from exactpost.comparisons.readers.workbooks import workbook_text
from exactpost.errors import InputError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BLOCK_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers shaped (row, column). `columns` is empty for a file without a header."""

    columns: tuple[str, ...]
    values: Array
    source: str
    lines: Sequence[int]

    def place(self, row: int) -> str:
        """Where a row is in its file, for a message: ``points.csv, line 7``."""
        return f"{self.source} {self.lines[row]}"


def read_table(path: str | PathLike[str], columns: Sequence[str] | None = None) -> Table:
    """Read finite numbers from a CSV, TSV or spreadsheet file, gzipped or not.

    `columns` are matched without regard to case or spaces, and come back in the order and
    spelling asked for; the others may hold anything. By default all are read, but for a first
    column without a name, where pandas and R put row labels.
    """
    path = Path(path)
    layout = open_table(path, read_bytes(path), columns or ())
    if columns is None:
        return read_columns(layout, value_columns(layout), finite=True)
    table = read_columns(layout, [_position(layout, name) for name in columns], finite=True)
    return Table(tuple(columns), table.values, table.source, table.lines)


def open_table(path: Path, content: bytes, asked: Sequence[str] = ()) -> Layout:
    if content.startswith((ZIP, _OLD_EXCEL)):
        return find_layout(path, workbook_text(path, content), asked, "row")
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    # Its ranking is made for prose, and among numbers puts mojibake above valid UTF-8.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a text file or a spreadsheet; save it as CSV in UTF-8")
    return find_layout(path, text, asked, "line")


def value_columns(layout: Layout) -> list[int]:
    """Every column but row labels, and those that have neither a name nor values."""
    names = layout.header or [""] * layout.width
    return [
        i
        for i, name in enumerate(names)
        if name
        or (not (layout.header and i == 0) and any(any(r[i : i + 1]) for r in layout.sample))
    ]


def _position(layout: Layout, name: str) -> int:
    found = [i for i, column in enumerate(layout.header) if column == name] or [
        i for i, column in enumerate(layout.header) if key(column) == key(name)
    ]
    if len(found) > 1:
        raise InputError(f"{layout.path} has {len(found)} columns named {name!r}; rename one")
    if not found:
        present = ", ".join(map(repr, layout.header[:20]))
        hint = f"its columns are {present}" if present else "add a first line of names"
        raise InputError(f"{layout.path} has no column {name!r}; {hint}")
    return found[0]


def read_columns(layout: Layout, positions: Sequence[int], finite: bool) -> Table:
    names = [layout.header[i] for i in positions] if layout.header else []
    for name, count in Counter(layout.header[i] for i in set(positions) if names).items():
        if count > 1 and name:
            raise InputError(f"{layout.path} has {count} columns named {name!r}; rename one")
    sample = (row[i] for row in layout.sample for i in positions if i < len(row))
    decimal_comma = cells.has_decimal_commas(sample, layout.separator)
    values, lines = _parse_regular(layout, positions, decimal_comma), layout.numbers
    if values is None or (finite and not np.isfinite(values).all()):
        values, lines = _parse_by_cell(layout, positions, decimal_comma, finite)
    return Table(tuple(names), values, f"{layout.path}, {layout.unit}", lines)


def _parse_regular(layout: Layout, positions: Sequence[int], decimal_comma: bool) -> Array | None:
    """The quick way, or None at the first irregular cell or row.

    Unlike pandas's default parser, Arrow's rounds correctly and refuses short rows.
    """
    if len(layout.lines) <= len(layout.sample):
        return None
    width = len(next(layout.records())[1])
    if width < layout.width:
        return None
    first = [*layout.sample[0], *[""] * width]
    types = {
        str(i): pa.bool_() if key(first[i]) in cells.TRUTH else pa.float64() for i in positions
    }
    types |= {str(i): pa.null() for i in range(layout.width, width)}
    options = (
        arrow_csv.ReadOptions(
            column_names=[*map(str, range(width))], use_threads=False, block_size=4 * _BLOCK_BYTES
        ),
        arrow_csv.ParseOptions(delimiter=layout.separator),
        arrow_csv.ConvertOptions(
            column_types=types,
            include_columns=[*types],
            null_values=[""],
            decimal_point="," if decimal_comma else ".",
        ),
    )
    values = np.empty((len(positions), len(layout.lines)))
    step = max(1, _BLOCK_BYTES // len(layout.lines[0]))
    for start in range(0, len(layout.lines), step):
        lines = layout.lines[start : start + step]
        try:
            block = arrow_csv.read_csv(pa.BufferReader("\n".join(lines).encode()), *options)
        except pa.ArrowInvalid:
            return None
        for target, i in zip(values, positions, strict=True):
            column = block.column(str(i))
            if column.null_count or len(column) != len(lines):
                return None
            target[start : start + step] = column.to_numpy()
    return values.T


def _parse_by_cell(
    layout: Layout, positions: Sequence[int], decimal_comma: bool, finite: bool
) -> tuple[Array, list[int]]:
    values = np.empty((len(layout.lines), len(positions)))
    lines: list[int] = []
    for line, row in layout.records():
        place = f"{layout.path}, {layout.unit} {line}"
        if len(row) <= max(positions, default=0) or any(map(str.strip, row[layout.width :])):
            cause = "the file may be cut off" if line == layout.numbers[-1] else "mend that row"
            raise InputError(f"{place} has {len(row)} values, not {layout.width}; {cause}")
        numbers = [cells.number(row[i], decimal_comma) for i in positions]
        for i, value in zip(positions, numbers, strict=True):
            if value is None or (finite and not math.isfinite(value)):
                name = repr(layout.header[i]) if layout.header and layout.header[i] else i + 1
                raise InputError(
                    f"{place}, column {name}: {cells.complaint(row[i], decimal_comma)}"
                )
        values[len(lines)] = numbers
        lines.append(line)
    return values[: len(lines)], lines
