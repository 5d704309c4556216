"""Estimates for new rows from any fitted completer, with no refit.

The completer's estimates of its training rows have a mean and a covariance across the columns.
A new row is taken to be one more such row plus noise, and gets its conditional mean: a ridge
regression of its entries on the leading directions of that covariance.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from sklearn.utils.extmath import randomized_svd

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats, Singles
from discretemc._utils.records import record
from discretemc._utils.threads import single_threaded_blas
from discretemc.completers.lowrank.algebra import padded
from discretemc.core.protocol import continuous_estimates
from discretemc.core.wrapping import checked_answers
from discretemc.data.holdout import hold_out
from discretemc.data.observations import Observations
from discretemc.data.units import Units

_MOST_RANK = 48
_MOST_CELLS = 2**21
_ROW_LIMITS = 200, 2000
_NOISES = 10.0 ** np.arange(-4, 1.6, 0.5)
_USUAL_NOISE = 0.5


@record("row_space")
@dataclass(frozen=True, eq=False)
class RowSpace:
    """In standard scores, a row is ``mean + loadings @ z`` plus noise of that variance."""

    units: Units
    mean: Floats
    loadings: Singles
    noise: float

    @classmethod
    def of(cls, model: Any, seen: Observations) -> RowSpace:
        """From a model that was fitted on ``seen``, asked about a sample of its rows."""
        n_cols, units = seen.shape[1], Units.of(seen)
        size = np.clip(_MOST_CELLS // n_cols, *_ROW_LIMITS)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(seen.row_counts))[:size]
        cols = np.tile(np.arange(n_cols, dtype=np.int32), len(rows))
        labels = seen.row_labels[rows].to_numpy().repeat(n_cols), seen.col_labels.to_numpy()[cols]
        estimates = checked_answers(continuous_estimates(model, *labels), len(cols), model)
        scores = units.standardize(estimates, cols).reshape(len(rows), n_cols)
        # The noise is chosen on rows that had no part in the directions that they are tried on.
        n_tried, noise = len(rows) // 3, _USUAL_NOISE
        if n_tried:
            is_tried = np.zeros(seen.shape[0], bool)
            is_tried[rows[:n_tried]] = True
            trial = cls._spanning(scores[n_tried:], units, noise)
            noise = trial._best_noise(seen.take(is_tried[seen.row_codes]))
        return cls._spanning(scores, units, noise)

    @classmethod
    def _spanning(cls, scores: Floats, units: Units, noise: float) -> RowSpace:
        mean, rank = scores.mean(axis=0), min(_MOST_RANK, *scores.shape)
        with single_threaded_blas():
            _, sizes, directions = randomized_svd(scores - mean, rank, n_iter=2, random_state=0)
        rank = max(1, np.count_nonzero(sizes > 1e-4 * sizes[0]))
        loadings = directions[:rank].T * sizes[:rank] / np.sqrt(len(scores))
        return cls(units, mean, padded(loadings.astype(np.float32)), noise)

    def _best_noise(self, entries: Observations) -> float:
        kept, held = hold_out(entries, 0, share=0.2)
        if not len(held):
            return self.noise
        cols = held.col_codes
        errors = [
            replace(self, noise=noise).estimate(kept, held.row_codes, cols) - held.values
            for noise in _NOISES
        ]
        return float(_NOISES[np.square(errors / self.units.spread[cols]).sum(axis=1).argmin()])

    def estimate(self, known: Observations, rows: Codes, cols: Codes, n_threads: int = 1) -> Floats:
        """Cells of the rows of ``known``, each from its own row's entries alone."""
        offsets, order = known.by_row()
        known_cols, loadings = known.col_codes[order], np.ascontiguousarray(self.loadings)
        targets = self.units.standardize(known.values[order], known_cols) - self.mean[known_cols]
        ridge = self.noise * np.eye(loadings.shape[1])
        weights = _kernels.sparse.solve(
            offsets, known_cols, targets.astype(np.float32), loadings, ridge, n_threads
        )
        scores = _kernels.products.sample(weights, loadings, rows, cols, n_threads)
        return self.units.restore(scores + self.mean[cols], cols)
