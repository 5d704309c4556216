"""The splits that every contender sees."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import discretemc as dmc


def data_folder() -> Path:
    """The folder of real data sets, which the variable DISCRETEMC_DATA names."""
    if not (folder := os.environ.get("DISCRETEMC_DATA")):
        raise FileNotFoundError("set DISCRETEMC_DATA to the folder of real data sets")
    return Path(folder)


def read_real(name: str) -> pd.DataFrame:
    """``NAME.csv.gz`` in that folder: entries with row, col, value and split, or a wide table."""
    return pd.read_csv(data_folder() / f"{name}.csv.gz")


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test entries, each a frame with the columns row, col and value."""

    name: str
    train: pd.DataFrame
    test: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """The training entries as a wide table."""
        return self.train.pivot(index="row", columns="col", values="value")

    def for_tuning(self) -> Split:
        """A split of the training entries alone."""
        is_held = np.random.default_rng(0).random(len(self.train)) < 0.1
        return Split(self.name, self.train[~is_held], self.train[is_held])


@dataclass(frozen=True)
class Data:
    """Where splits come from. With ``quick`` they are all generated and tiny."""

    quick: bool

    def real(self, name: str, column: str = "split") -> Split:
        """A real data set, split as its ``column`` says."""
        if self.quick:
            planted = dmc.datasets.make_ratings(120, 12, density=0.8, random_state=0)
            return Split(f"stand-in for {name}", planted.train.to_frame(), planted.test.to_frame())
        frame = read_real(name)
        if name == "powerof10":
            frame["value"] = np.log(frame["value"])
        return Split(name, frame[frame[column] == "train"], frame[frame[column] == "test"])

    def tall(self, rank: int) -> Split:
        """The RLMC paper's table of rank 2 or 3, with 10% noise. The test is its clean gaps."""
        n_rows, n_cols = (100, 8) if self.quick else (2000, 20)
        rng = np.random.default_rng(0)
        truth = (rng.random((n_rows, rank)) @ rng.random((rank, n_cols))).ravel()
        rows, cols = np.divmod(np.arange(truth.size), n_cols)
        is_seen = rng.random(truth.size) < {2: 0.33, 3: 0.4}[rank]
        noisy = truth * rng.uniform(0.9, 1.1, truth.size)
        cells = pd.DataFrame({"row": rows, "col": cols, "value": np.where(is_seen, noisy, truth)})
        return Split(f"{n_rows} x {n_cols}, rank {rank}", cells[is_seen], cells[~is_seen])
