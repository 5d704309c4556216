"""The sampler's steps against exact answers."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_ndtr, ndtr

from discretemc import _kernels
from discretemc.completers.ordinal import priors
from discretemc.completers.ordinal.chain import RELAXED, singles
from discretemc.completers.ordinal.lines import SamplerLines

CUTS = singles(np.array([-1e6, -0.6, 0.3, 1e6]))
FIXED_NOISE = {"shape": 1e12, "rate": 1e12, "scales_prior": False, "most_precision": 1e5}


def copies_of_a_line(n, segments, fractions=()):
    """n lines with the same entries, and so n independent chains with the same posterior."""
    size = len(segments)
    return SamplerLines.of(
        np.arange(n + 1) * size,
        np.pad(np.tile(np.arange(size, dtype=np.int32), n), (0, 8)),
        np.pad(np.tile(np.array(segments, np.int32), n), (0, 8)),
        singles(np.tile(fractions, n)),
        np.arange(n, dtype=np.uint64),
    )


def run_chains(build, lines, design, n_steps, cuts=CUTS, weights=None, **move):
    gibbs = _kernels.load("gibbs", build)
    n, n_free = len(lines.streams), move["n_free"]
    means = np.zeros((n, design.shape[1]), np.float32)
    means[:, n_free] = 1
    state = means, np.ones(n, np.float32)
    shared = singles(design), singles(np.ones(len(design)) if weights is None else weights), cuts
    move = {"step": RELAXED[0], "jitter": RELAXED[1]} | FIXED_NOISE | move
    for key in np.random.default_rng(0).integers(2**63, size=n_steps).tolist():
        state = gibbs.draw_lines(lines, state[0], means, state[1], *shared, move, key)
    return state[0][:, :n_free].astype(float), state[1].astype(float)


@pytest.mark.parametrize("scales_prior", [False, True])
def test_ordinal_draws_match_a_posterior_found_by_quadrature(build, scales_prior):
    design = np.zeros((5, 8))
    design[:, :3] = np.random.default_rng(1).normal(size=(5, 3))
    segments, weights = np.array([0, 2, 1, 2, 1]), np.array([1, 2, 0.5, 1, 3])
    factors, precision = run_chains(
        build, copies_of_a_line(10000, segments), design, 40, weights=weights,
        n_free=2, shape=3, rate=3, scales_prior=scales_prior,
    )  # fmt: skip

    axis = np.linspace(-6, 6, 81)
    x, y, s = (a.ravel() for a in np.meshgrid(axis, axis, np.linspace(0.01, 5, 60)))
    scores = np.column_stack([x, y, np.ones_like(x)]) @ design[:, :3].T
    root = np.sqrt(s[:, None] * weights)
    masses = ndtr((CUTS[segments + 1] - scores) * root) - ndtr((CUTS[segments] - scores) * root)
    tightness = s if scales_prior else 1
    density = masses.prod(axis=1) * s**2 * np.exp(-3 * s)
    density *= tightness * np.exp(-tightness * (x**2 + y**2) / 2)
    exact, drawn = np.array([x, y, s]), np.vstack([factors.T, precision])
    assert drawn.mean(axis=1) == pytest.approx(np.average(exact, 1, density), abs=0.02)
    assert np.cov(drawn) == pytest.approx(np.cov(exact, aweights=density, ddof=0), abs=0.02)


def test_exact_values_give_the_normal_posterior_across_blocks(build):
    rng = np.random.default_rng(2)
    design = np.zeros((150, 24))
    design[:, :20] = 0.15 * (rng.normal(size=(150, 20)) + 0.4 * rng.normal(size=(150, 1)))
    values, weights = rng.normal(size=150), rng.uniform(0.5, 2, 150)
    lines, unit = copies_of_a_line(4000, [0] * 150, values), singles(np.array([0, 1]))
    factors, _ = run_chains(build, lines, design, 15, unit, weights, n_free=19)
    free, offsets = design[:, :19], design[:, 19]
    covariance = np.linalg.inv(free.T * weights @ free + np.eye(19))
    mean = covariance @ (free.T * weights) @ (values - offsets)
    standard = np.linalg.solve(np.linalg.cholesky(covariance), (factors - mean).T)
    assert np.abs(standard.mean(axis=1)).max() < 0.06
    assert np.abs(np.cov(standard) - np.eye(19)).max() < 0.08
    assert stats.kstest(standard.ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize("score", [-500, -40, -8, -2, 0, 5, 12, 300])
@pytest.mark.parametrize("segment", [0, 1, 2])
def test_latent_values_are_right_far_out_in_the_tails(build, score, segment):
    design = np.zeros((1, 8))
    design[0, :2] = 1, score
    lines = copies_of_a_line(4000, [segment])
    factors, _ = run_chains(build, lines, design, 1, n_free=1, step=1, jitter=0)
    residuals = 2 * factors[:, 0]  # one entry of unit weight moves the factor half way
    low, high = CUTS[segment : segment + 2].astype(float) - score
    exact = stats.truncnorm.ppf(np.arange(0.5, 1000) / 1000, low, high).mean()
    assert residuals.mean() == pytest.approx(exact, abs=0.05 if abs(score) < 9 else 0.12)
    assert np.all(
        (residuals > low - 0.01 * (1 + abs(low))) & (residuals < high + 0.01 * (1 + abs(high)))
    )


def test_cut_derivatives_match_finite_differences(build):
    rng = np.random.default_rng(3)
    segments = rng.integers(4, size=200)
    fractions = np.where(segments == 2, rng.random(200), np.nan)
    design, weights = 0.3 * rng.normal(size=(200, 8)), rng.uniform(0.5, 2, 200)
    factors, cuts = rng.normal(size=(1, 8)), np.array([-1e6, -0.7, 0.1, 0.8, 1e6])
    scores, root = design @ factors[0], np.sqrt(1.5 * weights)

    def log_likelihood(cuts):
        low, high = (cuts[segments] - scores) * root, (cuts[segments + 1] - scores) * root
        on_step = log_ndtr(high) + np.log1p(-np.exp(log_ndtr(low) - log_ndtr(high)))
        return np.where(segments == 2, -((low + fractions * (high - low)) ** 2) / 2, on_step).sum()

    def slope(function, k):
        step = 1e-4 * np.eye(5)[k]
        return lambda at: (function(at + step) - function(at - step)) / 2e-4

    found = _kernels.load("gibbs", build).cut_derivatives(
        copies_of_a_line(1, segments, fractions),
        *map(singles, (factors, np.array([1.5]), design, weights, cuts)),
    )
    for k in 1, 2, 3:
        first = slope(log_likelihood, k)
        expected = first(cuts), -slope(first, k)(cuts), -slope(first, k + 1)(cuts)
        assert found[k] == pytest.approx(expected, rel=1e-3, abs=0.05)


def test_regression_draws_have_the_conjugate_moments():
    rng = np.random.default_rng(4)
    features = np.column_stack([np.ones(30), rng.normal(size=(30, 2))])
    factors = features @ rng.normal(size=(3, 2)) + rng.normal(size=(30, 2)) @ [[1, 0.5], [0, 0.7]]
    sums = 30, features.T @ features, features.T @ factors, factors.T @ factors
    groups = np.array([0, 1, 1])
    draws = [priors.draw_regression(*sums, np.array([0, 2.0]), groups, rng) for _ in range(3000)]
    precision = sums[1] + np.diag([0.01, 2, 2])
    mean = np.linalg.solve(precision, sums[2])
    covariance = (sums[3] - mean.T @ precision @ mean + 0.25 * np.eye(2)) / 30
    coefficients = np.array([draw[0] for draw in draws])
    assert coefficients.mean(axis=0) == pytest.approx(mean, abs=0.02)
    assert np.mean([root @ root.T for _, root, _ in draws], 0) == pytest.approx(covariance, 0.03)
    spread = np.outer(np.diag(np.linalg.inv(precision)), np.diag(covariance))
    assert coefficients.var(axis=0) == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize("mean", [None, 1.0])
def test_the_noise_prior_is_recovered(mean):
    rng = np.random.default_rng(5)
    precision = singles(rng.gamma(7, (mean or 50) / 7, 20000))
    shape, rate = priors.draw_noise_prior(precision, mean, rng)
    assert (shape, shape / rate) == pytest.approx((7, mean or 50), rel=0.05)


@pytest.mark.parametrize("n", [1, 255, 20001])
def test_tall_products_match_numpy_on_any_threads(build, n):
    tall, rng = _kernels.load("tall", build), np.random.default_rng(6)
    left, right, small = (singles(rng.normal(size=s)) for s in [(n, 11), (n, 16), (11, 24)])
    weights = singles(rng.random(n))
    assert tall.times(left, small, 2) == pytest.approx(left @ small, abs=1e-4)
    assert tall.cross(left, right, 2, weights) == pytest.approx(left.T * weights @ right, abs=1e-2)
    assert np.array_equal(tall.cross(left, right, 1), tall.cross(left, right, 3))


def test_score_variances_match_numpy(build):
    rng = np.random.default_rng(7)
    left, right = singles(3 + rng.normal(size=(2, 9, 16, 24)))
    rows, cols = rng.integers(9, size=(2, 50), dtype=np.int32)
    found = _kernels.load("predictive", build).score_variances(left, right, rows, cols)
    assert found == pytest.approx((left[rows] * right[cols]).sum(2).var(axis=1, ddof=1), rel=1e-4)
