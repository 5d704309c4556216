"""BayesianMixture against planted truths and the hard cases."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import discretemc as dmc
from benchmarks.designs import dropout
from discretemc import checkpoint
from discretemc.completers.mixture import fitting
from discretemc.data.connectivity import UnconnectedColumnsWarning

CASES = Path(__file__).parent / "cases"


def mixture(**params):
    return dmc.BayesianMixture(**{"random_state": 0, "n_jobs": 1, "progress": False} | params)


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2))


def filled(cells, **params):
    gaps, result = np.nonzero(np.isnan(cells)), cells.copy()
    result[gaps] = mixture(**params).fit(cells).predict_continuous(*gaps)
    return result


def hidden(full, share=0.2):
    return np.where(np.random.default_rng(9).random(full.shape) < share, np.nan, full)


def bent(n=1500):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, n))
    return np.column_stack([x, z, x**2 + x * z + 0.3 * rng.normal(size=n)])


def test_it_sees_a_bend_and_an_interaction_and_its_intervals_cover():
    full = bent()
    cells, rows = full.copy(), np.arange(500)
    cells[rows, 2] = np.nan
    model = mixture().fit(cells)
    errors = np.abs(model.predict_continuous(rows, 2) - full[rows, 2])
    assert errors.mean() < 0.36  # the noise alone gives 0.24, and a line 1.2
    low, high = model.predict_interval(rows, 2, 0.8)
    assert 0.76 < np.mean((low <= full[rows, 2]) & (full[rows, 2] <= high)) < 0.92


@pytest.mark.parametrize(("n_visits", "n_rows"), [(4, 4000), (20, 1000)])
def test_dropout_does_not_bias_the_later_visits(n_visits, n_rows):
    cells = dropout(n_visits, n_rows).draw(np.random.default_rng(0)).to_numpy()
    assert abs(filled(cells)[:, n_visits // 2 :].mean()) < 0.06


def test_an_outcome_hidden_by_a_predictor_is_not_biased_when_rows_are_sampled():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 25_000))
    y = np.where(rng.random(len(x)) < expit(-0.5 + 1.2 * x), np.nan, 0.5 * x + noise)
    found = filled(np.column_stack([x, y]))
    assert np.polyfit(*found.T, 1) == pytest.approx([0.5, 0], abs=0.03)


def test_a_straight_relation_extrapolates():
    celsius = np.append(np.random.default_rng(0).uniform(0, 30, 200), [45, -10])
    cells = np.column_stack([celsius, 32 + 1.8 * celsius])
    cells[-2:, 1] = np.nan
    assert filled(cells)[-2:, 1] == pytest.approx([113, 14], abs=1)
    table = dmc.complete(pd.read_csv(CASES / "hours-and-pay.csv"), mixture())
    assert (table.loc[3, "hours"], table.loc[1, "pay"]) == (4, 30)


def test_an_exact_sum_is_honoured():
    rng = np.random.default_rng(0)
    items = rng.integers(1, 6, (400, 4)).astype(float)
    full = np.column_stack([items, items.sum(axis=1)])
    cells = hidden(full, 0.15)
    is_settled = np.isnan(cells).sum(axis=1) == 1
    assert np.abs(filled(cells) - full)[is_settled].max() < 0.25


def test_a_stray_value_moves_nothing():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 300)
    cells = hidden(np.column_stack([age, age + rng.normal(0, 10, 300), rng.normal(size=300)]))
    stray, row = cells.copy(), np.nanargmax(cells[:, 0])
    stray[row, 0] = 999
    assert np.abs(np.delete(filled(stray) - filled(cells), row, axis=0)).mean() < 0.1


def test_intensities_are_filled_within_twofold():
    table = pd.read_csv(CASES / "intensities.csv")
    ratios = dmc.complete(table, mixture()).div(table.mean(axis=1), axis=0).to_numpy()
    assert np.abs(np.log2(ratios[table.isna()])).max() < 1


def test_no_relation_is_invented_between_columns_never_seen_together():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(1000, 2)).repeat(3, axis=1) + 0.6 * rng.normal(size=(1000, 6))
    cells[:500, :3] = cells[500:, 3:] = np.nan
    with pytest.warns(UnconnectedColumnsWarning):
        found = filled(cells)
    assert np.ptp(found[:500, :3], axis=0).max() == 0
    assert found[0, :3] == pytest.approx(np.nanmean(cells[:, :3], axis=0), abs=0.06)


def grouped(n, n_groups, noise=1.0):
    rng = np.random.default_rng(0)
    group, effects = rng.integers(n_groups, size=n), rng.normal(0, 1.5, n_groups)
    x = rng.normal(size=n)
    mean = effects[group] + 0.5 * x
    y = mean + noise * rng.normal(size=n)
    return pd.DataFrame({"group": pd.Categorical([f"g{k}" for k in group]), "x": x, "y": y}), mean


@pytest.mark.parametrize(("n", "n_groups", "most"), [(600, 4, 0.25), (3000, 150, 1.0)])
def test_a_category_shifts_the_numbers(n, n_groups, most):
    """Without the category the error is 1.5."""
    table, mean = grouped(n, n_groups)
    rows = np.arange(n // 3)
    table.loc[rows, "y"] = np.nan
    assert rmse(mixture().fit(table).predict_continuous(rows, "y"), mean[rows]) < most


def test_categories_are_filled_with_honest_probabilities():
    table, _ = grouped(1500, 4, noise=0.2)
    rows, truth = np.arange(400), table["group"].to_numpy(object)[:400]
    table.loc[rows, "group"] = np.nan
    model = mixture().fit(table)
    names = model.observations_.levels_of("group")
    chances = model.predict_proba(rows, "group", levels=names)
    assert (model.predict(rows, "group") == names[chances.argmax(axis=1)]).all()
    right = np.mean(model.predict(rows, "group") == truth)
    assert right > 0.7
    assert chances.max(axis=1).mean() == pytest.approx(right, abs=0.08)


def test_thousands_of_categories_and_one_never_seen():
    table, _ = grouped(6000, 5000)
    table.loc[:99, "group"] = np.nan
    model = mixture(n_components=8).fit(
        dmc.Observations.from_table(table, levels={"group": "nominal"})
    )
    assert model.predict_proba([0, 1], "group").sum(axis=1) == pytest.approx(1)
    assert sum(member.mixtures.blocks.nbytes for member in model.posterior_.members) < 2e6
    new = pd.DataFrame({"group": ["unheard of", None], "x": 2.0, "y": np.nan})
    train = grouped(300, 4)[0]
    found = dmc.Imputer(mixture()).fit(train).transform(new.astype({"group": "category"}))
    assert np.asarray(found)[0, -1] == pytest.approx(np.asarray(found)[1, -1], abs=1e-6)


def test_a_rare_middle_level_is_not_likely():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"code": rng.choice(5, 800, p=[0.47, 0.02, 0.02, 0.02, 0.47]) + 1.0})
    table["x"], table.loc[:99, "code"] = rng.normal(size=800), np.nan
    chances = mixture().fit(table).predict_proba(range(100), "code", levels=range(1, 6))
    assert chances.mean(axis=0)[1:4].max() < 0.1


def test_row_features_serve_old_and_new_rows():
    full = bent(600)
    table, features = pd.DataFrame(full[:, 1:]), pd.DataFrame({"x": full[:, 0]})
    model = mixture().fit(table[:500], row_features=features[:500])
    rows = np.arange(500, 600)
    found = model.predict_new_rows(table.loc[rows, [0]], rows, 1, row_features=features[500:])
    assert rmse(found, full[rows, 2]) < 0.4 * full[rows, 2].std()


def test_threads_and_a_resumed_fit_give_the_same_bits(tmp_path, monkeypatch):
    cells = hidden(bent(700))
    expected = filled(cells)
    assert np.array_equal(filled(cells, n_jobs=2), expected)
    run, calls = fitting._Trainer.train, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(fitting._Trainer, "train", interrupted)
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        filled(cells, checkpoint=tmp_path / "fit")
    assert (tmp_path / "fit").exists()
    assert np.array_equal(filled(cells, checkpoint=tmp_path / "fit"), expected)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 200 columns, and these data have 201"):
        mixture().fit(np.random.default_rng(0).normal(size=(5, 201)))
