"""Which columns share a scale.

All columns start in one pool. Each rule names the columns that do not belong with the rest, the
first rule to name any splits the pool in two, and so on until no rule objects. A pool on a few
equal steps is taken for ratings, and splits only on good evidence. Any other must show that its
columns measure one thing.
"""

from collections.abc import Callable

import numpy as np

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.levels import MOST_POINTS, are_levels, is_lattice, is_whole
from discretemc.data.tally import Tally

# A rule takes a pool, and whether each of its columns has a value in at least half of the rows.
Rule = Callable[[Tally, Bools], Bools]

# This many columns are more likely items, such as films, than variables, and some of them will
# look odd by chance.
_MANY_COLUMNS = 30
_HANDFUL_OF_COLUMNS = 10
# A column leaves the common scale when it would be expected to show this many entries at the
# levels that it lacks. Ratings of one film vary far more than chance, so thin columns need more.
_EVIDENCE_IF_FULL = 5
_EVIDENCE_IF_FEW_COLUMNS = 15
_EVIDENCE_IF_THIN = 50
_ENTRIES_AT_A_TRUE_TOP = 20


def _has_many_columns(pool: Tally) -> bool:
    return len(pool.starts) >= _MANY_COLUMNS


def _none(pool: Tally) -> Bools:
    return np.zeros(len(pool.starts), bool)


def _is_beyond_chance(pool: Tally, log_chance: Floats) -> Bools:
    """Whether a column with that chance would be a surprise among this many."""
    return log_chance < -1 - 2 * np.log(len(pool.starts))


def _shares_below(pool: Tally) -> Floats:
    """The share of the pool's entries below each level, and then 1."""
    return np.cumsum(np.append(0, pool.level_counts)) / pool.counts.sum()


def _yes_or_no(pool: Tally, is_full: Bools) -> Bools:
    """Columns of 0 and 1 beside a longer scale."""
    is_binary = pool.count_by_column((pool.values != 0) & (pool.values != 1)) == 0
    has_zero = is_binary & (pool.lows == 0)
    if is_binary.all() or not has_zero.any():
        return _none(pool)
    if not _has_many_columns(pool):
        return is_binary
    if (pool.lows[~is_binary] > 0).all() and is_lattice(pool.levels):  # nothing else reaches zero
        return has_zero
    is_well_seen = is_full | (pool.n_entries >= 10)
    return has_zero & (pool.highs == 1) & is_well_seen


def _signs(pool: Tally, is_full: Bools) -> Bools:
    """Columns of -1, 0 and 1 (down, same, up) beside a longer scale."""
    is_sign = (pool.lows == -1) & (pool.highs == 1) & (pool.n_distinct <= 3)
    is_sign &= is_full | (not _has_many_columns(pool))
    return is_sign if len(pool.levels) > 3 else _none(pool)


def _lacking_levels(pool: Tally, is_full: Bools) -> Bools:
    """Columns with enough entries to show that they lack high or middle levels: 1-5 beside 1-7.

    Scales start alike and end differently, so missing low levels prove nothing.
    """
    if len(pool.levels) <= 2:  # a unanimous vote is still a yes/no question
        return _none(pool)
    below, level = _shares_below(pool), pool.level_of_item
    lacking = 1 - below[level[pool.starts]] - pool.sum_by_column(np.diff(below)[level])
    expected = pool.n_entries * lacking
    if _has_many_columns(pool):
        if_thin = (expected >= _EVIDENCE_IF_THIN) & (lacking > 1 / 3)
    else:
        if_thin = expected >= _EVIDENCE_IF_FEW_COLUMNS
    lacks_levels = np.where(is_full, expected >= _EVIDENCE_IF_FULL, if_thin)

    # One that tails off just short of the top is a poor film, not a shorter scale.
    is_unbroken = level[pool.ends] - level[pool.starts] == pool.n_distinct - 1
    tails_off = (pool.n_distinct > 2) & (pool.counts[pool.ends] < pool.n_entries / 5)
    tails_off &= ~(is_full & (pool.counts[pool.ends] >= _ENTRIES_AT_A_TRUE_TOP))
    is_one_short = level[pool.ends] == len(pool.levels) - 2
    return lacks_levels & ~(is_unbroken & tails_off & is_one_short)


def _starting_from_zero(pool: Tally, is_full: Bools) -> Bools:
    """Well-filled columns that start at 0 when most start at 1."""
    if np.median(pool.lows) <= 0:
        return _none(pool)
    return is_full & (pool.count_by_column(pool.values <= 0) >= 3)


def _whole_among_fractions(pool: Tally, is_full: Bools) -> Bools:
    """Columns with too many whole numbers, and nothing else, to be like those with fractions."""
    n_whole = pool.count_by_column(is_whole(pool.values))
    has_fractions = n_whole < pool.n_entries
    if not has_fractions.any() or are_levels(pool.levels, int(pool.counts.sum())):
        return _none(pool)
    chance = (n_whole[has_fractions].sum() + 1) / (pool.n_entries[has_fractions].sum() + 2)
    return ~has_fractions & _is_beyond_chance(pool, pool.n_entries * np.log(chance))


def _count_unlike_ratings(pool: Tally) -> Integers:
    """How many of each column's entries are not small whole numbers."""
    return pool.count_by_column((np.abs(pool.values) > MOST_POINTS) | ~is_whole(pool.values))


def _ratings_among_measurements(pool: Tally, is_full: Bools) -> Bools:
    """Columns of small whole numbers, if most have too many entries to be so by chance."""
    n_unlike, n = _count_unlike_ratings(pool), pool.n_entries
    is_small = n_unlike == 0
    if is_small.all():
        return _none(pool)
    chance = 1 - n_unlike.sum() / (n[~is_small].sum() + 1)
    is_surprise = is_small & _is_beyond_chance(pool, n * np.log(chance))
    return is_small if 2 * n[is_surprise].sum() > n[is_small].sum() else _none(pool)


def _of_another_magnitude(pool: Tally, is_full: Bools) -> Bools:
    """Among a handful of columns, those that start at several times the size where others end."""
    if len(pool.starts) > _HANDFUL_OF_COLUMNS:
        return _none(pool)
    sizes = np.abs(pool.values)
    least, most = np.minimum.reduceat(sizes, pool.starts), np.maximum.reduceat(sizes, pool.starts)
    for end in np.sort(most[most > 0]):
        is_larger = most > end
        if is_larger.any() and least[is_larger].min() / 4 > end:
            return is_larger
    return _none(pool)


def _beyond_a_gulf(pool: Tally, is_full: Bools) -> Bools:
    """Columns that lie mostly past an empty stretch much longer than the range before it."""
    halves = pool.levels / 2  # so that no difference overflows
    spans, gaps = halves[:-1] - halves[0], np.diff(halves)
    # The gulf must have most of the data below it: the smallest values always span little.
    is_gulf = (gaps / (10 if _has_many_columns(pool) else 3) > spans) & (spans > 0)
    is_gulf &= _shares_below(pool)[1:-1] >= 0.5
    if not is_gulf.any():
        return _none(pool)
    n_beyond = pool.count_by_column(pool.values > pool.levels[is_gulf.argmax()])
    return 4 * n_beyond >= pool.n_entries


def _in_a_narrow_range(pool: Tally, is_full: Bools) -> Bools:
    """Columns whose entries keep to a small part of the pool's."""
    below, level, n = _shares_below(pool), pool.level_of_item, pool.n_entries
    start, stop = below[level[pool.starts]], below[level[pool.ends] + 1]
    at_an_end = n * np.log(np.minimum(stop, 1 - start))
    anywhere = (n - 1) * np.log(stop - start) + np.log(n)
    is_narrow = stop - start < 1 / 4
    if _has_many_columns(pool):  # some films do get one mark only, but it is a mark others get too
        is_narrow &= stop - start < 5 * n / n.sum()
    return is_narrow & _is_beyond_chance(pool, np.minimum(at_an_end, anywhere))


def share_between_columns(pool: Tally, scores: Floats) -> float:
    """The share of the variance of the items' scores that lies between columns."""
    n_total = pool.counts.sum()
    n_spare = n_total - len(pool.starts)
    centred = scores - np.average(scores, weights=pool.counts)
    total = (pool.counts * centred**2).sum()
    if not n_spare or not total:
        return 0.0
    between = (pool.sum_by_column(pool.counts * centred) ** 2 / pool.n_entries).sum()
    return float(1 - (total - between) / n_spare / (total / n_total))


def mid_ranks(pool: Tally) -> Floats:
    """Each item's rank among the pool's entries, from 0 to 1."""
    below = _shares_below(pool)
    return (below[:-1] + below[1:])[pool.level_of_item] / 2


def _small_numbers_first(pool: Tally) -> Bools:
    """Take a pool apart: the columns that could be ratings stay together, or else all leave."""
    is_small = _count_unlike_ratings(pool) == 0
    return is_small if is_small.any() else ~is_small


def _different_variables(pool: Tally, is_full: Bools) -> Bools:
    """All, if a value's column says most of what there is to say about its size."""
    if _has_many_columns(pool):
        differ = share_between_columns(pool, mid_ranks(pool)) > 0.8
    else:
        has_no_evidence = bool((pool.n_entries == 1).all())
        differ = has_no_evidence or share_between_columns(pool, mid_ranks(pool)) > 0.5
    return _small_numbers_first(pool) if differ else _none(pool)


def _well_filled(pool: Tally, is_full: Bools) -> Bools:
    """Well-filled columns of levels, such as ages and counts, which need no help from others."""
    if is_lattice(pool.levels) or not are_levels(pool.levels, int(pool.counts.sum())):
        return _none(pool)
    return _small_numbers_first(pool) if is_full.all() else is_full


_RATING_RULES: list[Rule] = [_yes_or_no, _signs, _lacking_levels, _starting_from_zero]
_RANGE_RULES: list[Rule] = [
    _whole_among_fractions,
    _ratings_among_measurements,
    _of_another_magnitude,
    _beyond_a_gulf,
    _different_variables,
    _in_a_narrow_range,
]


def _rules_for(pool: Tally, is_table: bool) -> list[Rule]:
    if not is_lattice(pool.levels):
        if _has_many_columns(pool) and not is_table:  # a popular artist is still an artist
            return [*_RANGE_RULES, _yes_or_no]
        return [*_RANGE_RULES, _yes_or_no, _well_filled]
    if _has_many_columns(pool):
        return _RATING_RULES
    is_usual_scale = len(pool.levels) > 3 or np.abs(pool.levels).max() <= MOST_POINTS
    if is_usual_scale and is_lattice(pool.levels, MOST_POINTS):
        return _RATING_RULES
    return _RATING_RULES + _RANGE_RULES


def _misfits(pool: Tally, is_full: Bools, is_table: bool) -> Bools:
    if len(pool.starts) == 1:
        return _none(pool)
    for rule in _rules_for(pool, is_table):
        misfits = rule(pool, is_full)
        if misfits.any():
            return misfits
    return _none(pool)


def _alike(pool: Tally) -> list[Tally]:
    """The columns apart, but for those that show exactly the same values."""
    groups: dict[bytes, list[Tally]] = {}
    for column in pool.each_column():
        groups.setdefault(column.values.tobytes(), []).append(column)
    return [Tally.joined(group) for group in groups.values()]


def pools_of(tally: Tally, is_full: Bools, *, is_table: bool) -> list[Tally]:
    """The groups of columns that each share a scale, in the order of their first columns.

    ``is_full`` says, by column code, which have a value in at least half of the rows.
    """
    pools, pending = [], [tally] if len(tally.cols) else []
    while pending:
        pool = pending.pop()
        misfits = _misfits(pool, is_full[pool.columns], is_table)
        if not misfits.any():
            pools.append(pool)
        elif misfits.all():
            pools += _alike(pool)
        else:
            pending += [pool.of_columns(misfits), pool.of_columns(~misfits)]
    return sorted(pools, key=lambda pool: pool.cols[0])
