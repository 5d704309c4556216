"""Checks of parameters, with one wording for all methods."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

DEFAULT_METHOD = "auto"


def check_integer(name: str, value: Any, lowest: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError(f"{name} must be an integer of at least {lowest}, not {value!r}")
    return int(value)


def optional_integer(name: str, value: Any, lowest: int = 1) -> int | None:
    return None if value is None else check_integer(name, value, lowest)


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from ``low`` to ``high``; with ``strict``, not at either end."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
        lower = f"above {low:g}" if strict else f"of at least {low:g}"
        upper = "" if high == math.inf else f" and {'below' if strict else 'at most'} {high:g}"
        raise ValueError(f"{name} must be a number {lower}{upper}, not {value!r}")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
