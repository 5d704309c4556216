"""Print the result of ``compare``."""

from math import isnan
from typing import Any

from discretemc.cli.messages import print_table, say

_OF_ANY_SCALE = {
    "wrong_categories": "wrong categories",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "fit_seconds": "seconds",
}
OF_ONE_SCALE = {"rmse": "RMSE", "mae": "MAE", "discrete_rmse": "level RMSE"} | _OF_ANY_SCALE
OF_MIXED_SCALES = {"nrmse": "RMSE / column's spread"} | _OF_ANY_SCALE


def _figure(score: float) -> str:
    if isnan(score):
        return "-"
    return f"{score:.3f}" if score == 0 or 1e-4 <= score < 1e6 else f"{score:.2e}"


def print_scores(scores: Any, headings: dict[str, str]) -> None:
    shown = scores[list(headings)].dropna(how="all").dropna(axis=1, how="all")
    rows = [[str(name), *map(_figure, row)] for name, row in shown.iterrows()]
    print_table([["method", *(headings[name] for name in shown)], *rows], n_left=1)


def report_failures(scores: Any) -> None:
    failures = scores["error"][scores["error"] != ""]
    if len(failures) == len(scores):
        raise ValueError(f"no method could be scored; {failures.index[0]}: {failures.iloc[0]}")
    for name, error in failures.items():
        say(f"{name} failed: {error}")
