"""The threshold search that the ODMC paper gives its continuous baselines."""

import numpy as np

from discretemc._utils.arrays import Floats
from discretemc.thresholds.losses import TIE, LossThresholds, between, losses

FRACTIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def grid_boundaries(estimates: Floats, truth: Floats, levels: Floats, loss: str) -> Floats:
    """The boundaries at the best of ``FRACTIONS``; in a tie, the one nearest to a half."""
    fractions = sorted(FRACTIONS, key=lambda fraction: abs(fraction - 0.5))
    candidates = [between(levels, fraction) for fraction in fractions]
    totals = [losses(each, estimates, truth, levels, loss).sum() for each in candidates]
    return candidates[np.argmax(np.array(totals) <= min(totals) * (1 + TIE))]


class GridThresholds(LossThresholds):
    """Every boundary of a scale at one fraction of its gap: the best of 0.1, 0.2 ... 0.9.

    Parameters
    ----------
    loss : "squared", "absolute" or "zero_one"
        What to lower on the held-out cells.
    completer, random_state, n_jobs, progress
        As for ``ThresholdStrategy``, whose attributes it has.

    References
    ----------
    Huo, Liu and Huang (2016). Optimal discrete matrix completion. AAAI. Its baselines have
    this search.

    Examples
    --------
    >>> from discretemc.datasets import make_ratings
    >>> data = make_ratings(60, 30, random_state=0)
    >>> model = GridThresholds("twofactor", random_state=0).fit(data.train)
    >>> len(model.thresholds_)  # between five levels
    4
    """

    def place(self, estimates: Floats, truth: Floats, levels: Floats) -> Floats:
        return grid_boundaries(estimates, truth, levels, self.loss)
