"""Any kind of table as a pandas DataFrame, which is all that the rest of the package reads."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from discretemc._utils.arrays import LARGEST_EXACT_FLOAT
from discretemc._utils.memory import require_memory
from discretemc.data.observations import Observations
from discretemc.tables.errors import listed, warn

BYTES_PER_GAP = 64  # its codes, its labels, the answer and the work on it


def is_foreign(table: Any) -> bool:
    """Whether this is a data frame of another library than pandas, such as Polars or Arrow."""
    if isinstance(table, pd.DataFrame | np.ndarray | list):
        return False
    wrapped = nw.from_native(table, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"a {type(table).__name__} is lazy: collect it into a table first")
    return isinstance(wrapped, nw.DataFrame)


def as_frame(table: Any) -> pd.DataFrame:
    """The table as a DataFrame, if possible with no copy. No value is rounded on the way."""
    if isinstance(table, pd.DataFrame):
        return table
    if sparse.issparse(table):
        shape = " x ".join(f"{size:,}" for size in table.shape)
        require_memory(BYTES_PER_GAP * np.prod(table.shape, dtype=float), f"a dense {shape} answer")
        entries = Observations.from_table(table, levels="continuous")
        cells = np.full(table.shape, np.nan)
        cells[entries.rows, entries.cols] = entries.values
        return pd.DataFrame(cells, copy=False)
    if is_foreign(table):
        return _from_foreign(nw.from_native(table, eager_only=True))
    try:
        array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    except ValueError as error:
        raise ValueError(f"cannot read a table from this {type(table).__name__}") from error
    if array.ndim != 2:
        raise ValueError(
            "a table must be a DataFrame or two-dimensional, with rows of one length; "
            f"this {type(table).__name__} has shape {array.shape}"
        )
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind in "iuf":
        array = np.ma.filled(array.astype(float), np.nan)
    return pd.DataFrame(array, copy=False)


def _from_foreign(table: nw.DataFrame[Any]) -> pd.DataFrame:
    """Numbers of one dtype are converted together, since a wide table has thousands of columns."""
    dtypes = table.schema
    names_of_dtype: dict[Any, list[str]] = {}
    for name, dtype in dtypes.items():
        names_of_dtype.setdefault(dtype, []).append(name)
    parts = [_same_dtype(table.select(names), dtype) for dtype, names in names_of_dtype.items()]
    return pd.concat(parts, axis=1)[list(dtypes)] if parts else pd.DataFrame()


def _same_dtype(table: nw.DataFrame[Any], dtype: Any) -> pd.DataFrame:
    if dtype.is_float() or _is_machine_integer(dtype):
        block = table.to_numpy()
        if dtype.is_float() or block.dtype.kind in "iu":
            return pd.DataFrame(block, columns=table.columns, copy=False)
        # Integers with nulls arrive as floats, which hold all but the largest exactly.
        if not (np.abs(block) >= LARGEST_EXACT_FLOAT).any():
            whole = np.nan_to_num(block.T).astype(str(dtype).lower(), order="C")
            is_null = np.ascontiguousarray(np.isnan(block.T))
            columns = map(pd.arrays.IntegerArray, whole, is_null, strict=True)
            return pd.DataFrame(dict(zip(table.columns, columns, strict=True)), copy=False)
    return pd.DataFrame({cells.name: _as_pandas(cells) for cells in table.iter_columns()})


def _is_machine_integer(dtype: Any) -> bool:
    return dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)


def _as_pandas(cells: Any) -> Any:
    dtype = cells.dtype
    if dtype in (nw.Duration, nw.Date):
        return cells.to_numpy()
    if isinstance(dtype, nw.Datetime):
        times = pd.Series(cells.dt.replace_time_zone(None).to_numpy())
        if dtype.time_zone is None:
            return times
        in_utc = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(in_utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if _is_machine_integer(dtype):
        return pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), cells.is_null().to_numpy())
    if dtype == nw.Boolean:
        return pd.array(cells.to_list(), "boolean")
    if dtype in (nw.Enum, nw.Categorical):
        if not nw.is_ordered_categorical(cells):
            return pd.Categorical(cells.to_list())
        return pd.Categorical(cells.to_list(), cells.cat.get_categories().to_list(), ordered=True)
    return pd.Series(np.fromiter(cells.to_list(), object, len(cells)), dtype=object)


def stored_cells(frame: pd.DataFrame, dtypes: Any) -> pd.DataFrame:
    """The frame with its sparse columns dense, and gaps wherever they store nothing."""
    positions = [k for k, dtype in enumerate(dtypes) if isinstance(dtype, pd.SparseDtype)]
    if not positions:
        return frame
    columns, unstored = [cells for _, cells in frame.items()], []
    for position in positions:
        cells = columns[position].array
        stored = pd.Series(cells.sp_values, cells.sp_index.indices)
        if pd.notna(cells.fill_value) and len(stored) < len(cells):
            unstored.append(frame.columns[position])
        columns[position] = stored.reindex(range(len(cells))).set_axis(frame.index)
    if unstored:
        warn(
            f"the cells that the sparse columns {listed(unstored)} do not store are read as gaps; "
            "if their fill value is an observation, call .sparse.to_dense() first"
        )
    dense = pd.DataFrame({k: cells.array for k, cells in enumerate(columns)})
    return dense.set_axis(frame.index).set_axis(frame.columns, axis=1)
