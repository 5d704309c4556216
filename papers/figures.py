"""The papers' figures, drawn from our results."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discretemc.thresholds.grid import FRACTIONS
from papers.experiments import NOISE_SWEEPS, ODMC_TABLES, Experiment
from papers.parts import Parts


def _style(experiment: Experiment, label: str) -> dict[str, Any]:
    position = [row.label for row in experiment.rows].index(label)
    return {"label": label, "color": "black" if label == "ordinal" else f"C{position}"}


def _save(figure: Figure, path: Path) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    if lines:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=5, frameon=False)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=80)


def _draw_thresholds(axes: Axes, experiment: Experiment, parts: Parts) -> None:
    for label, runs in parts.finished(experiment).items():
        if "curve" in runs:
            curve, line = np.mean(runs["curve"].tolist(), axis=0), ".-"
        else:
            curve, line = np.full(len(FRACTIONS), runs["rmse"].mean()), "--"
        axes.plot(FRACTIONS, curve, line, **_style(experiment, label))
    axes.set(title=experiment.title, xlabel="threshold", xticks=FRACTIONS[::2])


def draw_thresholds(parts: Parts, path: Path) -> None:
    figure = Figure((11, 4.6), layout="constrained")
    for axes, experiment in zip(figure.subplots(1, 3), ODMC_TABLES, strict=True):
        _draw_thresholds(axes, experiment, parts)
    figure.axes[0].set_ylabel("RMSE of levels")
    _save(figure, path)


def draw_noise(parts: Parts, path: Path) -> None:
    figure = Figure((11, 5.6), layout="constrained")
    grid = figure.subplots(2, len(NOISE_SWEEPS), sharex=True, sharey="row")
    for column, experiment in zip(grid.T, NOISE_SWEEPS, strict=True):
        for label, runs in parts.finished(experiment).items():
            means = runs.groupby("noise").mean()
            for axes, metric in zip(column, ("rmse", "mae"), strict=True):
                axes.plot(means[metric], ".-", **_style(experiment, label))
        column[0].set_title(experiment.title)
        column[1].set_xlabel("noise")
    grid[0, 0].set(ylabel="RMSE", ylim=(0, None))
    grid[1, 0].set(ylabel="MAE", ylim=(0, None))
    _save(figure, path)


FIGURES = {"papers-thresholds.png": draw_thresholds, "papers-noise.png": draw_noise}
