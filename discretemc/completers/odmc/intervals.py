"""The interval of scores that stands for each level, and the thresholds between intervals."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Offsets, Singles, Words
from discretemc.data.scales import Scales
from discretemc.data.units import Units

_LINEAR_UP_TO = 8.0
_TAIL_SCALE = 2.0
_HIGHEST_SCORE = 32.0
_SMALLEST_TARGET = 1e-12  # the bits of any smaller float could be taken for a slot


def _compress(scores: Floats) -> Floats:
    """Standard scores with logarithmic tails, so that one huge count cannot derail a step."""
    inner = np.clip(scores, -_LINEAR_UP_TO, _LINEAR_UP_TO)
    return inner + np.copysign(_TAIL_SCALE * np.log1p(np.abs(scores - inner) / _TAIL_SCALE), scores)


def to_values(scores: Floats, cols: Codes, units: Units) -> Floats:
    """The model's scores on the data's own scale."""
    tails = np.flatnonzero(np.abs(scores) > _LINEAR_UP_TO)
    excess = np.minimum(np.abs(scores[tails]), _HIGHEST_SCORE) - _LINEAR_UP_TO
    scores = scores.copy()
    expanded = _LINEAR_UP_TO + _TAIL_SCALE * np.expm1(excess / _TAIL_SCALE)
    scores[tails] = np.copysign(expanded, scores[tails])
    return units.restore(scores, cols)


def to_estimates(scores: Floats, cols: Codes, units: Units, scales: Scales) -> Floats:
    """As ``to_values``, but past the ends of an open scale only as far as a straight line goes.

    Such a scale has no end to stop the tails, which grow exponentially.
    """
    values = to_values(scores, cols, units)
    tails = np.flatnonzero(np.abs(scores) > _LINEAR_UP_TO)
    is_open = (scales.sizes > 0) & ~scales.is_closed
    tails = tails[is_open[scales.of(cols[tails])]]
    scale, straight = scales.of(cols[tails]), units.restore(scores[tails], cols[tails])
    lowest = scales.levels[scales.offsets[scale]]
    highest = scales.levels[scales.offsets[scale + 1] - 1]
    values[tails] = values[tails].clip(np.minimum(lowest, straight), np.maximum(highest, straight))
    return values


@dataclass(frozen=True, eq=False)
class Intervals:
    """Threshold t lies at the score ``start[t] + fraction[t] * gap[t]``: the paper's ``d``.

    A scale of K levels has K + 1 thresholds, one beyond each end. Slot s lies between
    thresholds ``below[s]`` and ``below[s] + 1``.
    """

    scales: Scales
    units: Units
    slot_cols: Codes
    below: Offsets
    start: Floats
    gap: Floats
    scale: Offsets
    is_inner: Floats

    @classmethod
    def of(cls, scales: Scales, units: Units) -> Intervals:
        sizes, slot_cols = scales.sizes[scales.sizes > 0], scales.column_of_slot()
        positions = _compress(units.standardize(scales.levels, slot_cols))
        scale = np.repeat(np.arange(len(sizes)), sizes + 1)
        below = np.arange(len(positions)) + np.repeat(np.arange(len(sizes)), sizes)
        start, end = np.full((2, len(scale)), np.nan)
        start[below + 1] = end[below] = positions
        gap = end - start
        is_inner = ~np.isnan(gap)
        first, last = np.flatnonzero(np.isnan(start)), np.flatnonzero(np.isnan(end))
        gap[first], gap[last] = gap[first + 1], gap[last - 1]
        gap = np.maximum(np.where(np.isnan(gap), 1.0, gap), 1e-12)
        start[first] = end[first] - gap[first]
        return cls(scales, units, slot_cols, below, start, gap, scale, is_inner.astype(float))

    def halves(self) -> Floats:
        return np.full(len(self.gap), 0.5)

    def targets(self, values: Floats, cols: Codes) -> Words:
        """Each entry's slot or, if it is a measurement, the bits of its score.

        Whole numbers on an open scale are measurements: the next one seen may be far away.
        """
        slots = self.scales.slots(values, cols)
        if not self.scales.is_closed.all():
            scores = _compress(self.units.standardize(values, cols)).astype(np.float32)
            scores[np.abs(scores) < _SMALLEST_TARGET] = _SMALLEST_TARGET
            is_level = self.scales.is_closed.take(self.scales.of(cols))
            slots = np.where(is_level, slots, scores.view(np.int32))
        return slots.view(np.uint32)

    def table(self, fractions: Floats, margin: float) -> Singles:
        """The scores between which each slot costs nothing. The last line serves real values."""
        table = np.zeros((len(self.below) + 1, 2), np.float32)
        table[:-1, 0] = (self.start + (fractions + margin) * self.gap)[self.below]
        table[:-1, 1] = (self.start + (fractions - margin) * self.gap)[self.below + 1]
        return table

    def boundaries(self, fractions: Floats) -> Floats:
        """The upper bound of each slot in the data's units, as ``Scales.snap`` takes them."""
        above = self.below + 1
        bounds = to_values((self.start + fractions * self.gap)[above], self.slot_cols, self.units)
        return np.where(self.is_inner[above], bounds, np.inf)

    def _around(self, of_slot_above: Floats, of_slot_below: Floats) -> Floats:
        totals = np.zeros(len(self.gap))
        totals[self.below] = of_slot_above
        totals[self.below + 1] += of_slot_below
        return totals

    def entries_beside(self, slot_counts: Offsets) -> Floats:
        """How many entries have each threshold as a bound."""
        return self._around(slot_counts.astype(float), slot_counts.astype(float))

    def gradient(
        self, fractions: Floats, misses: Floats, counts: Floats, eta: Floats | float
    ) -> Floats:
        """Equations 12 and 13, with the sign of 13 corrected, summed over entries, in gaps."""
        pull = self._around(misses[:-1, 0], -misses[:-1, 1]) / self.gap
        return pull + eta * counts * (fractions - 0.5)

    def stretch(self, fractions: Floats, counts: Floats) -> Floats:
        """The part of the thresholds' movement that only widens or narrows each whole scale."""
        weights = counts * self.is_inner

        def total(terms: Floats) -> Floats:
            return np.bincount(self.scale, weights * terms).astype(float)[self.scale]

        middle = self.start + 0.5 * self.gap
        arm = middle - total(middle) / np.maximum(total(np.ones(1)), 1)
        slope = total(arm * (fractions - 0.5) * self.gap) / (total(arm * arm) + 1e-9)
        return slope * arm / self.gap * self.is_inner

    def carried_over(self, old: Intervals, fractions: Floats) -> Floats:
        """The fractions of an earlier set of scales, for the scales that have not changed."""
        carried = self.halves()
        n_scales = len(old.scales)
        is_same = np.zeros(len(self.scales), bool)
        is_same[:n_scales] = self.scales.sizes[:n_scales] == old.scales.sizes
        here = self.below[np.repeat(is_same, self.scales.sizes)]
        there = old.below[np.repeat(is_same[:n_scales], old.scales.sizes)]
        carried[here], carried[here + 1] = fractions[there], fractions[there + 1]
        return carried
