"""The base of the methods whose estimates of ties are corrected."""

import copy
from typing import Any, Self

from discretemc._utils.arrays import Codes, Floats
from discretemc.completers.ties.regression import TieRegression, needs_correction, split_for_pilot
from discretemc.core.base import BaseCompleter
from discretemc.core.shards import LocalEntries
from discretemc.data.observations import Observations


class TieCompleter(BaseCompleter):
    """A completer that learns how its estimates of a network's ties err, from a short pilot fit.

    Attributes
    ----------
    ties_ : TieRegression or None
        The correction. None for a plain matrix, for a network that needs none, and on a cluster.
    """

    ties_: TieRegression | None = None

    def learn_ties(self, seed: int, **shorter: Any) -> tuple[Self, Observations] | None:
        """Set ``ties_``. Gives the pilot, which has those parameters, and the ties held from it."""
        if not needs_correction(self.observations_):
            self.__dict__.pop("ties_", None)  # from before a refit
            return None
        kept, held = split_for_pilot(self.observations_, seed)
        pilot: Any = copy.copy(self)
        vars(pilot).update(shorter, random_state=seed, checkpoint=None, progress=False)
        with pilot.drafting(kept) as draft:
            draft.fit_entries(LocalEntries(kept))
        self.ties_ = pilot.ties_ = TieRegression.fit(kept, held, pilot.estimate_any)
        return pilot, held

    def estimate_any(self, rows: Codes, cols: Codes) -> Floats:
        if self.ties_ is None or not self.observations_.is_network:
            return super().estimate_any(rows, cols)
        return self.ties_.corrected(self.observations_, super().estimate_any, rows, cols)
