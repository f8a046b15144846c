"""Rules for reading matrix products, factorisations and solves."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from exactpost.mcmc.graph import operations
from exactpost.mcmc.graph.forms import Form, positions
from exactpost.mcmc.graph.polynomials import Polynomials, Value
from exactpost.mcmc.graph.tape import Field, Function, Operand


def _core(node: Any) -> Any:
    return getattr(node.op, "core_op", node.op)


def _arranged(algebra: Polynomials, value: Any, arrange: Function) -> Any:
    if not hasattr(value, "shape"):
        return value
    return algebra.gather([value], arrange(positions(value.shape)))


def _transposed(algebra: Polynomials, value: Any) -> Any:
    return _arranged(algebra, value, np.matrix_transpose)


def _applied(algebra: Polynomials, function: Function, *operands: Operand) -> Operand:
    """A function of matrices whose result is shaped like the last of them."""
    if not any(isinstance(x, Field) for x in operands):
        return np.asarray(function(*(np.asarray(x, float) for x in operands)))
    shape = np.broadcast_shapes(*(x.shape[:-2] for x in operands)) + operands[-1].shape[-2:]
    return algebra.tape.apply(function, operands, shape, prod(shape) * shape[-2] * 5e-11)


def _dot(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value:
    left, right = inputs
    if len(right.shape) == 1:
        right = _arranged(algebra, right, lambda x: x[:, None])
        return _arranged(algebra, _dot(algebra, node, [left, right]), lambda x: x[..., 0])  # type: ignore[no-any-return]
    if len(left.shape) == 1:
        left = _arranged(algebra, left, lambda x: x[None])
        return _arranged(algebra, algebra.matmul(left, right), lambda x: x[0])  # type: ignore[no-any-return]
    return algebra.matmul(left, right)


def _sparse_dot(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value | None:
    left, right = inputs
    if sparse.issparse(left):
        matrix = sparse.kron(left, sparse.eye_array(prod(right.shape[1:])))
        return algebra.linear(sparse.csr_array(matrix), right, (left.shape[0], *right.shape[1:]))
    if sparse.issparse(right):
        matrix = sparse.kron(sparse.eye_array(prod(left.shape[:-1])), right.T)
        return algebra.linear(sparse.csr_array(matrix), left, (*left.shape[:-1], right.shape[1]))
    return None


def _any_dot(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value | None:
    if any(sparse.issparse(x) for x in inputs):
        return _sparse_dot(algebra, node, inputs)
    return _dot(algebra, node, inputs)


def _cholesky(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value | None:
    if isinstance(inputs[0], Form):
        return None
    if _core(node).lower:
        return _applied(algebra, operations.cholesky, inputs[0])
    lower = _applied(algebra, operations.cholesky, _transposed(algebra, inputs[0]))
    return _transposed(algebra, lower)  # type: ignore[no-any-return]


def _inverse(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value | None:
    return None if isinstance(inputs[0], Form) else _applied(algebra, operations.inverse, inputs[0])


def _triangular(algebra: Polynomials, matrix: Any, right: Any, lower: bool) -> Any:
    if not lower:
        matrix = _arranged(algebra, matrix, lambda x: x[..., ::-1, ::-1])
        right = _arranged(algebra, right, lambda x: x[..., ::-1, :])
        return _arranged(
            algebra, _triangular(algebra, matrix, right, True), lambda x: x[..., ::-1, :]
        )
    if not isinstance(right, Form):
        return _applied(algebra, operations.solve_lower, matrix, right)
    identity = np.eye(matrix.shape[-1]).reshape((1,) * (len(matrix.shape) - 2) + matrix.shape[-2:])
    return algebra.matmul(_applied(algebra, operations.solve_lower, matrix, identity), right)


def _solve(algebra: Polynomials, node: Any, inputs: list[Any]) -> Value | None:
    op, name = _core(node), operations.name_of(node)
    matrix, right = inputs
    if isinstance(matrix, Form):
        return algebra.blame([matrix])
    if getattr(op, "unit_diagonal", False):
        return None
    if op.b_ndim == 1:
        right = _arranged(algebra, right, lambda x: x[..., None])
    if name == "SolveTriangular":
        solved = _triangular(algebra, matrix, right, op.lower)
    elif name == "CholeskySolve":
        lower = matrix if op.lower else _transposed(algebra, matrix)
        half = _triangular(algebra, lower, right, True)
        solved = _triangular(algebra, _transposed(algebra, lower), half, False)
    else:
        solved = algebra.matmul(_applied(algebra, operations.inverse, matrix), right)
    return _arranged(algebra, solved, lambda x: x[..., 0]) if op.b_ndim == 1 else solved  # type: ignore[no-any-return]


#: A rule gives None where it does not apply.
RULES: dict[str, Callable[[Polynomials, Any, list[Any]], Value | None]] = {
    "Cholesky": _cholesky,
    "CholeskySolve": _solve,
    "Dot": _any_dot,
    "MatrixInverse": _inverse,
    "Solve": _solve,
    "SolveTriangular": _solve,
    "StructuredDot": _sparse_dot,
}
