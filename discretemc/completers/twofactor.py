"""The two-factor model: a row effect plus a column effect."""

from discretemc._utils.params import check_integer, check_number
from discretemc.completers.lowrank.model import FoldingModel
from discretemc.completers.lowrank.problem import Problem, mean_square
from discretemc.data.observations import Observations


class TwoFactor(FoldingModel):
    """A row effect plus a column effect, fitted by least squares.

    Parameters
    ----------
    regularization : float, optional
        A ridge on the effects: each is shrunk as if it had this many more entries at the mean.
        0 is plain least squares. By default rows and columns each get the ratio of the noise's
        variance to that of their effects.
    max_iter : int
        The most rounds of fitting rows and then columns.
    tol : float
        Stop when a round changes the fitted standard scores by less than this.

    References
    ----------
    Sabetsarvestani, Kiraly and Rodrigues (2018). Entry-wise matrix completion from noisy
    entries. Section V.

    Examples
    --------
    >>> import discretemc as dmc
    >>> seen = dmc.Observations(["ann", "ann", "bob"], ["x", "y", "x"], [1.5, 4.5, 0.3])
    >>> dmc.TwoFactor(regularization=0).fit(seen).predict(["bob"], ["y"]).round(1).tolist()
    [3.3]
    """

    def __init__(
        self, regularization: float | None = None, *, max_iter: int = 500, tol: float = 1e-6
    ) -> None:
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol

    def fit_codes(self, observations: Observations) -> None:
        ridge = self.regularization
        if ridge is not None:
            ridge = check_number("regularization", ridge)
        max_iter, tol = check_integer("max_iter", self.max_iter), check_number("tol", self.tol)
        seen = self._standardize(observations, as_published=ridge is not None)
        problem = Problem(seen, self.units_)
        for n_done in range(1, max_iter + 1):
            before, self.n_iter_ = problem.residuals, n_done
            problem.improve_baseline(ridge)
            if mean_square(problem.residuals - before) <= tol**2:
                break
        self._conclude(problem, problem.baseline)
