"""Stacks of triangular matrices, and the compression of tall matrices into them."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from exactpost.arrays import Array

# Up to this size, a loop over rows for a whole stack beats one LAPACK call for each matrix.
_SMALL = 16
# From this size, it pays to look for a diagonal block.
_STRUCTURED = 200


def solve(roots: Array, right: Array, transposed: bool = False) -> Array:
    """R⁻¹ b, or R⁻ᵀ b, for upper triangular R and vectors b."""
    size = roots.shape[-1]
    if size > _SMALL:
        return np.array(
            [
                lapack.dtrtrs(root.T, b, lower=1, trans=int(not transposed))[0]
                for root, b in zip(roots, right, strict=True)
            ]
        ).reshape(right.shape)
    matrices, found = roots.mT if transposed else roots, np.zeros(right.shape)
    for row in range(size) if transposed else reversed(range(size)):
        known = np.einsum("bi,bi->b", matrices[:, row], found)
        found[:, row] = (right[:, row] - known) / matrices[:, row, row]
    return found


def invert(roots: Array) -> Array:
    size, found = roots.shape[-1], np.zeros(roots.shape)
    if size > _SMALL:
        for root, inverse in zip(roots, found, strict=True):
            lead = diagonal_lead(root)
            diagonal = np.arange(lead)
            inverse[diagonal, diagonal] = 1 / root[diagonal, diagonal]
            inverse[lead:, lead:] = lapack.dtrtri(root[lead:, lead:].T, lower=1)[0].T
            coupling = root[:lead, lead:] / root[diagonal, diagonal, None]
            inverse[:lead, lead:] = -coupling @ inverse[lead:, lead:]
        return found
    for row in reversed(range(size)):
        known = np.einsum("bi,bij->bj", roots[:, row, row + 1 :], found[:, row + 1 :])
        found[:, row] = (np.eye(size)[row] - known) / roots[:, row, row, None]
    return found


def cholesky(matrices: Array) -> Array:
    """Upper factors, and NaN where there is none."""
    if matrices.shape[-1] <= _SMALL:
        roots = np.zeros(matrices.shape)
        for row in range(matrices.shape[-1]):
            known = np.einsum("bi,bij->bj", roots[:, :row, row], roots[:, :row, row:])
            left = matrices[:, row, row:] - known
            roots[:, row, row:] = left / np.sqrt(left[:, :1])
        return roots
    roots = np.zeros(matrices.shape)
    for matrix, root in zip(matrices, roots, strict=True):
        lead = diagonal_lead(matrix)
        diagonal = np.arange(lead)
        root[diagonal, diagonal] = np.sqrt(matrix[diagonal, diagonal])
        root[:lead, lead:] = coupling = matrix[:lead, lead:] / root[diagonal, diagonal, None]
        left = matrix[lead:, lead:] - coupling.T @ coupling if lead else matrix
        lower, failed = lapack.dpotrf(left.T, lower=1)
        root[lead:, lead:] = np.nan if failed else lower.T
    return roots


def qr(stacks: Array, lead: int) -> Array:
    """R alone. The first `lead` columns are known to be orthogonal, so they are projected out."""
    if not lead:
        return np.asarray(np.linalg.qr(stacks, mode="r"))
    first, others = stacks[:, :, :lead], stacks[:, :, lead:]
    lengths = np.sqrt(np.einsum("brk,brk->bk", first, first))
    coupling = first.mT @ others / lengths[:, :, None]
    roots = np.zeros((len(stacks), stacks.shape[2], stacks.shape[2]))
    roots[:, np.arange(lead), np.arange(lead)] = lengths
    roots[:, :lead, lead:] = coupling
    left = others - first @ (coupling / lengths[:, :, None])
    roots[:, lead:, lead:] = np.linalg.qr(left, mode="r")
    return roots


def diagonal_lead(matrix: Array) -> int:
    """The size of a leading diagonal block, short of the whole, if one is worth exploiting."""
    size = len(matrix)
    if size < _STRUCTURED or matrix[0, 1]:
        return 0
    nonzero = matrix != 0
    # A column is in the block while its first nonzero entry is on the diagonal.
    coupled = nonzero.argmax(axis=0)[:-1] != np.arange(size - 1)
    return int(np.r_[coupled, True].argmax())


def uncoupled_first(patterns: list[Any], size: int) -> Array:
    """An order of the columns that starts with many of which no two share a row of any pattern.

    The effects of a grouping factor are such columns, and eliminating them first costs little.
    """
    if (
        size < _STRUCTURED
        or not patterns
        or sum(x.nnz for x in patterns) > 20 * sum(x.shape[0] for x in patterns)
    ):
        return np.arange(size)
    pattern = sparse.vstack(patterns, format="csr")
    links = sparse.csr_array(pattern.T @ pattern)
    taken, blocked = np.zeros(size, bool), np.zeros(size, bool)
    for column in np.argsort(np.diff(links.indptr), kind="stable"):
        if not blocked[column]:
            taken[column] = True
            blocked[links.indices[links.indptr[column] : links.indptr[column + 1]]] = True
    return np.argsort(~taken, kind="stable")


def compressed(matrix: Any) -> Any:
    """A sparse matrix R with |R f| = |matrix f| for all f, and at most as many rows as columns.

    Rows that share their rarest column are reduced together by QR, so that grouped data cost
    about as much as their nonzero entries.
    """
    width = matrix.shape[1]
    matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    batch = 256
    while matrix.shape[0] > width:
        rarity = np.argsort(np.argsort(np.bincount(matrix.indices, minlength=width), kind="stable"))
        matrix = matrix[np.argsort(np.minimum.reduceat(rarity[matrix.indices], matrix.indptr[:-1]))]
        batch = max(4 * batch, 4 * int(np.diff(matrix.indptr).max()))
        edges = [*range(0, matrix.shape[0], batch), matrix.shape[0]]
        matrix = sparse.vstack([_reduced(matrix[a:b]) for a, b in pairwise(edges)], format="csr")
        matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    return matrix


def _reduced(matrix: Any) -> Any:
    used, counts = np.unique(matrix.indices, return_counts=True)
    if len(used) >= matrix.shape[0]:
        return matrix
    used = used[np.argsort(counts, kind="stable")]
    root = sparse.csr_array(np.linalg.qr(matrix[:, used].toarray(), mode="r"))
    return sparse.csr_array(
        (root.data, used[root.indices], root.indptr), shape=(len(used), matrix.shape[1])
    )
