"""A file's table, whatever the file's format."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Integers, first_positions
from discretemc.cli.messages import listed, quoted
from discretemc.cli.spelling import as_text

_MOST_EXAMPLES = 1000


def factorize(cells: np.ndarray) -> tuple[Integers, np.ndarray]:
    """``pd.factorize`` of a flat array of objects.

    The parser makes one object of each text in a column, so addresses are hashed first, and
    then only the few distinct objects.
    """
    objects = pd.factorize(np.frombuffer(cells.tobytes(), np.intp), size_hint=1)[0]
    codes, distinct = pd.factorize(cells[first_positions(objects)])
    return codes.take(objects), distinct


@dataclass(frozen=True)
class Sheet:
    """Cells as the file holds them: text from a text file, and typed values from the others.

    The columns of ``cells`` are numbered from 0, and its index numbers the file's records.
    """

    name: str
    kind: Literal["text", "workbook", "typed"]
    """A workbook's cells each have a type of their own, and a typed file's columns have."""
    header: list[list[str]]
    cells: pd.DataFrame
    line_of: Callable[[int], int] = lambda record: record + 1
    remarks: list[str] = field(default_factory=list)
    """How the file was read."""
    dialect: Any = None
    """What a writer of the same format needs: a separator, or value labels."""
    meanings: dict[int, pd.Series] = field(default_factory=dict)
    """Columns as the file says to read them, if it declares some codes to be no values."""
    may_group_digits: bool = False
    """False if no cell can be a number with a comma or grouped digits, which saves looking."""
    comments: tuple[str, ...] = ()
    """The lines above the table that start with # or %."""

    _distinct: dict[int, tuple[Integers, list[str]]] = field(default_factory=dict, init=False)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def unit(self) -> str:
        return "line" if self.kind == "text" else "row"

    @cached_property
    def names(self) -> list[str]:
        """The first row of the header; under a heading that spans columns, the second."""
        if not self.header:
            return [""] * self.width
        names = [name.strip() for name in self.header[0]]
        if len(self.header) == 1:
            return names
        spans = [not (name and after) for name, after in zip(names, [*names[1:], "."], strict=True)]
        return [
            (below.strip() or name) if is_spanned else name
            for name, below, is_spanned in zip(names, self.header[1], spans, strict=True)
        ]

    @cached_property
    def keys(self) -> list[str]:
        """Names that tell the columns apart, as pandas would give them."""
        keys: dict[str, None] = {}
        for col, name in enumerate(self.names):
            key = name or (f"Unnamed: {col}" if self.header else str(col + 1))
            while key in keys:
                key = f"{key} ({col + 1})"
            keys[key] = None
        return list(keys)

    def label(self, col: int) -> str:
        return quoted(self.keys[col]) if self.names[col] else str(col + 1)

    def labels(self, cols: Iterable[int]) -> str:
        return listed([self.label(col) for col in cols])

    def line(self, row: int) -> int:
        return self.line_of(int(self.cells.index[row]))

    def place(self, row: int, col: int) -> str:
        return f"{self.name}, {self.unit} {self.line(row)}, column {self.label(col)}"

    def distinct(self, col: int) -> tuple[Integers, list[str]]:
        """A column as codes into its different texts."""
        if col not in self._distinct:
            column = self.cells[col]
            is_typed = column.dtype != object
            codes, cells = pd.factorize(column) if is_typed else factorize(column.to_numpy())
            texts = list(map(as_text, cells.tolist()))
            if (is_null := codes < 0).any():
                codes[is_null] = len(texts)
                texts.append("")
            self._distinct[col] = codes, texts
        return self._distinct[col]

    def examples(self, col: int) -> list[str]:
        """The different texts at the top of a column."""
        return list(map(as_text, self.cells[col].iloc[:_MOST_EXAMPLES].unique()))

    def is_blank(self, col: int) -> bool:
        if any(map(str.strip, self.examples(col))):
            return False
        return not any(map(str.strip, self.distinct(col)[1]))

    @cached_property
    def empty_rows(self) -> Bools:
        codes, texts = self.distinct(0)
        rows = np.flatnonzero(np.array([not text.strip() for text in texts], bool)[codes])
        for col in range(1, self.width):
            if len(rows):
                rows = rows[[not as_text(cell).strip() for cell in self.cells[col].iloc[rows]]]
        is_empty = np.zeros(len(self.cells), bool)
        is_empty[rows] = True
        return is_empty

    def without(self, is_dropped: Bools) -> Sheet:
        return replace(self, cells=self.cells[~is_dropped]) if is_dropped.any() else self

    def trimmed(self) -> Sheet:
        """Without the empty rows and the nameless empty columns at the end."""
        if self.empty_rows.all():
            raise ValueError(f"{self.name} has a header but no data")
        height, width = len(self.cells) - int(np.argmin(self.empty_rows[::-1])), self.width
        while self.header and not self.names[width - 1] and self.is_blank(width - 1):
            width -= 1
        if (height, width) == self.cells.shape:
            return self
        header = [row[:width] for row in self.header]
        return replace(self, header=header, cells=self.cells.iloc[:height, :width])
