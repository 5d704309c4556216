"""A wide table: a row for each subject, and a column for each item."""

from argparse import Namespace
from typing import Any

import numpy as np

import discretemc as dmc
from discretemc.cli import declarations
from discretemc.cli.decimals import plain_table, replaced
from discretemc.cli.layouts.common import Filled, complete, describe_columns, placing
from discretemc.cli.messages import counted, listed
from discretemc.cli.sheet import Sheet
from discretemc.tables import Schema


class Wide:
    def __init__(self, sheet: Sheet, options: Namespace) -> None:
        self.options = options
        self.columns = declarations.Columns(sheet.name, sheet.keys)
        self.position = {key: col for col, key in enumerate(sheet.keys)}
        self._read(sheet if sheet.kind == "typed" else sheet.without(sheet.empty_rows))
        # Where rows have no names, one with nothing in it is a subject who gave no answer.
        first, roles = self.schema.columns[0], {column.role for column in self.schema.columns}
        if self.sheet is not sheet and first.role == "filled" and not roles & {"id", "ignored"}:
            self._read(sheet)
        if not any(column.role == "filled" for column in self.schema.columns):
            raise ValueError(
                f"{sheet.name} has no column of values; for answers in words, give their order, "
                "such as --levels never,sometimes,often"
            )

    def _read(self, sheet: Sheet) -> None:
        keywords = declarations.schema_keywords(self.options, self.columns)
        ignored = [self.position[key] for key in keywords["ignore"] or []]
        self.sheet = sheet
        self.plain = plain_table(sheet, list(range(sheet.width)), self.options.decimal, ignored)
        with placing(self._place):
            from_text = sheet.kind != "typed"
            self.schema = Schema.infer(self.plain.frame, from_text=from_text, **keywords)

    def _place(self, row: int, key: str) -> str:
        return self.sheet.place(row, self.position[key])

    def _label(self, key: str) -> str:
        return self.sheet.label(self.position[key])

    def describe(self) -> list[str]:
        used = [self._label(c.name) for c in self.schema.columns if c.role == "filled"]
        return [
            f"A wide table of {counted(len(self.sheet.cells), 'row')}, with values in "
            f"{counted(len(used), 'column')}: {listed(used)}.",
            *describe_columns(self.schema, self._label),
        ]

    def observations(self) -> dmc.Observations:
        with placing(self._place):
            return self.schema.observations(self.plain.frame)

    def fill(self, method: Any) -> Filled:
        if self.options.cells:
            raise ValueError("--cells is for long files; in a wide table every gap is filled")
        sheet, frame = self.sheet, self.plain.frame
        where = declarations.may_fill(self.options, self.columns, frame)
        with placing(self._place):
            filled = complete(frame, self.schema, method, self.options, where=where)
        columns, n_gaps = {}, 0
        for col, ((_, before), (_, after)) in enumerate(
            zip(frame.items(), filled.items(), strict=True)
        ):
            if sheet.kind == "typed":
                rows = np.flatnonzero(after.ne(before).fillna(True) & after.notna())
            else:
                rows = np.flatnonzero(after.to_numpy(object) != before.to_numpy(object))
            if len(rows):
                columns[col] = self.plain.with_fills(col, rows, after.array[rows])
                n_gaps += len(rows)
        cells = replaced(sheet.cells, columns)
        return Filled(sheet, [cells], n_gaps, f"in {counted(len(columns), 'column')}")
