"""Long tails that would decide a least-squares fit: a few outliers, or values that span decades."""

from collections.abc import Iterator

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Floats, Integers, frozen
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales
from discretemc.data.units import LogScale, Units

_FEWEST_ENTRIES = 10
_ENTRIES_PER_OUTLIER = 50
_GAP_IN_RANGES = 2.0
# The ratio of the 95th percentile to the median, in one column.
_WIDE, _VERY_WIDE = 5.0, 20.0
_MOST_UNEXPLAINED = 0.15
_MOSTLY_POSITIVE = 0.9
_SKEWED = 0.8  # the standard deviation over the mean
_TRUSTED_GROWTH = 100.0  # beyond a column's largest value, where the rest of a row vouches for it


def _entries_by_scale(seen: Observations, is_wanted: Bools) -> Iterator[tuple[int, Integers]]:
    """Each scale that has a wanted column and enough entries to judge, with those entries."""
    scale_of_col = seen.scales.of_column
    wanted = np.unique(scale_of_col[is_wanted])
    if not len(wanted):
        return
    offsets, order = indexing.group(scale_of_col.take(seen.col_codes), len(seen.scales))
    for scale in wanted.tolist():
        if offsets[scale + 1] - offsets[scale] >= _FEWEST_ENTRIES:
            yield scale, order[offsets[scale] : offsets[scale + 1]]


def _top_of_bulk(ordered: Floats) -> float:
    """The highest of the sorted values that no wide gap parts from the rest."""
    n_most = max(len(ordered) // _ENTRIES_PER_OUTLIER, 1)
    bottom, below, above = ordered[n_most], ordered[-n_most - 1 : -1], ordered[-n_most:]
    is_gap = (below > bottom) & (above - below > _GAP_IN_RANGES * (below - bottom))
    if bottom >= 0 and is_gap.any():
        # Wide gaps are usual in a skewed tail, so this one must be wide in logarithms too.
        is_gap &= above / below.clip(1e-300) > below / np.median(ordered[ordered > 0])
    return below[is_gap.argmax()] if is_gap.any() else ordered[-1]


def _has_even_levels(scales: Scales) -> bool:
    """Whether all is on one scale of levels with no wide gap, as ratings are."""
    if len(scales) > 1 or len(scales.levels) < 2:
        return False
    gaps = np.diff(scales.levels / 2)
    return bool(gaps.max() / _GAP_IN_RANGES <= gaps.min())


def winsorize(seen: Observations) -> Observations:
    """The entries with each isolated outlier moved to the nearest ordinary value of its scale.

    Outliers are at most a fiftieth of a scale's entries at either end, beyond a gap of twice the
    range of the rest. Those that agree with each other, in one row or as a whole column, are real.
    """
    if _has_even_levels(seen.scales):
        return seen
    n_cols, scale, units = seen.shape[1], seen.scales.of_column, Units.of(seen)
    center, spread = units.center[:n_cols], units.spread[:n_cols]
    peak = indexing.moments(seen.values, seen.col_codes, center, 1 / spread)[:, 2]
    # Outliers inflate the spread, so among n entries no standard score exceeds the root of n.
    is_suspect = peak > np.minimum(0.7 * np.sqrt(np.bincount(scale, seen.col_counts)), 5)[scale]
    if not is_suspect.any():
        return seen
    values = seen.values.copy()
    for _, entries in _entries_by_scale(seen, is_suspect):
        ordered = np.sort(values[entries])
        with np.errstate(over="ignore"):
            low, high = -_top_of_bulk(-ordered[::-1]), _top_of_bulk(ordered)
        values[entries] = values[entries].clip(low, high)
    moved = np.flatnonzero(values != seen.values)
    rows, cols = seen.row_codes[moved], seen.col_codes[moved]
    in_row, in_col = np.bincount(rows)[rows], np.bincount(cols)[cols]
    is_real = (in_row > 1) | ((in_col > 1) & (in_col == seen.col_counts[cols]))
    if is_real.all():
        return seen
    values[moved[is_real]] = seen.values[moved[is_real]]
    return seen._with(values=frozen(values))


def _less_group_means(values: Floats, groups: Integers) -> Floats:
    return values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _rows_explain(logs: Floats, rows: Integers) -> bool:
    """Whether the logarithms differ between rows far more than within them."""
    n_spare = len(rows) - len(np.unique(rows))
    within = np.square(_less_group_means(logs, rows)).sum()
    return n_spare >= _FEWEST_ENTRIES and bool(within / n_spare < _MOST_UNEXPLAINED * logs.var())


def log_scale(seen: Observations, units: Units) -> LogScale | None:
    """Logarithms for every skewed scale with no negative value, if any of them spans decades.

    They go together, as a column that stayed linear would be a poor predictor of logarithms. A fit
    in logarithms estimates medians, which fall short of means as far as the fit is unsure, so
    merely wide scales get them only if a row's level tells most of its values.
    """
    is_skewed = (units.center > 0) & (units.spread > _SKEWED * units.center)
    cofactors, knees = np.zeros((2, len(seen.scales)))
    widest, wide_logs, wide_rows = 0.0, [], []
    for scale, entries in _entries_by_scale(seen, is_skewed[:-1]):
        values = seen.values[entries]
        if values.min() < 0 or np.median(values) == 0:
            continue
        positive = entries[values > 0]
        # Below its cofactor a value is treated linearly, which only zeros need.
        has_zeros = len(positive) < len(entries)
        cofactor = seen.values[positive].min() * (1 if has_zeros else 1e-3)
        cofactors[scale] = max(cofactor, values.max() * 1e-100)
        knees[scale] = np.arcsinh(values.max() / cofactors[scale])
        logs = _less_group_means(np.log(seen.values[positive]), seen.col_codes[positive])
        width = np.quantile(logs, 0.95) - np.median(logs)
        if len(positive) > _MOSTLY_POSITIVE * len(entries):  # or a median would often be zero
            widest = max(widest, width)
        if width >= np.log(_WIDE):
            wide_logs.append(logs)
            wide_rows.append(seen.row_codes[positive])
    if not wide_logs:
        return None
    if _rows_explain(np.concatenate(wide_logs), np.concatenate(wide_rows)):
        knees += np.log(_TRUSTED_GROWTH)
    elif widest < np.log(_VERY_WIDE):
        return None
    of_col = seen.scales.of_any_column
    return LogScale(cofactors[of_col], knees[of_col])


def robust_units(seen: Observations) -> tuple[Observations, Units]:
    """The entries, winsorized, and their units, logarithmic where the values span decades."""
    seen = winsorize(seen)
    units = Units.of(seen)
    logs = log_scale(seen, units)
    return seen, units if logs is None else Units.of(seen, logs)
