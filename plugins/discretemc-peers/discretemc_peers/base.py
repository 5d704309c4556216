"""What the adapters share."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import joblib
import numpy as np
from scipy import sparse

import discretemc as dmc

CELLS_AT_ONCE = 2**13


class Peer(dmc.BaseCompleter):
    """Another library's model. Only arrays are kept of it, so it can be saved like any other.

    Attributes
    ----------
    peer_seconds_ : float
        The time of the peer's own fit, without the conversion of its input and output.
    """

    @contextmanager
    def timing(self) -> Iterator[None]:
        started = perf_counter()
        yield
        self.peer_seconds_ = perf_counter() - started


class FactorPeer(Peer):
    """A peer whose estimates are ``left_ @ right_.T``."""

    def keep(
        self,
        left: np.ndarray,
        right: np.ndarray,
        row_offsets: np.ndarray | float = 0.0,
        col_offsets: np.ndarray | float = 0.0,
    ) -> None:
        self.left_, self.right_ = with_offsets(left, right, row_offsets, col_offsets)

    def estimate_codes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return products(self.left_, self.right_, rows, cols)


class TablePeer(Peer):
    """A peer that fills a whole table, nominal columns included."""

    takes_nominal = True

    def fill(self, table: np.ndarray, gaps: np.ndarray, is_nominal: np.ndarray) -> np.ndarray:
        """Better values for the gaps, which hold their column's mean or commonest category."""
        raise NotImplementedError

    def fit_codes(self, observations: dmc.Observations) -> None:
        table, scales = observations.to_array(), observations.scales
        gaps, is_nominal = np.isnan(table), scales.is_nominal[scales.of_column]
        used = np.flatnonzero(~gaps.all(axis=0))
        for col in used:
            seen = table[~gaps[:, col], col]
            start = np.bincount(seen.astype(int)).argmax() if is_nominal[col] else seen.mean()
            table[gaps[:, col], col] = start
        with self.timing():
            if len(used) > 1 and gaps[:, used].any():
                table[:, used] = self.fill(table[:, used], gaps[:, used], is_nominal[used])
        self.filled_ = np.nan_to_num(table)

    def estimate_codes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return self.filled_[rows, cols]


def with_offsets(
    left: np.ndarray,
    right: np.ndarray,
    row_offsets: np.ndarray | float,
    col_offsets: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Factors two columns wider, whose product includes the offsets."""
    row_ones, col_ones = np.ones(len(left)), np.ones(len(right))
    return (
        np.column_stack([left, row_offsets * row_ones, row_ones]),
        np.column_stack([right, col_ones, col_offsets * col_ones]),
    )


def products(left: np.ndarray, right: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Those cells of ``left @ right.T``."""
    cells = np.empty(len(rows))
    for start in range(0, len(rows), CELLS_AT_ONCE):
        part = slice(start, start + CELLS_AT_ONCE)
        cells[part] = np.einsum("ek,ek->e", left[rows[part]], right[cols[part]])
    return cells


def as_sparse(observations: dmc.Observations, values: np.ndarray) -> sparse.coo_matrix:
    """Those values at the observed cells, in arrays that a peer may write to."""
    cells = observations.row_codes, observations.col_codes
    return sparse.coo_matrix((values, cells), observations.shape, copy=True)


def seed(random_state: int | np.random.Generator | None) -> int:
    return int(np.random.default_rng(random_state).integers(1, 2**31))


def threads(n_jobs: int | None) -> int:
    return joblib.effective_n_jobs(-1 if n_jobs is None else n_jobs)
