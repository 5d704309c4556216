import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import ndcg_score, precision_score, recall_score

import discretemc as dmc
from discretemc.evaluation import RANKING_METRICS, holdout_by_row, holdout_by_time, score


@pytest.fixture(scope="module")
def clicks():
    rng = np.random.default_rng(0)
    is_own_kind = (np.arange(300) % 3)[:, None] == np.arange(60) % 3
    rows, cols = np.nonzero(rng.random(is_own_kind.shape) < np.where(is_own_kind, 0.5, 0.05))
    return dmc.Observations(rows, cols, np.ones(len(rows)))


def test_metrics_agree_with_scikit_learn(clicks):
    train, test = holdout_by_row(clicks, 0.4)
    model = dmc.EASE().fit(train)
    lists, places = model.recommend(n=5), np.zeros(clicks.shape)
    places[lists["row"], lists["col"]] = np.tile([5, 4, 3, 2, 1], 300)
    truth = ~np.isnan(test.to_array())
    found = score(model, test, metrics=["ndcg@5", "recall@5", "precision@5", "coverage@5", "map@9"])
    assert found["ndcg@5"] == pytest.approx(ndcg_score(truth, places, k=5))
    for name, metric in (("recall@5", recall_score), ("precision@5", precision_score)):
        assert found[name] == pytest.approx(metric(truth, places > 0, average="samples"))
    assert found["coverage@5"] == places.any(axis=0).mean()
    assert np.isnan(found["rmse"])


def test_metrics_agree_with_implicit(clicks):
    peer = pytest.importorskip("implicit.evaluation")
    train, test = holdout_by_row(clicks, 0.4)
    model = dmc.EASE().fit(train)

    class Lists:
        def recommend(self, rows, _, N):
            return model.recommend(np.asarray(rows), N)["col"].to_numpy("i4").reshape(-1, N), None

    matrices = (sparse.csr_matrix(np.nan_to_num(part.to_array())) for part in (train, test))
    theirs = peer.ranking_metrics_at_k(Lists(), *matrices, K=10, show_progress=False)
    ours = score(model, test)
    assert (ours["ndcg@10"], ours["map@10"]) == pytest.approx((theirs["ndcg"], theirs["map"]))


def test_only_liked_ratings_are_hits_and_unknown_columns_are_missed():
    model = dmc.Popular().fit(dmc.Observations([0, 1, 1, 2], list("aabc"), [1, 5, 3, 3]))
    test = dmc.Observations([2, 2, 2], list("abz"), [2, 4, 5])
    assert score(model, test, metrics="recall@2")["recall@2"] == 1 / 2
    assert score(model, test, metrics="recall@2", liked=2)["recall@2"] == 2 / 3
    assert score(model, test, metrics="map@2")["map@2"] == 1 / 4


def test_compare_and_search_by_ranking_or_an_own_metric(clicks):
    cv = [holdout_by_row(clicks)]
    table = dmc.compare(["popular", "ease"], clicks, cv=cv)
    assert table.loc["ease", "ndcg@10"] > 2 * table.loc["popular", "ndcg@10"]
    assert table[list(RANKING_METRICS)].notna().all(axis=None)
    grid = {"regularization": [0.01, 100]}
    search = dmc.GridSearch("ease", grid, metric="ndcg@10", cv=cv).fit(clicks)
    assert search.best_params_ == {"regularization": 100}
    assert dmc.offers(search, "ranking")

    def frugality(model, test):
        return -model.regularization

    search = dmc.GridSearch("ease", grid, metric=frugality, cv=cv).fit(clicks)
    assert search.results_["frugality"].tolist() == [-0.01, -100]
    assert search.best_params_ == {"regularization": 0.01}
    with pytest.raises(ValueError, match="no metric 'ndgc@10'"):
        dmc.compare("ease", clicks, metrics="ndgc@10")


def test_splits_by_row_and_by_time(clicks):
    train, test = holdout_by_row(clicks, 2)
    assert np.array_equal(test.row_counts, np.minimum(2, clicks.row_counts - 1))
    assert len(train.extend(test)) == len(clicks)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(clicks.cols, unit="D")
    train, test = holdout_by_time(clicks, days)
    assert train.cols.max() < test.cols.min()
    assert len(test) / len(clicks) == pytest.approx(0.25, abs=0.02)
    _, test = holdout_by_time(clicks, days, 1, by_row=True)
    assert test.cols.tolist() == clicks.to_frame().groupby("row")["col"].max().tolist()
    with pytest.raises(ValueError, match="3 times"):
        holdout_by_time(clicks, [1, 2, 3])
