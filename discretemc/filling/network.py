"""A square table of a network's ties: what a method learns from it, and which gaps are filled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc.data.network import distinct_ties, node_axes
from discretemc.data.observations import Observations
from discretemc.tables.schema import Reading, cells_where, labels_or_positions
from discretemc.tables.square import Form, Square


@dataclass(frozen=True, eq=False)
class NetworkTable:
    """``known`` is the table by node, with every cell that follows from another filled in."""

    read: Reading
    square: Square
    form: Form
    known: Floats

    @classmethod
    def of(cls, read: Reading) -> NetworkTable | None:
        square = Square.of(read.frame) if read.schema.is_network else None
        if square is None:
            return None
        form = square.form(read.cells)
        if form is None:
            return None
        known = square.ties(read.cells)
        if form != "directed":
            known = np.fmax(known, known.T)
        own_ties = pd.Series(np.diag(known)).dropna()
        if len(own_ties) > 1 and own_ties.nunique() == 1:  # as in distances and correlations
            np.fill_diagonal(known, own_ties.iloc[0])
        return cls(read, square, form, known)

    def may_fill(self, *, keeps_triangle: bool) -> Bools:
        """The table's cells, less an empty diagonal and perhaps the empty half of a triangle."""
        rows, cols = self.square.node_of_row[:, None], np.arange(len(self.known))
        is_free = (rows != cols) | ~np.isnan(np.diag(self.known)).all()
        if keeps_triangle and self.form in ("upper", "lower"):
            is_free &= rows <= cols if self.form == "upper" else rows >= cols
        return np.pad(is_free, ((0, 0), (self.square.first, 0)))

    def cells(self, rows: Codes, cols: Codes) -> tuple[Codes, Codes]:
        """The codes of the table's cells among the observations."""
        return self.square.node_of_row[rows], cols

    def observations(self) -> Observations:
        is_seen = np.ascontiguousarray(~np.isnan(self.known))
        if np.ptp(np.diag(self.known)) == 0:  # a convention, which says nothing of any node
            np.fill_diagonal(is_seen, False)
        nodes = labels_or_positions(self.read.frame.index, "row").index
        return Observations.from_codes(
            node_axes(nodes[np.argsort(self.square.node_of_row)]),
            *cells_where(is_seen),
            self.known[is_seen],
            self.read.schema.scales,
            directed=self.form == "directed",
        )

    def consistent(self, rows: Codes, cols: Codes, values: Floats) -> Floats:
        """The fills, made to agree with their mirrors whatever the method said."""
        rows, cols = self.cells(rows, cols)
        if self.form != "directed":
            ties, first = distinct_ties(rows, cols)
            values = values[first][ties]
        known = self.known[rows, cols]
        return np.where(np.isnan(known), values, known)
