"""Choose a completer's parameters by cross-validation on its training entries."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from discretemc._utils.params import check_choice
from discretemc._utils.runtime import RandomState, with_progress
from discretemc.core.protocol import OPTIONAL_METHODS, Completer
from discretemc.core.wrapping import for_trial, portable_seed
from discretemc.data.observations import as_observations
from discretemc.evaluation.scoring import METRICS, fit_and_score
from discretemc.evaluation.splitting import CrossValidation, splits
from discretemc.registry import resolve

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

_FORWARDED = {
    *OPTIONAL_METHODS.values(),
    *("predict_continuous", "recommend", "discrete", "levels_", "observations_"),
}


def _set_params(completer: Any, params: dict[str, Any]) -> None:
    if hasattr(completer, "set_params"):
        completer.set_params(**params)
        return
    for name, value in params.items():
        if not hasattr(completer, name):
            raise ValueError(f"{type(completer).__name__} has no parameter {name!r}")
        setattr(completer, name, value)


class GridSearch(BaseEstimator):
    """A completer that tries every setting of another, and refits the best on all the entries.

    Once fitted it has the optional methods of the completer that it chose.

    Parameters
    ----------
    completer : Completer or str
        It is copied, never changed. Without ``set_params``, parameters are set as attributes.
    grid : dict or list of dicts
        The values to try for each parameter, as in scikit-learn's ``ParameterGrid``.
    metric : str
        The column of ``compare`` to choose by. On one scale ``"nrmse"`` chooses as ``"rmse"``.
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
    """

    def __init__(
        self,
        completer: Completer | str,
        grid: Grid,
        *,
        metric: str = "nrmse",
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

    def fit(self, observations: Any, y: None = None) -> Self:
        """Search, then refit. A setting that fails is passed over, unless all of them do."""
        from sklearn.model_selection import ParameterGrid

        check_choice("metric", self.metric, METRICS)
        observations, seed = as_observations(observations), portable_seed(self.random_state)
        settings = list(ParameterGrid(self.grid))
        folds = splits(
            observations,
            self.cv,
            test_size=self.test_size,
            symmetric=self.symmetric,
            random_state=seed,
        )
        totals, errors = np.zeros(len(settings)), [""] * len(settings)
        trials = ((fold, position) for fold in folds for position in range(len(settings)))
        n_trials = len(folds) * len(settings)
        for fold, position in with_progress(trials, "search", self.progress, n_trials):
            if errors[position]:
                continue
            candidate = for_trial(self._candidate(settings[position], seed))
            try:
                totals[position] += fit_and_score(candidate, *fold)[self.metric]
            except Exception as error:
                totals[position], errors[position] = np.nan, f"{type(error).__name__}: {error}"
        if np.isnan(totals).all():
            cause = next(filter(None, errors), "it does not apply to this method and data")
            raise ValueError(f"no setting in the grid has a {self.metric}: {cause}")
        best = settings[np.nanargmin(-totals if self.metric == "accuracy" else totals)]
        chosen = self._candidate(best, seed)
        chosen.fit(observations)
        self.completer_, self.best_params_ = chosen, best
        self.results_ = pd.DataFrame(
            {"params": settings, self.metric: totals / len(folds), "error": errors}
        )
        return self

    def predict(self, rows: Any, cols: Any, **options: Any) -> Any:
        """The predictions of the completer that was chosen."""
        if "completer_" not in vars(self):
            raise NotFittedError("this GridSearch is not fitted yet; call fit first")
        return self.completer_.predict(rows, cols, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED and "completer_" in vars(self):
            return getattr(self.completer_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
