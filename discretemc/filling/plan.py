"""What a method is fitted on and asked, to fill one table, and how its answers go back."""

from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats
from discretemc.data.observations import Observations
from discretemc.filling.derived import Derived
from discretemc.filling.network import NetworkTable
from discretemc.filling.notices import blank_groups, report_blank_groups, report_unfilled
from discretemc.filling.structure import Structure
from discretemc.tables.frames import as_frame
from discretemc.tables.options import by_column
from discretemc.tables.repeated import Groups, LongTable
from discretemc.tables.schema import Reading


def _asked_cells(where: Any, frame: pd.DataFrame) -> Bools | None:
    """``where`` as an array. A DataFrame is matched by label, and a dict gives some columns."""
    if where is None:
        return None
    if isinstance(where, dict):
        is_asked = np.ones(frame.shape, bool)
        for position, own in by_column(where, frame.columns, "masks")[1].items():
            mask = own.to_frame(frame.columns[position]) if isinstance(own, pd.Series) else own
            mask = mask if isinstance(mask, pd.DataFrame) else np.reshape(mask, (-1, 1))
            is_asked[:, [position]] = _asked_cells(mask, frame.iloc[:, [position]])
        return is_asked
    mask = as_frame(where)
    if mask.shape != frame.shape:
        raise ValueError(f"where must have the table's shape {frame.shape}, not {mask.shape}")
    if isinstance(where, pd.DataFrame):
        for axis, (own, wanted) in enumerate(zip(mask.axes, frame.axes, strict=True)):
            if own.equals(wanted):
                continue
            if not (own.is_unique and wanted.isin(own).all()):
                raise ValueError("where has other labels than the table; give where.to_numpy()")
            mask = mask.reindex(wanted, axis=axis)
    cells = mask.to_numpy()
    if cells.dtype != bool and (mask.isna() | ~mask.isin([0, 1])).any(axis=None):
        raise TypeError("where must hold only True and False")
    return np.asarray(cells, bool)


class Plan:
    """The ``rows`` and ``cols`` of the gaps to fill. Making a plan tells the user what it leaves.

    ``observations()`` is what the method learns from, and ``asked`` the gaps' codes in it.
    """

    def __init__(self, read: Reading, where: Any, derived: Any, *, has_features: bool) -> None:
        self.read = read
        is_asked = _asked_cells(where, read.frame)
        is_wanted = read.is_gap if is_asked is None else read.is_gap & is_asked
        self.network = NetworkTable.of(read)
        if self.network:
            is_wanted = is_wanted & self.network.may_fill(keeps_triangle=where is None)
        report_unfilled(read, is_wanted.any(axis=0) | read.schema.has_stray_word)
        self.rows, self.cols = self.asked = read.gaps(is_wanted)
        groups = Groups.of(read) if len(self.rows) else None
        self.long = None
        if groups and not has_features:  # features describe the table's own rows
            self.long = LongTable.of(read, groups)
        if self.network:
            self.asked = self.network.cells(self.rows, self.cols)
        elif groups and self.long:
            self.asked = self.long.cells(self.rows, self.cols)
            groups = groups.with_constants(self.long.is_covariate)
        elif len(self.rows):
            blanks = blank_groups(read, is_wanted)
            report_blank_groups(read, blanks)
            if groups:  # what one form asks once holds on a subject's other forms too
                skipped = [position for blank in blanks for position in blank.columns]
                groups = groups.with_constants(np.isin(read.schema.used, skipped))
        self.structure = Structure(
            read, self.rows, self.cols, groups, Derived.of(read, derived), self.long is None
        )

    def observations(self) -> Observations:
        if self.network:
            return self.network.observations().without_names()
        if self.long:
            return self.long.observations(self.read).without_names()
        return self.structure.observations()

    def filled(self, values: Floats) -> Any:
        """A copy of the table with a legal value in each gap."""
        if self.network:
            values = self.network.consistent(self.rows, self.cols, values)
        return self.read.filled(self.rows, self.cols, self.structure.consistent(values))
