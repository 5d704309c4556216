"""Robust discrete matrix completion."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Offsets, Singles
from discretemc._utils.memory import require_memory
from discretemc.completers.lowrank.algebra import Dense, PartialSVD, soft_threshold
from discretemc.completers.lowrank.imputation import spectral_norm
from discretemc.completers.lowrank.lagrangian import easing, least_deviations
from discretemc.completers.lowrank.problem import Estimate, Problem, Step, typical_size
from discretemc.completers.lowrank.search import PenalizedModel
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales
from discretemc.data.units import Units

MOST_CELLS = 50_000_000
_DISCRETE_ITERATIONS = 12


def _level_tables(scales: Scales, units: Units) -> tuple[Singles, Codes, Offsets, Singles]:
    """Each column's levels in standard scores, as ``rounding.pull_to_levels`` takes them."""
    levels = units.standardize(scales.levels, scales.column_of_slot())
    grids = np.tile(np.array([[0], [1], [0]], np.float32), len(scales))
    is_even = np.zeros(len(scales), bool)
    for scale, own in enumerate(np.split(levels, scales.offsets[1:-1])):
        gaps = np.diff(own)
        if scales.is_closed[scale] and len(gaps) and np.allclose(gaps, gaps[0], rtol=1e-6, atol=0):
            is_even[scale], grids[:, scale] = True, (own[0], gaps[0], len(gaps))
    uneven = np.flatnonzero(~is_even[scales.of_column]).astype(np.int32)
    spans = scales.offsets[scales.of_column[uneven, None] + np.arange(2)]
    is_open = ~scales.is_closed[scales.of_column[uneven]]
    spans[is_open, 1] = spans[is_open, 0]  # the whole numbers seen are not the only legal ones
    return grids.take(scales.of_column, axis=1), uneven, spans, levels.astype(np.float32)


def _gamma(problem: Problem, regularization: float) -> float:
    """That multiple of the spectral norm of random signs, were the entries spread evenly."""
    return regularization * sum((len(problem.scores) / n) ** 0.5 for n in problem.pattern.shape)


class RDMC(PenalizedModel):
    """Absolute error and a nuclear norm, with every cell on a level (Huang, Nie and Huang 2013).

    It touches every cell, so it refuses a matrix of more than 50 million.

    The objective is equation 3 of the ODMC paper. The solver is ours, as the original was not at
    hand: an augmented Lagrangian solves it without the levels, and then goes on with them, taking
    turns between each cell's best level and thresholding the singular values. A prediction is the
    level nearest to the low-rank matrix that results.

    Parameters
    ----------
    rank : int, optional
        A limit on the rank; 64 by default.
    regularization : float, optional
        The gamma of ``sum(abs(residuals)) + gamma * nuclear norm``, as a multiple of
        ``sqrt(entries / rows) + sqrt(entries / columns)``, so that about 1 suits noisy data of any
        size. By default, the best on held-out entries.
    max_iter : int
        The most iterations at one penalty.
    tol : float
        Stop when an iteration changes the residuals by less than this share of their size.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Huang, Nie and Huang (2013). Robust discrete matrix completion. AAAI.

    Huo, Liu and Huang (2016). Optimal discrete matrix completion. AAAI. Equation 3.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 40, density=0.6, random_state=0)
    >>> model = dmc.RDMC(random_state=0).fit(data.train)
    >>> levels = model.predict(data.test.rows, data.test.cols)
    >>> set(levels.tolist()) <= {1, 2, 3, 4, 5}
    True
    """

    discrete = robust = True
    easing = 0.8

    def fit_codes(self, observations: Observations) -> None:
        n_rows, n_cols = observations.shape
        if n_rows * n_cols > MOST_CELLS:
            raise ValueError(
                f"rdmc works on every cell and takes at most {MOST_CELLS:,}, but the matrix is "
                f"{n_rows:,} x {n_cols:,}; odmc and rankk work on the observed entries alone"
            )
        require_memory(8 * n_rows * n_cols, f"rdmc on {n_rows:,} x {n_cols:,} cells")
        super().fit_codes(observations)

    def _strongest(self, problem: Problem) -> float:
        return self.easing * spectral_norm(problem, np.sign(problem.residuals)) / _gamma(problem, 1)

    def _iterate(
        self, problem: Problem, fit: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        svd, gamma = PartialSVD(fit.right, rank, problem.rng), _gamma(problem, penalty)
        return least_deviations(problem, fit, svd, lambda scale, values: values - gamma * scale)

    def _solve(self, problem: Problem, most: int, seed: int) -> Estimate:
        fit = super()._solve(problem, most, seed)
        scales, pattern = self.observations_.scales, problem.pattern
        if not (scales.is_closed.any() and fit.rank):
            return fit
        tables = _level_tables(scales, self.units_)
        multipliers = np.zeros(pattern.shape, np.float32)
        multipliers[pattern.rows, pattern.cols] = fit.multipliers
        cells = np.empty(pattern.shape, np.float32)
        effects = fit.row.astype(np.float32), fit.col.astype(np.float32)
        svd = PartialSVD(fit.right, fit.rank, problem.rng)
        gamma = _gamma(problem, self.regularization_)
        # The threshold must stay above the rounding errors, or they would be fitted too.
        steps = easing(10 * typical_size(problem.residuals), 0.95, least_share=0.0)
        for scale in self._shown(islice(steps, _DISCRETE_ITERATIONS)):
            np.matmul(fit.left, fit.right.T, out=cells)
            _kernels.rounding.pull_to_levels(
                cells, multipliers, *effects, pattern.by_row.offsets, pattern.cols, problem.scores,
                *tables, scale, pattern.n_threads,
            )  # fmt: skip
            fit = fit.with_factors(*svd(Dense(cells), soft_threshold(gamma * scale))[:2])
        return fit
