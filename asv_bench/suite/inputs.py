"""What the suite shares. DISCRETEMC_ASV_QUICK=1 leaves one small case of each benchmark."""

import importlib.util
import os
from pathlib import Path

import numpy as np

QUICK = os.environ.get("DISCRETEMC_ASV_QUICK") == "1"
REAL_DATA = os.environ.get("DISCRETEMC_DATA")

# An import would give the copy in the commit being measured, which may differ or be absent.
# The working tree's measures every commit with the same code, on the same data.
_path = Path(__file__).parents[2] / "discretemc" / "testing" / "benchmarks.py"
_spec = importlib.util.spec_from_file_location("shipped_benchmarks", _path)
shipped = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(shipped)
ratings, reals, stars = shipped.ratings, shipped.reals, shipped.stars


def cases(*values):
    """A parameter's values, the cheapest first."""
    return list(values[:1] if QUICK else values)


TABLES = cases("50 x 10", "5,000 x 40 mixed", "1,000,000 x 15", "200 x 20,000")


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
