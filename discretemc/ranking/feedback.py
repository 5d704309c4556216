"""What the entries say of each row's taste: which columns it picked, and which it liked."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Singles
from discretemc._utils.caching import once_per_object
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations
from discretemc.data.units import Units

_LEAST_SKEW_OF_COUNTS = 1.5


def has_one_value(observations: Observations) -> bool:
    """Whether all entries are alike, as clicks are."""
    values = observations.values
    if not len(values) or observations.n_remote or values[0] != values[-1]:
        return False
    return bool(values.min() == values.max())


def _are_counts(observations: Observations, units: Units) -> bool:
    """Whole numbers with a long upper tail, such as plays, and not the marks of a rating scale."""
    values, scales = observations.values, observations.scales
    if len(scales) > 1 or scales.names or (scales.declared[0] and len(scales.levels)):
        return False
    if values.min() < 0 or values.max() < 3 or (values != np.rint(values)).any():
        return False
    scores = (values - units.center[-1]) / units.spread[-1]
    return bool(np.mean(scores * scores * scores) > _LEAST_SKEW_OF_COUNTS)


@dataclass(frozen=True, eq=False)
class Feedback:
    """How to read the values of one data set.

    Ratings are liked if they are above the mean of their scale. Feedback is implicit if there is
    one value, or if the values are counts: then to pick a column is to like it.
    """

    units: Units
    is_implicit: bool
    mean_log_count: float | None = None

    def is_liked(self, values: Floats, cols: Codes) -> Bools:
        if self.mean_log_count is not None:
            return values > 0
        return self.is_implicit | (self.units.standardize(values, cols) >= 0)

    def weights(self, values: Floats) -> Singles:
        """How much each entry tells of what its row picks: about 1 on average."""
        if self.mean_log_count is None:
            return np.ones(len(values), np.float32)
        return np.sqrt(np.log1p(np.maximum(values, 0)) / self.mean_log_count).astype(np.float32)


@once_per_object
def feedback_of(observations: Observations) -> Feedback:
    values, units = observations.values, Units.of(observations)
    if len(values) and _are_counts(observations, units):
        return Feedback(units, True, float(np.log1p(values).mean()))
    return Feedback(units, has_one_value(observations))


@dataclass(frozen=True, eq=False)
class Histories(Lines):
    """Each row's entries, then an empty line for unknown rows. ``order`` gives their positions."""

    order: Codes


@once_per_object
def histories_of(observations: Observations) -> Histories:
    offsets, order = observations.by_row()
    return Histories(np.append(offsets, offsets[-1]), observations.col_codes.take(order), order)
