"""The one reader of CSV, TSV and spreadsheets, for data and draws alike."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from os import PathLike
from pathlib import Path

import charset_normalizer
import numpy as np

from exactpost.arrays import Array
from exactpost.comparisons.readers import cells
from exactpost.comparisons.readers.files import ZIP, read_bytes
from exactpost.comparisons.readers.layout import COMMENT, Layout, find_layout, key
from exactpost.comparisons.readers.workbooks import workbook_text
from exactpost.errors import InputError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_HEAD_BYTES = 2**16
# Below this, reading cell by cell is quicker than importing Arrow.
_SMALL_BYTES = 2**16
_TOTAL = re.compile(r"\b((grand |sub)?totals?|sum|summe|gesamt|mean|average)\b:?", re.I)


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers shaped (row, column). `columns` is empty for a file without a header."""

    columns: tuple[str, ...]
    values: Array
    layout: Layout

    def place(self, row: int) -> str:
        """Where a row is in its file, for a message: ``points.csv, line 7``."""
        line, _ = next(islice(self.layout.records(), row % len(self.values), None))
        return self.layout.place(line)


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
    table = read_columns(layout, [position(layout, name) for name in columns], finite=True)
    return Table(tuple(columns), table.values, layout)


def open_table(path: Path, content: bytes, asked: Sequence[str] = ()) -> Layout:
    if content.startswith((ZIP, _OLD_EXCEL)):
        return find_layout(path, workbook_text(path, content).encode(), asked, "row")
    # The head ends between two characters, whichever the encoding.
    head = content[: next(i for i in count(_HEAD_BYTES, 4) if content[i : i + 1] < b"\x80")]
    matches = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=10)
    # Its ranking is made for prose, and among numbers puts mojibake above valid UTF-8.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file or a spreadsheet; save it as CSV in UTF-8")
    if match.encoding != "utf_8":
        content = content.decode(match.encoding, errors="replace").encode()
    return find_layout(path, content, asked, "line")


def value_columns(layout: Layout) -> list[int]:
    """Every column but row labels, and those that have neither a name nor values."""
    names = layout.header or [""] * layout.width
    return [
        i
        for i, name in enumerate(names)
        if name
        or (not (layout.header and i == 0) and any(any(r[i : i + 1]) for r in layout.sample))
    ]


def position(layout: Layout, name: str) -> int:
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
    for name, times in Counter(layout.header[i] for i in set(positions) if names).items():
        if times > 1 and name:
            raise InputError(f"{layout.path} has {times} columns named {name!r}; rename one")
    sample = (row[i] for row in layout.sample for i in positions if i < len(row))
    decimal_comma = cells.has_decimal_commas(sample, layout.separator)
    values = None
    if layout.sample and positions and len(layout.content) > _SMALL_BYTES:
        from exactpost.comparisons.readers.regular import parse_regular

        values = parse_regular(layout, positions, decimal_comma)
    if values is None or (finite and not np.isfinite(values).all()):
        values = _parse_by_cell(layout, positions, decimal_comma, finite)
    _refuse_totals(layout)
    return Table(tuple(names), values, layout)


def _parse_by_cell(
    layout: Layout, positions: Sequence[int], decimal_comma: bool, finite: bool
) -> Array:
    values = array("d")
    rows, needed = 0, max(positions, default=0) + 1
    records = layout.records()
    for line, row in records:
        if len(row) < needed or any(map(str.strip, row[layout.width :])):
            cause = "mend that row" if next(records, None) else "the file may be cut off"
            raise InputError(
                f"{layout.place(line)} has {len(row)} values, not {layout.width}; {cause}"
            )
        numbers = cells.numbers([row[i] for i in positions], decimal_comma)
        for i, value in zip(positions, numbers, strict=True):
            if value is None or (finite and not math.isfinite(value)):
                name = repr(layout.header[i]) if layout.header and layout.header[i] else i + 1
                complaint = cells.complaint(row[i], decimal_comma)
                raise InputError(f"{layout.place(line)}, column {name}: {complaint}")
            values.append(value)
        rows += 1
    return np.array(values).reshape(rows, len(positions))


def _refuse_totals(layout: Layout) -> None:
    """A spreadsheet's last row may sum up the others, and must not count as one of them."""
    tail = layout.content[-1000:].decode(errors="replace").splitlines()
    if not any(_TOTAL.search(line) for line in tail if not COMMENT.match(line)):
        return
    labelled = [
        (line, any(_TOTAL.fullmatch(cell.strip()) for cell in row))
        for line, row in layout.records()
    ]
    first = next((i for i, (_, is_total) in enumerate(labelled) if is_total), 0)
    if first and all(is_total for _, is_total in labelled[first:]):
        raise InputError(f"{layout.place(labelled[first][0])} sums up the rows above; delete it")
