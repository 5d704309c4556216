"""Put filled values into a copy of the user's table, in the table's own types."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from discretemc._kernels import indexing
from discretemc._utils.arrays import LARGEST_EXACT_FLOAT, Bools, Codes, Floats, Integers
from discretemc.data.scales import Scales
from discretemc.data.values import is_number
from discretemc.tables.cells import is_duration
from discretemc.tables.frames import is_foreign
from discretemc.tables.spelling import write_numbers

_MOST_EXAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Fills:
    """Legal values for some cells. Column code c is the table's column at ``positions[c]``."""

    rows: Codes
    cols: Codes
    values: Floats
    scales: Scales
    positions: Integers

    def by_group(self, group_of_col: Codes) -> Iterator[Fills]:
        n_groups = int(group_of_col.max(initial=0)) + 1
        offsets, order = indexing.group(group_of_col[self.cols], n_groups)
        for group in np.flatnonzero(np.diff(offsets)):
            cells = order[offsets[group] : offsets[group + 1]]
            rows, cols, values = self.rows[cells], self.cols[cells], self.values[cells]
            yield Fills(rows, cols, values, self.scales, self.positions)

    def with_codes_as_numbers(self) -> Fills:
        """Categories that are numbers, such as region 1 to 5, are written as any number is."""
        names, values = dict(self.scales.names), self.values.copy()
        for scale, own in self.scales.names.items():
            if all(is_number(name) and abs(name) < LARGEST_EXACT_FLOAT for name in own):
                cells = self.scales.of(self.cols) == scale
                values[cells] = np.array(names.pop(scale), float)[values[cells].astype(np.intp)]
        return replace(self, values=values, scales=replace(self.scales, names=names))

    def words(self) -> tuple[Any, ...] | None:
        """The names of the levels, if these cells are of one column and it has names."""
        return self.scales.names.get(self.scales.of_column[self.cols[0]])


def _as_integers(fills: Fills, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values, moved if need be to the nearest level that the dtype can hold."""
    low, high = np.iinfo(dtype).min, np.floor(np.nextafter(np.iinfo(dtype).max + 1.0, 0))
    whole = np.rint(fills.values).clip(low, high)
    is_moved = (whole != fills.values) & fills.scales.is_discrete(fills.cols)
    for scale in np.unique(fills.scales.of(fills.cols[is_moved])).tolist():
        levels = fills.scales[scale].levels
        levels = levels[np.rint(levels).clip(low, high) == levels]
        cells = is_moved & (fills.scales.of(fills.cols) == scale)
        if len(levels):
            midpoints = (levels[1:] + levels[:-1]) / 2
            whole[cells] = levels[np.searchsorted(midpoints, fills.values[cells])]
    return whole.astype(dtype)


def _as_numbers(fills: Fills, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        return _as_integers(fills, dtype)
    if dtype.kind == "b":
        return fills.values > 0.5
    return fills.values.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype, copy=False)


def as_cells(numbers: Floats, words: tuple[Any, ...] | None, column: pd.Series) -> NDArray[Any]:
    """Legal values as the column's words, or as the kind of number or text that it holds."""
    if words:
        return np.fromiter(words, object)[numbers.astype(np.intp)]
    if is_duration(column):
        spans = pd.to_timedelta(numbers, unit="s").round(_resolution(column))
        return spans.to_numpy(object) if column.dtype != object else spans.to_pytimedelta()
    examples = np.asarray(column.dropna().unique()[:_MOST_EXAMPLES], object)
    texts = [example for example in examples if isinstance(example, str)]
    if len(texts) > len(examples) / 2:
        return write_numbers(numbers, texts)
    cells = numbers.tolist()
    others = [example for example in examples if not isinstance(example, str)]
    match pd.api.types.infer_dtype(others):
        case "boolean":
            cells = [number > 0.5 for number in cells]
        case "integer":
            cells = [int(number) if number.is_integer() else number for number in cells]
        case "decimal":
            places = max(0, *(-example.as_tuple().exponent for example in others))
            cells = [Decimal(format(number, f"z.{places}f")) for number in cells]
    return np.array(cells, object)


def _resolution(durations: pd.Series) -> str:
    return "us" if durations.dtype == object else str(durations.dt.unit)


def _as_objects(fills: Fills, column: Any) -> NDArray[Any]:
    return as_cells(fills.values, fills.words(), pd.Series(column, copy=False))


def _with_categories(cells: pd.Categorical, fills: Fills, values: NDArray[Any]) -> pd.Categorical:
    """The column, with any declared level that its categories lack and a gap needs."""
    lacking = pd.Index(pd.unique(values)).infer_objects().difference(cells.categories)
    if lacking.empty:
        return cells.copy()
    words = fills.words()
    if words is None:
        return cells.set_categories(cells.categories.union(lacking))
    return cells.set_categories([*words, *(c for c in cells.categories if c not in words)])


def _filled_column(column: pd.Series, fills: Fills) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        dense = _filled_column(column.sparse.to_dense(), fills)
        return dense.astype(dtype if dense.dtype == dtype.subtype else pd.SparseDtype(dense.dtype))
    if dtype.kind in "biuf" and not fills.words():
        cells = column.array.copy()
        values = _as_numbers(fills, getattr(dtype, "numpy_dtype", dtype))
    else:
        values = _as_objects(fills, column)
        if isinstance(dtype, pd.CategoricalDtype):
            cells = _with_categories(column.array, fills, values)
        elif dtype.kind == "m" or (not isinstance(dtype, np.dtype) and dtype.kind in "OU"):
            cells = column.array.copy()
        else:
            cells = column.to_numpy(object, copy=True)
    cells[fills.rows] = values
    return pd.Series(cells, column.index, object if cells.dtype == object else None, copy=False)


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "f"


def _filled_block(frame: pd.DataFrame, fills: Fills, is_member: Bools, dtype: Any) -> NDArray[Any]:
    """Some columns of one numeric dtype as an array, with their cells written."""
    gap = np.nan if dtype.kind == "f" else 0
    block = frame.iloc[:, fills.positions[is_member]].to_numpy(dtype, na_value=gap, copy=True)
    block[fills.rows, (np.cumsum(is_member) - 1)[fills.cols]] = _as_numbers(fills, dtype)
    return np.asarray(block)


def filled_frame(frame: pd.DataFrame, fills: Fills) -> pd.DataFrame:
    """A copy of the frame with those cells written."""
    dtype, *others = set(frame.dtypes) or {None}
    if not (others or fills.scales.names) and _is_float(dtype):
        cells = filled_array(frame.to_numpy(), fills)
        return pd.DataFrame(cells, frame.index, frame.columns, copy=False).__finalize__(frame)
    bare = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    # Columns of one NumPy float type are written as a block; any other is a group of its own.
    dtype_of_col, dtypes = pd.factorize(frame.dtypes.to_numpy()[fills.positions])
    is_float = np.array([_is_float(dtype) for dtype in dtypes], bool)
    in_block = is_float[dtype_of_col] & ~fills.scales.has_names[fills.scales.of_column]
    group_of_col = np.where(in_block, dtype_of_col, len(dtypes) + np.arange(len(in_block)))
    parts, columns = [], {}
    is_untouched = np.ones(frame.shape[1], bool)
    for group in fills.by_group(group_of_col.astype(np.int32)):
        col = group.cols[0]
        if in_block[col]:
            is_member = group_of_col == group_of_col[col]
            members = fills.positions[is_member]
            block = _filled_block(bare, group, is_member, dtypes[dtype_of_col[col]])
            parts.append(pd.DataFrame(block, columns=members, copy=False))
            is_untouched[members] = False
        else:
            position = fills.positions[col]
            columns[position] = _filled_column(bare[position], group)
            is_untouched[position] = False
    parts += [pd.DataFrame(columns, copy=False)] if columns else []
    joined = pd.concat([bare.loc[:, is_untouched].copy(), *parts], axis=1).sort_index(axis=1)
    joined.index, joined.columns = frame.index, frame.columns
    return joined.__finalize__(frame)


def filled_array(array: NDArray[Any], fills: Fills) -> NDArray[Any]:
    """A copy of the array, masked or not, with those cells written."""
    if not len(fills.values):
        return array.copy(order="K")
    is_numeric = array.dtype.kind in "biuf" and not fills.scales.names
    filled = array.copy(order="K") if is_numeric else array.astype(object)
    cells = np.asarray(filled)
    if is_numeric:
        cells[fills.rows, fills.positions[fills.cols]] = _as_numbers(fills, array.dtype)
    else:
        for column in fills.by_group(np.arange(len(fills.positions), dtype=np.int32)):
            position = fills.positions[column.cols[0]]
            cells[column.rows, position] = _as_objects(column, cells[:, position])
    if np.ma.is_masked(filled):
        np.ma.getmaskarray(filled)[fills.rows, fills.positions[fills.cols]] = False
    return filled


def _filled_foreign(table: Any, frame: pd.DataFrame, fills: Fills) -> Any:
    """A Polars or Arrow table with those cells written. No other cell leaves its own type."""
    wrapped = nw.from_native(table, eager_only=True)
    if not len(fills.values):
        return wrapped.clone().to_native()
    names, n_cols = frame.columns[fills.positions], len(fills.positions)
    dtypes = [getattr(d, "numpy_dtype", d) for d in frame.dtypes.to_numpy()[fills.positions]]
    is_block = _is_exact_block(frame, fills, dtypes)
    dtype_of_col, distinct = pd.factorize(np.array(dtypes, object))
    group_of_col = np.where(is_block, dtype_of_col, len(distinct) + np.arange(n_cols))
    parts = []
    for group in fills.by_group(group_of_col.astype(np.int32)):
        col = group.cols[0]
        if is_block[col]:
            is_member = group_of_col == group_of_col[col]
            block = _filled_block(frame, group, is_member, dtypes[col])
            columns = dict(zip(names[is_member], np.ascontiguousarray(block.T), strict=True))
            parts.append(nw.from_dict(columns, backend=wrapped.implementation))
        else:
            cells = frame.iloc[:, fills.positions[col]]
            parts.append(_filled_series(wrapped.get_column(names[col]), cells, group, dtypes[col]))
    if len(untouched := frame.columns.drop([name for part in parts for name in part.columns])):
        parts.append(wrapped.select(untouched.tolist()))  # Arrow's drop takes quadratic time
    filled = nw.concat(parts, how="horizontal").select(wrapped.columns).to_native()
    # Arrow keeps a table's metadata, such as the index of a pandas frame, in its schema.
    if not wrapped.implementation.is_pyarrow():
        return filled
    pairs = zip(table.schema, filled.schema, strict=True)
    fields = [new if old.type == "null" else old for old, new in pairs]
    return filled.cast(nw.get_native_namespace(wrapped).schema(fields, table.schema.metadata))


def _is_exact_block(frame: pd.DataFrame, fills: Fills, dtypes: list[Any]) -> Bools:
    """The columns that can pass through NumPy: plain numbers, in which no gap will be left."""
    is_block = np.array([dtype.kind in "iuf" for dtype in dtypes], bool)
    is_block &= ~fills.scales.has_names[fills.scales.of_column]
    cols = np.flatnonzero(is_block)
    numbers = frame.iloc[:, fills.positions[cols]].to_numpy(float, na_value=np.nan, copy=True)
    is_own = is_block[fills.cols]
    numbers[fills.rows[is_own], (np.cumsum(is_block) - 1)[fills.cols[is_own]]] = 0
    is_block[cols] = (np.abs(numbers) < LARGEST_EXACT_FLOAT).all(axis=0)
    return is_block


def _filled_series(
    old: nw.Series[Any], cells: pd.Series, fills: Fills, dtype: Any
) -> nw.DataFrame[Any]:
    if dtype.kind in "biuf" and not fills.words():
        values: Any = _as_numbers(fills, dtype)
    else:
        values = _as_objects(fills, cells).tolist()
    if old.dtype == nw.Unknown and old.is_null().all():  # it has no type yet, and takes the fills'
        cells = pd.Series(values, fills.rows, object).reindex(range(len(old)))
        column = {old.name: cells.where(cells.notna(), None).tolist()}
        return nw.from_dict(column, backend=old.implementation)
    order = np.arange(len(old))
    order[fills.rows] = len(old) + np.arange(len(fills.rows))
    return nw.concat([old.to_frame(), _like(values, old)])[order]


def _like(values: Any, column: nw.Series[Any]) -> nw.DataFrame[Any]:
    """The values as a table of one column, in exactly the type of this one."""
    library, native = nw.get_native_namespace(column), column.to_native()
    if column.implementation.is_pyarrow():
        field = library.field(column.name, native.type)
        made = library.table([library.array(values, native.type)], library.schema([field]))
    else:
        made = library.Series(values, dtype=native.dtype).rename(column.name).to_frame()
    return nw.from_native(made, eager_only=True)


def filled_table(table: Any, frame: pd.DataFrame, fills: Fills) -> Any:
    """A copy of the user's table, which was read as ``frame``, with those cells written."""
    if fills.scales.is_nominal.any():
        fills = fills.with_codes_as_numbers()
    if isinstance(table, pd.DataFrame):
        return filled_frame(table, fills)
    if isinstance(table, np.ndarray):
        return filled_array(table, fills)
    if is_foreign(table):
        return _filled_foreign(table, frame, fills)
    if sparse.issparse(table):
        return filled_array(frame.to_numpy(), fills)
    return filled_array(frame.to_numpy(object), fills).tolist()
