"""How scales change when more entries arrive."""

from dataclasses import replace

import numpy as np

from discretemc._utils.arrays import Codes, Floats, frozen
from discretemc.data.inference import infer_levels
from discretemc.data.scales import Scale, Scales


def _scale_for_new_column(scales: Scales, offered: Scale, values: Floats) -> int | None:
    """The existing scale that a new column belongs on, if any."""
    commonest = int(scales.of(np.array([-1], np.int32))[0])
    common = scales[commonest]
    if offered.declared:
        same = offered.names == common.names and np.array_equal(offered.levels, common.levels)
        return commonest if same else None
    return commonest if np.isin(values, common.levels).all() else None


def grow_scales(
    old: Scales, offered: Scales, col_of_offered: Codes, cols: Codes, values: Floats, n_old: int
) -> Scales:
    """Scales for old and new entries together; those from ``n_old`` on are new.

    A column keeps its scale. An inferred scale takes in new levels; a declared one does not.
    """
    new_cols, new_values = cols[n_old:], values[n_old:]
    added: dict[int, int] = {}
    arrivals = np.flatnonzero(col_of_offered >= len(old.of_column))
    of_new = np.zeros(len(arrivals), np.int32)
    for arrival, own in enumerate(arrivals if len(old) > 1 or len(offered) > 1 else ()):
        source = int(offered.of_column[own])
        if len(old) == 1 and not offered.declared[source]:
            continue
        shown = new_values[new_cols == col_of_offered[own]]
        position = _scale_for_new_column(old, offered[source], shown)
        if position is None:
            position = added.setdefault(source, len(old) + len(added))
        of_new[arrival] = position
    of_column = frozen(np.append(old.of_column, of_new))
    grown = replace(old, of_column=of_column) if len(arrivals) else old
    if added:
        grown = Scales.pack([*old, *(offered[source] for source in added)], of_column)

    is_novel = grown.snap(new_values, new_cols) != new_values
    if not is_novel.any():
        return grown
    scales, changed = list(grown), np.unique(of_column[new_cols[is_novel]])
    for position in changed[~grown.declared[changed]].tolist():
        levels = infer_levels(values[of_column[cols] == position])
        if len(levels):
            levels = np.union1d(levels, scales[position].levels)
        scales[position] = replace(scales[position], levels=levels)
    return Scales.pack(scales, of_column)
