"""Simulate, impute, pool, and count how often the 95% interval holds the truth, beside mice."""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc
from benchmarks import mice
from benchmarks.designs import DESIGNS, Design

N_DRAWS = 20
COVERAGE = 0.92, 0.98
LEAST_COVERAGE_OF_PRODUCTS = 0.88
MOST_BIAS = 0.25  # in standard errors
MOST_WIDTH = 1.1  # times mice's, where that covers


def pooled(design: Design, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each term's error, standard error, interval's width and whether that holds the truth."""
    analyses = [design.analyse(table) for table in tables]
    figures = np.array([[analysis[term] for term in design.truth] for analysis in analyses])
    result = dmc.pool(figures[..., 0], figures[..., 1], df_complete=len(tables[0]) - 1)
    result, truth = result.set_axis(list(design.truth)), pd.Series(design.truth)
    columns = {
        "bias": result["estimate"] - truth,
        "std_error": result["std_error"],
        "coverage": truth.between(result["low"], result["high"]),
        "width": result["high"] - result["low"],
    }
    return pd.DataFrame(columns).rename_axis("term").reset_index()


def _scored(design: Design, imputations: Iterable[Sequence[pd.DataFrame]]) -> pd.DataFrame:
    results = [pooled(design, tables).assign(seed=k) for k, tables in enumerate(imputations)]
    return pd.concat(results, ignore_index=True)


def _data_sets(design: Design, repeats: int) -> Iterable[pd.DataFrame]:
    return (design.draw(np.random.default_rng(seed)) for seed in range(repeats))


def study(design: Design, repeats: int, n_draws: int = N_DRAWS, **settings: Any) -> pd.DataFrame:
    """A line for each repetition and term. ``settings`` go to ``complete_multiple``."""
    imputations = (
        dmc.complete_multiple(table, n_draws, random_state=seed, n_jobs=1, **settings)
        for seed, table in enumerate(_data_sets(design, repeats))
    )
    return _scored(design, imputations)


def study_of_mice(design: Design, repeats: int, n_draws: int = N_DRAWS) -> pd.DataFrame:
    """The same for mice with its defaults, on the same data sets."""
    imputed = mice.impute(list(_data_sets(design, repeats)), n_draws)
    return _scored(design, (each.tables for each in imputed))


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Each term's means over the repetitions, with the bias in standard errors."""
    means = results.groupby("term", sort=False).mean()
    return means.assign(bias=means["bias"] / means["std_error"])[["bias", "coverage", "width"]]


def _misses(name: str, figures: pd.Series) -> str:
    if name == "products":
        return "coverage" if figures["coverage"] < LEAST_COVERAGE_OF_PRODUCTS else ""
    is_missed = {
        "coverage": not COVERAGE[0] <= figures["coverage"] <= COVERAGE[1],
        "bias": abs(figures["bias"]) >= MOST_BIAS,
        "width": figures["mice coverage"] >= COVERAGE[0] and figures["ratio"] > MOST_WIDTH,
    }
    return ", ".join(target for target in is_missed if is_missed[target])


def report_lines(name: str, ours: pd.DataFrame, theirs: pd.DataFrame | None) -> list[str]:
    """A design's lines of the table. Widths are compared on the data sets that both imputed."""
    table = summary(ours).assign(**{"mice coverage": np.nan, "mice bias": np.nan, "ratio": np.nan})
    if theirs is not None:
        table[["mice bias", "mice coverage"]] = summary(theirs)[["bias", "coverage"]]
        both = ours.merge(theirs, on=["seed", "term"]).groupby("term").mean()
        table["ratio"] = both["width_x"] / both["width_y"]
    return [
        f"| {name} | {term} | {row['coverage']:.1%} | {row['mice coverage']:.1%} "
        f"| {row['bias']:+.2f} | {row['mice bias']:+.2f} | {row['ratio']:.2f} "
        f"| {_misses(name, row)} |"
        for term, row in table.iterrows()
    ]


def _results_of_mice(name: str, repeats: int, folder: Path | None) -> pd.DataFrame | None:
    path = folder and folder / f"mice-{name}-{repeats}.csv"
    if path and path.exists():
        return pd.read_csv(path)
    if not repeats or not shutil.which("Rscript"):
        return None
    results = study_of_mice(DESIGNS[name], repeats)
    if path:
        results.to_csv(path, index=False)
    return results


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validity", description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"of {', '.join(DESIGNS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--mice-repeats", type=int, help="mice is slow (default: as --repeats)")
    parser.add_argument("--keep", type=Path, help="a folder in which mice's results are reused")
    parser.add_argument("--method")
    options = parser.parse_args(arguments)
    settings = {"method": options.method} if options.method else {}
    mice_repeats = options.repeats if options.mice_repeats is None else options.mice_repeats
    print("| design | term | coverage | mice's | bias / SE | mice's | width / mice's | missed |")
    print("|" + " --- |" * 8)
    for name in options.designs or DESIGNS:
        ours = study(DESIGNS[name], options.repeats, **settings)
        theirs = _results_of_mice(name, mice_repeats, options.keep)
        print(*report_lines(name, ours, theirs), sep="\n", flush=True)


if __name__ == "__main__":
    main()
