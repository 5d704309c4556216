"""Models shared between threads, and registered names in other processes."""

import copy
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

import discretemc as dmc
from discretemc import registry


class Counter(dmc.OnlineCompleter):
    """Counts its entries, and pauses wherever another thread could do harm."""

    handles_unknown = True

    def fit_codes(self, observations):
        self.count_, self.refits_ = (
            len(observations),
            [*getattr(self, "refits_", []), len(observations)],
        )

    def update_codes(self, previous, added):
        time.sleep(0.001)
        self.count_ += len(added)

    def estimate_codes(self, rows, cols):
        count = self.count_
        time.sleep(0.003)
        return np.full(len(rows), 1.0 + len(self.observations_) - count)

    def sample(self, rows, cols, n_draws=1):
        return self.estimate_codes(rows, cols)[None]


def row(label):
    return dmc.Observations([label] * 3, [0, 1, 2], [1 + label % 3, 2, 3], levels=[1, 2, 3])


@pytest.mark.parametrize(
    "model", [Counter(), dmc.RoundThresholds(Counter()), dmc.ODMC(2, n_jobs=1)]
)
def test_updates_from_four_threads_lose_nothing(model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, map(row, range(40))))
    assert sorted(model.observations_.rows) == sorted([*range(40)] * 3)
    assert len(pickle.loads(pickle.dumps(model)).observations_) == 120
    assert not hasattr(clone(model), "observations_")


@pytest.mark.parametrize("query", ["predict_continuous", "sample"])
def test_a_query_during_updates_sees_a_whole_model(query):
    model, answers = Counter().fit(row(0)), []
    with ThreadPoolExecutor(1) as pool:
        updates = pool.submit(lambda: [model.partial_fit(row(label)) for label in range(1, 40)])
        while not updates.done():
            answers.append(getattr(model, query)([0], [0]).item())
    assert len(updates.result()) == 39
    assert set(answers) == {1}


def test_a_model_is_fitted_again_each_time_its_entries_double():
    model = Counter()
    for label in range(10):
        model.partial_fit(row(label))
    assert model.refits_ == [3, 6, 12, 24]
    assert model.count_ == 30


WORKERS = """
import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import discretemc as dmc

def constant(value):
    class Constant:
        def fit(self, observations):
            return self

        def predict(self, rows, cols):
            return np.full(len(rows), value)

    return Constant

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
y = X.sum(axis=1)
X[rng.random(X.shape) < 0.2] = np.nan
pipeline = make_pipeline(dmc.Imputer("mine"), LinearRegression())
for value in (0.0, 1.5):  # the second time, the workers already know an older class
    dmc.register("mine", constant(value))
    here, there = (cross_val_score(pipeline, X, y, cv=2, n_jobs=n) for n in (1, 2))
    assert np.allclose(here, there), (here, there)
    fits = Parallel(2)(delayed(dmc.RoundThresholds("mine").fit)(X) for _ in range(2))
    assert fits[0].predict([0], [0]) == value
dmc.register("other", constant(0.0))
grid = {"imputer__method": ["other"]}
GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
assert not dmc.compare(["mine"], X, n_jobs=2)["error"].any()
"""


def test_registered_names_work_in_joblibs_workers():
    subprocess.run([sys.executable, "-c", WORKERS], check=True)


def test_a_pickle_neither_replaces_a_registration_nor_carries_a_needless_one(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    dmc.register("mine", Counter)
    unfitted = pickle.dumps(dmc.RoundThresholds("mine"))
    assert b"Counter" not in pickle.dumps(dmc.RoundThresholds("doublemean").fit(row(0)))
    dmc.register("mine", dmc.SVD)
    assert vars(copy.deepcopy(pickle.loads(unfitted))) == vars(dmc.RoundThresholds("mine"))
    assert registry.class_of("mine") is dmc.SVD
