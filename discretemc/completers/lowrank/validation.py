"""Judging fits on held-out entries."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from discretemc.completers.lowrank.problem import Estimate, Problem, typical_size
from discretemc.data.holdout import hold_out
from discretemc.data.observations import Observations
from discretemc.data.units import Units

CLOSE_ENOUGH = 1e-4
WORTHWHILE = 1e-3
_PLENTY = 200_000
_PLENTY_A_LINE = 2_500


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
    while idle < patience and best.error > CLOSE_ENOUGH and (trial := next(trials, None)):
        if trial.error < best.error:
            best = trial
        if trial.error < to_beat * (1 - WORTHWHILE):
            to_beat, idle = trial.error, 0
        elif trial.error > best.error * (1 + slack):
            break
        else:
            idle += 1
    return best


def _thinned(observations: Observations, units: Units, seed: int) -> Observations:
    """Of a very tall (or wide) matrix, enough whole rows (or columns) to choose settings on."""
    share = max(_PLENTY, _PLENTY_A_LINE * min(observations.shape)) / len(observations)
    if share > 0.5:
        return observations
    is_tall = observations.shape[0] > observations.shape[1]
    is_chosen = np.random.default_rng(seed).random(max(observations.shape)) < share
    some = observations.take(
        is_chosen[observations.row_codes if is_tall else observations.col_codes]
    )
    scores = units.standardize(some.values, some.col_codes)
    return Observations(some.row_codes, some.col_codes, scores, levels="continuous")


class Validation:
    """Most of the entries as a ``problem``, and the rest to score its fits.

    If ``is_thinned``, the problem has only some of the rows or columns, under other codes.
    """

    def __init__(
        self, observations: Observations, units: Units, n_threads: int, seed: int, robust: bool
    ) -> None:
        some = _thinned(observations, units, seed)
        self.is_thinned, self._robust = some is not observations, robust
        if self.is_thinned:
            units = Units.of(some)
        share = 0.1 if len(some) > 5000 else 0.2
        kept, self._held = hold_out(some, seed, share=share, at_most=50_000)
        self.problem = Problem(kept, units, n_threads, seed, robust)
        self._worst_miss = 8 * typical_size(self.problem.residuals)
        self._truth = units.standardize(self._held.values, self._held.col_codes).astype(np.float32)

    def error(self, fit: Estimate) -> float:
        if not len(self._truth):
            return 0.0  # too little data to judge by, so the first and plainest fit stands
        misses = fit.at(self._held.row_codes, self._held.col_codes) - self._truth
        if self._robust:  # held-out outliers would swamp any difference between fits
            return float(np.minimum(np.abs(misses), self._worst_miss).mean())
        return float(np.sqrt(np.square(misses).mean()))
