"""A table before and after filling."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure

from discretemc._utils.arrays import Floats, Integers
from discretemc.core.protocol import offers
from discretemc.data.labels import Labels
from discretemc.data.observations import Observations
from discretemc.plotting.common import (
    AS_TEXT,
    MOST_LEVELS,
    MOST_PROBABILITIES,
    MOST_TICKS,
    as_numbers,
    chosen_codes,
    evenly_spaced,
    fitted_on,
    short_texts,
)


def _window(seen: Observations, rows: Integers, cols: Integers) -> Floats:
    """The observed values in those rows and columns, with NaN in the gaps."""
    row_at, col_at = (np.full(size, -1, np.int32) for size in seen.shape)
    row_at[rows], col_at[cols] = np.arange(len(rows)), np.arange(len(cols))
    inside = seen.take((row_at[seen.row_codes] >= 0) & (col_at[seen.col_codes] >= 0))
    cells = np.full((len(rows), len(cols)), np.nan)
    cells[row_at[inside.row_codes], col_at[inside.col_codes]] = inside.values
    return cells


def _uncertainty(model: Any, seen: Observations, rows: Any, cols: Any) -> tuple[Floats, str] | None:
    """How unsure the model is of each cell, in the data's units, and what that measures."""
    col_codes = seen.col_axis.encode(cols)
    if offers(model, "probabilities") and seen.scales.is_discrete(col_codes).all():
        levels = np.asarray(model.levels_, float)
        if len(levels) * len(rows) <= MOST_PROBABILITIES:
            chances = model.predict_proba(rows, cols)
            errors = levels - (chances @ levels)[:, None]
            return np.sqrt((chances * errors**2).sum(axis=1)), "standard deviation"
    if not offers(model, "intervals"):
        return None
    low, high = (as_numbers(seen, end, col_codes) for end in model.predict_interval(rows, cols))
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

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> plot_table(dmc.TwoFactor().fit(data.train)).savefig("table.png")
    """
    seen = fitted_on(model)
    rows, cols = chosen_codes(seen.row_axis, rows), chosen_codes(seen.col_axis, cols)
    if len(rows) * len(cols) > MOST_PROBABILITIES:
        raise ValueError(f"{len(rows):,} x {len(cols):,} cells are too many to draw; choose fewer")
    before = _window(seen, rows, cols)
    after, is_gap = before.copy(), np.isnan(before)
    gap_rows, gap_cols = np.nonzero(is_gap)
    asked = seen.row_labels[rows[gap_rows]], seen.col_labels[cols[gap_cols]]
    uncertainty = None
    if is_gap.any():
        after[is_gap] = as_numbers(seen, model.predict(*asked), cols[gap_cols])
        uncertainty = _uncertainty(model, seen, *asked)

    scales = np.unique(seen.scales.of(cols)).tolist()
    scale, is_mixed = seen.scales[scales[0]], len(scales) > 1
    low, extent = (after.min(axis=0), np.ptp(after, axis=0)) if is_mixed else (0, np.ones(1))
    extent[extent == 0] = 1
    before, after = (before - low) / extent, (after - low) / extent
    is_stepped = not is_mixed and 1 < len(scale.levels) <= MOST_LEVELS
    if is_stepped:
        ends = np.pad(scale.levels, 1, "reflect", reflect_type="odd")
        norm: Normalize = BoundaryNorm((ends[:-1] + ends[1:]) / 2, 256)
    else:  # a few vast counts must not wash out the rest
        norm = Normalize(*np.quantile(after, (0, 1) if is_mixed else (0.01, 0.99)))

    figure, axes = plt.subplots(
        1,
        3 if uncertainty else 2,
        figsize=(11 if uncertainty else 8, 5),
        sharey=True,
        layout="constrained",
    )
    _show(axes[0], before, "Observed", "viridis", norm)
    image = _show(axes[1], after, "Completed", "viridis", norm)
    bar = figure.colorbar(image, ax=axes[1], extend="neither" if is_mixed or is_stepped else "both")
    if is_mixed:
        bar.set_ticks([0, 1], labels=["lowest", "highest"])
        bar.set_label("within each column", labelpad=-30)
    elif is_stepped:
        bar.set_ticks(
            scale.levels.tolist(), labels=short_texts(scale.names or scale.levels), **AS_TEXT
        )
        bar.minorticks_off()
    if uncertainty:
        unsure = np.full(before.shape, np.nan)
        unsure[is_gap] = uncertainty[0]
        unsure /= extent
        finite = unsure[np.isfinite(unsure)]
        norm = Normalize(*np.quantile(finite, (0.01, 0.99))) if len(finite) else Normalize(0, 1)
        unsure[np.isinf(unsure)] = norm.vmax
        label = uncertainty[1] + (", over the column's range" if is_mixed else "")
        figure.colorbar(_show(axes[2], unsure, "Uncertainty", "plasma", norm), label=label)

    def count(shown: Integers, axis: Labels) -> str:
        return f"{len(shown):,} of {len(axis):,} {axis.axis}s" if len(shown) < len(axis) else ""

    style = {"fontsize": "small", **AS_TEXT}
    ticks = evenly_spaced(len(rows), MOST_TICKS)
    axes[0].set_yticks(ticks, short_texts(seen.row_labels[rows[ticks]]), **style)
    axes[0].set_ylabel(count(rows, seen.row_axis))
    ticks = evenly_spaced(len(cols), MOST_TICKS)
    for ax in axes:
        ax.set_xticks(ticks, short_texts(seen.col_labels[cols[ticks]]), rotation=90, **style)
        ax.set_xlabel(count(cols, seen.col_axis))
    return figure
