"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

TRUTH = {"true": 1.0, "false": 0.0}
SPREADSHEET_ERROR = r"#(?:N/A|NV\b|DIV/0!|NAME\?|[A-Z]+!)"

_PLAIN = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.A)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d+)?", re.A)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.A)
_POINTS_BETWEEN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+", re.A)
_MISSING = re.compile(rf"n/?a|null|none|[-?.]|{SPREADSHEET_ERROR}", re.I)
_SWAP_MARKS = str.maketrans(",.", ".,")


def number(cell: str, decimal_comma: bool = False) -> float | None:
    """The value of a cell, or None if it is text or can be read in two ways, as 1,234 can."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell.replace("−", "-")) if _wide_only(cell) else ""
    cell = cell.strip()
    if decimal_comma and ("," in cell or _POINTS_BETWEEN_THOUSANDS.fullmatch(cell)):
        cell = cell.translate(_SWAP_MARKS)
    if _PLAIN.fullmatch(cell):
        return float(cell)
    if (grouped := _GROUPED.fullmatch(cell)) and not _EITHER_WAY.fullmatch(cell):
        return float(cell.replace(grouped[1], ""))
    return TRUTH.get(cell.lower())


def numbers(row: Sequence[str], decimal_comma: bool) -> Sequence[float | None]:
    """`number` of each cell, several times as fast where all are plain."""
    if not decimal_comma and "_" not in "".join(row):  # Python would read 1_0 as ten
        with suppress(ValueError):
            return [*map(float, row)]
    return [number(cell, decimal_comma) for cell in row]


def _wide_only(cell: str) -> bool:
    # Normalising would also turn 10² into 102.
    return not any(unicodedata.category(character) == "No" for character in cell)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or stands for a missing one, and so is no column's name."""
    return (
        number(cell) is not None
        or number(cell, decimal_comma=True) is not None
        or bool(_MISSING.fullmatch(cell.strip()))
    )


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Whether some cell shows it. Files are saved with semicolons where 1,234 is under two."""
    return any(
        "," in cell
        and number(cell, decimal_comma=True) is not None
        and (separator == ";" or not _EITHER_WAY.fullmatch(cell.strip()))
        for cell in cells
    )


def complaint(cell: str, decimal_comma: bool) -> str:
    """Why a cell cannot be used, and the mend."""
    cell = cell.strip()
    if not cell:
        return "the value is missing; fill it in or delete the row"
    if number(cell, decimal_comma) is not None:
        return f"{cell[:40]!r} is not a finite number; correct it or delete the row"
    if number(cell, not decimal_comma) is not None:
        return (
            f"the mark in {cell[:40]!r} may be a decimal mark or part the thousands; "
            "use one decimal mark throughout and none for thousands"
        )
    return f"{cell[:40]!r} is not a number; keep one row of names, with only numbers below it"
