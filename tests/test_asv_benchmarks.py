"""The benchmarks that ship in the package, and the suite that uses them."""

from importlib.metadata import distribution

import numpy as np
import pytest

import discretemc as dmc
from asv_bench.suite import methods, ranking
from discretemc.registry import GROUPS
from discretemc.testing import benchmarks


def measure(cls, name, *case):
    benchmark = cls()
    benchmark.setup(*case)
    return getattr(benchmark, name)(*case)


def test_the_suite_has_every_built_in():
    points = distribution("discretemc").entry_points
    built_ins = {point.name for point in points if point.group in GROUPS.values()}
    assert {*methods.METHODS, *ranking.METHODS} == built_ins | {"knn", "shares"}


def test_the_error_is_that_of_the_held_out_cells():
    train, test = benchmarks.split("small")
    estimates = dmc.create("doublemean").fit(train).predict_continuous(test.rows, test.cols)
    rmse = np.sqrt(np.mean((estimates - test.values) ** 2))
    assert measure(benchmarks.Error, "track_rmse", "doublemean", "small") == pytest.approx(rmse)


@pytest.mark.parametrize("method", ["popular", "ease"])
def test_the_ranking_error_agrees_with_the_metric(method):
    train, test = benchmarks.split("chosen")
    scores = dmc.evaluation.score(dmc.create(method).fit(train), test, metrics="ndcg@10", liked=4)
    error = measure(benchmarks.Ranking, "track_ranking_error", method, "chosen")
    assert error == pytest.approx(1 - scores["ndcg@10"])


def test_an_absent_method_is_skipped_and_an_unfinished_one_fails():
    class Unfinished(dmc.BaseCompleter):
        def fit_codes(self, observations):
            raise NotImplementedError

        def estimate_codes(self, rows, cols):
            raise NotImplementedError

    with pytest.raises(NotImplementedError, match="no method named 'unfinished'"):
        benchmarks.Error().setup("unfinished", "small")
    dmc.register("unfinished", Unfinished)
    try:
        with pytest.raises(RuntimeError, match="the fit failed"):
            benchmarks.Error().setup("unfinished", "small")
    finally:
        dmc.unregister("unfinished")


def test_other_data_come_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("DISCRETEMC_DATA", raising=False)
    with pytest.raises(ValueError, match="no data named 'own'"):
        benchmarks.split("own")
    frame = benchmarks.ratings(500).head(100).assign(split=["test"] * 30 + ["train"] * 70)
    frame.to_csv(tmp_path / "own.csv.gz")
    monkeypatch.setenv("DISCRETEMC_DATA", str(tmp_path))
    assert [len(part) for part in benchmarks.split("own")] == [70, 30]
