"""Where the minors of one rank come from: stored sums if there is room, or else the entries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import comb

import numpy as np
from scipy.special import binom

from discretemc._kernels import minors, set_sums
from discretemc._utils.arrays import Codes, Floats, Offsets, slices
from discretemc._utils.records import record
from discretemc._utils.threads import thread_count
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.core.shards import LocalShards, Shards
from discretemc.data.lines import stable_order

MAX_RANK = 32
DEFAULT_SETS = 64
MOST_STORED_SETS = 2**17
MOST_CLUSTER_PAIRS = 2**21
MOST_SETS_PER_ENTRY = 1024
_INSTANT_WORK = 2**22
_SETS_PER_SPAN = 2**21
_CELLS_PER_CALL = 2**16

# The columns of an array of totals, as in the kernel. Without details there are only two.
WEIGHT, ESTIMATE, SQUARE, SCATTER, BIAS, NOISE, MINORS = range(7)
N_TOTALS = 7


@record("rlmc.budget")
@dataclass(frozen=True)
class Budget:
    """The settings that say which minors are used."""

    seed: int
    max_sets: int | None
    n_minors: int | None
    max_iter: int
    is_centered: bool = False

    def stores(self, rank: int, n_cols: int, lengths: Offsets, is_local: bool) -> bool:
        """Whether to keep every set's sums, when ``lengths[n]`` rows have ``n`` entries."""
        n_sets = comb(n_cols, rank + 1)
        if self.n_minors or not n_sets:
            return False
        if rank > 1 and self.max_sets and comb(len(lengths) - 1, rank) > self.max_sets:
            return False
        if not is_local:
            return n_sets <= (MOST_CLUSTER_PAIRS if rank == 1 else MOST_STORED_SETS)
        sizes = np.arange(len(lengths))
        work = lengths @ binom(sizes, rank + 1)
        affordable = max(MOST_SETS_PER_ENTRY * (lengths @ sizes), _INSTANT_WORK)
        return n_sets <= MOST_STORED_SETS and bool(work <= affordable)


def places(rank: int, n_cols: int) -> Offsets:
    """Binomial coefficients, whose sum over a set's columns is its line in a table."""
    table = np.zeros((rank + 1, n_cols), np.int64)
    table[0] = np.arange(n_cols)
    for a in range(1, rank + 1):
        table[a, 1:] = np.cumsum(table[a - 1, :-1])
    return table


def add_up(lines: Rows, rank: int, has_border: bool, n_jobs: int | None) -> Floats:
    """The sums of every set. The spans depend on the data alone, so threads change no bit."""
    n_threads, where = thread_count(n_jobs), places(rank, lines.n_cols)
    longest = max(len(lines.lengths) - 1, rank + 1)
    members = set_sums.subsets(longest, rank + 1)
    work = np.cumsum(np.append(0, binom(np.arange(longest + 1), rank + 1).take(lines.counts)))
    span = max(_SETS_PER_SPAN, 16 * comb(lines.n_cols, rank + 1))
    cuts = np.append(np.searchsorted(work, np.arange(0, work[-1] + 0.5, span)), len(lines))
    parts = (
        part
        for first in range(0, len(cuts) - 1, n_threads)
        for part in set_sums.accumulate(
            *lines.arrays, cuts[first : first + n_threads + 1], where, members, has_border
        )
    )
    return reduce(np.add, parts)


def rescaled(table: Floats, rank: int, has_border: bool, factors: Floats) -> Floats:
    """The sums if each column were multiplied by its factor. There may be more columns now."""
    of_members = factors[set_sums.subsets(len(factors), rank + 1)]
    of_members = np.hstack([np.ones((len(of_members), int(has_border))), of_members])
    first, second = np.tril_indices(of_members.shape[1])
    grown = np.zeros((len(of_members), table.shape[1]))
    grown[: len(table)] = table
    grown[:, 1 : 1 + len(first)] *= of_members[:, first] * of_members[:, second]
    return grown


def _in_batches(
    compute: Callable[[Cells], Floats], cells: Cells, keys: Codes, n_keys: int
) -> Floats:
    """Bounded calls, so that Ctrl-C is heard, on the cells in order of their keys."""
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys, n_keys)
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        return _in_batches(compute, cells[order], keys.take(order), n_keys).take(position, axis=0)
    if len(cells) <= _CELLS_PER_CALL:
        return compute(cells)
    return np.concatenate([compute(cells[part]) for part in slices(len(cells), _CELLS_PER_CALL)])


@dataclass(frozen=True, eq=False)
class StoredSums:
    """With a border, every minor has a column of ones as well: each regression has an intercept."""

    rank: int
    has_border: bool
    n_cols: int
    table: Floats

    def __reduce__(self) -> tuple[type, tuple[int, bool, int, Floats]]:
        """Workers need no cached arrays."""
        return StoredSums, (self.rank, self.has_border, self.n_cols, self.table)

    @cached_property
    def _places(self) -> Offsets:
        return places(self.rank, self.n_cols)

    @cached_property
    def _coefficients(self) -> Floats:
        return set_sums.coefficients(self.table, self._places, self.has_border)

    @cached_property
    def _members(self) -> Codes:
        return set_sums.subsets(self.n_cols, self.rank)

    def totals(self, queries: Rows, cells: Cells, detailed: bool, n_threads: int) -> Floats:
        def examine(batch: Cells) -> Floats:
            return minors.from_table(
                self.table, self._places, self.has_border, queries, batch, n_threads
            )

        def estimate(batch: Cells) -> Floats:
            solved = self._coefficients, self._places, self._members, self.has_border
            return set_sums.estimate(*solved, *queries.arrays, batch.rows, batch.cols, n_threads)

        is_gap = np.isnan(cells.own)
        if detailed or not is_gap.any():
            totals = _in_batches(examine, cells, cells.cols, self.n_cols)
            return totals if detailed else totals[:, :2]
        totals = _in_batches(estimate, cells, cells.rows, len(queries))
        if not is_gap.all():
            own = np.flatnonzero(~is_gap)
            totals[own] = self.totals(queries, cells[own], False, n_threads)
        return totals


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Computes the sums of just those sets that the cells in hand use."""

    rank: int
    lines: Rows
    seed: int
    max_sets: int
    n_minors: int
    is_centered: bool

    @classmethod
    def of(cls, rank: int, lines: Rows, budget: Budget) -> LocalSearch:
        return cls(
            rank,
            lines,
            budget.seed,
            budget.max_sets or DEFAULT_SETS,
            budget.n_minors or 0,
            budget.is_centered,
        )

    @property
    def has_border(self) -> bool:
        return self.is_centered and not self._is_wide

    @property
    def _is_wide(self) -> bool:
        """A minor is the same on its side, so a wide table is searched for sets of rows."""
        advantage = 1 if self.rank == 1 else 4
        return self.lines.n_pairs > advantage * self.lines.transposed.n_pairs

    def totals(self, queries: Rows, cells: Cells, detailed: bool, n_threads: int) -> Floats:
        if self._is_wide:
            lines, targets, skip_target = self.lines.transposed, queries, queries is self.lines
            # A new row's entry in the cell itself is now among the rows of the sums.
            queries, cells = lines, queries.cells(cells.rows, cells.cols).transposed
        else:
            lines, targets, skip_target = self.lines, self.lines.transposed, True
        return _in_batches(
            lambda batch: minors.from_lines(
                lines, targets, queries, batch, self, skip_target, detailed, n_threads
            ),
            cells,
            cells.cols,
            len(targets),
        )


Source = StoredSums | LocalSearch


def _lengths(lines: Rows) -> Offsets:
    return lines.lengths


def row_lengths(shards: Shards[Rows]) -> Offsets:
    """How many rows have 0, 1, 2... entries."""
    parts = shards.map(_lengths)
    longest = max(map(len, parts))
    return reduce(np.add, [np.append(p, np.zeros(longest - len(p), np.int64)) for p in parts])


def gather(
    shards: Shards[Rows], rank: int, n_cols: int, budget: Budget, n_jobs: int | None
) -> Source | None:
    """The minors of one rank in these rows; None if a cluster cannot store their sums."""
    is_local = isinstance(shards, LocalShards)
    if budget.stores(rank, n_cols, row_lengths(shards), is_local):
        table = reduce(np.add, shards.map(add_up, rank, budget.is_centered, n_jobs))
        return StoredSums(rank, budget.is_centered, n_cols, table)
    return LocalSearch.of(rank, shards.held, budget) if isinstance(shards, LocalShards) else None
