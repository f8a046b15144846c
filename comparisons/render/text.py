"""A Result for the terminal."""

import textwrap
from dataclasses import replace

from exactpost.comparisons.render.tables import Section, Table, sections
from exactpost.comparisons.result import Result, Verdict

_WIDTH = 100


def printable(text: str) -> str:
    """A user's text, with control characters spelled out so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(result: Result) -> str:
    return "\n\n".join(_section(section) for section in sections(result))


def brief(result: Result) -> str:
    """Of several engines: the short table, each one's finding, and last the verdict."""
    whole = next(sections(result, most_rows=16))
    _, *parts = sections(result, most_rows=8)
    if whole.table is None:
        return as_text(result)
    shown = [_without_details(part) if part.verdict == Verdict.PASS else part for part in parts]
    return "\n\n".join([_table(whole.table), *map(_section, [*shown, replace(whole, table=None)])])


def _without_details(section: Section) -> Section:
    """Keeps the footer only for its diagnostics."""
    return replace(section, table=None, footer="".join(section.footer.partition("ESS")[1:]))


def _section(section: Section) -> str:
    blocks = [wrapped(section.headline)]
    if section.table:
        blocks.append(_table(section.table))
    ending = [wrapped(note, "- ") for note in section.notes]
    if section.footer:
        ending.append(wrapped(f"({section.footer})"))
    if ending:
        blocks.append("\n".join(ending))
    return ("\n\n" if section.table else "\n").join(blocks)


def wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if numeric else cell.ljust(width)
            for cell, width, numeric in zip(row, widths, table.numeric, strict=True)
        ).rstrip()
        for row in rows
    )
