"""Pictures by which to check a multiple imputation."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from discretemc.filling.multiple import MultipleImputation
from discretemc.plotting.common import (
    AS_TEXT,
    BLUE,
    MOST_LEVELS,
    RED,
    evenly_spaced,
    plain_axes,
    short_texts,
)
from discretemc.tables.errors import listed
from discretemc.tables.schema import read_table

_MOST_PATTERNS = 20
_MOST_COLUMNS = 40
_MOST_PANELS = 12
_PANELS_ACROSS = 3
_BINS = 20


def plot_gaps(table: Any, *, ax: Axes | None = None) -> Figure:
    """The commonest patterns of gaps, with the number of rows that have each.

    Parameters
    ----------
    table : table or MultipleImputation
        Of many columns, the 40 with the most gaps are shown.
    ax : Matplotlib axes, optional

    Examples
    --------
    >>> table = pd.DataFrame({"age": [31, None, 58], "height": [1.7, 1.8, None]})
    >>> plot_gaps(table).savefig("gaps.png")
    """
    if isinstance(table, MultipleImputation):
        gaps = table.gaps
    else:
        read = read_table(table)
        gaps = pd.DataFrame(read.is_gap, columns=read.frame.columns)
    if not gaps.size:
        raise ValueError("there is nothing to plot: the table has no cell")
    shares = gaps.to_numpy().mean(axis=0)
    shown = np.argsort(shares, kind="stable")[-_MOST_COLUMNS:]
    patterns, counts = np.unique(gaps.to_numpy()[:, shown], axis=0, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]

    figure, ax = plain_axes(ax, (2.5 + 0.3 * len(shown), 2.2 + 0.25 * len(common)))
    colours = ListedColormap([BLUE, RED])
    ax.pcolormesh(patterns[common], cmap=colours, vmin=0, vmax=1, edgecolors="white")
    names = short_texts(gaps.columns[shown])
    labels = [f"{name}  {share:.0%}" for name, share in zip(names, shares[shown], strict=True)]
    ax.set_xticks(np.arange(len(shown)) + 0.5, labels, rotation=90, **AS_TEXT)
    ax.set_yticks(np.arange(len(common)) + 0.5, [f"{count:,}" for count in counts[common]])
    some = f" ({len(common)} of {len(counts):,} patterns)" if len(common) < len(counts) else ""
    ax.set(title="Gaps, in red", ylabel=f"rows{some}", ylim=(len(common), 0))
    return figure


def _panels(
    draws: Any, columns: Iterable[Any] | None, what: str
) -> tuple[Figure, list[tuple[Any, Axes]]]:
    """Axes for each column asked for, or else for those with the most gaps."""
    if not isinstance(draws, MultipleImputation):
        raise TypeError(f"give the result of complete_multiple, not a {type(draws).__name__}")
    n_gaps = draws.gaps.sum().sort_values(ascending=False, kind="stable")
    offered = [
        name for name in n_gaps.index[n_gaps > 0] if what != "traces" or name in draws.traces
    ]
    if not offered:
        raise ValueError(f"no column has {what} to plot")
    if columns is None:
        columns = offered[:_MOST_PANELS]
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or any(name not in offered for name in names):
        raise ValueError(f"only the columns {listed(offered)} have {what}, not {names}")
    across = min(len(names), _PANELS_ACROSS)
    down = -(-len(names) // across)
    figure = plt.figure(figsize=(3.4 * across + 0.5, 2.4 * down + 0.4), layout="constrained")
    panels = [(name, figure.add_subplot(down, across, k)) for k, name in enumerate(names, 1)]
    for name, ax in panels:
        ax.set_title(short_texts([name], 30)[0], **AS_TEXT)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, panels


def plot_traces(draws: MultipleImputation, columns: Iterable[Any] | None = None) -> Figure:
    """The mean of each column's imputed values as the sampler ran, a line for each chain.

    Chains that agree cross each other freely, and show no trend. Where one step gives an exact
    draw, as with monotone gaps, each chain is a single dot.

    Parameters
    ----------
    draws : MultipleImputation
        The result of ``complete_multiple``.
    columns : list, optional
        By default the 12 with the most gaps.

    Examples
    --------
    >>> import discretemc as dmc
    >>> survey, _ = dmc.datasets.make_survey(100, 3, random_state=0)
    >>> draws = dmc.complete_multiple(survey, 4, random_state=0)
    >>> plot_traces(draws, ["age"]).savefig("traces.png")
    """
    figure, panels = _panels(draws, columns, "traces")
    for name, ax in panels:
        chains = draws.traces[name]
        marker = "o" if chains.shape[1] == 1 else None  # a line needs two points
        ax.plot(chains[evenly_spaced(len(chains), 10)].T, linewidth=0.8, marker=marker)
        ax.locator_params("x", integer=True, min_n_ticks=1)
    figure.supxlabel("step of the sampler", fontsize="medium")
    figure.supylabel("mean of the imputed values", fontsize="medium")
    return figure


def plot_imputed(draws: MultipleImputation, columns: Iterable[Any] | None = None) -> Figure:
    """The distribution of each column's observed values, and of its imputed ones in each table.

    They rightly differ when the gaps depend on other columns. Look for values that cannot be.

    Parameters
    ----------
    draws : MultipleImputation
        The result of ``complete_multiple``.
    columns : list, optional
        By default the 12 with the most gaps.

    Examples
    --------
    >>> import discretemc as dmc
    >>> survey, _ = dmc.datasets.make_survey(100, 3, random_state=0)
    >>> draws = dmc.complete_multiple(survey, 4, random_state=0)
    >>> plot_imputed(draws, ["age"]).savefig("imputed.png")
    """
    figure, panels = _panels(draws, columns, "imputed values")
    observed, imputed = draws.observed_and_imputed()
    for name, ax in panels:
        samples = [table[name].dropna().to_numpy() for table in (observed, *imputed)]
        distinct = np.unique(np.concatenate(samples))
        if len(distinct) <= MOST_LEVELS:
            words = draws.schema[name].words
            labels = [words[int(level)] for level in distinct] if words else distinct
            turn = 90 if words else 0
            ax.set_xticks(range(len(distinct)), short_texts(labels), rotation=turn, **AS_TEXT)
            samples = [np.searchsorted(distinct, sample) for sample in samples]
            edges = np.arange(len(distinct) + 1) - 0.5
        else:
            edges = np.histogram_bin_edges(distinct, _BINS)
        own, *drawn = (np.histogram(sample, edges)[0] / max(len(sample), 1) for sample in samples)
        ax.stairs(own, edges, fill=True, color=BLUE, alpha=0.6, label="observed")
        centres = (edges[1:] + edges[:-1]) / 2
        lines = ax.plot(centres, np.transpose(drawn), color=RED, alpha=0.4, linewidth=0.8)
        lines[0].set_label("imputed, a line for each table")
    handles = panels[0][1].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    figure.supylabel("share of the cells", fontsize="medium")
    return figure
