"""The kernels and linear algebra of the classical methods, against dense NumPy."""

import numpy as np
import pytest

import discretemc as dmc
from discretemc import _kernels
from discretemc.completers.lowrank.algebra import (
    PartialSVD,
    Pattern,
    SparsePlusLowRank,
    padded,
    soft_threshold,
)


def sparse_matrix(n_rows=40, n_cols=300, density=0.6):
    """A dense array with zeros in its gaps, its mask, pattern and values. Row 1 is empty."""
    rng = np.random.default_rng(0)
    seen = rng.random((n_rows, n_cols)) < density
    seen[1] = False
    cells = (rng.normal(size=seen.shape) * seen).astype(np.float32)
    observations = dmc.Observations.from_table(np.where(seen, cells, np.nan))
    return cells, seen, Pattern(observations, 1), cells[seen]


def factors(n_lines, rank, seed=1):
    return np.random.default_rng(seed).standard_normal((n_lines, rank), np.float32)


@pytest.mark.parametrize("width", [8, 24, 32, 48])
def test_multiply(build, width):
    cells, _, pattern, values = sparse_matrix()
    dense = factors(300, width)
    product = _kernels.load("sparse", build).multiply(
        pattern.by_row.offsets, pattern.cols, values, dense
    )
    np.testing.assert_allclose(product, cells @ dense, atol=1e-4)


@pytest.mark.parametrize("rank", [1, 5, 8, 19])
def test_solve_is_each_rows_ridge_regression(build, rank):
    cells, seen, pattern, values = sparse_matrix()
    dense, root = factors(300, rank), factors(rank, rank, 2).astype(float)
    ridge = root @ root.T + np.eye(rank)
    weights = _kernels.load("sparse", build).solve(
        pattern.by_row.offsets, pattern.cols, values, padded(dense), ridge
    )
    expected = [
        np.linalg.solve(dense[own].T @ dense[own] + ridge, row @ dense)
        for row, own in zip(cells, seen, strict=True)
    ]
    np.testing.assert_allclose(weights[:, :rank], expected, atol=1e-5)


def test_solve_fits_rows_with_fewer_entries_than_unknowns():
    _, _, pattern, values = sparse_matrix(density=0.005)
    dense = factors(300, 8)
    weights = pattern.by_row.solve(values, dense, np.zeros((8, 8)))
    np.testing.assert_allclose(pattern.sample(weights, dense), values, atol=1e-3)


def test_threads_change_no_bit(build):
    _, _, pattern, values = sparse_matrix(500, 400)
    sparse, lines = _kernels.load("sparse", build), (pattern.by_row.offsets, pattern.cols, values)
    dense = factors(400, 32)
    for kernel, more in ((sparse.multiply, ()), (sparse.solve, (np.eye(32),))):
        assert np.array_equal(kernel(*lines, dense, *more, 1), kernel(*lines, dense, *more, 3))


def test_center_converges_to_ridge_regression_with_a_free_intercept(build):
    _, _, pattern, values = sparse_matrix(12, 9)
    targets, col = values + 2, np.zeros(9)
    lines = pattern.by_row.offsets, pattern.cols, targets, np.zeros(len(values))
    for _ in range(300):
        residuals, row, col, intercept = _kernels.load("sparse", build).center(
            *lines, col, pattern.col_counts, 2.0, 3.0
        )
    design = np.hstack(
        [np.eye(12)[pattern.rows], np.eye(9)[pattern.cols], np.ones((len(values), 1))]
    )
    ridge = np.diag([2.0] * 12 + [3.0] * 9 + [0.0])
    best = np.linalg.solve(design.T @ design + ridge, design.T @ targets)
    np.testing.assert_allclose([*row, *(col - intercept), intercept], best, atol=1e-6)
    np.testing.assert_allclose(residuals, targets - design @ best, atol=1e-5)


def test_track_follows_the_geodesics_of_the_paper(build):
    cells, seen, pattern, values = sparse_matrix(12, 30)
    expected = np.linalg.qr(factors(30, 3))[0].astype(float)
    basis, step, rows = padded(expected.astype(np.float32)), 0.02, np.arange(12, dtype=np.int32)
    done = _kernels.load("sparse", build).track(
        pattern.by_row.offsets, pattern.cols, values, rows, basis, 3, 0.0, step
    )
    assert done == 12
    for row, own in zip(np.delete(cells, 1, 0), np.delete(seen, 1, 0), strict=True):
        weights = np.linalg.lstsq(expected[own], row[own])[0]
        fitted = expected @ weights
        residual = (row - fitted) * own
        p, r = np.linalg.norm(fitted), np.linalg.norm(residual)
        angle = np.arctan(step * p * r / (1 + step * p**2))
        turn = (np.cos(angle) - 1) * fitted / p + np.sin(angle) * residual / r
        expected += np.outer(turn, weights / p)
    found = np.linalg.qr(basis[:, :3])[0]
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)


def test_pull_to_levels_takes_each_cells_best_level(build):
    rng = np.random.default_rng(0)
    even, uneven = np.float32([-1, 0, 1, 2]), np.float32([-2, -0.5, 0, 0.2, 3])
    truth = np.column_stack([rng.choice(even, 200), rng.choice(uneven, 200), rng.normal(size=200)])
    seen, scale = rng.random(truth.shape) < 0.5, 0.7
    pattern = Pattern(dmc.Observations.from_table(np.where(seen, truth, np.nan)), 1)
    low_rank, before = 2 * factors(200, 3), factors(200, 3, 2)
    row, col = factors(200, 1, 3)[:, 0], np.float32([0.1, -0.2, 0.3])
    cells, multipliers = low_rank.copy(), before.copy()
    _kernels.load("rounding", build).pull_to_levels(
        *(cells, multipliers, row, col, pattern.by_row.offsets, pattern.cols),
        truth[seen].astype(np.float32),
        np.float32([[-1, 0, 0], [1, 1, 1], [3, 0, 0]]),
        *(np.int32([1, 2]), np.int64([[0, 5], [5, 5]]), uneven, scale),
    )
    effects = row[:, None] + col
    chosen, wanted = cells - scale * multipliers + effects, low_rank + effects - scale * before
    np.testing.assert_allclose(
        multipliers, before + (chosen - effects - low_rank) / scale, atol=1e-4
    )
    for j, levels in enumerate([even, uneven, np.linspace(-12, 12, 24001)]):
        costs = (levels - wanted[:, [j]]) ** 2 / (2 * scale)
        costs += seen[:, [j]] * np.abs(levels - truth[:, [j]])
        np.testing.assert_allclose(chosen[:, j], levels[costs.argmin(axis=1)], atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 300), (300, 5), (3, 50)])
def test_partial_svd_thresholds_sparse_plus_low_rank(shape):
    cells, _, pattern, values = sparse_matrix(*shape)
    left, right = 3 * factors(shape[0], 2), factors(shape[1], 2, 2)
    u, s, vt = np.linalg.svd(cells + 0.5 * left @ right.T, full_matrices=False)
    threshold = (s[1] + s[2]) / 2
    svd = PartialSVD(right[:, :0], 10, np.random.default_rng(0))
    matrix = SparsePlusLowRank(pattern, values, ((0.5, left, right),))
    found_left, found_right, found = svd(matrix, soft_threshold(threshold), n_steps=15)
    np.testing.assert_allclose(found, s[:2] - threshold, rtol=1e-4)
    np.testing.assert_allclose(found_left @ found_right.T, u[:, :2] * found @ vt[:2], atol=1e-3)
