"""A few epochs on entries that arrive after the fit, with the fitted priors and penalty."""

from dataclasses import dataclass, replace

import numpy as np

from discretemc._kernels import indexing, sgd
from discretemc._utils.arrays import Bools, Offsets, Singles, slices
from discretemc.completers.odmc.blocks import Blocks, Grid
from discretemc.completers.odmc.factors import KEEP, CountWeights, Factors
from discretemc.completers.odmc.intervals import Intervals
from discretemc.completers.odmc.side import Side
from discretemc.completers.odmc.steps import Settings, Step
from discretemc.completers.odmc.training import (
    START_SIZE,
    DivergedError,
    TrainingState,
    with_shorter_steps,
)
from discretemc.data.observations import Observations

_UPDATE_EPOCHS = 3, 8  # a small batch can afford more
_UPDATE_STEPS = 40_000
_NEW_ROW_EPOCHS = 24
_GROWTH_TO_REFIT = 1.5


def _steps(settings: Settings, state: TrainingState, n_epochs: int, share: float) -> list[Step]:
    """As long a way in fewer epochs. With one side nearly fixed, long steps are safe."""
    speedup = max(settings.n_epochs / n_epochs, 1)
    rate = settings.learning_rate * speedup
    if not settings.adaptive:
        rate *= 1 - settings.momentum
    # The schedule's last epoch hardly moves, so it is planned and not run.
    quick = replace(settings, n_epochs=n_epochs + 1, learning_rate=rate * share, adaptive=True)
    steps = [Step.of(quick, epoch, state.penalty, state.noise) for epoch in range(n_epochs)]
    return [replace(s, bias_rate=3 * s.bias_rate, largest=s.largest * share) for s in steps]


@dataclass(frozen=True, eq=False)
class _Growth:
    """Which rows (or columns) have grown enough to be fitted afresh, and how free each is."""

    counts: Offsets
    settled: Offsets
    is_refitted: Bools
    step_share: Singles

    @classmethod
    def of(cls, side: Side, held: Offsets, added: Offsets, held_before: Offsets) -> _Growth:
        counts, settled = held.copy(), np.zeros_like(held)
        counts[: len(side.counts)] += side.counts - held_before  # entries left on a cluster
        settled[: len(side.counts)] = side.settled
        is_refitted = (added > 0) & (counts >= _GROWTH_TO_REFIT * settled) & (counts == held)
        # The others see their new entries alone, and may move only as far as those warrant.
        share = np.minimum(0.25, 8 / np.maximum(counts, 1)) * (added > 0)
        step_share = np.where(is_refitted, 1, share).astype(np.float32)
        return cls(counts, np.where(is_refitted, counts, settled), is_refitted, step_share)


def update(
    sides: tuple[Side, Side],
    state: TrainingState,
    settings: Settings,
    intervals: Intervals,
    entries: tuple[Observations, Observations, Observations],
    seed: int,
    n_threads: int,
) -> tuple[Side, Side, TrainingState]:
    """The sides and the state after descending on new entries: previous, added and merged."""
    previous, added, merged = entries
    growths = (
        _Growth.of(sides[0], merged.row_counts, added.row_counts, previous.row_counts),
        _Growth.of(sides[1], merged.col_counts, added.col_counts, previous.col_counts),
    )
    batch = _with_history(*entries, growths[0].is_refitted, growths[1].is_refitted)
    grid = Grid.of(batch.row_counts, batch.col_counts)
    blocks = Blocks.pack(batch, range(grid.size), grid, intervals, seed, n_threads)
    priors = state.row_prior, state.col_prior
    weights = [CountWeights.of(g.counts, prior) for g, prior in zip(growths, priors, strict=True)]
    table = intervals.table(state.fractions, settings.margin_at(state.noise))

    n_epochs = min(max(_UPDATE_EPOCHS[0], _UPDATE_STEPS // (len(batch) + 1)), _UPDATE_EPOCHS[1])

    def descend(share: float) -> tuple[Factors, Factors, Offsets]:
        rows, cols = (s.to_factors(n, settings) for s, n in zip(sides, merged.shape, strict=True))
        # New rows that meet only new columns would never leave a common starting point.
        if merged.shape[0] > previous.shape[0] and merged.shape[1] > previous.shape[1]:
            cols.randomize(slice(previous.shape[1], None), settings.rank, 0, seed, START_SIZE)
        for epoch, step in enumerate(_steps(settings, state, n_epochs, share)):
            step.set_steps(rows, weights[0], priors[0], growths[0].step_share)
            step.set_steps(cols, weights[1], priors[1], growths[1].step_share)
            strata, rotation = range(grid.size), epoch % grid.size
            _, misses = sgd.sweep(
                blocks, rows, cols, table, strata, rotation, settings.momentum, n_threads
            )
        if not (rows.is_finite() and cols.is_finite()):
            raise DivergedError
        return rows, cols, misses

    rows, cols, misses = with_shorter_steps(descend)
    moved = replace(state)
    counts = intervals.entries_beside(blocks.slot_counts)
    moved.move_thresholds(intervals, settings, misses, counts, settings.learning_rate)
    weight = len(added) / growths[0].counts.sum()
    moved.fractions = state.fractions + weight * (moved.fractions - state.fractions)
    return (
        Side.of(rows, growths[0].counts, growths[0].settled, priors[0], settings.rank),
        Side.of(cols, growths[1].counts, growths[1].settled, priors[1], settings.rank),
        moved,
    )


def _with_history(
    previous: Observations, added: Observations, merged: Observations, rows: Bools, cols: Bools
) -> Observations:
    """The added entries, and every entry of those rows and columns."""
    if len(previous) + len(added) > len(merged):  # some replace earlier values in place
        rows = rows | (added.row_counts > 0)
    has_history = [
        wanted[: len(counts)] & (counts > 0)
        for wanted, counts in ((rows, previous.row_counts), (cols, previous.col_counts))
    ]
    history = indexing.entries_of(previous.row_codes, previous.col_codes, *has_history)
    return merged.take(np.append(history, np.arange(len(previous), len(merged), dtype=np.int32)))


def fold_in(
    known: Observations,
    sides: tuple[Side, Side],
    state: TrainingState,
    settings: Settings,
    intervals: Intervals,
) -> Side:
    """The rows of ``known``, each fitted alone against the fixed columns."""
    n_rows, n_cols = known.shape
    settings = replace(settings, momentum=0.0)
    cols = sides[1].to_factors(n_cols, settings)
    cols.scalars[:, KEEP] = 1
    rows = Factors.zeros(n_rows, settings.rank, 0.0)
    rows.vectors[:, : settings.rank] = sides[0].vectors[-1]
    rows.biases[:] = sides[0].biases[-1]
    # A step shorter than this cannot overshoot on any column, so no row diverges.
    safe = float(1 / (np.square(cols.vectors).sum(axis=1).max() + 1e-9))
    steps = _steps(settings, state, _NEW_ROW_EPOCHS, 1.0)
    steps = [replace(step, largest=min(step.largest, safe)) for step in steps]
    table = intervals.table(state.fractions, settings.margin_at(state.noise))
    at_once = 2 ** (32 - (n_cols - 1).bit_length())
    for span in slices(n_rows, at_once):
        blocks = Blocks.by_column(known, span, intervals)
        weights = CountWeights.of(known.row_counts[span], state.row_prior)
        for step in steps:
            step.set_steps(rows[span], weights, state.row_prior)
            sgd.sweep(blocks, rows[span], cols, table, range(1), 0, 0.0, 1)
    counts = known.row_counts
    return Side(
        np.vstack([rows.vectors[:, : settings.rank], sides[0].vectors[-1]]),
        np.append(rows.biases, sides[0].biases[-1]),
        counts,
        counts,
    )
