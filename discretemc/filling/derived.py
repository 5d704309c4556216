"""Keep columns that are functions of others true to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.tables.errors import listed, warn
from discretemc.tables.options import positions_of
from discretemc.tables.schema import Reading

_GLANCE = 200
_NEWTON_STEPS = 8
_QUANTILES = 41
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Relation:
    """A column's value in each row, from a table's used columns as numbers."""

    col: int
    parts: tuple[int, ...]
    of: Callable[[Floats], Floats]


def _declared(read: Reading, name: Any, formula: Any, quantiles: Floats) -> Relation:
    """A user's function or expression. Its parts are the columns that change its answer."""
    schema = read.schema
    position = positions_of(name, read.frame.columns, "formulas")[0]
    if schema.columns[position].role != "filled":
        reason = schema.columns[position].reason
        raise ValueError(f"derived names {name!r}, which is not a column to fill: {reason}")
    if not (isinstance(formula, str) or callable(formula)):
        raise TypeError(f"derived[{name!r}] must be a function of the table, or an expression")
    columns = [schema.columns[k] for k in schema.used]
    col = int(np.searchsorted(schema.used, position))

    def evaluate(numbers: Floats) -> Floats:
        frame = pd.DataFrame(numbers, columns=read.frame.columns[schema.used], copy=True)
        for k, column in enumerate(columns):
            if column.words:
                frame.isetitem(k, frame.iloc[:, k].round().map(dict(enumerate(column.words))))
        try:
            with np.errstate(all="ignore"):
                answers = frame.eval(formula) if isinstance(formula, str) else formula(frame)
            if words := columns[col].words:
                answers = pd.Series(answers).astype(object).map({w: k for k, w in enumerate(words)})
            values = np.asarray(answers, float).reshape(len(frame))
        except Exception as error:
            raise ValueError(
                f"derived[{name!r}] must give a value for each row of a table with the columns "
                f"{listed(frame.columns)}, but: {error}"
            ) from error
        return np.where(np.isfinite(values), values, np.nan)

    picks = np.random.default_rng(0).integers(len(quantiles), size=(2, _GLANCE, len(columns)))
    probe, other = quantiles[picks, np.arange(len(columns))]
    answers = evaluate(probe)
    parts = tuple(
        k
        for k, is_swapped in enumerate(np.eye(len(columns), dtype=bool))
        if not np.array_equal(evaluate(np.where(is_swapped, other, probe)), answers, equal_nan=True)
    )

    def of(numbers: Floats) -> Floats:
        return np.where(np.isnan(numbers[:, parts]).any(axis=1), np.nan, evaluate(numbers))

    return Relation(col, parts, of)


def quantiles_of(cells: Floats) -> Floats:
    """Each column's usual values, from its lowest to its highest."""
    return np.nanquantile(cells, np.linspace(0, 1, _QUANTILES), axis=0, method="nearest")


def _relations(read: Reading, derived: Any, quantiles: Floats) -> list[Relation]:
    """The schema's totals and the declared functions, each after those that give its parts."""
    if not (derived is None or isinstance(derived, Mapping)):
        raise TypeError("derived must be a dict of functions or expressions by column, or False")
    declared = [
        _declared(read, name, formula, quantiles) for name, formula in (derived or {}).items()
    ]
    by_col = {relation.col: relation for relation in declared}
    for total in read.schema.totals:
        # The user may have declared the same relation, solved for another of its columns.
        if not any(own.col in total.parts and total.col in own.parts for own in declared):
            by_col.setdefault(total.col, Relation(total.col, total.parts, total.of))
    try:
        order = TopologicalSorter({col: own.parts for col, own in by_col.items()}).static_order()
        return [by_col[col] for col in order if col in by_col]
    except CycleError as error:
        names = read.frame.columns[read.schema.used[error.args[1][1:]]]
        raise ValueError(f"derived columns cannot depend on themselves: {listed(names)}") from None


class Derived:
    """Moves fills as little as it can, in standard deviations, until every relation holds."""

    @classmethod
    def of(cls, read: Reading, derived: Any, quantiles: Floats | None = None) -> Derived | None:
        """For the option ``derived``. The ``quantiles`` are by default the table's own."""
        if derived is False or (derived in (None, {}) and not read.schema.totals):
            return None
        quantiles = quantiles_of(read.cells) if quantiles is None else quantiles
        return cls(read, _relations(read, derived, quantiles), quantiles)

    def __init__(self, read: Reading, relations: list[Relation], quantiles: Floats) -> None:
        self.read, self.relations, self.scales = read, relations, read.schema.scales
        self.quantiles = quantiles
        self.cols = np.array([relation.col for relation in relations])
        self.parts = np.unique([part for own in relations for part in own.parts]).astype(int)
        self.involved = np.union1d(self.parts, self.cols)
        self.sds = np.where(np.ptp(quantiles, axis=0) > 0, quantiles.std(axis=0), 1.0)
        self.low, self.high = (ends[self.scales.of_column] for ends in self.scales.limits)
        # Observed values are often rounded, so fills need agree no better than they do.
        self.slack = 1e-6 * self.sds[self.cols]
        for k, relation in enumerate(relations):
            misses = np.abs(relation.of(read.cells) - read.cells[:, relation.col])
            misses = misses[~np.isnan(misses)]
            self.slack[k] += 2 * np.median(misses) if len(misses) >= _FEWEST_ROWS else 0
            if self.slack[k] > self.sds[relation.col] / 2:
                name = listed(read.frame.columns[read.schema.used[[relation.col]]])
                raise ValueError(
                    f"the formula for {name} typically misses its observed values by "
                    f"{np.median(misses):.3g}; check it, and the units of its parts"
                )
        self.has_warned = False

    def _misses(self, rows: Floats, wanted: Floats) -> Floats:
        """How far each relation is from its wanted value. Where none is wanted, it is written."""
        misses = np.zeros(wanted.shape)
        for k, relation in enumerate(self.relations):
            values = relation.of(rows)
            misses[:, k] = np.nan_to_num(values - wanted[:, k])
            is_computed = np.isnan(wanted[:, k]) & ~np.isnan(values + rows[:, relation.col])
            rows[is_computed, relation.col] = values[is_computed]
        return misses

    def _project(self, rows: Floats, wanted: Floats, slots: Integers) -> None:
        """Gauss-Newton on the cells that ``slots`` lists for each row, with -1 for no cell."""
        active = np.arange(len(rows))
        slots = slots.copy()
        for _ in range(_NEWTON_STEPS):
            misses = self._misses(rows[active], wanted[active]) / self.sds[self.cols]
            is_off = (np.abs(misses) > 1e-12).any(axis=1) & (slots[active] >= 0).any(axis=1)
            active, misses = active[is_off], misses[is_off]
            if not len(active):
                return
            own, lines = slots[active], np.arange(len(active))
            slopes = np.zeros((*misses.shape, own.shape[1]))
            for k, cols in enumerate(own.T):
                nudged = rows[active]
                nudged[lines, cols] += 1e-5 * self.sds[cols] * (cols >= 0)
                moved = self._misses(nudged, wanted[active]) / self.sds[self.cols]
                slopes[:, :, k] = (moved - misses) / 1e-5
            steps = (np.linalg.pinv(slopes, 1e-6) @ misses[:, :, None])[:, :, 0]
            line, slot = np.nonzero(own >= 0)
            cells = active[line], own[line, slot]
            values = rows[cells] - steps[line, slot] * self.sds[cells[1]]
            rows[cells] = values.clip(self.low[cells[1]], self.high[cells[1]])
            is_stopped = rows[cells] != values
            slots[cells[0][is_stopped], slot[is_stopped]] = -1

    def _search(self, rows: Floats, wanted: Floats, is_free: Bools) -> None:
        """For a function with steps, which has no slope: the nearest usual value that fits."""
        for col in self.parts:
            is_off = (np.abs(self._misses(rows, wanted)) > self.slack).any(axis=1)
            lines = np.flatnonzero(is_off & is_free[:, col])
            if not len(lines):
                continue
            start, nearest = rows[lines, col], np.full(len(lines), np.inf)
            for value in np.unique(self.quantiles[:, col]):
                tried = rows[lines]
                tried[:, col] = value
                fits = (np.abs(self._misses(tried, wanted[lines])) <= self.slack).all(axis=1)
                is_better = fits & (np.abs(value - start) < nearest)
                nearest[is_better] = np.abs(value - start)[is_better]
                rows[lines[is_better], col] = value

    def _solve(self, rows: Floats, wanted: Floats, is_free: Bools) -> None:
        """Make one free cell of each row legal at a time, and let the others make up for it."""
        parts = np.setdiff1d(self.parts, self.cols)
        parts = parts[np.argsort(~self.scales.is_discrete(parts), kind="stable")]
        order = np.argsort(~is_free[:, parts], axis=1, kind="stable")
        slots = np.where(np.take_along_axis(is_free[:, parts], order, 1), parts[order], -1)
        slots = slots[:, (slots >= 0).any(axis=0)]
        for k in range(slots.shape[1]):
            lines = np.flatnonzero(slots[:, k] >= 0)
            own = rows[lines]
            self._project(own, wanted[lines], slots[lines, k:])
            cells = np.arange(len(lines)), slots[lines, k]
            own[cells] = self.scales.snap(own[cells], cells[1].astype(np.int32))
            rows[lines] = own
        self._search(rows, wanted, is_free & np.isin(np.arange(rows.shape[1]), parts))

    def reconcile(self, table: Floats, is_free: Bools) -> None:
        """Change a filled table in place: its derived fills, and those that are ``is_free``."""
        is_gap = np.isnan(self.read.cells)
        lines = np.flatnonzero(is_gap[:, self.involved].any(axis=1))
        rows, observed = table[lines], self.read.cells[lines][:, self.cols]
        self._solve(rows, observed, is_free[lines])
        values = rows[:, self.cols]
        limited = values.clip(self.low[self.cols], self.high[self.cols])
        is_beyond = np.abs(values - limited) > self.slack
        if is_beyond.any():  # the parts give way, so that the derived value is legal too
            rows[:, self.cols] = np.where(is_beyond, limited, values)  # it may be a part itself
            self._solve(rows, np.where(is_beyond, limited, observed), is_free[lines])
            self._misses(rows, observed)
        values = rows[:, self.cols]
        limited = values.clip(self.low[self.cols], self.high[self.cols])
        is_rounding = np.abs(values - limited) <= 1e-9 * self.sds[self.cols]
        rows[:, self.cols] = np.where(is_rounding, limited, values)
        table[lines] = rows

    def report(self, table: Floats) -> None:
        """Say, once, if no legal fills could give an observed value."""
        is_filled = np.isnan(self.read.cells) & ~np.isnan(table)
        for relation, slack in zip(self.relations, self.slack, strict=True):
            lines = np.flatnonzero(is_filled[:, relation.parts].any(axis=1))
            misses = np.abs(relation.of(table[lines]) - table[lines, relation.col])
            lines = lines[misses > 2 * slack + 0.1 * self.sds[relation.col]]
            if len(lines) and not self.has_warned:
                self.has_warned = True
                frame, position = self.read.frame, self.read.schema.used[relation.col]
                warn(
                    f"no legal fills give the observed {frame.columns[position]!r} in the rows "
                    f"{listed(frame.index[lines])}; they are as near as they can be"
                )
