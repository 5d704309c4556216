"""Scores by true level, and where a model cuts them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discretemc.core.protocol import continuous_estimates, offers
from discretemc.data.observations import as_observations
from discretemc.plotting.common import (
    AS_TEXT,
    BLUE,
    GREY,
    MOST_CELLS,
    MOST_LEVELS,
    RED,
    chosen_codes,
    fitted_on,
    plain_axes,
    sample_entries,
    short_texts,
)


def plot_thresholds(
    model: Any, test: Any = None, *, col: Any = None, ax: Axes | None = None
) -> Figure:
    """The model's real-valued scores for the cells of each true level, and where it cuts them.

    Parameters
    ----------
    model : fitted ODMC or threshold strategy
        Anything with ``thresholds_``.
    test : Observations or wide table, optional
        The cells to score. By default the training cells, which look better separated than
        new ones would.
    col : label, optional
        A column whose scale to draw, if there are several. By default the commonest scale.
    ax : Matplotlib axes, optional

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> model = dmc.ODMC(random_state=0).fit(data.train)
    >>> plot_thresholds(model, data.test).savefig("thresholds.png")
    """
    seen = fitted_on(model)
    if not offers(model, "thresholds"):
        raise TypeError(
            f"{type(model).__name__} learns no thresholds; use ODMC or a threshold strategy"
        )
    scales = seen.scales
    if col is None:
        n_columns = np.bincount(scales.of_column, minlength=len(scales))
        scale = int((n_columns * (scales.sizes > 1)).argmax())
    else:
        scale = int(scales.of_column[chosen_codes(seen.col_axis, [col])[0]])
    levels, names = scales[scale].levels, scales[scale].names
    if len(levels) < 2:
        raise ValueError("there are no thresholds to plot: the values do not have two levels")
    first = np.maximum(scales.sizes[:scale] - 1, 0).sum()
    thresholds = np.asarray(model.thresholds_)[first : first + len(levels) - 1]

    entries = seen if test is None else as_observations(test).on_columns_of(seen)
    entries = sample_entries(entries.take(scales.of(entries.col_codes) == scale), MOST_CELLS)
    scores = continuous_estimates(model, entries.rows, entries.cols)
    slots = scales.slots(entries.values, entries.col_codes) - scales.offsets[scale]
    counts = np.bincount(slots, minlength=len(levels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
    is_whole = len(shown) == len(levels)
    ends = np.quantile(scores[np.isin(slots, shown)], (0, 1) if is_whole else (0.05, 0.95))
    low, high = min(ends[0], levels[shown[0]]), max(ends[1], levels[shown[-1]])
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(scores)), 16, 80)) + 1)

    figure, ax = plain_axes(ax, (7, 2.2 + 0.35 * len(shown)))
    for height, slot in enumerate(shown):
        density = np.histogram(scores[slots == slot], edges)[0]
        tops = height + 0.9 * density / max(1, density.max())
        ax.stairs(tops, edges, baseline=height, fill=True, color=BLUE, alpha=0.75)
    for cuts, label, colour, dashes in (
        ((levels[:-1] + levels[1:]) / 2, "halfway", GREY, (0, (1, 2))),
        (thresholds, "learned threshold", RED, (0, ())),
    ):
        cuts = cuts[(low <= cuts) & (cuts <= high)]
        bottom = 0 if len(cuts) <= 2 * MOST_LEVELS else len(shown) - 0.1  # many would hide all
        ax.vlines(cuts, bottom, len(shown), colour, dashes, label=label)
    labels = short_texts(names[slot] if names else levels[slot] for slot in shown)
    ax.set_yticks(np.arange(len(shown)) + 0.45, labels, **AS_TEXT)
    some = f" (the {len(shown)} commonest of {len(levels):,})" if len(shown) < len(levels) else ""
    cells = "training" if test is None else "test"
    ax.set(xlabel=f"score of {cells} cells", ylabel=f"true level{some}", ylim=(0, len(shown)))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure
