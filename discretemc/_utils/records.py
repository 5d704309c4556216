"""The dataclasses that a saved model may hold, each under a name that never changes."""

import dataclasses
from collections.abc import Callable
from typing import Any

RECORDS: dict[str, type] = {}


def record[Class: type](name: str) -> Callable[[Class], Class]:
    """Let ``save`` write this dataclass field by field, and ``load`` rebuild it."""

    def register(cls: Class) -> Class:
        RECORDS[name] = cls
        return cls

    return register


def build_record(name: str, fields: dict[str, Any]) -> Any:
    """The record with these fields, with no call of ``__init__``. Absent ones get their default."""
    cls = RECORDS[name]
    declared = dataclasses.fields(cls)
    if unknown := set(fields) - {field.name for field in declared}:
        raise ValueError(f"the record {name!r} has no field {min(unknown)!r}")
    built: Any = object.__new__(cls)
    for field in declared:
        if field.name in fields:
            value = fields[field.name]
        elif field.default is not dataclasses.MISSING:
            value = field.default
        elif field.default_factory is not dataclasses.MISSING:
            value = field.default_factory()
        else:
            raise ValueError(f"the record {name!r} lacks its field {field.name!r}")
        object.__setattr__(built, field.name, value)
    return built
