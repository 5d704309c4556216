"""Place every boundary on its own."""

from discretemc._arrays import Floats
from discretemc.thresholds.exact import exact_boundaries
from discretemc.thresholds.losses import LossThresholds


class OptimalThresholds(LossThresholds):
    """Every boundary placed exactly where it gives the held-out cells the least loss.

    Parameters
    ----------
    loss : {"squared", "absolute", "zero_one"}
        What to lower on the held-out cells.
    completer, random_state, n_jobs, progress
        As for ``ThresholdStrategy``, whose attributes it has.
    """

    def place(self, estimates: Floats, truth: Floats, levels: Floats) -> Floats:
        return exact_boundaries(estimates, truth, levels, self.loss)
