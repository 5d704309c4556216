"""The choice of rank, and the calibration of intervals, on held-out cells.

Nothing is refitted: a cell's own row is taken out of the sums, which holds it out exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from discretemc._utils.arrays import Floats, Integers, Offsets
from discretemc._utils.progress import with_progress
from discretemc._utils.records import record
from discretemc._utils.threads import thread_count
from discretemc.completers.rlmc.cascade import Answers, Cascade
from discretemc.completers.rlmc.columns import Columns, standardized
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.completers.rlmc.sources import (
    MAX_RANK,
    WEIGHT,
    Budget,
    Source,
    gather,
    row_lengths,
)
from discretemc.core.shards import Shards
from discretemc.data.holdout import hash_uniform, select_in_shard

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


def _subsampled(lines: Rows, share: float, seed: int) -> Rows:
    return lines.take(np.flatnonzero(hash_uniform(seed, lines.codes) < share))


def _n_entries(lengths: Offsets) -> int:
    return int(lengths @ np.arange(len(lengths)))


def _hold_out(lines: Rows, row_share: float, share: float, seed: int) -> tuple[Rows, Cells]:
    rows, is_open = lines.owners, hash_uniform(seed + 2, lines.codes) < row_share
    chosen = np.flatnonzero(is_open[rows])
    chosen = chosen[select_in_shard(lines.codes[rows[chosen]], lines.others[chosen], share, seed)]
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


def _baseline_errors(held: tuple[Rows, Cells], cascade: Cascade) -> Floats:
    return cascade.errors(cascade.answer(*held, False, 1).scores, held[1])


def _trial(
    held: tuple[Rows, Cells], cascade: Cascade, source: Source, n_jobs: int | None
) -> Floats:
    scores, totals = cascade.try_source(source, *held, False, thread_count(n_jobs))
    return np.stack([cascade.errors(scores, held[1]), totals[:, WEIGHT]])


def _min_weight(weights: Floats, gains: Floats) -> float:
    """The weight below which a rank does clearly worse than the ranks under it."""
    order = np.argsort(weights, kind="stable")
    losses = np.append(0, np.cumsum(-gains[order]))
    n_dropped = int(losses.argmax())
    if losses[n_dropped] <= 2 * np.linalg.norm(gains[order[:n_dropped]]) + _EXACT * len(gains):
        return 0.0
    return float(weights[order[n_dropped - 1]] * (1 + 1e-6))


def _raise_rank(
    shards: Shards[Rows],
    cascade: Cascade,
    highest: int,
    budget: Budget,
    n_jobs: int | None,
    progress: bool,
) -> tuple[float, list[float]]:
    """Add ranks while they help. Gives the mean squared error, and each rank's least weight."""
    n_cols = len(cascade.columns.counts) - 1
    shards = shards.prepare(standardized, cascade.units)
    held = _held_out(shards, budget.seed)
    squares = np.concatenate(held.map(_baseline_errors, cascade)) ** 2
    min_weights: list[float] = []
    highest = min(len(row_lengths(shards)) - 2, highest)
    for rank in with_progress(range(1, highest + 1), "rlmc ranks", progress):
        if (source := gather(shards, rank, n_cols, budget, n_jobs)) is None:
            break
        errors, weights = np.concatenate(held.map(_trial, cascade, source, n_jobs), axis=1)
        is_reached = (weights > 0) & np.isfinite(errors)
        min_weight = _min_weight(weights[is_reached], (squares - errors**2)[is_reached])
        improved = np.where(is_reached & (weights > min_weight), errors**2, squares)
        needed = _WORTHWHILE[min(rank - 2, len(_WORTHWHILE) - 1)] * squares.sum()
        if min_weights and (squares - improved).sum() <= needed + _EXACT * len(squares):
            break
        squares = improved
        min_weights.append(min_weight)
    return float(squares.sum() / max(len(squares), 1)), min_weights or [0.0]


def choose(
    shards: Shards[Rows],
    columns: Columns,
    center: bool | None,
    budget: Budget,
    n_jobs: int | None,
    progress: bool,
) -> tuple[bool, list[float]]:
    """Whether to centre, and the least weight of each rank up to the best.

    A large table is sampled.
    """
    lengths = row_lengths(shards)
    pairs = float(lengths @ np.arange(len(lengths), dtype=float) ** 2)
    share = _ENOUGH_PER_COLUMN * len(columns.counts) / _n_entries(lengths)
    share = min(share, max(_MOST_PAIRS / pairs, _ENOUGH_PER_COLUMN / int(lengths[1:].sum())))
    if share < 1:
        shards = shards.prepare(_subsampled, share, budget.seed)
    trials, highest = [], MAX_RANK
    for is_centered in (True, False) if center is None else (center,):
        cascade = Cascade(columns, columns.units(is_centered), is_centered, [], [])
        budget = replace(budget, is_centered=is_centered)
        error, min_weights = _raise_rank(shards, cascade, highest, budget, n_jobs, progress)
        trials.append((max(error, _EXACT), is_centered, min_weights))
        if error > _NOISY:  # then doing without centring can help only on sparse data
            highest = 2
    return min(trials)[1:]


def _standard_errors(answers: Answers, cells: Cells, cascade: Cascade) -> Floats:
    """In the columns' standard deviations; NaN at rank 0."""
    return answers.standard_error * (cascade.units.spread / cascade.columns.spread)[cells.cols]


def _examine(held: tuple[Rows, Cells], cascade: Cascade, n_jobs: int | None) -> Floats:
    answers = cascade.answer(*held, True, thread_count(n_jobs))
    errors = np.abs(cascade.errors(answers.scores, held[1]))
    return np.stack([errors, _standard_errors(answers, held[1], cascade), answers.ranks])


@record("rlmc.calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The errors of held-out cells, as multiples of what their minors led one to expect."""

    ratios: Floats
    ranks: Integers
    min_error: float

    @classmethod
    def of(
        cls, shards: Shards[Rows], cascade: Cascade, seed: int, n_jobs: int | None
    ) -> Calibration:
        parts = _held_out(shards, seed + 1).map(_examine, cascade, n_jobs)
        errors, standard_errors, ranks = np.concatenate(parts, axis=1)
        # A set with no more rows than the rank fits them perfectly, which proves nothing.
        least = max(float(np.median(standard_errors[ranks > 0])) / 2, 1e-12) if ranks.any() else 1.0
        blank = cls(errors, ranks.astype(int), least)
        return replace(blank, ratios=errors / blank._expected(standard_errors))

    def _expected(self, standard_errors: Floats) -> Floats:
        return np.where(np.isnan(standard_errors), 1, np.hypot(standard_errors, self.min_error))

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
        self, answers: Answers, cells: Cells, cascade: Cascade, coverage: float
    ) -> Floats:
        """In the cascade's standard scores."""
        quantiles = np.array(
            [self._quantile(r, coverage) for r in range(len(cascade.min_weights) + 1)]
        )
        expected = self._expected(_standard_errors(answers, cells, cascade))
        stretch = cascade.columns.spread / cascade.units.spread
        return quantiles[answers.ranks] * expected * stretch[cells.cols]
