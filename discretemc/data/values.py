"""Turn a column of the user's values into floats with NaN gaps, and a declared scale if any."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc.data.labels import plain
from discretemc.data.scales import Scale

Levels = Iterable[Any] | Literal["continuous"] | None
TableLevels = Levels | Mapping[Any, Any]
Place = Callable[[int], str]

_FLOAT32_ROUNDING = 2e-7
_NUMERIC = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}


def name_cell(row: Any, col: Any) -> str:
    return f"row {plain(row)!r}, column {plain(col)!r}"


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def declare(levels: Levels) -> Scale | None:
    """The scale that a ``levels`` argument stands for. Words are in rising order."""
    if levels is None:
        return None
    if isinstance(levels, str) and levels == "continuous":
        return Scale(declared=True)
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise TypeError(f"levels must be a list of values or 'continuous', not {levels!r}")
    listed = pd.Index(list(levels), dtype=object)
    if listed.empty or listed.hasnans or listed.has_duplicates:
        raise ValueError(f"levels must be distinct and not missing, but are {listed.tolist()}")
    if all(map(is_number, listed)):
        numbers = np.sort(listed.to_numpy(float))
        if not np.isfinite(numbers).all():
            raise ValueError(f"levels must be finite, but are {listed.tolist()}")
        return Scale(numbers, declared=True)
    if isinstance(levels, set | frozenset):
        raise TypeError("levels in words need an order: give a list, lowest first")
    return Scale(np.arange(float(len(listed))), True, tuple(map(plain, listed)))


def is_ordered(column: pd.Series) -> bool:
    """Whether the values have an order of their own: numbers, booleans, ordered categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.dtype.ordered)
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column, skipna=True)
        return kind in _NUMERIC or (kind != "string" and all(map(is_number, column.dropna())))
    return column.dtype.kind in "biuf"


def own_scale(column: pd.Series) -> Scale | None:
    """The scale that a dtype declares: that of ordered categories or of booleans."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        categories = column.dtype.categories
        if categories.dtype.kind in "iuf" and categories.is_monotonic_increasing:
            return declare(categories) if len(categories) else None
        return Scale(np.arange(float(len(categories))), True, tuple(categories.tolist()))
    if column.dtype.kind in "bO" and pd.api.types.infer_dtype(column, skipna=True) == "boolean":
        return declare([0, 1])
    return None


def is_off_level(values: Floats, nearest: Floats) -> Bools:
    """3 * 0.2 and float32(0.6) are both the level 0.6, but a whole number is exact."""
    slack = _FLOAT32_ROUNDING * np.abs(nearest) * (values != np.rint(values))
    return np.asarray(np.abs(values - nearest) > slack)


def not_among(scale: Scale) -> str:
    levels = list(scale.names or scale.levels.tolist())
    shown = levels if len(levels) <= 12 else f"{levels[0]!r} to {levels[-1]!r}"
    return f"is not among the levels {shown}"


def outside_levels(value: Any, place: str, scale: Scale) -> ValueError:
    return ValueError(f"the value {plain(value)!r} at {place} {not_among(scale)}")


def read_values(column: Any, scale: Scale | None, place: Place) -> tuple[Floats, Scale | None]:
    """A new array of floats, and the scale: the one given, or the one the dtype declares."""
    if isinstance(column, np.ndarray) and column.dtype == np.float16:
        column = column.astype(float)
    column = pd.Series(column, copy=False)
    scale = scale or own_scale(column)
    if scale is not None and scale.names is not None:
        words = column.astype(object)
        numbers = pd.Index(scale.names, dtype=object).get_indexer(words).astype(float)
        is_gap = words.isna().to_numpy()
        is_stray = (numbers < 0) & ~is_gap
        if is_stray.any():
            position = int(is_stray.argmax())
            raise outside_levels(words.iloc[position], place(position), scale)
        numbers[is_gap] = np.nan
        return numbers, scale
    if isinstance(column.dtype, pd.CategoricalDtype) and scale is not None:
        column = column.astype(object)
    if not is_ordered(column):
        present = np.flatnonzero(column.notna())
        if not len(present):
            return np.full(len(column), np.nan), scale
        position = int(next((p for p in present if not is_number(column.iloc[p])), present[0]))
        raise TypeError(
            f"the value {plain(column.iloc[position])!r} at {place(position)} is text or an "
            "unordered category; give the order with levels=[lowest, ..., highest]"
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy().astype(float), scale
    return column.to_numpy(float, na_value=np.nan, copy=True), scale


def read_entries(
    rows: Codes, cols: Codes, given: Any, scale: Scale | None, name_cell: Callable[[int, int], str]
) -> tuple[Codes, Codes, Floats, Scale | None]:
    """The entries that are not gaps, with their values as floats, and the declared scale if any."""
    values, scale = read_values(given, scale, lambda entry: name_cell(rows[entry], cols[entry]))
    if (is_finite := np.isfinite(values)).all():
        return rows, cols, values, scale
    if np.isinf(values).any():
        entry = int(np.isinf(values).argmax())
        raise ValueError(f"the value at {name_cell(rows[entry], cols[entry])} is infinite")
    return rows[is_finite], cols[is_finite], values[is_finite], scale
