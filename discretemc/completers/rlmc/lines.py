"""Entries row by row, as the kernels read them, and cells to estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discretemc._kernels import indexing, set_sums
from discretemc._utils.arrays import Codes, Floats, Integers, Offsets
from discretemc.core.shards import Shard
from discretemc.data.lines import Lines, group_sorted
from discretemc.data.observations import Observations


@dataclass(frozen=True, eq=False)
class Rows(Lines):
    """Rows with their values, each in rising columns."""

    values: Floats
    n_cols: int
    codes: Integers  # each line's row in the whole matrix

    @classmethod
    def of_entries(
        cls, rows: Codes, cols: Codes, values: Floats, codes: Integers, n_cols: int
    ) -> Rows:
        offsets, order = group_sorted(rows, cols, len(codes), n_cols)
        return cls(offsets, cols[order], values[order], n_cols, codes)

    @classmethod
    def of(cls, observations: Observations) -> Rows:
        return cls.of_shard(Shard(observations, slice(0, observations.shape[0])))

    @classmethod
    def of_shard(cls, shard: Shard) -> Rows:
        """The shard's rows, and then an empty line that stands for any unknown row."""
        seen, span = shard.observations, shard.span
        rows = seen.row_codes - np.int32(span.start)
        codes = np.arange(span.start, span.stop + 1, dtype=np.int32)
        return cls.of_entries(rows, seen.col_codes, seen.values, codes, seen.shape[1])

    @cached_property
    def lengths(self) -> Offsets:
        """How many lines have 0, 1, 2... entries."""
        return np.bincount(self.counts, minlength=1)

    @property
    def arrays(self) -> tuple[Offsets, Codes, Floats]:
        return self.offsets, self.others, self.values

    @cached_property
    def n_pairs(self) -> float:
        """The number of pairs of entries in one line, which is what a pass at rank 1 costs."""
        return float(np.square(self.counts, dtype=float).sum())

    @cached_property
    def transposed(self) -> Rows:
        offsets, order = indexing.group(self.others, self.n_cols)
        return Rows(
            offsets, self.owners[order], self.values[order], len(self), np.arange(self.n_cols)
        )

    def take(self, lines: Integers) -> Rows:
        offsets, entries = self.select(lines)
        return Rows(
            offsets, self.others[entries], self.values[entries], self.n_cols, self.codes[lines]
        )

    def with_values(self, values: Floats) -> Rows:
        return replace(self, values=values)

    def cells(self, rows: Codes, cols: Codes) -> Cells:
        return Cells(rows, cols, set_sums.look_up(*self.arrays, rows, cols))


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells in some ``Rows``. ``own`` is the value of one that the sums hold, and else NaN."""

    rows: Codes
    cols: Codes
    own: Floats

    @classmethod
    def gaps(cls, rows: Codes, cols: Codes) -> Cells:
        return cls(rows, cols, np.full(len(rows), np.nan))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Integers | slice) -> Cells:
        return Cells(self.rows[chosen], self.cols[chosen], self.own[chosen])

    @property
    def transposed(self) -> Cells:
        return Cells(self.cols, self.rows, self.own)
