"""What a set of boundaries costs, and the strategies that are told which cost to lower."""

from typing import Any

import numpy as np

from discretemc._utils.arrays import Floats
from discretemc._utils.params import check_choice
from discretemc._utils.seeds import RandomState
from discretemc.core.protocol import Completer
from discretemc.data.observations import Observations
from discretemc.thresholds.strategy import ThresholdStrategy

_POWERS = {"squared": 2, "absolute": 1, "zero_one": 0}
# Totals that differ by less are tied: rounding, and so the unit of the values, must not decide.
TIE = 1e-9


def between(levels: Floats, fraction: float = 0.5) -> Floats:
    """The points that fraction of the way from each level to the next."""
    return levels[:-1] * (1 - fraction) + levels[1:] * fraction


def losses(
    boundaries: Floats, estimates: Floats, truth: Floats, levels: Floats, loss: str
) -> Floats:
    """Each cell's loss, with errors as shares of the scale's range."""
    errors = np.abs(levels[np.searchsorted(boundaries, estimates)] - truth)
    return (errors > 0) * (errors / (levels[-1] - levels[0])) ** _POWERS[loss]


class LossThresholds(ThresholdStrategy):
    """A strategy with the parameter ``loss``."""

    def __init__(
        self,
        completer: Completer | str | None = None,
        *,
        loss: str = "squared",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(completer, random_state=random_state, n_jobs=n_jobs, progress=progress)
        self.loss = loss

    def prepare(self, observations: Observations, seed: int) -> Any:
        check_choice("loss", self.loss, _POWERS)
        return super().prepare(observations, seed)
