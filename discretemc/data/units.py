"""Standard scores, so that no method's result depends on the unit of the values."""

from dataclasses import dataclass

import numpy as np

from discretemc._arrays import Codes, Floats
from discretemc._records import record
from discretemc.data.observations import Observations

_CHUNK = 2**20


@record("units")
@dataclass(frozen=True, eq=False)
class Units:
    """The mean and standard deviation of each column's scale. Column code -1 is the last item."""

    center: Floats
    spread: Floats

    @classmethod
    def of(cls, observations: Observations) -> "Units":
        scales, values = observations.scales, observations.values
        n = len(scales)
        groups = None if n == 1 else scales.of_column[observations.col_codes]

        def total(terms: Floats, part: slice) -> Floats:
            return (
                terms.sum(keepdims=True) if groups is None else np.bincount(groups[part], terms, n)
            )

        def per_entry(of_scale: Floats, part: slice) -> Floats:
            return of_scale if groups is None else of_scale[groups[part]]

        parts = [slice(start, start + _CHUNK) for start in range(0, len(values), _CHUNK)]
        counts = np.maximum(np.bincount(scales.of_column, observations.col_counts, n), 1)
        # Dividing by a typical size first keeps the squares of 1e200 and 1e-200 in range.
        size = sum((total(np.abs(values[p]) / len(values), p) for p in parts), np.zeros(n))
        size = np.where(size > 0, size * (len(values) / counts), 1.0)
        mean = sum((total(values[p] / per_entry(size, p), p) for p in parts), np.zeros(n)) / counts
        squares = sum(
            (total((values[p] / per_entry(size, p) - per_entry(mean, p)) ** 2, p) for p in parts),
            np.zeros(n),
        )
        deviation = np.sqrt(squares / counts)
        spread = size * np.where(deviation > 1e-12, deviation, 1.0)
        scale = scales.of(np.append(np.arange(observations.shape[1]), -1).astype(np.int32))
        return cls((mean * size)[scale], spread[scale])

    def extended(self, observations: Observations) -> "Units":
        """These units for the columns that they cover, and fitting ones for columns added since."""
        n_known = len(self.center) - 1
        if n_known == observations.shape[1]:
            return self
        scales = observations.scales
        scale = scales.of(np.append(np.arange(observations.shape[1]), -1).astype(np.int32))
        is_new_scale = ~np.isin(scale, scale[:n_known])
        center, spread = np.zeros(len(scales)), np.ones(len(scales))
        if is_new_scale.any():
            fresh = Units.of(observations)
            center[scale], spread[scale] = fresh.center, fresh.spread
        center[scale[:n_known]], spread[scale[:n_known]] = self.center[:-1], self.spread[:-1]
        return Units(center[scale], spread[scale])

    def standardize(self, values: Floats, cols: Codes) -> Floats:
        return (values - self.center[cols]) / self.spread[cols]

    def restore(self, scores: Floats, cols: Codes) -> Floats:
        return scores * self.spread[cols] + self.center[cols]
