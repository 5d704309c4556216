"""A strategy on ``dmc.ThresholdStrategy``, which fits the wrapped completer and holds cells out."""

import numpy as np

import discretemc as dmc


class ShareThresholds(dmc.ThresholdStrategy):
    """Thresholds at which each level is predicted as often as it is observed.

    Estimates crowd towards the mean, so rounding them gives too few of the outer levels.
    This keeps the shape of the distribution, at the price of a larger error in each cell.
    """

    def place(self, estimates: np.ndarray, truth: np.ndarray, levels: np.ndarray) -> np.ndarray:
        n_at_most = np.sort(truth).searchsorted(levels[:-1], side="right")
        ranked = np.concatenate([[levels[0]], np.sort(estimates), [levels[-1]]])
        return (ranked[n_at_most] + ranked[n_at_most + 1]) / 2
