"""Splits, scores, tuning and comparison, for any completer."""

from discretemc.evaluation.comparison import compare, cross_validate, nested_cv
from discretemc.evaluation.lists import RANKING_METRICS
from discretemc.evaluation.metrics import accuracy, log_loss, mae, rmse
from discretemc.evaluation.scoring import METRICS, score, threshold_curve
from discretemc.evaluation.search import GridSearch
from discretemc.evaluation.splitting import holdout, holdout_by_row, holdout_by_time, splits

__all__ = [
    "METRICS",
    "RANKING_METRICS",
    "GridSearch",
    "accuracy",
    "compare",
    "cross_validate",
    "holdout",
    "holdout_by_row",
    "holdout_by_time",
    "log_loss",
    "mae",
    "nested_cv",
    "rmse",
    "score",
    "splits",
    "threshold_curve",
]
