"""Optimal discrete matrix completion: low rank with learned thresholds, by SGD."""

from discretemc.completers.odmc.estimator import ODMC

__all__ = ["ODMC"]
