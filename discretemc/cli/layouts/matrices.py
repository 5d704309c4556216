"""The two forms in which the library is given a long file: a table, or a list of entries."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc._utils.arrays import Bools, Integers
from discretemc.cli.layouts.table import Table
from discretemc.cli.messages import quoted
from discretemc.cli.sheet import Sheet
from discretemc.core.protocol import offers
from discretemc.data.indicators import needs_indicators
from discretemc.data.network import as_network, cell_keys, values_at
from discretemc.filling.answers import legal_answers

Answer = Callable[[Integers, Integers], np.ndarray]
"""From codes of row ids and column ids to the text of each cell; blank where a gap stays."""


@dataclass(frozen=True)
class Lines:
    """A long file's cells: for each line the codes of its two ids, and its value as text."""

    sheet: Sheet
    value_col: int
    rows: Integers
    cols: Integers
    texts: pd.Series
    row_names: pd.Index
    col_names: pd.Index
    row_features: pd.DataFrame | None
    """Indexed by the codes of the row ids."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_names), len(self.col_names)

    def keys(self) -> Integers:
        return self.rows * self.shape[1] + self.cols

    def read_values(self, lines: Integers | slice, keywords: dict[str, Any]) -> Table:
        """The values of those lines, as one column."""
        frame = self.texts.iloc[lines].to_frame().reset_index(drop=True)

        def place(row: int, _: int) -> str:
            return self.sheet.place(np.arange(len(self.texts))[lines][row], self.value_col)

        return Table(frame, keywords, place)

    def refuse_repeats(self, lines: Integers) -> None:
        keys = pd.Index(self.keys()[lines])
        if not keys.is_unique:
            first, second = lines[keys == keys[keys.duplicated()][0]][:2]
            row, col = self.row_names[self.rows[first]], self.col_names[self.cols[first]]
            place = f"{self.sheet.unit}s {self.sheet.line(first)} and {self.sheet.line(second)}"
            raise ValueError(
                f"{self.sheet.name}, {place}: {quoted(row)} and "
                f"{quoted(col)} have two values; choose with --duplicates first, last, mean or sum"
            )


def _shared(keywords: dict[str, Any], name: str) -> dict[str, Any]:
    """What was declared for all columns."""
    shared = {key: (keywords[key] or {}).get(None) for key in ("levels", "missing", "bounds")}
    if shared["levels"] and len(shared["levels"]) == 1:  # all values must then be on that scale
        shared["levels"] = {name: shared["levels"][0]}
    return shared


class Pivot:
    """The same data in wide form, so that each column id may have a scale of its own."""

    def __init__(self, lines: Lines, keywords: dict[str, Any], options: Namespace) -> None:
        self.lines, self.options = lines, options
        keys, texts = lines.keys(), lines.texts.to_numpy(object)
        line_of_cell = np.full(lines.shape[0] * lines.shape[1], -1)
        line_of_cell[keys] = np.arange(len(keys))
        cells = np.append(texts, "")[line_of_cell]
        repeated = np.flatnonzero(np.bincount(keys)[keys] > 1)
        is_repeated_gap = self._merge_repeats(cells, repeated, keywords)
        frame = pd.DataFrame(cells.reshape(lines.shape), columns=lines.col_names, dtype=object)

        def place(row: int, col: int) -> str:
            return lines.sheet.place(line_of_cell[row * lines.shape[1] + col], lines.value_col)

        self.table = Table(frame, keywords | {"groups": False}, place)
        self.is_gap: Bools = self.table.reading.is_gap[lines.rows, lines.cols]
        self.is_gap[repeated] = is_repeated_gap

    def _merge_repeats(self, cells: Any, repeated: Integers, keywords: dict[str, Any]) -> Bools:
        """Give one value to each cell that has several lines, and tell which of those are gaps."""
        if not len(repeated):
            return np.zeros(0, bool)
        lines, rule = self.lines, self.options.duplicates
        read = lines.read_values(repeated, {"missing": _shared(keywords, "")["missing"]})
        is_gap = read.reading.is_gap[:, 0]
        seen = repeated[~is_gap]
        if rule is None:
            lines.refuse_repeats(seen)
        values = lines.texts.iloc[seen].set_axis(lines.keys()[seen])
        if rule in ("mean", "sum"):
            numbers = pd.to_numeric(values, errors="coerce")
            if numbers.isna().any():
                raise ValueError(f"a {rule} needs numbers; use --duplicates last")
            merged = numbers.groupby(level=0).agg(rule).map("{:.15g}".format)
        else:
            merged = values.groupby(level=0).agg(rule or "first")
        cells[merged.index] = merged.to_numpy(object)
        return is_gap

    def observations(self) -> dmc.Observations:
        return self.table.reading.observations().with_features(row_features=self.lines.row_features)

    def fit(self, method: Any, is_asked: Bools | None) -> Answer:
        features = self.lines.row_features if offers(method, "features") else None
        keywords = {} if features is None else {"row_features": features}
        cells = np.where(self.table.reading.is_gap, "", self.table.texts)
        fills = self.table.fills(method, self.options, where=is_asked, **keywords)
        for col, (rows, values) in fills.items():
            cells[rows, col] = values
        return lambda rows, cols: cells[rows, cols]


class Entries:
    """The observed cells alone, as suits ratings and ties, most of which are gaps."""

    directed: bool | None = None
    """As in ``Observations``."""

    def __init__(self, lines: Lines, keywords: dict[str, Any], options: Namespace) -> None:
        self.lines, self.options = lines, options
        shared = _shared(keywords, lines.texts.name)
        self.bounds, self.is_declared = shared["bounds"], shared["levels"] is not None
        self.table = lines.read_values(slice(None), shared)
        self.is_gap = self.table.reading.is_gap[:, 0]
        # Numbers are quicker than text. They agree where both ids name one thing, as in a network.
        names = lines.row_names.union(lines.col_names).sort_values()
        self.labels = [
            names.get_indexer(own).astype(np.int32) for own in (lines.row_names, lines.col_names)
        ]

    def observations(self) -> dmc.Observations:
        lines, rule, (column,) = self.lines, self.options.duplicates, self.table.schema.columns
        if column.role != "filled" or needs_indicators(self.table.schema.scales).any():
            label = lines.sheet.label(lines.value_col)
            raise ValueError(f"{lines.sheet.name} has no values in column {label}: {column.reason}")
        levels: Any = None
        if self.is_declared or column.words:
            levels = range(len(column.words)) if column.words else column.levels or "continuous"
        if levels not in (None, "continuous") and rule in ("mean", "sum"):
            raise ValueError(f"a {rule} need not be a level; use --duplicates last")
        numbers, (row_labels, col_labels) = self.table.reading.cells[:, 0], self.labels
        # A gap for every id, so that those which only --cells names are known too.
        n_ids = max(lines.shape)
        rows = np.append(row_labels[lines.rows], np.resize(row_labels, n_ids))
        cols = np.append(col_labels[lines.cols], np.resize(col_labels, n_ids))
        values = np.append(numbers, np.full(n_ids, np.nan))
        try:
            entries = dmc.Observations(
                rows, cols, values, levels=levels, duplicates=rule or "error"
            )
        except ValueError:
            if rule is None:
                lines.refuse_repeats(np.flatnonzero(~np.isnan(numbers)))
            raise
        if self.directed is not None:
            entries = as_network(entries, self.directed, rule or "error")
        if self.bounds:
            scales = entries.scales.with_bounds(dict.fromkeys(range(entries.shape[1]), self.bounds))
            entries = entries._with(scales=scales)
        if lines.row_features is None:
            return entries
        features = lines.row_features.set_axis(row_labels[lines.row_features.index])
        return entries.with_features(row_features=features)

    def fit(self, method: Any, is_asked: Bools | None) -> Answer:
        seen = self.observations()
        method.fit(seen)
        row_codes = seen.row_axis.encode(self.labels[0])
        col_codes = seen.col_axis.encode(self.labels[1])
        known = pd.Index(cell_keys(seen.row_codes, seen.col_codes), copy=False)
        words = self.table.schema.columns[0].words

        def answer(rows: Integers, cols: Integers) -> np.ndarray:
            rows, cols = row_codes[rows], col_codes[cols]
            # Hashing the cells that are asked for is far quicker than hashing all the entries.
            numbers = values_at(seen.take(known.isin(cell_keys(rows, cols))), rows, cols)
            if (is_gap := np.isnan(numbers)).any():
                loss = self.options.loss
                numbers[is_gap] = legal_answers(method, seen, rows[is_gap], cols[is_gap], loss)
            if words:
                return np.array(words, object)[numbers.astype(int)]
            return self.table.spell(numbers, 0)

        return answer
