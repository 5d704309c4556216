"""What holds between the cells of a table, beyond what a method sees in one row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc._utils.threads import single_threaded_blas
from discretemc.data.observations import Observations
from discretemc.filling.derived import Derived
from discretemc.filling.multilevel import Multilevel
from discretemc.tables.repeated import Groups
from discretemc.tables.schema import Reading, cells_where

_HELD_OUT_SHARE = 0.15
_MOST_ROWS_CHECKED = 5000
_PRIOR_CELLS = 2
_CLEAR_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Structure:
    """The groups and derived columns of a table, applied to the fills of ``rows`` and ``cols``.

    With ``has_levels`` false, the method has allowed for each group's level itself.
    """

    read: Reading
    rows: Codes
    cols: Codes
    groups: Groups | None
    derived: Derived | None
    has_levels: bool = True

    def _known(self) -> Floats:
        return self.groups.known(self.read.cells) if self.groups else self.read.cells.copy()

    def observations(self) -> Observations:
        """What a method learns from: the cells, with each group's constants in all its rows."""
        read = replace(self.read, cells=self._known()) if self.groups else self.read
        return read.observations().without_names()

    def _table(self, values: Floats) -> Floats:
        table = self._known()
        table[self.rows, self.cols] = self._carried(values)
        return table

    def _carried(self, values: Floats) -> Floats:
        return self.groups.carry(self.rows, self.cols, values) if self.groups else values

    def _legal_fills(self, table: Floats) -> Floats:
        return self.read.schema.scales.snap(table[self.rows, self.cols], self.cols)

    def _has_no_mean(self, is_likeliest: Bools | bool) -> Bools:
        scales = self.read.schema.scales
        wants_mode = is_likeliest & scales.is_closed[scales.of_column]
        return scales.is_nominal[scales.of_column] | wants_mode

    def _multilevel(self, groups: Groups, values: Floats, is_likeliest: Bools | bool) -> Multilevel:
        scales, is_nominal = self.read.schema.scales, self._has_no_mean(is_likeliest)
        # Beside its parts, a derived column would pin each of them to where it already is.
        is_derived = np.isin(np.arange(len(is_nominal)), self.derived.cols if self.derived else [])
        return Multilevel(
            groups, self._known(), self._table(values), scales, is_nominal, is_derived
        )

    def best_guesses(self, values: Floats, is_likeliest: Bools | bool = False) -> Floats:
        """A method's answers, revised by their groups. Some columns may want their mode."""
        if not (self.groups and self.has_levels):
            return values
        with single_threaded_blas():
            model = self._multilevel(self.groups, values, is_likeliest)
            return self._legal_fills(model.best_guess(self._table(values)))

    def with_cells_held_out(self, cols: Codes) -> Structure | None:
        """With some observed cells of those columns as further gaps, to check the revision on.

        None for a table so long that the mixed models' own tests can be relied on.
        """
        cells = self.read.cells
        if self.groups is None or len(cells) > _MOST_ROWS_CHECKED:
            return None
        is_held = np.random.default_rng(0).random(cells.shape) < _HELD_OUT_SHARE
        is_held &= np.isin(np.arange(cells.shape[1]), cols) & ~self.groups.is_constant
        is_held &= ~np.isnan(cells)
        if not is_held.any():
            return None
        read = replace(self.read, cells=np.where(is_held, np.nan, cells))
        is_held[self.rows, self.cols] = True
        rows, cols = cells_where(is_held)
        return replace(self, read=read, rows=rows, cols=cols)

    def blend(
        self,
        values: Floats,
        revised: Floats,
        trial: Structure,
        trial_values: Floats,
        is_likeliest: Bools,
    ) -> Floats:
        """Each column's fills, revised only as far as that helps on the cells held out in
        ``trial``. A straight mixed model may lose more of the method's fit than groups add."""
        truths = self.read.cells[trial.rows, trial.cols]
        trial_revised = trial.best_guesses(trial_values, is_likeliest)
        has_no_mean, blended = self._has_no_mean(is_likeliest), revised.copy()
        scales = self.read.schema.scales
        for col in np.unique(trial.cols[~np.isnan(truths)]):
            held, own = (trial.cols == col) & ~np.isnan(truths), self.cols == col
            before, after = truths[held] - trial_values[held], truths[held] - trial_revised[held]
            if has_no_mean[col]:
                share = float(np.count_nonzero(after) <= np.count_nonzero(before))
            else:
                share = _best_share(before, after)
            if scales.is_closed[scales.of_column[col]]:  # a level between the two may be unlikely
                share = float(share >= 0.5)
            blended[own] = share * revised[own] + (1 - share) * values[own]
        return scales.snap(blended, self.cols)

    def draws(self, draws: Iterable[Floats], rng: np.random.Generator) -> Iterator[Floats]:
        """A method's draws, each revised by a draw of the groups' levels."""
        draws = iter(draws)
        if not (self.groups and self.has_levels):
            return draws
        with single_threaded_blas():
            first = next(draws)
            model = self._multilevel(self.groups, first, False)
            tables = model.draws(map(self._table, chain([first], draws)), rng)
            return iter([self._legal_fills(table) for table in tables])

    def consistent(self, values: Floats) -> Floats:
        """Legal fills, changed so that constants are constant and derived columns agree."""
        if self.derived is None:
            return self._carried(values)
        table = self._table(values)
        is_free = np.isnan(self._known()) & ~np.isnan(table)
        self.derived.reconcile(table, is_free)
        if self.groups and is_free[:, self.groups.is_constant].any():
            # A group takes its constants from the row that leaves the least to guess.
            n_unknown = np.isnan(self._known()[:, self.derived.involved]).sum(axis=1)
            order = np.argsort(n_unknown[self.rows], kind="stable")
            cells = self.rows[order], self.cols[order]
            table[cells] = self.groups.carry(*cells, table[cells])
            self.derived.reconcile(table, is_free & ~self.groups.is_constant)
        self.derived.report(table)
        return self._carried(table[self.rows, self.cols])


def _best_share(before: Floats, after: Floats) -> float:
    """The second estimate's share in the blend with the least squared error, given the errors of
    both. Few cells leave it near a half, and a clear winner takes all."""
    unit = max(np.abs(before).max(), np.abs(after).max()) or 1.0  # so that no square overflows
    before, after = before / unit, after / unit
    gains = before - after
    prior = _PRIOR_CELLS * min(np.mean(before**2), np.mean(after**2)) + 1e-12
    share = (before @ gains + prior / 2) / (gains @ gains + prior)
    return 1.0 if share > _CLEAR_SHARE else max(float(share), 0.0)
