"""What kind of scale a set of values is on: closed levels, any whole number, or any real."""

import numpy as np

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.scales import Scale

MOST_FRACTIONAL_LEVELS = 256
MOST_RATING_STEPS = 20
MOST_POINTS = 10  # few rating scales go further from zero
_MOST_STARS = 5
_MOST_CODES = 11
_LEAST_PILE = 5


def is_whole(values: Floats) -> Bools:
    return values == np.rint(values)


def is_lattice(distinct: Floats, most_steps: int = MOST_RATING_STEPS) -> bool:
    """Whether the sorted values lie on a few equal steps, as a rating scale does."""
    if not 1 < len(distinct) <= most_steps + 1:
        return len(distinct) == 1
    halves = distinct / 2 - distinct[0] / 2
    steps = halves / max(np.diff(halves).min(), halves[-1] / (most_steps + 0.5))
    return bool(np.abs(steps - np.rint(steps)).max() < 1e-4)


def are_levels(distinct: Floats, n_entries: float) -> bool:
    """Whether the sorted values are levels, and not real numbers."""
    size = len(distinct)
    if is_whole(distinct).all():
        return True
    if size > 2 and is_lattice(distinct):
        return True
    return size <= MOST_FRACTIONAL_LEVELS and n_entries >= size * max(2, size / 2)


def _seldom_repeat(distinct: Floats, counts: Floats) -> bool:
    """Whether the next value is likely to be a new one. A few stars are still stars."""
    return bool(counts.mean() < 1.5 and np.abs(distinct).max() > _MOST_STARS)


def _is_closed(distinct: Floats, counts: Floats) -> bool:
    """Whether levels are ratings or codes, and not counts or measurements."""
    if not is_whole(distinct).all():
        return len(distinct) <= MOST_RATING_STEPS + 1
    if _seldom_repeat(distinct, counts):
        return False
    if np.abs(distinct).max() <= MOST_POINTS or len(distinct) <= 2:
        return True
    if counts[-1] < 3:  # counts thin out, where a scale ends
        return False
    step = np.diff(distinct).min()
    if is_lattice(distinct) and distinct[0] <= step:  # 0 to 20, or 10, 20, ..., 100
        return True
    are_spaced_codes = len(distinct) <= _MOST_CODES and np.median(np.diff(distinct)) > 1
    return bool(are_spaced_codes and counts.min() >= 3)


def _piles_up(counts: Floats) -> bool:
    """Whether the last value is far commoner than those before it, as 100 is among marks."""
    return len(counts) > 3 and counts[-1] >= max(_LEAST_PILE, 3 * np.median(counts[-6:-1]))


def flanking_counts(counts: Integers) -> Integers:
    """For each level, the highest count that is reached both at or below it, and at or above it."""
    return np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])


def scale_of(distinct: Floats, counts: Floats) -> Scale:
    """The scale of sorted values that were seen that often."""
    if not len(distinct):
        return Scale()
    low = 0.0 if distinct[0] >= 0 else -np.inf
    is_real = not are_levels(distinct, counts.sum())
    if is_real or (not is_whole(distinct).all() and _seldom_repeat(distinct, counts)):
        return Scale(bounds=(low, np.inf))
    if _is_closed(distinct, counts):
        return Scale(distinct)
    low = float(distinct[0]) if _piles_up(counts[::-1]) else low
    high = float(distinct[-1]) if _piles_up(counts) else np.inf
    return Scale(distinct, is_open=True, bounds=(low, high))
