"""What an analyst estimates from one complete table."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

Estimates = dict[str, tuple[float, float]]
"""Each term's estimate and its variance."""

Columns = Mapping[str, ArrayLike]

_NEWTON_STEPS = 8


def pick(table: Columns, *names: str) -> Columns:
    return {name: table[name] for name in names}


def mean_of(column: ArrayLike) -> tuple[float, float]:
    values = np.asarray(column, float)
    return values.mean(), values.var(ddof=1) / len(values)


def _with_intercept(predictors: Columns) -> np.ndarray:
    columns = [np.asarray(column, float) for column in predictors.values()]
    return np.column_stack([np.ones(len(columns[0])), *columns])


def _by_name(predictors: Columns, slopes: np.ndarray, covariance: np.ndarray) -> Estimates:
    return {name: (slopes[k], covariance[k, k]) for k, name in enumerate(predictors, 1)}


def regression(outcome: ArrayLike, predictors: Columns) -> Estimates:
    """The slopes of least squares with an intercept."""
    design, values = _with_intercept(predictors), np.asarray(outcome, float)
    inverse = np.linalg.inv(design.T @ design)
    slopes = inverse @ design.T @ values
    noise = np.square(values - design @ slopes).sum() / (len(design) - len(slopes))
    return _by_name(predictors, slopes, noise * inverse)


def glm(outcome: ArrayLike, predictors: Columns, family: str) -> Estimates:
    """The slopes of a "logistic" or "poisson" regression with an intercept."""
    design, values = _with_intercept(predictors), np.asarray(outcome, float)
    slopes = np.zeros(design.shape[1])
    slopes[0] = np.log(values.mean())
    for _ in range(_NEWTON_STEPS):
        means = expit(design @ slopes) if family == "logistic" else np.exp(design @ slopes)
        weights = means * (1 - means) if family == "logistic" else means
        covariance = np.linalg.inv(design.T * weights @ design)
        slopes += covariance @ design.T @ (values - means)
    return _by_name(predictors, slopes, covariance)
