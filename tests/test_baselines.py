"""The ten classical methods: planted truths, their own optimality conditions, and real data."""

import numpy as np
import pytest

import discretemc as dmc
from discretemc.completers.lowrank import validation
from discretemc.datasets.planted import make_low_rank, make_ratings, make_survey
from discretemc.registry import resolve

LOW_RANK = ["svd", "softimpute", "svt", "ialm", "optspace", "grouse", "rankk", "rdmc"]
ALL = ["doublemean", "twofactor", *LOW_RANK]


def create(name, **params):
    return resolve(name, random_state=0, n_jobs=1, progress=False).set_params(**params)


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - np.asarray(truth)) ** 2))


def error(model, test):
    return rmse(model.predict_continuous(test.rows, test.cols), test.values)


def standardized():
    """A noisy table with gaps whose entries are standard scores already."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 30)) + rng.normal(0, 0.5, (40, 30))
    table += rng.normal(size=(40, 1)) + rng.normal(size=30)
    table[rng.random(table.shape) < 0.4] = np.nan
    table = (table - np.nanmean(table)) / np.nanstd(table)
    rows, cols = np.indices(table.shape).reshape(2, -1)
    return table, dmc.Observations(rows, cols, table.ravel(), levels="continuous")


def product_and_residuals(model, table):
    left, right = model.low_rank()
    return model.left_[:-1] @ model.right_[:-1].T, np.nan_to_num(table - left @ right.T)


@pytest.fixture(scope="module")
def exact():
    return make_low_rank(100, 80, rank=3, density=0.6, noise=0, random_state=0)


@pytest.fixture(scope="module")
def ratings():
    return make_ratings(200, 120, density=0.4, skew=0.7, random_state=0)


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("name", LOW_RANK)
def test_recovers_a_planted_matrix(name, rank, exact):
    assert error(create(name, rank=rank).fit(exact.train), exact.test) < 0.01


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize("name", ["rankk", "rdmc"])
def test_robust_methods_recover_it_through_outliers(name, size, exact):
    rng, train = np.random.default_rng(1), exact.train
    outliers = size * rng.choice([-1, 0, 1], len(train), p=[0.025, 0.95, 0.025])
    spoiled = dmc.Observations(train.rows, train.cols, train.values + outliers)
    assert error(create(name).fit(spoiled), exact.test) < 0.02
    assert error(create("softimpute").fit(spoiled), exact.test) > 0.5


@pytest.mark.parametrize("name", LOW_RANK)
def test_defaults_fit_the_signal_in_noisy_ratings(name, ratings):
    effects = error(create("twofactor").fit(ratings.train), ratings.test)
    assert error(create(name).fit(ratings.train), ratings.test) < 0.85 * effects


@pytest.mark.parametrize("name", LOW_RANK)
def test_defaults_do_not_fit_pure_noise(name):
    noise = make_low_rank(150, 100, noise=100, random_state=0)
    assert error(create(name).fit(noise.train), noise.test) < 1.04 * noise.test.values.std()


@pytest.mark.parametrize("name", LOW_RANK)
def test_columns_of_mixed_scales(name):
    table, full = make_survey(400, random_state=0)
    rows, cols = np.nonzero(table.isna().to_numpy())
    estimates = create(name).fit(table).predict_continuous(rows, table.columns[cols])
    spread = full.std().to_numpy()[cols]
    assert rmse(estimates / spread, full.to_numpy()[rows, cols] / spread) < 0.8


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    "table",
    [[[2.0]], [[1, 2, np.nan]], [[1], [np.nan], [4]], [[3, 3], [3, np.nan]], [[1, 2], [2, 3]]],
)
def test_tiny_tables_get_estimates_within_their_range(name, table):
    table = np.array(table, float)
    rows, cols = np.indices(table.shape).reshape(2, -1)
    estimates = create(name).fit(table).predict(rows, cols)
    assert (np.nanmin(table) - 1e-6 <= estimates).all()
    assert (estimates <= np.nanmax(table) + 1e-6).all()


@pytest.mark.parametrize("name", ALL)
def test_low_rank_is_the_estimates(name):
    table, _ = make_survey(60, 4, random_state=0)
    model = create(name).fit(table)
    left, right = model.low_rank()
    np.testing.assert_allclose(
        left @ right[-1], model.predict_continuous(table.index, "height"), rtol=1e-5
    )


def test_doublemean_is_double_centring():
    table, observations = standardized()
    left, right = create("doublemean").fit(observations).low_rank()
    expected = np.nanmean(table, 1)[:, None] + np.nanmean(table, 0) - np.nanmean(table)
    np.testing.assert_allclose(left @ right.T, expected, atol=1e-12)


def test_twofactor_without_a_ridge_is_least_squares():
    _, seen = standardized()
    design = np.hstack([np.eye(40)[seen.rows], np.eye(30)[seen.cols]])
    estimates = create("twofactor", regularization=0).fit(seen).predict(seen.rows, seen.cols)
    np.testing.assert_allclose(
        estimates, design @ np.linalg.lstsq(design, seen.values)[0], atol=1e-5
    )


def test_one_iteration_of_svd_truncates_the_filled_matrix():
    table, observations = standardized()
    _, residuals = product_and_residuals(create("twofactor").fit(observations), table)
    u, s, vt = np.linalg.svd(residuals)
    product, _ = product_and_residuals(create("svd", rank=2, max_iter=1).fit(observations), table)
    np.testing.assert_allclose(product, u[:, :2] * s[:2] @ vt[:2], atol=1e-3)


def test_softimpute_is_a_fixed_point_of_the_dense_iteration():
    table, observations = standardized()
    model = create("softimpute", regularization=2, tol=1e-6).fit(observations)
    product, residuals = product_and_residuals(model, table)
    u, s, vt = np.linalg.svd(product + residuals, full_matrices=False)
    np.testing.assert_allclose(product, u * np.maximum(s - 2, 0) @ vt, atol=1e-3)


@pytest.mark.parametrize(("name", "within"), [("optspace", 1e-3), ("grouse", 0.15)])
def test_subspace_methods_reach_a_stationary_point(name, within):
    table, observations = standardized()
    model = create(name, rank=2, regularization=0.2, tol=1e-6).fit(observations)
    product, residuals = product_and_residuals(model, table)
    gradient = residuals - 0.2 * np.isfinite(table).mean() * product
    u, _, vt = np.linalg.svd(product)
    assert np.abs(gradient @ vt[:2].T).max() < within
    assert np.abs(u[:, :2].T @ gradient).max() < within


@pytest.mark.parametrize("name", ["svt", "ialm"])
def test_constrained_methods_fit_every_entry_when_left_to_run(name):
    _, observations = standardized()
    assert error(create(name, max_iter=3000).fit(observations), observations) < 0.01


def test_rdmc_gives_levels_and_repairs_wrong_ones():
    rng = np.random.default_rng(0)
    truth = 1.0 + rng.integers(0, 2, (90, 2)) @ rng.integers(0, 3, (2, 70))
    given = np.where(rng.random(truth.shape) < 0.05, rng.integers(1, 6, truth.shape), truth)
    model = create("rdmc").fit(np.where(rng.random(truth.shape) < 0.5, given, np.nan))
    levels = model.predict(*np.indices(truth.shape).reshape(2, -1))
    assert (levels == truth.ravel()).mean() > 0.999


def test_rdmc_refuses_a_matrix_past_its_limit():
    ids = np.arange(8000)
    with pytest.raises(ValueError, match="at most 50,000,000, but the matrix is 8,000 x 8,000"):
        create("rdmc").fit(dmc.Observations(ids, ids, ids % 5))


@pytest.mark.parametrize("name", ["twofactor", "softimpute", "optspace", "grouse"])
def test_a_fitted_row_folded_in_again_gets_its_own_estimates(name, ratings):
    model, test = create(name, tol=1e-6).fit(ratings.train), ratings.test
    folded = model.predict_new_rows(ratings.train, test.rows, test.cols)
    assert rmse(folded, model.predict(test.rows, test.cols)) < 0.005


@pytest.mark.parametrize("axis", ["rows", "cols"])
def test_grouse_takes_in_new_rows_and_columns(axis, ratings):
    frame, test = ratings.train.to_frame(), ratings.test
    is_late = getattr(ratings.train, axis) % 5 == 0
    model = create("grouse").fit(dmc.Observations.from_frame(frame[~is_late]))
    model.partial_fit(dmc.Observations.from_frame(frame[is_late]))
    late = test.take(getattr(test, axis) % 5 == 0)
    assert error(model, late) < error(create("grouse").fit(ratings.train), late) + 0.02


def test_grouse_outgrows_a_small_first_batch(exact):
    model = create("grouse")
    for batch in np.array_split(np.random.default_rng(0).permutation(len(exact.train)), 20):
        model.partial_fit(exact.train.take(batch))
    assert error(model, exact.test) < 0.02


@pytest.mark.parametrize("shape", [(3000, 12), (12, 3000)])
@pytest.mark.parametrize("name", ["softimpute", "optspace", "svd"])
def test_settings_chosen_on_part_of_a_long_table_suit_the_whole(name, shape, monkeypatch):
    data = make_low_rank(*shape, rank=2, density=0.9, noise=0.5, random_state=0)
    on_all = error(create(name).fit(data.train), data.test)
    monkeypatch.setattr(validation, "_PLENTY", 0)
    monkeypatch.setattr(validation, "_PLENTY_A_LINE", 500)
    on_part = error(create(name).fit(data.train), data.test)
    assert on_all != on_part < 1.04 * on_all


@pytest.mark.parametrize("name", LOW_RANK)
def test_numpy_scalars_serve_as_parameters(name, ratings):
    params = {"rank": np.int64(2), "max_iter": np.int64(5), "regularization": np.float64(1)}
    params = {key: params[key] for key in params.keys() & create(name).get_params().keys()}
    plain = {key: value.item() for key, value in params.items()}
    first, second = (create(name, **given).fit(ratings.train) for given in (params, plain))
    assert error(first, ratings.test) == error(second, ratings.test)


@pytest.mark.parametrize("name", ["twofactor", "softimpute", "svt"])
@pytest.mark.parametrize("bad", [{"regularization": -1}, {"max_iter": 0}, {"tol": "small"}])
def test_bad_parameters_are_named(name, bad, exact):
    with pytest.raises(ValueError, match=next(iter(bad))):
        create(name, **bad).fit(exact.train)


# Table I of the RLMC paper scores real values, and Table 1 of the ODMC paper scores levels.
@pytest.mark.parametrize(
    ("name", "printed", "on_levels"),
    [
        ("doublemean", 0.983, False),
        ("twofactor", 0.971, False),
        ("softimpute", 1.001, False),
        ("svd", 1.0134, True),
        ("svt", 1.0540, True),
        ("ialm", 0.9881, True),
        ("grouse", 0.9998, True),
        ("rankk", 1.0037, True),
        ("optspace", 0.9622, True),
        ("rdmc", 0.9709, True),
    ],
)
def test_movielens_is_within_reach_of_the_papers(name, printed, on_levels, real_split):
    train, test = real_split("ml-100k")
    estimates = create(name).fit(train).predict(test["row"], test["col"])
    assert rmse(estimates.round() if on_levels else estimates, test["value"]) < printed + 0.02
