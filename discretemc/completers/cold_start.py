"""The base of the methods that leave new rows and columns to the effects of the data."""

from discretemc._utils.arrays import Codes, Floats
from discretemc.core.base import BaseCompleter, effects_of
from discretemc.data.effects import is_placed
from discretemc.data.observations import Observations


class ColdStartCompleter(BaseCompleter):
    """A completer that has an answer for any code, but prefers the effects where it has no entries.

    Attributes
    ----------
    uses_effects_ : bool
        False in a model that gives its own answers there, as those of saved format 1 do.
    """

    uses_features = True
    uses_effects_ = True

    @property
    def handles_unknown(self) -> bool:  # type: ignore[override]
        is_on_cluster = self.__sklearn_is_fitted__() and self.observations_.n_remote > 0
        return is_on_cluster or not self.uses_effects_

    def with_cold_start(
        self, estimates: Floats, known: Observations, rows: Codes, cols: Codes
    ) -> Floats:
        """Estimates for the new rows ``known``, with effects where a row or column is empty."""
        seen = self.observations_
        is_cold = ~is_placed(rows, cols, known.row_counts, seen.col_counts)
        if is_cold.any() and not self.handles_unknown:
            effects = effects_of(seen).for_new_rows(known)
            estimates[is_cold] = effects.estimate(rows[is_cold], cols[is_cold])
        return estimates
