"""Score a completer's recommendations by the columns that rows went on to like."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.core.protocol import offers
from discretemc.data.network import cell_keys
from discretemc.data.observations import Observations
from discretemc.ranking.feedback import feedback_of, has_one_value
from discretemc.ranking.recommending import recommend

Metric = str | Callable[[Any, Observations], float]
Metrics = Metric | Iterable[Metric] | Mapping[str, Metric] | None

RANKING_METRICS = ("ndcg@10", "recall@10", "precision@10", "map@10", "coverage@10")
"""The default scores of lists. Any length of list may follow the ``@``."""
_NAME = re.compile(r"(ndcg|recall|precision|map|coverage)@([1-9]\d*)")


def named_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Each metric under the name of its column, after checking that it exists."""
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        metrics = {getattr(metric, "__name__", str(metric)): metric for metric in listed}
    for metric in metrics.values():
        if not callable(metric) and not _NAME.fullmatch(str(metric)):
            raise ValueError(
                f"there is no metric {metric!r} to add: give a function of (completer, test), or "
                f"one of {', '.join(RANKING_METRICS)}, with any length of list in place of 10"
            )
    return dict(metrics)


def _by_row(kind: str, n: int, is_hit: Bools, n_liked: Integers) -> Floats:
    """A metric of each row, from whether each place in its list holds a column that it liked."""
    places = np.arange(1, is_hit.shape[1] + 1)
    most_hits = np.minimum(n_liked, n)
    if kind == "ndcg":
        best = np.cumsum(1 / np.log2(np.arange(most_hits.max()) + 2))[most_hits - 1]
        return (is_hit / np.log2(places + 1)).sum(axis=1) / best
    if kind == "map":
        return (is_hit * is_hit.cumsum(axis=1) / places).sum(axis=1) / most_hits
    return is_hit.sum(axis=1) / (n_liked if kind == "recall" else n)


def _list_scores(
    completer: Any, names: list[str], train: Observations, liked: Observations, seen: Any
) -> dict[str, float]:
    if not len(liked):
        return dict.fromkeys(names, np.nan)
    parts = {name: (name.split("@")[0], int(name.split("@")[1])) for name in names}
    longest, rows = max(n for _, n in parts.values()), np.flatnonzero(liked.row_counts)
    if seen is None and offers(completer, "recommendations"):
        lists = completer.recommend(liked.row_labels[rows], longest)
    else:
        history = train if seen is None else seen
        lists = recommend(completer, liked.row_labels[rows], longest, seen=history)
    row_codes, col_codes = liked.row_axis.encode(lists["row"]), liked.col_axis.encode(lists["col"])
    places = pd.Series(row_codes).groupby(row_codes).cumcount().to_numpy()
    is_hit = np.zeros((len(rows), places.max(initial=0) + 1), bool)
    is_hit[np.searchsorted(rows, row_codes), places] = np.isin(
        cell_keys(row_codes, col_codes), cell_keys(liked.row_codes, liked.col_codes)
    )
    scores = {}
    for name, (kind, n) in parts.items():
        if kind == "coverage":
            scores[name] = lists["col"][places < n].nunique() / train.shape[1]
        else:
            scores[name] = float(_by_row(kind, n, is_hit[:, :n], liked.row_counts[rows]).mean())
    return scores


def added_scores(
    completer: Any,
    metrics: dict[str, Metric],
    train: Observations,
    test: Observations,
    *,
    liked: float | None = None,
    seen: Any = None,
) -> dict[str, float]:
    """The ranking metrics and the user's own. The parameters are those of ``score``."""
    names = [metric for metric in metrics.values() if isinstance(metric, str)]
    of_lists = {}
    if names:
        if liked is None:
            cols = train.col_axis.encode(test.col_labels)[test.col_codes]
            is_liked = feedback_of(train).is_liked(test.values, cols)
        else:
            is_liked = test.values >= liked
        of_lists = _list_scores(completer, names, train, test.take(is_liked), seen)
    return {
        name: of_lists[metric] if isinstance(metric, str) else float(metric(completer, test))
        for name, metric in metrics.items()
    }


def default_metrics(completers: Iterable[Any], train: Observations) -> dict[str, Metric]:
    """The ranking metrics, where errors in the values would say nothing; else none."""
    needs_ranking = has_one_value(train) or any(offers(each, "ranking") for each in completers)
    return named_metrics(RANKING_METRICS if needs_ranking else None)
