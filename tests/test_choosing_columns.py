"""``recommend`` by choice, ``similar``, and the pure rankers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from toys import RefilledSVD

import discretemc as dmc
from discretemc.evaluation import holdout_by_row, score
from discretemc.ranking.picking import pick_model

N_ROWS, N_COLS, N_KINDS = 300, 120, 3


def tastes(values="stars"):
    """Rows mostly pick columns of their own kind, and everybody likes the even columns."""
    rng = np.random.default_rng(0)
    is_own_kind = (np.arange(N_ROWS) % N_KINDS)[:, None] == np.arange(N_COLS) % N_KINDS
    rows, cols = np.nonzero(rng.random(is_own_kind.shape) < np.where(is_own_kind, 0.4, 0.02))
    stars = np.where(cols % 2, 1, 4) + rng.integers(0, 2, len(cols))
    plays = np.ceil(rng.lognormal(2, 1.5, len(cols)))
    return dmc.Observations(
        rows, cols, {"stars": stars, "plays": plays, "clicks": 0 * cols + 1}[values]
    )


def is_own_kind(lists, first="row", second="col"):
    return lists[first] % N_KINDS == lists[second] % N_KINDS


def quick(name):
    params = {"n_sweeps": 20} if name == "ordinal" else {}
    return dmc.registry.resolve(dmc.create(name, **params), random_state=0, n_jobs=1)


@pytest.mark.parametrize("name", ["ordinal", "odmc", "doublemean", "plugin"])
def test_lists_hold_what_a_row_would_pick_and_like(name):
    seen = tastes()
    model = (RefilledSVD() if name == "plugin" else quick(name)).fit(seen)
    lists = dmc.recommend(model, n=3, seen=seen)
    assert is_own_kind(lists).mean() > 0.95
    assert (lists["col"] % 2 == 0).mean() > 0.95
    assert np.isnan(seen.to_array()[lists["row"], lists["col"]]).all()


@pytest.mark.parametrize("name", ["ordinal", "odmc", "softimpute"])
@pytest.mark.parametrize("n", [1, 10, N_COLS])
def test_the_lists_are_those_of_brute_force(name, n):
    seen = tastes()
    model, picks = quick(name).fit(seen), pick_model(seen, 1)
    if dmc.offers(model, "liking"):
        left, right = model.liking_factors(np.arange(N_ROWS, dtype="i4"))
        log_odds = left @ right.T
    else:
        estimates = model.predict_continuous(*np.divmod(np.arange(N_ROWS * N_COLS), N_COLS))
        log_odds = 2 * (estimates.reshape(seen.shape) - seen.values.mean()) / seen.values.std()
    picking = picks.left[:-1] @ picks.right.T
    scores = picking - np.abs(picking) * expit(-log_odds)
    scores[seen.row_codes, seen.col_codes] = -np.inf
    best, lists = -np.sort(-scores, axis=1)[:, :n], model.recommend(n=n)
    np.testing.assert_allclose(lists["score"], best[best > -np.inf], atol=1e-5)
    np.testing.assert_allclose(lists["score"], scores[lists["row"], lists["col"]], atol=1e-5)
    pd.testing.assert_frame_equal(
        model.recommend([7], n), lists.query("row == 7").reset_index(drop=True)
    )


@pytest.mark.parametrize("values", ["clicks", "plays"])
def test_implicit_feedback_needs_no_settings(values):
    train, test = holdout_by_row(tastes(values))
    ours, popular = (
        score(quick(name).fit(train), test, metrics="ndcg@10") for name in ("odmc", "popular")
    )
    assert ours["ndcg@10"] > 2 * popular["ndcg@10"]


def test_predict_on_one_value_says_so():
    with pytest.warns(UserWarning, match="nothing to estimate"):
        quick("odmc").fit(tastes("clicks")).predict([0], [1])


@pytest.mark.parametrize("name", ["odmc", "doublemean", "ease"])
def test_a_new_row_is_served_from_its_history_alone(name):
    model = quick(name).fit(tastes())
    before = model.recommend(n=2)
    history = dmc.Observations([1000] * 4 + [1001] * 4, [1, 4, 7, 10, 2, 5, 8, 999], [1, 4] * 4)
    lists = model.recommend([1000, 1001], 5, seen=history)
    assert is_own_kind(lists).all()
    assert not lists["col"].isin(history.cols).any()
    pd.testing.assert_frame_equal(model.recommend(n=2), before)


def test_a_new_column_enters_the_lists_of_rows_that_pick_its_like():
    labels = np.arange(N_COLS + 6)
    features = pd.DataFrame({"kind": (labels % N_KINDS).astype(str), "is_odd": labels % 2})
    lists = quick("ordinal").fit(tastes(), col_features=features).recommend()
    new = lists[lists["col"] >= N_COLS]
    assert new["row"].nunique() > N_ROWS / 2
    assert is_own_kind(new).all()


def test_a_node_is_offered_neither_itself_nor_a_tie_that_it_has():
    ties = [(0, 1, 1), (1, 2, 2), (2, 3, 1), (0, 2, 3)]
    model = quick("doublemean").fit(dmc.Observations.from_edges(ties, directed=False))
    for by in ("choice", "value"):
        offered = model.recommend(by=by)
        assert set(zip(offered["row"], offered["col"], strict=True)) == {
            (0, 3),
            (1, 3),
            (3, 0),
            (3, 1),
        }


def test_similar_columns_and_factor_tables():
    model = quick("odmc").fit(tastes())
    alike = model.similar(n=5)
    assert is_own_kind(alike, "col", "other").all()
    assert (alike["col"] != alike["other"]).all()
    planted = dmc.datasets.make_ratings(200, 20, rank=2, density=0.9, noise=0.1, random_state=0)
    model = quick("softimpute").fit(planted.train)
    rows, cols = model.factor_tables()
    assert cols.index.equals(planted.train.col_labels)
    correlations = (rows @ cols.T).corr()[3].drop(3)
    assert model.similar(3, 1, by="value")["other"][0] in correlations.nlargest(2).index
    with pytest.raises(ValueError, match="no factors"):
        quick("ease").fit(tastes()).factor_tables()


def test_ease_is_a_ridge_regression_of_each_column_on_the_others():
    seen = tastes()
    picks, model = np.isfinite(seen.to_array()) * 1.0, dmc.EASE(30).fit(seen)
    others = np.delete(picks, 5, axis=1)
    weights = np.linalg.solve(others.T @ others + 30 * np.eye(N_COLS - 1), others.T @ picks[:, 5])
    np.testing.assert_allclose(model.predict(range(N_ROWS), 5), others @ weights, atol=1e-5)


def test_a_ranker_fills_no_table():
    with pytest.raises(ValueError, match="only ranks"):
        dmc.complete(tastes().to_array(), method="ease")


def test_memory_follows_the_entries_with_many_columns():
    n_cols, rng = 200_000, np.random.default_rng(0)
    seen = dmc.Observations(rng.integers(0, 5000, n_cols), np.arange(n_cols), np.ones(n_cols))
    model = dmc.create("doublemean")
    with pytest.raises(ValueError, match="at most 30,000 columns"):
        dmc.EASE().fit(seen)
    model.fit(seen)
    tracemalloc.start()
    assert len(model.recommend(range(100))) == 1000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(seen)
