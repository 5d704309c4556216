"""Place every boundary on its own."""

from collections.abc import Callable

import numpy as np

from discretemc._arrays import Floats
from discretemc._runtime import RandomState
from discretemc.protocol import Completer
from discretemc.thresholds.exact import exact_boundaries
from discretemc.thresholds.grid import grid_boundaries
from discretemc.thresholds.losses import LossThresholds, between, first_least, losses

Rule = Callable[[Floats, Floats, Floats, str], Floats]

_N_FOLDS = 5


def _halfway(estimates: Floats, truth: Floats, levels: Floats, loss: str) -> Floats:
    return between(levels)


def _loss_on_fresh_cells(
    rule: Rule, estimates: Floats, truth: Floats, levels: Floats, loss: str
) -> float:
    """The rule's total loss when each fold of the cells gets the boundaries of the others."""
    fold_of_cell, total = np.arange(len(truth)) % _N_FOLDS, 0.0
    for fold in range(_N_FOLDS):
        fresh = fold_of_cell == fold
        boundaries = rule(estimates[~fresh], truth[~fresh], levels, loss)
        total += losses(boundaries, estimates[fresh], truth[fresh], levels, loss).sum()
    return total


class OptimalThresholds(LossThresholds):
    """Every boundary placed exactly where it gives the held-out cells the least loss.

    Parameters
    ----------
    loss : {"squared", "absolute", "zero_one"}
        What to lower on the held-out cells.
    validate : bool
        Exact boundaries also fit the noise of the held-out cells. By default a scale gets those
        of ``round`` or ``grid`` instead, if they do as well in a cross-validation over those
        cells, which needs no further fit. False always takes the exact ones.
    completer, random_state, n_jobs, progress
        As for ``ThresholdStrategy``, whose attributes it has.
    """

    def __init__(
        self,
        completer: Completer | None = None,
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
        rules = _halfway, grid_boundaries, exact_boundaries
        best = first_least([_loss_on_fresh_cells(rule, *problem) for rule in rules])
        return rules[best](*problem)
