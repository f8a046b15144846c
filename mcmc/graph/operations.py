"""Running single PyTensor operations without compiling them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from scipy import linalg

from exactpost.arrays import Array, Shape
from exactpost.errors import NoExactAnswer
from exactpost.mcmc.graph import loops, scalars


def name_of(node: Any) -> str:
    """The operation's class name, which has stayed put while its module has moved."""
    return type(node.op.core_op if isinstance(node.op, Blockwise) else node.op).__name__


def changes_nothing(node: Any) -> bool:
    """`pymc.dims` names and unnames axes, and CAR's log density sums a scalar over an axis."""
    name = name_of(node)
    relabels = name in ("Rename", "TensorFromXTensor", "XTensorFromTensor")
    return relabels or (name == "Sum" and node.inputs[0].type.ndim == 0)


def detached(node: Any) -> Any:
    """The same operation, holding on to none of the graph."""
    return node.clone_with_new_inputs(
        [x if isinstance(x, Constant) else x.type() for x in node.inputs]
    )


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """PyTensor's own Python implementation."""
    op = node.op
    if isinstance(op, CheckAndRaise):
        return [inputs[0] if all(inputs[1:]) else np.full(np.shape(inputs[0]), -np.inf)]
    if isinstance(op, Blockwise):
        return _perform_blockwise(node, inputs)
    if changes_nothing(node):
        return [inputs[0]]
    if isinstance(op, RandomVariable) and None not in node.outputs[1].type.shape:
        # Only its shape can be used, and its parameters may not be valid here.
        return [inputs[0], np.zeros(node.outputs[1].type.shape, node.outputs[1].dtype)]
    if name_of(node) == "IfElse":
        return list(inputs[1 : 1 + op.n_outs] if inputs[0] else inputs[1 + op.n_outs :])
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        if isinstance(op, Elemwise) and len(inputs) == 1 and node.outputs[0].dtype == "float32":
            # Given a small integer, NumPy would work in float16.
            return [
                np.asarray(scalars.function_of(op.scalar_op, "float64")(inputs[0].astype(float)))
            ]
        if name_of(node) == "Scan":
            node = detached(node)
            cells = dict(
                zip(node.inputs + node.outputs, [[x] for x in inputs] + storage, strict=True)
            )
            op.make_thunk(node, cells, {x: [True] for x in cells}, [], impl="py")()
        else:
            op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _perform_blockwise(node: Any, inputs: Sequence[Any]) -> list[Any]:
    depth = node.op.batch_ndim(node)
    core = node.op._create_dummy_core_node(node.inputs)
    batch = np.broadcast_shapes(*(x.shape[:depth] for x in inputs))
    spread = [np.broadcast_to(x, batch + x.shape[depth:]) for x in inputs]
    results = [perform(core, [np.array(x[at]) for x in spread]) for at in np.ndindex(batch)]
    return [np.reshape(x, batch + np.shape(x[0])) for x in zip(*results, strict=True)]


def typed(variable: Any, value: Any) -> Any:
    """A value from a tape, where all is float64, as the operation expects it."""
    if not isinstance(value, np.ndarray) or not hasattr(variable.type, "dtype"):
        return value
    value = value.astype(variable.type.dtype, copy=False)
    return value if hasattr(variable.type, "broadcastable") else value[()]


class Example:
    """The value of every variable at one point, by PyTensor's own code."""

    def __init__(self, given: dict[Any, Any], like: "Example | None" = None) -> None:
        self.values = dict(given)
        self._inlined: dict[Any, list[Any]] = like._inlined if like else {}

    def __getitem__(self, variable: Any) -> Any:
        if variable not in self.values and variable.owner is None:
            shared = hasattr(variable, "get_value")
            self.values[variable] = copy(variable.get_value()) if shared else variable.data
        if variable not in self.values:
            for node in toposort([variable], blockers=self.values):
                if inner := self.inlined(node):
                    results = [self[x] for x in inner]
                else:
                    results = self._performed(node)
                for output, result in zip(node.outputs, results, strict=True):
                    self.values.setdefault(output, result)
        return self.values[variable]

    def _performed(self, node: Any) -> list[Any]:
        inputs = [self[x] for x in node.inputs]
        try:
            return perform(node, inputs)
        except (NotImplementedError, MethodNotDefined, ValueError, IndexError) as error:
            reason = str(error).partition("\n")[0]
            raise NoExactAnswer(
                f"the model's {name_of(node)} cannot be evaluated ({reason})"
            ) from error

    def inlined(self, node: Any) -> list[Any] | None:
        """The outputs of an operation that wraps a graph, in terms of its outer inputs."""
        if node not in self._inlined:
            if isinstance(node.op, OpFromGraph):
                self._inlined[node] = _bound(node.op, node.inputs)
            elif "xtensor" in type(node.op).__module__ and not changes_nothing(node):
                alone = detached(node)
                inputs = list(alone.inputs)
                plain = rewrite_graph(list(alone.outputs), include=("lower_xtensor",))
                if plain[0] is not alone.outputs[0]:
                    self._inlined[node] = _substituted(plain, inputs, node.inputs)
            elif name_of(node) == "Scan" and not isinstance(node.op, Blockwise):
                steps = int(self[node.inputs[0]])
                if loops.can_unroll(node, steps):
                    self._inlined[node] = loops.unrolled(node, steps, partial(_bound, node.op))
        return self._inlined.get(node)


def _bound(op: Any, inputs: list[Any]) -> list[Any]:
    if hasattr(op.fgraph, "bind"):
        return list(op.fgraph.bind(inputs))
    return _substituted(op.fgraph.outputs, op.fgraph.inputs, inputs)


def _substituted(outputs: list[Any], old: list[Any], new: list[Any]) -> list[Any]:
    """Unlike `clone_replace`, this leaves the graphs behind the new inputs as they are."""
    swaps = dict(zip(old, new, strict=True))
    for node in toposort(outputs, blockers=old):
        copied = node.clone_with_new_inputs([swaps.get(x, x) for x in node.inputs], strict=False)
        swaps.update(zip(node.outputs, copied.outputs, strict=True))
    return [swaps.get(x, x) for x in outputs]


@dataclass(frozen=True, eq=False)
class PointByPoint:
    """Any operation as a step of a tape. `fixed` has None for each input that varies."""

    node: Any
    fixed: tuple[Any, ...]
    shapes: tuple[Shape, ...]

    def __call__(self, *varying: Array) -> Array:
        flat = np.concatenate([x.reshape(len(x), -1) for x in varying], axis=1)
        _, first, inverse = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        results = np.full((len(first), sum(int(np.prod(x)) for x in self.shapes)), np.nan)
        for row, point in enumerate(first):
            values = (np.array(x[point]) for x in varying)
            inputs = [
                typed(variable, next(values)) if x is None else x[0]
                for variable, x in zip(self.node.inputs, self.fixed, strict=True)
            ]
            try:
                outputs = perform(self.node, inputs)
            except (ValueError, IndexError, ArithmeticError):
                continue  # Far-off points are probed too, and an operation may reject them.
            if tuple(np.shape(x) for x in outputs) != self.shapes:
                raise NoExactAnswer(f"the shape of {self.node.op} depends on a variable")
            results[row] = np.concatenate([np.ravel(x) for x in outputs])
        return np.asarray(results[inverse.ravel()])


def cholesky(matrices: Array) -> Array:
    """Lower factors, and NaN where there is none."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full(matrices.shape, np.nan)
        return _by_halves(cholesky, matrices)


def inverse(matrices: Array) -> Array:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full(matrices.shape, np.nan)
        return _by_halves(inverse, matrices)


def _by_halves(function: Any, matrices: Array) -> Array:
    if len(matrices) == 1:
        return np.asarray(function(matrices[0])[None])
    return np.concatenate([function(half) for half in np.array_split(matrices, 2)])


def solve_lower(matrices: Array, right: Array) -> Array:
    """Forward substitution, looping over whichever is shorter: the rows or the batch."""
    batch = np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2])
    result = np.array(np.broadcast_to(right, batch + right.shape[-2:]), float)
    size = matrices.shape[-1]
    if size <= 16:
        for row in range(size):
            known = matrices[..., row, :row, None] * result[..., :row, :]
            result[..., row, :] -= known.sum(axis=-2)
            result[..., row, :] /= matrices[..., row, row, None]
        return result
    matrices = np.broadcast_to(matrices, (*batch, size, size))
    for at in np.ndindex(batch):
        result[at] = linalg.blas.dtrsm(1.0, matrices[at], result[at], lower=1)
    return result
