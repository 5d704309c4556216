"""How scales change when more entries arrive."""

from dataclasses import replace

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc.data.inference import (
    as_continuous,
    count_values,
    group_columns,
    in_one_part,
    scale_from_counts,
)
from discretemc.data.scales import UNBOUNDED, Scale, Scales


def _has_declared_levels(scale: Scale) -> bool:
    return scale.declared and len(scale.levels) > 0


def _with_new_columns(old: Scales, offered: Scales, col_of_offered: Codes) -> Scales:
    """New columns on the commonest scale, unless they come with other declared levels."""
    arrivals = np.flatnonzero(col_of_offered >= len(old.of_column))
    if not len(arrivals):
        return old
    commonest = int(old.of_any_column[-1])
    scales, common = list(old), old[commonest]
    of_new = np.full(len(arrivals), commonest, np.int32)
    sources = offered.of_column[arrivals]
    for source in np.unique(sources[offered.declared[sources]]).tolist():
        scale = offered[source]
        if scale.names != common.names or not np.array_equal(scale.levels, common.levels):
            of_new[sources == source] = len(scales)
            scales.append(scale)
    return Scales.pack(scales, np.append(old.of_column, of_new))


def _scale_for(values: Floats, like: Scale) -> Scale:
    """The scale of these values, keeping what was declared of the scale that they were on."""
    scale = scale_from_counts([count_values(values)])
    if like.declared:
        scale = as_continuous(scale)
    if like.has_declared_bounds:  # a value outside them is refused later, with its place
        scale = replace(scale, bounds=like.bounds, has_declared_bounds=True)
    return scale


def _regrouped(
    scales: Scales, is_unsettled: Bools, n_old_cols: int, cols: Codes, values: Floats, n_rows: int
) -> Scales:
    """Move columns off the scales that the entries now show they do not belong on."""
    counts = indexing.count(cols, len(scales.of_column))
    groups = group_columns(in_one_part(values, cols), counts, n_rows)
    is_old = np.arange(len(counts)) < n_old_cols
    result, of_column = list(scales), scales.of_column.copy()
    for position in np.unique(scales.of_column[is_unsettled]).tolist():
        scale, is_member = scales[position], (scales.of_column == position) & (counts > 0)
        may_move = is_member & is_unsettled
        # The scale stays with the columns that are settled, or else with its old ones.
        is_keeper = is_member & ~is_unsettled
        if not is_keeper.any():
            is_keeper = is_member & is_old if (is_member & is_old).any() else is_member
        home = np.bincount(groups[is_keeper], counts[is_keeper]).argmax()
        for group in np.unique(groups[may_move & (groups != home)]).tolist():
            movers = may_move & (groups == group)
            like = scale if len(scales) == 1 or is_old[movers].any() else Scale()
            of_column[movers] = len(result)
            result.append(_scale_for(values[movers[cols]], like))
        has_lost_old_columns = (of_column != position)[is_member & is_old].any()
        if has_lost_old_columns:
            result[position] = _scale_for(values[of_column[cols] == position], scale)
    return Scales.pack(result, of_column)


def _widened(scale: Scale, values: Floats) -> Scale:
    """An inferred scale that takes in these values. It loses no level while it has levels."""
    if not len(scale.levels):
        return scale if scale.has_declared_bounds else replace(scale, bounds=UNBOUNDED)
    unseen = np.setdiff1d(scale.levels, values)  # replaced, or held on a cluster
    return _scale_for(np.append(values, unseen), scale)


def grow_scales(
    old: Scales,
    offered: Scales,
    col_of_offered: Codes,
    cols: Codes,
    values: Floats,
    n_old: int,
    n_rows: int,
    n_remote: int,
) -> Scales:
    """Scales for old and new entries together; those from ``n_old`` on are new.

    An inferred scale takes in new levels; a declared one does not. A column keeps its scale,
    unless it is new or thin and its values show that it needs another, which comes after the old.
    """
    new_cols, new_values = cols[n_old:], values[n_old:]
    scales = _with_new_columns(old, offered, col_of_offered)
    n_cols, n_old_cols = len(scales.of_column), len(old.of_column)
    is_fixed = np.array([_has_declared_levels(scale) for scale in scales])[scales.of_column]

    is_known_level = scales.nearest_levels(new_values, new_cols) == new_values
    is_known_level &= scales.is_discrete(new_cols)
    n_unknown = indexing.count(new_cols[~is_known_level], n_cols)
    if not n_unknown.any():
        return scales
    n_before = indexing.count(cols[:n_old], n_cols)
    has_doubled = indexing.count(new_cols, n_cols) >= n_before
    is_unsettled = (n_unknown > 0) & (has_doubled | scales.is_closed[scales.of_column])
    # Levels declared for the whole matrix hold for new columns too; those of other columns do not.
    is_guest = (np.arange(n_cols) >= n_old_cols) & (scales.of_column < len(old)) & (len(old) > 1)
    is_unsettled &= ~is_fixed | is_guest
    if n_remote:  # the entries that would speak for the old columns are elsewhere
        is_unsettled[:n_old_cols] = False
        is_unsettled &= is_guest
    if is_unsettled.any():
        scales = _regrouped(scales, is_unsettled, n_old_cols, cols, values, n_rows)

    is_novel = scales.nearest_levels(new_values, new_cols) != new_values
    is_novel |= scales.clip(new_values, new_cols) != new_values
    grown = list(scales)
    for position in np.unique(scales.of_column[new_cols[is_novel]]).tolist():
        if not _has_declared_levels(grown[position]):
            grown[position] = _widened(grown[position], values[scales.of_column[cols] == position])
    return Scales.pack(grown, scales.of_column)
