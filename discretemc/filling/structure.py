"""What holds between the cells of a table, beyond what a method sees in one row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc._utils.runtime import single_threaded_blas
from discretemc.filling.derived import Derived
from discretemc.filling.multilevel import Multilevel
from discretemc.tables.repeated import Groups
from discretemc.tables.schema import Reading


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

    def _table(self, values: Floats) -> Floats:
        table = self._known()
        table[self.rows, self.cols] = self._carried(values)
        return table

    def _carried(self, values: Floats) -> Floats:
        return self.groups.carry(self.rows, self.cols, values) if self.groups else values

    def _legal_fills(self, table: Floats) -> Floats:
        return self.read.schema.scales.snap(table[self.rows, self.cols], self.cols)

    def _multilevel(self, groups: Groups, values: Floats, is_likeliest: Bools | bool) -> Multilevel:
        scales = self.read.schema.scales
        is_nominal = scales.is_nominal[scales.of_column]
        is_nominal |= is_likeliest & scales.is_closed[scales.of_column]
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
