"""The repeat loop of the paper's Algorithm 1, in which filled cells open minors for others."""

import numpy as np

from discretemc._utils.arrays import Floats, Offsets
from discretemc._utils.threads import thread_count
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.completers.rlmc.sources import ESTIMATE, WEIGHT, Budget, Source, gather, row_lengths
from discretemc.core.shards import Shards
from discretemc.data.holdout import hash_uniform

MOST_CELLS = 2**18
_EVERY_ROW_CELLS = 2**15
_ROWS_PER_COLUMN = 128


def _sample(lines: Rows, chances: Floats, seed: int, rank: int) -> Rows:
    """The rows that are drawn for any of their columns, and have enough entries to grow."""
    rows = lines.owners
    chosen = np.unique(rows[hash_uniform(seed, lines.codes)[rows] < chances[lines.others]])
    return lines.take(chosen[lines.counts[chosen] >= rank])


def _n_entries(lines: Rows) -> int:
    return len(lines.values)


def _filled(lines: Rows, sources: list[Source], n_jobs: int | None) -> Rows:
    """The same rows with every gap that a minor reaches filled, from the first source that can."""
    table = np.full((len(lines), lines.n_cols), np.nan)
    table[lines.owners, lines.others] = lines.values
    for source in sources:
        rows, cols = (codes.astype(np.int32) for codes in np.nonzero(np.isnan(table)))
        totals = source.totals(lines, Cells.gaps(rows, cols), False, thread_count(n_jobs))
        with np.errstate(all="ignore"):
            table[rows, cols] = totals[:, ESTIMATE] / totals[:, WEIGHT]
        table[np.isinf(table)] = np.nan
    rows, cols = (codes.astype(np.int32) for codes in np.nonzero(~np.isnan(table)))
    return Rows.of_entries(rows, cols, table[rows, cols], lines.codes, lines.n_cols)


def repeat(
    shards: Shards[Rows], direct: Source, col_counts: Offsets, budget: Budget, n_jobs: int | None
) -> Source | None:
    """The minors of the table once it is filled as far as it can be; None if that opens none.

    A tall table is represented by a sample of its rows, in which every column is well seen.
    """
    n_cols, n_rows = len(col_counts), row_lengths(shards)[1:].sum()
    chances = _ROWS_PER_COLUMN / np.maximum(col_counts, 1)
    if n_rows * n_cols <= _EVERY_ROW_CELLS:
        chances[:] = 1
    shards = shards.prepare(_sample, chances, budget.seed, direct.rank)
    if sum(shards.map(len)) * n_cols > MOST_CELLS:
        return None
    opened, n_known = None, sum(shards.map(_n_entries))
    for _ in range(budget.max_iter - 1):
        shards = shards.prepare(_filled, [direct, opened] if opened else [direct], n_jobs)
        n_before, n_known = n_known, sum(shards.map(_n_entries))
        if n_known == n_before:
            break
        opened = gather(shards, direct.rank, n_cols, budget, n_jobs)
    return opened
