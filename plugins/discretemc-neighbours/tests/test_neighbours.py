import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc

NAMES = ["knn", "shares"]


@dmc.testing.parametrize_with_checks(NAMES)
def test_conforms(completer, check):
    check(completer)


@pytest.fixture(scope="module")
def data():
    return dmc.datasets.make_ratings(200, 30, density=0.6, random_state=0)


@pytest.fixture(scope="module")
def table(data):
    return pd.DataFrame(data.train.to_array()).add_prefix("q")


def test_neighbours_improve_on_row_and_column_effects(data):
    def error(name):
        estimates = dmc.create(name).fit(data.train).predict(data.test.rows, data.test.cols)
        return np.sqrt(np.mean((estimates - data.test.values) ** 2))

    assert error("knn") < 0.9 * error("doublemean")


def test_a_column_is_nearest_to_its_twin(table):
    model = dmc.create("knn", n_neighbours=1).fit(table.assign(twin=table["q7"]))
    assert model.neighbours_[[7, 30], 0].tolist() == [30, 7]


def test_boundaries_give_each_level_its_share():
    estimates, truth = np.array([2.6, 2.0, 2.2, 3.0]), np.array([4.0, 2, 2, 2])
    placed = dmc.create("shares").place(estimates, truth, levels=np.array([1.0, 2, 3, 4, 5]))
    assert placed.tolist() == pytest.approx([1.5, 2.8, 2.8, 4.0])


def test_shares_keep_the_distribution_that_rounding_narrows(data):
    def mismatch(name):
        model = dmc.create(name, completer=dmc.create("knn"), random_state=0).fit(data.train)
        found = model.predict(data.test.rows, data.test.cols)
        return sum(abs(np.mean(found == k) - np.mean(data.test.values == k)) for k in range(1, 6))

    assert mismatch("shares") < 0.5 * mismatch("round")


def test_compare_takes_them(data):
    scores = dmc.compare(NAMES, data.train, cv=2, progress=False)
    assert (scores["rmse"] < data.train.values.std()).all()


@pytest.mark.parametrize("name", NAMES)
def test_complete_takes_them(name, table):
    filled = dmc.complete(table, method=name, random_state=0)
    assert filled.isin(range(1, 6)).all(axis=None)
    assert filled.where(table.notna()).equals(table)


@pytest.mark.parametrize("name", NAMES)
def test_the_imputer_takes_them(name, table):
    filled = dmc.Imputer(method=name, random_state=0).fit(table[:197]).transform(table[197:])
    assert np.isin(filled, range(1, 6)).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_command_line_takes_them(name, table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    command = [sys.executable, "-m", "discretemc", "complete", path, "--method", name]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    filled = pd.read_csv(io.StringIO(output))
    assert filled.shape == table.shape
    assert filled.isin(range(1, 6)).all(axis=None)
