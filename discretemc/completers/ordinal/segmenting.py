"""Choose each column's link, and its segments, from the values seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc.completers.ordinal.links import Links
from discretemc.core.shards import Entries, Shard, Shards
from discretemc.data.observations import Observations

_SAMPLE_SIZE = 2**17
_ALWAYS_STEPS = 11
_MOST_STEPS = 32
_MOST_RAMPS = 24
_ENTRIES_PER_RAMP = 40
_SMALLEST_SEGMENT = 8
_COMMON_COUNT = 12
_COMMON_SHARE = 1 / 200
_STRAY = 10
_UNSEEN_COUNT = 0.25
_ENTRIES_TO_STAND_ALONE = 8
_ENTRIES_PER_OWN_CUT = 100


class Segments(NamedTuple):
    """One link's part of the arrays of ``Links``."""

    lows: Floats
    highs: Floats
    counts: Floats
    cuts: Floats


def has_steps_only(n_levels: int, n_entries: float) -> bool:
    """Whether a scale is short enough for each level to have a step of its own."""
    return 0 < n_levels <= max(_ALWAYS_STEPS, min(_MOST_STEPS, n_entries / 5))


def _first_of_each_segment(counts: Floats, n: int) -> Integers:
    """Group sorted distinct values: a common one alone, the rest in equal spans of normal score."""
    n_ramps = min(n // _ENTRIES_PER_RAMP + 1, _MOST_RAMPS)
    below = np.cumsum(counts) - counts
    reach = -ndtri(min(_SMALLEST_SEGMENT / n, 0.5))
    ranks = n * ndtr(reach * (2 * np.arange(1, n_ramps) - n_ramps) / max(n_ramps - 2, 2))
    common = np.flatnonzero(counts >= max(_COMMON_COUNT, n * _COMMON_SHARE))
    firsts = np.unique(np.concatenate([[0], np.searchsorted(below, ranks), common, common + 1]))
    return firsts[firsts < len(counts)]


def _tamed_top(distinct: Floats, first: int) -> float:
    """Where the last ramp, which starts at that value, ends: a stray value does not stretch it."""
    upper = distinct[max(first, len(distinct) // 2) :]
    if len(upper) < 4:
        return float(upper[-1])
    start, middle = float(upper[0]), float(upper[len(upper) // 2])
    return float(upper[upper <= start + _STRAY * (middle - start)][-1])


def segment(values: Floats, levels: Floats, n_entries: float) -> Segments:
    """The link for ``n_entries`` values, of which these are a sample. Cuts are normal scores."""
    if has_steps_only(len(levels), n_entries):
        lows = highs = levels
        counts = np.bincount(np.searchsorted(levels, values), minlength=len(levels)).astype(float)
    else:
        distinct, tally = np.unique(values if len(values) else [0.0], return_counts=True)
        firsts = _first_of_each_segment(tally.astype(float), max(len(values), 1))
        lows, highs = distinct[firsts], distinct[np.append(firsts[1:], 0) - 1]
        counts = np.add.reduceat(tally, firsts).astype(float)
        highs[-1] = _tamed_top(distinct, firsts[-1])
        lows[0] = -_tamed_top(-distinct[::-1], len(distinct) - np.append(firsts, len(distinct))[1])
        joins = np.flatnonzero((highs > lows)[:-1] & (highs > lows)[1:])
        highs[joins] = lows[joins + 1] = highs[joins] / 2 + lows[joins + 1] / 2
    below = np.cumsum(np.append(0, counts + _UNSEEN_COUNT))
    cuts = ndtri((below + 0.5) / (below[-1] + 1))
    counts *= n_entries / max(len(values), 1)
    last = highs[-1:]
    return Segments(np.append(lows, last), np.append(highs, last), np.append(counts, 0), cuts)


def _sample(shard: Shard, rate_of_column: Floats) -> tuple[Codes, Floats]:
    """Entries chosen by their cell alone, so that any split into shards gives the same ones."""
    entries, parts = shard.observations, []
    for start in range(0, len(entries), _SAMPLE_SIZE):
        part = slice(start, start + _SAMPLE_SIZE)
        cols = entries.col_codes[part]
        cells = entries.row_codes[part].astype(np.int64) << 32 | cols
        luck = pd.util.hash_array(cells) >> np.uint64(11)
        parts.append(start + np.flatnonzero(luck < rate_of_column[cols] * 2.0**53))
    chosen = np.concatenate(parts) if parts else slice(0)
    return entries.col_codes[chosen], entries.values[chosen]


def _share_between_columns(scores: Floats, cols: Codes) -> float:
    counts = np.bincount(cols)
    n_spare = len(scores) - np.count_nonzero(counts)
    between = (np.bincount(cols, scores) ** 2 / np.maximum(counts, 1)).sum()
    within = (np.square(scores).sum() - between) / max(n_spare, 1)
    return 1 - within / scores.var() if n_spare and scores.var() > 0 else 0.0


def _columns_differ(cols: Codes, values: Floats) -> bool:
    """Whether a value's column says much about its rank, or about how extreme it is."""
    order = np.lexsort((cols, values))
    cols, values = cols[order], values[order]
    ranks = np.searchsorted(values, values) + np.searchsorted(values, values, "right")
    return (
        _share_between_columns(ranks.astype(float), cols) > 0.5
        or _share_between_columns(np.abs(ranks - len(ranks)).astype(float), cols) > 0.35
    )


def _own_links(shard: Shard, stands_alone: Bools) -> list[Segments]:
    entries = shard.observations
    offsets, order = entries.by_col()
    links = []
    for col in shard.span.start + np.flatnonzero(stands_alone[shard.span]):
        values = entries.values[order[offsets[col] : offsets[col + 1]]]
        levels = entries.scales[entries.scales.of_column[col]].levels
        links.append(segment(values, levels, len(values)))
    return links


def choose_links(entries: Entries, by_column: Shards[Shard]) -> Links:
    """One link for each scale, but one of its own for a column that can and should have it."""
    outline: Observations = entries.outline
    scales, col_counts = outline.scales, entries.col_counts
    scale_of_col = scales.of(np.append(np.arange(outline.shape[1]), -1).astype(np.int32))
    n_entries = np.bincount(scales.of_column, col_counts, len(scales))
    rates = _SAMPLE_SIZE / np.maximum(n_entries, 1)
    parts = by_column.map(_sample, rates[scales.of_column])
    cols, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    links, stands_alone = [], np.zeros(outline.shape[1], bool)
    cols_of_scale = pd.Series(scales.of_column).groupby(scales.of_column).indices
    sampled = pd.Series(cols).groupby(scales.of_column[cols]).indices
    for scale in range(len(scales)):
        levels, part = scales[scale].levels, sampled.get(scale, slice(0))
        links.append(segment(values[part], levels, n_entries[scale]))
        if len(members := cols_of_scale.get(scale, ())) < 2:
            continue
        counts = col_counts[members]
        if has_steps_only(len(levels), n_entries[scale]):
            enough = counts >= max(_ENTRIES_PER_OWN_CUT * len(levels), outline.shape[0] / 3)
            stands_alone[members] = enough & (len(levels) > 2) & (enough.mean() > 0.5)
        elif _columns_differ(cols[part], values[part]):
            stands_alone[members] = counts >= _ENTRIES_TO_STAND_ALONE
    of_column = scale_of_col.copy()
    if stands_alone.any():
        of_column[:-1][stands_alone] = len(links) + np.arange(stands_alone.sum())
        links += [link for part in by_column.map(_own_links, stands_alone) for link in part]
    offsets = np.cumsum([0] + [len(link.cuts) for link in links], dtype=np.int64)
    lows, highs, counts, cuts = (np.concatenate(part) for part in zip(*links, strict=True))
    link_of_slot = np.repeat(np.arange(len(links)), np.diff(offsets))
    in_use = np.bincount(of_column[:-1], col_counts, len(links))
    counts *= (in_use / np.maximum(np.bincount(link_of_slot, counts), 1))[link_of_slot]
    return Links(of_column, offsets, lows, highs, counts, cuts)
