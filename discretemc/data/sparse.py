"""Read the entries of a SciPy sparse matrix."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes
from discretemc.data.labels import Labels

_LONGEST_UNCHECKED_AXIS = 2**20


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
        warnings.warn(
            f"a {matrix.format.upper()} matrix cannot tell an observed 0 from its own padding, so "
            f"its {n_zeros:,} stored zeros are read as gaps; if some are observations, build the "
            "matrix in COO, CSR or CSC format",
            stacklevel=4,
        )
    return entries


def _read_axis(positions: NDArray[Any], size: int, axis: str) -> tuple[Labels, Codes]:
    if len(positions) and not 0 <= positions.min() <= positions.max() < size:
        raise ValueError(f"the sparse matrix has a {axis} index outside its shape")
    if size > max(4 * len(positions), _LONGEST_UNCHECKED_AXIS):
        return Labels.factorize(positions, axis)  # a vast shape must not size an allocation
    return Labels(pd.RangeIndex(size), axis), positions.astype(np.int32)


def read_sparse(matrix: Any) -> tuple[Labels, Labels, Codes, Codes, NDArray[Any]]:
    """The row and column labels, and each entry's row code, column code and value."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse table must be two-dimensional, not of shape {matrix.shape}")
    entries = _stored_entries(matrix)
    row_axis, rows = _read_axis(entries.row, matrix.shape[0], "row")
    col_axis, cols = _read_axis(entries.col, matrix.shape[1], "column")
    return row_axis, col_axis, rows, cols, entries.data
