"""The default method chooses by shape or by trial, says so, and then is the method it chose."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.cli import main

CASES = Path(__file__).parent / "cases"
OPTIONS = {"random_state": 0, "n_jobs": 1}


def measurements(n_rows, n_cols, density=0.8):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_cols))
    table += rng.normal(0, 0.5, table.shape)
    return pd.DataFrame(np.where(rng.random(table.shape) < density, table, np.nan))


@pytest.fixture
def no_trial(monkeypatch):
    monkeypatch.delattr(dmc.Auto, "_by_trial")


@pytest.mark.parametrize(
    ("table", "params", "method", "reason"),
    [
        (measurements(60, 9), {}, "mixture", "tall"),
        (measurements(60, 9), {"rank": 2}, "ordinal", "rank"),
        (measurements(60, 9), {"n_sweeps": 20}, "ordinal", "n_sweeps"),
        (measurements(10, 40), {}, "ordinal", "wide"),
        (measurements(100, 30, 0.15), {}, "ordinal", "sparse"),
        (measurements(40, 15), {}, "ordinal", "small"),
    ],
)
def test_the_shape_decides(table, params, method, reason, no_trial, caplog):
    with caplog.at_level(logging.INFO, "discretemc"):
        filled = dmc.complete(table, **params, **OPTIONS)
    (message,) = caplog.messages
    assert f"chose {method}" in message
    assert reason in message
    assert filled.equals(dmc.complete(table, method, **params, **OPTIONS))


def test_side_information_and_checkpoints_go_to_ordinal(tmp_path):
    table = measurements(60, 5)
    features = pd.DataFrame({"age": np.arange(60.0)})
    assert dmc.Auto(**OPTIONS).fit(table, row_features=features).method_ == "ordinal"
    assert dmc.Auto(checkpoint=tmp_path / "fit", **OPTIONS).fit(table).method_ == "ordinal"
    draws = dmc.complete_multiple(table, 2, row_features=features, **OPTIONS)
    assert isinstance(draws.model, dmc.BayesianOrdinal)


def test_a_trial_tells_factors_from_clusters():
    factors = dmc.datasets.make_ratings(200, 30, rank=2, density=0.7, random_state=0).train
    model = dmc.Auto(**OPTIONS).fit(factors)
    assert (model.method_, "held-out" in model.reason_) == ("ordinal", True)
    rng = np.random.default_rng(0)
    kinds_of_row = rng.integers(1, 8, (25, 8))
    model = dmc.Auto(**OPTIONS).fit(kinds_of_row[rng.integers(25, size=600)])
    assert (model.method_, "held-out" in model.reason_) == ("mixture", True)


def test_draws_come_from_the_mixture_whichever_predicts(no_trial):
    table = measurements(40, 15)
    model = dmc.Auto(**OPTIONS).fit(table)
    assert model.method_ == "ordinal"
    rows, cols = np.nonzero(table.isna())
    draws = dmc.complete_multiple(table, 2, **OPTIONS)
    assert isinstance(draws.model, dmc.BayesianMixture)
    np.testing.assert_array_equal(model.sample(rows, cols, 2), draws.model.sample(rows, cols, 2))


def test_it_chooses_again_when_the_shape_changes():
    table = measurements(200, 6)
    model = dmc.Auto(**OPTIONS).fit(table[:8])
    assert model.method_ == "ordinal"
    assert model.partial_fit(table[8:]).method_ == "mixture"


@pytest.mark.parametrize("params", [{}, {"n_sweeps": 20}])
def test_it_saves_with_categories(params, tmp_path):
    table = measurements(90, 3).assign(job=["cook", "nurse", "pilot"] * 30).rename(columns=str)
    model = dmc.Auto(**params, **OPTIONS).fit(table)
    dmc.save(model, tmp_path / "model")
    loaded, cells = dmc.load(tmp_path / "model"), ([0, 1, 2], ["job", "0", "1"])
    assert loaded.method_ == model.method_
    assert loaded.predict(*cells).tolist() == model.predict(*cells).tolist()


@pytest.mark.parametrize(("options", "method"), [([], "mixture"), (["--set", "rank=2"], "ordinal")])
def test_the_command_line_says_what_was_chosen(options, method, tmp_path, capsys):
    output = tmp_path / "filled.csv"
    table = pd.read_csv(CASES / "trial.csv")
    table.loc[:9, "arm"] = None
    table.to_csv(tmp_path / "trial.csv", index=False)
    assert main(["complete", str(tmp_path / "trial.csv"), "-o", str(output), *options]) == 0
    assert f"auto chose {method}" in capsys.readouterr().err
    assert set(pd.read_csv(output)["arm"]) == {"drug", "placebo"}


def test_the_command_line_says_its_choice_once_though_groups_take_a_second_fit(tmp_path, capsys):
    rng = np.random.default_rng(0)
    school = np.arange(120) // 10
    marks = 3 * rng.normal(size=12)[school] + rng.normal(size=120)
    table = pd.DataFrame({"school": school, "a": marks, "b": rng.normal(size=120)})
    table.loc[::7, "a"] = None
    table.to_csv(tmp_path / "marks.csv", index=False)
    assert main(["complete", str(tmp_path / "marks.csv"), "--groups", "school"]) == 0
    assert capsys.readouterr().err.count("auto chose") == 1
