"""What a fit leaves behind, and what is derived from it on demand."""

from dataclasses import dataclass, field, replace
from math import comb

import numpy as np

from discretemc._utils.arrays import Floats, Offsets
from discretemc._utils.records import record
from discretemc._utils.threads import thread_count
from discretemc.completers.rlmc.cascade import Answers, Cascade
from discretemc.completers.rlmc.columns import Columns, standardized
from discretemc.completers.rlmc.held_out import Calibration
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.completers.rlmc.repeats import repeat
from discretemc.completers.rlmc.sources import (
    MOST_CLUSTER_PAIRS,
    MOST_STORED_SETS,
    Budget,
    LocalSearch,
    Source,
    StoredSums,
    add_up,
    gather,
    rescaled,
)
from discretemc.core.shards import LocalEntries, LocalShards, Shards
from discretemc.data.observations import Observations
from discretemc.data.tails import winsorize
from discretemc.data.units import Units

_STALE_CENTER = 1.0  # standard deviations; with an intercept, the centre only limits rounding


def check_cluster_limits(rank: int, n_cols: int, lengths: Offsets, budget: Budget) -> None:
    if budget.n_minors:
        raise ValueError("n_minors samples from the entries, so it cannot be used on a cluster")
    for lower in range(1, min(rank, n_cols - 1) + 1):
        if not budget.stores(lower, n_cols, lengths, is_local=False):
            limit = MOST_CLUSTER_PAIRS if lower == 1 else MOST_STORED_SETS
            raise ValueError(
                f"on a cluster, rank {lower} needs the sums of all {comb(n_cols, lower + 1):,} "
                f"sets of {lower + 1} columns; the limit is {limit:,}, and max_sets must be unset"
            )


@record("rlmc.state")
@dataclass(frozen=True, eq=False)
class FittedSums:
    """``sums`` and ``min_weights`` have an item for each rank from 1. A sum too large is None.

    ``sums_after_repeats`` and ``calibration`` need the entries, so only a fit on a cluster computes
    them in advance. With ``winsorizes`` the sums are of entries whose outliers are clipped.
    """

    columns: Columns
    units: Units
    budget: Budget
    min_weights: list[float]
    sums: list[Floats | None]
    sums_after_repeats: Floats | None = None
    calibration: Calibration | None = None
    winsorizes: bool = False

    def cascade(self, lines: Rows | None) -> Cascade:
        n_cols = len(self.columns.counts) - 1
        sources: list[Source] = []
        for rank, table in enumerate(self.sums, 1):
            if table is not None:
                sources.append(StoredSums(rank, self.budget.is_centered, n_cols, table))
            elif lines is not None:
                sources.append(LocalSearch.of(rank, lines, self.budget))
        return Cascade(self.columns, self.units, self.budget.is_centered, sources, self.min_weights)

    def fitted_entries(self, seen: Observations) -> Observations:
        """The entries as the sums hold them."""
        return winsorize(seen) if self.winsorizes else seen

    def summed(self, shards: Shards[Rows], n_jobs: int | None) -> FittedSums:
        """With the sums of these standardized rows."""
        n_cols, ranks = len(self.columns.counts) - 1, range(1, len(self.min_weights) + 1)
        sources = (gather(shards, rank, n_cols, self.budget, n_jobs) for rank in ranks)
        return replace(self, sums=[s.table if isinstance(s, StoredSums) else None for s in sources])

    def self_contained(self, shards: Shards[Rows], n_jobs: int | None) -> FittedSums:
        """With all that must be known before the entries are left behind."""
        cascade, opened = self.cascade(None), None
        if self.min_weights and self.min_weights[-1] == 0:
            counts = self.columns.counts[:-1]
            opened = repeat(shards, cascade.sources[-1], counts, self.budget, n_jobs)
        return replace(
            self,
            sums_after_repeats=opened.table if isinstance(opened, StoredSums) else None,
            calibration=Calibration.of(shards, cascade, self.budget.seed, n_jobs),
        )

    def updated(
        self,
        previous: Observations,
        added: Observations,
        merged: Observations,
        keeps_sign: bool,
        n_jobs: int | None,
    ) -> FittedSums:
        """With the same ranks, and with sums in which only the rows of ``added`` are redone."""
        seen = self.fitted_entries(merged)
        replaces_values = (
            len(previous) + len(added) > len(merged)
            or seen is not merged
            or self.fitted_entries(previous) is not previous
        )
        columns = Columns.of(LocalEntries(seen), self.units.extended(seen).logs, keeps_sign)
        state = replace(self, columns=columns, units=columns.units(self.budget.is_centered))
        if all(table is None for table in self.sums):
            return state
        n_old, n_cols = previous.shape[1], seen.shape[1]
        center = np.concatenate([self.units.center[:-1], state.units.center[n_old:]])
        lengths = np.bincount(seen.row_counts)
        has_drifted = (np.abs(center - state.units.center) > _STALE_CENTER * columns.spread).any()
        changes_storage = any(
            self.budget.stores(rank, n_cols, lengths, True) == (table is None)
            for rank, table in enumerate(self.sums, 1)
        )
        # Taking a replaced wild value out of the sums would leave its rounding error behind.
        if replaces_values or has_drifted or changes_storage:
            return state.summed(_single_shard(standardized(Rows.of(seen), state.units)), n_jobs)

        units, is_touched = replace(state.units, center=center), added.row_counts > 0
        before, after = (
            standardized(Rows.of(part.take(is_touched[part.row_codes])), units)
            for part in (seen.take(slice(len(previous))), seen)
        )
        factors, border = np.ones(n_cols), self.budget.is_centered
        is_old = np.flatnonzero(previous.col_counts)
        factors[is_old] = self.units.spread[is_old] / units.spread[is_old]
        sums = [
            None
            if table is None
            else rescaled(table, rank, border, factors)
            + (add_up(after, rank, border, n_jobs) - add_up(before, rank, border, n_jobs))
            for rank, table in enumerate(self.sums, 1)
        ]
        return replace(state, units=units, sums=sums)


def _single_shard(lines: Rows) -> LocalShards[Rows]:
    return LocalShards(lines, [slice(0, len(lines))])


@dataclass(eq=False)
class Predictor:
    """Answers from one ``FittedSums``. It does not hold that, so it can be cached under it."""

    cascade: Cascade
    budget: Budget
    lines: Rows | None
    _calibration: Calibration | None
    _opened: list[Source | None] = field(default_factory=list)

    @classmethod
    def of(cls, state: FittedSums, lines: Rows | None) -> Predictor:
        predictor = cls(state.cascade(lines), state.budget, lines, state.calibration)
        if (table := state.sums_after_repeats) is not None:
            rank, n_cols = len(state.sums), len(state.columns.counts) - 1
            predictor._opened = [StoredSums(rank, state.budget.is_centered, n_cols, table)]
        return predictor

    def own_rows(self) -> Rows:
        if self.lines is None:
            raise ValueError(
                "this model was fitted on a cluster and holds the sums but not the entries; "
                "give the entries of the rows that you ask about to predict_new_rows"
            )
        return self.lines

    def opened(self, n_jobs: int | None) -> Source | None:
        if not self._opened and self.lines is not None:
            top, counts = self.cascade.sources[-1], self.cascade.columns.counts[:-1]
            self._opened = [repeat(_single_shard(self.lines), top, counts, self.budget, n_jobs)]
        return self._opened[0] if self._opened else None

    def calibration(self, n_jobs: int | None) -> Calibration:
        if self._calibration is None:
            shards = _single_shard(self.own_rows())
            self._calibration = Calibration.of(shards, self.cascade, self.budget.seed, n_jobs)
        return self._calibration

    def answer(self, queries: Rows, cells: Cells, detailed: bool, n_jobs: int | None) -> Answers:
        n_threads = thread_count(n_jobs)
        return self.cascade.answer(queries, cells, detailed, n_threads, lambda: self.opened(n_jobs))
