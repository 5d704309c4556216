"""What complete_multiple gives back: gaps, diagnostics, the long form, shifts and plots."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import discretemc as dmc
from discretemc.core.convergence import Chains


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(600)
    item = np.digitize(x + rng.standard_normal(600), [-3, -1, 1, 3]) + 1
    table = pd.DataFrame({"x": x, "y": x + rng.standard_normal(600), "item": item})
    table["count"] = rng.poisson(40 + 5 * x)
    table.loc[:199, "y"] = np.nan
    table.loc[100:399, "item"] = 99
    table["count"] = table["count"].astype("Int64").mask(table.index >= 400)
    return table


def impute(table, n_draws=4, **options):
    return dmc.complete_multiple(table, n_draws, missing={"item": [99]}, random_state=0, **options)


@pytest.fixture(scope="module")
def draws(table):
    return impute(table)


def test_the_result_is_a_list_that_knows_its_gaps_and_survives_pickling(table, draws):
    copy = pickle.loads(pickle.dumps(draws))
    assert isinstance(copy, list)
    assert copy[3].equals(draws[3])
    assert copy.gaps.equals((table.isna() | (table == 99).fillna(False)).astype(bool))


def test_diagnose_gives_each_columns_gaps_and_means(table, draws):
    report = draws.diagnose()
    assert report["n_gaps"].tolist() == [0, 200, 300, 200]
    assert report.loc["item", "share"] == 0.5
    assert report.loc["item", "observed_mean"] == table["item"][table["item"] < 99].mean()
    expected = np.mean([filled["y"][:200] for filled in draws])
    assert report.loc["y", "imputed_mean"] == pytest.approx(expected)


class Stuck(dmc.DoubleMean):
    """Its chains stay apart in the second column alone."""

    def sample(self, rows, cols, n_draws=1, random_state=None):
        return np.tile(self.predict(rows, cols), (n_draws, 1))

    def sample_chains(self, rows, cols, n_draws, random_state=None):
        traces = np.random.default_rng(0).standard_normal((n_draws, 50, 4))
        traces[:, :, 1] += 3 * np.arange(n_draws)[:, None]
        return Chains(self.sample(rows, cols, n_draws), traces)


def test_diagnose_and_the_traces_show_which_column_does_not_mix(table):
    stuck = impute(table, method=Stuck())
    rhat = stuck.diagnose()["rhat"]
    assert rhat["y"] > 2
    assert rhat[["item", "count"]].max() < 1.1
    assert np.isnan(rhat["x"])
    (ax,) = dmc.plotting.plot_traces(stuck, ["y"]).axes
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], stuck.traces["y"])


def test_an_exact_draw_has_no_rhat_and_its_chains_are_dots(table):
    exact = dmc.complete_multiple(table[["x", "y"]], 4, random_state=0)
    assert exact.diagnose()["rhat"].isna().all()
    (ax,) = dmc.plotting.plot_traces(exact).axes
    assert [(len(line.get_ydata()), line.get_marker()) for line in ax.lines] == [(1, "o")] * 4


def test_columns_of_one_name_are_diagnosed_apart(table):
    twins = table.set_axis(["x", "y", "item", "y"], axis=1)
    assert (impute(twins, method=Stuck()).diagnose()["rhat"] > 2).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_the_long_form_starts_with_the_gaps(table, convert):
    draws = impute(convert(table), 2)
    long = draws.to_long()
    assert long.columns.tolist() == [".imp", ".id", *table]
    assert long[".imp"].tolist() == [0] * 600 + [1] * 600 + [2] * 600
    assert long[".id"].tolist() == list(range(1, 601)) * 3
    assert long[:600].isna().sum().tolist() == [0, 0, 0, 200, 300, 200]
    assert long["y"][1200:].tolist() == list(draws[1]["y"])
    assert draws.to_long(include_original=False)[".imp"].min() == 1


def test_a_shift_moves_only_imputed_values_by_that_much_on_average(table, draws):
    shift = {"y": -2.5, "item": 0.3, "count": 1.5}
    moved = impute(table, shift=shift)
    change = sum(
        new.astype(float) - old.astype(float) for new, old in zip(moved, draws, strict=True)
    )
    assert not change.mask(draws.gaps, 0).any(axis=None)
    for name, amount in shift.items():
        assert change[name][draws.gaps[name]].mean() / 4 == pytest.approx(amount, abs=0.05)
    assert set(moved[0]["item"]) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("shift", "message"),
    [(1.0, "dict by column"), ({"z": 1}, "'z'"), ({"y": "up"}, "shift of 'y'")],
)
def test_a_bad_shift_is_named(table, shift, message):
    with pytest.raises((TypeError, ValueError), match=message):
        impute(table, shift=shift)


def test_the_plots_count_the_patterns_and_draw_each_table(draws):
    (ax,) = dmc.plotting.plot_gaps(draws).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["200", "200", "100", "100"]
    panels = dmc.plotting.plot_imputed(draws).axes
    assert [ax.get_title() for ax in panels] == ["item", "y", "count"]
    shares = draws[0]["item"][100:400].value_counts(normalize=True)
    np.testing.assert_allclose(
        panels[0].lines[0].get_ydata(), shares.reindex(range(1, 6)).fillna(0)
    )
