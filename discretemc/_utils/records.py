"""The dataclasses that a saved model may hold, each under a name that never changes."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, type] = {}


def record(name: str) -> Callable[[Class], Class]:
    """Let ``save`` write this dataclass field by field, and ``load`` rebuild it."""

    def register(cls: Class) -> Class:
        RECORDS[name] = cls
        return cls

    return register
