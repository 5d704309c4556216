"""Simulate, impute, pool, and count how often the 95% interval holds the truth."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import discretemc as dmc
from benchmarks.designs import DESIGNS, Design


def pooled(design: Design, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each term's estimate, standard error and half the width of its interval, by Rubin's rules."""
    analyses = [design.analyse(table) for table in tables]
    figures = np.array([[analysis[term] for term in design.truth] for analysis in analyses])
    between = (1 + 1 / len(tables)) * figures[..., 0].var(axis=0, ddof=1)
    total = figures[..., 1].mean(axis=0) + between
    df = (len(tables) - 1) * (total / np.maximum(between, 1e-12)) ** 2
    columns = {"estimate": figures[..., 0].mean(axis=0), "std_error": np.sqrt(total)}
    columns["reach"] = stats.t.ppf(0.975, df) * columns["std_error"]
    return pd.DataFrame(columns, list(design.truth))


def study(design: Design, repeats: int, n_draws: int = 20, **settings: Any) -> pd.DataFrame:
    """Bias, coverage and width for each term. ``settings`` go to ``complete_multiple``."""
    results = []
    for seed in range(repeats):
        table = design.draw(np.random.default_rng(seed))
        tables = dmc.complete_multiple(table, n_draws, random_state=seed, n_jobs=1, **settings)
        result = pooled(design, tables)
        result["bias"] = result["estimate"] - pd.Series(design.truth)
        result["coverage"] = result["bias"].abs() <= result["reach"]
        results.append(result.assign(width=2 * result["reach"]))
    means = pd.concat(results).groupby(level=0, sort=False).mean()
    return means[["bias", "std_error", "coverage", "width"]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validity", description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"of {', '.join(DESIGNS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--method")
    options = parser.parse_args()
    settings = {"method": options.method} if options.method else {}
    for name in options.designs or DESIGNS:
        table = study(DESIGNS[name], options.repeats, **settings)
        print(f"{name}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
