import copy
import pickle
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

import discretemc as dmc
from discretemc.data.holdout import held_out_folds, hold_out
from discretemc.datasets import make_counts, make_ratings, make_survey
from discretemc.thresholds import ThresholdStrategy
from discretemc.thresholds.exact import exact_boundaries

NAMES = ["round", "grid", "optimal"]
LOSSES = {"squared": np.square, "absolute": np.abs, "zero_one": lambda errors: errors != 0}


class Oracle:
    """A bare plugin that answers with a function of the planted scores, and returns nothing."""

    def __init__(self, planted, warp=lambda scores: scores):
        self.scores = warp(planted.left @ planted.right.T)

    def fit(self, observations):
        self.n_seen = len(observations)

    def predict(self, rows, cols):
        return self.scores[rows, cols]


class Memory:
    """Right about the cells that it was fitted on. The rest are 0.3 too high."""

    def __init__(self, table):
        self.table = table

    def fit(self, observations):
        self.seen = ~np.isnan(observations.to_array())
        return self

    def predict(self, rows, cols):
        return self.table[rows, cols] + 0.3 * ~self.seen[rows, cols]


class Constant:
    def __init__(self, answer):
        self.answer = answer

    def fit(self, observations):
        return self

    def predict(self, rows, cols):
        return [self.answer] * len(rows)


def strategy(name, completer=None, **params):
    completer = completer or dmc.create("twofactor")
    return dmc.create(name, completer=completer, random_state=0, n_jobs=1, **params)


@pytest.fixture(scope="module")
def ratings():
    return make_ratings(80, 60, density=0.6, random_state=0)


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=120)
@given(
    levels=st.lists(st.integers(-3, 9), min_size=2, max_size=5, unique=True),
    cells=st.lists(st.tuples(st.integers(-8, 20), st.integers(0, 19)), min_size=1, max_size=12),
    coarseness=st.sampled_from([1, 7]),
)
def test_exact_boundaries_equal_brute_force(loss, levels, cells, coarseness):
    levels = np.sort(levels).astype(float)
    estimates = np.array([x // coarseness * coarseness / 2 for x, _ in cells])
    truth = levels[[y % len(levels) for _, y in cells]]
    distinct, group = np.unique(estimates, return_inverse=True)
    every_rising_rule = np.array(list(combinations_with_replacement(levels, len(distinct))))
    least = LOSSES[loss](every_rising_rule[:, group] - truth).sum(axis=1).min()

    boundaries = exact_boundaries(estimates, truth, levels, loss)
    predictions = levels[(estimates[:, None] > boundaries).sum(axis=1)]
    assert LOSSES[loss](predictions - truth).sum() == least
    assert (np.diff(boundaries) >= 0).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_optimal_finds_planted_boundaries(loss):
    planted = make_ratings(120, 100, thresholds=[0.2, 0.8, 0.3, 0.7], noise=0.02, random_state=0)
    model = strategy("optimal", Oracle(planted), loss=loss).fit(planted.train)
    np.testing.assert_allclose(model.thresholds_, [1.2, 2.8, 3.3, 4.7], atol=0.04)


def test_optimal_boundaries_may_leave_their_gaps():
    planted = make_ratings(120, 100, noise=0.02, random_state=0)
    model = strategy("optimal", Oracle(planted, lambda x: 10 * x - 100)).fit(planted.train)
    np.testing.assert_allclose(model.thresholds_, [-85, -75, -65, -55], atol=0.4)
    assert (
        np.mean(model.predict(planted.test.rows, planted.test.cols) == planted.test.values) > 0.95
    )


def test_optimal_does_not_fit_noise_unless_told_to():
    planted = make_ratings(30, 20, levels=np.arange(40.0), noise=0.5, random_state=0)
    rounded, checked, exact = (
        strategy(name, Oracle(planted), **params).fit(planted.train)
        for name, params in [("round", {}), ("optimal", {}), ("optimal", {"validate": False})]
    )
    assert np.abs(checked.thresholds_ - rounded.thresholds_).max() < 1
    fresh = np.arange(30).repeat(20), np.tile(np.arange(20), 30)
    seen = planted.train.rows, planted.train.cols
    scores = Oracle(planted).predict(*fresh).clip(0, 39)
    assert np.std(checked.predict(*fresh) - scores) < np.std(exact.predict(*fresh) - scores)
    truth = planted.train.values
    assert np.var(exact.predict(*seen) - truth) < np.var(checked.predict(*seen) - truth)


def test_grid_finds_the_planted_fraction_of_uneven_gaps():
    planted = make_ratings(levels=[0, 1, 3, 7], thresholds=0.3, noise=0.02, random_state=0)
    model = strategy("grid", Oracle(planted)).fit(planted.train)
    np.testing.assert_allclose(model.thresholds_, [0.3, 1.6, 4.2])


def test_round_takes_the_nearest_level_and_asks_the_plugin_about_unknown_labels():
    data = dmc.Observations(["a", "b", "c"], ["x", "y", "x"], [1, 2, 10], levels=[1, 2, 10])
    model = strategy("round", Constant(6.5)).fit(data)
    assert model.thresholds_.tolist() == [1.5, 6]
    assert model.predict(["a", "new"], ["y", "x"]).tolist() == [10, 10]
    assert model.predict_continuous("new", ["x", "y", "z"]).tolist() == [6.5] * 3
    assert model.predict([], []).shape == (0,)


def test_a_strategy_sees_only_estimates_of_cells_left_out_of_the_fit():
    class Spy(ThresholdStrategy):
        def place(self, estimates, truth, levels):
            self.errors_ = estimates - truth
            return levels[1:] - 0.5

    table = np.random.default_rng(0).integers(1, 6, (30, 20)).astype(float)
    model = Spy(Memory(table), random_state=0).fit(table)
    np.testing.assert_allclose(model.errors_, np.full(600, 0.3))
    assert model.completer_.seen.all()


@pytest.mark.parametrize("name", NAMES)
def test_the_completer_passed_in_is_left_alone(name, ratings):
    bare, built_in = Oracle(ratings), dmc.create("softimpute", regularization=5)
    params = copy.deepcopy(vars(built_in))
    assert strategy(name, bare).fit(ratings.train).completer_.n_seen == len(ratings.train)
    strategy(name, built_in).fit(ratings.train)
    assert not hasattr(bare, "n_seen")
    assert vars(built_in) == params


@pytest.mark.parametrize("name", NAMES)
def test_the_default_completer_is_seeded_and_survives_pickling(name, ratings):
    cells = ratings.test.rows, ratings.test.cols
    first, second = (dmc.create(name, random_state=3, n_jobs=1).fit(ratings.train) for _ in "ab")
    second = pickle.loads(pickle.dumps(second))
    assert np.array_equal(first.predict_continuous(*cells), second.predict_continuous(*cells))
    assert np.array_equal(first.predict(*cells), second.predict(*cells))
    assert np.std(first.predict(*cells) - ratings.test.values) < 0.85 * ratings.test.values.std()


@pytest.mark.parametrize("name", NAMES)
def test_each_column_keeps_its_own_scale(name):
    table, _ = make_survey(300, 4, random_state=0)
    words = ["no", "maybe", "yes"]
    table["q1"] = pd.cut(table["q1"], [0, 3, 4, 7], labels=words)
    model = strategy(name).fit(table)
    assert set(model.predict(table.index, "q1")) <= set(words)
    assert set(model.predict(table.index, "smoker")) <= {0, 1}
    assert [len(model.thresholds_of(col)) for col in ("q1", "q2", "smoker", "height")] == [
        2,
        6,
        1,
        0,
    ]
    heights = model.predict_continuous(table.index, "height")
    assert np.array_equal(model.predict(table.index, "height").astype(float), heights)
    levels, estimates = np.arange(1, 8), model.predict_continuous(table.index, "q2")
    expected = levels[(estimates[:, None] > model.thresholds_of("q2")).sum(axis=1)]
    assert np.array_equal(model.predict(table.index, "q2"), expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_thousands_of_levels(loss):
    planted = make_ratings(150, 100, levels=np.arange(3000.0), noise=0.05, random_state=0)
    model = strategy("optimal", Oracle(planted, lambda x: x + 500), loss=loss).fit(planted.train)
    errors = model.predict(planted.test.rows, planted.test.cols) - planted.test.values
    assert len(model.thresholds_) == 2999
    assert np.abs(errors).mean() < 80


@pytest.mark.parametrize("name", NAMES)
def test_heavy_tailed_counts_get_legal_levels(name):
    planted = make_counts(random_state=0)
    model = strategy(name).fit(planted.train)
    assert np.isin(model.predict(planted.test.rows, planted.test.cols), model.levels_).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("unit", [0.2, 1e150, 1e-150])
def test_the_unit_does_not_matter(name, unit, ratings):
    train, cells = ratings.train, (ratings.test.rows, ratings.test.cols)
    scaled = dmc.Observations(train.rows, train.cols, train.values * unit)
    plain = strategy(name, Oracle(ratings, lambda x: x + 0.3)).fit(train)
    other = strategy(name, Oracle(ratings, lambda x: (x + 0.3) * unit)).fit(scaled)
    np.testing.assert_allclose(other.predict(*cells) / unit, plain.predict(*cells))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "table", [[[3.0]], [[2.0, 2], [2, np.nan]], [[1.0, np.nan], [np.nan, 2]], [[1.0, 2], [2, 1]]]
)
def test_tiny_tables(name, table):
    model = dmc.create(name, random_state=0).fit(np.array(table))
    assert np.isin(model.predict([0, 9], [0, 0]), table).all()


@pytest.mark.parametrize("method", ["twofactor", "ordinal"])
def test_a_strategy_recommends_as_its_completer_does(method, ratings):
    model = strategy("round", dmc.create(method)).fit(ratings.train)
    ours, its = (each.recommend([0, 1, 2], n=4) for each in (model, model.completer_))
    pd.testing.assert_frame_equal(ours, its)


def test_mistakes_get_clear_errors(ratings):
    class Falling(ThresholdStrategy):
        def place(self, estimates, truth, levels):
            return levels[:0:-1]

    with pytest.raises(ValueError, match=r"Falling.place must give 4 rising boundaries"):
        Falling(Constant(3)).fit(ratings.train)
    with pytest.raises(ValueError, match="Constant gave NaN"):
        strategy("grid", Constant(np.nan)).fit(ratings.train)
    with pytest.raises(ValueError, match="loss must be one of"):
        strategy("optimal", loss="hinge").fit(ratings.train)
    with pytest.raises(TypeError, match=r"dmc\.create"):
        strategy("round", 3).fit(ratings.train)
    with pytest.raises(ValueError, match="Did you mean 'svd'"):
        strategy("round", "svdd").fit(ratings.train)
    with pytest.raises(NotFittedError):
        strategy("round").predict([0], [0])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, unique=True))
def test_holding_out_never_empties_a_row_or_column(cells):
    data = dmc.Observations(*zip(*cells, strict=True), np.arange(len(cells)))
    kept, held = hold_out(data, 0, share=0.6)
    assert sorted([*kept.values, *held.values]) == data.values.tolist()
    folds = held_out_folds(data, 0)
    assert len({entry for fold in folds for entry in fold}) == sum(map(len, folds))
    for rest in [kept, *(data.take(np.setdiff1d(range(len(data)), fold)) for fold in folds)]:
        assert rest.row_counts.all()
        assert rest.col_counts.all()


def test_holding_out_stops_at_its_limit(ratings):
    assert len(hold_out(ratings.train, 0, at_most=50)[1]) == 50
    assert [len(fold) for fold in held_out_folds(ratings.train, 0, at_most=600)] == [300, 300]
