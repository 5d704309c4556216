"""A long file: on each line a row id, a column id and a value."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc._utils.arrays import Bools, Integers, slices
from discretemc._utils.progress import with_progress
from discretemc.cli import declarations
from discretemc.cli.decimals import plain_table, replaced
from discretemc.cli.layouts.common import Filled, describe_columns
from discretemc.cli.layouts.ids import Ids, read_pairs
from discretemc.cli.layouts.matrices import Answer, Entries, Lines, Pivot
from discretemc.cli.messages import counted, quoted, say
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_text
from discretemc.data.network import count_cells
from discretemc.tables import Schema
from discretemc.tables.spelling import is_gap

MOST_GAPS_UNASKED = 10_000_000
MOST_GAPS = 500_000_000
_CELLS_AT_ONCE = 2**20
_LEAST_DENSITY_OF_TABLE = 0.2
_GLANCE = 10_000


def _is_constant_within(cells: pd.Series, rows: Integers) -> bool:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    is_seen = ~np.array([is_gap(as_text(cell)) for cell in distinct], bool)[codes]
    return count_cells(rows[is_seen], codes[is_seen]) == len(pd.unique(rows[is_seen]))


class Long:
    def __init__(self, sheet: Sheet, columns: list[int], options: Namespace) -> None:
        self.sheet = sheet = sheet.without(sheet.empty_rows)
        self.options, self.value_col = options, columns[2]
        self.ids = self._read_ids(columns[:2])
        self.pairs = None
        names = [ids.names for ids in self.ids]
        if getattr(options, "cells", None):
            self.pairs = read_pairs([sheet.names[col] for col in columns[:2]], options)
            names = [
                own.union(p.names, sort=False) for own, p in zip(names, self.pairs, strict=True)
            ]
        keywords, ignored = self._keywords(names[1])
        self.plain = plain_table(sheet, columns[2:], options.decimal, as_texts=True)
        others = [c for c, key in enumerate(sheet.keys) if c not in columns and key not in ignored]
        self.lines = Lines(
            sheet,
            self.value_col,
            self.ids[0].codes,
            self.ids[1].codes,
            self.plain.frame.iloc[:, 0],
            names[0],
            names[1],
            self._covariates(others, keywords["missing"] or {}),
        )
        for option in ("levels", "missing", "bounds"):
            own = (keywords[option] or {}).items()
            keywords[option] = {k: v for k, v in own if k is None or k in names[1]} or None
        self.matrix = self._matrix(keywords)

    def _read_ids(self, columns: list[int]) -> list[Ids]:
        return [Ids.read(self.sheet, col, self.options.case) for col in columns]

    def _keywords(self, col_names: pd.Index) -> tuple[dict[str, Any], list[str]]:
        """For the library, and the file's ignored columns. Options may name column ids too."""
        sheet = self.sheet
        columns = declarations.Columns(sheet.name, [*sheet.keys, *col_names])
        keywords = declarations.schema_keywords(self.options, columns)
        for option in ("levels", "missing", "bounds"):
            own = keywords[option] or {}
            if (declared := own.pop(sheet.keys[self.value_col], None)) is not None:
                own[None] = [declared] if option == "levels" else declared
        ignored = keywords["ignore"] or []
        keywords["ignore"] = [name for name in ignored if name not in sheet.keys] or None
        return keywords, ignored

    def _covariates(self, cols: list[int], missing: dict[Any, Any]) -> pd.DataFrame | None:
        """The columns that have one value for each row id, and so describe the rows."""
        sheet, rows = self.sheet, self.ids[0].codes
        cols = [
            col
            for col in cols
            if _is_constant_within(sheet.cells[col].iloc[:_GLANCE], rows[:_GLANCE])
            and _is_constant_within(sheet.cells[col], rows)
        ]
        if not cols or len(rows) < 2 * len(self.ids[0].names):
            return None
        cells = plain_table(sheet, cols, self.options.decimal, as_texts=True).frame
        table = cells.mask(cells.map(is_gap)).groupby(rows).first()
        table.insert(0, 0, table.index)  # or a first column that rises would pass for the ids
        codes = {name: missing[name] for name in (None, *table) if name in missing}
        with warnings.catch_warnings(action="ignore"):  # a code may be meant for the values alone
            schema = Schema.infer(table, missing=codes, ignore=[0])
        categories = [column.name for column in schema.columns if column.kind == "nominal"]
        features = pd.concat(
            [schema.encode(table).drop(columns=categories), table[categories]], axis=1
        )
        features = features.loc[:, features.nunique() > 1]
        return features if features.shape[1] else None

    def _matrix(self, keywords: dict[str, Any]) -> Pivot | Entries:
        lines, options = self.lines, self.options
        names_ids = any(name is not None for own in keywords.values() for name in own or ())
        is_dense = len(lines.rows) >= _LEAST_DENSITY_OF_TABLE * lines.shape[0] * lines.shape[1]
        if names_ids:
            return Pivot(lines, keywords, options)
        if not is_dense or lines.shape[1] > len(self.ids[1].names):
            return Entries(lines, keywords, options)
        pivot = Pivot(lines, keywords, options)
        if all(column.role == "filled" for column in pivot.table.schema.columns):
            return pivot
        # An item with hardly any ratings is no tick box: it is on the others' scale.
        with suppress(ValueError):
            entries = Entries(lines, keywords, options)
            if entries.table.schema.columns[0].kind == "ordered":
                return entries
        return pivot

    def describe(self) -> list[str]:
        sheet, (rows, cols), features = self.sheet, self.ids, self.lines.row_features
        sentences = [
            f"A long list of {counted(len(sheet.cells), 'line')}: "
            f"{counted(len(rows.names), 'row id')} in column {sheet.label(rows.col)}, "
            f"{counted(len(cols.names), 'column id')} in column {sheet.label(cols.col)}, "
            f"values in column {sheet.label(self.value_col)}."
        ]
        covariates = [] if features is None else list(map(sheet.keys.index, features.columns))
        if covariates:
            sentences.append(f"Describing the rows: {sheet.labels(covariates)}.")
        used = [rows.col, cols.col, self.value_col, *covariates]
        if others := [col for col in range(sheet.width) if col not in used]:
            sentences.append(f"Left alone (other columns): {sheet.labels(others)}.")
        return sentences + describe_columns(self.matrix.table.schema, quoted)

    def observations(self) -> dmc.Observations:
        return self.matrix.observations()

    def fill(self, method: Any) -> Filled:
        sheet, lines, options = self.sheet, self.lines, self.options
        is_wanted = self.matrix.is_gap
        adds_lines = options.all or not (self.pairs or is_wanted.any())
        if adds_lines:
            self._refuse_too_many_gaps()
        columns = declarations.Columns(sheet.name, sheet.keys)
        is_free = declarations.may_fill(options, columns, sheet.cells.set_axis(sheet.keys, axis=1))
        if is_free is not None:
            is_wanted = is_wanted & is_free.iloc[:, self.value_col].to_numpy()
        answer = self.matrix.fit(method, self._asked_cells(is_wanted))
        if self.pairs:
            return self._fill_pairs(answer, self.pairs)
        wanted = np.flatnonzero(is_wanted)
        texts = answer(lines.rows[wanted], lines.cols[wanted])
        wanted, texts = wanted[texts != ""], texts[texts != ""]
        cells = self.plain.with_fills({self.value_col: (wanted, texts)})
        if not adds_lines:
            return Filled(sheet, [cells], len(wanted), f"in column {sheet.label(self.value_col)}")
        blocks = chain([cells], self._added_lines(answer))
        return Filled(sheet, blocks, len(wanted) + self._count_added_lines(), "on added lines")

    def _gets_line(self, rows: Integers, cols: Integers) -> Bools:
        """Which of these cells, none of which has a line, are given one."""
        return self._is_filled_column()[cols]

    def _count_added_lines(self) -> int:
        lines, is_filled = self.lines, self._is_filled_column()
        n_listed = len(pd.unique(lines.keys()[is_filled[lines.cols]]))
        return int(is_filled.sum()) * lines.shape[0] - n_listed

    def _is_filled_column(self) -> Bools:
        roles = [column.role == "filled" for column in self.matrix.table.schema.columns]
        return np.resize(roles, self.lines.shape[1])

    def _asked_cells(self, is_wanted: Bools) -> Bools | None:
        """For a pivot, all cells but the gaps whose lines must stay."""
        stays = self.matrix.is_gap & ~is_wanted
        if isinstance(self.matrix, Entries) or not stays.any():
            return None
        is_asked = np.ones(self.lines.shape, bool)
        is_asked[self.lines.rows[stays], self.lines.cols[stays]] = False
        return is_asked

    def _refuse_too_many_gaps(self) -> None:
        n_rows, n_cols = self.lines.shape
        n_gaps = n_rows * n_cols - len(self.lines.rows)
        if n_gaps > (MOST_GAPS if self.options.all else MOST_GAPS_UNASKED):
            anyway = ", or give --all to have every one" if n_gaps <= MOST_GAPS else ""
            raise ValueError(
                f"{n_rows:,} x {n_cols:,} ids leave {n_gaps:,} gaps, too many to write; list the "
                f"cells that you want in a file for --cells, or as lines with a blank value{anyway}"
            )

    def _added_lines(self, answer: Answer) -> Iterator[pd.DataFrame]:
        """A line for every cell that the input has no line for, in the order of the ids."""
        sheet, (n_rows, n_cols) = self.sheet, self.lines.shape
        row_order, col_order = (ids.names.argsort() for ids in self.ids)
        row_ranks, col_ranks = row_order.argsort(), col_order.argsort()
        keys = np.sort(row_ranks[self.lines.rows] * n_cols + col_ranks[self.lines.cols])
        parts = slices(n_rows * n_cols, _CELLS_AT_ONCE)
        for part in with_progress(parts, "writing", sys.stderr.isatty()):
            first, stop = keys.searchsorted([part.start, part.stop])
            absent = np.delete(np.arange(part.start, part.stop), keys[first:stop] - part.start)
            rows, cols = np.divmod(absent, n_cols)
            rows, cols = row_order[rows], col_order[cols]
            gets_line = self._gets_line(rows, cols)
            rows, cols = rows[gets_line], cols[gets_line]
            if not len(rows):
                continue
            if sheet.kind == "typed":
                blank = sheet.cells.iloc[:0].reindex(range(len(rows)))
            else:
                blank = pd.DataFrame("", range(len(rows)), sheet.cells.columns, dtype=object)
            columns = {
                ids.col: ids.cells.array[codes]
                for ids, codes in zip(self.ids, (rows, cols), strict=True)
            }
            columns[self.value_col] = self.plain.respell(self.value_col, answer(rows, cols))
            yield replaced(blank, columns)

    def _fill_pairs(self, answer: Answer, pairs: tuple[Ids, Ids]) -> Filled:
        """A line for each pair of ids, with the observed value if there is one."""
        sheet, lines = self.sheet, self.lines
        for asked, known, kind in zip(pairs, self.ids, ("row id", "column id"), strict=True):
            if len(unknown := asked.names.difference(known.names, sort=False)):
                example = quoted(unknown[0])
                say(f"Not in the data: {counted(len(unknown), kind)}, such as {example}.")
        rows = lines.row_names.get_indexer(pairs[0].names)[pairs[0].codes]
        cols = lines.col_names.get_indexer(pairs[1].names)[pairs[1].codes]
        texts = answer(rows, cols)
        is_seen = pd.Index(rows * lines.shape[1] + cols).isin(lines.keys()[~self.matrix.is_gap])
        columns = [np.array(list(map(as_text, ids.cells)), object)[ids.codes] for ids in pairs]
        columns.append(self.plain.respell(self.value_col, texts))
        cells = pd.DataFrame({n: pd.Series(c, dtype=c.dtype) for n, c in enumerate(columns)})
        kept = [self.ids[0].col, self.ids[1].col, self.value_col]
        header = [[row[col] for col in kept] for row in sheet.header]
        output = replace(sheet, header=header, cells=cells)
        return Filled(output, [cells], int(np.sum(~is_seen & (texts != ""))), "on request")
