"""RLMC's sums against the minors that define them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rlmc_support import everywhere, fit, gaps, rmse, tall
from rlmc_support import route as route

import discretemc as dmc
from discretemc import _kernels
from discretemc.completers.rlmc import lines, sources


@pytest.fixture
def kernels(build, monkeypatch):
    for module in (lines, sources):
        monkeypatch.setattr(module, "set_sums", _kernels.load("set_sums", build))
    monkeypatch.setattr(sources, "minors", _kernels.load("minors", build))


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
