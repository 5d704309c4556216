"""The inexact augmented Lagrange multiplier method for matrix completion."""

from collections.abc import Iterator

from discretemc.completers.lowrank.algebra import PartialSVD
from discretemc.completers.lowrank.imputation import spectral_norm
from discretemc.completers.lowrank.lagrangian import alternate, easing
from discretemc.completers.lowrank.problem import Problem, Step
from discretemc.completers.lowrank.search import ThresholdedModel


class IALM(ThresholdedModel):
    """The inexact augmented Lagrange multiplier method (Lin, Chen and Ma 2010).

    It seeks the least nuclear norm that fits the entries. The weight mu of the constraints starts
    lower and grows more slowly than in the paper, so that the strong factors are fitted before
    the noise is.

    Parameters
    ----------
    rank : int, optional
        A limit on the rank; 64 by default.
    regularization : float
        The first threshold on the singular values, 1 / mu, as a multiple of the entries' spectral
        norm over their density.
    max_iter : int, optional
        The number of iterations. By default, the best on held-out entries.
    tol : float
        Stop sooner when the root mean square residual, in standard scores, is below this.
    random_state, n_jobs, progress
        The seed, the number of threads, and whether a long fit shows a bar.

    References
    ----------
    Lin, Chen and Ma (2010). The augmented Lagrange multiplier method for exact recovery of
    corrupted low-rank matrices.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_low_rank(60, 40, rank=2, density=0.6, noise=0, random_state=0)
    >>> model = dmc.IALM(random_state=0).fit(data.train)
    >>> errors = model.predict(data.test.rows, data.test.cols) - data.test.values
    >>> bool(errors.std() < 0.01)
    True
    """

    def _iterate(self, problem: Problem, rank: int) -> Iterator[Step]:
        fit, residuals = problem.baseline, problem.residuals
        norm = spectral_norm(problem, residuals)
        first = float(self.regularization) / problem.pattern.density
        # Weighting the nuclear norm changes no minimum, and puts the multipliers near 1.
        weight = 0.3 * norm / problem.variance**0.5
        scales = easing(first * norm / weight, 0.99, least_share=0.05)
        return alternate(
            problem,
            fit,
            PartialSVD(fit.right, rank, problem.rng),
            lambda scale, values: values - weight * scale,
            scales,
        )
