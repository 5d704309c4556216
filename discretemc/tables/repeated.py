"""Tables in which a group, such as a school or a person, has several rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc.data.labels import Labels
from discretemc.data.network import cell_keys
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales
from discretemc.tables import grouping
from discretemc.tables.schema import Reading


@dataclass(frozen=True, eq=False)
class Groups:
    """Each row's group and time, and each group's first value in each used column.

    A column ``is_single`` if no group has two values in it, and ``is_constant`` if fills must
    keep it so.
    """

    of_row: Codes
    times: Floats | None
    firsts: Floats
    is_single: Bools
    is_constant: Bools

    @classmethod
    def of(cls, read: Reading) -> Groups | None:
        schema = read.schema
        if schema.grouping is None:
            return None
        group, time = schema.grouping.group, schema.grouping.time
        of_row, times = np.zeros(len(read.frame), np.int32), None
        if group is not None:
            of_row = grouping.group_codes(read.frame.iloc[:, group], read.is_gap[:, group])
        if time is not None:
            column, numbers = schema.columns[time], None
            if column.is_used and column.kind != "nominal":
                numbers = read.cells[:, np.searchsorted(schema.used, time)]
            times = grouping.as_times(read.frame.iloc[:, time], numbers)
            grouping.check_times(read.frame.iloc[:, time], times)
        firsts, is_single = grouping.first_values(read.cells, of_row)
        is_constant = is_single & np.isin(schema.used, schema.grouping.constants)
        return cls(of_row, times, firsts, is_single, is_constant)

    def with_constants(self, is_constant: Bools) -> Groups:
        return replace(self, is_constant=self.is_constant | (self.is_single & is_constant))

    def known(self, cells: Floats) -> Floats:
        """The cells, with each group's constants in all its rows."""
        return np.where(self.is_constant, self.firsts[self.of_row], cells)

    def carry(self, rows: Codes, cols: Codes, values: Floats) -> Floats:
        """The fills, with one value of a constant for each group: its own, if it has one."""
        cells = np.flatnonzero(self.is_constant[cols])
        groups, own_cols = self.of_row[rows[cells]], cols[cells]
        keys = cell_keys(groups, own_cols)
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        known = self.firsts[groups, own_cols]
        carried = values.copy()
        carried[cells] = np.where(np.isnan(known), values[cells][first][inverse], known)
        return carried


@dataclass(frozen=True, eq=False)
class LongTable:
    """A row for each subject and item, with one column of values. Any other describes subjects.

    A method sees a matrix with a row for each subject, a column for each item, and then one for
    each column that ``is_covariate``.
    """

    subject_of_row: Codes
    item_of_row: Codes
    value_col: int
    is_covariate: Bools

    @classmethod
    def of(cls, read: Reading, groups: Groups) -> LongTable | None:
        schema = read.schema
        assert schema.grouping is not None
        for position, column in enumerate(schema.columns):
            varying = np.flatnonzero(~groups.is_single & (schema.used != position))
            is_labels = column.role in ("id", "text") or column.kind == "nominal"
            is_taken = position in (schema.grouping.group, schema.grouping.time)
            if len(varying) != 1 or not is_labels or is_taken or read.is_gap[:, position].any():
                continue
            try:
                items = grouping.group_codes(read.frame.iloc[:, position], read.is_gap[:, position])
            except TypeError:  # lists have no hash
                continue
            do_recur = 1 < items.max() + 1 <= grouping.MOST_DISTINCT * len(items)
            if do_recur and grouping.are_unique_pairs(groups.of_row, items):
                return cls(groups.of_row, items, int(varying[0]), groups.is_single)
        return None

    def cells(self, rows: Codes, cols: Codes) -> tuple[Codes, Codes]:
        """Where cells of the table are in the matrix."""
        others = self.item_of_row.max() + np.cumsum(self.is_covariate)[cols]
        matrix_cols = np.where(cols == self.value_col, self.item_of_row[rows], others)
        return self.subject_of_row[rows], matrix_cols.astype(np.int32)

    def observations(self, read: Reading) -> Observations:
        table = read.observations()
        is_kept = self.is_covariate[table.col_codes] | (table.col_codes == self.value_col)
        rows, cols = self.cells(table.row_codes[is_kept], table.col_codes[is_kept])
        own = table.scales.of_column
        of_items = np.full(self.item_of_row.max() + 1, own[self.value_col])
        of_column = np.append(of_items, own[self.is_covariate])
        axes = (
            Labels(pd.RangeIndex(self.subject_of_row.max() + 1), "row"),
            Labels(pd.RangeIndex(len(of_column)), "column"),
        )
        scales = Scales.pack_used(list(table.scales), of_column)
        values = table.values[is_kept]
        return Observations.from_codes(axes, rows, cols, values, scales, duplicates="first")
