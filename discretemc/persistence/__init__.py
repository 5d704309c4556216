"""Save a fitted model to one file, and load it without running any code from that file."""

from discretemc.core.archive import ArchiveError
from discretemc.persistence.models import load, save

__all__ = ["ArchiveError", "load", "save"]
