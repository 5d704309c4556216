"""Which columns share a scale, whether the data come wide, long or bit by bit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc import Observations

CASES = Path(__file__).parent / "cases"


def long(table, **options):
    entries = table.stack().dropna()
    rows, cols = (entries.index.get_level_values(k) for k in (0, 1))
    return Observations(rows, cols, entries.to_numpy(float), **options)


def row_by_row(table):
    seen = long(table[:1])
    for row in range(1, len(table)):
        if table.iloc[row].notna().any():
            seen = seen.extend(long(table[row : row + 1]))
    return seen


def column_by_column(table):
    seen = long(table.iloc[:, :1])
    for name in table.columns[1:]:
        seen = seen.extend(long(table[[name]]))
    return seen


FORMS = [Observations.from_table, long, row_by_row, column_by_column]


def scale_of(seen):
    return dict(zip(seen.col_labels, seen.scales.of_column.tolist(), strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_salaries_and_children_share_nothing(form):
    seen = form(pd.read_csv(CASES / "unrelated-ranges.csv"))
    assert len(set(scale_of(seen).values())) == 3
    assert seen.levels_of("children").tolist() == [0, 1, 2]


@pytest.mark.parametrize("method", ["ordinal", "odmc", "rlmc", "softimpute"])
def test_no_method_fills_a_column_from_another_range(method):
    filled = dmc.complete(pd.read_csv(CASES / "unrelated-ranges.csv"), method, random_state=0)
    assert filled["children"].between(0, 2).all()
    assert filled["salary"].between(10_000, 150_000).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_seen", [3, 10, 25])
def test_a_thin_clinical_table(form, n_seen):
    rng = np.random.default_rng(n_seen)
    ranges = {"smokes": (0, 2), "bmi": (15, 52), "platelets": (150, 450), "cost": (5000, 90_000)}
    table = pd.DataFrame({name: rng.integers(*ends, 60) for name, ends in ranges.items()})
    table = table.where(rng.random(table.shape).argsort(axis=0) < n_seen).dropna(how="all")
    seen = form(table)
    assert len(set(scale_of(seen).values())) == 4
    assert set(seen.levels_of("smokes")) <= {0, 1}


@pytest.mark.parametrize("form", [Observations.from_table, long])
def test_a_thin_age_with_one_low_value_leaves_many_items(form):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 7, (400, 40))).add_prefix("q")
    table["age"] = np.append(3, rng.integers(8, 80, 399))
    seen = form(table.where((rng.random(table.shape) < 0.3) | (table.index == 0)[:, None]))
    assert seen.levels_of("q0").tolist() == [1, 2, 3, 4, 5, 6]
    assert len(seen.scales) == 2


def test_long_variables_declared_continuous_have_their_own_units():
    seen = long(pd.read_csv(CASES / "unrelated-ranges.csv"), levels="continuous")
    assert len(seen.scales) == 3
    assert seen.levels is None


@pytest.mark.parametrize("form", [Observations.from_table, long, column_by_column])
def test_a_film_with_one_rating_shares_the_stars(form):
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (40, 8)))
    table.loc[1:, 7] = np.nan
    assert form(table).levels_of(7).tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("n_artists", [40, 400])
def test_play_counts_share_a_scale(n_artists):
    rng = np.random.default_rng(0)
    logs = 4 + rng.normal(size=(300, 1)) + 0.7 * rng.normal(size=n_artists)
    plays = pd.DataFrame(np.ceil(np.exp(logs + rng.normal(size=logs.shape))))
    plays = plays.where(rng.random(plays.shape) < 0.7 / np.arange(1, n_artists + 1) ** 0.8)
    assert len(long(plays).scales) == 1
    assert len(long(plays[:200]).extend(long(plays[200:])).scales) == 1


def test_partial_fit_gives_a_new_variable_its_own_scale():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(20, 70, 50), "pay": rng.integers(3e4, 9e4, 50)})
    model = dmc.BayesianOrdinal(random_state=0).fit(long(table[["age"]]))
    model.partial_fit(long(table[["pay"]][:10]))
    assert (model.predict(table.index[10:], "pay") > 20_000).all()
    assert model.observations_.levels_of("age").max() < 70


def test_a_column_of_signs_keeps_its_three_levels():
    table = pd.DataFrame({"sign": [-1, 0, 1] * 5, "change": [-2, -1, 0, 1, 2] * 3})
    assert Observations.from_table(table).levels_of("sign").tolist() == [-1, 0, 1]


def test_a_well_filled_column_that_stops_one_short_has_a_scale_of_its_own():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 7, (500, 4)), columns=list("abcd"))
    table["education"] = rng.choice([1, 2, 3, 4, 5], 500, p=[0.1, 0.1, 0.5, 0.15, 0.15])
    assert dmc.Schema.infer(table)["education"].levels == (1, 2, 3, 4, 5)
