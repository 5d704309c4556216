"""Estimates at the highest rank whose minors reach each cell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.completers.rlmc.columns import Columns
from discretemc.completers.rlmc.lines import Cells, Rows
from discretemc.completers.rlmc.sources import (
    BIAS,
    ESTIMATE,
    MINORS,
    N_TOTALS,
    NOISE,
    SCATTER,
    SQUARE,
    WEIGHT,
    Source,
)
from discretemc.data.units import Units


@dataclass(frozen=True, eq=False)
class Answers:
    """Estimates in standard units, and how each was reached. The properties need full totals."""

    scores: Floats
    ranks: Integers
    is_repeated: Bools
    totals: Floats

    def _mean(self, total: int) -> Floats:
        return self.totals[:, total] / np.where(self.ranks > 0, self.totals[:, WEIGHT], np.nan)

    @property
    def _disagreement(self) -> Floats:
        return np.maximum(self._mean(SQUARE) - self._mean(ESTIMATE) ** 2, 0)

    @property
    def n_minors(self) -> Floats:
        return self.totals[:, MINORS]

    @property
    def bias(self) -> Floats:
        return self._mean(BIAS)

    @property
    def variance(self) -> Floats:
        """The paper's equation 6, with the variance of p taken from the residuals p - theta q."""
        spare = np.where(self.n_minors > 1, self.n_minors - 1, np.nan)
        return (self._disagreement + self._mean(SCATTER)) / spare

    @property
    def standard_error(self) -> Floats:
        """A guess at the size of each error, up to a factor that held-out cells supply."""
        return np.sqrt(self._disagreement + self._mean(NOISE))


@dataclass(frozen=True, eq=False)
class Cascade:
    """The minors of ranks 1, 2..., and the weight that each needs before it is believed."""

    columns: Columns
    units: Units
    is_centered: bool
    sources: list[Source]
    min_weights: list[float]

    def try_source(
        self, source: Source, queries: Rows, cells: Cells, detailed: bool, n_threads: int
    ) -> tuple[Floats, Floats]:
        """Each cell's estimate, NaN if no minor reaches it, and its totals."""
        totals = source.totals(queries, cells, detailed, n_threads)
        with np.errstate(all="ignore"):
            scores = totals[:, ESTIMATE] / totals[:, WEIGHT]
        if self.is_centered and not source.has_border:
            own = np.flatnonzero(~np.isnan(cells.own))
            scores[own] -= self.columns.own_influence(cells[own], self.units)
        return scores, totals

    def answer(
        self,
        queries: Rows,
        cells: Cells,
        detailed: bool,
        n_threads: int,
        opened: Callable[[], Source | None] = lambda: None,
    ) -> Answers:
        """``opened`` gives the minors after the repeat loop, and is called only if need be."""
        n = len(cells)
        totals = np.zeros((n if detailed else 0, N_TOTALS))
        answers = Answers(np.empty(n), np.zeros(n, np.int8), np.zeros(n, bool), totals)

        def settle(source: Source, min_weight: float, which: Integers) -> Integers:
            """Answer those cells that the source reaches, and give the others."""
            chosen = slice(None) if len(which) == n else which
            scores, totals = self.try_source(source, queries, cells[chosen], detailed, n_threads)
            answers.scores[chosen], answers.ranks[chosen] = scores, source.rank
            missed = which[~((totals[:, WEIGHT] > min_weight) & np.isfinite(scores))]
            answers.ranks[missed] = 0
            if detailed:
                answers.totals[chosen], answers.totals[missed] = totals, 0
            return missed

        def with_room(which: Integers, rank: int) -> Integers:
            row_counts = queries.counts[cells.rows[which]]
            return which[np.minimum(row_counts, self.columns.counts[cells.cols[which]]) >= rank]

        left: Integers = np.arange(n, dtype=np.int32)
        for source, min_weight in reversed(list(zip(self.sources, self.min_weights, strict=True))):
            is_top = source is self.sources[-1]
            # The kernels pass over short rows quickly, but must not see an unknown column.
            takes_all = is_top and cells.cols.min(initial=0) >= 0
            if len(tried := left if takes_all else with_room(left, source.rank)):
                missed = settle(source, min_weight, tried)
                if is_top and min_weight == 0:
                    # The loop has seen the value of an observed cell, so it may not answer one.
                    missed = with_room(missed[np.isnan(cells.own[missed])], source.rank)
                    if len(missed) and (later := opened()):
                        settle(later, 0, missed)
                        answers.is_repeated[missed] = answers.ranks[missed] > 0
                left = np.flatnonzero(answers.ranks == 0)
        if len(left):
            answers.scores[left] = self.columns.baseline(queries, cells[left], self.units)
        return answers

    def errors(self, scores: Floats, cells: Cells) -> Floats:
        """The errors of held-out cells, in their columns' standard deviations."""
        cols, units = cells.cols, self.units
        scores = units.standardize(self.columns.clip(units.restore(scores, cols), cols), cols)
        return (scores - cells.own) * (units.spread / self.columns.spread)[cols]
