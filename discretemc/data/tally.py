"""How often each value occurs in each column: the evidence from which scales are inferred."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Bools, Codes, Floats, Integers


@dataclass(frozen=True, eq=False)
class Tally:
    """An item for each distinct value of each column, sorted by column and then by value.

    Properties that describe columns follow the order of ``columns``.
    """

    cols: Integers
    values: Floats
    counts: Integers

    @classmethod
    def of_table(cls, table: Floats, cols: Integers) -> Tally:
        """Of those columns of a table with NaN gaps."""
        ordered = table.T[cols]
        ordered.sort(axis=1)
        starts = ~np.isnan(ordered)
        ends = np.count_nonzero(starts, axis=1)
        starts[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
        col, first = np.nonzero(starts)
        is_last = np.diff(col, append=-1) != 0
        counts = np.where(is_last, ends[col], np.roll(first, -1)) - first
        return cls(cols[col], ordered[col, first] + 0.0, counts)  # adding zero turns -0.0 into 0.0

    @classmethod
    def of_entries(cls, values: Floats, cols: Codes) -> Tally:
        """Of entries in any order."""
        codes, distinct = pd.factorize(values, sort=True)
        keys, counts = np.unique(cols * np.int64(len(distinct)) + codes, return_counts=True)
        col, code = np.divmod(keys, max(len(distinct), 1))
        return cls(col, distinct[code] + 0.0, counts)

    @classmethod
    def joined(cls, parts: list[Tally]) -> Tally:
        """Tallies of different columns, given in rising order, as one."""
        return cls(
            np.concatenate([part.cols for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @cached_property
    def starts(self) -> Integers:
        """Each column's first item."""
        return np.flatnonzero(np.diff(self.cols, prepend=-1))

    @cached_property
    def n_distinct(self) -> Integers:
        return np.diff(self.starts, append=len(self.cols))

    @property
    def ends(self) -> Integers:
        """Each column's last item."""
        return self.starts + self.n_distinct - 1

    @property
    def columns(self) -> Integers:
        return self.cols[self.starts]

    @property
    def lows(self) -> Floats:
        return self.values[self.starts]

    @property
    def highs(self) -> Floats:
        return self.values[self.ends]

    @cached_property
    def n_entries(self) -> Integers:
        return self.sum_by_column(self.counts)

    @cached_property
    def _distinct(self) -> tuple[Floats, Integers]:
        return np.unique(self.values, return_inverse=True)

    @property
    def levels(self) -> Floats:
        """The distinct values of all the columns together, in rising order."""
        return self._distinct[0]

    @property
    def level_of_item(self) -> Integers:
        return self._distinct[1]

    @cached_property
    def level_counts(self) -> Floats:
        return np.bincount(self.level_of_item, self.counts).astype(float)

    def sum_by_column(self, per_item: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(per_item, self.starts)

    def count_by_column(self, is_counted: Bools) -> Integers:
        """How many of each column's entries are at the chosen items."""
        return self.sum_by_column(self.counts * is_counted)

    def of_columns(self, is_kept: Bools) -> Tally:
        return self._take(np.repeat(is_kept, self.n_distinct))

    def each_column(self) -> list[Tally]:
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [self._take(slice(start, end + 1)) for start, end in spans]

    def _take(self, items: Bools | slice) -> Tally:
        return Tally(self.cols[items], self.values[items], self.counts[items])
