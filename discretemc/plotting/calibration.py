"""Stated probabilities and coverages beside the real ones."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discretemc._utils.arrays import Floats
from discretemc._utils.params import check_integer
from discretemc.core.protocol import offers
from discretemc.data.observations import Observations, as_observations
from discretemc.plotting.common import (
    BLUE,
    GREY,
    MOST_CELLS,
    MOST_PROBABILITIES,
    as_numbers,
    fitted_on,
    plain_axes,
    sample_entries,
)

_COVERAGES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def _reliability(model: Any, test: Observations, n_bins: int) -> tuple[Floats, Floats, Floats]:
    """For each band of stated probability: its mean, the share that came true, and its size."""
    levels = np.asarray(model.levels_, float)
    test = sample_entries(test, min(MOST_CELLS, max(1, MOST_PROBABILITIES // len(levels))))
    chances = np.asarray(model.predict_proba(test.rows, test.cols))
    is_possible = chances > 0  # levels of other columns' scales would flatter the lowest band
    stated, came_true = chances[is_possible], (test.values[:, None] == levels)[is_possible]
    bands = np.minimum((stated * n_bins).astype(int), n_bins - 1)
    sizes = np.bincount(bands)
    means = (np.bincount(bands, x)[sizes > 0] / sizes[sizes > 0] for x in (stated, came_true))
    return next(means), next(means), sizes[sizes > 0].astype(float)


def _coverage(model: Any, seen: Observations, test: Observations) -> tuple[Floats, Floats, Floats]:
    test = sample_entries(test, MOST_CELLS // 10)
    cols, shares = seen.col_axis.encode(test.cols), []
    for coverage in _COVERAGES:
        ends = model.predict_interval(test.rows, test.cols, coverage=coverage)
        low, high = (as_numbers(seen, end, cols) for end in ends)
        shares.append(np.mean((low <= test.values) & (test.values <= high)))
    return np.array(_COVERAGES), np.array(shares), np.full(len(shares), float(len(test)))


def plot_calibration(model: Any, test: Any, *, n_bins: int = 10, ax: Axes | None = None) -> Figure:
    """How often what the model says comes true, against how often it says that it will.

    That is the probability of each level or, for real values and for models that have only
    intervals, the coverage of those. Bars are 95% Wilson intervals.

    Parameters
    ----------
    model : fitted completer
        With ``predict_proba`` or ``predict_interval``.
    test : Observations or wide table
        Cells that the model has not seen.
    n_bins : int
        The number of bands of probability.
    ax : Matplotlib axes, optional

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> model = dmc.BayesianOrdinal(n_sweeps=20, random_state=0).fit(data.train)
    >>> plot_calibration(model, data.test).savefig("calibration.png")
    """
    seen, test = fitted_on(model), as_observations(test)
    n_bins = check_integer("n_bins", n_bins)
    has_levels = seen.scales.is_discrete(seen.col_axis.encode(test.col_labels))[test.col_codes]
    if offers(model, "probabilities") and has_levels.any():
        stated, shares, sizes = _reliability(model, test.take(has_levels), n_bins)
        labels = {"xlabel": "probability given to a level", "ylabel": "share that were that level"}
    elif offers(model, "intervals"):
        stated, shares, sizes = _coverage(model, seen, test)
        labels = {"xlabel": "coverage asked for", "ylabel": "share inside the interval"}
    else:
        raise TypeError(f"{type(model).__name__} gives no probabilities or intervals to check")
    z2 = 1.96**2
    centre = (sizes * shares + z2 / 2) / (sizes + z2)
    half = np.sqrt(z2 * (sizes * shares * (1 - shares) + z2 / 4)) / (sizes + z2)

    figure, ax = plain_axes(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="perfect")
    ax.vlines(stated, centre - half, centre + half, colors=BLUE, alpha=0.5)
    ax.plot(stated, shares, "o-", color=BLUE, markersize=4, label=type(model).__name__)
    gap = np.average(np.abs(stated - shares), weights=sizes)
    ax.set(title=f"Calibration error {gap:.3f}", aspect="equal", **labels)
    ax.legend(loc="upper left", frameon=False)
    return figure
