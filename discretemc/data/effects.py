"""Row and column effects: the best guess for a cell whose row or column a method cannot place."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc.data.observations import Observations
from discretemc.data.units import Units

_ROUNDS = 3


def _shrunk_means(residuals: Floats, codes: Codes, counts: Offsets) -> Floats:
    """Group means, pulled towards zero as far as a one-way analysis of variance says to."""
    sums = np.bincount(codes, residuals, len(counts))
    n_groups = np.count_nonzero(counts)
    explained = (sums**2 / np.maximum(counts, 1)).sum()
    spare = len(residuals) - n_groups
    within = max((np.square(residuals).sum() - explained) / spare, 0.0) if spare else 1.0
    between = max((explained - n_groups * within) / max(len(residuals), 1), 1e-3)
    return sums / np.maximum(counts + within / between, 1)


@dataclass(frozen=True, eq=False)
class Effects:
    """``row[i] + col[j]`` in standard scores. The last item of each is zero, for code -1."""

    units: Units
    row: Floats
    col: Floats

    @classmethod
    def of(cls, observations: Observations) -> "Effects":
        units = Units.of(observations)
        rows, cols = observations.row_codes, observations.col_codes
        scores = units.standardize(observations.values, cols)
        row = np.zeros(observations.shape[0])
        for _ in range(_ROUNDS):
            col = _shrunk_means(scores - row[rows], cols, observations.col_counts)
            row = _shrunk_means(scores - col[cols], rows, observations.row_counts)
        return cls(units, np.append(row, 0.0), np.append(col, 0.0))

    def estimate(self, rows: Codes, cols: Codes) -> Floats:
        return self.units.restore(self.row[rows] + self.col[cols], cols)
