"""Pictures of a completed table, learned thresholds, calibration and comparisons.

Each function returns a Matplotlib figure, to show or save.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Floats, Integers
from discretemc._utils.params import check_choice, check_integer
from discretemc.core.protocol import continuous_estimates, offers
from discretemc.data.labels import UNKNOWN, Labels, as_ids, plain
from discretemc.data.observations import Observations, as_observations

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import BoundaryNorm, Normalize
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ImportError("plots need Matplotlib: pip install 'discretemc[plot]'") from error

__all__ = ["plot_calibration", "plot_comparison", "plot_table", "plot_thresholds"]

_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5 to $10" is no formula
_BLUE, _RED, _GREY = "#3b75af", "#c8402f", "#777777"
_MOST_SHOWN = 60
_MOST_TICKS = 20
_MOST_LEVELS = 12
_MOST_CELLS = 200_000
_MOST_PROBABILITIES = 5_000_000
_COVERAGES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "nrmse": "RMSE in standard deviations",
    "discrete_rmse": "RMSE of the levels",
    "discrete_mae": "MAE of the levels",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


def _short(labels: Iterable[Any], longest: int = 18) -> list[str]:
    texts = (f"{x:.10g}" if isinstance(x, float) else " ".join(str(x).split()) for x in labels)
    return [text if len(text) <= longest else text[: longest - 1] + "\u2026" for text in texts]


def _spread(size: int, most: int) -> Integers:
    """At most that many positions, evenly spaced."""
    return np.arange(0, size, max(1, -(-size // most)))


def _sample(entries: Observations, most: int) -> Observations:
    if not len(entries):
        raise ValueError("there is nothing to plot: no cell is observed")
    if len(entries) <= most:
        return entries
    return entries.take(np.random.default_rng(0).choice(len(entries), most, replace=False))


def _axes(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    figure: Any = ax.figure
    return figure, ax


def _fitted_on(model: Any) -> Observations:
    if not offers(model, "entries"):
        raise ValueError(f"this {type(model).__name__} has no observations_; give a fitted model")
    return model.observations_


def _chosen(axis: Labels, asked: Any) -> Integers:
    if asked is None:
        return _spread(len(axis), _MOST_SHOWN)
    labels = as_ids(asked, axis.axis)
    codes = axis.encode(labels)
    if not len(codes):
        raise ValueError(f"there is no {axis.axis} to plot")
    for position in np.flatnonzero(codes == UNKNOWN)[:1]:
        raise ValueError(f"the model has no {axis.axis} {plain(labels[position])!r}")
    return pd.unique(codes).astype(np.intp)


def _window(seen: Observations, rows: Integers, cols: Integers) -> Floats:
    """The observed values in those rows and columns, with NaN in the gaps."""
    row_at, col_at = (np.full(size, -1, np.int32) for size in seen.shape)
    row_at[rows], col_at[cols] = np.arange(len(rows)), np.arange(len(cols))
    inside = seen.take((row_at[seen.row_codes] >= 0) & (col_at[seen.col_codes] >= 0))
    cells = np.full((len(rows), len(cols)), np.nan)
    cells[row_at[inside.row_codes], col_at[inside.col_codes]] = inside.values
    return cells


def _numbered(seen: Observations, answers: Any, cols: Any) -> Floats:
    """A model's answers, with any words replaced by the numbers of their levels."""
    return seen.scales.number(answers, cols).astype(float)


def _doubt(model: Any, seen: Observations, rows: Any, cols: Any) -> tuple[Floats, str] | None:
    """How unsure the model is of each cell, in the data's units, and what that measures."""
    col_codes = seen.col_axis.encode(cols)
    if offers(model, "probabilities") and seen.scales.is_discrete(col_codes).all():
        levels = np.asarray(model.levels_, float)
        if len(levels) * len(rows) <= _MOST_PROBABILITIES:
            chances = model.predict_proba(rows, cols)
            errors = levels - (chances @ levels)[:, None]
            return np.sqrt((chances * errors**2).sum(axis=1)), "standard deviation"
    if not offers(model, "intervals"):
        return None
    low, high = (_numbered(seen, end, col_codes) for end in model.predict_interval(rows, cols))
    return high - low, "width of the 90% interval"


def _show(ax: Axes, cells: Floats, title: str, colours: str, norm: Normalize) -> Any:
    ax.set_title(title)
    shades = plt.get_cmap(colours).with_extremes(bad="white")
    return ax.imshow(cells, shades, norm, aspect="auto", interpolation="nearest")


def plot_table(model: Any, rows: Any = None, cols: Any = None) -> Figure:
    """The table before and after filling, and how unsure the model is of each filled cell.

    The third panel needs a model with probabilities or intervals. Where the columns have
    different scales, each is shaded from its own lowest value to its highest.

    Parameters
    ----------
    model : fitted completer
    rows, cols : array-like, optional
        The labels to show, in order. By default all, or up to 60 evenly spaced ones.
    """
    seen = _fitted_on(model)
    rows, cols = _chosen(seen.row_axis, rows), _chosen(seen.col_axis, cols)
    if len(rows) * len(cols) > _MOST_PROBABILITIES:
        raise ValueError(f"{len(rows):,} x {len(cols):,} cells are too many to draw; choose fewer")
    before = _window(seen, rows, cols)
    after, is_gap = before.copy(), np.isnan(before)
    gap_rows, gap_cols = np.nonzero(is_gap)
    asked = seen.row_labels[rows[gap_rows]], seen.col_labels[cols[gap_cols]]
    doubt = None
    if is_gap.any():
        after[is_gap] = _numbered(seen, model.predict(*asked), cols[gap_cols])
        doubt = _doubt(model, seen, *asked)

    scales = np.unique(seen.scales.of(cols))
    scale, is_mixed = seen.scales[scales[0]], len(scales) > 1
    low, extent = (after.min(axis=0), np.ptp(after, axis=0)) if is_mixed else (0, np.ones(1))
    extent[extent == 0] = 1
    before, after = (before - low) / extent, (after - low) / extent
    is_stepped = not is_mixed and 1 < len(scale.levels) <= _MOST_LEVELS
    if is_stepped:
        ends = np.pad(scale.levels, 1, "reflect", reflect_type="odd")
        norm: Normalize = BoundaryNorm((ends[:-1] + ends[1:]) / 2, 256)
    else:  # a few vast counts must not wash out the rest
        norm = Normalize(*np.quantile(after, (0, 1) if is_mixed else (0.01, 0.99)))

    figure, axes = plt.subplots(
        1, 3 if doubt else 2, figsize=(11 if doubt else 8, 5), sharey=True, layout="constrained"
    )
    _show(axes[0], before, "Observed", "viridis", norm)
    image = _show(axes[1], after, "Completed", "viridis", norm)
    bar = figure.colorbar(image, ax=axes[1], extend="neither" if is_mixed or is_stepped else "both")
    if is_mixed:
        bar.set_ticks([0, 1], labels=["lowest", "highest"])
        bar.set_label("within each column", labelpad=-30)
    elif is_stepped:
        bar.set_ticks(scale.levels.tolist(), labels=_short(scale.names or scale.levels), **_AS_TEXT)
        bar.minorticks_off()
    if doubt:
        unsure = np.full(before.shape, np.nan)
        unsure[is_gap] = doubt[0]
        unsure /= extent
        finite = unsure[np.isfinite(unsure)]
        norm = Normalize(*np.quantile(finite, (0.01, 0.99))) if len(finite) else Normalize(0, 1)
        unsure[np.isinf(unsure)] = norm.vmax
        label = doubt[1] + (", over the column's range" if is_mixed else "")
        figure.colorbar(_show(axes[2], unsure, "Uncertainty", "plasma", norm), label=label)

    def count(shown: Integers, axis: Labels) -> str:
        return f"{len(shown):,} of {len(axis):,} {axis.axis}s" if len(shown) < len(axis) else ""

    style = {"fontsize": "small", **_AS_TEXT}
    ticks = _spread(len(rows), _MOST_TICKS)
    axes[0].set_yticks(ticks, _short(seen.row_labels[rows[ticks]]), **style)
    axes[0].set_ylabel(count(rows, seen.row_axis))
    ticks = _spread(len(cols), _MOST_TICKS)
    for ax in axes:
        ax.set_xticks(ticks, _short(seen.col_labels[cols[ticks]]), rotation=90, **style)
        ax.set_xlabel(count(cols, seen.col_axis))
    return figure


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
    """
    seen = _fitted_on(model)
    if not offers(model, "thresholds"):
        raise TypeError(
            f"{type(model).__name__} learns no thresholds; use ODMC or a threshold strategy"
        )
    scales = seen.scales
    if col is None:
        scale = int(
            (np.bincount(scales.of_column, minlength=len(scales)) * (scales.sizes > 1)).argmax()
        )
    else:
        scale = int(scales.of_column[_chosen(seen.col_axis, [col])[0]])
    levels, names = scales[scale].levels, scales[scale].names
    if len(levels) < 2:
        raise ValueError("there are no thresholds to plot: the values do not have two levels")
    first = np.maximum(scales.sizes[:scale] - 1, 0).sum()
    thresholds = np.asarray(model.thresholds_)[first : first + len(levels) - 1]

    entries = seen if test is None else as_observations(test).on_columns_of(seen)
    entries = _sample(entries.take(scales.of(entries.col_codes) == scale), _MOST_CELLS)
    scores = continuous_estimates(model, entries.rows, entries.cols)
    slots = scales.slots(entries.values, entries.col_codes) - scales.offsets[scale]
    counts = np.bincount(slots, minlength=len(levels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    is_whole = len(shown) == len(levels)
    ends = np.quantile(scores[np.isin(slots, shown)], (0, 1) if is_whole else (0.05, 0.95))
    low, high = min(ends[0], levels[shown[0]]), max(ends[1], levels[shown[-1]])
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(scores)), 16, 80)) + 1)

    figure, ax = _axes(ax, (7, 2.2 + 0.35 * len(shown)))
    for height, slot in enumerate(shown):
        density = np.histogram(scores[slots == slot], edges)[0]
        tops = height + 0.9 * density / max(1, density.max())
        ax.stairs(tops, edges, baseline=height, fill=True, color=_BLUE, alpha=0.75)
    for cuts, label, colour, dashes in (
        ((levels[:-1] + levels[1:]) / 2, "halfway", _GREY, (0, (1, 2))),
        (thresholds, "learned threshold", _RED, (0, ())),
    ):
        cuts = cuts[(low <= cuts) & (cuts <= high)]
        bottom = 0 if len(cuts) <= 2 * _MOST_LEVELS else len(shown) - 0.1  # many would hide all
        ax.vlines(cuts, bottom, len(shown), colour, dashes, label=label)
    labels = _short(names[slot] if names else levels[slot] for slot in shown)
    ax.set_yticks(np.arange(len(shown)) + 0.45, labels, **_AS_TEXT)
    some = f" (the {len(shown)} commonest of {len(levels):,})" if len(shown) < len(levels) else ""
    cells = "training" if test is None else "test"
    ax.set(xlabel=f"score of {cells} cells", ylabel=f"true level{some}", ylim=(0, len(shown)))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure


def _reliability(model: Any, test: Observations, n_bins: int) -> tuple[Floats, Floats, Floats]:
    """For each band of stated probability: its mean, the share that came true, and its size."""
    levels = np.asarray(model.levels_, float)
    test = _sample(test, min(_MOST_CELLS, max(1, _MOST_PROBABILITIES // len(levels))))
    chances = np.asarray(model.predict_proba(test.rows, test.cols))
    is_possible = chances > 0  # levels of other columns' scales would flatter the lowest band
    stated, came_true = chances[is_possible], (test.values[:, None] == levels)[is_possible]
    bands = np.minimum((stated * n_bins).astype(int), n_bins - 1)
    sizes = np.bincount(bands)
    means = (np.bincount(bands, x)[sizes > 0] / sizes[sizes > 0] for x in (stated, came_true))
    return next(means), next(means), sizes[sizes > 0].astype(float)


def _coverage(model: Any, seen: Observations, test: Observations) -> tuple[Floats, Floats, Floats]:
    test = _sample(test, _MOST_CELLS // 10)
    cols, shares = seen.col_axis.encode(test.cols), []
    for coverage in _COVERAGES:
        ends = model.predict_interval(test.rows, test.cols, coverage=coverage)
        low, high = (_numbered(seen, end, cols) for end in ends)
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
    """
    seen, test = _fitted_on(model), as_observations(test)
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

    figure, ax = _axes(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], ":", color=_GREY, label="perfect")
    ax.vlines(stated, centre - half, centre + half, colors=_BLUE, alpha=0.5)
    ax.plot(stated, shares, "o-", color=_BLUE, markersize=4, label=type(model).__name__)
    gap = np.average(np.abs(stated - shares), weights=sizes)
    ax.set(title=f"Calibration error {gap:.3f}", aspect="equal", **labels)
    ax.legend(loc="upper left", frameon=False)
    return figure


def plot_comparison(scores: pd.DataFrame, metric: str = "rmse") -> Figure:
    """Each method's score, best first, with its spread over the splits, beside its fitting time.

    Parameters
    ----------
    scores : DataFrame
        What ``compare`` returned.
    metric : str
        One of its columns, such as ``"discrete_rmse"``, ``"accuracy"`` or ``"log_loss"``.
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
    left.errorbar(scores[metric], heights, xerr=scores.get(f"{metric}_std"), fmt="o", color=_BLUE)
    left.set_yticks(heights, _short(scores.index, 40), **_AS_TEXT)
    better = "higher" if is_higher_better else "lower"
    left.set(xlabel=f"{_METRIC_NAMES[metric]} ({better} is better)", ylim=(len(scores) - 0.5, -0.5))
    for height in np.flatnonzero(scores[metric].isna()):
        why = "failed" if np.isnan(scores["fit_seconds"].iloc[height]) else "does not apply"
        left.text(0.02, height, why, color=_GREY, va="center", transform=left.get_yaxis_transform())
    seconds = scores["fit_seconds"].clip(lower=1e-6)
    right.plot(seconds, heights, "s", color=_GREY)
    decades = np.floor(np.log10(seconds.min() / 1.2)), np.ceil(np.log10(seconds.max() * 1.2))
    right.set(xscale="log", xlabel="seconds to fit", xlim=np.power(10, decades))
    right.xaxis.set_major_formatter("{x:g}")
    right.tick_params(which="minor", labelbottom=False)
    for ax in (left, right):
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="0.92")
    return figure
