"""Standard scores, so that no method's result depends on the unit of the values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Floats, Integers, Offsets
from discretemc._utils.records import record
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales

Moments = Callable[[Floats, Floats], Floats]
"""``indexing.moments`` of entries held anywhere, given each column's centre and multiplier."""


def group_moments(
    group: Integers, n_groups: int, col_counts: Offsets, moments: Moments
) -> tuple[Floats, Floats, Floats]:
    """The mean, standard deviation and largest magnitude (never 0) of each group of columns."""
    counts = np.maximum(np.bincount(group, col_counts, n_groups), 1)

    def mean(per_column: Floats) -> Floats:
        return np.bincount(group, per_column, n_groups) / counts

    # A first, shrunken look gives a rough centre and size, so that the squares of the second
    # neither cancel nor leave the range of a float.
    shrink = 2.0**-32
    rough = moments(np.zeros(len(group)), np.full(len(group), shrink))
    center, size = mean(rough[:, 0]) / shrink, np.zeros(n_groups)
    np.maximum.at(size, group, rough[:, 2] / shrink)
    size[size < 1e-290] = 1.0
    fine = moments(center[group], 1 / size[group])
    shift = mean(fine[:, 0])
    deviation = np.sqrt(np.maximum(mean(fine[:, 1]) - shift**2, 0))
    return center + shift * size, size * np.where(deviation > 1e-15, deviation, 0), size


@record("log_scale")
@dataclass(frozen=True, eq=False)
class LogScale:
    """``arcsinh(value / cofactor)``, a logarithm that allows zero, where a column has a cofactor.

    On the way back, a value past the column's ``knee`` grows only in proportion to its logarithm,
    so that a score that overshoots cannot become an absurd value.
    """

    cofactors: Floats
    knees: Floats

    def apply(self, values: Floats, cols: Codes) -> Floats:
        logs, cofactors = np.array(values, float), self.cofactors.take(cols)
        cells = np.flatnonzero(cofactors)
        ratios = logs[cells] / cofactors[cells]
        logs[cells] = np.arcsinh(ratios)
        return logs

    def invert(self, logs: Floats, cols: Codes) -> Floats:
        values, cells = np.array(logs, float), np.flatnonzero(self.cofactors.take(cols))
        cofactor, knee = self.cofactors[cols[cells]], self.knees[cols[cells]]
        inner = values[cells].clip(-knee, knee)
        values[cells] = cofactor * np.sinh(inner) * np.maximum(np.abs(values[cells]) / knee, 1)
        return values


def to_logs(values: Floats, cols: Codes, logs: LogScale | None) -> Floats:
    return values if logs is None else logs.apply(values, cols)


@record("units")
@dataclass(frozen=True, eq=False)
class Units:
    """The mean and standard deviation of each column's scale. Column code -1 is the last item.

    Columns that ``logs`` covers are standardised on a logarithmic scale.

    Examples
    --------
    >>> seen = Observations([0, 1], ["a", "a"], [10.0, 30.0])
    >>> Units.of(seen).standardize(seen.values, seen.col_codes).tolist()
    [-1.0, 1.0]
    """

    center: Floats
    spread: Floats
    logs: LogScale | None = None

    @classmethod
    def of(cls, observations: Observations, logs: LogScale | None = None) -> Units:
        cols = observations.col_codes
        moments = partial(indexing.moments, to_logs(observations.values, cols, logs), cols)
        units = cls.from_moments(observations.scales, observations.col_counts, moments)
        return cls(units.center, units.spread, logs)

    @classmethod
    def from_moments(cls, scales: Scales, col_counts: Offsets, moments: Moments) -> Units:
        mean, deviation, size = group_moments(scales.of_column, len(scales), col_counts, moments)
        scale = scales.of_any_column
        return cls(mean[scale], np.where(deviation > 0, deviation, size)[scale])

    def extended(self, observations: Observations) -> Units:
        """These units for the columns that they cover, and fitting ones for columns added since."""
        n_known = len(self.center) - 1
        if n_known == observations.shape[1]:
            return self
        # A new column follows a known one on its scale, if there is one.
        scale = observations.scales.of_any_column
        known_col = np.full(len(observations.scales), -1)
        known_col[scale[:n_known]] = np.arange(n_known)
        source = np.append(np.arange(n_known), known_col[scale[n_known:]])
        center, spread, is_fresh = self.center[source], self.spread[source], source < 0
        if is_fresh.any():
            fresh = Units.of(observations)
            center[is_fresh], spread[is_fresh] = fresh.center[is_fresh], fresh.spread[is_fresh]
        if self.logs is None:
            return Units(center, spread)
        cofactors = np.where(is_fresh, 0, self.logs.cofactors[source])
        return Units(center, spread, LogScale(cofactors, self.logs.knees[source]))

    def standardize(self, values: Floats, cols: Codes) -> Floats:
        values = to_logs(values, cols, self.logs)
        return (values - self.center.take(cols)) / self.spread.take(cols)

    def restore(self, scores: Floats, cols: Codes) -> Floats:
        values = scores * self.spread.take(cols) + self.center.take(cols)
        return values if self.logs is None else self.logs.invert(values, cols)
