"""Work out, from the values alone, which are levels and which columns share them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc.data.scales import NO_LEVELS, Scale

MOST_FRACTIONAL_LEVELS = 256
MOST_RATING_STEPS = 20
_GLANCE = 2048
# A column leaves the common scale when it would be expected to show this many entries at the
# levels that it lacks. Ratings of one film vary far more than chance, so thin columns need more.
_EVIDENCE_IF_FULL = 5
_EVIDENCE_IF_THIN = 50


def _is_whole(values: Floats) -> Bools:
    return values == np.rint(values)


def _is_short_lattice(distinct: Floats) -> bool:
    """Whether the sorted values lie on a few equal steps, as a rating scale does."""
    if not 1 < len(distinct) <= MOST_RATING_STEPS + 1:
        return len(distinct) == 1
    halves = distinct / 2 - distinct[0] / 2
    steps = halves / max(np.diff(halves).min(), halves[-1] / (MOST_RATING_STEPS + 0.5))
    return bool(np.abs(steps - np.rint(steps)).max() < 1e-4)


def _looks_discrete(distinct: Floats, n_entries: int) -> bool:
    size = len(distinct)
    repeats_often = size <= MOST_FRACTIONAL_LEVELS and n_entries >= size * max(2, size / 2)
    return (
        bool(_is_whole(distinct).all())
        or repeats_often
        or (size > 2 and _is_short_lattice(distinct))
    )


def infer_levels(values: Floats) -> Floats:
    """The levels of values that share one scale; none if they are measurements."""
    return levels_among(distinct_values(values), len(values))


def distinct_values(values: Floats) -> Floats | None:
    """The sorted distinct values, or None for so many fractions that they cannot be levels."""
    distinct = indexing.few_distinct(values, MOST_FRACTIONAL_LEVELS)
    if distinct is None:
        if not (_is_whole(values[:_GLANCE]).all() and _is_whole(values).all()):
            return None
        distinct = pd.unique(values)
    return np.unique(distinct + 0.0)  # adding zero turns -0.0 into 0.0


def levels_among(distinct: Floats | None, n_entries: int) -> Floats:
    if distinct is None or not _looks_discrete(distinct, n_entries):
        return NO_LEVELS
    return distinct


@dataclass(frozen=True)
class _Tally:
    """How often each value occurs in each column, sorted by column and then by value."""

    cols: Integers
    values: Floats
    counts: Integers

    @classmethod
    def of(cls, table: Floats, cols: Integers) -> "_Tally":
        ordered = table.T[cols]
        ordered.sort(axis=1)
        starts = ~np.isnan(ordered)
        ends = np.count_nonzero(starts, axis=1)
        starts[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
        col, first = np.nonzero(starts)
        is_last = np.diff(col, append=-1) != 0
        counts = np.where(is_last, ends[col], np.roll(first, -1)) - first
        return cls(cols[col], ordered[col, first] + 0.0, counts)

    def where(self, keep: Bools) -> "_Tally":
        return _Tally(self.cols[keep], self.values[keep], self.counts[keep])

    def starts(self) -> Integers:
        return np.flatnonzero(np.diff(self.cols, prepend=-1))

    def by_column(self) -> list[tuple[int, Floats, int]]:
        starts = self.starts()
        totals = np.add.reduceat(self.counts, starts) if len(starts) else starts
        values = np.split(self.values, starts[1:])
        return list(zip(self.cols[starts].tolist(), values, totals.tolist(), strict=False))


def _misfits(pool: _Tally, n_rows: int) -> Bools:
    """For each item of the tally, whether its column is not on the pool's common scale."""
    levels, level = np.unique(pool.values, return_inverse=True)
    share = np.bincount(level, pool.counts) / pool.counts.sum()
    starts = pool.starts()
    sizes = np.diff(starts, append=len(level))
    entries = np.add.reduceat(pool.counts, starts)
    low, high = pool.values[starts], pool.values[starts + sizes - 1]
    is_full = 2 * entries >= n_rows

    # Scales start alike and end differently, so missing low levels prove nothing.
    lacking = np.cumsum(share[::-1])[::-1][level[starts]] - np.add.reduceat(share[level], starts)
    misfit = np.where(
        is_full,
        entries * lacking >= _EVIDENCE_IF_FULL,
        (entries * lacking >= _EVIDENCE_IF_THIN) & (lacking > 1 / 3),
    )
    # One that tails off just short of the top is a poor film, not a shorter scale.
    top = starts + sizes - 1
    is_unbroken = level[top] - level[starts] == sizes - 1
    tails_off = (sizes > 2) & (pool.counts[top] < entries / 5) & (level[top] == len(levels) - 2)
    misfit &= ~(is_unbroken & tails_off)
    misfit &= len(levels) > 2  # a unanimous vote is still a yes/no question
    is_yes_no = (sizes == 2) & (low == 0) & (high == 1)
    misfit |= is_yes_no & (len(levels) > 2) & (is_full | (entries >= 10))
    if not _is_short_lattice(levels):
        misfit |= is_full & (high < levels[0] / 2 + levels[-1] / 2)
    if misfit.any():
        return np.repeat(misfit, sizes)
    if not _is_short_lattice(levels):
        return np.repeat(is_full, sizes)
    from_zero = np.add.reduceat(pool.counts * (pool.values <= 0), starts) >= 3
    return np.repeat(is_full & from_zero & (np.median(low) > 0), sizes)


def _pools(tally: _Tally, n_rows: int) -> list[_Tally]:
    """Split the columns into groups that each share a scale."""
    pools, pending = [], [tally] if len(tally.cols) else []
    while pending:
        pool = pending.pop()
        misfit = _misfits(pool, n_rows)
        if not misfit.any():
            pools.append(pool)
        elif not misfit.all():
            pending += [pool.where(misfit), pool.where(~misfit)]
        else:
            alike: dict[bytes, list[tuple[int, Floats]]] = {}
            for col, values, _ in pool.by_column():
                alike.setdefault(values.tobytes(), []).append((col, values))
            pools += [
                _Tally(
                    np.repeat([col for col, _ in group], len(group[0][1])),
                    np.concatenate([values for _, values in group]),
                    np.empty(0, np.intp),
                )
                for group in alike.values()
            ]
    return pools


def _plainly_measured(table: Floats) -> Bools:
    """Columns whose first rows are fractions that do not repeat: most, in a table of reals."""
    top = np.sort(table[: MOST_FRACTIONAL_LEVELS + 64].T, axis=1)
    distinct = np.count_nonzero(top[:, 1:] > top[:, :-1], axis=1) + 1
    too_many = min(MOST_FRACTIONAL_LEVELS, max(MOST_RATING_STEPS + 1, np.sqrt(2 * len(table))))
    return (distinct > too_many) & (np.abs(top - np.rint(top)) > 0).any(axis=1)


def infer_table_scales(table: Floats, cols: Integers) -> tuple[list[Scale], Codes]:
    """Scales for those columns of a table with NaN gaps, and each one's position among them."""
    scale_of_col = np.full(table.shape[1], -1, np.int32)
    tally = _Tally.of(table, cols[~_plainly_measured(table)[cols]])
    is_measured = np.zeros(table.shape[1], bool)
    is_measured[tally.cols[~_is_whole(tally.values)]] = True
    for col, values, n_entries in tally.where(is_measured[tally.cols]).by_column():
        is_measured[col] = not _looks_discrete(values, n_entries)
    # A thin column of half stars proves nothing alone, but it can agree with the others.
    known = tally.values[~is_measured[tally.cols]]
    everything = np.unique(tally.values)
    if not _looks_discrete(everything, int(tally.counts.sum())):
        is_measured[:] = False
        is_measured[tally.cols[~np.isin(tally.values, known)]] = True
        tally = tally.where(~is_measured[tally.cols])

    scales: list[Scale] = []
    for pool in sorted(_pools(tally, len(table)), key=lambda pool: pool.cols[0]):
        scale_of_col[pool.cols] = len(scales)
        scales.append(Scale(np.unique(pool.values)))
    rest = cols[scale_of_col[cols] < 0]
    if scales:
        is_empty = np.isnan(table[:, rest]).all(axis=0)
        scale_of_col[rest[is_empty]] = np.bincount(scale_of_col[scale_of_col >= 0]).argmax()
        rest = rest[~is_empty]
    scale_of_col[rest] = len(scales) + np.arange(len(rest))
    return scales + [Scale()] * len(rest), scale_of_col[cols]
