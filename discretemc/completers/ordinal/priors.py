"""The sampler's steps for one side's hyperparameters, which need only sums over its lines."""

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import gammaln

from discretemc._utils.arrays import Floats, Integers, Singles

_COVARIANCE_SCALE = 0.25
_RIDGE_SHAPE, _RIDGE_RATE = 0.5, 1e-3
_LEAST_ROW_SHAPE = 4.0  # below this, rows are written off as noise and predictions suffer
_VAGUE_RIDGE = 1e-2
_SHAPES = np.geomspace(1.0, 200.0, 400)
_SHAPE_TERMS = _SHAPES * np.log(_SHAPES) - gammaln(_SHAPES)
_SHAPE_PRIOR = -0.5 * np.log(_SHAPES / 8) ** 2


def _inverse_root(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor."""
    return dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


def draw_regression(
    n_lines: float,
    feature_gram: Floats,
    feature_sums: Floats,
    factor_gram: Floats,
    ridges: Floats,
    groups: Integers,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """``coefficients, root, ridges`` for factors ~ Normal(features @ coefficients, root @ root.T).

    The covariance is inverse Wishart and the coefficients matrix normal, with a gamma ridge for
    each group of features but the first, which is the constant.
    """
    n_free = len(factor_gram)
    ridges[0] = _VAGUE_RIDGE
    diagonal = ridges[groups] + 1e-6 * np.diag(feature_gram)
    whiten = _inverse_root(feature_gram + np.diag(diagonal))
    explained = whiten @ feature_sums
    # The second term covers the rounding of sums taken in single precision.
    least_scatter = _COVARIANCE_SCALE + 1e-6 * np.trace(factor_gram)
    scatter = factor_gram - explained.T @ explained + least_scatter * np.eye(n_free)
    bartlett = np.tril(rng.standard_normal((n_free, n_free)), -1)
    bartlett.flat[:: n_free + 1] = np.sqrt(rng.chisquare(n_lines + n_free + 1 - np.arange(n_free)))
    root = np.linalg.cholesky(scatter) @ dtrtri(bartlett, lower=True)[0].T
    standard = whiten.T @ (
        np.linalg.solve(root, explained.T).T + rng.standard_normal(explained.shape)
    )
    squares = np.bincount(groups, np.square(standard).sum(axis=1))
    ridges = rng.standard_gamma(_RIDGE_SHAPE + n_free * np.bincount(groups) / 2) / (
        _RIDGE_RATE + squares / 2
    )
    return standard @ root.T, root, ridges


def draw_noise_prior(
    precision: Singles, mean: float | None, rng: np.random.Generator
) -> tuple[float, float]:
    """``shape, rate`` of the gamma that the precisions come from; its mean may be held fixed."""
    n, total = len(precision), precision.sum(dtype=np.float64)
    log_total = np.log(precision).sum(dtype=np.float64)
    if mean is None:  # the rate has the scale-free prior exp(-rate / 1000) / rate, integrated out
        log_density = gammaln(n * _SHAPES) - n * gammaln(_SHAPES)
        log_density += _SHAPES * (log_total - n * np.log(total + 1e-3))
    else:
        log_density = n * _SHAPE_TERMS + _SHAPES * (log_total - total / mean - n * np.log(mean))
        log_density[_SHAPES < _LEAST_ROW_SHAPE] = -np.inf
    shape = float(_SHAPES[np.argmax(log_density + _SHAPE_PRIOR + rng.gumbel(size=len(_SHAPES)))])
    if mean is None:
        return shape, float(rng.standard_gamma(n * shape) / (total + 1e-3))
    return shape, shape / mean
