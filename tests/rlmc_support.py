"""Tables and helpers that RLMC's tests share."""

import numpy as np
import pytest

import discretemc as dmc
from discretemc.completers.rlmc import sources


def tall(shape=(300, 8), rank=2, seen=0.6, noise=0.0, seed=0):
    """The paper's tables: the truth, its noisy copy, and that with gaps."""
    rng = np.random.default_rng(seed)
    truth = rng.random((shape[0], rank)) @ rng.random((rank, shape[1]))
    noisy = truth * (1 + noise * rng.uniform(-1, 1, shape))
    return truth, noisy, np.where(rng.random(shape) < seen, noisy, np.nan)


def gaps(table):
    return np.nonzero(np.isnan(table))


def everywhere(table):
    return tuple(np.indices(table.shape).reshape(2, -1))


def long_form(table, **options):
    rows, cols = np.nonzero(~np.isnan(table))
    return dmc.Observations(rows, cols, table[rows, cols], **options)


def fit(table, rank=None, **params):
    return dmc.RLMC(rank, **{"random_state": 0, "n_jobs": 1} | params).fit(table)


def rmse(estimates, truth):
    return np.sqrt(np.mean(np.square(estimates - np.asarray(truth))))


def staircase(n_each, n_cols=9):
    """Rank 2, and each row has three columns in a run: far cells need filled ones."""
    truth = tall((n_each * (n_cols - 2), n_cols))[0]
    first = np.arange(len(truth))[:, None] // n_each
    return truth, np.where(abs(np.arange(n_cols) - first - 1) <= 1, truth, np.nan)


@pytest.fixture(params=["stored", "local", "on its side"])
def route(request, monkeypatch):
    """Each way in which the sums are found."""
    if request.param != "stored":
        monkeypatch.setattr(sources, "MOST_STORED_SETS", 0)
        monkeypatch.setattr(sources, "DEFAULT_SETS", 800)
        monkeypatch.setattr(sources.LocalSearch, "_is_wide", request.param == "on its side")
