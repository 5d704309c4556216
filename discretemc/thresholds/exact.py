"""The boundaries that give a set of estimates the least loss of all."""

from bisect import bisect_right

import numpy as np

from discretemc._utils.arrays import Floats, Integers
from discretemc.thresholds.losses import TIE, between


def _convex_gaps(
    estimates: Floats, truth: Floats, levels: Floats, loss: str
) -> tuple[Integers, Integers]:
    """For each boundary, the sorted cells just below and just above it, under a convex loss.

    The total loss is a sum of one term for each boundary, so each can be placed alone, and
    convexity keeps them in order. Placing the middle one therefore splits the cells between
    the others, and all take O(cells x log(levels)).
    """
    halfway = between(levels)
    can_cut = np.concatenate([[True], estimates[1:] > estimates[:-1], [True]])
    rounding_cuts = np.searchsorted(estimates, halfway, "right")
    cuts = np.empty(len(halfway), np.int64)
    pending = [(0, len(halfway), 0, len(truth))]
    while pending:
        first, last, start, stop = pending.pop()
        if first == last or start == stop:
            cuts[first:last] = start
            continue
        middle = (first + last) // 2
        # What a cell saves by falling below this boundary, up to a positive factor.
        savings = (halfway[middle] - truth[start:stop]) / (levels[middle + 1] - levels[middle])
        saved = np.append(0, np.cumsum(savings if loss == "squared" else np.sign(savings)))
        saved[~can_cut[start : stop + 1]] = -np.inf
        best = start + np.flatnonzero(saved >= saved.max() * (1 - TIE) - TIE)
        cuts[middle] = cut = best[np.abs(best - rounding_cuts[middle]).argmin()]
        pending += [(first, middle, start, cut), (middle + 1, last, cut, stop)]
    return cuts - 1, cuts


def _zero_one_gaps(truth: Floats, levels: Floats) -> tuple[Integers, Integers]:
    """For each boundary, the sorted cells below and above it that it must keep apart.

    Rising boundaries can get a set of cells right just when their true values never fall, so
    the best get the longest such subsequence right.
    """
    lowest_ends: list[float] = []
    lengths = []
    for value in truth.tolist():
        lengths.append(length := bisect_right(lowest_ends, value))
        lowest_ends[length : length + 1] = [value]
    chain, wanted = [], len(lowest_ends) - 1
    for cell in reversed(range(len(truth))):
        if lengths[cell] == wanted:
            chain.append(cell)
            wanted -= 1
    chain.reverse()
    n_below = np.searchsorted(truth[chain], levels[:-1], "right")
    padded = np.array([-1, *chain, len(truth)])
    return padded[n_below], padded[n_below + 1]


def exact_boundaries(estimates: Floats, truth: Floats, levels: Floats, loss: str) -> Floats:
    """Rising boundaries with the least total loss on these cells.

    Each is free to lie anywhere in a gap between two estimates. It takes the point halfway
    between its levels if the gap holds that, and otherwise the middle of the gap.
    """
    # Equal estimates get one level. With their true values falling, no chain holds two kinds.
    order = np.lexsort((-truth, estimates))
    estimates, truth = estimates[order], truth[order]
    if loss == "zero_one":
        below, above = _zero_one_gaps(truth, levels)
    else:
        below, above = _convex_gaps(estimates, truth, levels, loss)
    halfway = between(levels)
    step = np.diff(levels).min()
    ends = (
        np.minimum(estimates[0], halfway[0]) - step,
        np.maximum(estimates[-1], halfway[-1]) + step,
    )
    padded = np.concatenate([ends[:1], estimates, ends[1:]])
    low, high = padded[below + 1], padded[above + 1]
    middle = np.minimum(low / 2 + high / 2, np.nextafter(high, -np.inf))
    return np.sort(np.where((low <= halfway) & (halfway < high), halfway, middle))
