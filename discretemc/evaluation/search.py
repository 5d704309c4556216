"""Choose a completer's parameters by cross-validation on its training entries."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.model_selection import ParameterGrid

from discretemc._utils.params import check_choice
from discretemc._utils.seeds import RandomState
from discretemc.core.forwarding import WrappingCompleter
from discretemc.core.protocol import Completer
from discretemc.data.observations import Observations
from discretemc.evaluation.lists import RANKING_METRICS, Metric, named_metrics
from discretemc.evaluation.scoring import METRICS
from discretemc.evaluation.splitting import CrossValidation, splits
from discretemc.evaluation.trials import run_trials
from discretemc.registry import resolve

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]


def _set_params(completer: Any, params: dict[str, Any]) -> None:
    if hasattr(completer, "set_params"):
        completer.set_params(**params)
        return
    for name, value in params.items():
        if not hasattr(completer, name):
            raise ValueError(f"{type(completer).__name__} has no parameter {name!r}")
        setattr(completer, name, value)


class GridSearch(WrappingCompleter):
    """A completer that tries every setting of another, and refits the best on all the entries.

    It has the optional abilities of that completer. A setting that fails is passed over, unless
    all of them do. ``partial_fit`` keeps the setting that was chosen.

    Parameters
    ----------
    completer : Completer or str
        It is copied, never changed. Without ``set_params``, parameters are set as attributes.
    grid : dict or list of dicts
        The values to try for each parameter, as in scikit-learn's ``ParameterGrid``.
    metric : str or function
        The column of ``compare`` to choose by. On one scale ``"nrmse"`` chooses as ``"rmse"``.
        It may be a ranking metric such as ``"ndcg@10"``, or a function of ``(completer, test)``
        that is higher for a better completer.
    cv, test_size, symmetric
        How to split the entries; see ``splits``.
    random_state, n_jobs
        Also given to the completer, where it has left its own at None.
    progress : bool
        Whether a long search shows a bar.

    Attributes
    ----------
    best_params_ : dict
    completer_ : Completer
        The copy with those parameters, fitted on all the entries.
    results_ : DataFrame
        For each setting: ``params``, the mean of the metric, and the ``error`` if it failed.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.datasets.make_ratings(60, 30, rank=2, density=0.7, random_state=0).train
    >>> GridSearch("svd", {"rank": [2, 20]}, random_state=0).fit(ratings).best_params_
    {'rank': 2}
    """

    def __init__(
        self,
        completer: Completer | str,
        grid: Grid,
        *,
        metric: Metric = "nrmse",
        cv: CrossValidation = 3,
        test_size: float | None = None,
        symmetric: bool | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.completer = completer
        self.grid = grid
        self.metric = metric
        self.cv = cv
        self.test_size = test_size
        self.symmetric = symmetric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _candidate(self, params: dict[str, Any], seed: int) -> Completer:
        candidate = resolve(self.completer)
        _set_params(candidate, params)
        return resolve(candidate, random_state=seed, n_jobs=self.n_jobs, progress=False)

    def prepare(self, observations: Observations, seed: int) -> Any:
        if not callable(self.metric) and "@" not in str(self.metric):
            check_choice("metric", self.metric, (*METRICS, *RANKING_METRICS))
        added = named_metrics(None if self.metric in METRICS else self.metric)
        name = next(iter(added), str(self.metric))
        settings = list(ParameterGrid(self.grid))
        folds = splits(
            observations,
            self.cv,
            test_size=self.test_size,
            symmetric=self.symmetric,
            random_state=seed,
        )
        candidates = [partial(self._candidate, setting, seed) for setting in settings]
        for make in candidates:
            make()  # a misspelt parameter is the caller's slip, not a setting that failed
        outcomes = run_trials(candidates, folds, "search", self.progress, metrics=added)
        errors = [outcome.error for outcome in outcomes]
        means = np.array([np.mean([run[name] for run in each.runs] or np.nan) for each in outcomes])
        if np.isnan(means).all():
            cause = next(filter(None, errors), "it does not apply to this method and data")
            raise ValueError(f"no setting in the grid has a {name}: {cause}")
        is_higher_better = bool(added) or name == "accuracy"
        self.best_params_ = settings[np.nanargmin(-means if is_higher_better else means)]
        self.results_ = pd.DataFrame({"params": settings, name: means, "error": errors})
        return self._candidate(self.best_params_, seed)
