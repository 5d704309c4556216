"""The test scores of the three main methods, with their defaults, as Markdown."""

import discretemc as dmc
from benchmarks.data import Data

SPLITS = [
    ("ml-100k", "split"),
    ("ml-100k", "u1"),
    *((name, "split") for name in ("ml-1m", "douban", "flixster", "yahoo-music", "bitcoin-otc")),
    *((name, "split") for name in ("lastfm-2k", "bfi", "spi", "senate-109", "powerof10")),
]
COLUMNS = {
    "ordinal": ["rmse", "discrete_rmse", "log_loss"],
    "odmc": ["rmse", "discrete_rmse"],
    "rlmc": ["rmse"],
}


def main() -> None:
    headings = [f"{method} {score}" for method, scores in COLUMNS.items() for score in scores]
    print(
        "| data |", " | ".join(headings).replace("_", " ").replace("rmse", "RMSE"), "| the mean |"
    )
    print("|---" * (len(headings) + 2) + "|")
    for name, column in SPLITS:
        split = Data(quick=False).real(name, column)
        train, test = map(dmc.Observations.from_frame, (split.train, split.test))
        scores = dmc.compare(list(COLUMNS), train, cv=[(train, test)], progress=False)
        figures = [scores.loc[method, score] for method in COLUMNS for score in COLUMNS[method]]
        figures.append(dmc.evaluation.rmse(test.values, 0 * test.values + train.values.mean()))
        cells = [f"{figure:.4f}" if figure < 10 else f"{figure:.2f}" for figure in figures]
        label = name if column == "split" else f"{name}, {column}"
        print(f"| {label} |", " | ".join(cells).replace("nan", ""), "|", flush=True)


if __name__ == "__main__":
    main()
