"""Each column's own unit, since the weight of a minor would otherwise depend on it."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc._utils.records import record
from discretemc.completers.moments import column_moments
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.core.shards import Entries
from discretemc.data.observations import Observations
from discretemc.data.units import LogScale, Units

_THIN = 10  # entries, below which a column's own spread cannot be trusted
_ENTRIES_PER_LEVEL = 10
_ROW_PRIOR = 2.0


def _bounds(outline: Observations, counts: Offsets, keeps_sign: bool) -> tuple[Floats, Floats]:
    """The ends of each column's scale. Levels that are just the few values seen set none.

    Without ``keeps_sign``, nor does a measurement's never having been negative.
    """
    scales = outline.scales
    is_thin = np.bincount(scales.of_column, counts, len(scales)) < _ENTRIES_PER_LEVEL * scales.sizes
    is_loose = is_thin & scales.is_closed & ~scales.declared
    if not keeps_sign:
        is_loose |= ~scales.is_closed
    is_loose &= ~scales.has_declared_bounds
    (low, high), scale = scales.limits, scales.of_any_column
    loose_low = np.where(keeps_sign & (low >= 0), 0, -np.inf)
    return np.where(is_loose, loose_low, low)[scale], np.where(is_loose, np.inf, high)[scale]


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
    logs: LogScale | None = None  # as in Units; mean, spread and size are then of logarithms

    @classmethod
    def of(cls, entries: Entries, logs: LogScale | None, keeps_sign: bool) -> Columns:
        counts = entries.col_counts
        mean, deviation = column_moments(entries, logs)
        size = np.hypot(mean, deviation)
        size[size == 0] = 1
        # A thin column's share of variance is shrunk towards that of all the columns.
        relative = (deviation / size) ** 2
        shrinkage = np.maximum(1 - counts / _THIN, 0)
        relative += shrinkage * (np.average(relative, weights=counts) - relative)
        spread = size * np.sqrt(np.where(relative > 1e-20, relative, 1))

        counts = np.append(counts, 0)
        mean, spread, size = (np.append(item, 0) for item in (mean, spread, size))
        # An empty column is taken to be like the others on its scale.
        scale = entries.outline.scales.of_any_column
        share = counts / np.maximum(np.bincount(scale, counts), 1)[scale]
        for item, default in ((mean, 0.0), (spread, 1.0), (size, 1.0)):
            common = np.bincount(scale, share * item)[scale]
            item[counts == 0] = np.where(common == 0, default, common)[counts == 0]
        low, high = _bounds(entries.outline, counts[:-1], keeps_sign)
        return cls(counts, mean, spread, size, low, high, logs)

    def units(self, center: bool) -> Units:
        if center:
            return Units(self.mean, self.spread, self.logs)
        return Units(0 * self.mean, self.size, self.logs)

    def clip(self, estimates: Floats, cols: Codes) -> Floats:
        return np.clip(estimates, self.low.take(cols), self.high.take(cols))

    def own_influence(self, cells: Cells, units: Units) -> Floats:
        """How far each cell's own value has moved its column's mean, in those units."""
        mean = (self.mean[cells.cols] - units.center[cells.cols]) / units.spread[cells.cols]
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
            mean[cols]
            - self.own_influence(cells, units)
            + total / (n_others + _ROW_PRIOR) / stretch[cols]
        )


def standardized(lines: Rows, units: Units) -> Rows:
    return lines.with_values(units.standardize(lines.values, lines.others))
