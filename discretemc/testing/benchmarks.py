"""The asv benchmarks of a method, for the library's suite and for a plugin's.

A module of a suite imports the classes that it wants, and names its methods and data::

    from discretemc.testing.benchmarks import Error, Fit, Predict

    params = (["mine", "ordinal"], ["small", "ratings"])

Write the names out. asv reads ``params`` at one commit and gives the others only a position in
it, so a list such as ``dmc.available()`` would put one method's results under another's name.
A commit that lacks a method skips it. Methods run at their defaults, seeded, on one thread, and
lower is better in every benchmark.
"""

# The library's suite runs this one file against old commits too. So it imports only what they
# have, and draws its own data: ``dmc.datasets`` may differ between the commits being compared.
import os
from pathlib import Path

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc.evaluation import score
from discretemc.registry import resolve

__all__ = ["Error", "Fit", "Predict", "Ranking"]


def reals(
    n_rows: int, n_cols: int, density: float, *, rank: int = 3, skew: float = 0.0
) -> pd.DataFrame:
    """A long frame of low-rank scores with effects and noise, of about unit variance."""
    rng = np.random.default_rng(0)
    row_weights, col_weights = (rng.lognormal(0, skew, (n, 1)) for n in (n_rows, n_cols))
    chances = density * (row_weights / row_weights.mean()) @ (col_weights / col_weights.mean()).T
    rows, cols = np.nonzero(rng.random((n_rows, n_cols)) < chances)
    left, right = (rng.normal(0.3, 0.8 * rank**-0.25, (n, rank)) for n in (n_rows, n_cols))
    scores = (left @ right.T)[rows, cols] + rng.normal(-0.09 * rank, 0.5, len(rows))
    return pd.DataFrame({"row": rows, "col": cols, "value": scores})


def stars(scores: pd.Series) -> pd.Series:
    return (3.3 + scores).round().clip(1, 5)


def _rated(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(value=stars(frame["value"]))


def ratings(n_entries: int) -> pd.DataFrame:
    """About that many ratings, with uneven counts, of five times as many rows as columns."""
    n_cols = int(np.sqrt(n_entries / 0.1 / 5))
    return _rated(reals(5 * n_cols, n_cols, 0.1, rank=8, skew=0.8))


def _chosen() -> pd.DataFrame:
    """Ratings that are not missing at random: each row gave those that it rates higher."""
    frame = reals(600, 200, 1.0, rank=5)
    frame["value"] -= 1.3
    noise = np.random.default_rng(2).normal(0, 0.7, len(frame))
    return _rated(frame[frame["value"] + noise > 0])


_GENERATED = {
    "small": lambda: _rated(reals(100, 15, 0.6)),
    "medium": lambda: _rated(reals(400, 50, 0.4)),
    "ratings": lambda: ratings(120_000),
    "tall": lambda: reals(10_000, 20, 0.5),
    "chosen": _chosen,
}


def split(name: str) -> tuple[dmc.Observations, dmc.Observations]:
    """Training and test entries, generated or from ``$DISCRETEMC_DATA/NAME.csv.gz``."""
    if name in _GENERATED:
        frame = _GENERATED[name]()
    elif folder := os.environ.get("DISCRETEMC_DATA"):
        frame = pd.read_csv(Path(folder, f"{name}.csv.gz"))
    else:
        raise ValueError(
            f"there are no data named {name!r}: choose from {', '.join(_GENERATED)}, "
            f"or set DISCRETEMC_DATA to a folder that holds {name}.csv.gz"
        )
    if "split" in frame:
        is_test = frame["split"] == "test"
    else:
        is_test = np.random.default_rng(1).random(len(frame)) < 0.2
    return dmc.Observations.from_frame(frame[~is_test]), dmc.Observations.from_frame(frame[is_test])


class _Unfitted:
    param_names = ("method", "data")
    repeat = (2, 20, 3.0)  # fits take from a millisecond to a minute

    def setup(self, method: str, data: str) -> None:
        if method not in dmc.available():
            raise NotImplementedError(f"this commit has no method named {method!r}")  # a skip
        if not hasattr(self, "model"):  # setup comes before every repeat
            self.model = resolve(method, random_state=0, n_jobs=1, progress=False)
            self.train, self.test = split(data)
            self.prepare()

    def prepare(self) -> None:
        """Whatever else comes before the measurement."""


class _Fitted(_Unfitted):
    def prepare(self) -> None:
        try:
            self.model.fit(self.train)
        except NotImplementedError as error:  # which asv would take for a skip
            raise RuntimeError("the fit failed") from error
        self.cells = self.test.rows, self.test.cols


class Fit(_Unfitted):
    """The time and the peak memory of ``fit``."""

    def time_fit(self, method: str, data: str) -> None:
        self.model.fit(self.train)

    def peakmem_fit(self, method: str, data: str) -> None:
        self.model.fit(self.train)


class Predict(_Fitted):
    """The time of ``predict`` on the held-out cells."""

    def time_predict(self, method: str, data: str) -> None:
        self.model.predict(*self.cells)


class Error(_Fitted):
    """The held-out error of the real-valued estimates, and of the levels where there are any."""

    unit = "RMSE"

    def track_rmse(self, method: str, data: str) -> float:
        return score(self.model, self.test, train=self.train)["rmse"]

    def track_discrete_rmse(self, method: str, data: str) -> float:
        return score(self.model, self.test, train=self.train)["discrete_rmse"]


class Ranking(_Fitted):
    """The held-out error of ``recommend``, where a rating of 4 or more is a hit."""

    unit = "1 - NDCG@10"

    def track_ranking_error(self, method: str, data: str) -> float:
        """Worked out here, since old commits have no ranking metrics."""
        liked = self.test.to_frame().query("value >= 4")
        n_liked = liked["row"].value_counts()
        lists = self.model.recommend(n_liked.index, 10)
        hits = lists.assign(place=lists.groupby("row").cumcount()).merge(liked, on=["row", "col"])
        gains = 1 / np.log2(np.arange(10) + 2)
        best = gains.cumsum()[n_liked[hits["row"]].clip(upper=10) - 1]
        return float(1 - (gains[hits["place"]] / best).sum() / len(n_liked))
