import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

import discretemc as dmc
from discretemc import evaluation
from discretemc.datasets import make_low_rank, make_ratings, make_survey
from discretemc.evaluation import GridSearch, cross_validate, holdout, nested_cv, score, splits


class Constant:
    def __init__(self, answer=3.2):
        self.answer = answer

    def fit(self, observations):
        self.cells = cells_of(observations)
        return self

    def predict(self, rows, cols):
        assert self.cells.isdisjoint(zip(rows, cols, strict=True))
        return np.full(len(rows), self.answer)


class Shares:
    """Each level's share of the entries as its probability, and the commonest as its answer."""

    discrete = True

    def fit(self, observations):
        self.levels_, counts = np.unique(observations.values, return_counts=True)
        self.shares = counts / counts.sum()
        return self

    def predict(self, rows, cols):
        return np.full(len(rows), self.levels_[self.shares.argmax()])

    def predict_continuous(self, rows, cols):
        return np.full(len(rows), self.levels_ @ self.shares)

    def predict_proba(self, rows, cols):
        return np.tile(self.shares, (len(rows), 1))


class Broken(Constant):
    def fit(self, observations):
        raise RuntimeError("out of luck")


def cells_of(observations):
    return set(zip(observations.rows, observations.cols, strict=True))


@pytest.fixture(scope="module")
def ratings():
    return make_ratings(60, 40, density=0.5, test_size=0, random_state=0).train


def test_folds_score_every_entry_once(ratings):
    folds = splits(ratings, 4)
    assert sorted(cell for _, test in folds for cell in cells_of(test)) == sorted(cells_of(ratings))
    assert all(cells_of(train) == cells_of(ratings) - cells_of(test) for train, test in folds)


def test_holdouts_have_their_size_and_follow_the_seed(ratings):
    first, second = (cells_of(test) for _, test in splits(ratings, 2, test_size=0.25))
    assert len(first) == len(second) == round(len(ratings) / 4)
    assert first != second
    assert cells_of(holdout(ratings)[1]) == first != cells_of(holdout(ratings, random_state=1)[1])


def test_a_scikit_learn_splitter_divides_the_entries(ratings):
    ((_, test),) = splits(ratings, PredefinedSplit(np.where(ratings.values == 5, 0, -1)))
    assert test.values.tolist() == [5] * np.count_nonzero(ratings.values == 5)


@pytest.mark.parametrize(
    ("is_symmetric", "symmetric", "by_pair"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_mirror_cells_stay_together(is_symmetric, symmetric, by_pair):
    ties = np.random.default_rng(0).integers(0, 5, (12, 12))
    names = list("abcdefghijkl")
    table = pd.DataFrame(ties + ties.T if is_symmetric else ties, names, names)
    train, test = holdout(table.iloc[1:, ::-1], symmetric=symmetric)
    assert cells_of(train).isdisjoint((col, row) for row, col in cells_of(test)) == by_pair


def test_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    (truth, guess), chances = rng.integers(0, 3, (2, 50)), rng.dirichlet([1, 1, 1], 50)
    for ours, theirs in [
        (evaluation.rmse(truth, guess), metrics.root_mean_squared_error(truth, guess)),
        (evaluation.mae(truth, guess), metrics.mean_absolute_error(truth, guess)),
        (evaluation.accuracy(truth, guess), metrics.accuracy_score(truth, guess)),
        (evaluation.log_loss(truth, chances, [0, 1, 2]), metrics.log_loss(truth, chances)),
    ]:
        assert ours == pytest.approx(theirs)
    assert evaluation.rmse([0, 0], [3e200, 3e200]) == pytest.approx(3e200)
    assert evaluation.log_loss([7], [[0.5, 0.5]], [0, 1]) == pytest.approx(-np.log(1e-15))
    with pytest.raises(ValueError, match="one length"):
        evaluation.rmse([1, 2], [1])


def test_compare_keeps_discrete_and_continuous_scores_apart():
    train = dmc.Observations([0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 3, 5])
    test = dmc.Observations([2, 2], [0, 1], [1, 5])
    table = dmc.compare([Constant(3.5), Shares()], None, cv=[(train, test)])
    spread = np.std([1, 1, 3, 5])
    np.testing.assert_allclose(
        table[list(evaluation.METRICS)],
        [
            [4.25**0.5, 2, 4.25**0.5 / spread, 2, 2, 0, np.nan, np.nan],
            [4.25**0.5, 2, 4.25**0.5 / spread, 8**0.5, 2, 0.5, -np.log(0.5 * 0.25) / 2, np.nan],
        ],
    )


def test_compare_gives_means_and_spreads_of_the_splits(ratings):
    table, runs = dmc.compare("twofactor", ratings), cross_validate("twofactor", ratings)
    assert len(runs) == 5
    assert table.loc["twofactor", "rmse"] == pytest.approx(runs["rmse"].mean())
    assert table.loc["twofactor", "mae_std"] == pytest.approx(runs["mae"].std())
    assert table.loc["twofactor", "fit_seconds"] > 0


def test_a_failure_loses_no_other_method(ratings):
    methods = {"broken": Broken(), "nan": Constant(np.nan), "fine": "doublemean"}
    table = dmc.compare(methods, ratings)
    assert table["rmse"].isna().tolist() == [True, True, False]
    assert table.loc["broken", "error"] == "RuntimeError: out of luck"
    assert "NaN" in table.loc["nan", "error"]
    assert table.loc["fine", "error"] == ""


def test_methods_are_labelled_seeded_and_left_alone(ratings):
    model = dmc.create("softimpute", regularization=4)
    methods = [model, Constant(), Constant(2), "doublemean"]
    first, second = (dmc.compare(methods, ratings, cv=2, n_jobs=1) for _ in "ab")
    labels = ["SoftImpute(regularization=4)", "Constant", "Constant (2)", "doublemean"]
    assert first.index.tolist() == labels
    assert first["rmse"].tolist() == second["rmse"].tolist()
    assert model.random_state is None
    assert not hasattr(model, "observations_")


def test_a_table_of_mixed_scales_and_words():
    table, _ = make_survey(120, 3, random_state=0)
    table["q1"] = pd.cut(table["q1"], [0, 3, 4, 7], labels=["no", "maybe", "yes"])
    methods = ["twofactor", dmc.create("round", completer=dmc.create("twofactor"))]
    scores = dmc.compare(methods, table, cv=2)
    assert scores["error"].tolist() == ["", ""]
    assert scores["accuracy"].iloc[0] == scores["accuracy"].iloc[1] > 0.2
    in_millimetres = dmc.compare(methods, table.assign(height=table["height"] * 1000.1), cv=2)
    np.testing.assert_allclose(in_millimetres["nrmse"], scores["nrmse"])


def test_measurements_have_no_discrete_scores():
    table = dmc.compare("doublemean", make_low_rank(30, 20, random_state=0).train, cv=2)
    assert table[["discrete_rmse", "accuracy", "log_loss"]].isna().all(axis=None)
    assert table["rmse"].notna().all()


def test_rounding_uses_the_levels_of_the_training_entries():
    train = dmc.Observations([0, 0, 1], [0, 1, 0], [1, 3, 5])
    only_fives = dmc.Observations([1], [1], [5])
    assert score(Constant().fit(train), only_fives, train=train)["discrete_mae"] == 2


def test_threshold_curve(ratings):
    train, test = holdout(ratings)
    curve = evaluation.threshold_curve(Constant(3.25).fit(train), test)
    up, down = np.abs(test.values - 4).mean(), np.abs(test.values - 3).mean()
    np.testing.assert_allclose(curve["discrete_mae"], [up] * 2 + [down] * 7)


@pytest.mark.parametrize(("metric", "best"), [("nrmse", 1.9), ("mae", 1), ("accuracy", 1)])
def test_grid_search_chooses_by_its_metric_and_skips_failures(metric, best):
    table = np.where(np.arange(400).reshape(20, 20) % 10, 1.0, 10.0)
    search = GridSearch(Constant(), {"answer": [np.nan, 1, 1.9, 9]}, metric=metric).fit(table)
    assert search.best_params_ == {"answer": best}
    assert search.predict([99], [0]) == best
    assert len(search.completer_.cells) == 400
    assert "NaN" in search.results_["error"][0]


def test_grid_search_offers_what_its_choice_offers(ratings):
    search = GridSearch(Shares(), {}).fit(ratings)
    assert search.discrete
    assert search.predict_proba([0], [0]).shape == (1, 5)
    assert not hasattr(search, "predict_interval")


def test_nested_cross_validation_tunes_on_training_entries_only(ratings):
    fitted_on = []

    class Recorder(Constant):
        def fit(self, observations):
            fitted_on.append(cells_of(observations))
            return super().fit(observations)

    runs = nested_cv(Recorder(), {"answer": [1, 3]}, ratings)
    assert runs["params"].tolist() == [{"answer": 3}] * 5
    assert len(fitted_on) == 5 * (3 * 2 + 1)
    for position, (_, test) in enumerate(splits(ratings)):
        assert all(cells.isdisjoint(cells_of(test)) for cells in fitted_on[7 * position :][:7])
    table = dmc.compare(Constant(), ratings, grids={"Constant": {"answer": [1, 3]}})
    assert table.loc["Constant", "rmse"] == pytest.approx(runs["rmse"].mean())


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        (["doublemeen"], {}, "doublemean"),
        ([], {}, "no methods"),
        (["svd"], {"cv": 1}, "cv must be"),
        (["svd"], {"cv": 9999}, "too little data"),
        (["svd"], {"test_size": 1}, "test_size must be"),
        (["svd"], {"n_jobs": 0}, "n_jobs must be"),
        (["svd"], {"grids": {"svt": {}}}, "grid for 'svt'"),
    ],
)
def test_mistakes_are_refused_before_any_work(ratings, methods, options, message):
    with pytest.raises(ValueError, match=message):
        dmc.compare(methods, ratings, **options)


def test_a_search_with_nothing_to_choose_by_says_why(ratings):
    with pytest.raises(ValueError, match="out of luck"):
        GridSearch(Broken(), {"answer": [1]}).fit(ratings)
    with pytest.raises(ValueError, match="no parameter 'rank'"):
        GridSearch(Constant(), {"rank": [1]}).fit(ratings)
