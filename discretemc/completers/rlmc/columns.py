"""Each column's own unit, since the weight of a minor would otherwise depend on it."""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import set_sums
from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc._utils.records import record
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.core.shards import Entries, Shard
from discretemc.data.observations import Observations
from discretemc.data.units import Units

_THIN = 10  # entries, below which a column's own spread cannot be trusted
_ENTRIES_PER_LEVEL = 10
_ROW_PRIOR = 2.0


def _totals(shard: Shard, center: Floats, size: Floats) -> Floats:
    seen = shard.observations
    return set_sums.column_totals(seen.col_codes, seen.values, center, size)


def _bounds(outline: Observations, counts: Offsets) -> tuple[Floats, Floats]:
    """The ends of each column's scale, unless its levels are just the few values seen so far."""
    scales, cols = outline.scales, np.append(np.arange(len(counts)), -1).astype(np.int32)
    n_entries = np.bincount(scales.of_column, counts, len(scales))
    is_firm = (scales.declared | (n_entries >= _ENTRIES_PER_LEVEL * scales.sizes))[scales.of(cols)]
    low, high = (scales.clip(np.full(len(cols), end), cols) for end in (-np.inf, np.inf))
    return np.where(is_firm, low, -np.inf), np.where(is_firm, high, np.inf)


@record("rlmc.columns")
@dataclass(frozen=True, eq=False)
class Columns:
    """What each column is like. The last item of each array is for code -1."""

    counts: Offsets
    mean: Floats
    spread: Floats
    size: Floats  # the root mean square
    low: Floats
    high: Floats

    @classmethod
    def of(cls, entries: Entries) -> "Columns":
        shards, counts = entries.split("row"), entries.col_counts
        n = np.maximum(counts, 1).astype(float)
        typical, mean, _ = sum(shards.map(_totals, np.zeros(len(n)), n), np.zeros((3, len(n))))
        typical[typical == 0] = 1  # dividing by it keeps the squares of 1e200 in range
        variance = sum(shards.map(_totals, mean, typical), np.zeros((3, len(n))))[2] / n
        square = variance + (mean / typical) ** 2
        square[square == 0] = 1
        relative = variance / square
        doubt = np.maximum(1 - counts / _THIN, 0)
        relative += doubt * (np.average(relative, weights=counts) - relative)
        size = typical * np.sqrt(square)
        spread = size * np.sqrt(np.where(relative > 1e-20, relative, 1))

        counts = np.append(counts, 0)
        mean, spread, size = (np.append(item, 0) for item in (mean, spread, size))
        # An empty column is taken to be like the others on its scale.
        scale = entries.outline.scales.of(np.append(np.arange(len(n)), -1).astype(np.int32))
        share = counts / np.maximum(np.bincount(scale, counts), 1)[scale]
        for item, default in ((mean, 0.0), (spread, 1.0), (size, 1.0)):
            common = np.bincount(scale, share * item)[scale]
            item[counts == 0] = np.where(common == 0, default, common)[counts == 0]
        return cls(counts, mean, spread, size, *_bounds(entries.outline, counts[:-1]))

    def units(self, center: bool) -> Units:
        return Units(self.mean, self.spread) if center else Units(0 * self.mean, self.size)

    def clip(self, estimates: Floats, cols: Codes) -> Floats:
        if np.isinf(self.low).all():
            return estimates
        return np.clip(estimates, self.low.take(cols), self.high.take(cols))

    def pull(self, cells: Cells, units: Units) -> Floats:
        """How far each cell's own value has moved its column's mean, in those units."""
        mean = units.standardize(self.mean[cells.cols], cells.cols)
        return np.nan_to_num(cells.own - mean) / np.maximum(self.counts[cells.cols] - 1, 1)

    def baseline(self, lines: Rows, cells: Cells, units: Units) -> Floats:
        """Rank 0: the column's mean, moved by the row's mean standard score elsewhere."""
        cols, stretch = cells.cols, units.spread / self.spread
        mean = (self.mean - units.center) / units.spread
        asked, row = np.unique(cells.rows, return_inverse=True)
        lines = lines.take(asked)
        scores = (lines.values - mean[lines.others]) * stretch[lines.others]
        own = lines.with_values(scores).cells(row.astype(np.int32), cols).own
        total = np.bincount(lines.owners, scores, len(lines))[row] - np.nan_to_num(own)
        n_others = lines.counts[row] - ~np.isnan(own)
        return (
            mean[cols] - self.pull(cells, units) + total / (n_others + _ROW_PRIOR) / stretch[cols]
        )


def standardized(lines: Rows, units: Units) -> Rows:
    return lines.with_values(units.standardize(lines.values, lines.others))
