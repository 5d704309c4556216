"""Optional base classes that leave a method only its mathematics, on integer codes."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from discretemc._utils.arrays import Codes, Floats, Reals
from discretemc._utils.runtime import single_threaded_blas
from discretemc.data.effects import Effects
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations, as_observations
from discretemc.data.repeats import Duplicates
from discretemc.ranking.recommending import recommend

# Keyed by the immutable entries, so it cannot go stale and no fit pays for it in advance.
_EFFECTS: WeakKeyDictionary[Observations, Effects] = WeakKeyDictionary()


def effects_of(observations: Observations) -> Effects:
    if observations not in _EFFECTS:
        _EFFECTS[observations] = Effects.of(observations)
    return _EFFECTS[observations]


class BaseCompleter(BaseEstimator):
    """Labels, checks and unknown ids for a completer, with scikit-learn's conventions.

    A subclass stores its parameters in ``__init__`` and writes ``fit_codes`` and
    ``estimate_codes``. What it learns goes in attributes whose names end in an underscore.

    Attributes
    ----------
    observations_ : Observations
        The entries that the model has seen.
    levels_ : array or None
        Every level of any column, in rising order.
    """

    discrete: ClassVar[bool] = False
    """Whether ``predict`` gives legal levels."""

    handles_unknown: ClassVar[bool] = False
    """Whether ``estimate_codes`` takes code -1, and rows and columns with no entries.

    Otherwise such cells get the row and column effects of the data.
    """

    observations_: Observations

    def fit_codes(self, observations: Observations) -> None:
        """Learn from at least one entry. ``observations_`` is already set."""
        raise NotImplementedError

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        """A real-valued estimate of each cell, on the data's own scale."""
        raise NotImplementedError

    def level_codes(self, rows: Codes, cols: Codes) -> Floats:
        """A discrete method's level for each cell: by default the nearest to its estimate."""
        return self.observations_.scales.snap(self.estimate_any(rows, cols), cols)

    def fit(self, observations: Any, y: None = None) -> Self:
        """Learn from ``Observations`` or a wide table. If it fails, the model stays as it was."""
        observations = as_observations(observations)
        with self.drafting(observations) as draft:
            draft.fit_codes(observations)
        return self

    @contextmanager
    def drafting(self, observations: Observations, *, afresh: bool = True) -> Iterator[Self]:
        """A shallow copy to work on, which replaces this model's state only on success."""
        if not len(observations) + observations.n_remote:
            raise ValueError("there is too little data to fit: no cell is observed")
        draft = copy.copy(self)
        if afresh:
            draft.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        draft.observations_ = observations
        with single_threaded_blas():
            yield draft
        self.__dict__ = draft.__dict__

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "observations_")

    def fitted_observations(self) -> Observations:
        """``observations_``, or a not-fitted error."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.observations_

    @property
    def levels_(self) -> Floats | None:
        return self.fitted_observations().levels

    def low_rank(self) -> tuple[Reals, Reals] | None:
        """``left, right`` such that ``left[i] @ right.T`` orders row i's columns as its estimates
        do, if the method has such factors. They make ``recommend`` much faster."""
        return None

    def keep_in_range(self, estimates: Floats, cols: Codes) -> Floats:
        """The estimates, held between the lowest and highest level of their columns."""
        return self.observations_.scales.clip(estimates, cols)

    def estimate_any(self, rows: Codes, cols: Codes) -> Floats:
        """``estimate_codes`` for any codes, -1 included, kept within each column's scale."""
        seen = self.observations_
        if not len(rows):
            return np.empty(0)
        if self.handles_unknown:
            return self.keep_in_range(self.estimate_codes(rows, cols), cols)
        placed = (rows != UNKNOWN) & (cols != UNKNOWN)
        placed &= (seen.row_counts[rows] > 0) & (seen.col_counts[cols] > 0)
        if placed.all():
            return self.keep_in_range(self.estimate_codes(rows, cols), cols)
        estimates = np.empty(len(rows))
        estimates[~placed] = effects_of(seen).estimate(rows[~placed], cols[~placed])
        if placed.any():
            estimates[placed] = self.estimate_codes(rows[placed], cols[placed])
        return self.keep_in_range(estimates, cols)

    def predict_continuous(self, rows: Any, cols: Any) -> Floats:
        """A real-valued estimate of each cell, on the data's own scale."""
        return self.estimate_any(*self.fitted_observations().encode(rows, cols))

    def predict(self, rows: Any, cols: Any) -> NDArray[Any]:
        """Each cell's legal level if the method is discrete, else its real-valued estimate."""
        if not self.discrete:
            return self.predict_continuous(rows, cols)
        row_codes, col_codes = self.fitted_observations().encode(rows, cols)
        return self.observations_.scales.name(self.level_codes(row_codes, col_codes), col_codes)

    def recommend(
        self, rows: Any = None, n: int = 10, *, cols: Any = None, seen: Any = None
    ) -> pd.DataFrame:
        """Each row's ``n`` best unseen columns, as row, col and score. See ``dmc.recommend``."""
        return recommend(self, rows, n, cols=cols, seen=seen)


class FoldInCompleter(BaseCompleter):
    """A completer that answers for new rows with no refit."""

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        """Estimates for cells of new rows, each from its own row's entries in ``known`` alone.

        ``known`` has the model's columns and scales, but rows of its own, some perhaps empty.
        Its values need not be levels. The model must not change. A column code may be -1.
        """
        raise NotImplementedError

    def predict_new_rows(self, observations: Any, rows: Any, cols: Any) -> Floats:
        """Real-valued estimates for cells of rows that the fit never saw, from their entries.

        The model does not change, and no row's answer depends on the other rows given.
        """
        seen = self.fitted_observations()
        known = as_observations(observations).on_columns_of(seen)
        row_codes, col_codes = known.encode(rows, cols)
        row_codes = np.where(row_codes == UNKNOWN, np.int32(known.shape[0]), row_codes)
        with single_threaded_blas():
            estimates = self.estimate_new_row_codes(known.with_empty_row(), row_codes, col_codes)
        return self.keep_in_range(estimates, col_codes)


class OnlineCompleter(FoldInCompleter):
    """A completer that also takes in more entries with no refit."""

    def update_codes(self, previous: Observations, added: Observations) -> None:
        """Learn from ``added``. ``observations_`` is already ``previous`` plus those entries.

        Codes are unchanged, but there may be more rows, columns and levels, and an added entry
        may replace an earlier value. Rebind fitted arrays and do not write into them: they are
        shared with the model as it was, which must survive a failure.
        """
        raise NotImplementedError

    def partial_fit(self, observations: Any, *, duplicates: Duplicates = "error") -> Self:
        """Take in more entries, which may bring new rows, columns and inferred levels.

        ``duplicates`` says what to do with a cell that the model has seen: ``"last"`` replaces it.
        """
        more = as_observations(observations)
        if not self.__sklearn_is_fitted__():
            return self.fit(more)
        previous = self.observations_
        merged = previous.extend(more, duplicates)
        if len(merged) == len(previous) + len(more):
            added = merged.take(slice(len(previous), None))
        else:
            is_added = np.ones(len(merged), bool)
            is_added[: len(previous)] = merged.values[: len(previous)] != previous.values
            added = merged.take(is_added)
        with self.drafting(merged, afresh=False) as draft:
            draft.update_codes(previous, added)
        return self
