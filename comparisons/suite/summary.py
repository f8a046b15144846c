"""The matrix and its findings in words, for the terminal and as Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from exactpost.comparisons.render.markup import markdown_literal
from exactpost.comparisons.render.text import printable, wrapped
from exactpost.comparisons.suite.results import BROKEN, Cell, Suite

LEGEND = (
    "A number is the largest error against the exact posterior: of a mean in sds, of an sd as a "
    "log ratio, or of a correlation. ≈ marks an approximation with a measurable error. "
    "A mean-field fit passes when it reaches the best factorised Gaussian, whatever its error."
)
# These come first among the versions that differ, which may be a hundred.
_MAIN_LIBRARIES = ("pymc", "pytensor", "nutpie", "numpyro", "arviz", "numpy", "scipy", "python")
_MOST_VERSIONS_IN_A_TERMINAL = 12


def label(cell: Cell) -> str:
    """A cell in a word or two."""
    inexact = cell.verdict in ("approximate", "fail") or cell.claim == "mean-field"
    if cell.largest_error is None or not inexact:
        return cell.verdict
    error = format(cell.largest_error, ".2f" if cell.largest_error < 10 else ".3g")
    return f"{'≈' if cell.verdict == 'approximate' else cell.verdict} {error}"


def headline(suite: Suite) -> str:
    counts = Counter(cell.verdict for cell in suite.cells)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    text = f"{suite.verdict.upper()}. Cells: {tally}."
    if suite.comparison:
        worse, broken = (len(suite.comparison.of_kind(kind)) for kind in ("worse", "broken"))
        text += f" Against {suite.comparison.baseline}: {worse or 'none'} worse beyond noise"
        text += f", {broken} no longer running." if broken else "."
    return text


def findings(suite: Suite) -> Iterator[str]:
    """What needs a look: the changes if there is a baseline, or else each cell in trouble."""
    if suite.comparison:
        for kind in ("worse", "broken", "better", "note"):
            for change in suite.comparison.of_kind(kind):
                yield f"{kind.capitalize()}: {change.key}: {change.text.removesuffix('.')}."
        return
    for verdict in ("fail", *BROKEN, "inconclusive", "n/a"):
        yield from (f"{c.key}: {verdict}. {c.reason}" for c in suite.cells if c.verdict == verdict)


def version_changes(suite: Suite, most: int | None = None) -> str:
    if not suite.comparison:
        return ""
    versions = suite.comparison.versions
    names = [*dict.fromkeys([*(name for name in _MAIN_LIBRARIES if name in versions), *versions])]
    shown = [f"{name} {versions[name][0]} → {versions[name][1]}" for name in names[:most]]
    if len(shown) < len(names):
        shown.append(f"and {len(names) - len(shown)} more in the report")
    return f"Versions that differ: {', '.join(shown) or 'none'}."


def footer(suite: Suite) -> str:
    settings = suite.settings
    return (
        f"Seed {settings.seed}, alpha {settings.alpha:g} for the whole run, "
        f"{settings.draws:,} to {max(settings.draws, settings.max_draws):,} draws a chain."
    )


def _rows(suite: Suite) -> list[list[str]]:
    body = [[problem, *map(label, row.values())] for problem, row in suite.matrix.items()]
    return [["problem", *suite.engines], *body]


def _legend(suite: Suite) -> str:
    return LEGEND if any(label(cell) != cell.verdict for cell in suite.cells) else ""


def as_text(suite: Suite, width: int) -> str:
    """Engines that do not fit `width` go on in a further table."""
    columns = [[*map(printable, column)] for column in zip(*_rows(suite), strict=True)]
    first, *others = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    tables = [first]
    for column in others:
        if tables[-1] is not first and len(tables[-1][0]) + 2 + len(column[0]) > width:
            tables.append(first)
        tables[-1] = [f"{left}  {cell}" for left, cell in zip(tables[-1], column, strict=True)]
    return _blocks(
        *("\n".join(line.rstrip() for line in table) for table in tables),
        wrapped(_legend(suite)),
        "\n".join(wrapped(finding, "- ") for finding in findings(suite)),
        wrapped(version_changes(suite, _MOST_VERSIONS_IN_A_TERMINAL)),
        f"{wrapped(headline(suite))}\n{footer(suite)}",
    )


def as_markdown(suite: Suite) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    header, *body = [[*map(markdown_literal, row)] for row in _rows(suite)]
    text = _blocks(
        f"**{markdown_literal(headline(suite))}**",
        "\n".join(map(line, [header, ["---"] * len(header), *body])),
        _legend(suite),
        "\n".join(f"- {markdown_literal(finding)}" for finding in findings(suite)),
        markdown_literal(version_changes(suite)),
        footer(suite),
    )
    return text + "\n"


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
