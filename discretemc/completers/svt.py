"""Singular value thresholding."""

from collections.abc import Iterator

from discretemc.completers.lowrank.algebra import PartialSVD, SparsePlusLowRank, soft_threshold
from discretemc.completers.lowrank.imputation import spectral_norm
from discretemc.completers.lowrank.problem import Problem, Step, mean_square
from discretemc.completers.lowrank.search import ThresholdedModel


class SVT(ThresholdedModel):
    """Singular value thresholding (Cai, Candes and Shen 2010).

    The estimate is a sparse matrix with its singular values soft-thresholded, and each iteration
    adds the residuals to that matrix. The step starts at the paper's 1.2 / density and shrinks
    whenever the residuals grow, as they do under uneven sampling.

    Parameters
    ----------
    rank : int, optional
        A limit on the rank; 64 by default.
    regularization : float
        The threshold, as a multiple of the paper's ``5 * sqrt(rows * columns)`` in standard scores.
    max_iter : int, optional
        The number of iterations. By default, the best on held-out entries.
    tol : float
        Stop sooner when the root mean square residual, in standard scores, is below this.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Cai, Candes and Shen (2010). A singular value thresholding algorithm for matrix
    completion. SIAM Journal on Optimization.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.SVT(random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    patience = 100  # the error is flat while a singular value nears the threshold

    def _iterate(self, problem: Problem, rank: int) -> Iterator[Step]:
        pattern, fit, residuals = problem.pattern, problem.baseline, problem.residuals
        threshold = 5 * float(self.regularization) * (pattern.shape[0] * pattern.shape[1]) ** 0.5
        step = 1.2 / pattern.density
        # The paper's kick: skip the iterations in which nothing passes the threshold.
        dual = residuals * max(threshold / spectral_norm(problem, residuals) - step, 0.0)
        svd, shrink = PartialSVD(fit.right, rank, problem.rng), soft_threshold(threshold)
        n_steps = 8
        while True:
            moved = dual + step * residuals
            left, right, _ = svd(SparsePlusLowRank(pattern, moved), shrink, n_steps)
            new_fit, new_residuals = problem.recenter(fit.with_factors(left, right), residuals)
            n_steps = 1
            if step > 1 and mean_square(new_residuals) > 1.002 * mean_square(residuals):
                step = max(0.7 * step, 1.0)  # a step of 1 always converges
                continue
            dual, fit, residuals = moved, new_fit, new_residuals
            yield fit, residuals
