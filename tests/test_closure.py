import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import null_space

import discretemc as dmc
from discretemc import _kernels
from discretemc.completers import closure


def table_of(mask):
    return np.where(mask, 1.0, np.nan)


def jacobian_test(mask, rank, rng):
    """A cell is completable when its gradient lies in the span of the observed cells'."""
    n_rows, n_cols = mask.shape
    u, v = rng.normal(size=(n_rows, rank)), rng.normal(size=(n_cols, rank))
    jacobian = np.hstack([np.kron(np.eye(n_rows), v), np.kron(u, np.eye(n_cols))])
    observed = jacobian[mask.ravel()]
    full = np.linalg.matrix_rank(observed)
    ranks = [np.linalg.matrix_rank(np.vstack([observed, line])) for line in jacobian]
    return np.reshape(ranks, mask.shape) == full


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_equals_the_jacobian_rank_test(rank, build, monkeypatch):
    for kernel in ("tangent", "peeling"):
        monkeypatch.setattr(closure, kernel, _kernels.load(kernel, build))
    rng, n_mixed = np.random.default_rng(rank), 0
    for trial in range(60):
        n_rows, n_cols = rng.integers(2, 11, 2)
        needed = rank * max(n_rows + n_cols - rank, 1) / (n_rows * n_cols)
        mask = rng.random((n_rows, n_cols)) < needed * rng.uniform(0.8, 1.5)
        if trial % 4 == 0:  # two blocks with few ties, or none
            mask = np.equal.outer(np.arange(n_rows) % 2, np.arange(n_cols) % 2)
            mask |= rng.random(mask.shape) < 0.03 * (trial % 8 + trial % 3)
        mask[0, 0] = True
        expected = jacobian_test(mask, rank, rng)
        assert_array_equal(dmc.completable(table_of(mask), rank=rank), expected)
        n_mixed += expected[~mask].any() and not expected.all()
    assert n_mixed >= 2


@pytest.mark.parametrize("sample", [1, 4])
@pytest.mark.parametrize("degree", [6, 7, 8, 9, 11])
def test_sparse_patterns_with_no_full_block_agree_with_the_null_space(degree, sample, monkeypatch):
    monkeypatch.setattr(closure, "_SAMPLE", sample)
    monkeypatch.setattr(closure, "_BATCH", 7)
    rng, n, rank = np.random.default_rng(degree), 70, 4
    weights = np.linspace(0.4, 1.6, n)
    mask = rng.random((n, n)) < np.outer(weights, weights) * degree / n
    u, v = rng.normal(size=(2, n, rank))
    jacobian = np.hstack([np.kron(np.eye(n), v), np.kron(u, np.eye(n))])
    moves = np.linalg.norm(jacobian @ null_space(jacobian[mask.ravel()]), axis=1)
    assert_array_equal(dmc.completable(table_of(mask), rank=rank).ravel(), moves < 1e-8)


def scattered(n, n_entries):
    cells = np.random.default_rng(0).choice(n * n, n_entries, replace=False)
    return dmc.Observations(cells // n, cells % n, np.ones(n_entries))


def test_a_large_sparse_pattern_is_answered_and_a_far_larger_one_refused():
    seen = scattered(3000, 40_000)
    expected = np.outer(seen.row_counts >= 5, seen.col_counts >= 5)
    expected[seen.row_codes, seen.col_codes] = True
    assert_array_equal(dmc.completable(seen, rank=5), expected)
    with pytest.raises(ValueError, match=r"the limit is 3e\+10"):
        dmc.completable(scattered(30_000, 400_000), [0], [0], rank=5)


def test_completable_without_any_minor():
    mask = ~np.eye(4, dtype=bool)
    assert dmc.completable(table_of(mask), rank=2).all()
    found = dmc.RLMC(2).fit(np.where(mask, np.random.default_rng(0).random((4, 4)), np.nan))
    assert (found.explain(range(4), range(4))["rank"] < 2).all()


def test_a_long_chain_needs_no_tolerance():
    steps = np.subtract.outer(np.arange(400), np.arange(400))
    mask = np.isin(steps, [-3, -1, 0, 2, 6])
    inner = np.s_[20:-20, 20:-20]
    assert dmc.completable(table_of(mask), rank=2)[inner].all()
    assert_array_equal(dmc.completable(table_of(mask), rank=3)[inner], mask[inner])


def test_a_tall_table_is_completable_in_rows_with_enough_entries():
    mask = np.random.default_rng(0).random((100_000, 20)) < 0.2
    expected = mask | (mask.sum(axis=1, keepdims=True) >= 3)
    assert_array_equal(dmc.completable(table_of(mask), rank=3), expected)


def test_chosen_cells_by_label():
    seen = dmc.Observations(list("aabc"), list("xyxz"), [1, 2, 3, 4])
    answers = dmc.completable(seen, list("bbaq"), list("yzxx"), rank=1)
    assert answers.tolist() == [True, False, True, False]
    assert dmc.completable(seen, "b", ["x", "y"], rank=5).tolist() == [True, False]
    assert not len(dmc.completable(seen, [], [], rank=1))
    assert not dmc.completable(seen.take(slice(0)), rank=1).any()


def test_refusals(monkeypatch):
    table = table_of(~np.eye(4, dtype=bool))
    with pytest.raises(ValueError, match="rank"):
        dmc.completable(table, rank=0)
    with pytest.raises(ValueError, match="both rows and cols"):
        dmc.completable(table, [0], rank=1)
    monkeypatch.setattr(closure, "MOST_OPERATIONS", 10)
    with pytest.raises(ValueError, match="the limit is"):
        dmc.completable(table, rank=2)
