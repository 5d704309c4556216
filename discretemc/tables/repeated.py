"""Tables in which one subject has several rows, told by an id that repeats."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc.data.labels import Labels
from discretemc.data.observations import Observations
from discretemc.tables.schema import Reading


def _codes(read: Reading, position: int) -> Codes | None:
    """A number for each row's value in that column, if it has no gap and its values recur."""
    if read.is_gap[:, position].any():
        return None
    try:
        codes, distinct = pd.factorize(read.frame.iloc[:, position])
    except TypeError:  # lists have no hash
        return None
    return codes.astype(np.int32) if 1 < len(distinct) <= 0.75 * len(codes) else None


@dataclass(frozen=True, eq=False)
class Subjects:
    """Each row's subject, and the first value that each subject has in each used column."""

    position: int
    of_row: Codes
    firsts: Floats
    is_constant: Bools

    @classmethod
    def of(cls, read: Reading) -> "Subjects | None":
        for position, column in enumerate(read.schema.columns):
            if column.role == "id" and (of_row := _codes(read, position)) is not None:
                firsts = pd.DataFrame(read.cells, copy=False).groupby(of_row).first().to_numpy()
                differs = (read.cells != firsts[of_row]) & ~np.isnan(read.cells)
                return cls(position, of_row, firsts, ~differs.any(axis=0))
        return None

    def carry(self, rows: Codes, cols: Codes, values: Floats, is_carried: Bools) -> Floats:
        """The fills, with one value for each subject in those columns: its own, if it has one."""
        cells = np.flatnonzero(is_carried[cols])
        subjects, own_cols = self.of_row[rows[cells]], cols[cells]
        keys = subjects.astype(np.int64) * len(is_carried) + own_cols
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        known = self.firsts[subjects, own_cols]
        carried = values.copy()
        carried[cells] = np.where(np.isnan(known), values[cells][first][inverse], known)
        return carried


@dataclass(frozen=True, eq=False)
class LongTable:
    """A row for each subject and item, with one column of values. Any other describes subjects.

    A method sees a matrix with a row for each subject, a column for each item, and then one for
    each column that describes subjects.
    """

    subjects: Subjects
    item_of_row: Codes
    value_col: int

    @classmethod
    def of(cls, read: Reading, subjects: Subjects) -> "LongTable | None":
        varying = np.flatnonzero(~subjects.is_constant)
        if len(varying) != 1:
            return None
        for position, column in enumerate(read.schema.columns):
            if column.role not in ("id", "unused", "text") or position == subjects.position:
                continue
            items = _codes(read, position)
            if items is not None and pd.MultiIndex.from_arrays([subjects.of_row, items]).is_unique:
                return cls(subjects, items, int(varying[0]))
        return None

    def cells(self, rows: Codes, cols: Codes) -> tuple[Codes, Codes]:
        """Where cells of the table are in the matrix."""
        others = self.item_of_row.max() + 1 + cols - (cols > self.value_col)
        matrix_cols = np.where(cols == self.value_col, self.item_of_row[rows], others)
        return self.subjects.of_row[rows], matrix_cols.astype(np.int32)

    def observations(self, read: Reading) -> Observations:
        table = read.observations()
        rows, cols = self.cells(table.row_codes, table.col_codes)
        own = table.scales.of_column
        of_items = np.full(self.item_of_row.max() + 1, own[self.value_col])
        of_column = np.append(of_items, np.delete(own, self.value_col))
        axes = (
            Labels(pd.RangeIndex(len(self.subjects.firsts)), "row"),
            Labels(pd.RangeIndex(len(of_column)), "column"),
        )
        scales = replace(table.scales, of_column=of_column)
        values = table.values.copy()
        return Observations.from_codes(axes, rows, cols, values, scales, duplicates="first")
