"""Rank-k matrix recovery, which is robust to outliers."""

from collections.abc import Iterator

from discretemc._utils.arrays import Singles
from discretemc.completers.lowrank.algebra import PartialSVD, orthonormal
from discretemc.completers.lowrank.lagrangian import least_deviations, winsorized
from discretemc.completers.lowrank.problem import Estimate, Problem, Step
from discretemc.completers.lowrank.search import PenalizedModel


class RankK(PenalizedModel):
    """Absolute error under an exact rank (Huang, Nie, Huang, Lei and Ding 2013).

    An augmented Lagrangian alternates between the errors and a truncated SVD. Only the paper's
    abstract was at hand: the absolute loss, the Frobenius penalty and the schedule of mu are
    our reading of it.

    Parameters
    ----------
    rank : int, optional
        By default it grows for as long as held-out entries gain.
    regularization : float, optional
        The weight of half the mean square of all cells of the product, against the mean absolute
        residual, in standard scores. By default, the best on held-out entries.
    max_iter : int
        The most iterations at one penalty.
    tol : float
        Stop when an iteration changes the residuals by less than this share of their size.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Huang, Nie, Huang, Lei and Ding (2013). Social trust prediction using rank-k matrix
    recovery. IJCAI.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.RankK(rank=2, random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    exact_rank = robust = True

    def _spectral_values(self, problem: Problem, residuals: Singles) -> Singles:
        return winsorized(residuals)

    def _iterate(
        self, problem: Problem, fit: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        ridge = penalty * problem.pattern.density
        svd = PartialSVD(orthonormal(fit.right), rank, problem.rng)
        return least_deviations(
            problem, fit, svd, lambda scale, values: values / (1 + ridge * scale)
        )
