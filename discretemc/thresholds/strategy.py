"""The base class of threshold strategies."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc._utils.seeds import RandomState
from discretemc.core.base import OnlineCompleter
from discretemc.core.forwarding import WrappingCompleter, estimates_of
from discretemc.core.protocol import Completer
from discretemc.core.wrapping import for_trial
from discretemc.data.holdout import held_out_folds, without
from discretemc.data.observations import Observations


class ThresholdStrategy(WrappingCompleter):
    """A completer that cuts the real-valued estimates of another into levels.

    A subclass writes ``place``. It is shown only estimates for cells that the model making them
    was not fitted on: those of five folds, or of as few as give 100,000 estimates. The wrapped
    completer is then fitted on all the entries. Its other abilities, such as ``partial_fit`` or
    ``predict_proba``, are the strategy's too.

    Parameters
    ----------
    completer : Completer or str, optional
        A registered name, or anything with ``fit`` and ``predict``; by default ``"softimpute"``.
        It is copied, never changed.
    random_state : int, generator or None
        Seeds the folds, and the completer if it has left its own at None.
    n_jobs : int, optional
        Threads for the completer, if it has left its own at None.
    progress : bool
        False silences the completer's progress bar.

    Attributes
    ----------
    completer_ : Completer
        The copy that was fitted on all the entries.
    thresholds_ : array
        The boundaries between neighbouring levels, in the data's units; an estimate above one
        gets the higher level. Several scales stand end to end: see ``thresholds_of``.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.datasets.make_ratings(random_state=0).train
    >>> dmc.RoundThresholds("doublemean").fit(ratings).thresholds_
    array([1.5, 2.5, 3.5, 4.5])
    """

    discrete = True
    takes_loss = False  # the boundaries were placed for one loss
    takes_nominal = False  # categories have no boundaries
    learns: ClassVar[bool] = True
    """Whether ``place`` is called. Otherwise the boundaries are halfway, and one fit suffices."""

    def __init__(
        self,
        completer: Completer | str | None = None,
        *,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.completer = completer
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def place(self, estimates: Floats, truth: Floats, levels: Floats) -> Floats:
        """The ``len(levels) - 1`` boundaries of one scale, none below the one before.

        ``estimates`` and ``truth`` belong to held-out cells of that scale, in random order.
        There is at least one cell, and there are at least two levels.
        """
        raise NotImplementedError

    def template(self) -> Any:
        return "softimpute" if self.completer is None else self.completer

    def runs_trials(self) -> bool:
        return self.learns

    def for_wrapped(self, observations: Observations) -> Observations:
        return observations.without_names()

    def prepare(self, observations: Observations, seed: int) -> Any:
        scales = observations.scales
        bounds = scales.boundaries()
        if self.learns and (scales.sizes > 1).any():
            estimates, held = self._held_out_estimates(observations, seed)
            offsets, order = indexing.group(scales.of(held.col_codes), len(scales))
            for scale in np.flatnonzero((scales.sizes > 1) & (np.diff(offsets) > 0)).tolist():
                cells = order[offsets[scale] : offsets[scale + 1]]
                placed = self._place(estimates[cells], held.values[cells], scales[scale].levels)
                bounds[scales.offsets[scale] :][: len(placed)] = placed
        self.thresholds_ = bounds[self._has_next_level()]
        return self.new_completer(seed)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """Learned boundaries are placed again when the levels change or the data have doubled."""
        if not self.learns:
            return False
        has_other_levels = not np.array_equal(
            previous.scales.boundaries(), added.scales.boundaries()
        )
        return has_other_levels or OnlineCompleter.needs_refit(self, previous, added)

    def update_codes(self, previous: Observations, added: Observations) -> None:
        super().update_codes(previous, added)
        if not self.learns:
            self.thresholds_ = added.scales.boundaries()[self._has_next_level()]

    def _held_out_estimates(
        self, observations: Observations, seed: int
    ) -> tuple[Floats, Observations]:
        estimates, folds = [np.empty(0)], held_out_folds(observations, seed)
        for fold in folds:
            model = for_trial(self.new_completer(seed))
            model.fit(without(observations, fold))
            held = observations.take(fold)
            estimates.append(estimates_of(model, held.rows, held.cols))
        entries = np.concatenate([np.empty(0, np.intp), *folds])
        return np.concatenate(estimates), observations.take(entries)

    def _place(self, estimates: Floats, truth: Floats, levels: Floats) -> Floats:
        placed = np.asarray(self.place(estimates, truth, levels), np.float64)
        is_rising = placed.ndim == 1 and (placed[1:] >= placed[:-1]).all()
        if not is_rising or len(placed) != len(levels) - 1 or np.isnan(placed).any():
            raise ValueError(
                f"{type(self).__name__}.place must give {len(levels) - 1} rising boundaries "
                f"for {len(levels)} levels, not {placed}"
            )
        return placed

    def _has_next_level(self) -> Bools:
        return np.isfinite(self.observations_.scales.boundaries())

    def _upper_bounds(self) -> Floats:
        """``thresholds_`` in the layout of ``Scales.boundaries``."""
        has_next = self._has_next_level()
        bounds = np.full(len(has_next), np.inf)
        bounds[has_next] = self.thresholds_
        return bounds

    def thresholds_of(self, col: Any) -> Floats:
        """The boundaries between the levels of one column; none if it is real-valued."""
        seen = self.fitted_observations()
        (scale,) = seen.scales.of(seen.col_axis.encode([col]))
        start, stop = seen.scales.offsets[scale : scale + 2]
        return self._upper_bounds()[start:stop][:-1]

    def screening(self) -> Any:
        """The wrapped completer's shortcut for ``recommend``, or None if it has none."""
        return self.completer_.screening() if self.passes_on("screening") else None

    def level_codes(self, rows: Codes, cols: Codes) -> Floats:
        estimates = self.estimate_any(rows, cols)
        return self.observations_.scales.snap(estimates, cols, self._upper_bounds())

    def _ask(self, rows: Any, cols: Any) -> tuple[Floats, Codes]:
        """Estimates by label, since the completer may know of a label that has no code."""
        _, col_codes = self.fitted_observations().encode(rows, cols)
        rows, cols = (
            np.full(len(col_codes), ids) if pd.api.types.is_scalar(ids) else ids
            for ids in (rows, cols)
        )
        return estimates_of(self.completer_, rows, cols), col_codes

    def predict_continuous(self, rows: Any, cols: Any) -> Floats:
        """The wrapped completer's real-valued estimates."""
        return self._ask(rows, cols)[0]

    def predict(self, rows: Any, cols: Any) -> NDArray[Any]:  # type: ignore[override]
        """The level that each estimate falls on. In a real-valued column, the estimate itself."""
        estimates, col_codes = self._ask(rows, cols)
        scales = self.observations_.scales
        return scales.name(scales.snap(estimates, col_codes, self._upper_bounds()), col_codes)
