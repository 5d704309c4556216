"""Markdown tables of our results beside the printed ones."""

import re
from collections import Counter

import pandas as pd

from papers.experiments import NOISE_SWEEPS, ODMC_TABLES, RLMC_TABLES, STRATEGIES, Experiment
from papers.parts import Parts
from papers.printed import PRINTED

_NOT_RUN = "not run"


def _markdown(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def _spread(runs: pd.DataFrame | None, metric: str) -> str:
    return _NOT_RUN if runs is None else f"{runs[metric].mean():.4f} ± {runs[metric].std():.4f}"


def _commonest_choice(runs: pd.DataFrame | None) -> str:
    if runs is None or "params" not in runs:
        return ""
    choices = (", ".join(f"{name} {value}" for name, value in p.items()) for p in runs["params"])
    return Counter(choices).most_common(1)[0][0]


def _beside_printed(experiment: Experiment, parts: Parts) -> str:
    finished, lines = parts.finished(experiment), []
    for row in experiment.rows:
        runs = finished.get(row.label)
        rmse, mae = PRINTED[experiment.name].get(row.label, ("", ""))
        ours = _spread(runs, "rmse"), _spread(runs, "mae")
        lines.append([row.label, ours[0], rmse, ours[1], mae, _commonest_choice(runs)])
    return _markdown(["method", "RMSE", "printed", "MAE", "printed", "chosen most often"], lines)


def _side_by_side(experiments: list[Experiment], parts: Parts) -> str:
    """RMSE with a column for each experiment. A noise sweep shows its two ends."""

    def cell(runs: pd.DataFrame | None) -> str:
        if runs is None or "noise" not in runs:
            return _spread(runs, "rmse")
        means = runs.groupby("noise")["rmse"].mean()
        return f"{means.iloc[0]:.3f} to {means.iloc[-1]:.3f}"

    columns = [parts.finished(experiment) for experiment in experiments]
    labels = [row.label for row in experiments[0].rows]
    lines = [[label, *(cell(column.get(label)) for column in columns)] for label in labels]
    return _markdown(["method", *(experiment.title for experiment in experiments)], lines)


def tables(parts: Parts) -> dict[str, str]:
    """Every table, by name."""
    beside = {each.name: _beside_printed(each, parts) for each in [*ODMC_TABLES, *RLMC_TABLES]}
    return beside | {
        "noise": _side_by_side(NOISE_SWEEPS, parts),
        "strategies": _side_by_side(STRATEGIES, parts),
    }


def with_tables(page: str, new_tables: dict[str, str]) -> str:
    """The page with a new table between each ``<!-- table NAME -->`` and its ``<!-- end -->``."""
    return re.sub(
        r"(<!-- table (\S+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{new_tables[found[2]]}\n\n{found[3]}",
        page,
        flags=re.DOTALL,
    )
