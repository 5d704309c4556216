"""Which shape of link suits a measurement: straight, logarithmic, or learned from normal scores.

Normal scores suit any distribution, but they bend a straight relation between columns that are
not normal, and say little about values beyond those seen. So a straight or logarithmic link is
used where the values allow it, or where it makes the column's relations to others straighter.
"""

from enum import IntEnum
from itertools import pairwise

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from discretemc._utils.arrays import Bools, Floats, Integers

_LEAST_FOR_STRAYS = 8
_MOST_STRAY_SHARE = 0.02
_MOST_SKEW, _MOST_KURTOSIS = 1.0, 6.0
_WIDEST_RATIO = 1e12  # over more decades, a link's ramps would not follow the logarithm
_N_PARTNERS = 3
_LEAST_PAIRS = 8
_SMALLEST_PILE = 5
_MOST_EXPLAINED = 1 - 1e-4
# Another shape replaces the one that the values suggest if it gains this much log likelihood,
# and this share on top.
_MARGIN, _MARGIN_SHARE = 3.0, 0.02


class Shape(IntEnum):
    STRAIGHT = 0
    LOGARITHMIC = 1
    LEARNED = 2


def _highest_usual(ordered: Floats) -> float:
    """The highest of the sorted values, leaving out a few that lie far above all others."""
    n = len(ordered)
    n_suspects = 2 + int(_MOST_STRAY_SHARE * n) if n >= _LEAST_FOR_STRAYS else 0
    # The values are halved so that no difference overflows.
    top = (ordered[n - 1 - n_suspects :] / 2).tolist()
    bottom, first_quartile, third_quartile = (
        float(ordered[place]) / 2 for place in (n_suspects, n // 4, 3 * n // 4)
    )
    for last, (half, above) in enumerate(pairwise(top), n - 1 - n_suspects):
        span = half - bottom
        has_long_tail = span / 5 > third_quartile - first_quartile
        if span > 0 and (above - half) / (10 if has_long_tail else 2) > span:
            return float(ordered[last])
    return float(ordered[-1])


def usual_range(values: Floats) -> tuple[float, float]:
    """The lowest and highest value, strays such as an age of 999 aside."""
    ordered = np.sort(values)
    return -_highest_usual(-ordered[::-1]), _highest_usual(ordered)


def standardized(values: Floats) -> Floats:
    """On a wide table's short columns, ``mean`` and ``std`` would cost more than all the rest."""
    halves = values / 2
    shifted = halves - halves.min()
    unit = shifted / (shifted.max() or 1)
    centered = unit - unit.sum() / len(unit)
    return centered / (((centered * centered).sum() / len(unit)) ** 0.5 or 1)


def _is_compact(values: Floats) -> bool:
    """Whether the values are about symmetric, with no long tails."""
    scores = standardized(values)
    cubes = scores * scores * scores
    skew, kurtosis = cubes.sum() / len(values), (cubes * scores).sum() / len(values)
    return bool(abs(skew) < _MOST_SKEW and kurtosis < _MOST_KURTOSIS)


def _has_a_pile(ordered: Floats) -> bool:
    """Whether one of the sorted values is so common that it needs a step: none, or full marks."""
    if not (ordered[_SMALLEST_PILE - 1 :] == ordered[: 1 - _SMALLEST_PILE]).any():
        return False
    counts = np.unique(ordered, return_counts=True)[1]
    at_an_end = max(counts[0], counts[-1])
    if at_an_end >= max(_SMALLEST_PILE, len(ordered) / 20, 3 * np.median(counts)):
        return True
    return bool(counts.max() >= len(ordered) / 3)


def possible_shapes(values: Floats) -> list[Shape]:
    """The shapes that a link for these values may have, the likeliest first."""
    if not len(values):
        return [Shape.LEARNED]
    low, high = usual_range(values)
    values = np.sort(values).clip(low, high)
    if low == high or _has_a_pile(values):
        return [Shape.LEARNED]
    if low <= 0 or low < high / _WIDEST_RATIO:
        shapes = [Shape.STRAIGHT, Shape.LEARNED]
        return shapes if _is_compact(values) else shapes[::-1]
    if _is_compact(values):
        return [Shape.STRAIGHT, Shape.LOGARITHMIC, Shape.LEARNED]
    if _is_compact(np.log(values)):
        return [Shape.LOGARITHMIC, Shape.STRAIGHT, Shape.LEARNED]
    return [Shape.LEARNED, Shape.STRAIGHT, Shape.LOGARITHMIC]


def _scores(values: Floats, shape: Shape) -> Floats:
    if shape == Shape.LEARNED:
        return ndtri(rankdata(values) / (len(values) + 1))
    values = values.clip(*usual_range(values))
    if shape == Shape.LOGARITHMIC and values.min() > 0:
        values = np.log(values)
    return standardized(values)


def _gains(scores: Floats, is_seen: Bools) -> Floats:
    """For each pair of columns, the log likelihood that a straight line between them gains."""
    seen = is_seen.astype(float)
    n = np.maximum(seen.T @ seen, 1)
    sums = scores.T @ seen
    squares = np.square(scores).T @ seen - sums**2 / n
    products = scores.T @ scores - sums * sums.T / n
    explained = products**2 / np.maximum(squares * squares.T, 1e-9)
    return -0.5 * n * np.log1p(-explained.clip(0, _MOST_EXPLAINED)) * (n >= _LEAST_PAIRS)


def _best_of_each(gains: Floats, column: Integers) -> Integers:
    """Each column's best candidate, given what every candidate gains with each other column."""
    totals = np.sort(gains, axis=1)[:, -_N_PARTNERS:].sum(axis=1)
    firsts = np.flatnonzero(np.diff(column, prepend=-1))
    totals[firsts] += _MARGIN + _MARGIN_SHARE * totals[firsts]
    return np.lexsort((-totals, column))[firsts]


def straightest_shapes(table: Floats, options: list[list[Shape]]) -> list[Shape]:
    """For each column of a table with NaN gaps, the option under which it is most nearly a
    straight function of its closest partners (as in Breiman and Friedman's ACE)."""
    column = np.repeat(np.arange(len(options)), list(map(len, options)))
    shapes = [shape for own in options for shape in own]
    is_seen = ~np.isnan(table[:, column])
    scores = np.zeros(is_seen.shape)
    for k in np.flatnonzero(is_seen.any(axis=0)):
        scores[is_seen[:, k], k] = _scores(table[is_seen[:, k], column[k]], shapes[k])
    gains = _gains(scores, is_seen) * (column[:, None] != column)
    # First against each partner at its best, so that two columns can change shape together.
    firsts = np.flatnonzero(np.diff(column, prepend=-1))
    chosen = _best_of_each(np.maximum.reduceat(gains, firsts, axis=1), column)
    for col in range(len(options)):
        chosen[col] = _best_of_each(gains[:, chosen], column)[col]
    # A long tail on a straight link would be exponentiated by a related logarithmic one.
    is_logarithmic = np.array(shapes)[chosen] == Shape.LOGARITHMIC
    drives_a_logarithm = (gains[np.ix_(chosen, chosen[is_logarithmic])] > _MARGIN).any(axis=1)
    is_straight = np.array(shapes)[chosen] == Shape.STRAIGHT
    chosen = np.where(is_straight & drives_a_logarithm, firsts, chosen)
    return [shapes[k] for k in chosen]
