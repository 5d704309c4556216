"""The inexact augmented Lagrangian method, on sparse plus low rank."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from discretemc._utils.arrays import Floats, Singles
from discretemc.completers.lowrank.algebra import PartialSVD, SparsePlusLowRank
from discretemc.completers.lowrank.problem import Estimate, Problem, Step, typical_size


def alternate(
    problem: Problem,
    fit: Estimate,
    svd: PartialSVD,
    shrink: Callable[[float, Floats], Floats],
    scales: Iterable[float],
    bound: float = np.inf,
) -> Iterator[Step]:
    """One update of the multipliers and one of the estimate for each scale, which is 1 / mu.

    ``shrink(scale, singular values)`` is the proximal map of the penalty. With no ``bound`` on
    the multipliers the entries are constraints; with a bound of 1 the loss is the absolute error,
    and clipping takes the place of soft-thresholding the errors.
    """
    residuals = problem.residuals_of(fit)
    multipliers = np.zeros_like(residuals) if fit.multipliers is None else fit.multipliers
    for scale in scales:
        before, multipliers = multipliers, np.clip(multipliers + residuals / scale, -bound, bound)
        push = scale * (2 * multipliers - before)
        matrix = SparsePlusLowRank(problem.pattern, push, ((1.0, fit.left, fit.right),))
        left, right, _ = svd(matrix, partial(shrink, scale))
        errors = residuals - push
        fit, gaps = problem.center(
            fit.with_factors(left, right), problem.scores - errors, scale / problem.variance**0.5
        )
        residuals = gaps + errors
        yield replace(fit, multipliers=multipliers), residuals


def easing(first: float, ratio: float, least_share: float) -> Iterator[float]:
    """A geometric series that levels off at a share of its first term."""
    share = 1.0
    while True:
        yield first * share
        share = max(share * ratio, least_share)


def winsorized(residuals: Singles) -> Singles:
    limit = 3 * typical_size(residuals)
    return np.clip(residuals, -limit, limit)


def least_deviations(
    problem: Problem, fit: Estimate, svd: PartialSVD, shrink: Callable[[float, Floats], Floats]
) -> Iterator[Step]:
    """Minimise the absolute error plus a penalty, from a start that may be close."""
    # Long first steps make up for the few cells that pull on the estimate.
    size = typical_size(problem.residuals) / problem.pattern.density**0.5
    scales = easing(1.5 * size, 0.945, least_share=1e-5)
    return alternate(problem, fit, svd, shrink, scales, bound=1.0)
