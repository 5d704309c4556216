"""Sparse plus low rank, and its leading singular vectors.

Long arrays are float32. Whatever is squared and then factorised is float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from discretemc import _kernels
from discretemc._utils.arrays import Floats, Offsets, Reals, Singles
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations

LANES = 8
# A singular value this far below the largest is rounding error.
_NEGLIGIBLE = 2e-6


def padded_width(rank: int) -> int:
    return -(-rank // LANES) * LANES


def padded(factors: Singles) -> Singles:
    """The factors with zero columns added, as the vector kernels need them."""
    n_lines, rank = factors.shape
    if rank % LANES == 0:
        return np.ascontiguousarray(factors)
    wide = np.zeros((n_lines, padded_width(rank)), np.float32)
    wide[:, :rank] = factors
    return wide


def gram(factors: Singles) -> Floats:
    precise = factors.astype(np.float64)
    return precise.T @ precise


def inner(a: Reals, b: Reals) -> float:
    return float(np.vdot(a, b))


def whitener(squares: Floats) -> Singles:
    """The triangular matrix that makes factors with this Gram matrix orthonormal.

    Directions that the factors do not span come out short, not infinite.
    """
    lengths = np.diag(squares)
    jitter = 1e-9 * lengths + _NEGLIGIBLE**2 * 1e-2 * lengths.max() + 1e-30
    upper = lapack.dpotrf(squares + np.diag(jitter))[0]
    return lapack.dtrtri(upper)[0].astype(np.float32)


def orthonormal(factors: Singles) -> Singles:
    return factors @ whitener(gram(factors))


@dataclass(frozen=True, eq=False)
class SparseLines(Lines):
    """Entries grouped by row or by column. Values always come in the order of the rows."""

    order: Offsets | None
    n_threads: int

    def _own(self, values: Singles) -> Singles:
        return values if self.order is None else values.take(self.order)

    def multiply(self, values: Singles, dense: Singles) -> Singles:
        """The sparse matrix with these lines as its rows, times ``dense``."""
        product = _kernels.sparse.multiply(
            self.offsets, self.others, self._own(values), padded(dense), self.n_threads
        )
        return product[:, : dense.shape[1]]

    def solve(self, values: Singles, dense: Singles, ridge: Floats) -> Singles:
        """Each line's ridge regression of its values on the matching rows of ``dense``."""
        weights = _kernels.sparse.solve(
            self.offsets, self.others, self._own(values), padded(dense), ridge, self.n_threads
        )
        return weights[:, : dense.shape[1]]


class Pattern:
    """The observed cells, sorted by row."""

    def __init__(self, observations: Observations, n_threads: int) -> None:
        self.shape, self.n_threads = observations.shape, n_threads
        offsets, self.order = observations.by_row()
        self.rows = observations.row_codes.take(self.order)
        self.cols = observations.col_codes.take(self.order)
        self.col_counts = observations.col_counts
        self.by_row = SparseLines(offsets, self.cols, None, n_threads)
        self.density = len(observations) / (self.shape[0] * self.shape[1])

    @cached_property
    def by_col(self) -> SparseLines:
        offsets, order = _kernels.indexing.group(self.cols, self.shape[1])
        return SparseLines(offsets, self.rows.take(order), order.astype(np.int64), self.n_threads)

    def sample(self, left: Singles, right: Singles) -> Floats:
        """``left @ right.T`` at the observed cells."""
        return _kernels.products.sample(
            padded(left), padded(right), self.rows, self.cols, self.n_threads
        )


@dataclass(frozen=True, eq=False)
class SparsePlusLowRank:
    """``values`` at the observed cells, plus ``weight * left @ right.T`` for each term."""

    pattern: Pattern
    values: Singles
    terms: tuple[tuple[float, Singles, Singles], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pattern.shape

    def matmat(self, dense: Singles) -> Singles:
        product = self.pattern.by_row.multiply(self.values, dense)
        for weight, left, right in self.terms:
            product += left @ (weight * (right.T @ dense))
        return product

    def rmatmat(self, dense: Singles) -> Singles:
        product = self.pattern.by_col.multiply(self.values, dense)
        for weight, left, right in self.terms:
            product += right @ (weight * (left.T @ dense))
        return product


@dataclass(frozen=True, eq=False)
class Dense:
    cells: Singles

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def matmat(self, dense: Singles) -> Singles:
        return self.cells @ dense

    def rmatmat(self, dense: Singles) -> Singles:
        return (dense.T @ self.cells).T


class PartialSVD:
    """Subspace iteration that starts where it last ended, so that one step follows a slow change.

    It keeps some spare directions, in which it finds the singular values that are about to count.
    """

    def __init__(self, start: Singles, most: int, rng: np.random.Generator) -> None:
        self.basis, self.most, self.rng = start, most, rng
        self.rank = start.shape[1]

    @classmethod
    def cold(cls, pattern: Pattern, rank: int, rng: np.random.Generator) -> PartialSVD:
        """One that seeks all ``rank`` directions at once, from a random start."""
        svd = cls(np.empty((pattern.shape[1], 0), np.float32), rank, rng)
        svd.rank = rank
        return svd

    def _filled_basis(self, short_side: int) -> Singles:
        wanted = min(self.rank + 2 + self.rank // 8, self.most + (self.most < 30) * 2)
        width = min(padded_width(wanted), short_side)
        n_lines, n_known = self.basis.shape
        if n_known >= width:
            return self.basis[:, :width]
        fresh = self.rng.standard_normal((n_lines, width - n_known), np.float32)
        return orthonormal(np.hstack([self.basis, fresh]))

    def __call__(
        self,
        matrix: SparsePlusLowRank | Dense,
        shrink: Callable[[Floats], Floats] = np.positive,
        n_steps: int = 1,
    ) -> tuple[Singles, Singles, Floats]:
        """``left, right, values`` of the approximation whose singular values are ``shrink``'s.

        ``right`` is orthonormal, and ``left`` carries the values. Those not above zero are dropped.
        """
        for _ in range(n_steps):
            left = orthonormal(matrix.matmat(self._filled_basis(min(matrix.shape))))
            right = matrix.rmatmat(left)
            squares, turn = np.linalg.eigh(gram(right))
            real = np.flatnonzero(squares > max(_NEGLIGIBLE**2 * squares[-1], 1e-24))[::-1]
            values, turn = np.sqrt(squares[real]), turn[:, real]
            self.basis = right @ (turn / values).astype(np.float32)
            values = shrink(values)[: self.most]
            self.rank = np.count_nonzero(values > 0)
        values = values[: self.rank]
        left = left @ (turn[:, : self.rank] * values).astype(np.float32)
        return left, self.basis[:, : self.rank], values


def leading(
    pattern: Pattern, values: Singles, rank: int, rng: np.random.Generator
) -> tuple[Singles, Singles, Floats]:
    """The leading singular triplets of a sparse matrix, roughly, from a random start."""
    return PartialSVD.cold(pattern, rank, rng)(SparsePlusLowRank(pattern, values), n_steps=4)


def soft_threshold(threshold: float) -> Callable[[Floats], Floats]:
    return lambda values: values - threshold
