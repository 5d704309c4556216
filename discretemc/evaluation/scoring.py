"""Score a fitted completer on entries that it has not seen."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Floats, slices
from discretemc.completers.indicators import fit_with_categories
from discretemc.core.protocol import Completer, continuous_estimates, level_probabilities, offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.categories import renumbered
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations, as_observations
from discretemc.data.units import Units
from discretemc.evaluation.lists import Metrics, added_scores, default_metrics, named_metrics
from discretemc.evaluation.metrics import accuracy, log_loss, mae, rmse
from discretemc.ranking.feedback import has_one_value
from discretemc.thresholds.grid import FRACTIONS

_OF_LEVELS = {"discrete_rmse": rmse, "discrete_mae": mae, "accuracy": accuracy}
METRICS = ("rmse", "mae", "nrmse", *_OF_LEVELS, "log_loss", "wrong_categories")
"""The names of the scores of estimates."""
TIMES = ("fit_seconds", "predict_seconds")
_PROBABILITIES_AT_ONCE = 2**22


class _TestSet:
    """Test entries, read on the scales that the model was fitted with.

    The test's own inferred levels would tell a model which values occur in it.
    """

    def __init__(self, completer: Any, test: Any, train: Any = None) -> None:
        test = as_observations(test)
        if train is None:
            train = completer.observations_ if offers(completer, "entries") else test
        self.completer, self.train = completer, as_observations(train)
        is_left_out = self.train.col_axis.encode(test.col_labels) == UNKNOWN
        is_left_out &= test.scales.is_nominal[test.scales.of_column]
        test = test.take(~is_left_out[test.col_codes]) if is_left_out.any() else test
        if not len(test):
            raise ValueError("there is nothing to score: the test data have no entries")
        self.rows, self.cols = test.rows, test.cols
        self.col_codes = self.train.col_axis.encode(test.col_labels)[test.col_codes]
        self.scales = self.train.scales
        self.is_nominal = self.scales.is_nominal[self.scales.of(self.col_codes)]
        self.is_discrete = self.scales.is_discrete(self.col_codes) & ~self.is_nominal
        # A category that the model never saw is one that it gets wrong.
        values, _ = renumbered(self.scales, test, self.train.col_axis.encode(test.col_labels))
        self.truth = np.nan_to_num(values, nan=-1)

    def predictions(self) -> Floats:
        answers = self.completer.predict(self.rows, self.cols)
        if offers(self.completer, "levels"):
            answers = self.scales.number(answers, self.col_codes)
        return checked_answers(answers, len(self.truth), self.completer)

    def estimates(self) -> Floats:
        estimates = continuous_estimates(self.completer, self.rows, self.cols)
        return checked_answers(estimates, len(self.truth), self.completer)

    def real_scores(self, estimates: Floats) -> dict[str, float]:
        cells = ~self.is_nominal
        if not cells.any():
            return dict.fromkeys(("rmse", "mae", "nrmse"), np.nan)
        truth, estimates = self.truth[cells], estimates[cells]
        spread = Units.of(self.train).spread[self.col_codes[cells]]
        return {
            "rmse": rmse(truth, estimates),
            "mae": mae(truth, estimates),
            "nrmse": rmse(truth / spread, estimates / spread),
        }

    def wrong_categories(self, answers: Floats) -> float:
        cells = self.is_nominal
        if not cells.any():
            return np.nan
        categories = self.scales.snap(answers[cells], self.col_codes[cells])
        return 1 - accuracy(self.truth[cells], categories)

    def level_scores(self, answers: Floats, fraction: float = 0.5) -> dict[str, float]:
        cells = self.is_discrete
        if not cells.any():
            return dict.fromkeys(_OF_LEVELS, np.nan)
        boundaries = self.scales.boundaries(fraction)
        levels = self.scales.snap(answers[cells], self.col_codes[cells], boundaries)
        return {name: metric(self.truth[cells], levels) for name, metric in _OF_LEVELS.items()}

    def log_loss(self) -> float:
        cells = np.flatnonzero(self.is_discrete)
        if not (offers(self.completer, "probabilities") and len(cells)):
            return np.nan
        is_ordered = ~self.scales.is_nominal.repeat(self.scales.sizes)
        levels, total = np.unique(self.scales.levels[is_ordered]), 0.0
        for batch in slices(len(cells), max(1, _PROBABILITIES_AT_ONCE // len(levels))):
            part = cells[batch]
            probabilities = level_probabilities(
                self.completer, self.rows[part], self.cols[part], levels
            )
            total += len(part) * log_loss(self.truth[part], probabilities, levels)
        return total / len(cells)


def score(
    completer: Completer,
    test: Any,
    *,
    train: Any = None,
    metrics: Metrics = None,
    liked: float | None = None,
    seen: Any = None,
) -> dict[str, float]:
    """Every metric of a fitted completer on some entries, and the time that ``predict`` took.

    Parameters
    ----------
    completer : Completer
    test : Observations or wide table
    train : Observations or wide table, optional
        What it was fitted on, which gives the levels and the spread of each column. By default
        its ``observations_``, or failing that ``test``.
    metrics : str, function, list or dict, optional
        More to report: ``"ndcg@10"``, ``"recall@10"``, ``"precision@10"``, ``"map@10"`` and
        ``"coverage@10"`` of its recommendations, for any length of list, and functions of
        ``(completer, test)``. A pure ranker, and data with one value, get those five by default.
    liked : float, optional
        The least test value that counts as a hit. By default the mean of the training values;
        with one value, or with counts, every entry is a hit.
    seen : Observations or wide table, optional
        The histories from which to recommend, for rows that the fit never saw.

    Returns
    -------
    dict
        ``rmse`` and ``mae`` of the real-valued estimates. ``nrmse``, with each error divided by
        the standard deviation of its column's scale. ``discrete_rmse``, ``discrete_mae`` and
        ``accuracy`` of ``predict`` at the nearest level, and ``log_loss``, all over the columns
        that have levels. Nominal columns count only in ``wrong_categories``, the share of their
        cells that are wrong. ``predict_seconds``. What does not apply is NaN.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> scores = score(dmc.TwoFactor().fit(data.train), data.test)
    >>> bool(scores["mae"] < scores["rmse"])
    True
    """
    test = as_observations(test)
    test_set = _TestSet(completer, test, train)
    train = test_set.train
    wanted = default_metrics([completer], train) if metrics is None else named_metrics(metrics)
    started = time.perf_counter()
    added = added_scores(completer, wanted, train, test, liked=liked, seen=seen)
    if offers(completer, "ranking") or (wanted and has_one_value(train)):
        seconds = time.perf_counter() - started
        return dict.fromkeys(METRICS, np.nan) | added | {"predict_seconds": seconds}
    started = time.perf_counter()
    answers = test_set.predictions()
    seconds = time.perf_counter() - started
    estimates = test_set.estimates() if offers(completer, "estimates") else answers
    scores = test_set.real_scores(estimates) | test_set.level_scores(answers)
    scores["wrong_categories"] = test_set.wrong_categories(answers)
    return scores | {"log_loss": test_set.log_loss(), **added, "predict_seconds": seconds}


def fit_and_score(
    completer: Completer, train: Observations, test: Observations, **options: Any
) -> dict[str, Any]:
    """``score`` after fitting the completer, with the time of the fit."""
    started = time.perf_counter()
    completer = fit_with_categories(completer, train)
    seconds = time.perf_counter() - started
    return score(completer, test, train=train, **options) | {"fit_seconds": seconds}


def threshold_curve(
    completer: Completer, test: Any, fractions: Sequence[float] = FRACTIONS, *, train: Any = None
) -> pd.DataFrame:
    """The discrete scores of a fitted completer's estimates at each fixed threshold.

    A threshold is the fraction of the gap to the next level past which an estimate is rounded
    up. The result has one line for each, and the other parameters are those of ``score``.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> len(threshold_curve(dmc.TwoFactor().fit(data.train), data.test))
    9
    """
    test_set = _TestSet(completer, test, train)
    estimates = test_set.estimates()
    scores = [test_set.level_scores(estimates, fraction) for fraction in fractions]
    return pd.DataFrame(scores, index=pd.Index(fractions, name="threshold"))
