"""Use somebody else's completer without changing it or trusting its answers."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from discretemc._utils.arrays import Floats
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.core.protocol import Completer


def portable_seed(random_state: RandomState) -> int:
    """A seed to hand on. A plugin may pass it to code that takes no more than 31 bits."""
    return seed_from(random_state) % 2**31


@cache
def parameters_of(cls: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(cls).parameters


def _is_completer(value: Any) -> bool:
    # Checking a protocol is slow, and most values are plain parameters.
    return hasattr(value, "fit") and not isinstance(value, type) and isinstance(value, Completer)


def fresh_copy(completer: Completer, **settings: Any) -> Any:
    """A copy to fit. It and any completer in it take each setting left at its default."""
    if not _is_completer(completer):
        raise TypeError(
            "a completer is an object with fit and predict, such as "
            f'dmc.create("softimpute"), not {completer!r}'
        )
    copy = clone(completer, safe=False)  # a deep copy, if it has no get_params
    _fill_defaults(copy, {name: value for name, value in settings.items() if value is not None})
    return copy


def _fill_defaults(completer: Any, settings: dict[str, Any]) -> None:
    for name, parameter in parameters_of(completer.__class__).items():
        if not hasattr(completer, name):
            continue
        value = getattr(completer, name)
        if name in settings and value is parameter.default:
            setattr(completer, name, settings[name])
        elif _is_completer(value):
            _fill_defaults(value, settings)


def for_trial(copy: Any) -> Any:
    """The copy, kept away from the checkpoint file, which belongs to the fit on all the entries."""
    if getattr(copy, "checkpoint", None) is not None:
        copy.checkpoint = None
    for value in getattr(copy, "__dict__", {}).values():
        if _is_completer(value):
            for_trial(value)
    return copy


def checked_answers(answers: Any, n_cells: int, completer: Completer) -> Floats:
    """What a completer said about some cells, if that is one finite number for each."""
    numbers, name = np.asarray(answers, np.float64), type(completer).__name__
    if numbers.shape != (n_cells,):
        raise ValueError(f"{name} gave an answer of shape {numbers.shape} for {n_cells:,} cells")
    if n_bad := np.count_nonzero(~np.isfinite(numbers)):
        raise ValueError(f"{name} gave NaN or infinity for {n_bad:,} of {n_cells:,} cells")
    return numbers
