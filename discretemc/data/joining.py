"""Bring together two sets of entries, each of which has labels, codes and scales of its own."""

import numpy as np

from discretemc._utils.arrays import Codes
from discretemc._utils.params import check_choice
from discretemc.data import network
from discretemc.data.categories import renumbered, with_new_categories
from discretemc.data.features import join_features
from discretemc.data.growth import grow_scales
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations
from discretemc.data.repeats import POLICIES, Duplicates, resolve_repeats
from discretemc.data.scales import Scales
from discretemc.data.validation import check_same_words


def extended(old: Observations, more: Observations, duplicates: Duplicates) -> Observations:
    """What ``old.extend(more)`` gives."""
    if old.is_network:
        more = network.further_ties(old, more, duplicates)
    row_axis, row_of_more = old.row_axis.extend(more.row_axis)
    col_axis, col_of_more = old.col_axis.extend(more.col_axis)
    known = with_new_categories(old.scales, more, col_of_more)
    more = _numbered_as(more, known, col_of_more)
    check_same_words(known, more.scales, col_of_more, more.col_axis, more.col_codes)
    merged = old._with(
        row_axis=row_axis,
        col_axis=col_axis,
        row_features=join_features(old.row_features, more.row_features),
        col_features=join_features(old.col_features, more.col_features),
    )
    rows = np.concatenate([old.row_codes, row_of_more.take(more.row_codes)])
    cols = np.concatenate([old.col_codes, col_of_more.take(more.col_codes)])
    values = np.concatenate([old.values, more.values])
    check_choice("duplicates", duplicates, POLICIES)
    if (row_of_more < old.shape[0]).any():  # or else no cell can be in both
        rows, cols, values = resolve_repeats(
            rows, cols, values, merged.shape, duplicates, merged.name_cell
        )
    n_kept = len(old) if len(values) == len(old) + len(more) else 0
    if old.is_network:
        scales = Scales.shared(network.grown_scale_of_ties(old, values, n_kept), len(col_axis))
    else:
        scales = grow_scales(
            known, more.scales, col_of_more, cols, values, n_kept, len(row_axis), old.n_remote
        )
    merged._set_entries(rows, cols, values, scales, n_kept)
    return merged


def moved_to_columns(entries: Observations, other: Observations) -> Observations:
    """What ``entries.on_columns_of(other)`` gives."""
    col_of_own = other.col_axis.encode(entries.col_labels)
    own = _numbered_as(entries, other.scales, col_of_own)
    check_same_words(other.scales, own.scales, col_of_own, own.col_axis, own.col_codes)
    row_features = None
    if entries.row_features is not None and other.row_features is not None:
        row_features = entries.row_features.encoded_like(other.row_features)
    moved = own._with(
        col_axis=other.col_axis,
        col_codes=col_of_own[own.col_codes],
        scales=other.scales,
        row_features=row_features,
        col_features=other.col_features,
        directed=None,
    )
    return moved.take(moved.col_codes != UNKNOWN)


def _numbered_as(entries: Observations, known: Scales, col_of_own: Codes) -> Observations:
    """With the known numbers for categories, less the entries of those that are not known."""
    values, scales = renumbered(known, entries, col_of_own)
    if scales is entries.scales:
        return entries
    return entries._with(values=values, scales=scales).take(~np.isnan(values))
