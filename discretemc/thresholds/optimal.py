"""Place every boundary on its own."""

from collections.abc import Callable

import numpy as np

from discretemc._utils.arrays import Floats
from discretemc._utils.seeds import RandomState
from discretemc.core.protocol import Completer
from discretemc.thresholds.exact import exact_boundaries
from discretemc.thresholds.grid import grid_boundaries
from discretemc.thresholds.losses import TIE, LossThresholds, between, losses

Rule = Callable[[Floats, Floats, Floats, str], Floats]

_N_FOLDS = 5


def _halfway(estimates: Floats, truth: Floats, levels: Floats, loss: str) -> Floats:
    return between(levels)


def _fresh_losses(
    rule: Rule, estimates: Floats, truth: Floats, levels: Floats, loss: str
) -> Floats:
    """Each cell's loss when its fold gets the boundaries that the rule draws from the others."""
    fold_of_cell, cell_losses = np.arange(len(truth)) % _N_FOLDS, np.empty(len(truth))
    for fold in range(_N_FOLDS):
        fresh = fold_of_cell == fold
        boundaries = rule(estimates[~fresh], truth[~fresh], levels, loss)
        cell_losses[fresh] = losses(boundaries, estimates[fresh], truth[fresh], levels, loss)
    return cell_losses


class OptimalThresholds(LossThresholds):
    """Every boundary placed exactly where it gives the held-out cells the least loss.

    Parameters
    ----------
    loss : "squared", "absolute" or "zero_one"
        What to lower on the held-out cells.
    validate : bool
        Exact boundaries also fit the noise of the held-out cells. By default a scale keeps those
        of ``round`` or ``grid`` unless the exact ones beat them by a standard error, in a
        cross-validation over those cells that needs no further fit. False always takes them.
    completer, random_state, n_jobs, progress
        As for ``ThresholdStrategy``, whose attributes it has.

    References
    ----------
    Huo, Liu and Huang (2016). Optimal discrete matrix completion. AAAI. It learns such
    boundaries along with the factors.

    Examples
    --------
    >>> from discretemc.datasets import make_ratings
    >>> data = make_ratings(60, 30, random_state=0)
    >>> model = OptimalThresholds("twofactor", random_state=0).fit(data.train)
    >>> len(model.thresholds_)  # between five levels
    4
    """

    def __init__(
        self,
        completer: Completer | str | None = None,
        *,
        loss: str = "squared",
        validate: bool = True,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            completer, loss=loss, random_state=random_state, n_jobs=n_jobs, progress=progress
        )
        self.validate = validate

    def place(self, estimates: Floats, truth: Floats, levels: Floats) -> Floats:
        problem = estimates, truth, levels, self.loss
        if not self.validate:
            return exact_boundaries(*problem)
        if len(truth) < _N_FOLDS:
            return between(levels)
        best: Rule = _halfway
        to_beat = _fresh_losses(best, *problem)
        for rule in (grid_boundaries, exact_boundaries):
            cell_losses = _fresh_losses(rule, *problem)
            gains = to_beat - cell_losses
            if gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)) + TIE * to_beat.mean():
                best, to_beat = rule, cell_losses
        return best(*problem)
