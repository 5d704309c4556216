"""Fill the gaps from the estimate, shrink the singular values, and repeat."""

from collections.abc import Callable, Iterator

from discretemc._utils.arrays import Floats, Singles
from discretemc.completers.lowrank.algebra import PartialSVD, SparsePlusLowRank, inner, leading
from discretemc.completers.lowrank.problem import EXACT, Estimate, Problem, Step


def spectral_norm(problem: Problem, values: Singles) -> float:
    return float(leading(problem.pattern, values, 1, problem.rng)[2].max(initial=EXACT))


def impute(
    problem: Problem,
    fit: Estimate,
    svd: PartialSVD,
    shrink: Callable[[Floats], Floats],
    n_first_steps: int = 1,
) -> Iterator[Step]:
    """Proximal gradient steps with Nesterov's momentum, which starts afresh when it overshoots."""
    residuals = problem.residuals_of(fit)
    before, residuals_before = fit, residuals
    run, n_steps = 0, n_first_steps
    while True:
        push = run / (run + 3)
        terms = (1 + push, fit.left, fit.right), (-push, before.left, before.right)
        ahead = residuals + push * (residuals - residuals_before)
        matrix = SparsePlusLowRank(problem.pattern, ahead, terms if run else terms[:1])
        left, right, _ = svd(matrix, shrink, n_steps)
        before, residuals_before = fit, residuals
        fit, residuals = problem.recenter(fit.with_factors(left, right), residuals)
        yield fit, residuals
        overshot = inner(ahead - residuals, residuals - residuals_before) > 0
        run, n_steps = 0 if overshot else run + 1, 1
