"""Running single PyTensor operations without compiling them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from scipy import linalg

from exactpost.arrays import Array, Shape
from exactpost.errors import NoExactAnswer


def name_of(node: Any) -> str:
    """The operation's class name, which has stayed put while its module has moved."""
    return type(node.op.core_op if isinstance(node.op, Blockwise) else node.op).__name__


def detached(node: Any) -> Any:
    """The same operation, holding on to none of the graph."""
    return node.clone_with_new_inputs([x.type() for x in node.inputs])


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """PyTensor's own Python implementation."""
    op = node.op
    if isinstance(op, CheckAndRaise):
        return [inputs[0] if all(inputs[1:]) else np.full(np.shape(inputs[0]), -np.inf)]
    if isinstance(op, Blockwise):
        return _perform_blockwise(node, inputs)
    if name_of(node) == "IfElse":
        return list(inputs[1 : 1 + op.n_outs] if inputs[0] else inputs[1 + op.n_outs :])
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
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

    def __init__(self, given: dict[Any, Any]) -> None:
        self.values = dict(given)
        self._inlined: dict[Any, list[Any]] = {}

    def __getitem__(self, variable: Any) -> Any:
        if variable not in self.values and variable.owner is None:
            shared = hasattr(variable, "get_value")
            self.values[variable] = copy(variable.get_value()) if shared else variable.data
        if variable not in self.values:
            for node in toposort([variable], blockers=self.values):
                if isinstance(node.op, OpFromGraph):
                    results = [self[x] for x in self.inlined(node)]
                else:
                    results = perform(node, [self[x] for x in node.inputs])
                for output, result in zip(node.outputs, results, strict=True):
                    self.values.setdefault(output, result)
        return self.values[variable]

    def inlined(self, node: Any) -> list[Any]:
        """The outputs of an operation that wraps a graph, in terms of its outer inputs."""
        if node not in self._inlined:
            inner = node.op.fgraph
            if hasattr(inner, "bind"):
                self._inlined[node] = list(inner.bind(node.inputs))
            else:
                outer = dict(zip(inner.inputs, node.inputs, strict=True))
                self._inlined[node] = clone_replace(inner.outputs, outer)
        return self._inlined[node]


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
