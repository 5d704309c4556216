"""Work out each column's scale from the values alone, in a wide table or in long entries.

``sharing`` decides which columns go together, and ``levels`` what scale each group is on.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets
from discretemc.data.levels import (
    MOST_FRACTIONAL_LEVELS,
    MOST_RATING_STEPS,
    are_levels,
    is_whole,
    scale_of,
)
from discretemc.data.scales import Scale, Scales
from discretemc.data.sharing import pools_of
from discretemc.data.tally import Tally

# Calls function(values, cols, *arguments) on each part of the entries, and lists the results.
MapParts = Callable[..., list[Any]]

_SAMPLE_SIZE = 2**17
_LEAST_SAMPLE_OF_COLUMN = 16
_GLANCE = 2048
_FEW_VALUES = 10


def _plainly_measured(table: Floats) -> Bools:
    """Columns whose first rows are fractions that do not repeat: most, in a table of reals."""
    n_rows = 8 * MOST_FRACTIONAL_LEVELS  # enough even if most of their cells are gaps
    top = np.sort(table[:n_rows].T, axis=1)
    distinct = np.count_nonzero(top[:, 1:] > top[:, :-1], axis=1) + 1
    too_many = min(MOST_FRACTIONAL_LEVELS, max(MOST_RATING_STEPS + 1, np.sqrt(2 * len(table))))
    return (distinct > too_many) & (np.abs(top - np.rint(top)) > 0).any(axis=1)


def _columns_with_levels(tally: Tally) -> Tally:
    """The tally less its real-valued columns."""
    if are_levels(tally.levels, int(tally.counts.sum())):
        return tally
    has_levels = tally.count_by_column(~is_whole(tally.values)) == 0
    has_levels[~has_levels] = [
        are_levels(column.values, int(column.counts.sum()))
        for column in tally.of_columns(~has_levels).each_column()
    ]
    # A thin column of half stars proves nothing alone, but it can agree with the others.
    is_unknown = ~np.isin(tally.values, tally.of_columns(has_levels).values)
    return tally.of_columns(tally.count_by_column(is_unknown) == 0)


def infer_table_scales(table: Floats, cols: Integers) -> tuple[list[Scale], Codes]:
    """Scales for those columns of a table with NaN gaps, and each one's position among them.

    Real-valued columns never share a scale, since each may have its own unit.
    """
    tally = _columns_with_levels(Tally.of_table(table, cols[~_plainly_measured(table)[cols]]))
    is_full = np.zeros(table.shape[1], bool)
    is_full[tally.columns] = 2 * tally.n_entries >= len(table)
    scales: list[Scale] = []
    scale_of_col = np.full(table.shape[1], -1, np.int32)
    for pool in pools_of(tally, is_full, is_table=True):
        scale_of_col[pool.columns] = len(scales)
        scales.append(scale_of(pool.levels, pool.level_counts))

    rest = cols[scale_of_col[cols] < 0]
    lowest = np.fmin.reduce(table, axis=0, initial=np.inf) if len(rest) else np.empty(0)
    if scales:
        is_empty = lowest[rest] == np.inf
        scale_of_col[rest[is_empty]] = np.bincount(scale_of_col[scale_of_col >= 0]).argmax()
        rest = rest[~is_empty]
    scale_of_col[rest] = len(scales) + np.arange(len(rest))
    scales += [_real_scale(low) for low in lowest[rest].tolist()]
    return scales, scale_of_col[cols]


def _real_scale(lowest: float) -> Scale:
    return Scale(bounds=(0.0 if 0 <= lowest < np.inf else -np.inf, np.inf))


def _sample(values: Floats, cols: Codes, rate_of_column: Floats) -> tuple[Floats, Codes]:
    if (rate_of_column >= 1).all():
        return values, cols
    chosen = indexing.sample(cols, rate_of_column)
    return values.take(chosen), cols.take(chosen)


def group_columns(map_parts: MapParts, col_counts: Offsets, n_rows: int) -> Codes:
    """A number for each column, the same for those that share a scale.

    Large data are judged by a sample, which has all the entries of thin columns. A column with
    no entries joins the largest group.
    """
    least_rate = _SAMPLE_SIZE / max(int(col_counts.sum()), 1)
    rates = np.maximum(least_rate, _LEAST_SAMPLE_OF_COLUMN / np.maximum(col_counts, 1))
    values, cols = (np.concatenate(part) for part in zip(*map_parts(_sample, rates), strict=True))
    pools = pools_of(Tally.of_entries(values, cols), 2 * col_counts >= n_rows, is_table=False)
    largest = np.argmax([len(pool.starts) for pool in pools]) if pools else 0
    groups = np.full(len(col_counts), largest, np.int32)
    for group, pool in enumerate(pools):
        groups[pool.columns] = group
    return groups


def count_values(values: Floats) -> pd.Series | float:
    """How often each value occurs; or just the lowest, of fractions too many to be levels."""
    first_seen = pd.unique(values[:_GLANCE])
    if len(first_seen) <= _FEW_VALUES:  # a comparison for each is far quicker than hashing
        counts = pd.Series([np.count_nonzero(values == v) for v in first_seen], first_seen, int)
        if counts.sum() == len(values):
            return counts
    for part in values[:_GLANCE], values:
        counts = pd.Series(part, copy=False).value_counts(sort=False)
        if len(counts) > MOST_FRACTIONAL_LEVELS and not is_whole(counts.index.to_numpy()).all():
            return float(values.min())
    return counts


def scale_from_counts(parts: list[pd.Series | float]) -> Scale:
    """The scale of values that ``count_values`` counted in parts."""
    if any(isinstance(part, float) for part in parts):
        lows = [part if isinstance(part, float) else part.index.min() for part in parts]
        return _real_scale(np.nanmin(lows))
    counts = pd.concat(parts)
    distinct, position = np.unique(counts.index.to_numpy(float) + 0.0, return_inverse=True)
    return scale_of(distinct, np.bincount(position, counts.to_numpy()).astype(float))


def _count_by_group(values: Floats, cols: Codes, groups: Codes) -> list[pd.Series | float]:
    n_groups = int(groups.max(initial=0)) + 1
    if n_groups == 1:
        return [count_values(values)]
    offsets, order = indexing.group(groups.take(cols), n_groups)
    return [count_values(values[entries]) for entries in np.split(order, offsets[1:-1])]


def as_continuous(scale: Scale) -> Scale:
    """An inferred scale, once the user has declared that it has no levels."""
    lowest = scale.levels[0] if len(scale.levels) else scale.bounds[0]
    return replace(_real_scale(lowest), declared=True)


def infer_scales_in_parts(
    map_parts: MapParts, col_counts: Offsets, n_rows: int, declared: Scale | None = None
) -> Scales:
    """``infer_scales`` for entries that lie in parts, perhaps on other machines."""
    if declared is not None and len(declared.levels):
        return Scales.shared(declared, len(col_counts))
    groups = group_columns(map_parts, col_counts, n_rows)
    counted = zip(*map_parts(_count_by_group, groups), strict=True)
    scales = [scale_from_counts(list(parts)) for parts in counted]
    return Scales.pack(scales if declared is None else list(map(as_continuous, scales)), groups)


def in_one_part(values: Floats, cols: Codes) -> MapParts:
    return lambda function, *arguments: [function(values, cols, *arguments)]


def infer_scales(
    values: Floats, cols: Codes, shape: tuple[int, int], declared: Scale | None = None
) -> Scales:
    """The scales of long entries. Declared levels hold for every column."""
    col_counts = indexing.count(cols, shape[1])
    return infer_scales_in_parts(in_one_part(values, cols), col_counts, shape[0], declared)
