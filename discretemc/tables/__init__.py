"""The one reading of a user's table: what its columns are, its numbers, and the way back."""

from discretemc.tables.columns import Column
from discretemc.tables.errors import CellError
from discretemc.tables.schema import Schema

__all__ = ["CellError", "Column", "Schema"]
