"""Several chains of draws, and whether they agree."""

from typing import NamedTuple

import numpy as np

from discretemc._utils.arrays import Floats

MOST_RHAT = 1.2
"""Chains are taken to agree if ``split_rhat`` is no higher (Brooks and Gelman 1998)."""


class Chains(NamedTuple):
    """What ``sample_chains`` gives.

    Attributes
    ----------
    draws : array of shape (n_draws, n_cells)
        As from ``sample``.
    traces : array of shape (n_chains, n_steps, n_cols)
        The mean of each column's imputed values at each kept sweep, on the sampler's own scale.
        NaN for a column with no gap.
    """

    draws: Floats
    traces: Floats


def split_rhat(traces: Floats) -> Floats:
    """For each column, how much more all chains vary together than half of one does alone.

    It is near 1 if the chains agree and none still drifts. It is NaN for a column whose traces
    are NaN, and for chains of fewer than four steps.

    Parameters
    ----------
    traces : array of shape (n_chains, n_steps, n_cols)

    References
    ----------
    Gelman et al. (2013), "Bayesian data analysis", third edition, section 11.4.

    Examples
    --------
    >>> traces = np.random.default_rng(0).standard_normal((4, 1000, 2))
    >>> traces[0, :, 1] += 3
    >>> split_rhat(traces).round(1).tolist()
    [1.0, 1.7]
    """
    length = traces.shape[1] // 2
    if length < 2:
        return np.full(traces.shape[2], np.nan)
    halves = np.concatenate([traces[:, :length], traces[:, -length:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.sqrt((length - 1) / length + between / within)
    return np.where(np.ptp(halves, axis=(0, 1)) == 0, 1.0, rhat)
