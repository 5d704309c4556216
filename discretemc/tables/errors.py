"""What a user is told about a table: errors that name a cell, and warnings."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.warning import warn_at_caller
from discretemc.data.labels import plain
from discretemc.data.values import name_cell

_MOST_NAMED = 10


class TableWarning(UserWarning):
    """Something about how a table was read or filled that its owner should know."""


class UnfilledWarning(TableWarning):
    """Some gaps stay as they are."""


class EmptyColumnWarning(UnfilledWarning):
    """A column has no observed cell, so it stays empty."""


class CellError(ValueError):
    """A cell that cannot be read.

    ``column`` is its column's label, ``row`` its row's position, and ``problem`` the message
    without the place.
    """

    column: Any
    row: int
    problem: str


def cell_error(column: pd.Series, row: int, complaint: str) -> CellError:
    value = repr(plain(column.iloc[row]))
    place = name_cell(column.index[row], column.name)
    error = CellError(f"the value {value} at {place} {complaint}")
    error.column, error.row, error.problem = column.name, int(row), f"{value} {complaint}"
    return error


def stray_error(column: pd.Series, row: int, complaint: str) -> CellError:
    advice = f"correct it, or if it marks a gap give missing={[plain(column.iloc[row])]!r}"
    return cell_error(column, row, f"{complaint}; {advice}")


def listed(labels: Sequence[Any] | NDArray[Any]) -> str:
    """The first few labels, and how many more there are."""
    named = ", ".join(repr(plain(label)) for label in labels[:_MOST_NAMED])
    n_more = len(labels) - _MOST_NAMED
    return f"{named} and {n_more:,} more" if n_more > 0 else named


def warn(message: str, category: type[TableWarning] = TableWarning) -> None:
    warn_at_caller(message, category)
