"""Warnings that point at the user's code."""

import os
import warnings
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn_at_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the library the cause was found."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))
