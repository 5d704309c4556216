"""The rising maps from latent values to the values seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from discretemc._kernels import indexing, predictive
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets, Singles
from discretemc._utils.records import record
from discretemc.data.scales import Scales

FAR = 1e6
# A value counts as at most this many ramps beyond the end of a learned link, whose outer slopes
# rest on a few values, or of a fixed one.
_OVERRUN_IF_LEARNED, _OVERRUN_IF_FIXED = 1.5, 100.0
_SLOPE_ERROR = 0.1  # past the values seen, a line is trusted to this share of the distance gone
_SURE_DEVIATIONS = 2.0
_THIN_SHARE = 1e-3


class _Pieces(NamedTuple):
    """Each link as a function that is linear between its cuts, as ``expected_values`` takes it."""

    offsets: Offsets
    cuts: Singles
    starts: Floats
    slopes: Floats
    jumps: Floats
    bends: Floats

    @classmethod
    def of(
        cls, offsets: Offsets, cuts: Floats, starts: Floats, slopes: Floats, jumps: Floats
    ) -> _Pieces:
        padded = np.append(cuts, np.zeros(8)).astype(np.float32)
        return cls(offsets, padded, starts, slopes, jumps, slopes - np.roll(slopes, 1))


@record("ordinal.links")
@dataclass(frozen=True, eq=False)
class Links:
    """Every link, end to end. A link is a run of segments, and each column uses one link.

    Segment ``k`` covers the latent values from ``cuts[k]`` to ``cuts[k + 1]``. It is a step, on
    which the value is one level, or a ramp, on which it rises evenly from ``lows[k]`` to
    ``highs[k]``. A link's outer segments run on for ever, and its last slot only holds a cut.
    Column code -1 is the last item of ``of_column``.

    The last three arrays have a line for each link. One that ``is_fixed`` is straight or
    logarithmic, and its cuts are not learned. ``ends`` are the lowest and highest value seen,
    strays aside, and a value beyond the ``fences`` is a stray, which counts as the nearer end.
    Without them every link is learned, and keeps the sign of its values.
    """

    of_column: Codes
    offsets: Offsets
    lows: Floats
    highs: Floats
    counts: Floats
    cuts: Floats
    is_fixed: Bools | None = None
    ends: Floats | None = None
    fences: Floats | None = None

    @cached_property
    def link_of_slot(self) -> Integers:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def is_ramp(self) -> Bools:
        return self.highs > self.lows

    @cached_property
    def is_fixed_slot(self) -> Bools:
        if self.is_fixed is None:
            return np.zeros(len(self.cuts), bool)
        return self.is_fixed[self.link_of_slot]

    @cached_property
    def _is_logarithmic(self) -> Bools:
        return self.is_fixed_slot[self.offsets[:-1]] & (np.diff(self.offsets) > 2)

    @cached_property
    def _is_straight(self) -> Bools:
        return self.is_fixed_slot[self.offsets[:-1]] & ~self._is_logarithmic

    @cached_property
    def outward(self) -> Floats:
        """-1 or 1 for each cut that is the open end of an outer step, else 0."""
        first, last = self.offsets[:-1], self.offsets[1:] - 1
        outward = np.zeros(len(self.cuts))
        outward[first[~self.is_ramp[first]]] = -1
        outward[last[~self.is_ramp[last - 1]]] = 1
        return outward

    def with_columns_of(self, scales: Scales) -> Links:
        """These links, serving any columns added since. The first links are those of the scales."""
        added = np.append(np.arange(len(self.of_column) - 1, len(scales.of_column)), -1)
        return replace(self, of_column=np.append(self.of_column[:-1], scales.of(added)))

    def bounds(self, cuts: Floats) -> Singles:
        """Those cuts as the sampler takes them, with the outer steps left open."""
        return (cuts + FAR * self.outward).astype(np.float32)

    def _find(self, points: Floats, cols: Codes, upper_bounds: Floats) -> Codes:
        upper_bounds[self.offsets[1:] - 2] = upper_bounds[self.offsets[1:] - 1] = np.inf
        return indexing.locate(points, cols, self.of_column, self.offsets, upper_bounds)

    def _fractions(self, values: Floats, segments: Codes) -> Floats:
        widths = np.where(self.is_ramp, self.highs - self.lows, np.nan)
        with np.errstate(over="ignore"):
            return (values - self.lows[segments]) / widths[segments]

    def encode(self, values: Floats, cols: Codes) -> tuple[Codes, Singles]:
        """Each value's nearest segment, and how far along a ramp it is; NaN on a step.

        With no ramps there are no fractions.
        """
        values = self._compressed(self._without_strays(values, cols), cols)
        segments = self._find(values, cols, self.highs / 2 + np.roll(self.lows, -1) / 2)
        if not self.is_ramp.any():
            return segments, np.empty(0, np.float32)
        overrun = np.where(self.is_fixed_slot, _OVERRUN_IF_FIXED, _OVERRUN_IF_LEARNED)[segments]
        fractions = self._fractions(values, segments).clip(-overrun, 1 + overrun)
        return segments, fractions.astype(np.float32)

    def _compressed(self, values: Floats, cols: Codes) -> Floats:
        """Above a logarithmic link, which goes on straight, values still count by their logs."""
        if self.ends is None or not self._is_logarithmic.any():
            return values
        tops = np.where(self._is_logarithmic, self.ends[:, 1], np.inf)[self.of_column[cols]]
        above = np.flatnonzero(values > tops)
        values = values.copy()
        values[above] = tops[above] * (1 + np.log(values[above] / tops[above]))
        return values

    def _without_strays(self, values: Floats, cols: Codes) -> Floats:
        if self.fences is None or self.ends is None or np.isinf(self.fences).all():
            return values
        link = self.of_column[cols]
        values = np.where(values < self.fences[link, 0], self.ends[link, 0], values)
        return np.where(values > self.fences[link, 1], self.ends[link, 1], values)

    @cached_property
    def _latent_ends(self) -> tuple[Floats, Floats]:
        """Where each link leaves the values seen; infinite at an outer step, which never does."""
        assert self.ends is not None
        own = replace(self, of_column=np.arange(len(self.ends), dtype=np.int32))
        low, high = (own.highest_latent(end.copy(), own.of_column) for end in self.ends.T)
        low[self.outward[self.offsets[:-1]] != 0] = -np.inf
        high[self.outward[self.offsets[1:] - 1] != 0] = np.inf
        return low, high

    def widened(self, means: Floats, deviations: Floats, cols: Codes) -> Floats:
        """Latent deviations that also allow for a relation bending where no value was seen."""
        if self.ends is None or not self.is_ramp.any():
            return deviations
        (low, high), link = self._latent_ends, self.of_column[cols]
        return np.hypot(deviations, _SLOPE_ERROR * (means - means.clip(low[link], high[link])))

    def highest_latent(self, values: Floats, cols: Codes) -> Floats:
        """The highest latent value that gives no more than each value."""
        segments = self._find(values, cols, np.roll(self.lows, -1))
        is_first = segments == self.offsets[self.of_column[cols]]
        is_last = segments == self.offsets[self.of_column[cols] + 1] - 2
        on_step = np.where(values < self.lows[segments], -np.inf, np.inf)
        fractions = np.where(self.is_ramp[segments], self._fractions(values, segments), on_step)
        fractions = fractions.clip(np.where(is_first, -np.inf, 0), np.where(is_last, np.inf, 1))
        start, stop = self.cuts[segments], self.cuts[segments + 1]
        return start + fractions * (stop - start)

    def _slopes(self, cuts: Floats) -> Floats:
        return (self.highs - self.lows) / np.where(self.is_ramp, np.roll(cuts, -1) - cuts, 1)

    def _keep_sign(self, values: Floats, cols: Codes) -> Floats:
        """An outer ramp does not run below zero in a column that never does."""
        if self.ends is not None:  # the scales' bounds see to it, and the user may lift them
            return values
        lowest = np.where(self.lows[self.offsets[:-1]] >= 0, 0, -np.inf)
        return np.maximum(values, lowest[self.of_column][cols])

    def decode(self, latent: Floats, cols: Codes, cuts: Floats | None = None) -> Floats:
        """The value that each latent value gives, under these cuts or others."""
        cuts = self.cuts if cuts is None else cuts
        segments = self._find(latent, cols, np.roll(cuts, -1))
        rise = self._slopes(cuts)[segments] * (latent - cuts[segments])
        return self._keep_sign(self.lows[segments] + rise, cols)

    def expect(self, means: Floats, deviations: Floats, cols: Codes, n_threads: int) -> Floats:
        """The mean of the value when the latent value is normal.

        How a curved link goes on where the values run out is a guess, and a steep one would swamp
        the mean. So the mean goes there only as far as the value is nearly sure to, and into a thin
        top of the values seen only as far as the median does.
        """
        link = self.of_column[cols]
        if self.ends is None or not self.is_ramp.any():
            values = predictive.expected_values(means, deviations, link, *self._pieces, n_threads)
            return self._keep_sign(values, cols)
        values = predictive.expected_values(means, deviations, link, *self._held_pieces, n_threads)
        for side, (edges, limits), ends in zip((-1, 1), self._holds, self._outer_cuts, strict=True):
            cells = np.flatnonzero(side * means > (side * edges)[link])
            if len(cells):
                median, end = side * means[cells], side * ends[link[cells]]
                sure = median - _SURE_DEVIATIONS * deviations[cells]
                reach = side * np.maximum(sure, np.minimum(median, end))
                beyond = self.decode(reach, cols[cells]) - limits[link[cells]]
                values[cells] += side * np.maximum(side * beyond, 0)
        return values

    @cached_property
    def _pieces(self) -> _Pieces:
        jumps = self.lows - np.roll(self.highs, 1)
        return _Pieces.of(self.offsets, self.cuts, self.lows, self._slopes(self.cuts), jumps)

    @cached_property
    def _outer_cuts(self) -> tuple[Floats, Floats]:
        """Where each curved link's values and cuts have both run out; infinite for other links."""
        low, high = self._latent_ends
        low = np.minimum(low, self.cuts[self.offsets[:-1]])
        high = np.maximum(high, self.cuts[self.offsets[1:] - 1])
        return np.where(self._is_straight, -np.inf, low), np.where(self._is_straight, np.inf, high)

    @cached_property
    def _holds(self) -> list[tuple[Floats, Floats]]:
        """Below and then above: the latent value from which each link is held, and its value."""
        links = np.arange(len(self.offsets) - 1, dtype=np.int32)
        held = replace(self._without_thin_top, of_column=links)
        low, high = self._outer_cuts
        bottoms, tops = (
            held.decode(np.nan_to_num(e, posinf=0, neginf=0), links) for e in (low, high)
        )
        thin_cuts = np.where(held.highs < self.highs, self.cuts, np.inf)
        high = np.minimum(high, np.minimum.reduceat(thin_cuts, self.offsets[:-1]))
        return [(low, bottoms), (high, tops)]

    @cached_property
    def _held_pieces(self) -> _Pieces:
        """With no thin top, and with a level piece added beyond each finite outer cut."""
        _, _, starts, slopes, jumps, _ = self._without_thin_top._pieces
        (low, high), ((_, bottoms), (_, tops)) = self._outer_cuts, self._holds
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        firsts, lasts = self.offsets[:-1][has_low], self.offsets[1:][has_high] - 1
        cuts, starts, jumps = self.cuts.copy(), starts.copy(), jumps.copy()
        cuts[firsts], starts[firsts], jumps[firsts] = low[has_low], bottoms[has_low], 0
        places = np.append(firsts, lasts)
        return _Pieces.of(
            self.offsets + np.append(0, np.cumsum(has_low.astype(int) + has_high)),
            np.insert(cuts, places, np.append(low[has_low], high[has_high])),
            np.insert(starts, places, np.append(bottoms[has_low], tops[has_high])),
            np.insert(slopes, places, 0),
            np.insert(jumps, places, 0),
        )

    @cached_property
    def _without_thin_top(self) -> Links:
        """These links, level over their highest ramps if those hold hardly any of the values."""
        link, passed = self.link_of_slot, np.cumsum(self.counts)
        from_here = passed[self.offsets[1:] - 1][link] - passed + self.counts
        is_thin = from_here < _THIN_SHARE * from_here[self.offsets[:-1]][link]
        is_thin &= self.is_ramp & ~self.is_fixed_slot & np.isfinite(self._latent_ends[1])[link]
        tops = np.minimum.reduceat(np.where(is_thin, self.lows, np.inf), self.offsets[:-1])[link]
        return replace(self, lows=np.minimum(self.lows, tops), highs=np.minimum(self.highs, tops))
