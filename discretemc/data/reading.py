"""Find the labels and the entries in long data and in sparse matrices."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes
from discretemc._utils.warning import warn_at_caller
from discretemc.data.labels import Labels, as_ids

_LONGEST_UNCHECKED_AXIS = 2**20


class RawEntries(NamedTuple):
    """Entries with their labels coded, and their values still as the user gave them."""

    row_axis: Labels
    col_axis: Labels
    rows: Codes
    cols: Codes
    values: Any


def require_columns(frame: Any, names: list[Any], advice: str = "") -> None:
    for name in names:
        if not pd.api.types.is_hashable(name) or name not in frame.columns:
            raise ValueError(f"there is no column {name!r}, only {frame.columns.tolist()}{advice}")


def read_long(rows: Any, cols: Any, values: Any) -> RawEntries:
    """From the row label, the column label and the value of each entry."""
    rows, cols = as_ids(rows, "row"), as_ids(cols, "column")
    if not hasattr(values, "ndim"):
        values = pd.Series(values if np.isscalar(values) else list(values))
    if values.ndim != 1 or not len(rows) == len(cols) == len(values):
        raise ValueError(
            "rows, cols and values must be flat and of one length, but have shapes "
            f"{rows.shape}, {cols.shape} and {values.shape}"
        )
    row_axis, row_codes = Labels.factorize(rows, "row")
    col_axis, col_codes = Labels.factorize(cols, "column")
    return RawEntries(row_axis, col_axis, row_codes, col_codes, values)


def _has_padding(matrix: Any) -> bool:
    """Whether the format stores whole blocks or diagonals, with zeros where nothing was put."""
    return matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))


def _stored_entries(matrix: Any) -> Any:
    """The matrix in COO format, with only what the user is known to have stored."""
    if not _has_padding(matrix):
        return matrix.tocoo()
    entries = matrix.tocoo(copy=True)
    entries.eliminate_zeros()
    n_zeros = matrix.nnz - entries.nnz
    if n_zeros:
        warn_at_caller(
            f"a {matrix.format.upper()} matrix cannot tell an observed 0 from its own padding, so "
            f"its {n_zeros:,} stored zeros are read as gaps; if some are observations, build the "
            "matrix in COO, CSR or CSC format"
        )
    return entries


def _read_axis(positions: NDArray[Any], size: int, axis: str) -> tuple[Labels, Codes]:
    if len(positions) and not 0 <= positions.min() <= positions.max() < size:
        raise ValueError(f"the sparse matrix has a {axis} index outside its shape")
    if size > max(4 * len(positions), _LONGEST_UNCHECKED_AXIS):
        return Labels.factorize(positions, axis)  # a vast shape must not size an allocation
    return Labels(pd.RangeIndex(size), axis), positions.astype(np.int32)


def read_sparse(matrix: Any) -> RawEntries:
    """From a SciPy sparse matrix, whose rows and columns are labelled by position."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse table must be two-dimensional, not of shape {matrix.shape}")
    entries = _stored_entries(matrix)
    row_axis, rows = _read_axis(entries.row, matrix.shape[0], "row")
    col_axis, cols = _read_axis(entries.col, matrix.shape[1], "column")
    return RawEntries(row_axis, col_axis, rows, cols, entries.data)
