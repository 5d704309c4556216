"""SoftImpute: least squares with a nuclear-norm penalty."""

from collections.abc import Iterator

import numpy as np

from discretemc._utils.arrays import Floats
from discretemc.completers.lowrank.algebra import PartialSVD, gram, soft_threshold
from discretemc.completers.lowrank.imputation import impute, spectral_norm
from discretemc.completers.lowrank.model import FoldingModel
from discretemc.completers.lowrank.problem import Estimate, Problem, Step
from discretemc.completers.lowrank.search import PenalizedModel


class SoftImpute(PenalizedModel, FoldingModel):
    """Least squares with a nuclear-norm penalty (Mazumder, Hastie and Tibshirani 2010).

    Each iteration fills the gaps from the estimate and soft-thresholds the singular values. As in
    Hastie et al. 2015, one alternating step on sparse plus low rank stands for the whole SVD.
    Momentum is added, which changes the path and not the minimum.

    Parameters
    ----------
    rank : int, optional
        A limit on the rank; 64 by default.
    regularization : float, optional
        The lambda of ``sum(residuals**2) / 2 + lambda * nuclear norm``, in standard scores.
        By default, the best on held-out entries.
    max_iter : int
        The most iterations at one penalty.
    tol : float
        Stop when an iteration changes the residuals by less than this share of their size.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Mazumder, Hastie and Tibshirani (2010). Spectral regularization algorithms for learning
    large incomplete matrices. JMLR.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.SoftImpute(random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    easing = 0.75

    def _strongest(self, problem: Problem) -> float:
        return self.easing * spectral_norm(problem, problem.residuals)

    def _iterate(
        self, problem: Problem, start: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        svd = PartialSVD(start.right, rank, problem.rng)
        return impute(problem, start, svd, soft_threshold(penalty), n_first_steps=3)

    def _factor_ridge(self, problem: Problem, fit: Estimate) -> Floats:
        singular_values = np.sqrt(gram(fit.left).diagonal())
        return np.diag(self.regularization_ / singular_values)
