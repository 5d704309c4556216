"""The scores and times of several methods."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from discretemc._utils.params import check_choice
from discretemc.plotting.common import AS_TEXT, BLUE, GREY, short_texts

_METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "nrmse": "RMSE in standard deviations",
    "discrete_rmse": "RMSE of the levels",
    "discrete_mae": "MAE of the levels",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


def plot_comparison(scores: pd.DataFrame, metric: str = "rmse") -> Figure:
    """Each method's score, best first, with its spread over the splits, beside its fitting time.

    Parameters
    ----------
    scores : DataFrame
        What ``compare`` returned.
    metric : str
        One of its columns, such as ``"discrete_rmse"``, ``"accuracy"`` or ``"log_loss"``.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> scores = dmc.compare(["twofactor", "doublemean"], data.train, cv=2)
    >>> plot_comparison(scores).savefig("comparison.png")
    """
    if not isinstance(scores, pd.DataFrame) or "fit_seconds" not in scores:
        raise TypeError("scores must be the DataFrame that compare returns")
    check_choice("metric", metric, [name for name in _METRIC_NAMES if name in scores])
    if scores[metric].isna().all():
        raise ValueError(f"no method has a score for {metric}")
    is_higher_better = metric == "accuracy"
    scores = scores.sort_values(metric, ascending=not is_higher_better, kind="stable")
    heights = np.arange(len(scores))
    size = (8, 1.2 + 0.3 * len(scores))
    figure, (left, right) = plt.subplots(
        1, 2, figsize=size, sharey=True, width_ratios=(3, 2), layout="constrained"
    )
    left.errorbar(scores[metric], heights, xerr=scores.get(f"{metric}_std"), fmt="o", color=BLUE)
    left.set_yticks(heights, short_texts(scores.index, 40), **AS_TEXT)
    better = "higher" if is_higher_better else "lower"
    left.set(xlabel=f"{_METRIC_NAMES[metric]} ({better} is better)", ylim=(len(scores) - 0.5, -0.5))
    for height in np.flatnonzero(scores[metric].isna()):
        why = "failed" if np.isnan(scores["fit_seconds"].iloc[height]) else "does not apply"
        left.text(0.02, height, why, color=GREY, va="center", transform=left.get_yaxis_transform())
    seconds = scores["fit_seconds"].clip(lower=1e-6)
    right.plot(seconds, heights, "s", color=GREY)
    decades = np.floor(np.log10(seconds.min() / 1.2)), np.ceil(np.log10(seconds.max() * 1.2))
    right.set(xscale="log", xlabel="seconds to fit", xlim=np.power(10, decades))
    right.xaxis.set_major_formatter("{x:g}")
    right.tick_params(which="minor", labelbottom=False)
    for ax in (left, right):
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="0.92")
    return figure
