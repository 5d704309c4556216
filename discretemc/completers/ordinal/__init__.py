"""The Bayesian ordinal model, which is the default method."""

from discretemc.completers.ordinal.model import BayesianOrdinal

__all__ = ["BayesianOrdinal"]
