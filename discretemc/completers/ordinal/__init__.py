"""The Bayesian ordinal model."""

from discretemc.completers.ordinal.model import BayesianOrdinal

__all__ = ["BayesianOrdinal"]
