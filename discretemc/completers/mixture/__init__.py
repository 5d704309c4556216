"""A Bayesian mixture for tall tables."""

from discretemc.completers.mixture.model import MOST_COLUMNS, BayesianMixture

__all__ = ["MOST_COLUMNS", "BayesianMixture"]
