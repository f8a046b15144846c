"""The quick way through a large table that has nothing irregular in it.

Arrow's parser rounds correctly and refuses short rows, where pandas's fills them with NaN.
"""

import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from exactpost.arrays import Array
from exactpost.comparisons.readers.cells import TRUTH
from exactpost.comparisons.readers.layout import COMMENT, Layout, key

_LINE_END = re.compile(rb"\r\n?|\n|$")


def parse_regular(layout: Layout, positions: Sequence[int], decimal_comma: bool) -> Array | None:
    """Values shaped (row, column), or None at the first cell or row that needs a closer look."""
    first = next(layout.records())[1]
    # In a column that is not read, a quotation mark left open could swallow rows unseen.
    unread = len(set(positions)) < layout.width
    if len(first) < layout.width or (unread and not _all_quotes_close(layout.content)):
        return None
    types = {str(i): pa.bool_() if key(first[i]) in TRUTH else pa.float64() for i in positions} | {
        str(i): pa.null() for i in range(layout.width, len(first))
    }
    options = (
        csv.ReadOptions(
            column_names=[*map(str, range(len(first)))],
            # Each block costs some time for every column.
            block_size=min(2**30, 2**22 + 10_000 * len(first)),
        ),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(
            column_types=types,
            include_columns=[*types],
            null_values=[""],
            decimal_point="," if decimal_comma else ".",
        ),
    )
    try:
        parts = [csv.read_csv(pa.BufferReader(part), *options) for part in _uncommented(layout)]
    except pa.ArrowInvalid:
        return None
    table = pa.concat_tables(parts)
    columns = [table.column(str(i)) for i in positions]
    if any(column.null_count for column in columns):
        return None
    values = np.empty((len(columns), len(table)))
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        list(threads.map(_copy, columns, values))
    return values.T


def _copy(column: Any, target: Array) -> None:
    np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks], out=target)


def _all_quotes_close(content: bytes) -> bool:
    return b'"' not in content or all(line.count(b'"') % 2 == 0 for line in io.BytesIO(content))


def _uncommented(layout: Layout) -> Iterator[memoryview]:
    """The stretches of values between comment lines."""
    content = layout.content
    ends = islice(_LINE_END.finditer(content), layout.start - 1)
    start = searched = max((end.end() for end in ends), default=0)
    while (mark := content.find(b"#", searched)) >= 0:
        searched = mark + 1
        line = content[mark : mark + 20].decode(errors="replace")
        if (mark == start or content[mark - 1] in b"\r\n") and COMMENT.match(line):
            if mark > start:
                yield memoryview(content)[start:mark]
            start = searched = next(_LINE_END.finditer(content, mark)).end()
    if start < len(content):
        yield memoryview(content)[start:]
