"""The four commands. Results go to standard output, and everything else to standard error."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc import registry
from discretemc.cli import answers
from discretemc.cli.arguments import COMPARED_METHODS, DEFAULT_METHOD
from discretemc.cli.layouts import Long, Wide, read_file, read_pairs
from discretemc.cli.messages import counted, say
from discretemc.cli.writing import check_output, write_sheet, writing
from discretemc.core.wrapping import parameters_of

_OF_ANY_SCALE = {"accuracy": "accuracy", "log_loss": "log loss", "fit_seconds": "seconds"}
_OF_ONE_SCALE = {"rmse": "RMSE", "mae": "MAE", "discrete_rmse": "level RMSE"} | _OF_ANY_SCALE
_OF_MIXED_SCALES = {"nrmse": "RMSE / column's spread"} | _OF_ANY_SCALE


def _print_table(rows: list[list[str]], n_left: int) -> None:
    """Columns lined up: the first ``n_left`` to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if col < n_left else cell.rjust(width)
            for col, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(cells).rstrip())


def _figure(score: float) -> str:
    if np.isnan(score):
        return "-"
    return f"{score:.3f}" if score == 0 or 1e-4 <= score < 1e6 else f"{score:.2e}"


def _print_scores(scores: pd.DataFrame, headings: dict[str, str]) -> None:
    shown = scores[list(headings)].dropna(how="all").dropna(axis=1, how="all")
    rows = [[str(name), *map(_figure, row)] for name, row in shown.iterrows()]
    _print_table([["method", *(headings[name] for name in shown)], *rows], n_left=1)


def _report_failures(scores: pd.DataFrame) -> None:
    failures = scores["error"][scores["error"] != ""]
    if len(failures) == len(scores):
        raise ValueError(f"no method could be scored; {failures.index[0]}: {failures.iloc[0]}")
    for name, error in failures.items():
        say(f"{name} failed: {error}")


def _read(options: Namespace) -> Wide | Long:
    table, account = read_file(options)
    for sentence in account:
        say(sentence)
    return table


def _settings(options: Namespace) -> dict[str, Any]:
    """For any method. Progress bars would clutter a log, so only a terminal gets them."""
    return {"random_state": options.seed, "n_jobs": options.jobs, "progress": sys.stderr.isatty()}


def _method(options: Namespace) -> Any:
    settings = dict(options.set)
    accepted = parameters_of(registry.class_of(options.method))
    for name in sorted(settings.keys() - accepted):
        raise ValueError(f"{options.method} has no parameter {name!r}, only {', '.join(accepted)}")
    if "completer" in settings:
        settings["completer"] = registry.create(settings["completer"])
    method = registry.create(options.method, **settings)
    return registry.resolve(method, **_settings(options))


def demo(options: Namespace) -> None:
    ratings = dmc.datasets.make_ratings(300, 60, density=0.5, random_state=options.seed)
    train, test = ratings.train, ratings.test
    print(
        f"Generated {len(train) + len(test):,} ratings from 1 to 5, by {train.shape[0]} people "
        f"of {train.shape[1]} items, and hid {len(test):,} of them.\n"
    )
    baseline = "doublemean (baseline)"
    scores = dmc.compare(
        {DEFAULT_METHOD: DEFAULT_METHOD, "odmc": "odmc", baseline: "doublemean"},
        train,
        cv=[(train, test)],
        **_settings(options),
    )
    _report_failures(scores)
    print("Scores on the hidden ratings:\n")
    _print_scores(scores, _OF_ONE_SCALE)
    gain = 1 - scores["rmse"][DEFAULT_METHOD] / scores["rmse"][baseline]
    print(
        f"\nThe default method, {DEFAULT_METHOD}, has an RMSE {gain:.0%} lower than the baseline "
        "of row and column means.\nOn a file of your own: discretemc complete FILE -o OUT"
    )


def methods(options: Namespace) -> None:
    described = sorted(registry.describe(), key=lambda d: (d.kind, d.package != "discretemc"))
    rows = [
        [
            d.name,
            d.kind,
            d.package,
            " ".join(f"unusable: {d.problem}".split())
            if d.problem
            else ", ".join(d.capabilities) or "estimates only",
        ]
        for d in described
    ]
    _print_table([["name", "kind", "package", "can do"], *rows], n_left=4)


def complete(options: Namespace) -> None:
    check_output(
        options.output, list(filter(None, [options.file, options.cells])), options.overwrite
    )
    method, table = _method(options), _read(options)
    values = table.values
    output = writing(options.output, values.sheet.source, options.encoding, options.verbatim)
    if isinstance(table, Wide):
        if options.cells:
            raise ValueError("--cells is for long files; in a wide table every gap is filled")
        fills = answers.fill_wide(table, method)
        n_filled = sum(len(rows) for rows, _ in fills.values())
        with output as writer:
            write_sheet(writer, values, fills)
        where = f"in {counted(len(fills), 'column')}"
    else:
        pairs = read_pairs(table, options) if options.cells else None
        adds_lines = options.all or not (pairs or values.is_gap.any())
        observations = table.observations()
        if adds_lines:
            answers.check_gaps(table, observations, is_asked=options.all)
        method.fit(observations)
        with output as writer:
            long = answers.LongAnswers(table, observations, method, writer)
            n_filled = long.write_pairs(pairs) if pairs else long.write_lines()
            n_filled += long.write_gaps() if adds_lines else 0
        where = "on added lines" if adds_lines else "on request"
    say(
        f"Filled {counted(n_filled, 'gap')} {where}, by {options.method}."
        if n_filled
        else "There was no gap to fill."
    )
    if writer.has_guarded:
        say("Put ' before text that a spreadsheet would run as a formula; --verbatim does not.")


def compare(options: Namespace) -> None:
    names = list(dict.fromkeys(options.methods or COMPARED_METHODS))
    for name in set(names) - set(registry.available()):
        registry.class_of(name)  # raises, with the nearest name
    if options.folds < 2:
        raise ValueError("--folds must be at least 2")
    observations = _read(options).observations()
    scores = dmc.compare(names, observations, cv=options.folds, **_settings(options))
    _report_failures(scores)
    say(f"Mean scores on held-out cells, over {options.folds} folds.")
    if options.csv:
        print(scores.drop(columns="error").to_csv(lineterminator="\n"), end="")
    elif len(observations.scales) > 1:  # errors in different units cannot be averaged
        _print_scores(scores.sort_values("nrmse"), _OF_MIXED_SCALES)
    else:
        _print_scores(scores.sort_values("rmse"), _OF_ONE_SCALE)
