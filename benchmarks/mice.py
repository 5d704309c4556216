"""Imputations by R's mice, for many tables in one R process."""

import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd


class Imputed(NamedTuple):
    """The filled tables, and the time that the call to mice alone took."""

    tables: list[pd.DataFrame]
    seconds: float


def impute(
    tables: Sequence[pd.DataFrame], n_draws: int, method: str = "default"
) -> Iterator[Imputed]:
    """``n_draws`` filled copies of each table. Columns of words become factors."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, folder, str(n_draws), method], check=True)
        for table, path in zip(tables, paths, strict=True):
            stacked = pd.read_csv(path.with_suffix(".draws")).set_axis(table.columns, axis=1)
            starts = range(0, len(stacked), len(table))
            draws = [stacked[start : start + len(table)].set_axis(table.index) for start in starts]
            yield Imputed(draws, float(path.with_suffix(".seconds").read_text()))
