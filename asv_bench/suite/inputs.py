"""The data of the suite. DISCRETEMC_ASV_QUICK=1 leaves one small case of each benchmark.

It is not drawn with ``dmc.datasets``, which may differ between the commits being compared.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import discretemc as dmc

QUICK = os.environ.get("DISCRETEMC_ASV_QUICK") == "1"
REAL_DATA = os.environ.get("DISCRETEMC_DATA")


def cases(*values):
    """A parameter's values, the cheapest first."""
    return list(values[:1] if QUICK else values)


SPLITS = cases("small", "ratings", "tall", *(["ml-100k", "bfi"] if REAL_DATA else []))
TABLES = cases("50 x 10", "5,000 x 40 mixed", "1,000,000 x 15", "200 x 20,000")


def reals(n_rows, n_cols, density, *, rank=3, skew=0.0):
    """A long frame of low-rank scores with effects and noise, of about unit variance."""
    rng = np.random.default_rng(0)
    row_weights, col_weights = (rng.lognormal(0, skew, (n, 1)) for n in (n_rows, n_cols))
    chances = density * (row_weights / row_weights.mean()) @ (col_weights / col_weights.mean()).T
    rows, cols = np.nonzero(rng.random((n_rows, n_cols)) < chances)
    left, right = (rng.normal(0.3, 0.8 * rank**-0.25, (n, rank)) for n in (n_rows, n_cols))
    scores = (left @ right.T)[rows, cols] + rng.normal(-0.09 * rank, 0.5, len(rows))
    return pd.DataFrame({"row": rows, "col": cols, "value": scores})


def stars(scores):
    return np.rint(3.3 + scores).clip(1, 5)


def ratings(n_entries):
    """About that many ratings, with uneven counts, of five times as many rows as columns."""
    n_cols = int(np.sqrt(n_entries / 0.1 / 5))
    frame = reals(5 * n_cols, n_cols, 0.1, rank=8, skew=0.8)
    return frame.assign(value=stars(frame["value"]))


def split(name):
    """Training and test entries."""
    if name == "small":
        frame = reals(100, 15, 0.6)
        frame["value"] = stars(frame["value"])
    elif name == "ratings":
        frame = ratings(120_000)
    elif name == "tall":
        frame = reals(10_000, 20, 0.5)
    else:
        frame = pd.read_csv(Path(REAL_DATA, f"{name}.csv.gz"))
    if "split" in frame:
        is_test = frame["split"] == "test"
    else:
        is_test = np.random.default_rng(1).random(len(frame)) < 0.2
    return dmc.Observations.from_frame(frame[~is_test]), dmc.Observations.from_frame(frame[is_test])


def table(name):
    """A wide frame of answers from 1 to 5, a fifth missing. A mixed one has three more scales."""
    n_rows, _, n_cols, *mixed = name.replace(",", "").split()
    scores = reals(int(n_rows), int(n_cols), 0.8).pivot(index="row", columns="col", values="value")
    answers = stars(scores)
    if mixed:
        answers[1], answers[2], answers[3] = (
            scores[1],
            np.sign(scores[2]),
            np.exp(scores[3]).round(),
        )
    return answers.add_prefix("q")
