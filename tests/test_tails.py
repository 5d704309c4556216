"""Stray values, and values that span decades."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import discretemc as dmc
from discretemc.data.tails import robust_units

CASES = Path(__file__).parent / "cases"
METHODS = ["rlmc", "odmc", "twofactor", "svd", "softimpute", "svt", "ialm", "optspace"]
METHODS += ["grouse", "rankk", "rdmc"]


def create(name, **params):
    model = dmc.create(name, **params)
    return model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})


def gaps(table):
    rows, cols = np.nonzero(table.isna().to_numpy())
    return table.index[rows], table.columns[cols]


def fills(name, table, **params):
    return create(name, **params).fit(table).predict_continuous(*gaps(table))


def folds_off(estimates, truth):
    return np.exp(np.abs(np.log(np.maximum(estimates, 1e-9) / truth)))


def intensities(seed=0, shape=(300, 6), spread=2.0):
    rng = np.random.default_rng(seed)
    logs = rng.normal(10, spread, (shape[0], 1)) + rng.normal(0, 0.1, shape) + np.arange(shape[1])
    full = pd.DataFrame(np.exp(logs))
    is_gap = rng.random(shape) < 0.1
    return full.mask(is_gap), full.to_numpy()[is_gap]


@pytest.mark.parametrize("name", METHODS)
def test_a_stray_age_moves_the_other_fills_by_under_a_year(name):
    table = pd.read_csv(CASES / "one-stray-age.csv")
    clean = table.replace({"age": {999: table.age.median()}})
    moved = (fills(name, table) - fills(name, clean))[gaps(table)[1] == "age"]
    assert np.abs(moved).max() < 1


@pytest.mark.parametrize("name", [*METHODS, "auto"])
def test_intensities_are_filled_within_twofold(name):
    table = pd.read_csv(CASES / "intensities.csv")
    off = folds_off(fills(name, table), table.median(axis=1)[gaps(table)[0]])
    assert off.max() < 2


@pytest.mark.parametrize("name", ["rlmc", "odmc", "softimpute"])
@pytest.mark.parametrize("spread", [1.3, 4])
@pytest.mark.parametrize("is_long", [False, True])
def test_planted_decades_are_recovered(name, spread, is_long):
    table, truth = intensities(spread=spread)
    seen = dmc.Observations.from_table(table)
    if is_long:
        seen = dmc.Observations.from_frame(seen.to_frame())
    assert folds_off(create(name).fit(seen).predict(*gaps(table)), truth).max() < 2


@pytest.mark.parametrize("name", ["rlmc", "odmc", "grouse"])
def test_logarithms_outlast_updates_and_saving(name, tmp_path):
    table, truth = intensities()
    model = create(name).fit(table[:200]).partial_fit(table[200:])
    model.partial_fit(dmc.Observations([0, 1, 999], [9, 9, 0], [1e4, 1e5, 0.0]))
    dmc.save(model, tmp_path / "model.dmc")
    model = dmc.load(tmp_path / "model.dmc")
    assert np.quantile(folds_off(model.predict(*gaps(table)), truth), 0.95) < 2
    assert np.quantile(folds_off(model.predict_new_rows(table, *gaps(table)), truth), 0.95) < 2


def test_intervals_in_logarithms_are_tight_and_cover():
    table, truth = intensities(shape=(2000, 6))
    low, high = create("rlmc").fit(table).predict_interval(*gaps(table))
    assert 0.87 < np.mean((low <= truth) & (truth <= high)) < 0.93
    assert np.max(high / low) < 2


@pytest.mark.parametrize("name", ["rlmc", "odmc", "grouse"])
def test_a_stray_value_that_arrives_later_does_no_harm(name):
    table = pd.read_csv(CASES / "one-stray-age.csv")
    rows = table.index[table.age.isna()]
    model = create(name).fit(table[1:])
    before = model.predict_continuous(rows, "age")
    assert np.abs(model.partial_fit(table[:1]).predict_continuous(rows, "age") - before).mean() < 1


@pytest.mark.parametrize("name", ["rlmc", "odmc"])
def test_a_skewed_predictor_does_not_blow_up_a_column_in_logarithms(name):
    rng = np.random.default_rng(0)
    size = np.exp(rng.normal(size=400))
    size[0] = 2 * size.max()
    part = size**2 * np.exp(rng.normal(size=400))
    table = pd.DataFrame({"size": size, "change": size - 2, "part": part})
    table.loc[0, "part"] = np.nan
    assert 0.1 < fills(name, table)[0] / size[0] ** 2 < 10


def test_only_lone_outliers_are_clipped():
    table = np.random.default_rng(0).normal(size=(200, 4))
    expected = table.copy()
    table[0, 0], expected[0, 0] = 1e6, table[1:, 0].max()
    table[1:3, 1], expected[1:3, 1] = -87.5, np.delete(table[:, 1], [1, 2]).min()
    table[3, 2:] = expected[3, 2:] = 50  # a row that is large throughout
    assert_array_equal(robust_units(dmc.Observations.from_table(table))[0].to_array(), expected)


@pytest.mark.parametrize("draw", ["normal", "exponential", "poisson", "random", "lognormal"])
def test_ordinary_values_are_left_alone(draw):
    table = getattr(np.random.default_rng(0), draw)(size=(300, 20))
    seen = dmc.Observations.from_table(table)
    winsorized, units = robust_units(seen)
    assert winsorized is seen
    assert units.logs is None


def test_given_settings_keep_the_published_estimator():
    table = pd.DataFrame(np.outer(np.logspace(0, 8, 50), [1.5, 2.5, 3.5]))
    table.iloc[-1, 2] = np.nan
    assert_allclose(fills("rlmc", table, rank=1), 3.5e8)
    for model in (dmc.ODMC.paper(), create("svd", rank=1), create("twofactor", regularization=0)):
        assert model.fit(table).units_.logs is None


def test_a_score_that_overshoots_stays_near_the_largest_value():
    table = np.random.default_rng(0).lognormal(0, 3, (300, 3))
    units, cols = robust_units(dmc.Observations.from_table(table))[1], np.zeros(2, np.int32)
    top = table[:, 0].max()
    near, far = units.restore(units.standardize(top * np.array([1, 20]), cols), cols)
    assert near == pytest.approx(top)
    assert top < far < 1.2 * top


def test_many_zeros_do_not_make_a_column_span_decades():
    rng = np.random.default_rng(0)
    table = rng.lognormal(0, 3, (300, 3)) * (rng.random((300, 3)) < 0.7)
    assert robust_units(dmc.Observations.from_table(table))[1].logs is None
