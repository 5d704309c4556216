"""The truncated SVD of the mean-filled matrix."""

from collections.abc import Iterator

import numpy as np

from discretemc.completers.lowrank.algebra import PartialSVD
from discretemc.completers.lowrank.imputation import impute
from discretemc.completers.lowrank.problem import Problem, Step
from discretemc.completers.lowrank.search import StoppedModel


class SVD(StoppedModel):
    """The truncated SVD of the mean-filled matrix (Billsus and Pazzani 1998).

    The gaps are first filled with the row and column effects. One SVD pulls every estimate towards
    that filling, so further iterations fill the gaps from the last SVD and take it again, for as
    long as held-out entries gain. ``max_iter=1`` is the classical method.

    Parameters
    ----------
    rank : int, optional
        The number of singular values kept. By default, the best on held-out entries.
    max_iter : int, optional
        The number of iterations. By default, the best on held-out entries.
    tol : float
        Stop sooner when the root mean square residual, in standard scores, is below this.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Billsus and Pazzani (1998). Learning collaborative information filters. ICML.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.SVD(rank=2, random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    exact_rank = True
    patience = 8

    def _iterate(self, problem: Problem, rank: int) -> Iterator[Step]:
        svd = PartialSVD.cold(problem.pattern, rank, problem.rng)
        return impute(problem, problem.baseline, svd, np.positive, n_first_steps=8)
