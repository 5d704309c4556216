"""A completer on ``dmc.BaseCompleter``, which takes care of labels, unknown ids and saving."""

from numbers import Integral

import numpy as np
from scipy import sparse

import discretemc as dmc

DAMPING = 5.0  # a mean of few entries is pulled towards zero as if by this many more
PRIOR_WEIGHT = 0.1  # and likewise a mean over few neighbours
SIMILARITIES_AT_ONCE = 2**22


class NearestColumns(dmc.BaseCompleter):
    """Row and column effects, corrected by the row's entries in the most similar columns.

    Parameters
    ----------
    n_neighbours : int
        How many similar columns each column keeps.
    """

    def __init__(self, n_neighbours: int = 40) -> None:
        self.n_neighbours = n_neighbours

    def fit_codes(self, observations: dmc.Observations) -> None:
        if not isinstance(self.n_neighbours, Integral) or self.n_neighbours < 1:
            raise ValueError(f"n_neighbours must be a positive integer, not {self.n_neighbours!r}")
        rows, cols = observations.row_codes, observations.col_codes
        self.units_ = dmc.Units.of(observations)
        residuals = self.units_.standardize(observations.values, cols)
        self.col_effects_ = _damped_means(residuals, cols, observations.col_counts)
        residuals -= self.col_effects_[cols]
        self.row_effects_ = _damped_means(residuals, rows, observations.row_counts)
        residuals -= self.row_effects_[rows]

        matrix = sparse.csc_array((residuals, (rows, cols)), observations.shape)
        self.neighbours_, self.similarities_ = _nearest_columns(matrix, self.n_neighbours)
        # Plain arrays can be saved and a sparse matrix cannot, so entries are found by sorted key.
        keys = np.ravel_multi_index((rows, cols), observations.shape)
        order = keys.argsort()
        self.keys_, self.residuals_ = keys[order], residuals[order]

    def estimate_codes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        total, weight = np.zeros(len(rows)), np.full(len(rows), PRIOR_WEIGHT)
        for neighbour, similarity in zip(self.neighbours_.T, self.similarities_.T, strict=True):
            keys = np.ravel_multi_index((rows, neighbour[cols]), self.observations_.shape)
            entries = self.keys_.searchsorted(keys).clip(max=len(self.keys_) - 1)
            votes = similarity[cols] * (self.keys_[entries] == keys)
            total += votes * self.residuals_[entries]
            weight += np.abs(votes)
        scores = self.row_effects_[rows] + self.col_effects_[cols] + total / weight
        return self.units_.restore(scores, cols)


def _damped_means(values: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values, len(counts)) / (counts + DAMPING)


def _nearest_columns(matrix: sparse.csc_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the others whose cosine with it is largest in size, and those cosines."""
    n_cols = matrix.shape[1]
    count = min(count, n_cols)
    lengths = np.sqrt(matrix.power(2).sum(axis=0) + DAMPING)
    by_row = matrix.tocsr()
    neighbours, similarities = np.empty((n_cols, count), np.int32), np.empty((n_cols, count))
    for block in np.array_split(np.arange(n_cols), 1 + n_cols**2 // SIMILARITIES_AT_ONCE):
        cosines = (matrix[:, block].T @ by_row).toarray() / np.outer(lengths[block], lengths)
        cosines[np.arange(len(block)), block] = 0
        neighbours[block] = np.argpartition(-np.abs(cosines), count - 1)[:, :count]
        similarities[block] = np.take_along_axis(cosines, neighbours[block], axis=1)
    return neighbours, similarities
