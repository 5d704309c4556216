"""Fill the gaps of a wide table with any method, and give the same table back."""

from discretemc.filling.completion import complete, complete_multiple
from discretemc.filling.multiple import MultipleImputation
from discretemc.tables.errors import EmptyColumnWarning, TableWarning, UnfilledWarning

__all__ = [
    "EmptyColumnWarning",
    "MultipleImputation",
    "TableWarning",
    "UnfilledWarning",
    "complete",
    "complete_multiple",
]
