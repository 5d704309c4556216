"""The choice of rank, and the calibration of intervals, on held-out cells.

Nothing is refitted: a cell's own row is taken out of the sums, which holds it out exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from discretemc._utils.arrays import Floats, Integers, Offsets
from discretemc._utils.records import record
from discretemc._utils.runtime import thread_count, with_progress
from discretemc.completers.rlmc.columns import Columns, standardized
from discretemc.completers.rlmc.ladder import Answers, Ladder
from discretemc.completers.rlmc.lines import Cells, Rows, lottery
from discretemc.completers.rlmc.sources import (
    MAX_RANK,
    WEIGHT,
    Budget,
    Source,
    gather,
    row_lengths,
)
from discretemc.core.shards import Shards

N_HELD_OUT = 4000, 32_000
_HELD_OUT_WORK = 2**24
_ENOUGH_PER_COLUMN = 4000
_MOST_PAIRS = 3e8
_FEWEST_ROWS = 32
# The share of the squared error that ranks 2, 3... must remove: each costs more than the last.
_WORTHWHILE = 0.01, 0.01, 0.02, 0.04, 0.08
_EXACT = 1e-18
_NOISY = 0.4
_SMALLEST_GROUP = 200


def _thinned(lines: Rows, share: float, seed: int) -> Rows:
    return lines.take(np.flatnonzero(lottery(seed, lines.codes) < share))


def _n_entries(lengths: Offsets) -> int:
    return int(lengths @ np.arange(len(lengths)))


def _hold_out(lines: Rows, row_share: float, share: float, seed: int) -> tuple[Rows, Cells]:
    rows, is_open = lines.owners, lottery(seed + 2, lines.codes) < row_share
    chosen = np.flatnonzero(is_open[rows])
    chosen = chosen[lottery(seed, lines.codes[rows[chosen]], lines.others[chosen]) < share]
    return lines, Cells(rows[chosen], lines.others[chosen], lines.values[chosen])


def _held_out(shards: Shards[Rows], seed: int) -> Shards[tuple[Rows, Cells]]:
    """Short rows have few sets and so afford more cells. Long rows cost a pass each."""
    lengths = row_lengths(shards)
    longest, n_rows, n_entries = len(lengths) - 1, int(lengths[1:].sum()), _n_entries(lengths)
    n_cells = np.clip(_HELD_OUT_WORK / max(longest, 1) ** 3, *N_HELD_OUT)
    row_share = 1.0
    if longest > 4 * n_rows:
        row_share = min(max(_FEWEST_ROWS, _MOST_PAIRS / 4 / n_entries) / n_rows, 1)
    return shards.prepare(_hold_out, row_share, n_cells / row_share / max(n_entries, 1), seed)


def _baseline_errors(held: tuple[Rows, Cells], ladder: Ladder) -> Floats:
    return ladder.errors(ladder.answer(*held, False, 1).scores, held[1])


def _trial(held: tuple[Rows, Cells], ladder: Ladder, source: Source, n_jobs: int | None) -> Floats:
    scores, totals = ladder.try_source(source, *held, False, thread_count(n_jobs))
    return np.stack([ladder.errors(scores, held[1]), totals[:, WEIGHT]])


def _floor(weights: Floats, gains: Floats) -> float:
    """The weight below which a rank does clearly worse than the ranks under it."""
    order = np.argsort(weights, kind="stable")
    losses = np.append(0, np.cumsum(-gains[order]))
    n_dropped = int(losses.argmax())
    if losses[n_dropped] <= 2 * np.linalg.norm(gains[order[:n_dropped]]) + _EXACT * len(gains):
        return 0.0
    return float(weights[order[n_dropped - 1]] * (1 + 1e-6))


def _climb(
    shards: Shards[Rows],
    ladder: Ladder,
    highest: int,
    budget: Budget,
    n_jobs: int | None,
    progress: bool,
) -> tuple[float, list[float]]:
    """Add ranks while they help. Gives the mean squared error, and each rank's floor."""
    n_cols = len(ladder.columns.counts) - 1
    shards = shards.prepare(standardized, ladder.units)
    held = _held_out(shards, budget.seed)
    squares = np.concatenate(held.map(_baseline_errors, ladder)) ** 2
    floors: list[float] = []
    highest = min(len(row_lengths(shards)) - 2, highest)
    for rank in with_progress(range(1, highest + 1), "rlmc ranks", progress):
        if (source := gather(shards, rank, n_cols, budget, n_jobs)) is None:
            break
        errors, weights = np.concatenate(held.map(_trial, ladder, source, n_jobs), axis=1)
        is_reached = (weights > 0) & np.isfinite(errors)
        floor = _floor(weights[is_reached], (squares - errors**2)[is_reached])
        improved = np.where(is_reached & (weights > floor), errors**2, squares)
        needed = _WORTHWHILE[min(rank - 2, len(_WORTHWHILE) - 1)] * squares.sum()
        if floors and (squares - improved).sum() <= needed + _EXACT * len(squares):
            break
        squares = improved
        floors.append(floor)
    return float(squares.sum() / max(len(squares), 1)), floors or [0.0]


def choose(
    shards: Shards[Rows],
    columns: Columns,
    center: bool | None,
    budget: Budget,
    n_jobs: int | None,
    progress: bool,
) -> tuple[bool, list[float]]:
    """Whether to centre, and a floor for each rank up to the best. A large table is sampled."""
    lengths = row_lengths(shards)
    pairs = float(lengths @ np.arange(len(lengths), dtype=float) ** 2)
    share = _ENOUGH_PER_COLUMN * len(columns.counts) / _n_entries(lengths)
    share = min(share, max(_MOST_PAIRS / pairs, _ENOUGH_PER_COLUMN / int(lengths[1:].sum())))
    if share < 1:
        shards = shards.prepare(_thinned, share, budget.seed)
    trials, highest = [], MAX_RANK
    for is_centered in (True, False) if center is None else (center,):
        ladder = Ladder(columns, columns.units(is_centered), is_centered, [], [])
        budget = replace(budget, is_centered=is_centered)
        error, floors = _climb(shards, ladder, highest, budget, n_jobs, progress)
        trials.append((max(error, _EXACT), is_centered, floors))
        if error > _NOISY:  # then doing without centring can help only on sparse data
            highest = 2
    return min(trials)[1:]


def _doubts(answers: Answers, cells: Cells, ladder: Ladder) -> Floats:
    """In the columns' standard deviations; NaN at rank 0."""
    return answers.doubt * (ladder.units.spread / ladder.columns.spread)[cells.cols]


def _examine(held: tuple[Rows, Cells], ladder: Ladder, n_jobs: int | None) -> Floats:
    answers = ladder.answer(*held, True, thread_count(n_jobs))
    errors = np.abs(ladder.errors(answers.scores, held[1]))
    return np.stack([errors, _doubts(answers, held[1], ladder), answers.ranks])


@record("rlmc.calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The errors of held-out cells, as multiples of what their minors led one to expect."""

    ratios: Floats
    ranks: Integers
    least_doubt: float

    @classmethod
    def of(
        cls, shards: Shards[Rows], ladder: Ladder, seed: int, n_jobs: int | None
    ) -> "Calibration":
        parts = _held_out(shards, seed + 1).map(_examine, ladder, n_jobs)
        errors, doubts, ranks = np.concatenate(parts, axis=1)
        # A set with no more rows than the rank fits them perfectly, which proves nothing.
        least = max(float(np.median(doubts[ranks > 0])) / 2, 1e-12) if ranks.any() else 1.0
        blank = cls(errors, ranks.astype(int), least)
        return replace(blank, ratios=errors / blank._expected(doubts))

    def _expected(self, doubts: Floats) -> Floats:
        return np.where(np.isnan(doubts), 1, np.hypot(doubts, self.least_doubt))

    def _quantile(self, rank: int, coverage: float) -> float:
        """The conformal quantile at that rank, or at all ranks if too few cells had it."""
        ratios = self.ratios[self.ranks == rank]
        if len(ratios) < _SMALLEST_GROUP:
            ratios = self.ratios
        position = int(np.ceil((len(ratios) + 1) * coverage)) - 1
        if position >= len(ratios):
            return float(ratios.max(initial=ndtri(0.5 + coverage / 2)))
        return float(np.partition(ratios, position)[position])

    def half_widths(
        self, answers: Answers, cells: Cells, ladder: Ladder, coverage: float
    ) -> Floats:
        quantiles = np.array([self._quantile(r, coverage) for r in range(len(ladder.floors) + 1)])
        expected = self._expected(_doubts(answers, cells, ladder))
        return quantiles[answers.ranks] * expected * ladder.columns.spread[cells.cols]
