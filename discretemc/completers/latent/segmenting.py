"""Choose each column's link, and its segments, from the values seen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets, slices
from discretemc.completers.latent.links import Links
from discretemc.completers.latent.shapes import (
    Shape,
    possible_shapes,
    standardized,
    straightest_shapes,
    usual_range,
)
from discretemc.core.shards import Entries, Shard, Shards
from discretemc.data.network import cell_keys
from discretemc.data.scales import Scale
from discretemc.data.sharing import mid_ranks, share_between_columns
from discretemc.data.tally import Tally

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
_FEW_COLUMNS, _ENTRIES_AMONG_FEW = 30, 30
_LOG_RAMPS = 40
_MOST_COMPARED_COLUMNS = 200
_COMPARED_CELLS = 2**16


class Segments(NamedTuple):
    """One link's part of the arrays of ``Links``."""

    lows: Floats
    highs: Floats
    counts: Floats
    cuts: Floats
    is_fixed: bool
    ends: tuple[float, float]
    fences: tuple[float, float]


def has_steps_only(scale: Scale, n_entries: float) -> bool:
    """Whether a scale is closed, and short enough for each level to have a step of its own."""
    most = max(_ALWAYS_STEPS, min(_MOST_STEPS, n_entries / 5))
    return scale.is_closed and len(scale.levels) <= most


def _first_of_each_segment(counts: Floats, n: int, may_rise: bool) -> Integers:
    """Group sorted distinct values: a common one alone, the rest in equal spans of normal score."""
    n_ramps = min(n // _ENTRIES_PER_RAMP + 1, _MOST_RAMPS)
    below = np.cumsum(counts) - counts
    reach = -ndtri(min(_SMALLEST_SEGMENT / n, 0.5))
    ranks = n * ndtr(reach * (2 * np.arange(1, n_ramps) - n_ramps) / max(n_ramps - 2, 2))
    common = np.flatnonzero(counts >= max(_COMMON_COUNT, n * _COMMON_SHARE))
    firsts = np.unique(np.concatenate([[0], np.searchsorted(below, ranks), common, common + 1]))
    if may_rise and len(counts) > 2:  # the link must end in a ramp, which takes two values
        return firsts[firsts < len(counts) - 1]
    return firsts[firsts < len(counts)]


def _tamed_top(distinct: Floats, first: int) -> float:
    """Where the last ramp, which starts at that value, ends: a stray value does not stretch it."""
    upper = distinct[max(first, len(distinct) // 2) :]
    if len(upper) < 4:
        return float(upper[-1])
    start, middle = float(upper[0]), float(upper[len(upper) // 2])
    return float(upper[upper <= start + _STRAY * (middle - start)][-1])


def _steps(values: Floats, levels: Floats) -> tuple[Floats, Floats, Floats]:
    counts = np.bincount(np.searchsorted(levels, values), minlength=len(levels))
    return levels, levels, counts.astype(float)


def _steps_and_ramps(values: Floats, scale: Scale) -> tuple[Floats, Floats, Floats]:
    distinct, tally = np.unique(values, return_counts=True)
    may_rise = scale.is_open and scale.bounds[1] > float(distinct[-1])
    firsts = _first_of_each_segment(tally.astype(float), len(values), may_rise)
    lows, highs = distinct[firsts], distinct[np.append(firsts[1:], 0) - 1]
    highs[-1] = _tamed_top(distinct, firsts[-1])
    lows[0] = -_tamed_top(-distinct[::-1], len(distinct) - np.append(firsts, len(distinct))[1])
    joins = np.flatnonzero((highs > lows)[:-1] & (highs > lows)[1:])
    highs[joins] = lows[joins + 1] = highs[joins] / 2 + lows[joins + 1] / 2
    return lows, highs, np.add.reduceat(tally, firsts).astype(float)


def _normal_scores(counts: Floats) -> Floats:
    below = np.cumsum(np.append(0, counts + _UNSEEN_COUNT))
    return ndtri((below + 0.5) / (below[-1] + 1))


def _fixed_knots(values: Floats, shape: Shape) -> tuple[Floats, Floats]:
    """The values at which a fixed link's ramps meet, and their standard scores."""
    if shape == Shape.STRAIGHT:
        scores = standardized(values)
        return np.array([values.min(), values.max()]), np.array([scores.min(), scores.max()])
    # Short ramps follow the logarithm closely. They go on towards zero, but above the values seen
    # the link goes on straight, since exponential growth there gives wild answers.
    logs = np.log(values)
    below = logs.min() - np.linspace(np.log(10), 0, 8, endpoint=False)
    knots = np.append(below, np.linspace(logs.min(), logs.max(), _LOG_RAMPS + 1))
    return np.exp(knots), (knots - logs.mean()) / logs.std()


def _fences(values: Floats, low: float, high: float) -> tuple[float, float]:
    """Half way from each end of the usual values to the nearest stray, if there is one."""
    below, above = (
        values[values < low].max(initial=-np.inf),
        values[values > high].min(initial=np.inf),
    )
    return float(low / 2 + below / 2), float(high / 2 + above / 2)


def segment(
    values: Floats, scale: Scale, n_entries: float, shape: Shape = Shape.LEARNED
) -> Segments:
    """The link for ``n_entries`` values on that scale, of which these are a sample."""
    n_sampled, is_fixed = max(len(values), 1), False
    if has_steps_only(scale, n_entries):
        ends, fences = (float(scale.levels[0]), float(scale.levels[-1])), (-np.inf, np.inf)
        lows, highs, counts = _steps(values, scale.levels)
        cuts = _normal_scores(counts)
    else:
        values = values if len(values) else np.zeros(1)
        ends = usual_range(values)
        values, fences = values.clip(*ends), _fences(values, *ends)
        is_fixed = shape != Shape.LEARNED
        if is_fixed:
            knots, cuts = _fixed_knots(values, shape)
            lows, highs = knots[:-1], knots[1:]
            ramps = np.searchsorted(knots[1:-1], values)
            counts = np.bincount(ramps, minlength=len(lows)).astype(float)
        else:
            lows, highs, counts = _steps_and_ramps(values, scale)
            cuts = _normal_scores(counts)
    lows, highs = np.concatenate([lows, highs[-1:]]), np.concatenate([highs, highs[-1:]])
    counts = np.concatenate([counts * (n_entries / n_sampled), [0]])
    return Segments(lows, highs, counts, cuts, is_fixed, ends, fences)


def _sample(shard: Shard, rate_of_column: Floats) -> tuple[Codes, Floats]:
    """Entries chosen by their cell alone, so that any split into shards gives the same ones."""
    entries, parts = shard.observations, []
    for part in slices(len(entries), _SAMPLE_SIZE):
        cols = entries.col_codes[part]
        luck = pd.util.hash_array(cell_keys(entries.row_codes[part], cols)) >> np.uint64(11)
        parts.append(part.start + np.flatnonzero(luck < rate_of_column[cols] * 2.0**53))
    chosen = np.concatenate(parts) if parts else slice(0)
    return entries.col_codes[chosen], entries.values[chosen]


def _columns_differ(cols: Codes, values: Floats) -> bool:
    """Whether a value's column says much about its rank, or about how extreme it is."""
    if not len(values):
        return False
    tally = Tally.of_entries(values, cols)
    ranks = mid_ranks(tally)
    return (
        share_between_columns(tally, ranks) > 0.5
        or share_between_columns(tally, np.abs(ranks - 0.5)) > 0.35
    )


def _stand_alone(scale: Scale, counts: Offsets, n_rows: int, cols: Codes, values: Floats) -> Bools:
    """Which of the columns on one scale, with those counts of entries, get links of their own."""
    if has_steps_only(scale, int(counts.sum())):
        enough = counts >= max(_ENTRIES_PER_OWN_CUT * len(scale.levels), n_rows / 3)
        return enough & (len(scale.levels) > 2) & (enough.mean() > 0.5)
    if _columns_differ(cols, values):
        return counts >= _ENTRIES_TO_STAND_ALONE
    return (counts >= max(_ENTRIES_AMONG_FEW, n_rows / 2)) & (len(counts) < _FEW_COLUMNS)


def _own_values(shard: Shard, is_wanted: Bools) -> Iterator[tuple[int, Floats, Scale]]:
    entries = shard.observations
    offsets, order = entries.by_col()
    for col in (shard.span.start + np.flatnonzero(is_wanted[shard.span])).tolist():
        values = entries.values[order[offsets[col] : offsets[col + 1]]]
        yield col, values, entries.scales[entries.scales.of_column[col]]


def _options(values: Floats, scale: Scale) -> list[Shape]:
    return [Shape.LEARNED] if scale.is_closed else possible_shapes(values)


def _own_options(shard: Shard, has_own_link: Bools) -> dict[int, list[Shape]]:
    return {col: _options(values, scale) for col, values, scale in _own_values(shard, has_own_link)}


def _own_links(shard: Shard, has_own_link: Bools, shapes: dict[int, Shape]) -> dict[int, Segments]:
    return {
        col: segment(values, scale, len(values), shapes[col])
        for col, values, scale in _own_values(shard, has_own_link)
    }


def _spaced_rows(shard: Shard, step: int) -> tuple[Codes, Codes, Floats]:
    entries = shard.observations.take(shard.observations.row_codes % step == 0)
    return entries.row_codes // step, entries.col_codes, entries.values


def _choose_shapes(
    by_column: Shards[Shard], has_own_link: Bools, table_shape: tuple[int, int]
) -> dict[int, Shape]:
    """The shape of the link of each column that has one to itself."""
    options: dict[int, list[Shape]] = {}
    for part in by_column.map(_own_options, has_own_link):
        options |= part
    n_rows, n_cols = table_shape
    if n_cols > _MOST_COMPARED_COLUMNS or all(len(own) == 1 for own in options.values()):
        return {col: own[0] for col, own in options.items()}
    step = n_rows * n_cols // _COMPARED_CELLS + 1
    table = np.full((n_rows // step + 1, n_cols), np.nan)
    for rows, cols, values in by_column.map(_spaced_rows, step):
        table[rows, cols] = values
    shapes = straightest_shapes(table, [options.get(col, [Shape.LEARNED]) for col in range(n_cols)])
    return {col: shapes[col] for col in options}


def joined(links: list[Segments], of_column: Codes) -> Links:
    """The links, end to end."""
    offsets = np.cumsum([0] + [len(link.cuts) for link in links], dtype=np.int64)
    parts = list(zip(*links, strict=True))
    return Links(of_column, offsets, *map(np.concatenate, parts[:4]), *map(np.array, parts[4:]))


def _counted(each: list[Segments], of_column: Codes, col_counts: Offsets) -> Links:
    """The links, with counts that add up to the entries of the columns that use them."""
    links = joined(each, of_column)
    in_use = np.bincount(of_column[:-1], col_counts, len(each))
    ratios = in_use / np.maximum(np.bincount(links.link_of_slot, links.counts), 1)
    return replace(links, counts=links.counts * ratios[links.link_of_slot])


def choose_links(entries: Entries, by_column: Shards[Shard]) -> Links:
    """One link for each scale, but one of its own for a column that can and should have it."""
    scales, col_counts = entries.outline.scales, entries.col_counts
    n_rows, n_cols = entries.outline.shape
    n_entries = np.bincount(scales.of_column, col_counts, len(scales))
    is_only_column = (np.bincount(scales.of_column, minlength=len(scales)) == 1)[scales.of_column]
    rates = (_SAMPLE_SIZE / np.maximum(n_entries, 1))[scales.of_column]
    parts = by_column.map(_sample, np.where(is_only_column, 0, rates))
    cols, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    cols_of_scale = pd.Series(scales.of_column).groupby(scales.of_column).indices
    sampled = pd.Series(cols).groupby(scales.of_column[cols]).indices

    links: dict[int, Segments] = {}
    stands_alone = np.zeros(n_cols, bool)
    for position, scale in enumerate(scales):
        members, part = (
            cols_of_scale.get(position, np.empty(0, int)),
            sampled.get(position, slice(0)),
        )
        if len(members) == 1:
            continue
        # Items such as artists differ too much for one logarithm to suit them all.
        is_straight = _options(values[part], scale)[0] == Shape.STRAIGHT
        shape = Shape.STRAIGHT if is_straight else Shape.LEARNED
        links[position] = segment(values[part], scale, n_entries[position], shape)
        if len(members):
            stands_alone[members] = _stand_alone(
                scale, col_counts[members], n_rows, cols[part], values[part]
            )

    of_column = scales.of_any_column.copy()
    of_column[:-1][stands_alone] = len(scales) + np.arange(stands_alone.sum())
    has_own_link = stands_alone | is_only_column
    if has_own_link.any():
        shapes = _choose_shapes(by_column, has_own_link, (n_rows, n_cols))
        for own in by_column.map(_own_links, has_own_link, shapes):
            links |= {int(of_column[col]): link for col, link in own.items()}
    return _counted([links[k] for k in range(len(links))], of_column, col_counts)
