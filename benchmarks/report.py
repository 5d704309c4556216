"""The table of ratios and the plot of error against time."""

import os
import platform
from datetime import date
from importlib.metadata import distributions
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from discretemc import _kernels

PACKAGES = {
    "discretemc", "numpy", "scikit-learn", "libmf", "myfm", "smurff", "cmfrec", "scikit-surprise"
}  # fmt: skip
SIDES = {"ours": ("discretemc", "tab:blue", "o"), "rival": ("peers", "tab:orange", "s")}


def conditions() -> str:
    """The day, the machine and the versions of this run."""
    versions = {f"{d.name} {d.version}" for d in distributions() if d.name.lower() in PACKAGES}
    return (
        f"{date.today()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"{_kernels.BUILD} kernels, Python {platform.python_version()}, "
        + ", ".join(sorted(versions))
    )


def _number(value: float | None, spec: str) -> str:
    return "" if pd.isna(value) else format(value, spec)


def _pair(race: pd.Series, measure: str, spec: str) -> str:
    own, rival = (_number(race[f"{side}_{measure}"], spec) for side in SIDES)
    return f"{own} / {rival}" if own or rival else ""


def _line(race: pd.Series) -> dict[str, object]:
    ratio = race["rival_seconds"] / race["ours_seconds"]
    ours, rival, target = race[["ours_rmse", "rival_rmse", "target"]].astype(float)
    missed = " (missed)" if ratio < target else " (but less accurate)" if ours > rival else ""
    return {
        "job": race["job"],
        "data": race["data"],
        "threads": race["threads"],
        "ours": race["ours"],
        "against": race["rival"],
        "seconds": _pair(race, "seconds", ".3g"),
        "times faster": f"**{ratio:.2f}**",
        "target": _number(race["target"], "g") + missed,
        "RMSE": _pair(race, "rmse", ".4f"),
        "discrete RMSE": _pair(race, "discrete_rmse", ".4f"),
    }


def table(results: pd.DataFrame) -> str:
    """Markdown, with a line for each race that had a rival."""
    lines = [_line(race) for _, race in results.dropna(subset="rival").iterrows()]
    if not lines:
        return "No peer is installed.\n"
    cells = [lines[0].keys(), ["---"] * len(lines[0]), *(line.values() for line in lines)]
    notes = [
        "Each pair of figures is ours, then the rival's. Our time starts from raw ids; "
        "a peer's is its own fit alone. Each is the fastest of its runs, taken in turn.",
        *(f"Measured on {run}." for run in results["conditions"].unique()),
    ]
    rows = "\n".join(f"| {' | '.join(map(str, row))} |" for row in cells)
    return "\n\n".join([rows, *notes]) + "\n"


def _panel(axes: Axes, races: pd.DataFrame) -> None:
    for side, (legend, colour, marker) in SIDES.items():
        points = races.groupby(side)[[f"{side}_seconds", f"{side}_rmse"]].min()
        axes.scatter(*points.to_numpy().T, color=colour, marker=marker, label=legend)
        for label, point in points.iterrows():
            name, *settings = label.split()
            text = f"{name}, short" if side == "ours" and settings else name
            shift = (6, -7) if side == "ours" else (6, 1)  # so that close pairs do not collide
            axes.annotate(text, point, shift, textcoords="offset points", size=9)
    axes.set(xscale="log", xlabel="seconds to fit, one thread", ylabel="test RMSE")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.08)
    axes.set_xlim(right=5 * axes.get_xlim()[1])  # room for the last label
    axes.grid(alpha=0.3)


def plot(results: pd.DataFrame, path: Path) -> None:
    """Held-out error against the time of the fit, a panel for each data set."""
    by_data = results.groupby("data", sort=False)
    figure = Figure(figsize=(5.5 * len(by_data), 4.4), layout="constrained")
    for place, (name, races) in enumerate(by_data, 1):
        _panel(axes := figure.add_subplot(1, len(by_data), place, title=name), races)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=120)
