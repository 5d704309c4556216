"""Refuse entries that do not fit the scales that they are to have."""

from collections.abc import Callable

import numpy as np

from discretemc._utils.arrays import Codes, Floats, slices
from discretemc.data.labels import Labels, plain
from discretemc.data.scales import Scale, Scales
from discretemc.data.values import is_off_level, outside_levels

_CHUNK = 2**20


def _illegal(value: float, place: str, scale: Scale) -> ValueError:
    low, high = scale.bounds
    if scale.has_declared_bounds and not low <= value <= high:
        return ValueError(
            f"the value {plain(value)!r} at {place} is outside the bounds ({low:g}, {high:g})"
        )
    return outside_levels(value, place, scale)


def _nearest_allowed(values: Floats, cols: Codes, scales: Scales) -> Floats:
    """Only what was declared binds: inferred levels and bounds give way to new entries."""
    scale = scales.of(cols)
    values, bounded = values.copy(), np.flatnonzero(scales.has_declared_bounds[scale])
    values[bounded] = values[bounded].clip(*scales.bounds[scale[bounded]].T)
    has_levels = scales.declared & (scales.sizes > 0)
    return np.where(has_levels[scale], scales.nearest_levels(values, cols), values)


def hold_to_scales(
    rows: Codes, cols: Codes, values: Floats, scales: Scales, name_cell: Callable[[int, int], str]
) -> None:
    """Refuse a value outside declared levels or bounds, and round the rest exactly, in place."""
    if not (scales.has_declared_bounds | scales.declared).any():
        return
    for chunk in slices(len(values), _CHUNK):
        part, nearest = values[chunk], _nearest_allowed(values[chunk], cols[chunk], scales)
        is_illegal = is_off_level(part, nearest)
        if is_illegal.any():
            entry = chunk.start + is_illegal.argmax()
            scale = scales[scales.of_column[cols[entry]]]
            raise _illegal(values[entry], name_cell(rows[entry], cols[entry]), scale)
        values[chunk] = nearest


def check_same_words(
    known: Scales, offered: Scales, col_of_offered: Codes, offered_axis: Labels, offered_cols: Codes
) -> None:
    """Refuse entries that spell the levels of a known column in other words, or in numbers."""
    if not (known.names or offered.names):
        return
    for own in np.unique(offered_cols):
        col = col_of_offered[own]
        if not 0 <= col < len(known.of_column):
            continue
        words = known.names.get(known.of_column[col])
        if words != offered.names.get(offered.of_column[own]):
            raise ValueError(
                f"column {plain(offered_axis.index[own])!r} has other levels than before, "
                f"when they were {list(words) if words else 'numbers'}"
            )
