"""What an analyst estimates from one complete table."""

import numpy as np
import pandas as pd
from scipy.special import expit

Estimates = dict[str, tuple[float, float]]
"""Each term's estimate and its variance."""

_NEWTON_STEPS = 8


def mean_of(column: pd.Series) -> tuple[float, float]:
    values = column.to_numpy(float)
    return values.mean(), values.var(ddof=1) / len(values)


def _with_intercept(predictors: pd.DataFrame) -> np.ndarray:
    return np.column_stack([np.ones(len(predictors)), predictors.to_numpy(float)])


def _by_name(predictors: pd.DataFrame, slopes: np.ndarray, covariance: np.ndarray) -> Estimates:
    return {name: (slopes[k], covariance[k, k]) for k, name in enumerate(predictors, 1)}


def regression(outcome: pd.Series, predictors: pd.DataFrame) -> Estimates:
    """The slopes of least squares with an intercept."""
    design, values = _with_intercept(predictors), outcome.to_numpy(float)
    inverse = np.linalg.inv(design.T @ design)
    slopes = inverse @ design.T @ values
    noise = np.square(values - design @ slopes).sum() / (len(design) - len(slopes))
    return _by_name(predictors, slopes, noise * inverse)


def glm(outcome: pd.Series, predictors: pd.DataFrame, family: str) -> Estimates:
    """The slopes of a "logistic" or "poisson" regression with an intercept."""
    design, values = _with_intercept(predictors), outcome.to_numpy(float)
    slopes = np.zeros(design.shape[1])
    slopes[0] = np.log(values.mean())
    for _ in range(_NEWTON_STEPS):
        means = expit(design @ slopes) if family == "logistic" else np.exp(design @ slopes)
        weights = means * (1 - means) if family == "logistic" else means
        covariance = np.linalg.inv(design.T * weights @ design)
        slopes += covariance @ design.T @ (values - means)
    return _by_name(predictors, slopes, covariance)
