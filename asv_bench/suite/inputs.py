"""The data of the suite. DISCRETEMC_ASV_QUICK=1 leaves one small case of each benchmark."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc.datasets import make_low_rank, make_ratings, make_survey

QUICK = os.environ.get("DISCRETEMC_ASV_QUICK") == "1"
REAL_DATA = os.environ.get("DISCRETEMC_DATA")


def cases(*values):
    """A parameter's values, the cheapest first."""
    return list(values[:1] if QUICK else values)


SPLITS = cases("small", "ratings", "tall", *(["ml-100k", "bfi"] if REAL_DATA else []))
TABLES = cases("50 x 10", "5,000 x 40 mixed", "1,000,000 x 15", "200 x 20,000")


def split(name):
    """Training and test entries."""
    if name == "small":
        data = make_ratings(100, 20, density=0.6, random_state=0)
    elif name == "ratings":
        data = make_ratings(2000, 1000, rank=8, density=0.06, skew=1, random_state=0)
    elif name == "tall":
        data = make_low_rank(10_000, 20, density=0.5, noise=0.3, random_state=0)
    else:
        frame = pd.read_csv(Path(REAL_DATA, f"{name}.csv.gz"))
        parts = (frame[frame["split"] == part] for part in ("train", "test"))
        return tuple(map(dmc.Observations.from_frame, parts))
    return data.train, data.test


def table(name):
    """A wide DataFrame with a fifth of its cells missing."""
    n_rows, _, n_cols, *mixed = name.replace(",", "").split()
    n_rows, n_cols = int(n_rows), int(n_cols)
    survey, _ = make_survey(n_rows, n_cols - 4 if mixed else n_cols, random_state=0)
    return survey.iloc[:, :n_cols]


def ratings(n_entries):
    """About that many skewed ratings, of five times as many rows as columns."""
    n_cols = int(np.sqrt(n_entries / 0.05 / 5))
    return make_ratings(
        5 * n_cols, n_cols, rank=8, density=0.05, skew=1, test_size=0, random_state=0
    ).train
