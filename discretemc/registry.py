"""Names for completers, from the entry points of installed packages."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

GROUPS = {"completer": "discretemc.completers", "threshold": "discretemc.thresholds"}


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for group in GROUPS.values() for entry in entry_points(group=group)}


def available(kind: str | None = None) -> list[str]:
    """The registered names: all, or those of kind ``"completer"`` or ``"threshold"``."""
    return sorted(n for n, e in _entries().items() if kind is None or e.group == GROUPS[kind])


def create(name: str, /, **params: Any) -> Any:
    """A new completer of that name, with those parameters."""
    if name not in _entries():
        raise ValueError(f"there is no method named {name!r}; choose from {available()}")
    return _entries()[name].load()(**params)
