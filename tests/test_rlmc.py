"""RLMC on hard tables: fallbacks, units, intervals, threads and real data."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from rlmc_support import everywhere, fit, gaps, long_form, rmse, staircase, tall
from rlmc_support import route as route

import discretemc as dmc
from discretemc.completers.rlmc import sources
from discretemc.datasets.planted import make_low_rank


@pytest.mark.parametrize("n_each", [3, 2000])
def test_filled_cells_open_minors_for_others(n_each):
    truth, table = staircase(n_each)
    cells = gaps(table)
    found = fit(table, 2).explain(*cells)
    assert_allclose(found.estimate, truth[cells], rtol=1e-6)
    assert (found["rank"] == 2).all()
    once = fit(table, 2, max_iter=1).explain(*cells)
    assert_array_equal(found.repeated, once["rank"] < 2)
    assert found.repeated.mean() > 0.5
    assert not once.repeated.any()
    assert_allclose(fit(table, 2).predict_new_rows(table[:1], [0], [8]), truth[0, 8], rtol=1e-6)


def test_other_rows_are_filled_to_reach_a_rare_column():
    truth, _, table = tall((40, 7), 2, 1.0)
    table[2:, 6] = table[0, 2:6] = table[1, :4] = table[2, 3] = np.nan
    assert_allclose(fit(table, 2).predict([2, 9], [6, 6]), truth[[2, 9], 6], rtol=1e-6)


def test_falls_back_and_says_so():
    table = tall(rank=3, noise=0.1)[2]
    table[:3] = np.nan
    table[0, :2], table[1, 0] = 0.7, 0.7
    model = fit(table, 3)
    found = model.explain([0, 1, 2, 999, 0], [5, 5, 5, 5, 999])
    assert found["rank"].tolist() == [2, 1, 0, 0, 0]
    assert_allclose(found.estimate[0], fit(table, 2).predict([0], [5]))
    assert_allclose(found.estimate[2:4], np.nanmean(table[:, 5]))
    assert np.isfinite(found.estimate).all()


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("form", [np.asarray, long_form])
@pytest.mark.parametrize(("rank", "factor"), [(2, -1e3), (None, 60), (None, 1e200), (3, 1e-200)])
def test_a_columns_unit_changes_only_its_estimates(form, rank, factor):
    table = tall((24, 6), seen=0.8, noise=0.2)[2]
    factors = np.where(np.arange(6) == 2, factor, 1)
    rows, cols = gaps(table)
    before, after = fit(form(table), rank), fit(form(table * factors), rank)
    assert_allclose(after.predict(rows, cols) / factors[cols], before.predict(rows, cols), 1e-9)
    ends = np.array(after.predict_interval(rows, cols)) / factors[cols]
    assert_allclose(np.sort(ends, axis=0), before.predict_interval(rows, cols), 1e-6)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("rank", [None, 2, 3, 9])
def test_constant_and_duplicate_columns(rank):
    truth, _, table = tall((24, 6), 1, 0.9)
    truth[:, 0], truth[:, 1], truth[:, 2] = 2.5, 0, truth[:, 3]
    table = np.where(np.isnan(table), np.nan, truth)
    table[:, 4:] = truth[:, 4:]
    rows, cols = gaps(table)
    estimates = fit(table, rank).predict(rows, cols)
    assert np.isfinite(estimates).all()
    assert_allclose(estimates[cols > 0], truth[rows, cols][cols > 0], atol=1e-7)


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 6), st.integers(1, 5)),
        elements=st.sampled_from([np.nan, 0, 1, -2.5, 1e-9, 1e9]),
    ).filter(lambda table: not np.isnan(table).all()),
    st.sampled_from([None, 1, 2, 7]),
    st.sampled_from([{}, {"max_sets": 1}, {"n_minors": 2}, {"center": True}]),
)
def test_any_small_table_gets_finite_answers(table, rank, params):
    model, cells = fit(table, rank, **params), everywhere(table)
    low, high = model.predict_interval(*cells)
    assert np.isfinite([low, high, model.predict_new_rows(table, *cells)]).all()
    assert (low <= high).all()
    model.partial_fit(dmc.Observations([9, 0], [0, 9], [1.0, 2.0]))
    assert np.isfinite(model.predict(*cells)).all()


@pytest.mark.parametrize(
    "params",
    [{"rank": 0}, {"rank": 33}, {"max_sets": 0}, {"n_minors": 1.5}, {"center": "no"}],
    ids=str,
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        dmc.RLMC(**params).fit(tall()[2])


@pytest.mark.parametrize("noise", [0.05, 0.5])
@pytest.mark.parametrize(
    ("shape", "rank", "seen"), [((2000, 20), 2, 0.33), ((2000, 20), 3, 0.4), ((200, 200), 2, 0.33)]
)
def test_intervals_cover_the_papers_tables(shape, rank, seen, noise):
    _, noisy, table = tall(shape, rank, seen, noise)
    cells = tuple(codes[::5] for codes in gaps(table))
    low, high = fit(table, rank).predict_interval(*cells)
    assert 0.87 < np.mean((low <= noisy[cells]) & (noisy[cells] <= high)) < 0.93


@pytest.mark.parametrize("params", [{}, {"max_sets": 6}, {"n_minors": 6}])
@pytest.mark.parametrize("shape", [(400, 12), (25, 600)])
def test_answers_depend_on_neither_threads_nor_company(shape, params):
    table = tall(shape, 3, 0.7, 0.1)[2]
    rows, cols = everywhere(table)
    some = np.random.default_rng(0).integers(len(rows), size=30)
    model = fit(table, 3, **params)
    together, as_new = model.predict(rows, cols), model.predict_new_rows(table, rows, cols)
    assert_array_equal(fit(table, 3, n_jobs=2, **params).predict(rows, cols), together)
    restored = pickle.loads(pickle.dumps(model))
    for cell in some:
        row, col = rows[cell], cols[cell]
        assert restored.predict([row], [col]) == together[cell]
        assert restored.predict_new_rows(table[[row]], [0], [col]) == as_new[cell]


def test_threads_change_no_bit_of_the_sums(monkeypatch):
    monkeypatch.setattr(sources, "_SETS_PER_SPAN", 100)
    table = tall((3000, 6), noise=0.1)[2]
    one, three = (fit(table, 2, n_jobs=n).predict(*gaps(table)) for n in (1, 3))
    assert_array_equal(one, three)


def test_ten_cells_of_a_huge_table():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(200_000, 2)), rng.normal(size=(100_000, 2))
    rows = np.arange(200_000).repeat(3)
    cols = np.column_stack([[0] * 200_000, [1] * 200_000, 2 + np.arange(200_000) % 99_998]).ravel()
    model = fit(dmc.Observations(rows, cols, np.sum(left[rows] * right[cols], axis=1)), 2)
    rows, cols = np.arange(10), 500 + np.arange(10)
    assert_allclose(model.predict(rows, cols), np.sum(left[rows] * right[cols], axis=1), rtol=1e-6)


def test_beats_the_column_means_on_a_wide_sparse_table():
    data = make_low_rank(300, 700, rank=2, density=0.15, random_state=0)
    model = fit(data.train)
    assert model.rank_ >= 2
    assert rmse(model.predict(data.test.rows, data.test.cols), data.test.values) < 0.2


def test_athletes(real_split):
    seconds, test = real_split("powerof10")
    model = fit(dmc.Observations(seconds.rows, seconds.cols, np.log(seconds.values)))
    truth = np.log(test.value)
    assert rmse(model.predict(test.row, test.col), truth) <= 0.0675
    low, high = model.predict_interval(test.row, test.col)
    assert 0.87 < np.mean((low <= truth) & (truth <= high)) < 0.93


@pytest.mark.parametrize(("rank", "printed"), [(1, 1.004), (2, 1.028), (3, 1.033)])
def test_movielens_is_as_good_as_printed(real_split, rank, printed):
    train, test = real_split("ml-100k")
    assert rmse(fit(train, rank).predict(test.row, test.col), test.value) <= printed


def test_folded_in_users_are_near_a_refit(real_split):
    train, test = real_split("ml-100k")
    frame, test = train.to_frame(), test[test.row % 5 == 0]
    old, new = (dmc.Observations.from_frame(part) for _, part in frame.groupby(frame.row % 5 == 0))
    refit, model = rmse(fit(train).predict(test.row, test.col), test.value), fit(old)
    assert rmse(model.predict_new_rows(new, test.row, test.col), test.value) < refit + 0.02
    assert rmse(model.partial_fit(new).predict(test.row, test.col), test.value) < refit + 0.02
