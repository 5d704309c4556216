"""Which columns of a user's table can be filled, and where their gaps are."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Integers
from discretemc.core.wrapping import checked_answers
from discretemc.data.labels import Labels, plain
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales
from discretemc.data.tables import TableLevels, name_cell
from discretemc.data.values import declare, is_ordered
from discretemc.tables.writeback import Fills

_MOST_NAMED = 10


class EmptyColumnWarning(UserWarning):
    """A column has no observed cell, so it stays empty."""


def labels_or_positions(index: pd.Index) -> pd.Index:
    """The index if it can label an axis; positions if labels repeat or are missing."""
    try:
        return Labels.of_table(index, "row").index
    except (TypeError, ValueError):
        return pd.RangeIndex(len(index))


def _report_empty(labels: pd.Index) -> None:
    named = ", ".join(repr(plain(label)) for label in labels[:_MOST_NAMED])
    more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
    message = f"columns with nothing in them stay empty: {named}{more}"
    warnings.warn(message, EmptyColumnWarning, stacklevel=5)


def _report_stray_word(column: pd.Series) -> None:
    """A column of numbers with a word in it counts as text, which is seldom what was meant."""
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        present = column.dropna()
        is_number = np.array([isinstance(value, Real) for value in present])
        if is_number.mean() >= 0.5:
            stray = is_number.argmin()
            place = name_cell(present.index[stray], column.name)
            message = f"{present.iloc[stray]!r} at {place} is not a number, so that column is "
            warnings.warn(message + "treated as text and left as it is", stacklevel=5)


def _levels_by_column(frame: pd.DataFrame, levels: TableLevels, is_plain: Bools) -> list[Any]:
    """Each column's declaration. One list for the whole table goes to the columns that it suits."""
    if isinstance(levels, Mapping):
        for label in levels:
            if label not in frame.columns:
                raise ValueError(f"levels are declared for {label!r}, which is not a column")
        return [levels.get(label) for label in frame.columns]
    scale = declare(levels)
    if scale is None:
        return [None] * frame.shape[1]
    shared = list(scale.names or scale.levels) or "continuous"
    suits = is_plain & (scale.names is None)
    for position in np.flatnonzero(~is_plain):
        column = frame.iloc[:, position]
        if scale.names:
            suits[position] = column.isin(scale.names).any()
        else:
            values = getattr(column.dtype, "categories", column)
            is_yes_no = pd.api.types.infer_dtype(values, skipna=True) == "boolean"
            suits[position] = is_ordered(column) and is_ordered(values) and not is_yes_no
    if scale.names and not suits.any() and frame.notna().any(axis=None):
        raise ValueError(f"no column holds any of the levels {list(scale.names)}")
    return [shared if is_suited else None for is_suited in suits]


def read_fillable(frame: pd.DataFrame, levels: TableLevels) -> tuple[Integers, Observations]:
    """The positions of the columns that have an order and some values, and their entries."""
    is_plain = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    declared = _levels_by_column(frame, levels, is_plain)
    is_used = frame.notna().to_numpy(bool).any(axis=0)
    if len(frame) and not is_used.all():
        _report_empty(frame.columns[~is_used])
    for position in np.flatnonzero(is_used & ~is_plain):
        column = frame.iloc[:, position]
        if declared[position] is None and not is_ordered(column):
            is_used[position] = False
            _report_stray_word(column)
    positions = np.flatnonzero(is_used)
    used = frame.copy(deep=False) if is_used.all() else frame.iloc[:, positions]
    used.index = labels_or_positions(frame.index)
    used.columns = labels_or_positions(frame.columns)[positions]
    return positions, observe(used, [declared[position] for position in positions])


def observe(frame: pd.DataFrame, declared: list[Any]) -> Observations:
    """The entries of a frame, given a ``levels`` argument for each of its columns."""
    if declared and all(levels is declared[0] for levels in declared):
        return Observations.from_table(frame, levels=declared[0])
    return Observations.from_table(frame, levels=dict(zip(frame.columns, declared, strict=True)))


@dataclass(frozen=True, eq=False)
class Gaps:
    """The cells that ``observations`` lack, row by row."""

    observations: Observations
    rows: Codes
    cols: Codes

    @classmethod
    def of(cls, observations: Observations) -> "Gaps":
        seen = observations.row_codes, observations.col_codes
        return cls(observations, *indexing.unseen_cells(*seen, *observations.shape))

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self) -> tuple[Any, Any]:
        seen = self.observations
        return seen.row_axis.decode(self.rows), seen.col_axis.decode(self.cols)

    def fills(self, answers: Any, model: Any, scales: Scales, positions: Integers) -> Fills:
        """A model's answers for the gaps, checked and made legal."""
        values = scales.snap(checked_answers(answers, len(self), model), self.cols)
        return Fills(self.rows, self.cols, values, scales, positions)
