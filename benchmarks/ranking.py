"""How good recommendations are, and how fast they come, beside the peers.

    python -m benchmarks.ranking [--quick] [accuracy] [newcomers] [pipeline] [lists]

It needs the peers' plugin with implicit, and prints Markdown.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import discretemc as dmc
from benchmarks.data import Data, Split
from benchmarks.racing import stopwatch
from benchmarks.sections import top_columns
from discretemc.evaluation import score
from discretemc.registry import resolve

Line = tuple[str, str, str]
SETS = "ml-100k", "ml-1m", "ml-1m-liked", "lastfm-2k"
# The best of ALS_GRID on a tenth of the training entries of lastfm-2k: see `tuning`.
TUNED_ALS = {"rank": 128, "regularization": 100.0, "alpha": 6.0, "uses_counts": True}
ALS_GRID = {"rank": [32, 64, 128], "regularization": [30.0, 60.0, 100.0], "alpha": [2.0, 3.0, 6.0]}


def _entries(split: Split) -> tuple[dmc.Observations, dmc.Observations]:
    return dmc.Observations.from_frame(split.train), dmc.Observations.from_frame(split.test)


def _fitted(method: Any, train: dmc.Observations, n_threads: int = 1) -> Any:
    return resolve(method, random_state=0, n_jobs=n_threads, progress=False).fit(train)


def _ndcg(model: Any, test: dmc.Observations, **options: Any) -> str:
    return f"{score(model, test, metrics='ndcg@10', **options)['ndcg@10']:.4f}"


def _least_seconds(jobs: list[Callable[[], object]], n_rounds: int) -> list[float]:
    """The jobs take turns, so that a change in the machine's speed falls on them all."""
    return np.min([[stopwatch(job)() for job in jobs] for _ in range(n_rounds)], axis=0).tolist()


def accuracy(data: Data) -> Iterator[Line]:
    """NDCG@10 among all unseen columns. A rating of 4 or more is a hit, as is any click or play."""
    for name in SETS:
        train, test = _entries(data.real(name))
        als = dmc.create("implicit-als", **(TUNED_ALS if name == "lastfm-2k" else {}))
        methods = {label: label for label in ("ordinal", "odmc", "popular", "ease")}
        if name == "lastfm-2k":  # its 15,000 columns take ease a minute
            del methods["ease"]
        for label, method in (methods | {"implicit-als": als}).items():
            yield f"NDCG@10, {name}", label, _ndcg(_fitted(method, train), test)


def newcomers(data: Data) -> Iterator[Line]:
    """A fifth of the users stay out of the fit. Three of their ratings must find the others."""
    for name in SETS[:2]:
        split = data.real(name)
        is_new = split.train["row"] % 5 == 0
        given = split.train[is_new].sample(frac=1, random_state=0).groupby("row").head(3)
        rest = pd.concat([split.train[is_new].drop(given.index), split.test.query("row % 5 == 0")])
        train, test = _entries(Split(name, split.train[~is_new], rest))
        for method in ("ordinal", "odmc", "popular"):
            ndcg = _ndcg(_fitted(method, train), test, seen=dmc.Observations.from_frame(given))
            yield f"NDCG@10 from three ratings, {name}", method, ndcg


def _ours_from_ids(frame: pd.DataFrame, n_threads: int) -> object:
    return _fitted("odmc", dmc.Observations.from_frame(frame), n_threads).recommend()


def _implicit_from_ids(frame: pd.DataFrame, n_threads: int) -> object:
    from implicit.cpu.als import AlternatingLeastSquares

    (rows, users), (cols, films) = pd.factorize(frame["row"]), pd.factorize(frame["col"])
    picks = sparse.csr_matrix((np.ones(len(frame), np.float32), (rows, cols)))
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(num_threads=n_threads, random_state=0)
        model.fit(picks, show_progress=False)
        return films.to_numpy()[model.recommend(np.arange(len(users)), picks)[0]]


def pipeline(data: Data) -> Iterator[Line]:
    """From raw ids to a top 10 for every user, both at their defaults."""
    frame = data.real("ml-1m").train
    for n_threads in (1, 2):
        jobs = [partial(job, frame, n_threads) for job in (_ours_from_ids, _implicit_from_ids)]
        own, peer = _least_seconds(list(jobs), 2)
        result = f"{own:.2f} s / {peer:.2f} s = {peer / own:.1f}x"
        yield f"raw ids to every top 10, threads: {n_threads}", "odmc / implicit", result


def lists(data: Data) -> Iterator[Line]:
    """A fitted ``ordinal`` against NumPy's product of its factors and ``argpartition``."""
    frame = data.real("ml-1m").train
    train = dmc.Observations.from_frame(frame.astype({"row": str, "col": str}))
    model = _fitted("ordinal", train, 2)
    yield "first call, which fits the picks", "ordinal", f"{stopwatch(model.recommend)():.3f} s"
    plain = partial(top_columns, model.row_factors_, model.col_factors_, train, 10)
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            own, peer = _least_seconds([model.set_params(n_jobs=n_threads).recommend, plain], 7)
        result = f"{own * 1e3:.0f} ms / {peer * 1e3:.0f} ms = {peer / own:.1f}x"
        yield f"every top 10, threads: {n_threads}", "ordinal / NumPy", result
    for name, fitted in (("ordinal", model), ("odmc", _fitted("odmc", train))):
        seconds = [stopwatch(partial(fitted.recommend, user))() for user in train.row_labels[:200]]
        yield "one user's top 10, by text label", name, f"{np.median(seconds) * 1e3:.2f} ms"


def tuning(data: Data) -> Iterator[Line]:
    """The search that gave ``TUNED_ALS``."""
    als = dmc.create("implicit-als", uses_counts=True)
    split = _entries(data.real("lastfm-2k").for_tuning())
    search = _fitted(dmc.GridSearch(als, ALS_GRID, metric="ndcg@10", cv=[split]), split[0])
    yield str(search.best_params_), "implicit-als", f"{search.results_['ndcg@10'].max():.4f}"


def main(arguments: list[str] | None = None) -> None:
    parts = {part.__name__: part for part in (accuracy, newcomers, pipeline, lists, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all but the last")
    parser.add_argument("--quick", action="store_true", help="tiny generated data")
    options = parser.parse_args(arguments)
    print("| measure | method | result |\n|---|---|---|")
    for name in options.parts or list(parts)[:-1]:
        for line in parts[name](Data(options.quick)):
            print("|", " | ".join(line), "|", flush=True)


if __name__ == "__main__":
    main()
