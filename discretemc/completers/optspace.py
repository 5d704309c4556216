"""OptSpace: trim, project, and descend on the Grassmannian."""

from collections.abc import Iterator

import numpy as np

from discretemc._utils.arrays import Floats, Singles
from discretemc.completers.lowrank.algebra import SparseLines, gram, inner, whitener
from discretemc.completers.lowrank.model import FoldingModel
from discretemc.completers.lowrank.problem import Estimate, Problem, Step
from discretemc.completers.lowrank.search import PenalizedModel

_MOST_MEMORY = 100.0
_HALVINGS = 20


def _descent(
    lines: SparseLines,
    residuals: Singles,
    own: Singles,
    other: Singles,
    squares: Floats,
    ridge: float,
) -> tuple[Singles, Singles]:
    """Minus the gradient for one side's factors, and the same in the scaled metric."""
    slope = lines.multiply(residuals, other) - own @ (ridge * squares).astype(np.float32)
    root = whitener(squares)
    fill = (lines.counts / len(other) + ridge + 1e-12).astype(np.float32)
    return slope, slope @ root @ root.T / fill[:, None]


class OptSpace(PenalizedModel, FoldingModel):
    """Trim, project, and descend on the Grassmannian (Keshavan, Montanari and Oh 2010).

    The penalty is Keshavan and Montanari's for noisy entries. The descent is by conjugate
    gradients in a scaled metric (Ngo and Saad 2012), under which it depends on the two subspaces
    and not on their bases. The core matrix moves with them, and is not solved for at each step.

    Parameters
    ----------
    rank : int, optional
        By default it grows for as long as held-out entries gain.
    regularization : float, optional
        The weight of the mean square of all cells of the product, against that of the residuals.
        By default, the best on held-out entries.
    max_iter : int
        The most iterations at one penalty.
    tol : float
        Stop when an iteration changes the residuals by less than this share of their size.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Keshavan, Montanari and Oh (2010). Matrix completion from a few entries. IEEE
    Transactions on Information Theory.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.OptSpace(rank=2, random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    exact_rank = True

    def _spectral_values(self, problem: Problem, residuals: Singles) -> Singles:
        """Trim rows and columns with over twice the mean count: down to that weight, not to 0."""
        pattern = problem.pattern
        for counts, codes in (
            (pattern.by_row.counts, pattern.rows),
            (pattern.col_counts, pattern.cols),
        ):
            most = 2 * counts.mean()
            weights = np.sqrt(most / np.maximum(counts, most), dtype=np.float32)
            residuals = residuals * weights[codes]
        return residuals

    def _factor_ridge(self, problem: Problem, fit: Estimate) -> Floats:
        return self.regularization_ * problem.pattern.density * gram(fit.right)

    def _iterate(
        self, problem: Problem, fit: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        pattern, ridge = problem.pattern, penalty * problem.pattern.density
        residuals = problem.residuals_of(fit)
        n_rows = pattern.shape[0]
        direction = last_scaled = np.zeros((sum(pattern.shape), fit.rank), np.float32)
        last_size = np.inf
        while True:
            left, right = fit.left, fit.right
            of_left, of_right = gram(left), gram(right)
            for_rows = _descent(pattern.by_row, residuals, left, right, of_right, ridge)
            for_cols = _descent(pattern.by_col, residuals, right, left, of_left, ridge)
            slope, scaled = map(np.vstack, zip(for_rows, for_cols, strict=True))
            size = inner(slope, scaled)
            memory = max((size - inner(slope, last_scaled)) / last_size, 0.0)  # Polak-Ribiere
            # A slope that has leapt up from nothing owes nothing to the last direction.
            direction = scaled + (memory if memory < _MOST_MEMORY else 0.0) * direction
            if inner(slope, direction) <= 0:
                direction = scaled
            last_scaled, last_size = scaled, size or np.inf
            d_left, d_right = direction[:n_rows], direction[n_rows:]
            tangent = np.hstack([d_left, left]), np.hstack([right, d_right])
            change = pattern.sample(*tangent)
            curvature = inner(change, change) + ridge * inner(*map(gram, tangent))
            step = inner(slope, direction) / curvature if curvature > 0 else 0.0
            cost = inner(residuals, residuals) + ridge * inner(of_left, of_right)
            for _ in range(_HALVINGS):
                moved = left + step * d_left, right + step * d_right
                new_fit, new_residuals = problem.recenter(fit.with_factors(*moved), residuals)
                new_cost = inner(new_residuals, new_residuals) + ridge * inner(*map(gram, moved))
                if new_cost <= 1.05 * cost:  # the effects have a penalty too, left out of this
                    break
                step /= 2
            fit, residuals = new_fit, new_residuals
            yield fit, residuals
