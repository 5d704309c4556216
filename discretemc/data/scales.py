"""The legal values of each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Offsets, frozen
from discretemc._utils.records import record

NO_LEVELS = frozen(np.empty(0))


@dataclass(frozen=True, eq=False)
class Scale:
    """Increasing levels, or none for real values. Named levels are numbered 0, 1, 2..."""

    levels: Floats = field(default_factory=lambda: NO_LEVELS)
    declared: bool = False
    names: tuple[Any, ...] | None = None


@record("scales")
@dataclass(frozen=True, eq=False)
class Scales:
    """Every scale of a matrix, end to end. Columns that share a scale share a unit.

    Scale ``s`` has the levels ``levels[offsets[s]:offsets[s + 1]]``; with none it is real-valued.
    A position in ``levels`` is called a slot. Column code -1 is a column never seen, and gets
    the scale that most columns have.
    """

    levels: Floats
    offsets: Offsets
    of_column: Codes
    declared: Bools
    names: dict[int, tuple[Any, ...]]

    @classmethod
    def pack(cls, scales: Sequence[Scale], of_column: Codes) -> "Scales":
        return cls(
            frozen(np.concatenate([scale.levels for scale in scales])),
            frozen(np.cumsum([0] + [len(scale.levels) for scale in scales], dtype=np.int64)),
            frozen(of_column),
            frozen(np.array([scale.declared for scale in scales])),
            {s: scale.names for s, scale in enumerate(scales) if scale.names is not None},
        )

    @classmethod
    def shared(cls, scale: Scale, n_cols: int) -> "Scales":
        return cls.pack([scale], np.zeros(n_cols, np.int32))

    def __len__(self) -> int:
        return len(self.declared)

    def __getitem__(self, scale: int) -> Scale:
        declared = bool(self.declared[scale])
        levels = self.levels[self.offsets[scale] : self.offsets[scale + 1]]
        return Scale(levels, declared, self.names.get(scale))

    def __iter__(self) -> Iterator[Scale]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def sizes(self) -> Offsets:
        """The number of levels of each scale."""
        return np.diff(self.offsets)

    @cached_property
    def _of_any_column(self) -> Codes:
        commonest = np.bincount(self.of_column, minlength=1).argmax()
        return np.append(self.of_column, commonest).astype(np.int32)

    def of(self, cols: Codes) -> Codes:
        """The scale of each column code."""
        return self._of_any_column.take(cols)

    def is_discrete(self, cols: Codes) -> Bools:
        return (self.sizes > 0).take(self.of(cols))

    def boundaries(self, fractions: float | Floats = 0.5) -> Floats:
        """The upper bound of each slot: that fraction of the way to the next level."""
        bounds = self.levels * (1 - fractions) + np.roll(self.levels, -1) * fractions
        bounds[self.offsets[1:][self.sizes > 0] - 1] = np.inf
        return bounds

    @cached_property
    def _midpoints(self) -> Floats:
        return self.boundaries()

    def slots(self, values: Floats, cols: Codes, boundaries: Floats | None = None) -> Codes:
        """The slot that each value falls in (by default the nearest level's); -1 if real-valued."""
        bounds = self._midpoints if boundaries is None else np.ascontiguousarray(boundaries, float)
        if len(values) != len(cols) or len(bounds) != len(self.levels):
            raise ValueError("there must be one column for each value, and one boundary a level")
        cols = np.ascontiguousarray(cols, np.int32)
        if len(cols) and cols.max() >= len(self.of_column):
            raise IndexError(f"column code {cols.max()} is out of range")
        values = np.ascontiguousarray(values, np.float64)
        return indexing.locate(values, cols, self._of_any_column, self.offsets, bounds)

    def snap(self, values: Floats, cols: Codes, boundaries: Floats | None = None) -> Floats:
        """Legal values: the level that each value falls on, or itself in a real-valued column."""
        if not len(self.levels):
            return values
        slots = self.slots(values, cols, boundaries)
        snapped = self.levels.take(slots)
        np.copyto(snapped, values, where=(slots < 0) | np.isnan(values))
        return snapped

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        discrete = self.sizes > 0
        low, high = np.full(len(self), -np.inf), np.full(len(self), np.inf)
        low[discrete] = self.levels[self.offsets[:-1][discrete]]
        high[discrete] = self.levels[self.offsets[1:][discrete] - 1]
        return low, high

    def clip(self, values: Floats, cols: Codes) -> Floats:
        """The values, kept between the lowest and highest level of their columns."""
        if not len(self.levels):
            return values
        scale = self.of(cols) if len(self) > 1 else 0
        low, high = self._limits
        return np.clip(values, low.take(scale), high.take(scale))

    def name(self, levels: Floats, cols: Codes) -> NDArray[Any]:
        """Legal values as the user wrote them: words, where the scale is of words."""
        if not self.names:
            return levels
        named = levels.astype(object)
        scale_of_cell = self.of(cols)
        for scale, names in self.names.items():
            cells = (scale_of_cell == scale) & ~np.isnan(levels)
            named[cells] = np.fromiter(names, object)[levels[cells].astype(np.intp)]
        return named

    def number(self, answers: Any, cols: Codes) -> NDArray[Any]:
        """The inverse of ``name``: answers with any words replaced by their levels' numbers."""
        numbers = np.array(answers)
        for scale, names in self.names.items() if numbers.dtype == object else ():
            cells = self.of(cols) == scale
            numbers[cells] = pd.Index(names).get_indexer(numbers[cells])
        return numbers

    def without_names(self) -> "Scales":
        return replace(self, names={})
