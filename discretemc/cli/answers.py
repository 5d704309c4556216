"""Fill a file's gaps, and lay the answers out as the file was."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.runtime import with_progress
from discretemc.cli.layouts import Axis, Long, Wide
from discretemc.cli.messages import counted, quoted, say
from discretemc.cli.spelling import Texts
from discretemc.cli.writing import Fills, Writer, write_sheet
from discretemc.core.protocol import Completer
from discretemc.data.observations import Observations
from discretemc.filling import complete

MOST_GAPS_UNASKED = 10_000_000
MOST_GAPS = 500_000_000
_CELLS_AT_ONCE = 2**20


def fill_wide(table: Wide, method: Completer) -> Fills:
    is_gap = table.values.is_gap
    gaps = [np.flatnonzero(is_gap[:, position]) for position in table.used]
    if not any(map(len, gaps)):
        return {}
    filled = complete(table.frame(), method, levels=table.levels()).to_numpy()
    return {
        col: (rows, filled[rows, position])
        for position, (col, rows) in enumerate(zip(table.cols, gaps, strict=True))
        if len(rows)
    }


def check_gaps(table: Long, observations: Observations, is_asked: bool) -> None:
    """Refuse to list the gaps of a matrix too large for that to be meant."""
    n_gaps = table.shape[0] * table.shape[1] - len(observations)
    if n_gaps > (MOST_GAPS if is_asked else MOST_GAPS_UNASKED):
        anyway = ", or give --all to have every one" if n_gaps <= MOST_GAPS else ""
        raise ValueError(
            f"{table.shape[0]:,} x {table.shape[1]:,} ids leave {n_gaps:,} gaps, too many to "
            f"write; list the cells that you want in a file for --cells, or as lines with a "
            f"blank value{anyway}"
        )


@dataclass(frozen=True)
class LongAnswers:
    """A fitted model's answers for a long file. Each method gives the number of cells filled."""

    table: Long
    observations: Observations
    model: Any
    writer: Writer

    def _answer(self, rows: Codes, cols: Codes) -> Floats:
        row_labels, col_labels = self.table.labels
        estimates = np.asarray(self.model.predict(row_labels[rows], col_labels[cols]), float)
        if not np.isfinite(estimates).all():
            raise ValueError(f"{type(self.model).__name__} gave an answer that is not finite")
        return self.observations.scales.snap(estimates, np.zeros(len(cols), np.int32))

    def _observed_or_answered(self, rows: Codes, cols: Codes) -> tuple[Floats, int]:
        seen, (n_rows, n_cols) = self.observations, self.table.shape
        keys = np.where(
            (rows < n_rows) & (cols < n_cols), rows.astype(np.int64) * n_cols + cols, -1
        )
        entries = pd.Index(seen.row_codes.astype(np.int64) * n_cols + seen.col_codes).get_indexer(
            keys
        )
        numbers, is_gap = seen.values[entries], entries < 0
        if is_gap.any():
            numbers[is_gap] = self._answer(rows[is_gap], cols[is_gap])
        return numbers, int(is_gap.sum())

    def _spell(self, numbers: Floats) -> Texts:
        values = self.table.values
        codes, texts = values.spell(numbers, values.cols[0])
        return self.writer.quote(texts)[codes]

    def write_lines(self) -> int:
        """The input's lines, with the blank values filled."""
        table, values = self.table, self.table.values
        lines = np.flatnonzero(values.is_gap[:, 0])
        fills: Fills = {}
        if len(lines):
            numbers, _ = self._observed_or_answered(
                table.rows.codes[lines], table.cols.codes[lines]
            )
            fills[values.cols[0]] = lines, numbers
        write_sheet(self.writer, values, fills)
        return len(lines)

    def write_gaps(self) -> int:
        """A line for every cell that the input has no line for."""
        table, writer = self.table, self.writer
        keys, size = np.sort(table.keys()), table.shape[0] * table.shape[1]
        row_texts, col_texts = writer.quote(table.rows.texts), writer.quote(table.cols.texts)
        n_filled = 0
        for start in with_progress(range(0, size, _CELLS_AT_ONCE), "writing", sys.stderr.isatty()):
            is_gap = np.ones(min(_CELLS_AT_ONCE, size - start), bool)
            is_gap[keys[slice(*keys.searchsorted((start, start + len(is_gap))))] - start] = False
            rows, cols = np.divmod(start + np.flatnonzero(is_gap), table.shape[1])
            if len(rows):
                cells = np.full((len(rows), len(table.values.sheet.names)), writer.quote([""]))
                cells[:, table.rows.col], cells[:, table.cols.col] = (
                    row_texts[rows],
                    col_texts[cols],
                )
                cells[:, table.values.cols[0]] = self._spell(self._answer(rows, cols))
                writer.write(cells)
                n_filled += len(rows)
        return n_filled

    def write_pairs(self, pairs: tuple[Axis, Axis]) -> int:
        """A line for each pair of ids."""
        table, writer, sheet = self.table, self.writer, self.table.values.sheet
        codes = []
        for asked, known, kind in zip(
            pairs, (table.rows, table.cols), ("row", "column"), strict=True
        ):
            own = known.ids.get_indexer(asked.ids)
            if n_unknown := int((own < 0).sum()):
                example = quoted(asked.ids[np.argmin(own)])
                say(f"Not in the data: {counted(n_unknown, f'{kind} id')}, such as {example}.")
            codes.append(np.where(own < 0, len(known.ids), own).astype(np.int32)[asked.codes])
        numbers, n_filled = self._observed_or_answered(*codes)
        if sheet.source.header:
            cols = table.rows.col, table.cols.col, table.values.cols[0]
            writer.write(writer.quote(sheet.source.header[col] for col in cols)[None])
        ids = [writer.quote(asked.texts)[asked.codes] for asked in pairs]
        writer.write(np.column_stack([*ids, self._spell(numbers)]))
        return n_filled
