"""Check that the arrays of a loaded model fit each other, before any kernel trusts them.

The language of the declarations is described in docs/saved-format.md.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Rule = str | Callable[[Any], Any]
Shapes = Mapping[str, Rule | tuple[Rule, ...]]

_SIZE = re.compile(r"(?P<number>\d+)|(?P<name>[A-Za-z_]\w*)(?: *(?P<shift>[+-] *\d+))?")
_ARRAY = re.compile(
    r"(?P<dtype>\w*)\[(?P<sizes>[^]]*)\]"
    r"(?P<range> >= 0| (?P<rule><|offsets to) (?P<limit>.+))?"
)
_DTYPE_FAMILIES = {"float": np.floating, "int": np.integer}
_ABSENT = object()


class MismatchError(ValueError):
    """A part of a model that is not as declared."""


def _follow(owner: Any, path: str) -> Any:
    """The value at a dotted path, or ``_ABSENT`` if a step that ends in ``?`` finds nothing."""
    value = owner
    for step in path.split("."):
        value = getattr(value, step.removesuffix("?"), None)
        if value is None and step.endswith("?"):
            return _ABSENT
    return value


def _has_dtype(value: Any, name: str) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    if name in _DTYPE_FAMILIES:
        return bool(np.issubdtype(value.dtype, _DTYPE_FAMILIES[name]))
    return bool(value.dtype == np.dtype(name))


def _parse(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    found = pattern.fullmatch(text.strip())
    if found is None:
        raise SyntaxError(f"cannot read {text!r} in a declaration of saved shapes")
    return found


class _Sizes:
    """The named sizes of one declaration. The first part that has a size sets it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, str]] = {}

    def value_of(self, size: str) -> int:
        parsed = _parse(_SIZE, size)
        if parsed["number"]:
            return int(parsed["number"])
        if parsed["name"] not in self._known:
            raise SyntaxError(f"the limit {size!r} comes before any part that has that size")
        return self._known[parsed["name"]][0] + self._shift(parsed)

    @staticmethod
    def _shift(parsed: re.Match[str]) -> int:
        return int((parsed["shift"] or "0").replace(" ", ""))

    def describe(self, size: str) -> str:
        name = _parse(_SIZE, size)["name"]
        source = f" ({size.strip()}, going by {self._known[name][1]})" if name else ""
        return f"{self.value_of(size)}{source}"

    def match(self, size: str, actual: int, part: str) -> None:
        parsed = _parse(_SIZE, size)
        if parsed["name"]:
            self._known.setdefault(parsed["name"], (max(actual - self._shift(parsed), 0), part))
        if actual != self.value_of(size):
            raise MismatchError(f"{part} has a size of {actual} in place of {self.describe(size)}")


def _check_array(value: Any, declared: re.Match[str], sizes: _Sizes, part: str) -> None:
    if declared["dtype"] and not _has_dtype(value, declared["dtype"]):
        found = getattr(value, "dtype", type(value).__name__)
        raise MismatchError(f"{part} is {found} in place of an array of {declared['dtype']}")
    shape = value.shape if hasattr(value, "shape") else (len(value),)
    names = declared["sizes"].split(",")
    if len(shape) != len(names):
        raise MismatchError(f"{part} has {len(shape)} dimensions in place of {len(names)}")
    for name, actual in zip(names, shape, strict=True):
        sizes.match(name, actual, part)

    rule, limit = declared["rule"], declared["limit"]
    if declared["range"] and value.size and value.min() < 0:
        raise MismatchError(f"{part} holds {value.min()}, which is negative")
    if rule == "<" and value.size and value.max() >= sizes.value_of(limit):
        raise MismatchError(f"{part} holds {value.max()}, not below {sizes.describe(limit)}")
    if rule == "offsets to":
        ends_right = value[0] == 0 and value[-1] == sizes.value_of(limit)
        if not ends_right or (np.diff(value) < 0).any():
            raise MismatchError(f"{part} does not rise from 0 to {sizes.describe(limit)}")


def _check_rule(owner: Any, value: Any, rule: Rule, sizes: _Sizes, part: str) -> None:
    if callable(rule):
        if not rule(owner):
            raise MismatchError(f"{part} does not fit the rest of the model")
    elif "[" in rule:
        _check_array(value, _parse(_ARRAY, rule), sizes, part)
    elif isinstance(value, int | np.integer):
        sizes.match(rule, int(value), part)
    else:
        raise MismatchError(f"{part} is {type(value).__name__} in place of a whole number")


def check_shapes(owner: Any, shapes: Shapes, place: str) -> None:
    """Raise ``MismatchError`` at the first part of ``owner`` that is not as declared."""
    sizes = _Sizes()
    for path, rules in shapes.items():
        value, part = _follow(owner, path), f"{place}.{path.replace('?', '')}"
        if value is _ABSENT:
            continue
        if value is None:
            raise MismatchError(f"{part} is missing")
        for rule in rules if isinstance(rules, tuple) else [rules]:
            _check_rule(owner, value, rule, sizes, part)


def inner_parts(value: Any, place: str) -> list[tuple[str, Any]]:
    """What a model, record or container holds, each with the expression that leads to it."""
    if dataclasses.is_dataclass(value):
        return [(f"{place}.{f.name}", getattr(value, f.name)) for f in dataclasses.fields(value)]
    if hasattr(value, "fit"):
        return [(f"{place}.{name}", part) for name, part in getattr(value, "__dict__", {}).items()]
    if isinstance(value, dict):
        return [(f"{place}[{key!r}]", part) for key, part in value.items()]
    if isinstance(value, list | tuple):
        return [(f"{place}[{position}]", part) for position, part in enumerate(value)]
    return []


def check_tree(model: Any, shapes_of: Callable[[Any], list[Shapes]], name: str) -> None:
    """Check every model and record in this one, once each, and the inner ones first."""
    done: set[int] = set()

    def visit(value: Any, place: str) -> None:
        if isinstance(value, str | int | float | None) or id(value) in done:
            return
        done.add(id(value))
        for inner_place, part in inner_parts(value, place):
            visit(part, inner_place)
        for shapes in shapes_of(value):
            check_shapes(value, shapes, place)

    visit(model, name)
