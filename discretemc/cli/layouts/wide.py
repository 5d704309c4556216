"""A wide table: a row for each subject, and a column for each item."""

from argparse import Namespace
from typing import Any

import discretemc as dmc
from discretemc.cli import declarations
from discretemc.cli.decimals import plain_table
from discretemc.cli.layouts.common import Filled, describe_columns
from discretemc.cli.layouts.stacked import stacked
from discretemc.cli.layouts.table import Table
from discretemc.cli.messages import counted, listed
from discretemc.cli.sheet import Sheet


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
            where = f"{sheet.name}, {sheet.remarks[0]}," if sheet.kind == "workbook" else sheet.name
            raise ValueError(
                f"{where} has no column of values; for answers in words, give their order, "
                "such as --levels never,sometimes,often"
            )

    def _read(self, sheet: Sheet) -> None:
        keywords = declarations.schema_keywords(self.options, self.columns)
        keywords |= declarations.grouping_keywords(self.options, self.columns)
        ignored = [self.position[key] for key in keywords["ignore"] or []]
        self.sheet = sheet
        self.plain = plain_table(sheet, list(range(sheet.width)), self.options.decimal, ignored)
        self.table = Table(self.plain.frame, keywords, sheet.place, is_text=sheet.kind != "typed")
        self.schema = self.table.schema

    def _label(self, key: str) -> str:
        return self.sheet.label(self.position[key])

    def describe(self) -> list[str]:
        used = [self._label(c.name) for c in self.schema.columns if c.role == "filled"]
        return [
            f"A wide table of {counted(len(self.sheet.cells), 'row')}, with values in "
            f"{counted(len(used), 'column')}: {listed(used)}.",
            *describe_columns(self.schema, self._label),
            *self._describe_structure(),
        ]

    def _describe_structure(self) -> list[str]:
        labels = [self._label(column.name) for column in self.schema.columns]
        sentences = []
        if (grouping := self.schema.grouping) and grouping.group is not None:
            sentences.append(f"Rows with the same {labels[grouping.group]} are a group.")
        if grouping and grouping.time is not None:
            sentences.append(f"The time is {labels[grouping.time]}.")
        if grouping and grouping.constants:
            constants = listed([labels[position] for position in grouping.constants])
            sentences.append(f"Constant within groups: {constants}.")
        if getattr(self.options, "derived", None) is False:
            return sentences
        used = [labels[position] for position in self.schema.used]
        return sentences + [f"Kept {t.describe(used)}: {used[t.col]}." for t in self.schema.totals]

    def observations(self) -> dmc.Observations:
        return self.table.reading.observations()

    def fill(self, method: Any) -> Filled:
        if self.options.cells:
            raise ValueError("--cells is for long files; in a wide table every gap is filled")
        where = declarations.may_fill(self.options, self.columns, self.plain.frame)
        keywords: dict[str, Any] = {"where": where}
        if self.options.draws is None:
            fills = self.table.fills(method, self.options, **keywords)
            sheet, blocks = self.sheet, [self.plain.with_fills(fills)]
        else:
            shift = declarations.shifts(self.options, self.columns)
            draws = self.table.draws(method, self.options, shift=shift, **keywords)
            fills, (sheet, blocks) = draws[0], stacked(self.plain, draws, self.options.output)
        n_gaps = sum(len(rows) for rows, _ in fills.values())
        return Filled(sheet, blocks, n_gaps, f"in {counted(len(fills), 'column')}")
