"""What the user declared about a table, checked and sorted out by column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from discretemc.data.labels import plain
from discretemc.data.scales import Scale
from discretemc.data.values import declare, is_number
from discretemc.tables.spelling import as_word, read_numbers

NOMINAL = "nominal"


def positions_of(name: Any, names: pd.Index, option: str) -> list[int]:
    """Where the columns of that name are. Names may repeat."""
    if name not in names:
        raise ValueError(f"{option} are declared for {name!r}, which is not a column")
    found = names.get_loc(name)
    return [found] if isinstance(found, int) else np.arange(len(names))[found].ravel().tolist()


def by_column(given: Any, names: pd.Index, option: str) -> tuple[Any, dict[int, Any]]:
    """An option's value for all columns, and its values for single ones by position.

    In a dict, the key None stands for all columns.
    """
    if not isinstance(given, Mapping):
        return given, {}
    own = {
        position: value
        for name, value in given.items()
        if name is not None and value is not None
        for position in positions_of(name, names, option)
    }
    return given.get(None), own


def _as_list(given: Any) -> list[Any]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [plain(item) for item in ([given] if is_one else given)]


def _scale(levels: Any, from_text: bool) -> Scale:
    scale = declare(levels)
    assert scale is not None
    if from_text and scale.names:
        numbers = read_numbers(as_word(str(name)) for name in scale.names)
        if not np.isnan(numbers).any():
            return _scale(numbers.tolist(), False)
    return scale


def _shared_scales(levels: Any, from_text: bool) -> list[Scale]:
    if levels is None:
        return []
    is_several = isinstance(levels, list) and any(isinstance(item, list) for item in levels)
    scales = [_scale(each, from_text) for each in (levels if is_several else [levels])]
    if sum(scale.names is None for scale in scales) > 1:
        raise ValueError("say which column each scale of numbers is for: levels={'q1': [1, 2, 3]}")
    return scales


def _bounds(given: Any) -> tuple[float, float]:
    pair = _as_list(given)
    if len(pair) != 2 or not all(end is None or is_number(end) for end in pair):
        raise TypeError(f"bounds must be a pair (low, high) of numbers or None, not {given!r}")
    low = -np.inf if pair[0] is None else float(pair[0])
    high = np.inf if pair[1] is None else float(pair[1])
    if not low <= high:
        raise ValueError(f"bounds must be (low, high), with the lower one first, not {given!r}")
    return low, high


def _ignored(ignore: Any, names: pd.Index) -> set[int]:
    if ignore is None:
        return set()
    positions = set()
    for name in _as_list(ignore):
        if name not in names:
            raise ValueError(f"ignore names {name!r}, which is not a column")
        positions.update(positions_of(name, names, "ignore"))
    return positions


@dataclass(frozen=True)
class Options:
    """``levels``, ``missing``, ``ignore`` and ``bounds``. The dicts are keyed by position."""

    scales: dict[int, Scale]
    nominal: set[int]
    word_scales: list[Scale]
    number_scale: Scale | None
    codes: dict[int, tuple[Any, ...]]
    shared_codes: tuple[Any, ...] | None
    ignored: set[int]
    bounds: dict[int, tuple[float, float]]
    shared_bounds: tuple[float, float] | None
    from_text: bool

    @classmethod
    def resolve(
        cls, names: pd.Index, levels: Any, missing: Any, ignore: Any, bounds: Any, from_text: bool
    ) -> Options:
        shared_levels, own_levels = by_column(levels, names, "levels")
        nominal = {k for k, v in own_levels.items() if isinstance(v, str) and v == NOMINAL}
        shared = _shared_scales(shared_levels, from_text)
        shared_codes, codes = by_column(missing, names, "missing codes")
        shared_bounds, own_bounds = by_column(bounds, names, "bounds")
        ignored = _ignored(ignore, names)
        return cls(
            scales={k: _scale(v, from_text) for k, v in own_levels.items() if k not in nominal},
            nominal=nominal,
            word_scales=[scale for scale in shared if scale.names],
            number_scale=next((scale for scale in shared if not scale.names), None),
            codes={k: tuple(_as_list(v)) for k, v in codes.items()},
            shared_codes=None if shared_codes is None else tuple(_as_list(shared_codes)),
            ignored=ignored,
            bounds={k: _bounds(v) for k, v in own_bounds.items()},
            shared_bounds=None if shared_bounds is None else _bounds(shared_bounds),
            from_text=from_text,
        )

    def codes_of(self, position: int) -> tuple[Any, ...]:
        """The codes that mean a gap in that column. Its own empty list sets shared ones aside."""
        own = self.codes.get(position)
        if own == ():
            return ()
        return (own or ()) + (self.shared_codes or ())

    def trusts(self, position: int) -> bool:
        """Whether the user has said enough about the column that no value in it is suspect."""
        is_declared = position in self.scales or position in self.bounds
        return is_declared or self.codes.get(position, self.shared_codes) == ()
