"""The trees and donors that refine the mixture's answers, and their kernels."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc import _kernels
from discretemc.persistence.checking import MismatchError, check_tree
from discretemc.persistence.shapes import shapes_of


@pytest.fixture(params=_kernels.runnable_builds())
def build(request):
    return request.param


def features_with_gaps(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_rows, 16)).astype(np.float32)
    features[:, 3], features[:, 4], features[:, 5] = 1, np.nan, features[:, 5] > 0
    features[rng.random(features.shape) < 0.2] = np.nan
    return features


def leaf_of(splits, children, values, row):
    node = 0
    while children[node]:
        feature, gaps_go_right = divmod(int(splits[node]), 2)
        is_right = gaps_go_right if np.isnan(row[feature]) else row[feature] > values[node]
        node = int(children[node]) + int(is_right)
    return node


@pytest.mark.parametrize("n_classes", [0, 64])
def test_trees_agree_with_a_plain_walk_on_any_threads(build, n_classes):
    trees, features = _kernels.load("trees", build), features_with_gaps(600)
    targets = np.random.default_rng(1).integers(64, size=600).astype(np.float32)
    *nodes, left_out = grown = trees.grow(features, targets, n_classes, 4, 10, 0.5, 7)
    threaded = trees.grow(features, targets, n_classes, 4, 10, 0.5, 7, 3)
    for one, other in zip(grown, threaded, strict=True):
        np.testing.assert_array_equal(one, other)
    answers = trees.answers(*nodes, features, 2)
    for *tree, found, out in zip(*nodes, answers, left_out, strict=True):
        leaves, is_used = np.array([leaf_of(*tree, row) for row in features]), np.isnan(out)
        np.testing.assert_array_equal(found, tree[2][leaves])
        np.testing.assert_array_equal(out[~is_used], found[~is_used])
        assert 240 < is_used.sum() < 360
        for leaf in np.unique(leaves):
            own, value = targets[is_used & (leaves == leaf)], tree[2][leaf]
            assert len(own) < 10 or np.ptp(own) == 0
            assert value in own if n_classes else value == pytest.approx(own.mean())


def test_trees_find_a_step_and_the_meaning_of_a_gap(build):
    trees, features = _kernels.load("trees", build), features_with_gaps(2000)
    targets = (features[:, 9] > 0.5) + 2 * np.isnan(features[:, 0]).astype(np.float32)
    *nodes, _ = trees.grow(features[:1500], targets[:1500], 0, 20, 2, 1, 0)
    errors = trees.answers(*nodes, features[1500:]).mean(axis=0) - targets[1500:]
    assert errors.std() < 0.1


def test_a_tree_that_loops_still_ends(build):
    splits, children = np.zeros((1, 3), np.uint8), np.ones((1, 3), np.uint16)
    values = np.full((1, 3), 5, np.float32)
    found = _kernels.load("trees", build).answers(splits, children, values, features_with_gaps(2))
    assert found.tolist() == [[5, 5]]


def test_donors_agree_with_brute_force(build):
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=(80, 5)).astype(np.float32)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    rewards = rng.uniform(1, 2, rows.shape).astype(np.float32)
    arguments = rows, rewards, np.arange(80, dtype=np.int32), rows.T.copy(), 1.5, 3
    match = _kernels.load("donors", build).match
    found, expected = match(*arguments), np.zeros((2, 80, 5))
    for i, col in np.ndindex(rows.shape):
        terms = np.where(rows == rows[i], rewards[i], -1.5) * ~np.isnan(rows + rows[i])
        scores = np.delete(terms, col, axis=1).sum(axis=1)
        given = (scores > 3) & ~np.isnan(rows[:, col]) & (np.arange(80) != i)
        if given.any():
            mean = np.average(rows[given, col], weights=np.exp(scores[given]))
            expected[:, i, col] = mean, scores[given].max()
    assert 0.2 < (expected[1] > 0).mean() < 0.9
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_array_equal(found, match(*arguments, 3))


def fitted(table):
    return dmc.BayesianMixture(random_state=0, n_jobs=1).fit(table)


def errors_with_and_without(truth, hidden_rows):
    table = truth.copy()
    table[hidden_rows, 0] = np.nan
    model = fitted(table)
    posterior, cols = model.posterior_, np.zeros(len(hidden_rows), np.int32)
    assert posterior.last_pass is not None
    refined = model.predict_continuous(hidden_rows, cols)
    plain = replace(posterior, last_pass=None).expect(table, hidden_rows, cols, 1)
    return [np.sqrt(np.mean((own - truth[hidden_rows, 0]) ** 2)) for own in (refined, plain)]


def test_repeated_rows_are_filled_from_their_twins():
    truth = np.tile(np.random.default_rng(0).normal(size=(300, 5)), (2, 1))
    refined, plain = errors_with_and_without(truth, np.arange(100))
    assert refined < 0.1 < 0.7 < plain


def test_a_sharp_rule_is_filled_better():
    truth = np.random.default_rng(0).normal(size=(1500, 8))
    truth[:, 0] = 0.05 * truth[:, 0] + (truth[:, 1] > 0) + (np.abs(truth[:, 2]) > 1)
    refined, plain = errors_with_and_without(truth, np.arange(300))
    assert refined < 0.85 * plain


def test_a_straight_relation_still_extrapolates():
    truth = np.random.default_rng(0).normal(size=(1500, 4))
    truth[:, 0] = 0.3 * truth[:, 0] + truth[:, 1:].sum(axis=1)
    refined, plain = errors_with_and_without(truth, np.flatnonzero(truth[:, 1] > 0.7))
    assert refined < 1.03 * plain


@pytest.fixture(scope="module")
def rules():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.normal(size=(900, 3)), columns=["x", "z", "noise"])
    truth["grade"] = 1 + 2 * (truth["x"].abs() > 0.7) + rng.integers(3, size=900)
    truth["pay"] = 3 * (truth["z"] > 0) + rng.normal(size=900)
    truth["kind"] = np.where(
        truth["x"] * truth["z"] > 0, "same", np.where(truth["x"] > 0, "a", "b")
    )
    table = truth.mask(rng.random(truth.shape) < 0.2)
    table = pd.concat([table, table[:200].mask(rng.random((200, 6)) < 0.2)], ignore_index=True)
    return table, fitted(table)


def test_probabilities_and_intervals_follow_the_estimates(rules):
    table, model = rules
    rows, levels = table.index[table["grade"].isna()], np.arange(1.0, 6)
    means = model.predict_proba(rows, "grade", levels=levels) @ levels
    estimates = model.predict_continuous(rows, "grade")
    is_inside = np.abs(estimates - 3) < 1  # near an end, the levels cut the normals' tails off
    assert np.abs(means - estimates)[is_inside].mean() < 0.04
    rows = table.index[table["pay"].isna()]
    shares = np.linspace(0.025, 0.975, 20)
    means = np.mean([model.predict_interval(rows, "pay", share) for share in shares], axis=(0, 1))
    assert np.abs(means - model.predict_continuous(rows, "pay")).mean() < 0.04


def test_new_rows_and_a_saved_model_answer_as_the_fit_does(rules, tmp_path):
    table, model = rules
    assert model.posterior_.last_pass.donors is not None
    rows, places = np.nonzero(table[:60].isna().to_numpy())
    cols = table.columns[places]
    expected = model.predict_continuous(rows, cols)
    dmc.save(model, tmp_path / "model.dmc")
    loaded = dmc.load(tmp_path / "model.dmc")
    np.testing.assert_array_equal(loaded.predict_continuous(rows, cols), expected)
    new = model.observations_.take(model.observations_.row_codes < 60)
    np.testing.assert_allclose(loaded.predict_new_rows(new, rows, cols), expected, atol=1e-5)


@pytest.mark.parametrize(("part", "value"), [("children", 60_000), ("splits", 255), ("inputs", 12)])
def test_a_tree_that_points_outside_is_refused(rules, part, value):
    last_pass = copy.deepcopy(rules[1].posterior_.last_pass)
    getattr(last_pass.forests[5], part).flat[0] = value
    with pytest.raises(MismatchError):
        check_tree(last_pass, lambda own: shapes_of(type(own)), "pass")
