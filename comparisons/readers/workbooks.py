"""A spreadsheet's one table as tab-separated text, a line for each of its rows."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from exactpost.comparisons.readers.files import ZIP, open_zip, refusing
from exactpost.errors import InputError

LARGEST_CELLS = 50_000_000


def workbook_text(path: Path, content: bytes) -> str:
    with refusing(path, CalamineError, zipfile.BadZipFile, zlib.error, OSError, RuntimeError):
        if content.startswith(ZIP):
            _check_extent(path, open_zip(path, content))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in book.sheet_names
        }
    filled = {name: rows for name, rows in sheets.items() if rows}
    tables = {
        name: rows
        for name, rows in filled.items()
        if sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1
    } or filled
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {', '.join(map(repr, tables))}; "
            "save each as a file of its own"
        )
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [" ".join(str(cell).split()) for cell in row] for rows in tables.values() for row in rows
    )
    return text.getvalue()


def _check_extent(path: Path, archive: zipfile.ZipFile) -> None:
    """calamine fills the rectangle around all cells, and one stray cell can make that 500 GB."""
    for name in archive.namelist():
        if "worksheets/" not in name:
            continue
        sheet = archive.read(name)
        rows = max(map(int, re.findall(rb' r="[A-Z]{0,3}(\d{1,9})"', sheet)), default=0)
        letters = set(re.findall(rb' r="([A-Z]{1,3})\d', sheet))
        columns = max(
            (sum((c - 64) * 26**i for i, c in enumerate(reversed(word))) for word in letters),
            default=0,
        )
        if rows * columns > LARGEST_CELLS:
            raise InputError(
                f"{path} spans {rows:,} rows and {columns:,} columns, over the limit of "
                f"{LARGEST_CELLS:,} cells; delete stray cells or save it as CSV"
            )
