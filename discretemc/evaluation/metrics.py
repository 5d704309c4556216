"""Measures of how far predictions are from the truth."""

from typing import Any

import numpy as np
from scipy.linalg import norm

from discretemc._utils.arrays import Floats

LEAST_PROBABILITY = 1e-15


def _paired(truth: Any, predictions: Any, dtype: Any = np.float64) -> tuple[Any, Any]:
    truth, predictions = np.asarray(truth, dtype), np.asarray(predictions, dtype)
    if truth.ndim != 1 or truth.shape != predictions.shape or not len(truth):
        raise ValueError(
            "the truth and the predictions must be flat, not empty and of one length, but have "
            f"shapes {truth.shape} and {predictions.shape}"
        )
    return truth, predictions


def rmse(truth: Any, predictions: Any) -> float:
    """The root mean squared error.

    Examples
    --------
    >>> rmse([1, 2, 3, 4], [1, 2, 3, 8])
    2.0
    """
    errors = np.subtract(*_paired(truth, predictions))
    return float(norm(errors, check_finite=False) / np.sqrt(len(errors)))  # norm cannot overflow


def mae(truth: Any, predictions: Any) -> float:
    """The mean absolute error.

    Examples
    --------
    >>> mae([1, 2, 3, 4], [1, 2, 3, 8])
    1.0
    """
    return float(np.abs(np.subtract(*_paired(truth, predictions))).mean())


def accuracy(truth: Any, predictions: Any) -> float:
    """The share of predictions that are exactly right.

    Examples
    --------
    >>> accuracy([1, 2, 3, 4], [1, 2, 3, 8])
    0.75
    """
    truth, predictions = _paired(truth, predictions, None)
    return float(np.mean(truth == predictions))


def log_loss(truth: Any, probabilities: Any, levels: Any) -> float:
    """The mean of minus the natural log of the probability given to the true level.

    ``probabilities`` has a line for each true value and a column for each of the rising
    ``levels``. A probability below 1e-15, or a value that is no level, counts as 1e-15.

    Examples
    --------
    >>> round(log_loss([1, 2], [[0.5, 0.5], [0.5, 0.5]], levels=[1, 2]), 3)
    0.693
    """
    truth, levels = np.asarray(truth, np.float64), np.asarray(levels, np.float64)
    probabilities = np.asarray(probabilities)
    if probabilities.shape != (len(truth), len(levels)) or not probabilities.size:
        raise ValueError(
            f"probabilities for {len(truth):,} values and {len(levels):,} levels "
            f"cannot have shape {probabilities.shape}"
        )
    slots = np.searchsorted(levels, truth).clip(max=len(levels) - 1)
    given: Floats = np.where(levels[slots] == truth, probabilities[np.arange(len(truth)), slots], 0)
    return float(-np.log(np.maximum(given, LEAST_PROBABILITY), dtype=np.float64).mean())
