"""Public calls on generated inputs, each beside its nearest peer or the plain pandas way."""

import copy
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import IterativeImputer, KNNImputer

import discretemc as dmc
from benchmarks.data import Data
from benchmarks.racing import Contender, Race, stopwatch

SHAPES = [(50, 10), (5_000, 40), (1_000_000, 15), (200, 20_000)]
MOST_COLUMNS_TO_REGRESS = 500
PANDAS_ROUND_TRIP = """
import sys, pandas as pd
table = pd.read_csv(sys.argv[1])
table.fillna(table.mean(numeric_only=True).round()).to_csv(sys.argv[2], index=False)
"""


def race(job: str, data: str, *sides: tuple[str, Callable[[], Any]]) -> Race:
    ours, rival = (Contender(label, stopwatch(call)) for label, call in sides)
    return Race(job, data, ours, rival, target=1)


def python(*arguments: Any) -> Callable[[], Any]:
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, stderr=subprocess.DEVNULL)


def surveys(data: Data) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Tables of mixed scales with a fifth of the cells missing, and their true values."""
    for n_rows, n_cols in SHAPES[:1] if data.quick else SHAPES:
        table, truth = dmc.datasets.make_survey(n_rows, n_cols - 4, random_state=7)
        yield f"{n_rows:,} x {n_cols:,}", table, truth


def text_triplets(data: Data) -> tuple[str, pd.DataFrame]:
    shape, density = ((60, 20), 0.5) if data.quick else ((200_000, 20_000), 0.0025)
    planted = dmc.datasets.make_ratings(
        *shape, density=density, skew=1, test_size=0, random_state=7
    )
    frame = planted.train.to_frame().sample(frac=1, random_state=7, ignore_index=True)
    ids = {"row": "u" + frame["row"].astype(str), "col": "f" + frame["col"].astype(str)}
    return f"{len(frame):,} entries, text ids", frame.assign(**ids)


def nearest_imputer(table: pd.DataFrame) -> Any:
    return KNNImputer() if table.shape[1] > MOST_COLUMNS_TO_REGRESS else IterativeImputer()


def quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return call(*arguments)


def filling(label: str, fill: Callable[[], Any], table: pd.DataFrame, truth: Any) -> Contender:
    """Scored on the gaps, in each column's standard deviations."""
    kept: list[Any] = []

    def scores() -> dict[str, float]:
        errors = ((kept[0] - truth) / truth.std()).to_numpy()[table.isna()]
        return {"rmse": float(np.sqrt(np.mean(errors**2)))}

    return Contender(label, stopwatch(lambda: kept.__setitem__(slice(None), [fill()])), scores)


def legal(imputer: Any, table: pd.DataFrame) -> np.ndarray:
    """The peer's answer as levels, which is what ``complete`` is held to."""
    filled = quietly(imputer.fit_transform, table)
    is_whole = (table.fillna(0) % 1 == 0).all().to_numpy()
    return np.where(is_whole, filled.round().clip(table.min(), table.max()), filled)


def complete(data: Data) -> Iterator[Race]:
    """dmc.complete on tables of four shapes."""
    for name, table, truth in surveys(data):
        imputer = nearest_imputer(table)
        rival = filling(type(imputer).__name__, partial(legal, imputer, table), table, truth)
        own = partial(dmc.complete, table, random_state=0, n_jobs=1, progress=False)
        yield Race("fill all gaps", name, filling("complete", own, table, truth), rival, 1)
        short = filling("complete n_sweeps=20", partial(own, n_sweeps=20), table, truth)
        yield Race("fill all gaps", name, short, rival, 1)


def encode_with_pandas(frame: pd.DataFrame) -> None:
    (rows, _), (cols, labels) = (pd.factorize(frame[axis], sort=True) for axis in ("row", "col"))
    assert pd.Index(rows * len(labels) + cols).is_unique
    frame["value"].unique()


def starting(data: Data) -> Iterator[Race]:
    """Importing, and building Observations."""
    rival = "sklearn.impute", python("-c", "import sklearn.impute")
    for code in ("import discretemc", "from discretemc import BayesianOrdinal"):
        yield race("start Python", "none", (code, python("-c", code)), rival)
    name, frame = text_triplets(data)
    own = "Observations", partial(dmc.Observations.from_frame, frame)
    yield race("encode", name, own, ("factorize, is_unique", partial(encode_with_pandas, frame)))
    for name, table, _ in surveys(data):
        own = "Observations", partial(dmc.Observations.from_table, table)
        plain = "melt, unique", lambda t=table: (t.melt().dropna(), t.nunique())
        yield race("encode", name, own, plain)


def fitted(data: Data) -> Iterator[Race]:
    """One cell, one new row, and saving and loading, with the default method."""
    with tempfile.TemporaryDirectory() as folder:
        path, pickled = Path(folder, "model"), Path(folder, "pickled")
        for name, table, _ in surveys(data):
            old, new = table[:-1], table[-1:]
            imputer = dmc.Imputer(random_state=0, n_jobs=1).fit(old)
            model, peer = imputer.completer_, quietly(nearest_imputer(old).fit, old)
            left, right = (pd.DataFrame(np.ones((len(ids), 16)), ids) for ids in old.axes)
            one_cell = "predict", partial(model.predict, [3], ["q2"])
            plain = "pandas lookups", lambda u=left, v=right: u.loc[3] @ v.loc["q2"]
            yield race("one cell", name, one_cell, plain)
            rival = type(peer).__name__, partial(peer.transform, new)
            yield race("one new row", name, ("Imputer", partial(imputer.transform, new)), rival)
            plain = "pickle", lambda m=model: pickled.write_bytes(pickle.dumps(copy.copy(m)))
            yield race("save", name, ("save", partial(dmc.save, model, path)), plain)
            plain = "pickle", lambda: pickle.loads(pickled.read_bytes())
            yield race("load", name, ("load", partial(dmc.load, path)), plain)


def files(data: Data) -> Iterator[Race]:
    """A CSV through the command line with the plainest method, start-up included."""
    name, frame = text_triplets(data)
    frame.loc[::100, "value"] = np.nan
    tables = [(name, table.round(3)) for name, table, _ in surveys(data)] + [(name, frame)]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        for name, table in tables:
            table.to_csv(source, index=False, float_format="%g")
            own = python("-m", "discretemc", "complete", source, "-o", target, "-m", "doublemean")
            plain = python("-c", PANDAS_ROUND_TRIP, source, target)
            yield race("CSV in and out", name, ("command line", own), ("pandas fillna", plain))
