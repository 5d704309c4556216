"""Standard scores, so that no method's result depends on the unit of the values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc._utils.records import record
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales


@record("units")
@dataclass(frozen=True, eq=False)
class Units:
    """The mean and standard deviation of each column's scale. Column code -1 is the last item."""

    center: Floats
    spread: Floats

    @classmethod
    def of(cls, observations: Observations) -> "Units":
        moments = partial(indexing.moments, observations.values, observations.col_codes)
        return cls.from_moments(observations.scales, observations.col_counts, moments)

    @classmethod
    def from_moments(
        cls, scales: Scales, col_counts: Offsets, moments: Callable[[Floats, Floats], Floats]
    ) -> "Units":
        """From a function that gives ``indexing.moments`` of entries held anywhere."""
        scale = scales.of_column
        counts = np.maximum(np.bincount(scale, col_counts, len(scales)), 1)

        def mean(per_column: Floats) -> Floats:
            return np.bincount(scale, per_column, len(scales)) / counts

        # A first, shrunken look gives a rough centre and size, so that the squares of the second
        # neither cancel nor leave the range of a float.
        shrink = 2.0**-32
        rough = moments(np.zeros(len(scale)), np.full(len(scale), shrink))
        center, size = mean(rough[:, 0]) / shrink, np.zeros(len(scales))
        np.maximum.at(size, scale, rough[:, 2] / shrink)
        size[size < 1e-290] = 1.0
        fine = moments(center[scale], 1 / size[scale])
        shift = mean(fine[:, 0])
        deviation = np.sqrt(np.maximum(mean(fine[:, 1]) - shift**2, 0))
        spread = size * np.where(deviation > 1e-15, deviation, 1.0)
        scale = scales.of(np.append(np.arange(len(scale)), -1).astype(np.int32))
        return cls((center + shift * size)[scale], spread[scale])

    def extended(self, observations: Observations) -> "Units":
        """These units for the columns that they cover, and fitting ones for columns added since."""
        n_known = len(self.center) - 1
        if n_known == observations.shape[1]:
            return self
        scales = observations.scales
        scale = scales.of(np.append(np.arange(observations.shape[1]), -1).astype(np.int32))
        center, spread = np.zeros(len(scales)), np.ones(len(scales))
        if scale.max() > scale[:n_known].max(initial=-1):  # new scales come after the old
            fresh = Units.of(observations)
            center[scale], spread[scale] = fresh.center, fresh.spread
        center[scale[:n_known]], spread[scale[:n_known]] = self.center[:-1], self.spread[:-1]
        return Units(center[scale], spread[scale])

    def standardize(self, values: Floats, cols: Codes) -> Floats:
        return (values - self.center.take(cols)) / self.spread.take(cols)

    def restore(self, scores: Floats, cols: Codes) -> Floats:
        return scores * self.spread.take(cols) + self.center.take(cols)
