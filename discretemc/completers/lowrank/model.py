"""The base of every method whose estimates are effects plus a low-rank product."""

import numpy as np
from scipy.linalg import block_diag

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats, Reals, Singles
from discretemc._utils.threads import thread_count
from discretemc.completers.cold_start import ColdStartCompleter
from discretemc.completers.lowrank.algebra import Pattern
from discretemc.completers.lowrank.problem import Estimate, Problem
from discretemc.core.base import FoldInCompleter
from discretemc.data.observations import Observations
from discretemc.data.tails import robust_units
from discretemc.data.units import Units


class FactorModel(ColdStartCompleter):
    """Estimates ``row_effects_[i] + col_effects_[j] + left_[i] @ right_[j]``, in standard scores.

    Each array has one more line than the data, for rows and columns that were never seen.
    """

    units_: Units

    def _standardize(self, observations: Observations, as_published: bool) -> Observations:
        """Set ``units_`` and give the entries to fit, with long tails tamed if that is allowed."""
        if as_published:
            self.units_ = Units.of(observations)
        else:
            observations, self.units_ = robust_units(observations)
        return observations

    def _keep(self, fit: Estimate) -> None:
        unseen = np.zeros((1, fit.rank), np.float32)
        self.left_, self.right_ = np.vstack([fit.left, unseen]), np.vstack([fit.right, unseen])
        self.row_effects_ = np.append(fit.row, 0.0)
        self.col_effects_ = np.append(fit.col, fit.intercept)
        self.rank_ = fit.rank

    def _conclude(self, problem: Problem, fit: Estimate) -> None:
        self._keep(fit)

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return self._estimate(self.left_, self.row_effects_, rows, cols)

    def _estimate(self, left: Singles, row_effects: Floats, rows: Codes, cols: Codes) -> Floats:
        left, right = (np.require(side, requirements=["C", "A"]) for side in (left, self.right_))
        rows, cols = rows % np.int32(len(left)), cols % np.int32(len(right))
        n_threads = thread_count(getattr(self, "n_jobs", 1))
        scores = _kernels.products.sample(left, right, rows, cols, n_threads)
        return self.units_.restore(scores + row_effects[rows] + self.col_effects_[cols], cols)

    def low_rank(self) -> tuple[Reals, Reals]:
        """``left, right`` whose product is the estimates, before they are kept within the scale.

        In a column that was fitted in logarithms, the product is the estimate's logarithm.
        """
        n_rows, n_cols = self.fitted_observations().shape
        left = np.column_stack([self.left_, self.row_effects_, np.ones(n_rows + 1)])
        right = np.column_stack([self.right_, np.ones(n_cols + 1), self.col_effects_])
        right *= self.units_.spread[:, None]
        right[:, -1] += self.units_.center
        return left[:-1], right[:-1]


def fit_rows(
    pattern: Pattern, targets: Singles, right: Singles, ridge: Floats
) -> tuple[Singles, Floats]:
    """Each row's factors and its effect, together; the effect is last in ``ridge``."""
    design = np.column_stack([right, np.ones(len(right), np.float32)])
    weights = pattern.by_row.solve(targets, design, ridge)
    return weights[:, :-1], weights[:, -1].astype(np.float64)


class FoldingModel(FactorModel, FoldInCompleter):
    """One in which a row's factors and effect are a ridge regression on the columns' factors.

    So a new row gets what it would have got in the fit, had it not moved the columns.
    """

    def _factor_ridge(self, problem: Problem, fit: Estimate) -> Floats:
        """The penalty as a quadratic form in one row's factors."""
        return np.zeros((fit.rank, fit.rank))

    def _conclude(self, problem: Problem, fit: Estimate) -> None:
        self._keep(fit)
        effect_ridge = problem.ridges[0] * problem.shrinkage(problem.residuals_of(fit))
        self.row_ridge_ = block_diag(self._factor_ridge(problem, fit), effect_ridge)

    def _fold_in(self, known: Observations) -> tuple[Singles, Floats]:
        """The factors and the effect of each row of ``known``."""
        pattern = Pattern(known, thread_count(getattr(self, "n_jobs", 1)))
        scores = self.units_.standardize(known.values, known.col_codes)
        targets = (scores - self.col_effects_[known.col_codes]).astype(np.float32)[pattern.order]
        return fit_rows(pattern, targets, self.right_, np.array(self.row_ridge_))

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        estimates = self._estimate(*self._fold_in(known), rows, cols)
        return self.with_cold_start(estimates, known, rows, cols)
