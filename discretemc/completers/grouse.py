"""GROUSE: follow a subspace one row at a time."""

from collections.abc import Iterator

import numpy as np

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats
from discretemc.completers.lowrank.algebra import gram, inner, orthonormal, padded
from discretemc.completers.lowrank.model import FoldingModel, fit_rows
from discretemc.completers.lowrank.problem import EXACT, Estimate, Problem, Step
from discretemc.completers.lowrank.search import PenalizedModel
from discretemc.core.base import OnlineCompleter
from discretemc.data.observations import Observations
from discretemc.data.tails import winsorize

_UPDATE_PASSES = 3


def _first_rate(problem: Problem, rank: int) -> float:
    """A share of the greedy step, such that one pass about fits a typical column.

    A very tall table can afford more, and needs it to leave a saddle in few passes.
    """
    return float(np.clip(2 * rank / problem.pattern.col_counts.mean(), 0.003, 1.0))


def _stream(problem: Problem, last: Step, rows: Codes, ridge: float, rate: float) -> Step:
    """Turn the subspace towards each of the rows, then give every row its weights in it."""
    fit, residuals = last
    pattern, targets, basis = problem.pattern, problem.less_effects(fit), fit.right
    # The best turn is in proportion to the weights, so the step is in units of their mean square.
    step = rate * len(fit.left) / (inner(fit.left, fit.left) + EXACT)
    while len(rows):
        turning = padded(basis).copy()
        done = _kernels.sparse.track(
            pattern.by_row.offsets, pattern.cols, targets, rows, turning, fit.rank, ridge, step
        )
        rows, basis = rows[done:], orthonormal(turning[:, : fit.rank])
    ridges = np.diag([ridge] * fit.rank + [problem.ridges[0] * problem.shrinkage(residuals)])
    targets = problem.scores - fit.col.astype(np.float32).take(pattern.cols)
    weights, _ = fit_rows(pattern, targets, basis, ridges)
    return problem.recenter(fit.with_factors(weights, basis), residuals)


class GROUSE(PenalizedModel, FoldingModel, OnlineCompleter):
    """Grassmannian rank-one update subspace estimation (Balzano, Nowak and Recht 2010).

    Each row is fitted in the current subspace, which then turns along a geodesic towards the
    row's residual. The rows are passed over in random order, with a step that shrinks when a pass
    stops gaining. A ridge on each row's weights is added, for rows with few entries.

    ``partial_fit`` passes over the rows that gained entries. It fits afresh when they double.

    Parameters
    ----------
    rank : int, optional
        By default it grows for as long as held-out entries gain.
    regularization : float, optional
        The weight of the mean square of all cells of the product, against that of the residuals.
        0 is the paper. By default, the best on held-out entries.
    max_iter : int
        The most iterations at one penalty.
    tol : float
        Stop when an iteration changes the residuals by less than this share of their size.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Balzano, Nowak and Recht (2010). Online identification and tracking of subspaces from
    highly incomplete information. Allerton.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.GROUSE(rank=2, random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    exact_rank = True

    def _iterate(
        self, problem: Problem, fit: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        pattern, ridge = problem.pattern, penalty * problem.pattern.density
        residuals = problem.residuals_of(fit)
        basis = orthonormal(fit.right)
        fit = fit.with_factors(fit.left @ (fit.right.T @ basis), basis)
        rate = _first_rate(problem, fit.rank)
        cost = inner(residuals, residuals) + ridge * inner(fit.left, fit.left)
        while True:
            rows = problem.rng.permutation(pattern.shape[0]).astype(np.int32)
            fit, residuals = _stream(problem, (fit, residuals), rows, ridge, rate)
            yield fit, residuals
            before, cost = cost, inner(residuals, residuals) + ridge * inner(fit.left, fit.left)
            if cost > 0.995 * before:
                rate /= 2

    def _factor_ridge(self, problem: Problem, fit: Estimate) -> Floats:
        return self.regularization_ * problem.pattern.density * np.eye(fit.rank)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        return not self.rank_ or super().needs_refit(previous, added)

    def update_codes(self, previous: Observations, added: Observations) -> None:
        seen = self.observations_
        if not self._has_given_settings():
            seen = winsorize(seen)
        self.units_ = self.units_.extended(seen)
        problem = self._problem(seen, seed=len(seen))
        pattern, ridge = problem.pattern, self.regularization_ * problem.pattern.density
        # The line for unknown columns is where each new one starts.
        lines = np.minimum(np.arange(seen.shape[1] + 1), previous.shape[1])
        self.right_, self.col_effects_ = self.right_[lines], self.col_effects_[lines]
        left, row = self._fold_in(seen)
        fit = Estimate(left, self.right_[:-1], row, self.col_effects_[:-1])
        fit, residuals = problem.recenter(fit, problem.residuals_of(fit))
        # Small turns would take many passes to place a new column, so it starts at its best fit.
        is_new = np.append(previous.col_counts, 0)[lines[:-1]] == 0
        best = pattern.by_col.solve(residuals, left, ridge * gram(left))
        fit = fit.with_factors(left, orthonormal(np.where(is_new[:, None], best, fit.right)))
        rows, rate = np.unique(added.row_codes), _first_rate(problem, fit.rank)
        for _ in range(_UPDATE_PASSES):
            rate /= 2
            order = problem.rng.permutation(rows)
            fit, residuals = _stream(problem, (fit, residuals), order, ridge, rate)
        self._conclude(problem, fit)
