"""Which cells the pattern of observed cells determines, in a given rank."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from discretemc._kernels import peeling, tangent
from discretemc._utils.arrays import Bools, Codes, slices
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_integer
from discretemc._utils.threads import thread_count
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import as_observations

Residues = NDArray[np.uint64]

MOST_OPERATIONS = 3 * 10**10
_BATCH = 64  # trials in one call of a kernel
_SAMPLE = 4  # equations in a round, for each unknown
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

    Raises
    ------
    ValueError
        At once, if the pattern is so large and sparse that it needs over 3e10 operations.

    References
    ----------
    Kiraly, Theran and Tomioka (2015). The algebraic combinatorial approach for low-rank matrix
    completion. Journal of Machine Learning Research 16.

    Examples
    --------
    >>> import numpy as np
    >>> table = np.array([[1, 2, np.nan], [2, np.nan, np.nan], [np.nan, np.nan, 5]])
    >>> completable(table, rank=1)
    array([[ True,  True, False],
           [ True,  True, False],
           [False, False,  True]])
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
    for part in slices(len(flat), _CELLS_AT_ONCE):
        gaps = part.start + np.flatnonzero(~flat[part])
        flat[gaps] = determines((gaps // n_cols).astype(np.int32), (gaps % n_cols).astype(np.int32))
    return table


def _closure_test(pattern: Any, rank: int, n_threads: int) -> Callable[[Codes, Codes], Bools]:
    """A function that says which gaps are in the closure."""
    if not pattern.nnz or rank >= min(pattern.shape):
        return lambda rows, cols: np.zeros(len(rows), bool)
    return _Motion.of(pattern, rank, n_threads).spares


def _random(rng: np.random.Generator, *shape: int) -> Residues:
    return rng.integers(tangent.PRIME, size=shape, dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class _Motion:
    """Random factors, and a random change of them that moves no observed cell to first order.

    The closure is the cells that it does not move either (Kiraly, Theran and Tomioka, 2015).
    Each array has the rows and then the columns, as the nodes of one graph.
    """

    factors: Residues
    motion: Residues
    component: Codes
    n_rows: int

    @classmethod
    def of(cls, pattern: Any, rank: int, n_threads: int) -> _Motion:
        n_rows, n_nodes = pattern.shape[0], sum(pattern.shape)
        require_memory(8 * rank * (rank + 4) * n_nodes, f"the closure in rank {rank}")
        graph = sparse.block_array([[None, pattern], [pattern.T, None]], format="csr")
        component = connected_components(graph, connection="strong")[1].astype(np.int32)
        is_core, tied, followers = _order_nodes(graph, n_rows, component, rank)
        nodes = np.concatenate([tied, followers])
        anchors, spare_cells = _choose_anchors(graph, is_core, nodes, rank)
        n_free = int(np.count_nonzero(anchors[: len(tied)] < 0))
        _check_work(len(nodes), len(tied), min(n_free, spare_cells.shape[1]), rank)

        rng = np.random.default_rng(0)
        # A missing anchor is stood in for by a random vector, along which the node is free.
        factors, inverses = _random(rng, n_nodes, rank), _random(rng, len(nodes), rank, rank)
        inverses[anchors >= 0] = factors[anchors[anchors >= 0]]
        tangent.invert_each(inverses, n_threads)
        first = slice(len(tied))
        free = _random(rng, int(np.count_nonzero(anchors < 0)))
        free[:n_free] = _free_values(
            (factors, tied, anchors[first], inverses[first]), spare_cells, rng, n_threads
        )
        # The nodes left out keep a random motion, which like their true one moves all their gaps.
        motion = _random(rng, n_nodes, rank)
        # A core can only move as a whole, which changes no cell, so it may be held still.
        motion[is_core] = 0
        tangent.follow(factors, nodes, anchors, inverses, free, motion)
        return cls(factors, motion, component, n_rows)

    def spares(self, rows: Codes, cols: Codes) -> Bools:
        cols = cols + self.n_rows
        is_still = tangent.cell_changes(self.factors, self.motion, rows, cols) == 0
        return is_still & (self.component[rows] == self.component[cols])


def _order_nodes(
    graph: Any, n_rows: int, component: Codes, rank: int
) -> tuple[Bools, Codes, Codes]:
    """The rigid cores, then the nodes that constrain each other, then those that only follow.

    A node with at most ``rank`` links can follow whatever its neighbours do. One with fewer is
    still free after that, so none of its gaps is determined, and it is left out.
    """
    offsets, links = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    degrees = np.diff(offsets).astype(np.int32)
    rows, cols = np.split(np.arange(len(degrees), dtype=np.int32), [n_rows])
    seeds = min(cols, rows, key=len)
    seeds = seeds[np.argsort(-degrees[seeds], kind="stable")]
    is_core = peeling.rigid_cores(offsets, links, component, seeds, rank)
    is_open = ~is_core
    peeling.peel(offsets, links, degrees, is_open, rank - 1)
    followers = peeling.peel(offsets, links, degrees, is_open, rank)[::-1]
    tied = peeling.most_linked_first(offsets, links, degrees, is_core, is_open, rank)
    return is_core, tied, followers


def _choose_anchors(graph: Any, is_core: Bools, nodes: Codes, rank: int) -> tuple[Codes, Codes]:
    """For each node, ``rank`` earlier ones that fix its motion, with -1 for any that it lacks.

    Also the two ends of each spare cell: a link to an earlier node that is no anchor.
    """
    position = np.where(is_core, -1, len(nodes))
    position[nodes] = np.arange(len(nodes))
    later, others = graph[nodes].tocoo().coords
    is_earlier = position[others] < later
    later, earlier = later[is_earlier], others[is_earlier]
    slot = np.arange(len(later)) - np.searchsorted(later, later)
    is_anchor = slot < rank
    anchors = np.full((len(nodes), rank), -1, np.int32)
    anchors[later[is_anchor], slot[is_anchor]] = earlier[is_anchor]
    return anchors, np.array([nodes[later[~is_anchor]], earlier[~is_anchor]], np.int32)


def _check_work(n_nodes: int, n_tied: int, n_unknowns: int, rank: int) -> None:
    n = int(n_unknowns)
    n_operations = 3 * n_nodes * rank**3 + 2 * n * n_tied * rank * (rank + 5) + n**3 // 3
    if n_operations > MOST_OPERATIONS:
        raise ValueError(
            f"this pattern is too large and too sparse for its closure in rank {rank}: it would "
            f"take {n_operations:.1e} operations, and the limit is {MOST_OPERATIONS:.0e}"
        )


def _free_values(
    system: tuple[Residues, Codes, Codes, Residues],
    spare_cells: Codes,
    rng: np.random.Generator,
    n_threads: int,
) -> Residues:
    """Random values for the missing anchors, such that no spare cell changes.

    They are sought as a combination of random trials, one more than there can be independent
    equations. Most spare cells add nothing, so each round takes a sample of those that still move.
    """
    factors, _, anchors, _ = system
    n_free = int(np.count_nonzero(anchors < 0))
    n_trials = min(n_free, spare_cells.shape[1]) + 1
    batches = slices(n_trials, _BATCH)
    if not n_free:
        return np.empty(0, np.uint64)

    def trials(batch: slice) -> Residues:
        """The same at every call, so that they need not all be kept."""
        return _random(np.random.default_rng([1, batch.start]), batch.stop - batch.start, n_free)

    equations, motion = _Equations(n_trials, rng), np.zeros_like(factors)
    while True:
        weights, free = equations.solution(), np.zeros(n_free, np.uint64)
        for batch in batches:
            tangent.add_combination(free, weights[batch], trials(batch))
        tangent.follow(*system, free, motion)
        moved = np.flatnonzero(tangent.cell_changes(factors, motion, *spare_cells))
        if not len(moved):
            return free
        rows, cols = spare_cells.take(rng.permutation(moved)[: _SAMPLE * n_trials], axis=1)
        changes = np.empty((len(rows), n_trials), np.uint64)
        for batch in batches:
            part = tangent.trial_changes(*system, trials(batch), rows, cols, n_threads)
            changes[:, batch] = part.T
        equations.add(changes)


class _Equations:
    """Homogeneous linear equations modulo the prime, kept in echelon form."""

    def __init__(self, n_unknowns: int, rng: np.random.Generator) -> None:
        self._echelon = np.zeros((n_unknowns, n_unknowns), np.uint64)
        self._n_pivots, self._rng = 0, rng

    def solution(self) -> Residues:
        """One at random."""
        unknowns = _random(self._rng, len(self._echelon))
        tangent.back_substitute(self._echelon, self._n_pivots, unknowns)
        return unknowns

    def add(self, equations: Residues) -> None:
        solution = self.solution()
        for equation in equations:
            if not tangent.inner(equation, solution):
                continue  # a random solution satisfies only what is implied already
            if tangent.eliminate(self._echelon, self._n_pivots, equation):
                self._n_pivots += 1
            else:
                solution = self.solution()
