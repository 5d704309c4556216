"""Fills from rows that repeat a row's other values, as duplicates and repeated trials do."""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import donors
from discretemc._utils.arrays import Codes, Floats, Integers, Singles
from discretemc._utils.records import record

# The best donor's score, less the log of the pool's size, is about the log of the odds against a
# match by chance. These edges cut it into grades; below the first there is no donor.
_GRADE_EDGES = np.array([-2.0, 0.0, 2.0, 5.0, 9.0])
_PENALTY = 1.5  # for each value that differs
_LEAST_GAIN = 0.03  # of the squared error


@record("mixture.donors")
@dataclass(frozen=True, eq=False)
class Donors:
    """``pool`` is [column, row], and ``trust`` the donors' share of an answer, [column, grade]."""

    pool: Singles
    trust: Floats

    def find(self, rows: Singles, n_threads: int) -> tuple[Singles, Floats]:
        """For each cell, the mean of its donors and their share of its answer."""
        means, grades = _match(self.pool, rows, np.full(len(rows), -1, np.int32), n_threads)
        return means, self.trust[np.arange(len(self.pool)), grades]


def _match(pool: Singles, rows: Singles, places: Codes, n_threads: int) -> tuple[Singles, Integers]:
    """A repeated value is rewarded by the log of its rarity."""
    rewards = np.empty_like(rows)
    for col, column in enumerate(np.sort(pool, axis=1)):
        seen = column[~np.isnan(column)]
        counts = seen.searchsorted(rows[:, col], "right") - seen.searchsorted(rows[:, col])
        rewards[:, col] = np.log((len(seen) + 1) / (counts + (places < 0)).clip(1))
    edges = np.log(pool.shape[1]) + _GRADE_EDGES
    means, scores = donors.match(rows, rewards, places, pool, _PENALTY, edges[0], n_threads)
    return means, edges.searchsorted(scores)


def fit_donors(rows: Singles, estimates: Floats, n_threads: int) -> Donors | None:
    """Trust donors as far as they clearly improve on these out-of-sample estimates of the cells,
    which are NaN where there is none. None if that is of no use."""
    pool = np.pad(rows, ((0, -len(rows) % 8), (0, 0)), constant_values=np.nan).T.copy()
    means, grades = _match(pool, rows, np.arange(len(rows), dtype=np.int32), n_threads)
    errors = rows - estimates
    is_scored = ~np.isnan(errors) & (grades > 0)
    shape = len(pool), len(_GRADE_EDGES) + 1
    groups = np.nonzero(is_scored)[1] * shape[1] + grades[is_scored]
    total_error = np.nansum(errors**2)
    errors, changes = errors[is_scored], (means - estimates)[is_scored]

    def sums(terms: Floats | None) -> Floats:
        return np.bincount(groups, terms, shape[0] * shape[1]).astype(float)

    # A slope through the origin in each group, shrunk, less its robust standard error.
    squares = sums(changes**2) + 2 * sums(errors**2) / sums(None).clip(1) + 1e-12
    slopes = sums(errors * changes) / squares
    spreads = np.sqrt(sums((changes * (errors - slopes[groups] * changes)) ** 2)) / squares
    trust = np.clip(slopes - spreads, 0, 1)
    gain = (trust * (2 * slopes - trust)) @ squares
    return Donors(pool, trust.reshape(shape)) if gain > _LEAST_GAIN * total_error else None
