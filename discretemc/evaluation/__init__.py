"""Splits, scores, tuning and comparison, for any completer."""

from discretemc.evaluation.comparison import compare, cross_validate, nested_cv
from discretemc.evaluation.metrics import accuracy, log_loss, mae, rmse
from discretemc.evaluation.scoring import METRICS, score, threshold_curve
from discretemc.evaluation.search import GridSearch
from discretemc.evaluation.splitting import holdout, splits

__all__ = [
    "METRICS",
    "GridSearch",
    "accuracy",
    "compare",
    "cross_validate",
    "holdout",
    "log_loss",
    "mae",
    "nested_cv",
    "rmse",
    "score",
    "splits",
    "threshold_curve",
]
