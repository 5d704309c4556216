"""The estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats, slices
from discretemc._utils.caching import once_per_object
from discretemc._utils.params import check_integer, check_number, optional_integer
from discretemc._utils.seeds import RandomState, seed_from
from discretemc._utils.threads import thread_count
from discretemc.completers.cold_start import ColdStartCompleter
from discretemc.completers.rlmc import held_out
from discretemc.completers.rlmc.cascade import Answers
from discretemc.completers.rlmc.columns import Columns, standardized
from discretemc.completers.rlmc.fitted import FittedSums, Predictor, check_cluster_limits
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.completers.rlmc.sources import MAX_RANK, Budget
from discretemc.core.base import OnlineCompleter
from discretemc.core.shards import Entries, LocalEntries, LocalShards
from discretemc.data.effects import is_placed
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations
from discretemc.data.tails import robust_units

_CELLS_AT_ONCE = 2**18


@once_per_object
def _predictor_of(state: FittedSums, seen: Observations, lines: Rows | None = None) -> Predictor:
    """``lines`` are the standardized entries, if they are at hand."""
    if lines is None and not seen.n_remote:
        lines = standardized(Rows.of(state.fitted_entries(seen)), state.units)
    return Predictor.of(state, lines)


class RLMC(ColdStartCompleter, OnlineCompleter):
    """Robust local matrix completion: least squares over the minors through each cell.

    The method of Sabetsarvestani, Kiraly and Rodrigues (2018), summed over every minor in closed
    form. It suits tall tables of measurements. A cell that no minor reaches gets a lower rank;
    ``explain`` shows which did. An observed cell is estimated without its own value.

    Parameters
    ----------
    rank : int, optional
        At most 32. By default it is chosen on held-out cells, along with how much evidence a
        cell needs at each rank; lone outliers are then clipped, and columns that span decades
        are fitted in logarithms. A given rank is the paper's estimator on the values as they are,
        which may be negative in a column that never is, unless its bounds are declared.
    center : bool, optional
        Whether to take the table as low rank plus an offset for each column. By default this is
        chosen with the rank, and is off if the rank is given.
    max_sets : int, optional
        At rank 2 and above, the most sets of columns to use for a cell; if it has more, they are
        sampled. By default a narrow table uses them all, and any other 64.
    n_minors : int, optional
        The paper's form: sample this many single minors for each cell.
    max_iter : int
        The most rounds in which filled cells open minors for others. 1 uses observed cells only.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all cores. The result does not depend on it.
    progress : bool
        Whether a long choice of rank shows a progress bar.

    Attributes
    ----------
    rank_ : int
        The highest rank in use: never more than the table allows.
    center_ : bool

    References
    ----------
    Sabetsarvestani, Kiraly and Rodrigues (2018). Entry-wise matrix completion from noisy
    entries.

    Examples
    --------
    >>> import discretemc as dmc
    >>> table = [[1.5, 3.0, 4.5], [2.2, 4.4, 6.6], [3.1, 6.2, float("nan")]]
    >>> model = dmc.RLMC(rank=1).fit(table)
    >>> model.predict([2], [2]).round(6).tolist()
    [9.3]
    >>> model.explain([2], [2]).n_minors.tolist()
    [4.0]
    """

    state_: FittedSums

    def __init__(
        self,
        rank: int | None = None,
        *,
        center: bool | None = None,
        max_sets: int | None = None,
        n_minors: int | None = None,
        max_iter: int = 20,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.rank = rank
        self.center = center
        self.max_sets = max_sets
        self.n_minors = n_minors
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def rank_(self) -> int:
        self.fitted_observations()
        return len(self.state_.min_weights)

    @property
    def center_(self) -> bool:
        self.fitted_observations()
        return self.state_.budget.is_centered

    def _checked_budget(self) -> Budget:
        if self.rank is not None and check_integer("rank", self.rank) > MAX_RANK:
            raise ValueError(f"rank must be at most {MAX_RANK}, not {self.rank}")
        if self.center not in (None, True, False):
            raise ValueError(f"center must be True, False or None, not {self.center!r}")
        thread_count(self.n_jobs)
        max_sets = optional_integer("max_sets", self.max_sets)
        n_minors = optional_integer("n_minors", self.n_minors)
        max_iter = check_integer("max_iter", self.max_iter)
        return Budget(seed_from(self.random_state), max_sets, n_minors, max_iter)

    def fit_codes(self, observations: Observations) -> None:
        self.fit_entries(LocalEntries(observations))

    def fit_entries(self, entries: Entries) -> None:
        """Fit on entries that may be spread over a cluster, by adding up their shards' sums."""
        self._fit(entries, self._checked_budget())

    def _fit(self, entries: Entries, budget: Budget) -> None:
        lengths = np.bincount(entries.row_counts)
        n_cols, is_local = len(entries.col_counts), isinstance(entries, LocalEntries)
        highest = min(self.rank or 1, len(lengths) - 1, n_cols - 1, int(entries.col_counts.max()))
        if not is_local:
            check_cluster_limits(highest, n_cols, lengths, budget)
        is_robust, logs = is_local and self.rank is None, None
        if is_robust:
            seen, units = robust_units(entries.outline)
            entries, logs = LocalEntries(seen), units.logs
        columns = Columns.of(entries, logs, keeps_sign=self.rank is None)
        shards = entries.split("row").prepare(Rows.of_shard)
        if self.rank is None and highest:
            center, min_weights = held_out.choose(
                shards, columns, self.center, budget, self.n_jobs, self.progress
            )
        else:
            center, min_weights = bool(self.center), [0.0] * highest
        units, budget = columns.units(center), replace(budget, is_centered=center)
        shards = shards.prepare(standardized, units)
        state = FittedSums(columns, units, budget, min_weights, [], winsorizes=is_robust)
        self.state_ = state.summed(shards, self.n_jobs)
        if not is_local:
            self.state_ = self.state_.self_contained(shards, self.n_jobs)
        elif isinstance(shards, LocalShards):
            _predictor_of(self.state_, entries.outline, shards.held)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        if previous.n_remote:
            raise ValueError("this model was fitted on a cluster and has no entries to add to")
        if self.rank_ < (self.rank or 1):  # the table was too small for the rank
            return True
        # With a given rank nothing was chosen, and an update is exact.
        return self.rank is None and super().needs_refit(previous, added)

    def refit_codes(self, observations: Observations) -> None:
        self._fit(LocalEntries(observations), self.state_.budget)

    def update_codes(self, previous: Observations, added: Observations) -> None:
        merged, keeps_sign = self.observations_, self.rank is None
        self.state_ = self.state_.updated(previous, added, merged, keeps_sign, self.n_jobs)

    @property
    def _predictor(self) -> Predictor:
        return _predictor_of(self.state_, self.observations_)

    def keep_in_range(self, estimates: Floats, cols: Codes) -> Floats:
        return self.state_.columns.clip(estimates, cols)

    def _answer(self, rows: Codes, cols: Codes, detailed: bool) -> tuple[Cells, Answers]:
        lines = self._predictor.own_rows()
        if rows.min(initial=0) == UNKNOWN:
            rows = np.where(rows == UNKNOWN, np.int32(len(lines) - 1), rows)
        cells = lines.cells(rows, cols)
        return cells, self._predictor.answer(lines, cells, detailed, self.n_jobs)

    def _estimates_of(self, rows: Codes, cells: Cells, answers: Answers) -> Floats:
        """What ``predict`` gives, from answers that are already at hand."""
        seen, cols = self.observations_, cells.cols
        estimates = self.keep_in_range(self.state_.units.restore(answers.scores, cols), cols)
        is_cold = ~is_placed(rows, cols, seen.row_counts, seen.col_counts)
        estimates[is_cold] = self.estimate_any(rows[is_cold], cols[is_cold])
        return estimates

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        scores = np.empty(len(rows))
        for part in slices(len(rows), _CELLS_AT_ONCE):
            scores[part] = self._answer(rows[part], cols[part], False)[1].scores
        return self.state_.units.restore(scores, cols)

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        units = self.state_.units
        queries = standardized(Rows.of(known), units)
        answers = self._predictor.answer(queries, Cells.gaps(rows, cols), False, self.n_jobs)
        return self.with_cold_start(units.restore(answers.scores, cols), known, rows, cols)

    def predict_interval(
        self, rows: Any, cols: Any, coverage: float = 0.9
    ) -> tuple[Floats, Floats]:
        """``low, high``: intervals that held that share of the values of held-out cells."""
        coverage = check_number("coverage", coverage, 0, 1, strict=True)
        rows, cols = self.fitted_observations().encode(rows, cols)
        cells, answers = self._answer(rows, cols, True)
        predictor, units = self._predictor, self.state_.units
        half = predictor.calibration(self.n_jobs).half_widths(
            answers, cells, predictor.cascade, coverage
        )
        middle = units.standardize(self._estimates_of(rows, cells, answers), cols)
        low, high = (units.restore(middle + side * half, cols) for side in (-1, 1))
        return self.keep_in_range(low, cols), self.keep_in_range(high, cols)

    def explain(self, rows: Any, cols: Any) -> pd.DataFrame:
        """How each cell was estimated.

        Returns
        -------
        DataFrame
            One line a cell. ``estimate`` is as from ``predict``. ``rank`` is below ``rank_`` if
            the cell fell back, and 0 if no minor reached it. ``repeated`` says that its minors
            hold filled cells. ``n_minors`` counts them. ``bias`` and ``variance`` are the
            paper's, and NaN with too few minors. That variance treats minors as independent, so
            it is far too small for an error bar: use ``predict_interval``. In a column that
            was fitted in logarithms, both are of the natural logarithm.
        """
        rows, cols = self.fitted_observations().encode(rows, cols)
        cells, answers = self._answer(rows, cols, True)
        units = self.state_.units
        with np.errstate(over="ignore"):
            variance = answers.variance * units.spread[cols] * units.spread[cols]
        return pd.DataFrame(
            {
                "estimate": self._estimates_of(rows, cells, answers),
                "rank": answers.ranks.astype(int),
                "repeated": answers.is_repeated,
                "n_minors": answers.n_minors,
                "bias": answers.bias * units.spread[cols],
                "variance": variance,
            }
        )
