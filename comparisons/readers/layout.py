"""Where the table is in a text: its separator, its header and its first row of values."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode

from exactpost.comparisons.readers.cells import SPREADSHEET_ERROR, is_value, number
from exactpost.errors import InputError

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 200_000
COMMENT = re.compile(rf'\s*"?(?!{SPREADSHEET_ERROR})#')
# A lone "" is how a gap in a single column is written, so it is no blank line.
_FILLER = re.compile(r'(?!""$)[\s,;"]*$|```|"?sep=.?"?$')


@dataclass(frozen=True)
class Layout:
    """A table in `content` (UTF-8), whose values begin at line `start`.

    `header` is empty if there is none, and has "" for a column without a name. `comments` are
    those near the top. `sample` is the first few rows of values.
    """

    path: Path
    content: bytes
    unit: str
    comments: Sequence[str]
    separator: str
    header: Sequence[str]
    width: int
    start: int
    sample: Sequence[Sequence[str]]

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row of values, and the line where it begins."""
        lines = (line for line in _lines(self.content, {}) if line[0] >= self.start)
        return _records(self.path, lines, self.separator)

    def place(self, line: int) -> str:
        return f"{self.path}, {self.unit} {line}"


def key(name: str) -> str:
    """What is left of a column's name once case and spaces are disregarded."""
    return "".join(name.split()).casefold()


def find_layout(path: Path, content: bytes, asked: Sequence[str], unit: str) -> Layout:
    """`unit` is "line" for a text file, and "row" for the tab-separated text of a spreadsheet."""
    comments: dict[int, str] = {}
    head: list[str] = []
    for _, line in islice(_lines(content, comments), _SAMPLE_LINES):
        head.append(line)
        if len(head) >= 20 and len(head) * len(line) > _SAMPLE_CHARACTERS:
            break
    if not head:
        raise InputError(f"{path} is empty; it needs a table of numbers")
    separator = "\t" if unit == "row" else _separator(head, asked)
    records = islice(_records(path, _lines(content, {}), separator), len(head))
    rows = {line: _trimmed(_rejoined(cells)) for line, cells in records}
    width = mode(len(cells) for cells in list(rows.values())[len(rows) // 2 :])

    if (top := _header_line(rows, width, asked)) is None:
        start = next((line for line, cells in rows.items() if _is_data(cells, width)), min(rows))
        _refuse_doubtful_start(path, rows, start, width)
        header = _commented_header(path, comments.get(start - 1, ""), separator, width)
    else:
        start = next((line for line in rows if line > top), top + 1)
        header = rows[top]
    sample = [cells for line, cells in rows.items() if line >= start]
    if header and len(header) == width - 1 and _counts_rows(sample):
        header = ["", *header]  # R's write.table leaves the column of row names out of the header
    return Layout(
        path=path,
        content=content,
        unit=unit,
        comments=list(comments.values()),
        separator=separator,
        header=[" ".join(name.split()) for name in header],
        width=len(header) or width,
        start=start,
        sample=sample,
    )


def _lines(content: bytes, comments: dict[int, str]) -> Iterator[tuple[int, str]]:
    """The table's lines and their numbers. Comments on the way are put in `comments`."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")
    for place, line in enumerate(text, start=1):
        if COMMENT.match(line):
            comments[place] = line.strip()
        elif not _FILLER.match(line):
            yield place, line.strip(" \n")


def _records(
    path: Path, lines: Iterable[tuple[int, str]], separator: str
) -> Iterator[tuple[int, list[str]]]:
    places: list[int] = []  # of the present row, which quoted text can spread over lines

    def noting_places() -> Iterator[str]:
        for place, line in lines:
            places.append(place)
            yield line

    try:
        for cells in csv.reader(noting_places(), delimiter=separator, skipinitialspace=True):
            if len(places) > 1 and _swallows_rows(cells, separator):
                raise csv.Error("a quotation mark is never closed")
            yield places[0], cells
            places.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {places[0]}: {error}; is this a table?") from error


def _swallows_rows(cells: Sequence[str], separator: str) -> bool:
    return any(cell.count(separator) >= max(len(cells) - 1, 1) for cell in cells)


def _separator(head: Sequence[str], asked: Sequence[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "q", line) for line in head]
    lower_half = unquoted[len(head) // 2 :]
    named_alone = len(head[0].split()) == 1 or key(head[0]) in map(key, asked)
    if (
        named_alone
        and not re.search("[,;\t]", unquoted[0])
        and not is_value(head[0])
        and all(number(line, decimal_comma=True) is not None for line in head[1:])
    ):
        return "\t"  # one column, perhaps with decimal commas
    shown = [mark for mark in "\t;,|" if 2 * sum(mark in x for x in lower_half) >= len(lower_half)]
    if shown:
        # Decimal commas are in no more lines than the real separator, which comes first.
        return max(shown, key=lambda mark: sum(mark in line for line in lower_half))
    spaced = sum(" " in line and any(map(is_value, line.split())) for line in lower_half)
    return " " if 2 * spaced > len(lower_half) else ","


def _trimmed(cells: Sequence[str]) -> list[str]:
    end = max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)
    return list(cells[:end])


def _rejoined(cells: Sequence[str]) -> list[str]:
    """Mend names such as cov[1,2], which a hand-written header seldom quotes."""
    joined: list[str] = []
    for cell in cells:
        if (
            joined
            and re.search(r"\[[\d, ]+$", joined[-1][-50:])
            and re.fullmatch(r"\d+\]?\s*", cell)
        ):
            joined[-1] += f",{cell}"
        else:
            joined.append(cell)
    return joined


def _is_data(cells: Sequence[str], width: int) -> bool:
    """A line above the table may hold a number too, as in "Rows,6", but is narrower."""
    return any(map(is_value, cells if len(cells) >= width else cells[:1]))


def _header_line(rows: dict[int, list[str]], width: int, asked: Sequence[str]) -> int | None:
    wanted = set(map(key, asked))
    header, previous = None, None
    for line, cells in rows.items():
        if wanted and wanted <= set(map(key, cells)):
            return line
    for line, cells in rows.items():
        if header is None and cells[1:] and cells == ["", *map(str, range(len(cells) - 1))]:
            return line  # pandas numbers the columns that have no names
        if _is_data(cells, width):
            break
        # Of two adjacent rows of names the upper is taken, so that the lower is refused as text.
        named = sum(bool(cell.strip()) for cell in cells)
        if named >= (width if width < 3 else width - 1) or (
            named == 1 and len(cells) == width == 2
        ):
            if header is None or previous != line - 1 or named > len(rows[header]):
                header = line
            previous = line
    return header


def _refuse_doubtful_start(path: Path, rows: dict[int, list[str]], start: int, width: int) -> None:
    below = [cells for line, cells in rows.items() if line > start]
    if (
        rows[start] == [*map(str, range(width))]
        and len(below) >= 10
        and not any(cell.isdigit() for cells in below for cell in cells)
    ):
        raise InputError(
            f"{path}, line {start} may be values or the numbers that pandas gives to columns; "
            "put the columns' names in the first line"
        )
    if above := rows.get(start - 1):
        whole = all(re.fullmatch(r"-?\d+", cell) for cells in below for cell in cells)
        if len(above) > 1 or (width == 2 and whole):
            raise InputError(
                f"{path}, line {start - 1} names {len(above)} of the {width} columns below it; "
                "name them all, and quote numbers that have decimal commas"
            )


def _commented_header(path: Path, comment: str, separator: str, width: int) -> list[str]:
    """numpy.savetxt writes its header as a comment."""
    for mark in (separator, ",", " "):
        _, names = next(_records(path, [(0, comment.strip("# "))], mark))
        if len(names) == width and all(re.fullmatch(r"[^\W\d]\S*", x.strip()) for x in names):
            return names
    return []


def _counts_rows(rows: Sequence[Sequence[str]]) -> bool:
    return len(rows) > 1 and all(row[:1] == [str(i)] for i, row in enumerate(rows, start=1))
