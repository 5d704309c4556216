"""Read a wide table: its labels, its cells as floats, and each column's scale."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Floats
from discretemc.data.inference import infer_table_scales
from discretemc.data.labels import plain
from discretemc.data.scales import Scale, Scales
from discretemc.data.values import Levels, declare, read_values

TableLevels = Levels | Mapping[Any, Levels]


def name_cell(row: Any, col: Any) -> str:
    return f"row {plain(row)!r}, column {plain(col)!r}"


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame, array, masked array or nested list as a DataFrame, if possible with no copy."""
    if isinstance(table, pd.DataFrame):
        return table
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


def _declarations(frame: pd.DataFrame, levels: TableLevels) -> list[Scale | None]:
    if not isinstance(levels, Mapping):
        return [declare(levels)] * frame.shape[1]
    for label in levels:
        if label not in frame.columns:
            raise ValueError(f"levels are declared for {label!r}, which is not a column")
    return [declare(levels.get(label)) for label in frame.columns]


def _name_position(frame: pd.DataFrame, col: int, row: int) -> str:
    return name_cell(frame.index[row], frame.columns[col])


def read_cells(
    frame: pd.DataFrame, declared: list[Scale | None]
) -> tuple[Floats, list[Scale | None]]:
    """The cells as floats with NaN gaps, and the scales declared by the caller or the dtypes."""
    declared = list(declared)
    is_plain = np.array(
        [
            isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not (scale and scale.names)
            for dtype, scale in zip(frame.dtypes, declared, strict=True)
        ],
        bool,
    )
    if is_plain.all():
        return frame.to_numpy(float), declared
    cells = np.empty(frame.shape, order="F")
    cells[:, is_plain] = frame.loc[:, is_plain].to_numpy(float)
    for col in np.flatnonzero(~is_plain).tolist():
        cells[:, col], declared[col] = read_values(
            frame.iloc[:, col], declared[col], partial(_name_position, frame, col)
        )
    return cells, declared


def read_table(frame: pd.DataFrame, levels: TableLevels) -> tuple[Floats, Scales]:
    cells, declared = read_cells(frame, _declarations(frame, levels))
    if np.isinf(cells).any():
        row, col = np.argwhere(np.isinf(cells))[0]
        raise ValueError(f"the value at {_name_position(frame, col, row)} is infinite")
    undeclared = np.flatnonzero([scale is None for scale in declared])
    of_column = np.empty(frame.shape[1], np.int32)
    scales, of_column[undeclared] = infer_table_scales(cells, undeclared)
    positions: dict[Any, int] = {}
    for col, scale in enumerate(declared):
        if scale is not None:
            # Real-valued columns never share a scale, since each may have its own unit.
            key = (scale.levels.tobytes(), scale.names) if len(scale.levels) else col
            of_column[col] = positions.setdefault(key, len(scales))
            if of_column[col] == len(scales):
                scales.append(scale)
    return cells, Scales.pack(scales or [Scale()], of_column)
