"""The base of every method whose estimates are effects plus a low-rank product."""

import numpy as np

from discretemc import _kernels
from discretemc._arrays import Codes, Floats, Reals
from discretemc._runtime import thread_count
from discretemc.base import BaseCompleter
from discretemc.completers.lowrank.problem import Estimate
from discretemc.data.units import Units


class FactorModel(BaseCompleter):
    """Estimates ``row_effects_[i] + col_effects_[j] + left_[i] @ right_[j]``, in standard scores.

    Each array has one more line than the data, for rows and columns that were never seen.
    """

    handles_unknown = True
    units_: Units

    def _keep(self, fit: Estimate) -> None:
        self.left_, self.right_ = (
            np.vstack([side, np.zeros((1, fit.rank), np.float32)]) for side in (fit.left, fit.right)
        )
        self.row_effects_ = np.append(fit.row, 0.0)
        self.col_effects_ = np.append(fit.col, fit.intercept)
        self.rank_ = fit.rank

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        left, right = (np.require(side, requirements="CA") for side in (self.left_, self.right_))
        rows, cols = rows % np.int32(len(left)), cols % np.int32(len(right))
        n_threads = thread_count(getattr(self, "n_jobs", 1))
        scores = _kernels.products.sample(left, right, rows, cols, n_threads)
        return self.units_.restore(scores + self.row_effects_[rows] + self.col_effects_[cols], cols)

    def low_rank(self) -> tuple[Reals, Reals]:
        """``left, right`` whose product is the estimates, before they are kept within the scale."""
        n_rows, n_cols = self.fitted_observations().shape
        left = np.column_stack([self.left_, self.row_effects_, np.ones(n_rows + 1)])
        right = np.column_stack([self.right_, np.ones(n_cols + 1), self.col_effects_])
        right *= self.units_.spread[:, None]
        right[:, -1] += self.units_.center
        return left[:-1], right[:-1]
