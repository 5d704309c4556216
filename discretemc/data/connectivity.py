"""Which columns the entries never show together, so that the data cannot say how they relate."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, slices
from discretemc._utils.records import record
from discretemc._utils.threads import single_threaded_blas
from discretemc._utils.warning import warn_at_caller
from discretemc.data.labels import plain
from discretemc.data.observations import Observations
from discretemc.data.units import group_moments

_FEWEST_ROWS = 10  # a smaller group is an island, such as sparse ratings always have
_LEAST_SHARE = 0.05  # of the entries, for a group; of the rows, for a well-filled column
_TABLE_SHARE = 0.9  # of a table's entries lie in well-filled columns
_MOST_TABLE_COLUMNS = 2000
_FEWEST_IN_COMMON, _ENOUGH_IN_COMMON = 20, 100  # rows, to estimate a strong correlation, or any
_SIGNIFICANCE = 0.05
_RARER_THAN_CHANCE = 10
_CELLS_AT_ONCE, _ENTRIES_AT_ONCE = 2**22, 2**17
_MOST_NAMED = 4


class UnconnectedColumnsWarning(UserWarning):
    """Some columns are never, or hardly ever, observed in the same row."""


@record("column_blocks")
@dataclass(frozen=True, eq=False)
class ColumnBlocks:
    """The columns in blocks, and for each pair of blocks whether they are seen apart.

    Block 0 is apart from no other. The last item of ``of_column`` is for unknown columns.
    """

    of_column: Codes
    is_apart: Bools

    def describe(self, labels: pd.Index) -> str:
        """A message that names the columns which are apart."""
        pairs = np.argwhere(np.triu(self.is_apart))
        clauses = [
            f"{self._name(first, labels)} with {self._name(second, labels)}"
            for first, second in pairs[:_MOST_NAMED].tolist()
        ]
        if len(pairs) > _MOST_NAMED:
            clauses.append(f"and {len(pairs) - _MOST_NAMED:,} more such pairs")
        return (
            f"the data do not connect the columns {'; '.join(clauses)}. They are never, or hardly "
            "ever, observed in the same row, so the fills cannot show how they are related"
        )

    def _name(self, block: int, labels: pd.Index) -> str:
        members = labels[self.of_column[:-1] == block]
        names = [repr(plain(label)) for label in members[: 2 * _MOST_NAMED]]
        if len(members) > len(names):
            names.append(f"and {len(members) - len(names):,} more")
        return f"[{', '.join(names)}]"


def unconnected_blocks(observations: Observations) -> ColumnBlocks | None:
    """The blocks of columns that the entries leave apart; None if there are none.

    In a table, two columns are apart if few rows have both, and far fewer than chance would give,
    even when a third column is seen with each, unless those rows show a clear relation. In a sparse
    matrix that is true of most pairs, so there it takes two large groups that no chain of entries
    joins.
    """
    if not len(observations):
        return None
    counts, n_rows = observations.col_counts, np.count_nonzero(observations.row_counts)
    filled = np.flatnonzero(counts >= max(_LEAST_SHARE * n_rows, _FEWEST_ROWS))
    is_table = counts[filled].sum() >= _TABLE_SHARE * len(observations)
    if is_table and len(filled) <= _MOST_TABLE_COLUMNS:
        return _blocks_of_table(observations, filled, int(n_rows))
    return _blocks_of_sparse_matrix(observations)


def warn_if_unconnected(observations: Observations) -> None:
    """Raise an ``UnconnectedColumnsWarning`` that names any columns which are apart."""
    blocks = unconnected_blocks(observations)
    if blocks is not None:
        warn_at_caller(blocks.describe(observations.col_labels), UnconnectedColumnsWarning)


def _pattern(observations: Observations) -> sparse.csr_array:
    ones = np.ones(len(observations), np.float32)
    cells = observations.row_codes, observations.col_codes
    return sparse.csr_array((ones, cells), observations.shape)


def _standard_scores(observations: Observations) -> sparse.csr_array:
    values, cols, n_cols = observations.values, observations.col_codes, observations.shape[1]
    moments = partial(indexing.moments, values, cols)
    mean, deviation, _ = group_moments(np.arange(n_cols), n_cols, observations.col_counts, moments)
    scores = (values - mean[cols]) / np.where(deviation > 0, deviation, np.inf)[cols]
    return sparse.csr_array((scores, (observations.row_codes, cols)), observations.shape)


@single_threaded_blas()  # or its idle threads would spin through the start of the fit
def _gram(matrix: sparse.csr_array) -> Floats:
    n_rows, n_cols = matrix.shape
    gram, step = np.zeros((n_cols, n_cols)), _CELLS_AT_ONCE // n_cols
    for rows in slices(n_rows, step):
        dense = matrix[rows].toarray()
        gram += dense.T @ dense
    return gram


def _blocks(is_apart: Bools) -> Integers:
    """Columns that are apart from the same others form a block."""
    return pd.factorize(np.array([row.tobytes() for row in is_apart], object))[0]


def _show_a_relation(products: Floats, common: Floats, block: Integers) -> Bools:
    """For each pair of columns, whether some correlation between their blocks is significant."""
    n_blocks = block.max() + 1
    strongest = np.zeros((n_blocks, n_blocks))
    z = np.abs(products) / np.sqrt(np.maximum(common, 1))
    np.maximum.at(strongest, np.ix_(block, block), z * (common >= _FEWEST_IN_COMMON))
    n_pairs = np.outer(np.bincount(block), np.bincount(block))
    return (2 * ndtr(-strongest) * n_pairs < _SIGNIFICANCE)[np.ix_(block, block)]


def _blocks_of_table(
    observations: Observations, filled: Integers, n_rows: int
) -> ColumnBlocks | None:
    counts = observations.col_counts[filled]
    if 2 * counts.min() - n_rows >= _ENOUGH_IN_COMMON:  # any two columns overlap by that many
        return None
    common, by_chance = _gram(_pattern(observations)[:, filled]), np.outer(counts, counts / n_rows)
    is_apart = (common < _ENOUGH_IN_COMMON) & (_RARER_THAN_CHANCE * common < by_chance)
    # Thin columns can miss each other by luck, which counts only if nothing else joins them.
    group = connected_components(common > 0, directed=False)[1]
    is_apart &= (by_chance >= _FEWEST_IN_COMMON) | (group[:, None] != group)
    # A few rows in common would hand their chance correlation on to all the other rows.
    is_testable = is_apart & (common >= _FEWEST_IN_COMMON)
    if is_testable.any():
        products = _gram(_standard_scores(observations)[:, filled])
        is_apart &= ~(is_testable & _show_a_relation(products, common, _blocks(is_apart)))
    if not is_apart.any():
        return None
    is_apart = np.pad(is_apart, (1, 0))  # the padding is block 0
    block = _blocks(is_apart)
    firsts = np.unique(block, return_index=True)[1]
    of_column = np.zeros(observations.shape[1] + 1, np.int32)
    of_column[filled] = block[1:]
    return ColumnBlocks(of_column, is_apart[firsts][:, firsts])


def _is_mostly_one_group(observations: Observations) -> bool:
    """A quick test: whether the rows of the fullest column reach nearly all the entries."""
    rows, cols, counts = observations.row_codes, observations.col_codes, observations.col_counts
    is_near_row, is_near_col = (np.zeros(size, bool) for size in observations.shape)
    is_near_row[rows[cols == int(counts.argmax())]] = True
    step = _ENTRIES_AT_ONCE + len(counts)
    for part in slices(len(rows), step):
        is_near_col[cols[part].compress(is_near_row.take(rows[part]))] = True
        if counts[~is_near_col].sum() < _LEAST_SHARE * len(observations):
            return True
    return False


def _blocks_of_sparse_matrix(observations: Observations) -> ColumnBlocks | None:
    if _is_mostly_one_group(observations):
        return None
    n_rows, n_cols = observations.shape
    pattern = _pattern(observations)
    # Rows are the first nodes of the graph, and columns the rest.
    offsets = np.pad(pattern.indptr, (0, n_cols), "edge")
    graph = sparse.csr_array(
        (pattern.data, pattern.indices + n_rows, offsets), (n_rows + n_cols, n_rows + n_cols)
    )
    n_groups, group = connected_components(graph, directed=False)
    n_entries = np.bincount(group[:n_rows], observations.row_counts, n_groups)
    is_large = n_entries >= _LEAST_SHARE * len(observations)
    is_large &= np.bincount(group[:n_rows], minlength=n_groups) >= _FEWEST_ROWS
    if is_large.sum() < 2:
        return None
    block = np.cumsum(is_large) * is_large
    is_apart = np.pad(~np.eye(is_large.sum(), dtype=bool), (1, 0))
    return ColumnBlocks(np.append(block[group[n_rows:]], 0).astype(np.int32), is_apart)
