"""What the plots share: colours, labels, and the cells to draw."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discretemc._utils.arrays import Floats, Integers
from discretemc.core.protocol import offers
from discretemc.data.labels import UNKNOWN, Labels, as_ids, plain
from discretemc.data.observations import Observations

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5 to $10" is no formula
BLUE, RED, GREY = "#3b75af", "#c8402f", "#777777"
_MOST_SHOWN = 60
MOST_TICKS = 20
MOST_LEVELS = 12
MOST_CELLS = 200_000
MOST_PROBABILITIES = 5_000_000


def short_texts(labels: Iterable[Any], longest: int = 18) -> list[str]:
    texts = (f"{x:.10g}" if isinstance(x, float) else " ".join(str(x).split()) for x in labels)
    return [text if len(text) <= longest else text[: longest - 1] + "\u2026" for text in texts]


def evenly_spaced(size: int, most: int) -> Integers:
    """At most that many positions, evenly spaced."""
    return np.arange(0, size, max(1, -(-size // most)))


def sample_entries(entries: Observations, most: int) -> Observations:
    if not len(entries):
        raise ValueError("there is nothing to plot: no cell is observed")
    if len(entries) <= most:
        return entries
    return entries.take(np.random.default_rng(0).choice(len(entries), most, replace=False))


def plain_axes(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    figure: Any = ax.figure
    return figure, ax


def fitted_on(model: Any) -> Observations:
    if not offers(model, "entries"):
        raise ValueError(f"this {type(model).__name__} has no observations_; give a fitted model")
    return model.observations_


def chosen_codes(axis: Labels, asked: Any) -> Integers:
    if asked is None:
        return evenly_spaced(len(axis), _MOST_SHOWN)
    labels = as_ids(asked, axis.axis)
    codes = axis.encode(labels)
    if not len(codes):
        raise ValueError(f"there is no {axis.axis} to plot")
    if (is_unknown := codes == UNKNOWN).any():
        raise ValueError(f"the model has no {axis.axis} {plain(labels[is_unknown.argmax()])!r}")
    return pd.unique(codes).astype(np.intp)


def as_numbers(seen: Observations, answers: Any, cols: Any) -> Floats:
    """A model's answers, with any words replaced by the numbers of their levels."""
    return seen.scales.number(answers, cols).astype(float)
