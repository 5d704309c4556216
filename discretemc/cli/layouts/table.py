"""Hand a table to the library, and take back its fills."""

import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc
from discretemc._utils.arrays import Integers
from discretemc.cli.messages import quoted
from discretemc.cli.sheet import factorize
from discretemc.tables.errors import CellError, UnfilledWarning
from discretemc.tables.schema import read_table
from discretemc.tables.spelling import is_code, is_gap, read_numbers, write_numbers

Fills = dict[int, tuple[Integers, Any]]
"""For each column, the rows that are filled and their values."""

_MOST_EXAMPLES = 1000
_MOST_SEARCHED = 100_000
_GLANCE = 30
_LEADING_NUMBER = re.compile(r"^-?\d\S*")


def _parse(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Texts as floats, and which columns hold nothing but plain numbers and gaps."""
    codes, texts = factorize(cells.ravel("F"))
    codes, numbers = codes.reshape(cells.shape, order="F"), read_numbers(texts)
    is_plain, is_whole = ~np.isnan(numbers), numbers == np.rint(numbers)
    is_plain[~is_plain] = list(map(is_gap, texts[~is_plain]))
    is_plain[is_whole] = [not is_code(text.strip()) for text in texts[is_whole]]
    return numbers[codes], is_plain[codes].all(axis=0)


def _with_numbers(frame: pd.DataFrame, cells: np.ndarray, keep: list[int]) -> pd.DataFrame:
    """The frame with its columns of plain numbers as floats, which the library reads at once."""
    cols = np.setdiff1d(np.flatnonzero(_parse(cells[:_GLANCE])[1]), keep)
    numbers, is_plain = _parse(cells[:, cols])
    parsed = pd.DataFrame(numbers[:, is_plain], columns=frame.columns[cols[is_plain]], copy=False)
    return pd.concat([frame.drop(columns=parsed.columns), parsed], axis=1)[frame.columns]


class Table:
    """A frame and its schema. ``place`` names a row and a column of the frame in the file."""

    def __init__(
        self,
        frame: pd.DataFrame,
        keywords: dict[str, Any],
        place: Callable[[int, int], str],
        *,
        is_text: bool = True,
    ) -> None:
        self.frame, self.place, self.is_text = frame, place, is_text
        if is_text:
            self.texts = frame.to_numpy(object)
            declared = frame.columns.get_indexer(list(keywords.get("levels") or ()))
            self.frame = _with_numbers(frame, self.texts, declared.tolist())
        with self._placing():
            self.reading = read_table(self.frame, from_text=is_text, **keywords)
        self.schema = self.reading.schema

    @contextmanager
    def _placing(self) -> Iterator[None]:
        """Give an error about a cell its place and its text in the file."""
        try:
            yield
        except CellError as error:
            col, problem = self.frame.columns.get_loc(error.column), error.problem
            if self.is_text:
                text = quoted(self.texts[error.row, col])
                problem = _LEADING_NUMBER.sub(lambda _: text, problem)
            raise ValueError(f"{self.place(error.row, col)}: {problem}") from None

    def spell(self, numbers: Any, col: int) -> np.ndarray:
        """Numbers in the style of a column's own."""
        texts = self.texts[np.flatnonzero(~self.reading.is_gap[:, col])[:_MOST_SEARCHED], col]
        return write_numbers(numbers, pd.unique(texts)[:_MOST_EXAMPLES].tolist())

    def _ask(self, fill: Callable[..., Any], options: Namespace, **keywords: Any) -> Any:
        keywords |= {"schema": self.schema, "random_state": options.seed, "n_jobs": options.jobs}
        keywords["derived"] = options.derived
        # The account of how the file was read has named the columns that are not filled.
        with self._placing(), warnings.catch_warnings(action="ignore", category=UnfilledWarning):
            return fill(self.frame, **keywords)

    def fills(self, method: Any, options: Namespace, **keywords: Any) -> Fills:
        """What ``dmc.complete`` fills in."""
        filled = self._ask(dmc.complete, options, method=method, loss=options.loss, **keywords)
        return self._fills_in(filled, keywords.get("where"))

    def draws(self, method: Any, options: Namespace, **keywords: Any) -> list[Fills]:
        """What ``dmc.complete_multiple`` fills in, for each of its tables."""
        keywords |= {"method": method, "n_draws": options.draws}
        tables = self._ask(dmc.complete_multiple, options, **keywords)
        return [self._fills_in(filled, keywords.get("where")) for filled in tables]

    def _fills_in(self, filled: pd.DataFrame, where: Any) -> Fills:
        is_gap = self.reading.is_gap
        rows, cols = self.reading.gaps(is_gap if where is None else is_gap & np.asarray(where))
        fills = {}
        for used, own in pd.Series(rows).groupby(cols).indices.items():
            col = int(self.schema.used[used])
            values = filled[filled.columns[col]].array[rows[own]]
            own, values = own[pd.notna(values)], values[pd.notna(values)]  # such as a diagonal
            if self.is_text and values.dtype.kind == "f":
                values = self.spell(values.to_numpy(), col)
            fills[col] = rows[own], values
        return fills
