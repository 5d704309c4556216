"""Which cells the pattern of observed cells determines, in a given rank."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from discretemc._kernels import tangent
from discretemc._utils.arrays import Bools, Codes
from discretemc._utils.params import check_integer
from discretemc._utils.runtime import require_memory, thread_count
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import as_observations

Residues = NDArray[np.uint64]

MOST_OPERATIONS = 10**11
_CELLS_AT_ONCE = 2**20


def completable(
    observations: Any, rows: Any = None, cols: Any = None, *, rank: int, n_jobs: int | None = None
) -> Bools:
    """Whether each cell is in the completable closure of the observed cells.

    A cell is in the closure when a generic matrix of that rank, known in the observed cells, can
    take only finitely many values there. That depends on which cells are observed, not on their
    values. It is weaker than having one value only, and than being reached by a minor.

    Parameters
    ----------
    observations : Observations or table
    rows, cols : array-like, optional
        The labels of the cells to ask about. By default, the whole table.
    rank : int
    n_jobs : int, optional
        Threads; by default all cores.

    Returns
    -------
    array of bool
        One for each cell; for the whole table, a matrix in the order of ``row_labels`` and
        ``col_labels``. Observed cells are True, and cells with an unknown label False.
    """
    seen = as_observations(observations)
    rank, n_threads = check_integer("rank", rank), thread_count(n_jobs)
    n_rows, n_cols = seen.shape
    if (rows is None) != (cols is None):
        raise ValueError("give both rows and cols, or neither for the whole table")
    if rows is None:
        require_memory(n_rows * n_cols, f"the closure of a {n_rows:,} x {n_cols:,} table")
    else:
        row_codes, col_codes = seen.encode(rows, cols)
    pattern = sparse.csr_array(
        (np.ones(len(seen), bool), (seen.row_codes, seen.col_codes)), shape=seen.shape
    )
    determines = _closure_test(pattern, rank, n_threads)

    if rows is not None:
        answers = (row_codes != UNKNOWN) & (col_codes != UNKNOWN)
        if answers.any():
            known = row_codes[answers], col_codes[answers]
            answers[answers] = pattern[known] | determines(*known)
        return answers
    table = pattern.toarray(order="C")
    flat = table.reshape(-1)
    for start in range(0, len(flat), _CELLS_AT_ONCE):
        gaps = start + np.flatnonzero(~flat[start : start + _CELLS_AT_ONCE])
        flat[gaps] = determines((gaps // n_cols).astype(np.int32), (gaps % n_cols).astype(np.int32))
    return table


def _closure_test(pattern: Any, rank: int, n_threads: int) -> Callable[[Codes, Codes], Bools]:
    """A function that says which gaps are in the closure."""
    if not pattern.nnz or rank >= min(pattern.shape):
        return lambda rows, cols: np.zeros(len(rows), bool)
    if pattern.shape[0] < pattern.shape[1]:  # the work grows with the number of columns
        transposed = _Motion.of(pattern.T.tocsr(), rank, n_threads)
        return lambda rows, cols: transposed.spares(cols, rows)
    return _Motion.of(pattern, rank, n_threads).spares


@dataclass(frozen=True, eq=False)
class _Motion:
    """Random factors, and a random change of them that moves no observed cell to first order.

    The closure is the cells that it does not move either (Kiraly, Theran and Tomioka, 2015).
    """

    u: Residues
    du: Residues
    v: Residues
    dv: Residues
    row_component: Codes
    col_component: Codes

    @classmethod
    def of(cls, pattern: Any, rank: int, n_threads: int) -> "_Motion":
        n_rows, n_cols = pattern.shape
        require_memory(8 * rank * (rank + 4) * (n_rows + n_cols), f"the closure in rank {rank}")
        component, is_core = _cores(pattern, rank)
        is_core_row, is_core_col = is_core[:n_rows], is_core[n_rows:]
        rng = np.random.default_rng(0)
        u, v, dv = (
            rng.integers(tangent.PRIME, size=(n, rank), dtype=np.uint64)
            for n in (n_rows, n_cols, n_cols)
        )
        # A core can only move as a whole, which changes no cell, so it may be held still.
        dv[is_core_col] = 0
        # A row with fewer entries than the rank can follow any dV, and still move all its gaps.
        du = rng.integers(tangent.PRIME, size=u.shape, dtype=np.uint64)
        is_bound = np.diff(pattern.indptr) >= rank
        du[is_bound] = 0
        is_tied = is_bound & (pattern @ ~is_core_col)
        if is_tied.any():
            du[is_tied], dv = _settle(
                pattern[is_tied], u[is_tied], v, dv, is_core_row[is_tied], is_core_col, n_threads
            )
        return cls(u, du, v, dv, component[:n_rows], component[n_rows:])

    def spares(self, rows: Codes, cols: Codes) -> Bools:
        is_still = tangent.is_still(self.u, self.du, self.v, self.dv, rows, cols)
        return is_still & (self.row_component[rows] == self.col_component[cols])


def _cores(pattern: Any, rank: int) -> tuple[Codes, Bools]:
    """For the rows and then the columns: their connected component, and whether in its core."""
    graph = sparse.block_array([[None, pattern], [pattern.T, None]], format="csr")
    component = connected_components(graph, connection="strong")[1].astype(np.int32)
    n_rows, offsets = pattern.shape[0], graph.indptr.astype(np.int64)
    seeds = (n_rows + np.argsort(-np.diff(offsets[n_rows:]), kind="stable")).astype(np.int32)
    links = graph.indices.astype(np.int32, copy=False)
    return component, tangent.rigid_cores(offsets, links, component, seeds, rank)


def _settle(
    pattern: Any,
    u: Residues,
    v: Residues,
    dv: Residues,
    is_core_row: Bools,
    is_core_col: Bools,
    n_threads: int,
) -> tuple[Residues, Residues]:
    """Project ``dv`` on the changes that the rows can cancel, and give the ``du`` that does.

    This is conjugate gradients, which in exact arithmetic ends after at most one step an unknown.
    """
    rank = v.shape[1]
    is_needed = ~(is_core_row.repeat(np.diff(pattern.indptr)) & is_core_col[pattern.indices])
    offsets = np.append(0, np.cumsum(is_needed))[pattern.indptr]
    used, renumbered = np.unique(pattern.indices[is_needed], return_inverse=True)
    cols, v, is_held, change = renumbered.astype(np.int32), v[used], is_core_col[used], dv[used]
    n_constraints = len(cols) - rank * np.count_nonzero(~is_core_row)
    n_steps = min(rank * np.count_nonzero(~is_held), n_constraints)
    if (n_operations := 5 * int(n_steps) * rank * len(cols)) > MOST_OPERATIONS:
        raise ValueError(
            f"this pattern is too large and too sparse for its closure in rank {rank}: it would "
            f"take {n_operations:.0e} operations, and the limit is {MOST_OPERATIONS:.0e}"
        )
    inverses = tangent.inverse_grams(offsets, cols, v, n_threads)
    inverses[is_core_row] = 0

    def respond(change: Residues) -> tuple[Residues, Residues]:
        du, strain = tangent.respond(offsets, cols, u, v, inverses, change, n_threads)
        strain[is_held] = 0
        return du, strain

    def ratio(above: int, below: int) -> int:
        return above * pow(below, -1, tangent.PRIME) % tangent.PRIME

    direction = residual = respond(change)[1]
    size = tangent.inner(residual, residual)
    while size:
        strain = respond(direction)[1]
        step = ratio(-size, tangent.inner(direction, strain))
        change, residual = (
            tangent.plus(change, step, direction),
            tangent.plus(residual, step, strain),
        )
        previous, size = size, tangent.inner(residual, residual)
        direction = tangent.plus(residual, ratio(size, previous), direction)
    dv = dv.copy()
    dv[used] = change
    return respond(change)[0], dv
