"""A Bayesian mixture for tall tables."""
