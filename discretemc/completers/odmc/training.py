"""The loop over epochs. Rows stay with their entries; columns are handed from shard to shard."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from discretemc._kernels import sgd
from discretemc._utils.arrays import Floats, Offsets, Singles
from discretemc._utils.progress import with_progress
from discretemc._utils.records import record
from discretemc._utils.threads import thread_count
from discretemc.checkpoint import Checkpoint
from discretemc.completers.lowrank.algebra import padded_width
from discretemc.completers.odmc.blocks import Blocks, Grid
from discretemc.completers.odmc.factors import CountWeights, Factors, Prior, refit_prior
from discretemc.completers.odmc.intervals import Intervals
from discretemc.completers.odmc.steps import PenaltyRule, Settings, Step, boost_for, warm_up
from discretemc.core.shards import Entries, Shard

START_SIZE = 0.015
_DIVERGED_LOSS = 1e3
_WORK_PER_CALL = 2e9  # entries times width: under a second, so that Ctrl-C is prompt
_LEAST_NOISE = 1e-8
_THRESHOLD_PULL = 12.0
_LITTLE_NOISE = 0.3  # of the variance


class DivergedError(ArithmeticError):
    """The steps were too long."""


def with_shorter_steps[Result](attempt: Callable[[float], Result]) -> Result:
    """``attempt(1)`` or, for as long as it diverges, the same with a smaller share of the step."""
    for retries in range(30):
        try:
            with np.errstate(all="ignore"):
                return attempt(0.25**retries)
        except DivergedError:
            continue
    raise ValueError("the fit diverges even with tiny steps; lower learning_rate or regularization")


@record("odmc.state")
@dataclass
class TrainingState:
    """All that is learned besides the factors."""

    row_prior: Prior
    col_prior: Prior
    fractions: Floats
    penalty: float
    noise: float = 1.0
    losses: list[float] = field(default_factory=list)

    def move_thresholds(
        self, intervals: Intervals, settings: Settings, misses: Offsets, counts: Floats, rate: float
    ) -> None:
        """Apply at once the steps of an epoch, as far as they would have gone one by one."""
        given = settings.threshold_regularization
        noise_in_gaps = self.noise / np.minimum(intervals.gap, 1) ** 2
        eta = _THRESHOLD_PULL * self.noise * noise_in_gaps if given is None else given
        gradient = intervals.gradient(
            self.fractions, misses.astype(float) * sgd.MISS_UNIT, counts, eta
        )
        curvature = np.maximum(counts, 1) * (1 + eta)
        moved = self.fractions + gradient * np.expm1(-rate * curvature) / curvature
        if given is None:
            # Noise rewards any narrowing of the scale, which the factors then merely follow.
            moved -= 0.4 * intervals.stretch(moved, counts)
        self.fractions = np.clip(moved, 0, 1)


@dataclass(eq=False)
class _RowShard:
    blocks: Blocks
    span: slice
    factors: Factors
    weights: CountWeights

    def __copy__(self) -> _RowShard:
        return replace(self, factors=self.factors.copy())


def _strips(grid: Grid, n_shards: int, position: int) -> range:
    each = grid.size // n_shards
    return range(position * each, (position + 1) * each)


def _pack(
    shard: Shard,
    strips: range,
    grid: Grid,
    intervals: Intervals,
    prior: Prior,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
) -> _RowShard:
    seen = shard.observations
    blocks = Blocks.pack(seen, strips, grid, intervals, seed, thread_count(n_jobs))
    counts = seen.row_counts[shard.span]
    factors = Factors.zeros(len(counts), settings.rank, settings.momentum)
    return _RowShard(blocks, shard.span, factors, CountWeights.of(counts, prior))


def _start_rows(shard: _RowShard, saved: Factors | None, rank: int, seed: int) -> Offsets:
    if saved is None:
        shard.factors.velocity[:] = shard.factors.scalars[:] = shard.factors.vectors[:] = 0
        shard.factors.randomize(slice(None), rank, shard.span.start, seed, START_SIZE)
    else:
        shard.factors[:] = saved
    return shard.blocks.slot_counts


def _rows_of(shard: _RowShard) -> Factors:
    return shard.factors


@dataclass(frozen=True, eq=False)
class _Pass:
    """What the shards need to know for one epoch."""

    step: Step
    prior: Prior
    table: Singles
    rotation: int
    momentum: float
    n_jobs: int | None


def _sweep(
    shard: _RowShard, cols: Factors, strata: range, plan: _Pass
) -> tuple[Factors, Floats, Offsets, Floats | None]:
    blocks, rows, cols = shard.blocks, shard.factors, cols.copy()
    with np.errstate(all="ignore"):
        if strata.start == 0:
            plan.step.set_steps(rows, shard.weights, plan.prior)
        threads = thread_count(plan.n_jobs)
        losses, misses = sgd.sweep(
            blocks, rows, cols, plan.table, strata, plan.rotation, plan.momentum, threads
        )
        if strata.stop < blocks.grid.size:
            return cols, losses, misses, None
        cuts = blocks.grid.row_cuts[blocks.strips.start : blocks.strips.stop + 1] - shard.span.start
        sums = shard.weights.bias_sums(rows.biases, plan.prior, plan.step.noise, cuts)
        return cols, losses, misses, sums


class Training:
    """One fit: the entries are packed once, however often the descent has to start again.

    A fit that turns out to leave little noise goes on with the ``longer`` settings, since faint
    factors then show, and they take longer to learn.
    """

    def __init__(
        self,
        entries: Entries,
        intervals: Intervals,
        priors: tuple[Prior, Prior],
        settings: Settings,
        longer: Settings,
        checkpoint: Checkpoint,
        n_jobs: int | None,
    ) -> None:
        self.intervals, self.priors, self.settings = intervals, priors, settings
        self.longer = longer
        self.checkpoint, self.seed, self.n_jobs = checkpoint, checkpoint.seed, n_jobs
        counts = entries.row_counts, entries.col_counts
        self.n_entries = int(counts[0].sum())
        self.grid = Grid.of(*counts)
        self.col_weights = CountWeights.of(counts[1], priors[1])
        self.penalty_rule = PenaltyRule(counts, priors)
        shards = entries.split("row", self.grid.row_cuts)
        self.strips = [_strips(self.grid, len(shards.spans), k) for k in range(len(shards.spans))]
        shared = self.grid, intervals, priors[0], settings, self.seed, n_jobs
        self.shards = shards.prepare(_pack, *shared, each=self.strips)

    def run(self, progress: bool) -> tuple[Factors, Factors, TrainingState, Settings]:
        return with_shorter_steps(lambda share: self._descend(share, progress))

    def _descend(
        self, share: float, progress: bool
    ) -> tuple[Factors, Factors, TrainingState, Settings]:
        saved = self.checkpoint.state
        if saved and saved["share"] < share:
            raise DivergedError  # as the interrupted fit found
        if saved and saved["share"] > share:
            saved = None
        settings, longer = (
            replace(each, learning_rate=each.learning_rate * share)
            for each in (self.settings, self.longer)
        )
        cols, state, counts = self._start(saved)
        rotations = np.random.default_rng(self.seed).integers(self.grid.size, size=longer.n_epochs)
        for epoch in with_progress(range(len(state.losses), longer.n_epochs), "ODMC", progress):
            # The last epochs are left out: in those the loss falls by fitting noise.
            if 2 * min(state.losses[: 3 * self.settings.n_epochs // 4], default=1) < _LITTLE_NOISE:
                settings = longer
            if epoch == settings.n_epochs:
                break
            penalty = settings.regularization
            if penalty is None:
                state.penalty = self.penalty_rule.next(state.penalty, state.noise, cols.vectors)
                penalty = state.penalty * warm_up(epoch, settings.n_epochs)
            step = Step.of(settings, epoch, penalty, state.noise, boost_for(settings))
            step = replace(step, largest=step.largest * share)
            misses = self._epoch(cols, state, step, int(rotations[epoch]))
            state.move_thresholds(self.intervals, settings, misses, counts, step.rate)
            self.checkpoint.save(
                lambda: {"share": share, "rows": self._rows(), "cols": cols, "state": state}
            )
        rows = self._rows()
        if not (rows.is_finite() and cols.is_finite()):
            raise DivergedError
        return rows, cols, state, settings

    def _start(self, saved: dict | None) -> tuple[Factors, TrainingState, Floats]:
        settings = self.settings
        each = [saved["rows"][span] if saved else None for span in self.shards.spans]
        slot_counts = self.shards.advance(_start_rows, settings.rank, self.seed, each=each)
        counts = self.intervals.entries_beside(np.sum(slot_counts, axis=0))
        if saved:
            return saved["cols"].copy(), saved["state"], counts
        cols = Factors.zeros(int(self.grid.col_cuts[-1]), settings.rank, settings.momentum)
        cols.randomize(slice(None), settings.rank, 0, self.seed + 1, START_SIZE)
        penalty = settings.regularization
        if penalty is None:
            penalty = self.penalty_rule.first
        state = TrainingState(*self.priors, self.intervals.halves(), penalty)
        return cols, state, counts

    def _rows(self) -> Factors:
        first, *others = parts = self.shards.map(_rows_of)
        if not others:
            return first
        rows = Factors.zeros(
            int(self.grid.row_cuts[-1]), self.settings.rank, self.settings.momentum
        )
        for span, part in zip(self.shards.spans, parts, strict=True):
            rows[span] = part
        return rows

    def _epoch(self, cols: Factors, state: TrainingState, step: Step, rotation: int) -> Offsets:
        grid, settings, width = self.grid, self.settings, len(self.strips[0])
        table = self.intervals.table(state.fractions, settings.margin_at(state.noise))
        plan = _Pass(step, state.row_prior, table, rotation, settings.momentum, self.n_jobs)
        step.set_steps(cols, self.col_weights, state.col_prior)
        at_once, work = (
            width,
            self.n_entries * padded_width(settings.rank) / grid.size / len(self.strips),
        )
        while at_once > 1 and at_once * work > _WORK_PER_CALL:
            at_once //= 2

        losses = np.empty((grid.size, grid.size))
        misses = np.zeros(table.shape, np.int64)
        for first in range(0, grid.size, at_once):
            starts = [(strips.start ^ first ^ rotation) & -width for strips in self.strips]
            spans = [slice(grid.col_cuts[start], grid.col_cuts[start + width]) for start in starts]
            results = self.shards.advance(
                _sweep, range(first, first + at_once), plan, each=[cols[span] for span in spans]
            )
            for span, (moved, _, missed, _) in zip(spans, results, strict=True):
                cols[span] = moved
                misses += missed
            losses[:, first : first + at_once] = np.concatenate([result[1] for result in results])

        loss = float(losses.sum()) / self.n_entries
        if not loss < _DIVERGED_LOSS:
            raise DivergedError
        if settings.biases:
            row_sums = np.concatenate([result[3] for result in results if result[3] is not None])
            col_sums = self.col_weights.bias_sums(
                cols.biases, state.col_prior, step.noise, grid.col_cuts
            )
            state.row_prior = refit_prior(state.row_prior, row_sums)
            state.col_prior = refit_prior(state.col_prior, col_sums)
        state.losses.append(loss / 2)
        state.noise = max(loss, _LEAST_NOISE)
        return misses
