import pickle
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import discretemc as dmc
from discretemc import _kernels
from discretemc.completers.rlmc import lines, sources
from discretemc.core.shards import Shard
from discretemc.datasets.planted import make_low_rank


def tall(shape=(300, 8), rank=2, seen=0.6, noise=0.0, seed=0):
    """The paper's tables: the truth, its noisy copy, and that with gaps."""
    rng = np.random.default_rng(seed)
    truth = rng.random((shape[0], rank)) @ rng.random((rank, shape[1]))
    noisy = truth * (1 + noise * rng.uniform(-1, 1, shape))
    return truth, noisy, np.where(rng.random(shape) < seen, noisy, np.nan)


def gaps(table):
    return np.nonzero(np.isnan(table))


def everywhere(table):
    return tuple(np.indices(table.shape).reshape(2, -1))


def long_form(table, **options):
    rows, cols = np.nonzero(~np.isnan(table))
    return dmc.Observations(rows, cols, table[rows, cols], **options)


def fit(table, rank=None, **params):
    return dmc.RLMC(rank, **{"random_state": 0, "n_jobs": 1} | params).fit(table)


def rmse(estimates, truth):
    return np.sqrt(np.mean(np.square(estimates - np.asarray(truth))))


@pytest.fixture
def kernels(build, monkeypatch):
    for module in (lines, sources):
        monkeypatch.setattr(module, "set_sums", _kernels.load("set_sums", build))
    monkeypatch.setattr(sources, "minors", _kernels.load("minors", build))


@pytest.fixture(params=["stored", "local", "on its side"])
def route(request, monkeypatch):
    """Each way in which the sums are found."""
    if request.param != "stored":
        monkeypatch.setattr(sources, "MOST_STORED_SETS", 0)
        monkeypatch.setattr(sources, "DEFAULT_SETS", 800)
        monkeypatch.setattr(sources.LocalSearch, "_is_wide", request.param == "on its side")


def every_minor(table, row, col, rank, needed=None):
    """p and q of each minor through a cell, one determinant at a time."""
    seen = ~np.isnan(table)
    seen[row, col] = False
    minors = []
    for cols in combinations(np.flatnonzero(seen[row]), rank):
        if needed is not None and needed not in cols:
            continue
        others = np.flatnonzero(seen[:, [*cols, col]].all(axis=1))
        for rows in combinations(others, rank):
            block = table[np.ix_([*rows, row], [*cols, col])]
            block[-1, -1] = 0
            minors.append((-np.linalg.det(block), np.linalg.det(block[:-1, :-1])))
    return np.reshape(minors, (-1, 2)).T


@pytest.mark.usefixtures("kernels", "route")
@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_equals_enumeration_of_the_minors(rank):
    _, noisy, table = tall((13, 7), rank, 0.8, 0.3, seed=rank)
    table[-rank - 1 :] = noisy[-rank - 1 :]
    size = np.sqrt(np.nanmean(table**2, axis=0))
    rows, cols = (np.append(codes, [0, 3, 5]) for codes in gaps(table))
    model = fit(table, rank, max_iter=1)
    found = model.explain(rows, cols).assign(predicted=model.predict(rows, cols))
    n_checked = 0
    for row, col, cell in zip(rows, cols, found.itertuples(), strict=True):
        p, q = every_minor(table / size, row, col, rank)
        assert (cell.rank == rank) == bool(len(p))
        if len(p) > 1:
            theta = p @ q / (q @ q)
            assert_allclose([cell.estimate, cell.predicted], theta * size[col], rtol=1e-9)
            assert cell.n_minors == len(p)
            variance = np.sum((p - theta * q) ** 2) / (len(p) - 1) / (q @ q)
            assert_allclose(cell.variance, variance * size[col] ** 2, rtol=1e-6)
            n_checked += 1
    assert n_checked >= 4


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("rank", [1, 3])
def test_many_rows_agree_between_routes(rank, center, monkeypatch):
    table = tall((700, 6), 2, 0.8, 0.2)[2]
    stored = fit(table, rank, center=center).explain(*everywhere(table))
    monkeypatch.setattr(sources, "MOST_STORED_SETS", 0)
    local = fit(table, rank, center=center).explain(*everywhere(table))
    pd.testing.assert_frame_equal(local, stored, rtol=1e-8)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_centring_uses_the_minors_with_a_column_of_ones(rank):
    table = tall((10, 6), rank, 1.0, 0.3)[2]
    table[0, 0] = table[1, 1] = np.nan
    mean, spread = np.nanmean(table, axis=0), fit(table).state_.columns.spread[:-1]
    bordered = np.column_stack([(table - mean) / spread, np.ones(10)])
    for row in (0, 5):
        p, q = every_minor(bordered, row, 0, rank + 1, needed=6)
        estimate = fit(table, rank, center=True).predict([row], [0])
        assert_allclose(estimate, mean[0] + spread[0] * (p @ q) / (q @ q), rtol=1e-9)


@pytest.mark.parametrize("params", [{}, {"max_sets": 3}, {"n_minors": 3}])
def test_centring_recovers_column_offsets(params):
    truth, _, table = (part + np.arange(10) for part in tall((200, 10), 2, 0.8))
    estimates = fit(table, 2, center=True, **params).predict(*gaps(table))
    assert_allclose(estimates, truth[gaps(table)], rtol=1e-6)


@pytest.mark.parametrize("params", [{}, {"max_sets": 5}, {"n_minors": 5}])
@pytest.mark.parametrize(("shape", "seen"), [((200, 12), 0.6), ((20, 400), 0.6), ((90, 90), 0.4)])
@pytest.mark.parametrize("rank", [1, 3])
def test_exact_without_noise(rank, shape, seen, params):
    truth, _, table = tall(shape, rank, seen)
    rows, cols = gaps(table)
    can = dmc.completable(table, rows, cols, rank=rank)
    estimates = fit(table, rank, **params).predict(rows[can], cols[can])
    assert_allclose(estimates, truth[rows[can], cols[can]], rtol=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_finds_the_rank(rank):
    truth, _, table = tall((400, 12), rank, 0.85)
    model = fit(table)
    assert (model.rank_, model.center_) == (rank, False)
    assert_allclose(model.predict(*gaps(table)), truth[gaps(table)], rtol=1e-6)


def test_whole_numbers_do_not_bound_a_small_table():
    table = np.outer([1.0, 2, 3], [1, 2, 3])
    table[2, 2] = np.nan
    assert_allclose(fit(table, 1).predict([2], [2]), 9)
    assert_allclose(fit(table).predict([2], [2]), 9)
    declared = dmc.Observations.from_table(table, levels=range(7))
    assert fit(declared, 1).predict([2], [2]) == 6


def test_sampling_approaches_the_full_sum():
    table = tall((150, 14), 2, 0.7, 0.2)[2]
    cells = gaps(table)
    exact = fit(table, 2).predict(*cells)
    for name, budgets in {"max_sets": (2, 10, 30), "n_minors": (10, 100, 1000)}.items():
        errors = [rmse(fit(table, 2, **{name: n}).predict(*cells), exact) for n in budgets]
        assert errors[0] > 2 * errors[1] > 4 * errors[2] > 0
    assert_allclose(fit(table, 2, max_sets=10**12).predict(*cells), exact)
    assert fit(table, 2, n_minors=7).explain(*cells).n_minors.max() == 7


@pytest.mark.usefixtures("route")
def test_the_papers_form_draws_true_minors_of_other_rows():
    table = tall((7, 4), 2, 1.0, 0.5)[2]
    size = np.sqrt(np.mean(table**2, axis=0))
    p, q = every_minor(table / size, 2, 1, 2)
    drawn = [fit(table, 2, n_minors=1, random_state=s).predict([2], [1])[0] for s in range(60)]
    distances = np.abs(np.subtract.outer(drawn, size[1] * p / q))
    assert distances.min(axis=1).max() < 1e-7
    assert len(set(distances.argmin(axis=1))) > len(p) / 2


def test_bias_matches_the_average_error():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(200, 2)) @ np.array([[1, 0, 0.6, 0.8, -0.6], [0, 1, 0.8, -0.6, 0.8]])
    truth[0] = 2 * truth[1:].std() * np.array([1, 1, 1.4, 0.2, 0.2])
    found = []
    for _ in range(100):
        table = truth + 0.2 * rng.normal(size=truth.shape)
        table[0] = truth[0]
        table[0, 2] = np.nan
        found.append(fit(table, 2).explain([0], [2]))
    found = pd.concat(found)
    error = found.estimate.mean() - truth[0, 2]
    assert error < -0.03
    assert_allclose(found.bias.mean(), error, rtol=0.2)


def staircase(n_each, n_cols=9):
    """Rank 2, and each row has three columns in a run: far cells need filled ones."""
    truth = tall((n_each * (n_cols - 2), n_cols))[0]
    first = np.arange(len(truth))[:, None] // n_each
    return truth, np.where(abs(np.arange(n_cols) - first - 1) <= 1, truth, np.nan)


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


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("part", [np.s_[-1], np.s_[:, -1], np.s_[::3, 2], np.s_[2:]], ids=str)
@pytest.mark.parametrize("center", [False, True])
def test_partial_fit_equals_a_refit(part, center):
    table = tall((24, 6), 2, 0.8, 0.2)[2]
    first, cells = table.copy(), everywhere(table)
    first[part] = np.nan
    model = fit(long_form(first), 3, center=center)
    model.predict_interval(*cells)
    model.partial_fit(long_form(np.where(np.isnan(first), table, np.nan)))
    refit = fit(model.observations_, 3, center=center)
    pd.testing.assert_frame_equal(model.explain(*cells), refit.explain(*cells), rtol=1e-6)
    assert_allclose(model.predict_interval(*cells), refit.predict_interval(*cells), rtol=1e-6)


def test_a_corrected_value_leaves_no_trace():
    table = tall(noise=0.1, seen=0.9)[2]
    wrong = table.copy()
    wrong[0, 0], table[0, 0] = 1e12, 0.5
    model = fit(wrong, 2).partial_fit(dmc.Observations([0], [0], [0.5]), duplicates="last")
    assert_allclose(model.predict(*gaps(table)), fit(table, 2).predict(*gaps(table)), rtol=1e-9)


@pytest.mark.parametrize("params", [{}, {"rank": 2, "center": True}])
def test_a_stream_of_rows_ends_near_a_refit(params):
    _, noisy, table = tall((600, 7), 3, 0.7, 0.05)
    frame, model = pd.DataFrame(table), dmc.RLMC(random_state=0, **params)
    for start, stop in pairwise([0, 1, 3, *range(20, 601, 20)]):
        model.partial_fit(frame[start:stop])
    errors = [
        rmse(m.predict(*gaps(table)), noisy[gaps(table)]) for m in (model, fit(table, **params))
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.usefixtures("route")
def test_a_new_row_is_estimated_as_a_fitted_one():
    table = tall((50, 6), 2, 0.7, 0.2)[2]
    model = fit(table, 2)
    assert_allclose(model.predict_new_rows(table, *gaps(table)), model.predict(*gaps(table)))
    hidden = table[:1].copy()
    col = np.flatnonzero(~np.isnan(hidden[0]))[0]
    hidden[0, col] = np.nan
    assert_allclose(*(model.predict_new_rows(row, [0], [col]) for row in (table[:1], hidden)))


@dataclass
class Pieces:
    """Shards as on a cluster: steps see copies of their arguments."""

    held: list

    def map(self, step, *shared):
        return [step(piece, *pickle.loads(pickle.dumps(shared))) for piece in self.held]

    def prepare(self, build, *shared):
        return Pieces(self.map(build, *shared))


class Scattered:
    def __init__(self, seen, cuts):
        self.outline = seen._with(n_remote=len(seen)).take(slice(0))
        self.row_counts, self.col_counts = seen.row_counts, seen.col_counts
        self.shards = [
            Shard(
                seen.take((start <= seen.row_codes) & (seen.row_codes < stop)), slice(start, stop)
            )
            for start, stop in pairwise([0, *cuts, seen.shape[0]])
        ]

    def split(self, axis):
        return Pieces(self.shards)


def fit_scattered(table, rank=None, **params):
    entries = Scattered(dmc.Observations.from_table(table), [5, 5, 12])
    model = dmc.RLMC(rank, random_state=0, **params)
    with model.drafting(entries.outline) as draft:
        draft.fit_entries(entries)
    return model


@pytest.mark.parametrize(
    ("table", "rank"), [(tall((900, 8), 3, 0.7, 0.1)[2], None), (staircase(3)[1], 2)]
)
def test_shards_add_up_to_the_same_model(table, rank):
    whole, pieces, cells = fit(table, rank), fit_scattered(table, rank), gaps(table)
    assert (pieces.rank_, pieces.center_) == (whole.rank_, whole.center_)
    assert_allclose(pieces.predict_new_rows(table, *cells), whole.predict(*cells), rtol=1e-7)
    with pytest.raises(ValueError, match="predict_new_rows"):
        pieces.predict(*cells)
    with pytest.raises(ValueError, match="cluster"):
        pieces.partial_fit(dmc.Observations([9999], [0], [1.0]))


def test_a_cluster_refuses_too_many_sets():
    with pytest.raises(ValueError, match="the limit is 131,072"):
        fit_scattered(tall((20, 100))[2], 2)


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
