"""Cross-validate one method, or several side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from discretemc._utils.seeds import RandomState
from discretemc._utils.threads import thread_count
from discretemc.core.protocol import Completer
from discretemc.core.wrapping import portable_seed
from discretemc.evaluation.lists import Metric, Metrics, default_metrics, named_metrics
from discretemc.evaluation.scoring import METRICS, TIMES
from discretemc.evaluation.search import Grid, GridSearch
from discretemc.evaluation.splitting import CrossValidation, Split, splits
from discretemc.evaluation.trials import run_trials
from discretemc.registry import available, resolve

Method = str | Completer


def _maker(method: Method, seed: int, n_jobs: int | None) -> Callable[[], Completer]:
    return partial(resolve, method, random_state=seed, n_jobs=n_jobs, progress=False)


def _added_metrics(
    metrics: Metrics, methods: Iterable[Method], folds: Sequence[Split]
) -> dict[str, Metric]:
    """The metrics that every method gets beyond the usual ones."""
    if metrics is not None:
        return named_metrics(metrics)
    usable = []
    for method in methods:
        with suppress(Exception):  # its trial will report why it cannot be made
            usable.append(resolve(method))
    return default_metrics(usable, folds[0][0])


def _label(method: Method) -> str:
    if isinstance(method, BaseEstimator):
        return " ".join(repr(method).split())
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _labelled(methods: Method | Iterable[Method] | Mapping[Any, Method]) -> dict[Any, Method]:
    if isinstance(methods, Mapping):
        return dict(methods)
    labelled: dict[Any, Method] = {}
    for method in [methods] if isinstance(methods, str | Completer) else methods:
        label, count = _label(method), 1
        while label in labelled:
            count += 1
            label = f"{_label(method)} ({count})"
        labelled[label] = method
    return labelled


def _refuse_mistakes(methods: dict[Any, Method], grids: Mapping[Any, Grid]) -> None:
    """Raise for a slip of the caller's now, while no work would be lost."""
    if not methods:
        raise ValueError("there are no methods to compare")
    for method in methods.values():
        if not isinstance(method, Completer) and method not in available():
            resolve(method)  # raises the registry's error, which suggests the nearest name
    for label in grids:
        if label not in methods:
            raise ValueError(f"there is a grid for {label!r}, which is not in {list(methods)}")


def compare(
    methods: Method | Iterable[Method] | Mapping[Any, Method],
    data: Any,
    *,
    cv: CrossValidation = 5,
    test_size: float | None = None,
    symmetric: bool | None = None,
    grids: Mapping[Any, Grid] | None = None,
    metrics: Metrics = None,
    liked: float | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit and score several methods on the same splits.

    Parameters
    ----------
    methods : list or dict
        Registered names and completers, or a dict from label to either. They are copied, never
        changed.
    data : Observations or wide table
        Side information on the ``Observations`` reaches every fit.
    cv, test_size, symmetric
        How to split the entries; see ``evaluation.splits``. The default is five folds.
    grids : dict, optional
        From a method's label to the parameter values to try. Each training set chooses among
        them by three folds of its own, and the search counts as fitting time. It chooses by the
        first of ``metrics``, if there are any.
    metrics, liked
        Ranking metrics and your own, as in ``evaluation.score``. If one method is a pure ranker,
        all get the ranking metrics by default.
    random_state, n_jobs
        The first seeds the splits. Both go to each method that has left its own at None.
    progress : bool
        Whether a long comparison shows a bar.

    Returns
    -------
    DataFrame
        One line for each method, in the order given: the means over the splits of the metrics of
        ``evaluation.score``, ``fit_seconds`` and ``predict_seconds``; their standard deviations,
        as ``rmse_std`` and so on; and ``error``, which is empty unless the method failed.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.datasets.make_ratings(60, 30, density=0.7, random_state=0).train
    >>> dmc.compare(["doublemean", "softimpute"], ratings, cv=2)["rmse"].idxmin()
    'softimpute'
    """
    labelled, grids = _labelled(methods), grids or {}
    _refuse_mistakes(labelled, grids)
    thread_count(n_jobs)
    folds = splits(data, cv, test_size=test_size, symmetric=symmetric, random_state=random_state)
    added = _added_metrics(metrics, labelled.values(), folds)
    goal = next(iter(added.values()), "nrmse")
    for label, grid in grids.items():
        labelled[label] = GridSearch(labelled[label], grid, metric=goal, symmetric=symmetric)
    seed = portable_seed(random_state)
    candidates = [_maker(method, seed, n_jobs) for method in labelled.values()]
    outcomes = run_trials(candidates, folds, "compare", progress, metrics=added, liked=liked)
    columns = [*METRICS, *added, *TIMES]
    summaries = [summarize(pd.DataFrame(each.runs, columns=columns)) for each in outcomes]
    index = pd.Index(list(labelled), name="method", tupleize_cols=False)
    return pd.DataFrame(summaries, index=index).assign(error=[each.error for each in outcomes])


def summarize(runs: pd.DataFrame) -> pd.Series:
    """The mean of each column, and then the standard deviations."""
    runs = runs.astype(float)
    size = runs.abs().max().replace(0, 1)  # keeps the squares of vast values in range
    return pd.concat([runs.mean(), ((runs / size).std() * size).add_suffix("_std")])


def cross_validate(
    method: Method,
    data: Any,
    *,
    cv: CrossValidation = 5,
    test_size: float | None = None,
    symmetric: bool | None = None,
    metrics: Metrics = None,
    liked: float | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """One method's scores and times, with a line for each split. A failure is raised.

    The parameters are those of ``compare``. A ``GridSearch`` adds the column ``params``.

    Examples
    --------
    >>> from discretemc.datasets import make_ratings
    >>> ratings = make_ratings(60, 30, random_state=0).train
    >>> cross_validate("twofactor", ratings, cv=3)["rmse"].shape
    (3,)
    """
    folds = splits(data, cv, test_size=test_size, symmetric=symmetric, random_state=random_state)
    candidate = _maker(method, portable_seed(random_state), n_jobs)
    added = _added_metrics(metrics, [method], folds)
    (outcome,) = run_trials(
        [candidate], folds, "cross-validate", progress, raises=True, metrics=added, liked=liked
    )
    columns = [*METRICS, *added, *TIMES]
    if "params" in outcome.runs[0]:
        columns.append("params")
    return pd.DataFrame(outcome.runs, columns=columns).rename_axis("split")


def nested_cv(
    method: Method,
    grid: Grid,
    data: Any,
    *,
    cv: CrossValidation = 5,
    inner_cv: int = 3,
    metric: Metric = "nrmse",
    symmetric: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """``cross_validate`` a method that each training set tunes by folds of its own.

    The default is the 5 x 3 scheme of the RLMC paper. ``options`` go to ``cross_validate``.

    Examples
    --------
    >>> from discretemc.datasets import make_ratings
    >>> ratings = make_ratings(60, 30, random_state=0).train
    >>> nested_cv("svd", {"rank": [1, 3]}, ratings)[["rmse", "params"]].shape
    (5, 2)
    """
    search = GridSearch(method, grid, metric=metric, cv=inner_cv, symmetric=symmetric)
    if metric not in METRICS:
        options.setdefault("metrics", metric)
    return cross_validate(search, data, cv=cv, symmetric=symmetric, **options)
