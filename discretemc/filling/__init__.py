"""Fill the gaps of a wide table with any method, and give the same table back."""

from discretemc.filling.completion import complete, complete_multiple
from discretemc.filling.gaps import EmptyColumnWarning

__all__ = ["EmptyColumnWarning", "complete", "complete_multiple"]
