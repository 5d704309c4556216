"""The kernel against a plain reading of the paper's equations."""

import numpy as np
import pytest

import discretemc as dmc
from discretemc import _kernels
from discretemc.completers.odmc.blocks import Blocks, Grid
from discretemc.completers.odmc.factors import BIAS_STEP, KEEP, STEP, Factors
from discretemc.completers.odmc.intervals import Intervals
from discretemc.core.shards import balanced_cuts

MU, GAMMA, ETA = 0.02, 0.1, 0.7
D = np.array([0.4, 0.3, 0.7, 0.5, 0.6, 0.45])  # d[t] lies between the levels t and t + 1


def misses(x, level, d, margin=0.0):
    """The two terms of equation 4, before squaring."""
    return max(x - level - d[level] + margin, 0), max(-x + level - 1 + d[level - 1] + margin, 0)


def objective(u, v, level, d):
    """Equation 6."""
    over, under = misses(u @ v, level, d)
    priors = GAMMA * (u @ u + v @ v) + ETA * ((d[level] - 0.5) ** 2 + (d[level - 1] - 0.5) ** 2)
    return (over**2 + under**2 + priors) / 2


def slope(function, point):
    steps = 1e-6 * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / 2e-6 for h in steps])


def problem(rank, strips, momentum=0.0):
    seen = dmc.datasets.make_ratings(40, 30, random_state=0).train
    # In the data's own units the kernel's scores are the paper's, short of the compressed tails.
    units = dmc.Units(np.full(31, 3.0), np.ones(31))
    intervals = Intervals.of(seen.scales, units)
    cuts = [balanced_cuts(counts, strips) for counts in (seen.row_counts, seen.col_counts)]
    blocks = Blocks.pack(seen, range(strips), Grid(*cuts, 5, 3), intervals, seed=1, n_threads=2)
    sides = [Factors.zeros(n, rank, momentum) for n in seen.shape]
    for seed, side in enumerate(sides):
        side.randomize(slice(None), rank, 0, seed, 2 / rank**0.25)
        side.scalars[:, STEP], side.scalars[:, KEEP] = MU, 1 - MU * GAMMA
    return seen, blocks, *sides, intervals.table(D, 0.0) + np.float32(3), intervals


def visits(blocks, twist):
    """(row, column, level) stratum by stratum; the kernel's own order must give the same."""
    grid = blocks.grid
    for stratum in range(grid.size):
        for strip in range(grid.size):
            other = strip ^ stratum ^ twist
            block = strip * grid.size + other
            for cell, slot in blocks.entries[slice(*blocks.offsets[block : block + 2])].tolist():
                yield grid.row_cuts[strip] + (cell >> 5), grid.col_cuts[other] + cell % 32, slot + 1


def test_an_epoch_visits_every_entry_once():
    seen, blocks, *_ = problem(4, strips=4)
    expected = zip(seen.row_codes, seen.col_codes, seen.values, strict=True)
    assert sorted(visits(blocks, twist=3)) == sorted(expected)


@pytest.mark.parametrize(("rank", "momentum"), [(3, 0), (16, 0), (20, 0), (32, 0), (5, 0.6)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_steps_follow_the_gradient_of_equation_6(build, rank, momentum, n_threads):
    _, blocks, rows, cols, table, intervals = problem(rank, 4, momentum)
    u, v = rows.vectors[:, :rank].astype(float), cols.vectors[:, :rank].astype(float)
    last_u, last_v, d_slope, loss = np.zeros_like(u), np.zeros_like(v), np.zeros(6), 0.0
    for i, j, level in visits(blocks, twist=2):
        point = np.concatenate([u[i], v[j], D])
        gradient = slope(lambda p, k=level: objective(p[:rank], p[rank:-6], k, p[-6:]), point)
        loss += np.square(misses(u[i] @ v[j], level, D)).sum()
        last_u[i] = momentum * last_u[i] - MU * gradient[:rank]
        last_v[j] = momentum * last_v[j] - MU * gradient[rank:-6]
        u[i] += last_u[i]
        v[j] += last_v[j]
        d_slope += gradient[-6:]

    sgd = _kernels.load("sgd", build)
    losses, missed = sgd.sweep(blocks, rows, cols, table, range(4), 2, momentum, n_threads)
    np.testing.assert_allclose(rows.vectors[:, :rank], u, atol=1e-4)
    np.testing.assert_allclose(cols.vectors[:, :rank], v, atol=1e-4)
    assert not rows.vectors[:, rank:].any()
    assert losses.sum() == pytest.approx(loss, rel=1e-4)
    counts = intervals.entries_beside(blocks.slot_counts)
    gradient = intervals.gradient(D, missed * sgd.MISS_UNIT, counts, ETA)
    np.testing.assert_allclose(gradient, d_slope, rtol=1e-4, atol=1e-3)


def test_biases_and_margin(build):
    _, blocks, rows, cols, _, intervals = problem(8, strips=2)
    rows.scalars[:, BIAS_STEP], cols.scalars[:, BIAS_STEP] = 0.05, 0.03
    rows.scalars[:, STEP] = cols.scalars[:, STEP] = 0
    rows.scalars[:, KEEP] = cols.scalars[:, KEEP] = 1
    scores, a, b = rows.vectors @ cols.vectors.T + 3, np.zeros(40), np.zeros(30)
    for i, j, level in visits(blocks, twist=0):
        over, under = misses(scores[i, j] + a[i] + b[j], level, D, margin=0.5)
        a[i] -= 0.05 * (over - under)
        b[j] -= 0.03 * (over - under)
    table = intervals.table(D, 0.5)
    _kernels.load("sgd", build).sweep(blocks, rows, cols, table, range(2), 0, 0.0, 1)
    np.testing.assert_allclose(np.r_[rows.biases, cols.biases], np.r_[a, b], atol=1e-4)


def test_a_cell_always_fits_its_word():
    counts = np.ones(3_000_000, np.int64)
    grid = Grid.of(counts, counts)
    assert np.diff(grid.row_cuts).max() << grid.col_bits <= 2**32
    assert np.diff(grid.col_cuts).max() <= 1 << grid.col_bits


def test_the_callers_denormals_survive_a_fit():
    dmc.ODMC(n_epochs=1).fit(dmc.datasets.make_ratings(20, 20, random_state=0).train)
    assert np.float32(1e-38) / np.float32(100) > 0
