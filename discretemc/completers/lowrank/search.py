"""Iterative factor models, which choose on held-out entries whatever the user leaves open."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np

from discretemc._arrays import Singles
from discretemc._holdout import hold_out
from discretemc._params import check_integer, check_number
from discretemc._runtime import (
    RandomState,
    require_memory,
    seed_from,
    thread_count,
    with_progress,
)
from discretemc.completers.lowrank.algebra import leading
from discretemc.completers.lowrank.model import FactorModel
from discretemc.completers.lowrank.problem import EXACT, Estimate, Problem, Step, mean_square
from discretemc.data.observations import Observations
from discretemc.data.units import Units

MOST_RANK = 64
MOST_ITERATIONS = 2000
_WORTHWHILE = 1e-3
_CLOSE_ENOUGH = 1e-4
_ROUGH_TOL = 4
_ROUGH_ITERATIONS = 200
_BYTES_PER_FACTOR = 48


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit to the kept entries, its error on the held-out ones, and how it was made."""

    fit: Estimate
    error: float
    rank: int
    setting: float


def best_of(trials: Iterable[Trial], patience: int, slack: float = np.inf) -> Trial:
    """The best trial before ``patience`` in a row bring little, or one is worse by ``slack``."""
    trials = iter(trials)
    best = next(trials)
    to_beat, idle = best.error, 0
    while idle < patience and best.error > _CLOSE_ENOUGH and (trial := next(trials, None)):
        if trial.error < best.error:
            best = trial
        if trial.error < to_beat * (1 - _WORTHWHILE):
            to_beat, idle = trial.error, 0
        elif trial.error > best.error * (1 + slack):
            break
        else:
            idle += 1
    return best


def until_settled(steps: Iterable[Step], tol: float) -> Iterator[Step]:
    """The steps, until two in a row change the residuals by less than ``tol`` of their size."""
    last, n_calm = None, 0
    for fit, residuals in steps:
        yield fit, residuals
        if last is not None:
            is_calm = mean_square(residuals - last) <= tol**2 * mean_square(residuals) + EXACT
            n_calm = n_calm + 1 if is_calm else 0
        if n_calm == 2:
            return
        last = residuals


class Validation:
    """Most of the entries as a problem, and the rest to score its fits."""

    def __init__(self, kept: Problem, held: Observations, units: Units, robust: bool) -> None:
        self.problem, self._held, self._robust = kept, held, robust
        self._truth = units.standardize(held.values, held.col_codes).astype(np.float32)

    def error(self, fit: Estimate) -> float:
        if not len(self._truth):
            return 0.0  # too little data to judge by, so the first and plainest fit stands
        misses = fit.at(self._held.row_codes, self._held.col_codes) - self._truth
        return float(np.abs(misses).mean() if self._robust else np.sqrt(np.square(misses).mean()))


class IterativeModel(FactorModel):
    """Parameters, checks and the search over ranks, for all the iterative methods."""

    exact_rank: ClassVar[bool] = False
    """Whether ``rank`` is the rank to fit, and not just a limit on it."""

    robust: ClassVar[bool] = False
    """Whether the loss is the absolute error, so that fits are judged by that too."""

    rank: int | None
    tol: float
    random_state: RandomState
    n_jobs: int | None
    progress: bool

    def _problem(self, observations: Observations, seed: int) -> Problem:
        return Problem(observations, self.units_, thread_count(self.n_jobs), seed)

    def _validation(self, observations: Observations, seed: int) -> Validation:
        share = 0.1 if len(observations) > 5000 else 0.2
        kept, held = hold_out(observations, seed, share=share, at_most=50_000)
        return Validation(self._problem(kept, seed), held, self.units_, self.robust)

    def _shown(self, steps: Iterable[Step]) -> Iterator[Step]:
        return with_progress(steps, type(self).__name__, self.progress)

    def _over_ranks(self, try_rank: Callable[[int, Trial | None], Trial], most: int) -> Trial:
        """The best of ``try_rank(rank, the trial before)`` over the ranks left open."""

        def trials() -> Iterator[Trial]:
            rank, trial = 0, None
            while rank < most:
                rank = min(rank + 1 + rank // 6, most)
                yield (trial := try_rank(rank, trial))

        if self.exact_rank and self.rank is None:
            return best_of(with_progress(trials(), type(self).__name__, self.progress), patience=2)
        return try_rank(most, None)

    def _solve(self, observations: Observations, most: int, seed: int) -> Estimate:
        raise NotImplementedError

    def fit_codes(self, observations: Observations) -> None:
        check_number("tol", self.tol)
        most = MOST_RANK if self.rank is None else check_integer("rank", self.rank)
        most = min(most, *observations.shape)
        require_memory(_BYTES_PER_FACTOR * most * sum(observations.shape), f"rank {most}")
        self.units_ = Units.of(observations)
        self._keep(self._solve(observations, most, seed_from(self.random_state)))


class StoppedModel(IterativeModel):
    """A method that would go on to fit the noise, and so stops when held-out error does."""

    patience: ClassVar[int] = 10
    max_iter: int | None

    def _iterate(self, problem: Problem, rank: int) -> Iterator[Step]:
        raise NotImplementedError

    def _steps(self, problem: Problem, rank: int, n_steps: int) -> Iterator[Step]:
        for fit, residuals in self._shown(islice(self._iterate(problem, rank), n_steps)):
            yield fit, residuals
            if mean_square(residuals) <= self.tol**2:
                return

    def _solve(self, observations: Observations, most: int, seed: int) -> Estimate:
        rank, n_steps = most, self.max_iter
        if n_steps is not None:
            check_integer("max_iter", n_steps)
        if n_steps is None or (self.exact_rank and self.rank is None):
            validation = self._validation(observations, seed)

            def try_rank(rank: int, _: Trial | None) -> Trial:
                steps = self._steps(validation.problem, rank, self.max_iter or MOST_ITERATIONS)
                trials = (
                    Trial(fit, validation.error(fit), rank, n_done)
                    for n_done, (fit, _) in enumerate(steps, 1)
                )
                return best_of(trials, self.max_iter or self.patience)

            best = self._over_ranks(try_rank, most)
            rank, n_steps = best.rank, self.max_iter or int(best.setting)
        self.n_iter_ = 0
        for step in self._steps(self._problem(observations, seed), rank, n_steps):
            self.n_iter_ += 1
        return step[0]


class PenalizedModel(IterativeModel):
    """A method that minimises a loss plus a penalty, which it eases from strong to weak."""

    easing: ClassVar[float] = 0.5
    """The ratio of one penalty to the one before."""

    def __init__(
        self,
        rank: int | None = None,
        *,
        regularization: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _iterate(
        self, problem: Problem, start: Estimate, rank: int, penalty: float
    ) -> Iterator[Step]:
        raise NotImplementedError

    def _strongest(self, problem: Problem) -> float:
        """A penalty that leaves little but the row and column effects."""
        return 4.0

    def _spectral_values(self, problem: Problem, residuals: Singles) -> Singles:
        """The sparse matrix whose leading singular vectors start new factors."""
        return residuals

    def _widened(self, problem: Problem, fit: Estimate, rank: int, penalty: float) -> Estimate:
        """The fit with more factors, from the projection of its residuals."""
        pattern = problem.pattern
        values = self._spectral_values(problem, problem.residuals_of(fit))
        left, right, _ = leading(pattern, values, rank - fit.rank, problem.rng)
        product = pattern.sample(left, right)
        curvature = product @ product + penalty * pattern.density * np.square(left).sum(dtype=float)
        left *= product @ values / (curvature + EXACT)
        return fit.with_factors(np.hstack([fit.left, left]), np.hstack([fit.right, right]))

    def _minimize(
        self, problem: Problem, fit: Estimate, rank: int, penalty: float, rough: bool
    ) -> Estimate:
        if self.exact_rank and fit.rank < rank:
            fit = self._widened(problem, fit, rank, penalty)
        self.n_iter_ = 0
        if self.exact_rank and fit.rank == 0:
            return fit  # the effects leave nothing to fit
        steps = self._iterate(problem, fit, rank, penalty)
        steps = until_settled(steps, self.tol * (_ROUGH_TOL if rough else 1))
        n_steps = min(self.max_iter, _ROUGH_ITERATIONS) if rough else self.max_iter
        for step in self._shown(islice(steps, n_steps)):
            self.n_iter_ += 1
        return step[0]

    def _search(self, validation: Validation, most: int) -> Trial:
        problem = validation.problem
        strongest = self._strongest(problem)

        def path(fit: Estimate, rank: int, penalty: float) -> Iterator[Trial]:
            while True:
                fit = self._minimize(problem, fit, rank, penalty, rough=True)
                yield Trial(fit, validation.error(fit), rank, penalty)
                penalty *= self.easing

        def try_rank(rank: int, last: Trial | None) -> Trial:
            fit = last.fit if last else problem.baseline
            if self.regularization is not None:
                return next(path(fit, rank, self.regularization))
            penalty = min(last.setting / self.easing, strongest) if last else strongest
            trials = with_progress(path(fit, rank, penalty), type(self).__name__, self.progress)
            return best_of(trials, patience=1 if last else 3, slack=_WORTHWHILE)

        return self._over_ranks(try_rank, most)

    def _approach(self, problem: Problem, rank: int, penalty: float) -> Estimate:
        """A start for that penalty, by way of stronger ones, which converge sooner."""
        fit, strongest = problem.baseline, self._strongest(problem)
        stronger = strongest * self.easing
        while stronger * self.easing > max(penalty, strongest * _CLOSE_ENOUGH):
            fit = self._minimize(problem, fit, rank, stronger, rough=True)
            stronger *= self.easing**3
        return fit

    def _finish(self, problem: Problem, start: Estimate, rank: int, penalty: float) -> Estimate:
        return self._minimize(problem, start, rank, penalty, rough=False)

    def _solve(self, observations: Observations, most: int, seed: int) -> Estimate:
        check_integer("max_iter", self.max_iter)
        if self.regularization is not None:
            check_number("regularization", self.regularization)
        problem = self._problem(observations, seed)
        if self.regularization is None or (self.exact_rank and self.rank is None):
            best = self._search(self._validation(observations, seed), most)
            start, rank, penalty = best.fit, best.rank, best.setting
        else:
            rank, penalty = most, self.regularization
            start = self._approach(problem, rank, penalty)
        self.regularization_ = float(penalty)
        return self._finish(problem, start, rank, self.regularization_)
