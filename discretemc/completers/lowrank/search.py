"""Iterative factor models, which choose on held-out entries whatever the user leaves open."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import numpy as np

from discretemc._utils.arrays import Singles
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_integer, check_number, optional_integer
from discretemc._utils.progress import with_progress
from discretemc._utils.seeds import RandomState, seed_from
from discretemc._utils.threads import thread_count
from discretemc.completers.lowrank.algebra import leading
from discretemc.completers.lowrank.model import FactorModel
from discretemc.completers.lowrank.problem import (
    EXACT,
    Estimate,
    Problem,
    Step,
    mean_square,
    typical_size,
)
from discretemc.completers.lowrank.validation import (
    CLOSE_ENOUGH,
    WORTHWHILE,
    Trial,
    Validation,
    best_of,
)
from discretemc.data.observations import Observations

MOST_RANK = 64
MOST_ITERATIONS = 2000
_WEAKEST = 1e-6
_STRONGEST = 1e6  # far past any use, and well within single precision
_ROUGH_TOL = 4
_ROUGH_ITERATIONS = 200
_BYTES_PER_FACTOR = 48


def until_settled(steps: Iterable[Step], tol: float, robust: bool) -> Iterator[Step]:
    """The steps, until two in a row change the residuals by less than ``tol`` of their size."""
    last, n_calm = None, 0
    for fit, residuals in steps:
        yield fit, residuals
        if last is not None:
            size = (4 * typical_size(residuals)) ** 2 if robust else mean_square(residuals)
            is_calm = mean_square(residuals - last) <= tol**2 * size + EXACT
            n_calm = n_calm + 1 if is_calm else 0
        if n_calm == 2:
            return
        last = residuals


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
        return Problem(observations, self.units_, thread_count(self.n_jobs), seed, self.robust)

    def _has_given_settings(self) -> bool:
        """Whether the user has pinned the estimator down, rather than left it to the data."""
        defaults = type(self)()
        names = "rank", "regularization", "max_iter"
        return any(getattr(self, name, None) != getattr(defaults, name, None) for name in names)

    def _validation(self, problem: Problem, seed: int) -> Validation:
        n_threads = thread_count(self.n_jobs)
        return Validation(problem.observations, self.units_, n_threads, seed, self.robust)

    def _shown[Item](self, steps: Iterable[Item]) -> Iterator[Item]:
        return with_progress(steps, type(self).__name__, self.progress)

    def _last(self, steps: Iterable[Step]) -> Estimate:
        self.n_iter_, (fit, _) = deque(enumerate(steps, 1), maxlen=1).pop()
        return fit

    def _over_ranks(self, try_rank: Callable[[int, Trial | None], Trial], most: int) -> Trial:
        """The best of ``try_rank(rank, the trial before)`` over the ranks left open."""

        def trials() -> Iterator[Trial]:
            rank, trial = 0, None
            while rank < most:
                rank = min(rank + 1 + rank // 6, most)
                yield (trial := try_rank(rank, trial))

        if self.exact_rank and self.rank is None:
            return best_of(self._shown(trials()), patience=2)
        return try_rank(most, None)

    def _solve(self, problem: Problem, most: int, seed: int) -> Estimate:
        raise NotImplementedError

    def fit_codes(self, observations: Observations) -> None:
        check_number("tol", self.tol)
        most = optional_integer("rank", self.rank) or MOST_RANK
        most = min(most, *observations.shape)
        require_memory(_BYTES_PER_FACTOR * most * sum(observations.shape), f"rank {most}")
        seen = self._standardize(observations, as_published=self._has_given_settings())
        seed = seed_from(self.random_state)
        problem = self._problem(seen, seed)
        self._conclude(problem, self._solve(problem, most, seed))


class StoppedModel(IterativeModel):
    """A method that would go on to fit the noise, and so stops when held-out error does."""

    patience: ClassVar[int] = 20
    """How many iterations to wait for a gain."""

    def __init__(
        self,
        rank: int | None = None,
        *,
        max_iter: int | None = None,
        tol: float = 1e-4,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.rank = rank
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _iterate(self, problem: Problem, rank: int) -> Iterator[Step]:
        raise NotImplementedError

    def _steps(self, problem: Problem, rank: int, n_steps: int) -> Iterator[Step]:
        for fit, residuals in self._shown(islice(self._iterate(problem, rank), n_steps)):
            yield fit, residuals
            if mean_square(residuals) <= self.tol**2:
                return

    def _solve(self, problem: Problem, most: int, seed: int) -> Estimate:
        rank, n_steps = most, optional_integer("max_iter", self.max_iter)
        if n_steps is None or (self.exact_rank and self.rank is None):
            validation = self._validation(problem, seed)

            def try_rank(rank: int, _: Trial | None) -> Trial:
                steps = self._steps(validation.problem, rank, self.max_iter or MOST_ITERATIONS)
                trials = (
                    Trial(fit, validation.error(fit), rank, n_done)
                    for n_done, (fit, _) in enumerate(steps, 1)
                )
                if self.max_iter:
                    return deque(trials, maxlen=1).pop()
                return best_of(trials, self.patience)

            best = self._over_ranks(try_rank, most)
            rank, n_steps = best.rank, self.max_iter or int(best.setting)
        return self._last(self._steps(problem, rank, n_steps))


class ThresholdedModel(StoppedModel):
    """A method that heads for the least nuclear norm that fits the entries exactly."""

    def __init__(
        self,
        rank: int | None = None,
        *,
        regularization: float = 1.0,
        max_iter: int | None = None,
        tol: float = 1e-4,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            rank,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.regularization = regularization

    def fit_codes(self, observations: Observations) -> None:
        check_number("regularization", self.regularization, _WEAKEST, _STRONGEST)
        super().fit_codes(observations)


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
        pattern = problem.pattern
        sides = pattern.by_row.counts, pattern.col_counts
        return 4 * max(float(np.average(n, weights=n) / n.mean()) for n in sides)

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
        if self.exact_rank and fit.rank == 0:
            self.n_iter_ = 0
            return fit  # the effects leave nothing to fit
        steps = self._iterate(problem, fit, rank, penalty)
        steps = until_settled(steps, self.tol * (_ROUGH_TOL if rough else 1), self.robust)
        n_steps = min(self.max_iter, _ROUGH_ITERATIONS) if rough else self.max_iter
        return self._last(self._shown(islice(steps, n_steps)))

    def _search(self, validation: Validation, most: int) -> Trial:
        problem = validation.problem
        strongest = self._strongest(problem)

        def path(fit: Estimate, rank: int, penalty: float) -> Iterator[Trial]:
            while True:
                fit = self._minimize(problem, fit, rank, penalty, rough=True)
                yield Trial(fit, validation.error(fit), rank, penalty)
                penalty = max(penalty * self.easing, strongest * _WEAKEST)

        def try_rank(rank: int, last: Trial | None) -> Trial:
            fit = last.fit if last else problem.baseline
            if self.regularization is not None:
                return next(path(fit, rank, float(self.regularization)))
            penalty = min(last.setting / self.easing**2, strongest) if last else strongest
            trials = self._shown(path(fit, rank, penalty))
            return best_of(trials, patience=2 if last else 4, slack=WORTHWHILE)

        return self._over_ranks(try_rank, most)

    def _approach(self, problem: Problem, rank: int, penalty: float) -> Estimate:
        """A start for that penalty, by way of stronger ones, which converge sooner."""
        fit, strongest = problem.baseline, self._strongest(problem)
        stronger = strongest * self.easing
        while stronger * self.easing > max(penalty, strongest * CLOSE_ENOUGH):
            fit = self._minimize(problem, fit, rank, stronger, rough=True)
            stronger /= 5
        return fit

    def _solve(self, problem: Problem, most: int, seed: int) -> Estimate:
        check_integer("max_iter", self.max_iter)
        if self.regularization is not None:
            check_number("regularization", self.regularization, 0, _STRONGEST)
        start, rank, penalty = None, most, self.regularization
        if penalty is None or (self.exact_rank and self.rank is None):
            validation = self._validation(problem, seed)
            best = self._search(validation, most)
            rank, penalty = best.rank, best.setting
            if not validation.is_thinned:
                start = replace(best.fit, multipliers=None)
            elif self.regularization is None:
                penalty *= self._strongest(problem) / self._strongest(validation.problem)
        self.regularization_ = penalty = float(penalty)
        start = start or self._approach(problem, rank, penalty)
        return self._minimize(problem, start, rank, penalty, rough=False)
