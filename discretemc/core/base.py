"""Optional base classes that leave a method only its mathematics, on integer codes."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes, Floats, Reals
from discretemc._utils.caching import once_per_object
from discretemc._utils.threads import single_threaded_blas
from discretemc.core.concurrency import SharedModel, write_lock
from discretemc.core.mirroring import CELL_AXIS, once_per_tie
from discretemc.data.connectivity import warn_if_unconnected
from discretemc.data.effects import Effects, is_placed
from discretemc.data.indicators import needs_indicators
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations, as_observations
from discretemc.data.repeats import Duplicates
from discretemc.ranking.feedback import has_one_value
from discretemc.ranking.recommending import By, recommend
from discretemc.ranking.similarity import factor_tables, similar
from discretemc.tables.errors import listed, warn

_LOWEST_SCORE = -1e30

# A wrapper's fit runs others, on parts of the entries. Only the outermost speaks of the data.
_IS_FITTING = ContextVar("is_fitting", default=False)


@once_per_object
def effects_of(observations: Observations) -> Effects:
    return Effects.of(observations)


class BaseCompleter(SharedModel):
    """Labels, checks and unknown ids for a completer, with scikit-learn's conventions.

    A subclass stores its parameters in ``__init__`` and writes ``fit_codes`` and
    ``estimate_codes``. What it learns goes in attributes whose names end in an underscore.

    Attributes
    ----------
    observations_ : Observations
        The entries that the model has seen.
    levels_ : array or None
        Every level of any column, in rising order.

    Examples
    --------
    >>> class Median(BaseCompleter):
    ...     def fit_codes(self, observations):
    ...         self.median_ = np.median(observations.values)
    ...
    ...     def estimate_codes(self, rows, cols):
    ...         return np.full(len(rows), self.median_)
    >>> seen = Observations(["ann", "ann", "bo"], ["up", "it", "up"], [5, 1, 4])
    >>> Median().fit(seen).predict(["bo"], ["it"]).tolist()
    [4.0]
    """

    discrete: ClassVar[bool] = False
    """Whether ``predict`` gives legal levels."""

    handles_unknown: ClassVar[bool] = False
    """Whether ``estimate_codes`` takes code -1, and rows and columns with no entries.

    Otherwise such cells get the row and column effects of the data.
    """

    uses_features: ClassVar[bool] = False
    """Whether the method learns from ``observations.row_features`` and ``col_features``."""

    takes_nominal: ClassVar[bool] = False
    """Whether the method knows that the levels of a nominal scale have no order."""

    is_ranker: ClassVar[bool] = False
    """Whether the estimates are scores that only order a row's columns, and are not values."""

    observations_: Observations

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for name in CELL_AXIS:
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, once_per_tie(vars(cls)[name], name))
        super().__init_subclass__(**kwargs)

    def fit_codes(self, observations: Observations) -> None:
        """Learn from at least one entry. ``observations_`` is already set."""
        raise NotImplementedError

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        """A real-valued estimate of each cell, on the data's own scale."""
        raise NotImplementedError

    def level_codes(self, rows: Codes, cols: Codes) -> Floats:
        """A discrete method's level for each cell: by default the nearest to its estimate."""
        return self.observations_.scales.snap(self.estimate_any(rows, cols), cols)

    def fit(
        self,
        observations: Any,
        y: None = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Self:
        """Learn from ``Observations`` or a wide table. If it fails, the model stays as it was.

        Parameters
        ----------
        observations : Observations, DataFrame, array or sparse matrix
        row_features, col_features : DataFrame, optional
            Side information, indexed by label: numbers, dates or categories, with gaps or without.
            It may also come on the ``Observations``. A label that has features and no entries
            joins the model.
        """
        observations = self._usable(as_observations(observations, row_features, col_features))
        if not _IS_FITTING.get():
            warn_if_unconnected(observations)
        observations = observations.with_feature_labels()
        with self.drafting(observations) as draft:
            draft.fit_codes(observations)
        return self

    def _usable(self, observations: Observations) -> Observations:
        """The entries, less any categories that the method would take to be in order."""
        is_nominal = needs_indicators(observations.scales)
        if self.takes_nominal or not is_nominal.any():
            return observations
        warn(
            f"columns that are left out: {listed(observations.col_labels[is_nominal])} (categories "
            f"with no order; dmc.Indicators({type(self).__name__}()) learns from them)"
        )
        return observations.without_columns(is_nominal)

    def for_draws(self, observations: Observations) -> Any:
        """The completer to fit on these entries if only draws are wanted, which may cost less."""
        return self

    @contextmanager
    def drafting(self, observations: Observations, *, afresh: bool = True) -> Iterator[Self]:
        """A shallow copy to work on, which replaces this model's state only on success."""
        if not len(observations) + observations.n_remote:
            raise ValueError("there is too little data to fit: no cell is observed")
        with write_lock(self):
            draft = copy.copy(self)
            if afresh:
                draft.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
            draft.observations_ = observations
            with single_threaded_blas(), _IS_FITTING.set(True):
                yield draft
            self.__dict__ = draft.__dict__

    def fitted_observations(self) -> Observations:
        """``observations_``, or a not-fitted error."""
        self.check_fitted()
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
        return estimates if self.is_ranker else self.observations_.scales.clip(estimates, cols)

    def estimate_unplaced(self, rows: Codes, cols: Codes) -> Floats:
        """The answer where a row or column has no entries: the effects of the data.

        A ranker gives the column's number of entries, and puts a column that has none last.
        """
        seen = self.observations_
        if not self.is_ranker:
            return effects_of(seen).estimate(rows, cols)
        counts = np.where(cols == UNKNOWN, 0, seen.col_counts[cols])
        return np.where(counts > 0, counts, _LOWEST_SCORE)

    def estimate_any(self, rows: Codes, cols: Codes) -> Floats:
        """``estimate_codes`` for any codes, -1 included, kept within each column's scale.

        An undirected tie is estimated from each end, and gets the mean.
        """
        estimates = self._estimate_one_way(rows, cols)
        if self.observations_.is_undirected:
            return estimates / 2 + self._estimate_one_way(cols, rows) / 2
        return estimates

    def _estimate_one_way(self, rows: Codes, cols: Codes) -> Floats:
        seen = self.observations_
        if not len(rows):
            return np.empty(0)
        if self.handles_unknown:
            return self.keep_in_range(self.estimate_codes(rows, cols), cols)
        placed = is_placed(rows, cols, seen.row_counts, seen.col_counts)
        if placed.all():
            return self.keep_in_range(self.estimate_codes(rows, cols), cols)
        estimates = np.empty(len(rows))
        estimates[~placed] = self.estimate_unplaced(rows[~placed], cols[~placed])
        if placed.any():
            estimates[placed] = self.estimate_codes(rows[placed], cols[placed])
        return self.keep_in_range(estimates, cols)

    def predict_continuous(self, rows: Any, cols: Any) -> Floats:
        """A real-valued estimate of each cell, on the data's own scale."""
        return self.estimate_any(*self.fitted_observations().encode(rows, cols))

    def predict(self, rows: Any, cols: Any) -> NDArray[Any]:
        """Each cell's legal level if the method is discrete, else its real-valued estimate.

        Parameters
        ----------
        rows, cols : labels
            The cells are ``(rows[0], cols[0])``, ``(rows[1], cols[1])`` and so on. A single
            label on one side goes with every label on the other.
        """
        seen = self.fitted_observations()
        may_warn = not (self.is_ranker or _IS_FITTING.get())
        if may_warn and len(seen.scales.levels) <= 1 and has_one_value(seen):
            warn(
                "every entry has the same value, so there is nothing to estimate; "
                "if they are clicks or purchases, use recommend"
            )
        if not self.discrete:
            return self.predict_continuous(rows, cols)
        row_codes, col_codes = seen.encode(rows, cols)
        return seen.scales.name(self.level_codes(row_codes, col_codes), col_codes)

    def recommend(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        cols: Any = None,
        seen: Any = None,
        by: By = "choice",
    ) -> pd.DataFrame:
        """Each row's ``n`` best unseen columns, as row, col and score. See ``dmc.recommend``."""
        return recommend(self, rows, n, cols=cols, seen=seen, by=by)

    def similar(
        self, cols: Any = None, n: int = 10, *, seen: Any = None, by: By = "choice"
    ) -> pd.DataFrame:
        """The ``n`` columns most like each, as col, other and score. See ``dmc.similar``."""
        return similar(self, cols, n, seen=seen, by=by)

    def factor_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The factors of the rows and of the columns, by label, if the method has factors."""
        return factor_tables(self)


class FoldInCompleter(BaseCompleter):
    """A completer that answers for new rows with no refit.

    Examples
    --------
    >>> import discretemc as dmc
    >>> model = dmc.TwoFactor().fit(dmc.datasets.make_ratings(random_state=0).train)
    >>> newcomer = Observations([-1, -1], [0, 1], [5, 4])
    >>> isinstance(model, FoldInCompleter), model.predict_new_rows(newcomer, -1, [2, 3]).shape
    (True, (2,))
    """

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        """Estimates for cells of new rows, each from its own row's entries in ``known`` alone.

        ``known`` has the model's columns and scales, but rows of its own, some perhaps empty.
        Its values need not be levels. The model must not change. A column code may be -1.
        """
        raise NotImplementedError

    def predict_new_rows(
        self, observations: Any, rows: Any, cols: Any, *, row_features: Any = None
    ) -> Floats:
        """Real-valued estimates for cells of rows that the fit never saw, from their entries.

        The model does not change, and no row's answer depends on the other rows given.
        """
        seen = self.fitted_observations()
        known = as_observations(observations, row_features).on_columns_of(seen)
        known = known.with_feature_labels()
        row_codes, col_codes = known.encode(rows, cols)
        row_codes = np.where(row_codes == UNKNOWN, np.int32(known.shape[0]), row_codes)
        with single_threaded_blas():
            estimates = self.estimate_new_row_codes(known.with_empty_row(), row_codes, col_codes)
        return self.keep_in_range(estimates, col_codes)


class OnlineCompleter(FoldInCompleter):
    """A completer that also takes in more entries, as a rule with no refit.

    Attributes
    ----------
    n_fitted_ : int
        The number of entries at the last full fit.

    Examples
    --------
    >>> class Mean(OnlineCompleter):
    ...     def fit_codes(self, observations):
    ...         self.total_ = observations.values.sum()
    ...
    ...     def update_codes(self, previous, added):
    ...         self.total_ = self.total_ + added.values.sum()
    ...
    ...     def estimate_codes(self, rows, cols):
    ...         return np.full(len(rows), self.total_ / len(self.observations_))
    >>> model = Mean().fit(Observations([0, 0, 1], ["up", "it", "up"], [5, 1, 4]))
    >>> model.partial_fit(Observations([2], ["it"], [2])).predict([1], ["it"]).tolist()
    [3.0]
    """

    n_fitted_: int

    @contextmanager
    def drafting(self, observations: Observations, *, afresh: bool = True) -> Iterator[Self]:
        with super().drafting(observations, afresh=afresh) as draft:
            if afresh:
                draft.n_fitted_ = len(observations) + observations.n_remote
            yield draft

    def update_codes(self, previous: Observations, added: Observations) -> None:
        """Learn from ``added``. ``observations_`` is already ``previous`` plus those entries.

        Codes are unchanged, but there may be more rows, columns and levels, and an added entry
        may replace an earlier value. Rebind fitted arrays and do not write into them: they are
        shared with the model as it was, which must survive a failure.
        """
        raise NotImplementedError

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """Whether to call ``refit_codes`` on all the entries, in place of ``update_codes``.

        Updates drift from what a full fit would give. Refitting each time the data double bounds
        that drift, and all the refits together cost about two fits. A column that moves to
        another scale, and a side's first features, need one too. A method may add reasons.
        """
        merged = self.observations_
        if previous.n_remote:  # the entries that a refit needs stayed on a cluster
            return False
        has_doubled = len(merged) >= 2 * self.n_fitted_
        scale_of_old_column = merged.scales.of_column[: previous.shape[1]]
        has_moved_column = not np.array_equal(scale_of_old_column, previous.scales.of_column)
        has_first_features = self.uses_features and _gains_features(previous, merged)
        return has_doubled or has_moved_column or has_first_features

    def refit_codes(self, observations: Observations) -> None:
        """Fit on all the entries so far. The earlier fit's attributes are still there to read."""
        self.fit_codes(observations)

    def partial_fit(
        self,
        observations: Any,
        *,
        duplicates: Duplicates = "error",
        row_features: Any = None,
        col_features: Any = None,
    ) -> Self:
        """Take in more entries, which may bring new rows, columns and inferred levels.

        ``duplicates`` says what to do with a cell that the model has seen: ``"last"`` replaces it.
        Features are added to those that the model has. Calls from several threads take turns.
        """
        more = self._usable(as_observations(observations))
        with write_lock(self):
            if not self.__sklearn_is_fitted__():
                return self.fit(as_observations(more, row_features, col_features))
            previous = self.observations_
            merged = previous.extend(more, duplicates)
            merged = merged.with_more_features(row_features, col_features).with_feature_labels()
            added = _added_entries(previous, merged)
            with self.drafting(merged, afresh=False) as draft:
                if draft.needs_refit(previous, added):
                    draft.refit_codes(merged)
                    draft.n_fitted_ = len(merged)
                else:
                    draft.update_codes(previous, added)
        return self


def _added_entries(previous: Observations, merged: Observations) -> Observations:
    """The entries of ``merged`` that are new, or whose value has changed."""
    changed = np.flatnonzero(merged.values[: len(previous)] != previous.values)
    return merged.take(np.append(changed, np.arange(len(previous), len(merged))))


def _gains_features(previous: Observations, merged: Observations) -> bool:
    """Whether a side that had no features has some now."""
    gains_rows = previous.row_features is None and merged.row_features is not None
    gains_cols = previous.col_features is None and merged.col_features is not None
    return gains_rows or gains_cols
