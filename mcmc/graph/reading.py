"""A PyMC model as plain arrays and NumPy programs, with no compilation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from exactpost.arrays import Array, Shape, component_labels
from exactpost.errors import InputError, NoExactAnswer
from exactpost.mcmc.graph import scalars
from exactpost.mcmc.graph.forms import Form, positions
from exactpost.mcmc.graph.operations import Example
from exactpost.mcmc.graph.polynomials import Beyond, Polynomials
from exactpost.mcmc.graph.reader import Reader
from exactpost.mcmc.graph.splitting import Split, split
from exactpost.mcmc.graph.tape import ONE, Field, Operand, Program, Tape, selection
from exactpost.mcmc.graph.variables import (
    Variable,
    discrete_states,
    example_at,
    free_variables,
    has_improper_prior,
)


class Rows(NamedTuple):
    """`matrix @ (factors[slots] * [*block, 1][columns])`, with `factors` from a program."""

    matrix: Any
    columns: Array
    slots: Array


class Affine(NamedTuple):
    """An array that is affine in the block, or where `logged`, whose logarithm is."""

    rows: Rows
    factors: Program
    shape: Shape
    logged: bool


@dataclass(frozen=True, eq=False)
class Reading:
    """log p = linear - ½ Σ |squares|² + Σ left · right, with factors that depend on the rest.

    `rest` and `block` are positions among all unconstrained components. A point of the rest has
    its discrete components first. `unconstrain` maps the flattened free variables to those
    components and then the log Jacobian; each of `derived` maps them to a deterministic.
    The last factor is the size of the largest term known to cancel.
    `reference` is the log density of all unconstrained components, by PyTensor's own code.
    """

    shapes: dict[str, Shape]
    unconstrained_shapes: dict[str, Shape]
    spaces: dict[str, str]
    labels: list[str]
    rest: Array
    block: Array
    start: Array
    states: Array
    tail_states: Array
    factors: Program
    linear: Rows
    squares: list[Rows]
    products: list[tuple[Rows, Rows]]
    switches: Program
    crossings: Program
    affine: dict[str, Affine]
    quadratic: frozenset[str]
    unconstrain: Program
    derived: dict[str, tuple[Program, Shape]]
    reference: Callable[[Array], float]
    improper_prior: bool
    has_potentials: bool
    constant_rounding: float

    def patterns(self) -> list[Any]:
        """For each of the squares, a sparse matrix of where the block's components appear."""
        size = len(self.block)
        return [(abs(x.matrix) @ selection(x.columns, size + 1))[:, :size] for x in self.squares]

    def reordered(self, order: Array) -> "Reading":
        """The same, with the block's components in another order."""
        ranks = np.r_[np.argsort(order), len(order)]

        def moved(rows: Rows) -> Rows:
            return rows._replace(columns=ranks[rows.columns])

        return replace(
            self,
            block=self.block[order],
            linear=moved(self.linear),
            squares=[moved(x) for x in self.squares],
            products=[(moved(left), moved(right)) for left, right in self.products],
            affine={name: x._replace(rows=moved(x.rows)) for name, x in self.affine.items()},
        )


def read_model(model: Any) -> Reading:
    if not isinstance(model, pm.Model):
        raise InputError(f"exact_posterior needs a pm.Model, not {type(model).__name__}")
    if not model.free_RVs:
        raise InputError("the model has no free variables, so it has no posterior")
    variables, example = free_variables(model)
    states, tail_states = discrete_states(variables, example)
    terms = model.logp(sum=False)
    found = split(terms, variables, example)
    tape = found.reader.algebra.tape
    linear, squares, products = _terms(found.reader.algebra, found.log_density)
    forms = [linear, *squares, *(x for pair in products for x in pair)]
    slots = np.unique(np.concatenate([[ONE], *(form.slots for form in forms)]))
    steps = tape.needed(slots)
    slots = np.r_[slots, scalars.largest_log_gamma(tape, steps)]
    unconstrained_shapes = {x.name: x.start.shape for x in variables}
    unconstrain, derived = _from_constrained(model, variables, example)
    affine = _affine(model, variables, found)
    return Reading(
        shapes={x.name: np.shape(example[x.rv]) for x in variables},
        unconstrained_shapes=unconstrained_shapes,
        spaces={x.name: x.space for x in variables},
        labels=component_labels(unconstrained_shapes),
        rest=found.rest,
        block=found.block,
        start=np.concatenate([x.start.ravel() for x in variables]).astype(float),
        states=states,
        tail_states=tail_states,
        factors=tape.program(slots),
        linear=_rows(linear, slots),
        squares=[_rows(x, slots) for x in squares],
        products=[(_rows(left, slots), _rows(right, slots)) for left, right in products],
        switches=tape.program(scalars.switches(tape, steps)),
        crossings=tape.program(scalars.crossings(tape, steps)),
        affine=affine,
        quadratic=frozenset(
            x.name
            for x in model.deterministics
            if x.name not in affine and isinstance(found.reader[x], Form)
        ),
        unconstrain=unconstrain,
        derived=derived,
        reference=partial(_reference, model, variables, terms, example),
        improper_prior=has_improper_prior(model),
        has_potentials=bool(model.potentials),
        constant_rounding=2 * float(np.spacing(tape.log_factorials)),
    )


def _reference(
    model: Any, variables: list[Variable], terms: list[Any], like: Example, point: Array
) -> float:
    parts = np.split(point, np.cumsum([x.start.size for x in variables])[:-1])
    values = [part.reshape(x.start.shape) for x, part in zip(variables, parts, strict=True)]
    example = example_at(model, variables, values, like)
    return float(sum(np.sum(example[term]) for term in terms))


def _rows(form: Form, slots: Array) -> Rows:
    return Rows(form.matrix, form.columns, np.searchsorted(slots, form.slots))


def _terms(algebra: Polynomials, total: Form) -> tuple[Form, list[Form], list[tuple[Form, Form]]]:
    """Sort the log density's terms. Squares are kept apart, as they can be solved by QR."""
    tape, weights = algebra.tape, total.matrix.toarray()[0]
    squares, products = [], []
    for held, left, right in algebra.factors(total):
        weight: Operand = weights[held]
        if (total.slots[held] != ONE).any():
            weight = tape.elementwise(np.multiply, Field(total.slots[held]), weight)
        if _same(left, right):
            squares.append(algebra.scale(left, tape.elementwise(_root_of_negative, weight)))
            weight = tape.elementwise(_positive_part, weight)
        if isinstance(weight, Field) or weight.any():
            products.append((algebra.scale(left, weight), right))
    # All that multiplies one column is summed on the tape, however many rows of data it spans.
    held = np.flatnonzero(total.columns <= algebra.size)
    columns, inverse = np.unique(total.columns[held], return_inverse=True)
    sums = tape.linear(selection(inverse, len(columns)).T * weights[held], total.slots[held])
    ones = selection(np.zeros(len(columns), int), 1).T.tocsr()
    return Form(ones, columns, sums.slots, ()), squares, products


def _root_of_negative(weight: Array) -> Any:
    return np.sqrt(np.maximum(-2 * weight, 0))


def _positive_part(weight: Array) -> Any:
    return np.maximum(weight, 0)


def _same(left: Form, right: Form) -> bool:
    features = np.array_equal(left.columns, right.columns) and np.array_equal(
        left.slots, right.slots
    )
    return features and not (left.matrix != right.matrix).nnz


def _affine(model: Any, variables: list[Variable], found: Split) -> dict[str, Affine]:
    reader, algebra = found.reader, found.reader.algebra
    for rv in model.observed_RVs:
        reader.values[rv] = reader[model.rvs_to_values[rv]]
    for variable in variables:
        reader.values[variable.rv] = reader[variable.through("backward", variable.value)]
    affine = {}
    for output in model.free_RVs + model.deterministics:
        value = reader[output]
        logged = isinstance(value, Beyond)
        form = value.log if logged else algebra.lift(value)
        if form is not None and not algebra.is_quadratic(form):
            slots = np.unique(form.slots)
            affine[output.name] = Affine(
                _rows(form, slots), algebra.tape.program(slots), form.shape, logged
            )
        elif output in model.free_RVs:
            raise NoExactAnswer(f"the bounds of {output.name} depend on a Gaussian variable")
    return affine


def _from_constrained(
    model: Any, variables: list[Variable], example: Example
) -> tuple[Program, dict[str, tuple[Program, Shape]]]:
    shapes = [np.shape(example[x.rv]) for x in variables]
    tape = Tape(sum(map(prod, shapes)))
    reader, start = Reader(Polynomials(tape, 0), example, set()), 1
    for variable, shape in zip(variables, shapes, strict=True):
        reader.values[variable.rv] = Field(np.asarray(start + positions(shape)))
        start += prod(shape)
    for rv in model.observed_RVs:
        reader.values[rv] = reader[model.rvs_to_values[rv]]
    values = [x.through("forward", x.rv) for x in variables]
    jacobians = np.concatenate(
        [np.zeros(0, int)]
        + [
            tape.slots(reader[x.through("log_jac_det", value)]).ravel()
            for x, value in zip(variables, values, strict=True)
            if x.transform is not None
        ]
    )
    total = tape.linear(selection(np.zeros(len(jacobians), int), 1).T, jacobians)
    slots = np.concatenate([*(tape.slots(reader[x]).ravel() for x in values), total.slots])
    derived = {
        x.name: (tape.program(tape.slots(reader[x]).ravel()), reader[x].shape)
        for x in model.deterministics
        if not isinstance(reader[x], Beyond)
    }
    return tape.program(slots), derived
