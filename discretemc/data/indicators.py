"""Nominal columns as columns of zeros and ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets
from discretemc._utils.records import record
from discretemc.data.labels import UNKNOWN, Labels
from discretemc.data.observations import Observations
from discretemc.data.scales import Scale, Scales

MOST_INDICATORS = 32
_LEAST_PROBABILITY = 1e-4
_ZERO_OR_ONE = Scale(np.array([0.0, 1.0]), declared=True)

# Answers for cells of the table with indicators, given their rows and their column codes.
Ask = Callable[[Any, Codes], Floats]


def needs_indicators(scales: Scales) -> Bools:
    """For each column, whether it is nominal with over two categories. Two fit any order."""
    return (scales.is_nominal & (scales.sizes > 2))[scales.of_column]


@record("indicators.column")
@dataclass(frozen=True, eq=False)
class IndicatorColumn:
    """One nominal column. Category ``c`` turns on indicator ``indicator_of[c]``.

    The commonest categories have an indicator each, and all others share the last, which keeps
    the cost in proportion to the cells. ``shares[c]`` is the category's part of its indicator.
    """

    col: int
    codes: Codes
    indicator_of: Integers
    shares: Floats

    @classmethod
    def of(cls, col: int, counts: Integers, first_free_code: int) -> IndicatorColumn:
        """The first indicator keeps the column's code, and the others take free ones."""
        size = int(np.clip(np.count_nonzero(counts), 1, MOST_INDICATORS))
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        indicator_of = np.minimum(rank, size - 1)
        weights = counts + 0.01  # no category is impossible
        shares = weights / np.bincount(indicator_of, weights)[indicator_of]
        codes = np.append(col, first_free_code + np.arange(size - 1)).astype(np.int32)
        return cls(col, codes, indicator_of, shares)

    def cells(self, rows: Any) -> tuple[Any, Codes]:
        """The rows and column codes of all the indicators in those rows."""
        return rows.repeat(len(self.codes)), np.tile(self.codes, len(rows))

    def chances(self, rows: Any, estimate: Ask) -> Floats:
        """The probability of each indicator, a line for each row."""
        estimates = estimate(*self.cells(rows)).reshape(len(rows), -1).clip(_LEAST_PROBABILITY)
        return np.asarray(estimates / estimates.sum(axis=1, keepdims=True))

    def probabilities(self, of_indicators: Floats, categories: Integers) -> Floats:
        return of_indicators[:, self.indicator_of[categories]] * self.shares[categories]

    def likeliest(self, of_indicators: Floats) -> Integers:
        by_share = np.lexsort((-self.shares, self.indicator_of))
        leaders = by_share[np.unique(self.indicator_of[by_share], return_index=True)[1]]
        return leaders[self.probabilities(of_indicators, leaders).argmax(axis=1)]

    def draw(self, indicators: Integers, rng: np.random.Generator) -> Integers:
        """A category for each of those indicators, drawn by its share."""
        is_shared = self.indicator_of == len(self.codes) - 1
        categories = np.argsort(self.indicator_of)[indicators]
        cells = indicators == len(self.codes) - 1
        shared = np.flatnonzero(is_shared)
        categories[cells] = rng.choice(shared, np.count_nonzero(cells), p=self.shares[shared])
        return categories


@record("indicators.coding")
@dataclass(frozen=True, eq=False)
class IndicatorCoding:
    """How a table's nominal columns are spread over indicators. Other columns keep their codes."""

    columns: tuple[IndicatorColumn, ...]
    col_axis: Labels

    @classmethod
    def of(cls, seen: Observations) -> IndicatorCoding:
        scales, n_cols, columns = seen.scales, seen.shape[1], []
        offsets, order = seen.by_col()
        for col in np.flatnonzero(needs_indicators(scales)).tolist():
            entries = order[offsets[col] : offsets[col + 1]]
            categories = seen.values[entries].astype(np.intp)
            counts = np.bincount(categories, minlength=scales.sizes[scales.of_column[col]])
            columns.append(IndicatorColumn.of(col, counts, n_cols))
            n_cols += len(columns[-1].codes) - 1
        return cls(tuple(columns), _with_more_labels(seen.col_axis, n_cols))

    @cached_property
    def _position_of_col(self) -> Codes:
        """Among ``columns``, or one past them for a column that stays as it is, and for code -1."""
        positions = np.full(len(self.col_axis) + 1, len(self.columns), np.int32)
        positions[[column.col for column in self.columns]] = np.arange(len(self.columns))
        return positions

    def split(self, cols: Codes) -> tuple[Offsets, list[tuple[IndicatorColumn, Offsets]]]:
        """The positions of the cells that stay as they are, and those of each nominal column."""
        positions = self._position_of_col[cols]
        order = np.argsort(positions, kind="stable")
        ends = np.searchsorted(positions[order], np.arange(len(self.columns)), side="right")
        *parts, plain = np.split(order, ends)
        pairs = zip(self.columns, parts, strict=True)
        return plain, [(column, cells) for column, cells in pairs if len(cells)]

    def answers(self, rows: Any, cols: Codes, ask: Ask, estimate: Ask | None = None) -> Floats:
        """What ``ask`` says of ordinary cells, and the likeliest category of nominal ones."""
        answers, (plain, nominal) = np.empty(len(cols)), self.split(cols)
        if len(plain):
            answers[plain] = ask(rows[plain], cols[plain])
        for column, cells in nominal:
            answers[cells] = column.likeliest(column.chances(rows[cells], estimate or ask))
        return answers

    def encode(self, entries: Observations) -> Observations:
        """Entries on the table's columns, with those of nominal columns as indicators."""
        plain, nominal = self.split(entries.col_codes)
        rows, cols = [entries.row_codes[plain]], [entries.col_codes[plain]]
        values: list[Floats | Bools] = [entries.values[plain]]
        for column, cells in nominal:
            on = column.indicator_of[entries.values[cells].astype(np.intp)]
            own_rows, own_cols = column.cells(entries.row_codes[cells])
            rows.append(own_rows)
            cols.append(own_cols)
            values.append((on[:, None] == np.arange(len(column.codes))).ravel())
        encoded = Observations.from_codes(
            (entries.row_axis, self.col_axis),
            np.concatenate(rows),
            np.concatenate(cols),
            np.concatenate(values),
            self._scales(entries.scales),
        )
        return encoded.with_features(
            row_features=entries.row_features, col_features=entries.col_features
        )

    def _scales(self, scales: Scales) -> Scales:
        of_column = np.full(len(self.col_axis), len(scales), np.int32)
        is_kept = ~scales.is_nominal[scales.of_column] | (scales.sizes[scales.of_column] == 1)
        of_column[np.flatnonzero(is_kept)] = scales.of_column[is_kept]
        every = [*replace(scales, names={}, nominal=np.zeros(len(scales), bool)), _ZERO_OR_ONE]
        return Scales.pack_used(every, of_column)


def _with_more_labels(axis: Labels, size: int) -> Labels:
    """The labels, and then new ones of their kind. Positions stand in for unusual kinds."""
    index, n_more = axis.index, size - len(axis)
    if index.inferred_type == "string":
        more = pd.Index([f"indicator {k}" for k in range(n_more)])
    elif index.inferred_type == "integer":
        more = pd.Index(index.max() + 1 + np.arange(n_more))
    else:
        return Labels(pd.RangeIndex(size), axis.axis)
    if (axis.encode(more) != UNKNOWN).any():
        return Labels(pd.RangeIndex(size), axis.axis)
    return Labels(index.append(more), axis.axis)
