"""What `ordinal` and `odmc` learn from the reverse tie and from a node's other role."""

import numpy as np
import pytest

import discretemc as dmc
from discretemc.evaluation import log_loss, rmse

N_NODES = 120


def planted(reciprocity, density=0.5):
    """A network whose noise is correlated between a tie and its reverse, and its whole matrix."""
    rng = np.random.default_rng(0)
    giving, getting = rng.normal(0, 0.5, (2, N_NODES))
    shared, own = rng.normal(size=(2, N_NODES, N_NODES))
    noise = np.sqrt(reciprocity / 2) * (shared + shared.T) + np.sqrt(1 - reciprocity) * own
    truth = np.digitize(giving[:, None] + getting + noise, [-1.5, -0.5, 0.5, 1.5])
    is_apart = ~np.eye(N_NODES, dtype=bool)
    is_seen = is_apart & (rng.random(truth.shape) < density)
    return (*np.nonzero(is_seen), truth[is_seen]), truth, is_seen, is_apart & ~is_seen


def both_fits(name, ties):
    forms = dmc.Observations.from_edges(ties, directed=True), dmc.Observations(*ties)
    return [dmc.create(name, random_state=0, n_jobs=1).fit(form) for form in forms]


@pytest.mark.parametrize("name", ["ordinal", "odmc"])
def test_the_reverse_tie_helps_where_ties_are_returned_and_does_no_harm_elsewhere(name):
    for reciprocity, most in (0.8, 0.75), (0, 1.01):
        ties, truth, is_seen, is_gap = planted(reciprocity)
        cells = np.nonzero(is_gap & is_seen.T)
        errors = [rmse(truth[cells], m.predict_continuous(*cells)) for m in both_fits(name, ties)]
        assert errors[0] < most * errors[1]


@pytest.mark.parametrize("name", ["ordinal", "odmc"])
def test_a_node_that_has_given_no_tie_is_judged_by_those_it_got(name):
    rng = np.random.default_rng(0)
    warmth = rng.normal(size=300)
    rows, cols = np.nonzero(rng.random((300, 300)) < 0.01 + 0.1 * (np.arange(300) < 60)[:, None])
    truth = warmth[rows] + warmth[cols] + rng.normal(0, 0.3, len(rows))
    is_seen = rows < 260
    ties = rows[is_seen], cols[is_seen], truth[is_seen]
    cells = rows[~is_seen], cols[~is_seen]
    errors = [rmse(truth[~is_seen], m.predict_continuous(*cells)) for m in both_fits(name, ties)]
    assert errors[0] < 0.9 * errors[1]


def test_probabilities_and_draws_reflect_the_reverse_tie():
    ties, truth, is_seen, is_gap = planted(0.8)
    model, plain = both_fits("ordinal", ties)
    cells = np.nonzero(is_gap & is_seen.T)
    chances = model.predict_proba(*cells)
    plain_loss = log_loss(truth[cells], plain.predict_proba(*cells), plain.levels_)
    assert log_loss(truth[cells], chances, model.levels_) < plain_loss - 0.2
    np.testing.assert_allclose(chances @ model.levels_, model.predict_continuous(*cells), atol=0.01)
    low, high = model.predict_interval(*cells)
    assert np.mean((low <= truth[cells]) & (truth[cells] <= high)) > 0.9
    assert rmse(model.sample(*cells, 24).mean(axis=0), chances @ model.levels_) < 0.2

    rows, cols = np.nonzero(np.triu(is_gap & is_gap.T))
    draws = model.sample(np.append(rows, cols), np.append(cols, rows), 24)
    one_way, other_way = np.split(draws - draws.mean(axis=0), 2, axis=1)
    assert 0.5 < np.corrcoef(one_way.ravel(), other_way.ravel())[0, 1] < 0.85


@pytest.mark.parametrize("name", ["ordinal", "odmc"])
def test_a_new_nodes_ties_are_used_at_once_and_after_saving(name, tmp_path):
    model = both_fits(name, planted(0.8)[0])[0]
    model.partial_fit(dmc.Observations([500, 500], [1, 2], [0, 4]))
    dmc.save(model, tmp_path / "model")
    cold, warm = dmc.load(tmp_path / "model").predict_continuous([1, 2], 500)
    assert [cold, warm] == model.predict_continuous([1, 2], 500).tolist()
    assert warm > cold + 1
    assert np.isfinite(model.predict_continuous([900, 1, 900], [1, 900, 901])).all()
