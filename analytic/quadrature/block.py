"""The Gaussian block given a point, and the density that is left when it is integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from exactpost.analytic.quadrature import triangular
from exactpost.analytic.quadrature.assembly import Gram, Stack, values
from exactpost.analytic.quadrature.integrand import Integrand, Quantity, Rows, listed
from exactpost.arrays import Array
from exactpost.errors import NoExactAnswer

EPSILON = float(np.finfo(float).eps)
# With more rounding error than this, a density is unknown (NaN), which is not the same as small.
_TRUSTED = 1e-3
_SCALARS_AT_ONCE = 2_000_000
# From this size, Cholesky's speed is worth having where its accuracy is enough.
_LARGE = 24
_MOST_PRODUCTS = 20_000_000


@dataclass(frozen=True, eq=False)
class Conditional:
    """At each point, block ~ N(centre + shift, (rootᵀ root)⁻¹).

    `log_density` has the block integrated out, and `noise` is its likely rounding error.
    """

    points: Array
    log_density: Array
    noise: Array
    root: Array
    target: Array
    centre: Array

    @cached_property
    def shift(self) -> Array:
        return triangular.solve(self.root, self.target)

    @cached_property
    def factor(self) -> Array:
        return triangular.invert(self.root)

    def spread(self, quantity: Quantity) -> tuple[Array, Array]:
        """A quantity's mean (point, row) and a root of its covariance (point, row, block)."""
        matrix, columns, _ = quantity.rows
        factors, mean = self._mean(quantity)
        count, size = self.target.shape
        held = np.flatnonzero(columns < size)
        if not held.size:
            return mean, np.zeros((*mean.shape, 0))
        roots = self.factor.transpose(1, 0, 2)[columns[held]]
        roots *= factors.T[held, :, None]
        roots = matrix[:, held] @ roots.reshape(len(held), -1)
        return mean, roots.reshape(-1, count, size).transpose(1, 0, 2)

    def joint_spread(self, quantities: list[Quantity]) -> tuple[Array, Array]:
        means, parts = zip(*map(self.spread, quantities), strict=True)
        size = max(x.shape[2] for x in parts)
        roots = [x if x.shape[2] else np.zeros((*x.shape[:2], size)) for x in parts]
        return np.hstack(means), np.hstack(roots)

    def moments(self, quantity: Quantity) -> tuple[Array, Array]:
        """A quantity's mean and sd, shaped (point, row)."""
        matrix, columns, _ = quantity.rows
        if np.diff(matrix.indptr).max(initial=0) > 1:
            mean, roots = self.spread(quantity)
            return mean, np.sqrt(np.einsum("brk,brk->br", roots, roots))
        factors, mean = self._mean(quantity)
        scales = np.where(columns < self.target.shape[1], factors * self.sd[:, columns], 0)
        return mean, np.abs(matrix @ scales.T).T

    @cached_property
    def sd(self) -> Array:
        """Of each unknown: the block's components, then the number one."""
        return np.pad(np.sqrt(np.einsum("brk,brk->br", self.factor, self.factor)), [(0, 0), (0, 1)])

    def _mean(self, quantity: Quantity) -> tuple[Array, Array]:
        matrix, columns, slots = quantity.rows
        factors = quantity.factors(self.points)[:, slots]
        means = np.column_stack([self.centre + self.shift, np.ones(len(factors))])
        return factors, (matrix @ (factors * means[:, columns]).T).T


class Block:
    """The integrand with its data compressed, in terms of the block's distance from `centre`.

    Squares are solved by QR, which does not square the condition number (Golub and Van Loan,
    Matrix Computations, 5.3). `quick` allows Cholesky instead, at points where it is accurate.
    """

    def __init__(self, integrand: Integrand, centre: Array, quick: bool = True) -> None:
        self.integrand, self.centre, self.size = integrand, centre, len(centre)
        self.linear = self._centred(integrand.linear)
        centred = [self._centred(x) for x in integrand.squares]
        self.squares = [x._replace(matrix=triangular.compressed(x.matrix)) for x in centred]
        self.products = [(self._centred(a), self._centred(b)) for a, b in integrand.products]
        self._stacked = Stack(self.squares, self.size + 1, self.size + 1)
        self._linear = Stack([self.linear], self.size + 1, 1)
        self._crossed = [Gram(a, b, self.size + 1) for a, b in self.products]
        entries = sum((np.diff(x.matrix.indptr).astype(float) ** 2).sum() for x in self.squares)
        sparse_enough = entries < _MOST_PRODUCTS or all(
            len(x.columns) ** 2 < _MOST_PRODUCTS for x in self.squares
        )
        self.quick = quick and self.size >= _LARGE and sparse_enough
        # Compression would blur the exact zeros that show which components are uncoupled.
        sparsest = [
            raw if raw.matrix.nnz < 8 * raw.matrix.shape[0] else short
            for raw, short in zip(centred, self.squares, strict=True)
        ]
        self._grams = [Gram(x, x, self.size + 1) for x in sparsest if self.quick]

    @property
    def seconds(self) -> float:
        """Roughly what one point costs."""
        height = self.size if self.quick else 4 * self._stacked.height
        algebra = height * self.size * (self.size * 1.5e-11 + 1e-8) + 5e-7
        entries = sum(len(x.columns) for x in self.squares) + sum(x.entries for x in self._crossed)
        return self.integrand.factors.seconds + algebra + entries * 5e-9

    def log_density(self, points: Array) -> Array:
        return np.concatenate([np.zeros(0), *(x.log_density for x in self.given(points))])

    def at(self, point: Array) -> Conditional:
        return self._given(point[None])

    def given(self, points: Array, rows: int = 0) -> Iterator[Conditional]:
        return (given for _, given in self.in_chunks(points, rows))

    def in_chunks(self, points: Array, rows: int = 0) -> Iterator[tuple[slice, Conditional]]:
        """The chunks leave room for this many more `rows` of the block's size at each point."""
        return ((at, self._given(points[at])) for at in self._chunks(len(points), rows))

    def _chunks(self, count: int, rows: int) -> list[slice]:
        height = max(rows, self.size + 1, 0 if self.quick else self._stacked.height)
        chunk = max(1, _SCALARS_AT_ONCE // (height * (self.size + 1) + self._factor_count))
        return [slice(first, first + chunk) for first in range(0, count, chunk)]

    def joint_log_density(self, points: Array, block: Array) -> Array:
        found = np.empty(len(points))
        chunk = max(
            1,
            _SCALARS_AT_ONCE
            // (
                self._factor_count
                + self._stacked.height
                + sum(a.matrix.shape[0] for a, _ in self.products)
            ),
        )
        for first in range(0, len(points), chunk):
            at = slice(first, first + chunk)
            factors = self.integrand.factors(points[at])
            unknowns = np.column_stack([block[at] - self.centre, np.ones(len(factors))])
            found[at] = (
                values(self.linear, factors, unknowns)[:, 0]
                - sum((values(x, factors, unknowns) ** 2).sum(1) for x in self.squares) / 2
                + sum(
                    (values(a, factors, unknowns) * values(b, factors, unknowns)).sum(1)
                    for a, b in self.products
                )
            )
        return found

    def averaged(self, points: Array, weights: Array) -> Conditional:
        """The block under a weighted mean of the log density over these points."""
        stack, linear = np.zeros((0, self.size + 1)), np.zeros(self.size + 1)
        crossed = np.zeros((self.size + 1, self.size + 1))
        for at in self._chunks(len(points), 0):
            factors, share = self.integrand.factors(points[at]), weights[at]
            linear = linear + share @ self._linear(factors)[:, 0]
            crossed = crossed - 2 * sum(x.weighted(factors, share) for x in self._crossed)
            crossed = crossed + sum(x.weighted(factors, share) for x in self._grams)
            if not self.quick:
                rows = self._stacked(factors) * np.sqrt(share)[:, None, None]
                stack = np.asarray(np.linalg.qr(np.vstack([stack, *rows]), mode="r"))
        if np.any(crossed):
            gram = stack.T @ stack + (crossed + np.transpose(crossed)) / 2
            solved = _by_cholesky(gram[None], np.array([linear]))
        else:
            solved = _by_qr(stack[None], np.array([linear]))
        return Conditional(points[:1], *solved, self.centre)

    def unidentified(self, point: Array) -> list[str]:
        """The components along which the block is flat, or worse, at a point."""
        gram = self._gram(self.integrand.factors(point[None]), exactly=True)[0, :-1, :-1]
        if not self.size or not np.isfinite(gram).all():
            return []
        lengths, axes = np.linalg.eigh(_unit_diagonal(gram))
        flat = np.linalg.norm(axes[:, lengths < 1e-13 * self.size], axis=1)
        return [
            x for x, share in zip(self.integrand.block_labels, flat, strict=True) if share > 1e-3
        ]

    @cached_property
    def _factor_count(self) -> int:
        rows = [self.linear, *self.squares, *(x for pair in self.products for x in pair)]
        return sum(len(x.slots) for x in rows) + sum(len(x.left) for x in self._crossed) + 1

    def _centred(self, rows: Rows) -> Rows:
        """Subtracting once, before any scaling, keeps the digits of data far from zero."""
        matrix, columns, slots = rows
        count, width = len(columns), self.size + 1
        keys, inverse = np.unique(
            np.r_[slots * width + columns, slots * width + self.size], return_inverse=True
        )
        amounts = np.r_[np.ones(count), np.r_[self.centre, 0][columns]]
        moves = sparse.csr_array(
            (amounts, (np.tile(np.arange(count), 2), inverse)), shape=(count, len(keys))
        )
        matrix = matrix @ moves
        used = np.unique(matrix.indices)
        return Rows(matrix[:, used], keys[used] % width, keys[used] // width)

    def _gram(self, factors: Array, exactly: bool) -> Array:
        if exactly or not self.quick:
            stack = self._stacked(factors)
            gram = stack.mT @ stack
        else:
            gram = np.zeros((len(factors), self.size + 1, self.size + 1))
            for term in self._grams:
                term.add_to(gram, factors)
        if self._crossed:
            crossed = np.zeros(gram.shape)
            for term in self._crossed:
                term.add_to(crossed, factors)
            gram -= crossed + crossed.mT
        return np.asarray(gram)

    def _given(self, points: Array) -> Conditional:
        factors = self.integrand.factors(points)
        linear = self._linear(factors)[:, 0]
        crossed = any(x.is_active(factors) for x in self._crossed)
        if crossed or self.quick:
            gram = self._gram(factors, exactly=False)
            solved = _by_cholesky(gram, linear)
            doubtful = np.flatnonzero(~(solved[1] < _TRUSTED / 10) & np.isfinite(linear[:, -1]))
            for k in doubtful if crossed else []:
                self._require_bounded(gram[k, :-1, :-1], points[k])
            for k in [] if crossed else doubtful:
                lead = triangular.diagonal_lead(gram[k])
                again = _by_qr(self._stacked(factors[k, None]), linear[k, None], lead)
                for whole, part in zip(solved, again, strict=True):
                    whole[k] = part[0]
        else:
            solved = _by_qr(self._stacked(factors), linear)
        log_density, noise, root, target = solved
        noise += EPSILON * factors[:, -1]
        log_density[~(noise < _TRUSTED)] = np.nan
        log_density[np.isneginf(linear[:, -1])] = -np.inf
        log_density[np.isposinf(log_density)] = np.nan
        return Conditional(points, log_density, noise, root, target, self.centre)

    def _require_bounded(self, gram: Array, point: Array) -> None:
        if (
            self.size
            and np.isfinite(scaled := _unit_diagonal(gram)).all()
            and np.linalg.eigvalsh(scaled)[0] < -1e-4
        ):
            where = ", ".join(self.integrand.rest_labels)
            raise NoExactAnswer(
                f"the posterior is improper: its density grows without bound along "
                f"{listed(self.unidentified(point))}"
                + (f" for some values of {where}" if where else "")
            )


def _unit_diagonal(gram: Array) -> Array:
    lengths = np.sqrt(np.abs(np.diag(gram)))
    lengths[lengths == 0] = 1
    return np.asarray(gram / lengths / lengths[:, None])


def _by_qr(stack: Array, linear: Array, lead: int = 0) -> tuple[Array, Array, Array, Array]:
    size = stack.shape[-1] - 1
    lengths = np.sqrt(np.einsum("brk,brk->bk", stack, stack))
    whole = triangular.qr(stack, lead) if size else lengths[:, :, None]
    root, offset, residual = whole[:, :size, :size], whole[:, :size, size], whole[:, size, size]
    tilt = triangular.solve(root, linear[:, :size], True) if linear[:, :size].any() else 0 * offset
    misfit = residual**2 + ((2 * offset - tilt) * tilt).sum(1)
    log_density, loss = _integrated(root, lengths[:, :size], misfit, linear)
    noise = EPSILON * (loss + lengths[:, size] / (1 + np.abs(residual)))
    signs = np.sign(np.diagonal(root, axis1=1, axis2=2))
    return log_density, noise, root * signs[:, :, None], (tilt - offset) * signs


def _by_cholesky(gram: Array, linear: Array) -> tuple[Array, Array, Array, Array]:
    root = triangular.cholesky(gram[:, :-1, :-1])
    target = triangular.solve(root, linear[:, :-1] - gram[:, :-1, -1], True)
    misfit = gram[:, -1, -1] - (target**2).sum(1)
    lengths = np.sqrt(np.abs(np.diagonal(gram, axis1=1, axis2=2)))
    log_density, loss = _integrated(root, lengths[:, :-1], misfit, linear)
    return (
        log_density,
        EPSILON * (loss**2 + lengths[:, -1] ** 2 / (1 + np.abs(misfit))),
        root,
        target,
    )


def _integrated(root: Array, lengths: Array, misfit: Array, linear: Array) -> tuple[Array, Array]:
    """The Gaussian integral, and by what factor cancellation has shrunk the worst pivot."""
    pivots = np.abs(np.diagonal(root, axis1=1, axis2=2))
    log_volume = np.log(np.sqrt(2 * np.pi) / pivots).sum(1)
    return linear[:, -1] - misfit / 2 + log_volume, np.max(lengths / pivots, axis=1, initial=1)
