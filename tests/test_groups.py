"""Clusters and panels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from benchmarks.groups import DESIGNS, hidden, intraclass_correlation, main
from discretemc.filling.mixed_model import Covariance, Panel

CASES = Path(__file__).parent / "cases"
QUICK = {"random_state": 0, "n_jobs": 1}


def rmse(filled, whole, table, column):
    return ((filled[column] - whole[column])[table[column].isna()] ** 2).mean() ** 0.5


def walks(n_groups=30, size=12, seed=0):
    """Random walks seen on uneven days, about levels that are far apart."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, 20, (n_groups, size))
    y = rng.normal(0, 30, (n_groups, 1)) + rng.normal(0, np.sqrt(steps)).cumsum(axis=1)
    unit = np.arange(n_groups).repeat(size)
    whole = pd.DataFrame({"unit": unit, "t": steps.cumsum(axis=1).ravel(), "y": y.ravel()})
    return whole, hidden(whole, "y", 0.2, rng)


def test_the_covariance_agrees_with_its_dense_matrix():
    rng = np.random.default_rng(0)
    groups, times = np.array([0, 0, 0, 1, 2, 2]), np.array([-1, 0.2, 0.3, 0, -0.5, 2])
    parameters = rng.normal(0, 0.5, 5)
    level, slope, _, size, memory = np.exp(parameters)
    loadings = np.column_stack([level + parameters[2] * slope * times, slope * times])
    drift = size**2 * np.exp(-np.abs(times - times[:, None]) / memory)
    effects = (loadings @ loadings.T + drift) * (groups == groups[:, None])
    dense, values = effects + np.eye(6), rng.normal(size=(6, 2))
    covariance = Covariance(Panel(6, groups, times), parameters)
    assert covariance.products(values) == pytest.approx(values.T @ np.linalg.solve(dense, values))
    assert covariance.solve(values[:, 0]) == pytest.approx(np.linalg.solve(dense, values[:, 0]))
    assert covariance.log_determinant() == pytest.approx(np.linalg.slogdet(dense)[1])
    assert covariance.times_effects(values[:, 0]) == pytest.approx(effects @ values[:, 0])
    draws = np.array([covariance.draw_effects(rng) for _ in range(3000)])
    assert np.cov(draws.T) == pytest.approx(effects, abs=0.1 * effects.max())


@pytest.mark.parametrize("declared", [{}, {"groups": "country", "time": "year"}])
def test_a_country_keeps_its_level_and_its_coast(declared):
    whole = pd.read_csv(CASES / "country-year.csv")
    table = hidden(whole, "trade", 0.15, np.random.default_rng(0))
    filled = dmc.complete(table, **declared, **QUICK)
    assert rmse(filled, whole, table, "trade") < 2
    assert (filled.groupby("country")["coastal"].nunique() == 1).all()


def test_the_schema_says_what_it_found_and_can_be_told_not_to_look():
    table = pd.read_csv(CASES / "country-year.csv")
    schema = dmc.Schema.infer(table)
    assert "groups=False" in schema["country"].reason
    assert schema["year"].reason.endswith("the time")
    assert schema["coastal"].reason.endswith("constant within groups")
    assert dmc.Schema.infer(table, groups=False).grouping is None
    assert dmc.Schema.infer(table, time=False).grouping.time is None


def test_categories_beside_a_year_are_no_groups():
    rng = np.random.default_rng(0)
    columns = {"job": rng.choice(list("abcdefgh"), 200), "year": rng.integers(1990, 2020, 200)}
    table = pd.DataFrame({**columns, "age": rng.integers(18, 80, 200)})
    assert dmc.Schema.infer(table).grouping is None


@pytest.mark.parametrize("name", ["index", "school", "country", "year"])
def test_a_column_named_as_groups_or_times_has_its_own_gaps_filled(name):
    rng = np.random.default_rng(0)
    rank = np.tile(np.arange(1.0, 51), 4)
    whole = pd.DataFrame({"size": rank + rng.normal(size=200), name: rank})
    table = hidden(whole, name, 0.3, rng)
    filled = dmc.complete(table, **QUICK)
    assert filled.notna().all(axis=None)
    assert rmse(filled, whole, table, name) < 2


def test_numbers_that_are_guessed_to_be_groups_still_count_as_a_quantity():
    rng = np.random.default_rng(0)
    years = rng.integers(1, 60, 120)
    whole = pd.DataFrame({"wage": years + rng.normal(size=120), "school": years})
    table = hidden(whole, "wage", 0.3, rng)
    assert dmc.Schema.infer(table).grouping.group == 1
    assert rmse(dmc.complete(table, **QUICK), whole, table, "wage") < 1.5


def test_a_faint_group_effect_does_not_cost_a_bend_that_the_method_found():
    rng = np.random.default_rng(0)
    site, x = np.arange(30).repeat(20), rng.uniform(-3, 3, 600)
    score = (x**2 + rng.normal(0, 0.3, 30)[site] + site % 2).round().clip(0, 8)
    whole = pd.DataFrame({"site": [f"s{k}" for k in site], "x": x, "score": score})
    table = hidden(whole, "score", 0.2, rng)
    guessed, without = (
        rmse(dmc.complete(table, groups=groups, **QUICK), whole, table, "score")
        for groups in (None, False)
    )
    assert guessed < 1.5 * without


@pytest.mark.parametrize("method", ["ordinal", "svd"])
def test_a_row_learns_from_its_neighbours_in_time(method):
    whole, table = walks()
    lines = table.groupby("unit")[["t", "y"]].apply(
        lambda own: own.assign(y=np.interp(own["t"], *own.dropna().to_numpy().T))
    )
    filled = dmc.complete(table, method, groups="unit", time="t", **QUICK)
    assert rmse(filled, whole, table, "y") < 1.1 * rmse(lines.droplevel(0), whole, table, "y")


@pytest.mark.parametrize("form", ["dates", "text", "polars", "pyarrow"])
def test_times_may_be_dates_and_rows_in_any_order(form):
    whole, table = walks()
    table["t"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["t"], unit="D")
    table["x"] = np.arange(len(table)) % 7
    given = table.sample(frac=1, random_state=0)
    order = given.index
    if form == "text":
        given["t"] = given["t"].astype(str)
    elif form == "polars":
        given = pytest.importorskip("polars").from_pandas(given)
    elif form == "pyarrow":
        given = pytest.importorskip("pyarrow").Table.from_pandas(given, preserve_index=False)
    filled = dmc.complete(given, groups="unit", time="t", **QUICK)
    assert type(filled) is type(given)
    assert rmse(pd.DataFrame({"y": np.asarray(filled["y"])}, order), whole, table, "y") < 3.5


def test_draws_keep_the_levels_of_groups_and_one_value_of_a_constant():
    table = DESIGNS["random intercepts"].draw(np.random.default_rng(0))
    draws = dmc.complete_multiple(table, 8, **QUICK)
    for column in ("y", "passed"):
        seen = table.dropna(subset=column)
        drawn = np.mean([intraclass_correlation(t[column], t["school"]) for t in draws])
        assert drawn == pytest.approx(
            intraclass_correlation(seen[column], seen["school"]), abs=0.06
        )
    assert all((t.groupby("school")["funding"].nunique() == 1).all() for t in draws)
    lacking = table["funding"].isna().idxmax()
    assert len({t["funding"][lacking] for t in draws}) == len(draws)


def test_draws_carry_the_uncertainty_of_the_level_of_a_group_with_no_value():
    rng = np.random.default_rng(0)
    school = np.arange(40).repeat(25)
    y = np.where(school < 4, np.nan, rng.normal(size=40)[school] + rng.normal(size=1000))
    table = pd.DataFrame({"school": school, "x": rng.normal(size=1000), "y": y})
    means = [t.groupby("school")["y"].mean() for t in dmc.complete_multiple(table, 20, **QUICK)]
    assert np.std(np.array(means)[:, :4], axis=0).mean() == pytest.approx(means[0][4:].std(), 0.3)


def test_a_person_mostly_keeps_their_category():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(8)
    job = np.where(rng.random(480) < 0.9, person % 4, rng.integers(0, 4, 480))
    whole = pd.DataFrame({"id": person, "job": np.array(list("abcd"))[job], "x": rng.random(480)})
    table = hidden(whole, "job", 0.2, rng)
    is_gap = table["job"].isna()
    assert (dmc.complete(table, **QUICK)["job"] == whole["job"])[is_gap].mean() > 0.85
    assert (dmc.complete_multiple(table, 1, **QUICK)[0]["job"] == whole["job"])[is_gap].mean() > 0.7


def test_an_imputer_uses_groups_only_when_told(tmp_path):
    whole, table = walks()
    imputer = dmc.Imputer(groups="unit", time="t", **QUICK).fit(table[:180])
    dmc.save(imputer, tmp_path / "imputer")
    filled = pd.DataFrame(dmc.load(tmp_path / "imputer").transform(table), columns=table.columns)
    assert rmse(filled, whole, table, "y") < 3.5
    assert not np.isnan(imputer.transform(table[table["y"].isna()][:1])).any()
    assert dmc.Imputer(**QUICK).fit(table.rename(columns={"unit": "id"})).schema_.grouping is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "school"}, "groups names 'school', which is not a column"),
        ({"groups": ["unit", "t"]}, "one column"),
        ({"groups": "unit", "time": "unit"}, "both"),
        ({"groups": "unit", "time": "y"}, "column 'y'.* is no time"),
    ],
)
def test_bad_declarations_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dmc.complete(walks()[1], **options)


def test_the_benchmark_runs(capsys):
    main(["--only", "planted", "--repeats", "1"])
    assert capsys.readouterr().out.count("| panel with dropout |") == 3
