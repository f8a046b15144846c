"""Draws from a table: a row a draw, with or without columns that number chains and draws."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from exactpost.arrays import Array
from exactpost.comparisons.draws import Draws
from exactpost.comparisons.readers.cells import is_value
from exactpost.comparisons.readers.layout import Layout, key
from exactpost.comparisons.readers.names import (
    UNNAMED,
    group_components,
    is_component,
    is_log_weight,
)
from exactpost.comparisons.readers.tables import Table, read_columns, value_columns
from exactpost.errors import InputError

# As ArviZ, CmdStanPy, R's posterior and Turing name them, in order of preference.
_CHAIN = ("chain", ".chain", "chain__", "chain_id", "walker")
_DRAW = (".iteration", "iter__", "draw", "iteration", "iter", ".draw", "draw__", "unnamed:0")
_DIVERGING = ("divergent__", "diverging")
_WARMUP = ("warmup", "is_warmup", "tune", "tuning")
# InferenceData.to_dataframe names a column ('posterior', 'theta[0]', 'Choate').
_ARVIZ_COLUMN = re.compile(r"\((?:'(\w+)', )??'([^']+\[[\d,]+\]|[^']+(?='\)$))'.*\)")


def draws_from_table(layout: Layout, skip: int = 0, promised: int | None = None) -> Draws:
    """`skip` rows at the top are no draws, and `promised` rows must follow them."""
    if not layout.sample:
        raise InputError(f"{layout.path} has no rows of numbers; it needs one for each draw")
    if not layout.header:
        values = read_columns(layout, value_columns(layout), finite=False).values[np.newaxis]
        return Draws({UNNAMED: values[..., 0] if values.shape[2] == 1 else values})

    names = {i: name for i in value_columns(layout) if (name := _name(layout, i))}
    text = _without_values({i for i in names if not is_component(names[i])}, layout.sample)
    text = _without_values(text, (row for _, row in layout.records()))
    chain = _first(_CHAIN, names)
    numeric = [i for i in names if i not in text]
    table = read_columns(layout, numeric, finite=False)
    if promised is not None and len(table.values) != skip + promised:
        cause = "it is cut off" if len(table.values) < skip + promised else "it was edited"
        raise InputError(
            f"{layout.path} has {len(table.values):,} rows where its header promises "
            f"{skip + promised:,}, so {cause}; run the sampler again"
        )
    column = dict(zip(numeric, table.values.T, strict=True))
    if chain is not None and chain in text:
        column[chain] = _numbered_labels(layout, chain)

    numeric_names = {i: names[i] for i in numeric}
    draw, diverging = _first(_DRAW, numeric_names), _first(_DIVERGING, numeric_names)
    weight = next((i for i in numeric if is_log_weight(names[i])), None)
    warmup = _first(_WARMUP, numeric_names)
    notes = _notes(names, text - {chain})
    kept = np.arange(skip, len(table.values))
    if warmup is not None and np.isin(column[warmup], (0, 1)).all():
        kept = kept[column[warmup][kept] == 0]
        notes.append(f"Rows marked as {names[warmup]} were left out.")
        del numeric_names[warmup]
    chains, draws = (None if i is None else column[i] for i in (chain, draw))
    rows = _rows_by_chain(layout, table, kept, chains, draws)

    parameters = [
        place
        for place, i in enumerate(numeric)
        if i in numeric_names and i != weight and not _is_bookkeeping(names[i])
    ]
    if not parameters:
        raise InputError(
            f"{layout.path} has no column of draws, only {', '.join(layout.header[:20])}"
        )
    grouped = group_components([names[numeric[place]] for place in parameters], str(layout.path))
    places, order = np.array(parameters), _as_slice(rows)
    return Draws(
        {
            name: _gather(table.values, order, len(rows), places[cells])
            for name, cells in grouped.items()
        },
        kind="ensemble" if chain is not None and key(names[chain]) == "walker" else "chains",
        log_weights=None if weight is None else column[weight][rows],
        divergences=None if diverging is None else int(np.count_nonzero(column[diverging][rows])),
        notes=tuple(notes),
    )


def _name(layout: Layout, position: int) -> str | None:
    """None for a column from another of ArviZ's groups than the posterior."""
    name = layout.header[position]
    if not name:
        raise InputError(f"{layout.path}: column {position + 1} has values but no name; add one")
    if match := _ARVIZ_COLUMN.fullmatch(name):
        return match[2] if match[1] in (None, "posterior") or match[2] in _DIVERGING else None
    return name


def _without_values(positions: set[int], rows: Iterable[Sequence[str]]) -> set[int]:
    for row in rows:
        positions = {i for i in positions if not any(map(is_value, row[i : i + 1]))}
        if not positions:
            break
    return positions


def _first(candidates: Sequence[str], names: Mapping[int, str]) -> int | None:
    positions = {key(name): i for i, name in names.items()}
    return next((positions[name] for name in candidates if name in positions), None)


def _is_bookkeeping(name: str) -> bool:
    """Stan and PyMC both end the names of what is no parameter with two underscores."""
    return name.partition("[")[0].endswith("__") or key(name) in _CHAIN + _DRAW + _DIVERGING


def _notes(names: Mapping[int, str], text: set[int]) -> list[str]:
    notes = []
    if text:
        left_out = ", ".join(names[i] for i in sorted(text))
        notes.append(f"Left out, since they hold no numeric draws: {left_out}.")
    if (weight := _first(("weight", "weights"), names)) is not None:
        notes.append(
            f"The column {names[weight]!r} was read as a parameter. "
            "To weight the draws, give the weights' logarithms in a column named log_weight."
        )
    return notes


def _numbered_labels(layout: Layout, position: int) -> Array:
    seen: dict[str, int] = {}
    labels = ("".join(row[position : position + 1]).strip() for _, row in layout.records())
    return np.array([seen.setdefault(label, len(seen)) for label in labels])


def _rows_by_chain(
    layout: Layout, table: Table, rows: Array, chains: Array | None, draws: Array | None
) -> Array:
    """The row of each (chain, draw). The file's rows may come in any order."""
    if not len(rows):
        raise InputError(f"{layout.path} holds only warm-up")
    if chains is None and draws is None:
        return rows[np.newaxis]
    chains = np.zeros(len(table.values)) if chains is None else chains
    for what, labels in (("chain", chains), ("draw", draws)):
        if (
            labels is not None
            and (odd := ~np.isfinite(labels) | (labels != np.round(labels))).any()
        ):
            place = table.place(int(odd.argmax()))
            raise InputError(f"{place}: the {what} must be numbered with a whole number")

    rows = rows[np.lexsort([chains[rows]] if draws is None else [draws[rows], chains[rows]])]
    if (
        draws is not None
        and (twice := (np.diff(chains[rows]) == 0) & (np.diff(draws[rows]) == 0)).any()
    ):
        row = rows[twice.argmax() + 1]
        raise InputError(
            f"{table.place(row)} repeats draw {draws[row]:.0f}; give one row for each draw, "
            "a column for each parameter, and the chains in a column named chain"
        )
    labels, lengths = np.unique(chains[rows], return_counts=True)
    if lengths.min() < lengths.max():
        raise InputError(
            f"{layout.path}: chain {labels[lengths.argmin()]:.0f} has {lengths.min():,} draws and "
            f"chain {labels[lengths.argmax()]:.0f} has {lengths.max():,}; is the file cut off?"
        )
    return rows.reshape(len(labels), -1)


def _gather(values: Array, rows: slice | Array, chains: int, cells: Array) -> Array:
    picked = values[:, _as_slice(cells)][rows]
    return picked.reshape(chains, -1, *cells.shape)


def _as_slice(positions: Array) -> slice | Array:
    """Consecutive positions, as most files have, can be picked without a copy."""
    flat = positions.ravel()
    return slice(flat[0], flat[-1] + 1) if (np.diff(flat) == 1).all() else flat
