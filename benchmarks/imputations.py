"""Multiple imputation of real tables beside mice: closeness to the truth, time and stability."""

import argparse
import subprocess
import time
from collections.abc import Iterator, Sequence
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import discretemc as dmc
from benchmarks import mice
from benchmarks.data import data_folder, read_real

N_DRAWS = 20
N_SCORED_DRAWS = 3
MOST_ROWS = 2000
HIDDEN_SHARE = 0.3
OBESE_BMI = 30


def with_gaps(name: str, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some rows of a real table, and the same with cells hidden at random."""
    table = read_real(f"tables/{name}")
    table = table.sample(min(len(table), MOST_ROWS), random_state=seed, ignore_index=True)
    return table, table.mask(np.random.default_rng(seed).random(table.shape) < HIDDEN_SHARE)


def impute(table: pd.DataFrame, n_draws: int = N_DRAWS) -> list[pd.DataFrame]:
    return dmc.complete_multiple(table, n_draws, random_state=0)


def energy_distance(truth: pd.DataFrame, filled: pd.DataFrame) -> float:
    """Between the two sets of rows (Szekely and Rizzo 2013). Numbers are in the true columns'
    standard deviations, and categories are indicators."""
    numbers = truth.select_dtypes("number")
    both = pd.concat([truth, filled], ignore_index=True)
    both[numbers.columns] = both[numbers.columns].astype(float) / numbers.std().replace(0, 1)
    true, drawn = np.split(pd.get_dummies(both).to_numpy(float), [len(truth)])
    return 2 * cdist(true, drawn).mean() - cdist(true, true).mean() - cdist(drawn, drawn).mean()


def mean_distance(truth: pd.DataFrame, tables: Sequence[pd.DataFrame]) -> float:
    return float(np.mean([energy_distance(truth, table) for table in tables[:N_SCORED_DRAWS]]))


def distance_of_cart(name: str, folder: Path | None) -> float:
    """Read from the folder if it is there, and otherwise measured and kept in it."""
    path = folder and folder / f"cart-{name}.txt"
    if path and path.exists():
        return float(path.read_text())
    truth, table = with_gaps(name)
    distance = mean_distance(truth, next(mice.impute([table], N_SCORED_DRAWS, "cart")).tables)
    if path:
        path.write_text(str(distance))
    return distance


def distances(names: Sequence[str], folder: Path | None) -> Iterator[str]:
    yield "| table | energy distance x 1000 | mice's CART | ratio |\n| --- | --- | --- | --- |"
    figures = []
    for name in names:
        truth, table = with_gaps(name)
        ours = 1000 * mean_distance(truth, impute(table))
        theirs = 1000 * distance_of_cart(name, folder)
        figures.append((ours, theirs, ours / theirs))
        yield "| {} | {:.2f} | {:.2f} | {:.2f} |".format(name, *figures[-1])
    yield "| mean | {:.2f} | {:.2f} | {:.2f} |".format(*np.mean(figures, axis=0))


def timings(names: Sequence[str]) -> Iterator[str]:
    yield "| table | seconds | mice's CART | mice's default |\n| --- | --- | --- | --- |"
    for name in names:
        table = with_gaps(name)[1]
        impute(table[:100], 2)  # as for mice, loading the code is not timed
        start = time.perf_counter()
        impute(table)
        ours = time.perf_counter() - start
        theirs = [next(mice.impute([table], N_DRAWS, how)).seconds for how in ("cart", "default")]
        cells = " | ".join(f"{seconds:.1f} ({seconds / ours:.1f}x)" for seconds in theirs)
        yield f"| {name} | {ours:.2f} | {cells} |"


def read_selfreport() -> pd.DataFrame:
    """Heights and weights as reported, and for some as measured, from the package mice."""
    script = "write.csv(mice::selfreport, row.names = FALSE)"
    written = subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True)
    return pd.read_csv(StringIO(written.stdout))


def obesity(n_seeds: int = 6) -> Iterator[str]:
    table = read_selfreport()
    is_unmeasured = table["bm"].isna()
    yield "| seed | obese among the unmeasured |\n| --- | --- |"
    for seed in range(n_seeds):
        draws = dmc.complete_multiple(table, N_DRAWS, random_state=seed)
        share = np.mean([draw["bm"][is_unmeasured] >= OBESE_BMI for draw in draws])
        yield f"| {seed} | {share:.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.imputations", description=__doc__)
    parser.add_argument("part", choices=["distance", "time", "selfreport"])
    parser.add_argument("tables", nargs="*", help="in the data folder's tables/ (default: all)")
    parser.add_argument("--keep", type=Path, help="a folder in which mice's distances are reused")
    options = parser.parse_args()
    if options.part == "selfreport":
        lines = obesity()
    else:
        paths = sorted((data_folder() / "tables").glob("*.csv.gz"))
        names = options.tables or [path.name.removesuffix(".csv.gz") for path in paths]
        lines = distances(names, options.keep) if options.part == "distance" else timings(names)
    for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    main()
