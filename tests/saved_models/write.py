"""Write small models of every kind, and their answers, into a folder for this release.

Run it once when a release is final: `cd tests && python -m saved_models.write`.
It refuses a folder that is there already, since released files must never change:
tests/test_saved_models.py checks that the files of every release open and give the same answers.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from saved_models.questions import DAYS, WORDS, answers

import discretemc as dmc
from discretemc.data.connectivity import UnconnectedColumnsWarning
from discretemc.datasets import make_low_rank, make_ratings
from discretemc.evaluation import GridSearch
from discretemc.registry import resolve

MAIN_METHODS = ("ordinal", "odmc", "rlmc")
RATINGS = make_ratings(16, 8, rank=1, density=0.9, noise=0.2, random_state=0).train
USERS = [f"u{row}" for row in RATINGS.rows]
STARS = dmc.Observations(USERS, RATINGS.cols, RATINGS.values)


def make(method):
    """Few sweeps, since the file holds the sampler's draws."""
    model = dmc.create(method, n_sweeps=12) if method == "ordinal" else method
    return resolve(model, random_state=0, n_jobs=1, progress=False)


def with_user_names(entries):
    return dmc.Observations([f"u{row}" for row in entries.rows], entries.cols, entries.values)


def mixed_table():
    """Stars, yes or no, a measurement and two whole numbers, which all follow one trait."""
    rng = np.random.default_rng(0)
    stars, yes, weight, age, visits = rng.normal(size=60) + 0.5 * rng.normal(size=(5, 60))
    columns = {
        "stars": np.clip(np.round(3 + stars), 1, 5),
        "yes": 1.0 * (yes > 0),
        "weight": 70 + 9 * weight,
        "age": np.round(45 + 12 * age),
        "visits": np.floor(np.exp(1 + 0.7 * visits)),
    }
    table = pd.DataFrame(columns, [f"u{row}" for row in range(60)])
    return table.mask(rng.random(table.shape) < 0.15)


def side_information():
    """Numbers, categories, dates and gaps, and a row and a column that have no entries."""
    rng = np.random.default_rng(1)
    users = {
        "age": np.where(np.arange(17) % 6 == 5, np.nan, rng.integers(18, 70, 17)),
        "town": rng.choice(["north", "south", "east"], 17),
        "joined": pd.date_range("2019-01-01", periods=17, freq="MS"),
    }
    films = {"year": rng.integers(1950, 2020, 9), "is_comedy": rng.random(9) < 0.5}
    return {
        "row_features": pd.DataFrame(users, [f"u{row}" for row in range(17)]),
        "col_features": pd.DataFrame(films),
    }


def fitted_on_unconnected_columns(method):
    """Half the rows answer the first four columns, and the others the last four."""
    full = make_ratings(60, 8, rank=1, density=0.95, random_state=0).train
    halves = full.take((full.rows < 30) == (full.cols < 4))
    with warnings.catch_warnings(action="ignore", category=UnconnectedColumnsWarning):
        return make(method).fit(with_user_names(halves))


def table_with_categories():
    """The mixed table with a category, and every row twice, which gives the mixture donors."""
    table = mixed_table()
    table["team"] = pd.qcut(table["age"], 3, ["red", "green", "blue"]).astype(object)
    twins = table.mask(np.random.default_rng(2).random(table.shape) < 0.15)
    return pd.concat([table, twins.rename("twin of {}".format)])


def directed_network():
    """Ties that are mostly returned in kind."""
    rng = np.random.default_rng(3)
    one, other = np.nonzero(np.triu(rng.random((30, 30)) < 0.6, 1))
    values = rng.integers(1, 6, len(one))
    edges = {"a": np.append(one, other), "b": np.append(other, one), "w": np.tile(values, 2)}
    edges = pd.DataFrame(edges).sample(frac=0.85, random_state=0)
    return dmc.Observations.from_edges(edges, "a", "b", "w", directed=True)


def local_models():
    """Each name and its fitted model. A name starts with a topic of questions.py."""
    for method in dmc.describe():
        if method.package == "discretemc":
            yield method.name, resolve(method.name, random_state=0, n_jobs=1).fit(STARS)

    words = np.array(WORDS)[RATINGS.values.astype(int) - 1]
    reals = make_low_rank(24, 8, rank=2, density=0.8, noise=0.05, random_state=0).train
    logs = make_low_rank(60, 8, rank=1, density=0.9, noise=0.05, random_state=0).train
    decades = dmc.Observations(logs.rows, logs.cols, np.exp(5 + 3 * logs.values))
    topics = {
        "words": dmc.Observations(USERS, RATINGS.cols, words, levels=WORDS),
        "dates": dmc.Observations(USERS, DAYS[RATINGS.cols], RATINGS.values),
        "mixed": mixed_table(),
        "decades": with_user_names(decades),
        "reals": with_user_names(reals),
    }
    more = dmc.Observations(["u16", "u16", "u16", "u3", "u0"], [0, 1, 8, 8, 8], [2, 3, 4, 5, 3])
    for method in MAIN_METHODS:
        for topic, observations in topics.items():
            yield f"{topic}-{method}", make(method).fit(observations)
        yield f"updated-{method}", make(method).fit(STARS).partial_fit(more)
    for method in ("ordinal", "odmc"):
        yield f"network-{method}", make(method).fit(directed_network())
    mixture = dmc.BayesianMixture(8, n_chains=1, random_state=0)
    yield "mixed-mixture", mixture.fit(table_with_categories())
    yield "mixed-indicators", dmc.Indicators(make("ordinal")).fit(table_with_categories())
    yield "mixed-softimpute", make("softimpute").fit(topics["mixed"])
    yield "features-ordinal", make("ordinal").fit(STARS, **side_information())
    scattered = make_ratings(60, 40, rank=1, density=0.12, random_state=0).train
    scattered = with_user_names(scattered)
    yield "scattered-ordinal", make("ordinal").fit(scattered, **side_information())
    yield "unconnected-ordinal", fitted_on_unconnected_columns("ordinal")
    yield "words-optimal", dmc.create("optimal", completer=make("ordinal")).fit(topics["words"])
    yield "search-odmc", GridSearch(make("odmc"), {"rank": [1, 2]}, random_state=0).fit(STARS)

    table = topics["mixed"].astype({"yes": "boolean", "age": "Int64"})
    verdicts = pd.qcut(table["weight"], len(WORDS), WORDS)
    table = table.assign(verdict=verdicts, note="text")
    imputer = dmc.Imputer(make("ordinal"), random_state=0).set_output(transform="pandas")
    yield "imputer-ordinal", imputer.fit(table)
    table = pd.DataFrame(reals.to_array(), columns=list("abcdefgh"))
    yield "imputer-rowspace", dmc.Imputer("softimpute", random_state=0).fit(table)
    table = table.set_axis(table.columns.astype("utf8[pyarrow]"), axis=1)
    yield "imputer-arrow", dmc.Imputer("doublemean").fit(table)
    yield "imputer", dmc.Imputer("svd", levels="continuous", random_state=0).fit(RATINGS.to_array())


def cluster_models():
    import dask.dataframe as dd
    from distributed import Client

    entries = dd.from_pandas(STARS.to_frame(), npartitions=2)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, processes=False, protocol="tcp", **settings):
        for method in MAIN_METHODS:
            yield f"cluster-{method}", dmc.distributed.fit(make(method), entries)


def main(folder):
    folder.mkdir()
    for name, model in [*local_models(), *cluster_models()]:
        (folder / f"{name}.json").write_text(json.dumps(answers(name, model)) + "\n")
        dmc.save(model, folder / f"{name}.dmc")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / dmc.__version__)
