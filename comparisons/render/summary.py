"""Several engines' results in one short table."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite, isnan, nan
from typing import TYPE_CHECKING

from exactpost.comparisons.render.numbers import alike, plain
from exactpost.comparisons.render.tables import Section, Table, sections
from exactpost.comparisons.render.text import _section, _table
from exactpost.comparisons.result import Result, Verdict

if TYPE_CHECKING:
    from exactpost.arrays import Array

_MOST_ROWS = 16


def side_by_side(result: Result, most_rows: int | None) -> Table | None:
    """Means and sds: exact, from each sampler, at the mean-field optimum, and from each fit."""
    from exactpost.arrays import component_labels, flatten

    if result.exact is None or result.checks or not result.parts:
        return None
    shapes = result.exact.shapes
    labels = component_labels(shapes)

    def cells(holder: object) -> dict[tuple[str, str], float]:
        moments: dict[str, Mapping[str, Array]] = {m: getattr(holder, m) for m in ("mean", "sd")}
        return {
            (label, moment): value
            for moment, values in moments.items()
            for label, value in zip(labels, flatten(values, shapes).tolist(), strict=True)
        }

    samplers = {name: part for name, part in result.parts.items() if part.fit is None}
    fits = {name: part for name, part in result.parts.items() if part.fit is not None}
    optimum = {"optimum": result.optimum} if result.optimum and fits else {}
    columns = {name: cells(holder) for name, holder in {**samplers, **optimum, **fits}.items()}
    checks = {
        name: {(check.parameter, check.statistic): check for check in part.checks}
        for name, part in result.parts.items()
    }
    exact, rows, verdicts = cells(result.exact), [], []
    for key in ((label, moment) for label in labels for moment in ("mean", "sd")):
        unit = exact[key[0], "sd"] if isfinite(exact[key[0], "sd"]) else nan
        row = [*key, _number(exact[key], unit)]
        for name, column in columns.items():
            error = checks[name][key].error if name in samplers and key in checks[name] else nan
            row.append(_number(column[key], unit) + (f" ± {plain(error, 2)}" if error > 0 else ""))
        for name in fits:
            ratio = (columns[name][key] / unit) ** 2 if key[1] == "sd" and unit > 0 else nan
            row.append("" if isnan(ratio) else f"{ratio:#.4g}")
        rows.append(tuple(row))
        judged = [found[key].verdict for found in checks.values() if key in found]
        verdicts.append(Verdict.worst([Verdict.PASS, *judged]))
    kept = sorted(sorted(range(len(rows)), key=lambda at: verdicts[at] == Verdict.PASS)[:most_rows])
    ratios = [f"{name} variance ratio" if len(fits) > 1 else "variance ratio" for name in fits]
    header = ("parameter", "statistic", "exact", *columns, *ratios)
    numeric = tuple(at > 1 for at in range(len(header)))
    shown, marks = [rows[at] for at in kept], [verdicts[at] for at in kept]
    if len(kept) < len(rows):
        shown.append(("...", f"{len(rows) - len(kept)} more", *[""] * (len(header) - 2)))
        marks.append(Verdict.PASS)
    return Table(header, tuple(shown), numeric, tuple(marks))


def _number(value: float, sd: float) -> str:
    if not isfinite(value):
        return "none" if isnan(value) else "infinite"
    return alike(value, value, sd / 100)[0]


def brief(result: Result) -> str:
    """For the terminal: the short table, each engine's finding, and last the verdict."""
    whole, *parts = sections(result, most_rows=8)
    table = side_by_side(result, _MOST_ROWS)
    if table is None:
        return str(result)
    short: list[Section] = [
        _without_details(part) if part.verdict == Verdict.PASS else part for part in parts
    ]
    return "\n\n".join([_table(table), *map(_section, [*short, whole])])


def _without_details(section: Section) -> Section:
    """Keeps the footer only for its diagnostics."""
    diagnostics = section.footer.partition("ESS")[1:]
    return replace(section, table=None, footer="".join(diagnostics))
