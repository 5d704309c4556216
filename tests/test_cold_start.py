"""Rows and columns with no entries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import discretemc as dmc
from discretemc.core.base import BaseCompleter

METHODS = ["odmc", "rlmc", "twofactor", "softimpute"]


class Zeros(BaseCompleter):
    """A plugin that knows nothing of features."""

    def fit_codes(self, observations):
        pass

    def estimate_codes(self, rows, cols):
        return np.zeros(len(rows))


def create(name):
    model = Zeros() if name == "plugin" else dmc.create(name)
    return model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})


def rmse(estimates, truth):
    return np.sqrt(np.mean(np.square(np.asarray(estimates) - np.asarray(truth))))


@pytest.fixture(scope="module")
def planted():
    """A table whose row and column effects follow a feature, and those features."""
    rng = np.random.default_rng(0)
    age, year = rng.normal(size=80), rng.normal(size=60)
    table = pd.DataFrame(age[:, None] + year + 0.2 * rng.normal(size=(80, 60)))
    return table, {"row_features": pd.Series(age), "col_features": pd.Series(year)}


@pytest.mark.parametrize("name", [*METHODS, "doublemean", "plugin"])
def test_features_place_new_rows_and_columns(name, planted):
    table, features = planted
    model = create(name).fit(table.iloc[:70, :50], **features)
    rows, cols = np.indices(table.shape).reshape(2, -1)
    is_new = (rows >= 70) | (cols >= 50)
    rows, cols = rows[is_new], cols[is_new]
    assert rmse(model.predict_continuous(rows, cols), table.to_numpy()[rows, cols]) < 0.35


@pytest.mark.parametrize("name", METHODS)
def test_a_folded_in_row_gets_the_same_effects(name, planted):
    table, features = planted
    model = create(name).fit(table.iloc[:70, :50], **features)
    new = table.iloc[[0, 75], :50].copy()
    new.loc[75] = np.nan
    cells = [0, 75, 75], [55, 3, 55]
    folded = model.predict_new_rows(new, *cells, row_features=features["row_features"])
    assert_allclose(folded, model.predict_continuous(*cells))


@pytest.mark.parametrize("name", METHODS)
def test_features_that_say_nothing_do_no_harm(name, planted):
    table = planted[0]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 20)))
    rows, cols = np.arange(80).repeat(10), np.tile(np.arange(50, 60), 80)
    model = create(name).fit(table.iloc[:, :50], col_features=noise)
    truth, own_means = table.to_numpy()[rows, cols], table.iloc[:, :50].mean(axis=1)[rows]
    assert rmse(model.predict_continuous(rows, cols), truth) < 1.1 * rmse(own_means, truth)


def movielens_features(folder, axis):
    folder = folder / "originals" / "ml-100k"
    name = "u.item" if axis == "col" else "u.user"
    lines = pd.read_csv(folder / name, sep="|", header=None, encoding="latin-1", index_col=0)
    if axis == "row":
        return lines[[1, 2, 3]]  # age, sex, occupation
    return lines.loc[:, 5:].assign(year=lines[2].str[-4:].astype(float))


@pytest.mark.parametrize("name", ["odmc", "rlmc", "twofactor"])
@pytest.mark.parametrize(("axis", "other"), [("col", "row"), ("row", "col")])
def test_whole_films_and_users_held_out(name, axis, other, data_folder):
    from sklearn.linear_model import Ridge

    path = data_folder / "originals" / "ml-100k" / "u.data"
    frame = pd.read_csv(path, sep="\t", names=["row", "col", "value", "time"])
    is_new = frame[axis].isin(np.random.default_rng(7).choice(frame[axis].unique(), 250, False))
    train, test = frame[~is_new], frame[is_new]
    means = train.groupby(other).value.mean()
    plain = test[other].map(means).fillna(train.value.mean())
    features = movielens_features(data_folder, axis)
    design = pd.get_dummies(features.rename(columns=str)).astype(float)
    design = ((design - design.mean()) / design.std()).fillna(0)
    ridge = Ridge(10).fit(design.loc[train[axis]], train.value - train[other].map(means))
    with_ridge = plain + ridge.predict(design.loc[test[axis]])

    seen = dmc.Observations.from_frame(train)
    for given, baseline in (({}, plain), ({f"{axis}_features": features}, with_ridge)):
        estimates = create(name).fit(seen, **given).predict_continuous(test.row, test.col)
        assert rmse(estimates, test.value) <= rmse(baseline, test.value)
