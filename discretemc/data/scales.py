"""The legal values of each column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets, frozen
from discretemc._utils.records import record

NO_LEVELS = frozen(np.empty(0))
UNBOUNDED = -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class Scale:
    """Increasing levels, or none for real values. Named levels are numbered 0, 1, 2...

    On a closed scale, such as stars, only the levels are legal. On an open one, such as ages, the
    levels are the values seen: if they are whole any other whole number is legal too, and if not
    any number beyond them. No legal value lies outside ``bounds``, which give way to new entries
    unless they were declared. The levels of a nominal scale, such as regions, are named categories
    whose order means nothing.
    """

    levels: Floats = field(default_factory=lambda: NO_LEVELS)
    declared: bool = False
    names: tuple[Any, ...] | None = None
    is_open: bool = False
    bounds: tuple[float, float] = UNBOUNDED
    has_declared_bounds: bool = False
    is_nominal: bool = False

    @property
    def is_closed(self) -> bool:
        """Whether the levels are the only legal values."""
        return len(self.levels) > 0 and not self.is_open

    def within(self, low: float, high: float) -> Scale:
        """This scale with declared bounds, less the levels outside them."""
        if self.names is not None:
            raise ValueError("bounds apply to numbers, and these levels are words")
        if not low <= high:
            raise ValueError(f"bounds must be (low, high) in that order, not ({low}, {high})")
        levels = self.levels[(low <= self.levels) & (self.levels <= high)]
        if len(self.levels) and not len(levels):
            raise ValueError(f"no level lies within the bounds ({low}, {high})")
        return replace(self, levels=levels, bounds=(low, high), has_declared_bounds=True)


@record("scales")
@dataclass(frozen=True, eq=False)
class Scales:
    """Every scale of a matrix, end to end. Columns that share a scale share a unit.

    Scale ``s`` has the levels ``levels[offsets[s]:offsets[s + 1]]``; with none it is real-valued.
    A position in ``levels`` is called a slot. Column code -1 is a column never seen, and gets
    the scale that most columns have. The arrays from ``is_open`` on have an item for each
    scale.
    """

    levels: Floats
    offsets: Offsets
    of_column: Codes
    declared: Bools
    names: dict[int, tuple[Any, ...]]
    is_open: Bools
    bounds: Floats
    has_declared_bounds: Bools
    nominal: Bools

    @classmethod
    def pack(cls, scales: Sequence[Scale], of_column: Codes) -> Scales:
        return cls(
            frozen(np.concatenate([scale.levels for scale in scales])),
            frozen(np.cumsum([0] + [len(scale.levels) for scale in scales], dtype=np.int64)),
            frozen(of_column),
            frozen(np.array([scale.declared for scale in scales])),
            {s: scale.names for s, scale in enumerate(scales) if scale.names is not None},
            frozen(np.array([scale.is_open for scale in scales])),
            frozen(np.array([scale.bounds for scale in scales], float)),
            frozen(np.array([scale.has_declared_bounds for scale in scales])),
            frozen(np.array([scale.is_nominal for scale in scales])),
        )

    @classmethod
    def pack_used(cls, scales: Sequence[Scale], of_column: Integers) -> Scales:
        """As ``pack``, less the scales that no column is on."""
        in_use, renumbered = np.unique(of_column, return_inverse=True)
        return cls.pack(
            [scales[s] for s in in_use.tolist()] or [Scale()], renumbered.astype(np.int32)
        )

    @classmethod
    def shared(cls, scale: Scale, n_cols: int) -> Scales:
        return cls.pack([scale], np.zeros(n_cols, np.int32))

    def __len__(self) -> int:
        return len(self.declared)

    def __getitem__(self, scale: int) -> Scale:
        return Scale(
            self.levels[self.offsets[scale] : self.offsets[scale + 1]],
            bool(self.declared[scale]),
            self.names.get(scale),
            bool(self.is_open[scale]),
            tuple(self.bounds[scale].tolist()),
            bool(self.has_declared_bounds[scale]),
            bool(self.is_nominal[scale]),
        )

    def __iter__(self) -> Iterator[Scale]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def sizes(self) -> Offsets:
        """The number of levels of each scale."""
        return np.diff(self.offsets)

    @cached_property
    def has_names(self) -> Bools:
        """For each scale, whether its levels are words or categories."""
        return np.isin(np.arange(len(self)), list(self.names))

    @property
    def is_nominal(self) -> Bools:
        """For each scale, whether its levels are categories with no order."""
        return self.nominal

    @cached_property
    def _takes_whole_numbers(self) -> Bools:
        fractions_before = np.cumsum(np.append(0, self.levels != np.rint(self.levels)))
        return self.is_open & (np.diff(fractions_before[self.offsets]) == 0)

    @cached_property
    def is_closed(self) -> Bools:
        """For each scale, whether its levels are its only legal values."""
        return (self.sizes > 0) & ~self.is_open

    def with_bounds(self, bounds: Mapping[int, tuple[float | None, float | None]]) -> Scales:
        """These scales with declared bounds, by column code. None leaves an end unbounded.

        Columns go on sharing a scale if they are given the same bounds.
        """
        scales, of_column = list(self), self.of_column.copy()
        positions: dict[tuple[int, float, float], int] = {}
        for col, (low, high) in bounds.items():
            ends = float(-np.inf if low is None else low), float(np.inf if high is None else high)
            key = int(of_column[col]), *ends
            if key not in positions:
                positions[key] = len(scales)
                scales.append(scales[of_column[col]].within(*ends))
            of_column[col] = positions[key]
        return Scales.pack_used(scales, of_column)

    def with_signs_of(self, values: Floats, cols: Codes) -> Scales:
        """These scales, each bounded at zero if none of its values, all given here, is negative."""
        has_negative = np.zeros(len(self), bool)
        has_negative[self.of_column[cols[values < 0]]] = True
        bounds, is_inferred = self.bounds.copy(), ~self.is_closed & ~self.has_declared_bounds
        bounds[is_inferred & ~has_negative, 0] = bounds[is_inferred & ~has_negative, 0].clip(0)
        bounds[is_inferred & has_negative & (bounds[:, 0] >= 0), 0] = -np.inf
        return replace(self, bounds=frozen(bounds))

    @cached_property
    def of_any_column(self) -> Codes:
        """The scale of each column, and last that of a column never seen."""
        commonest = np.bincount(self.of_column, minlength=1).argmax()
        return frozen(np.append(self.of_column, commonest).astype(np.int32))

    def of(self, cols: Codes) -> Codes:
        """The scale of each column code."""
        return self.of_any_column.take(cols)

    def column_of_slot(self) -> Codes:
        """For each slot, a column that is on its scale."""
        col_of_scale = np.zeros(len(self), np.int32)
        col_of_scale[self.of_column] = np.arange(len(self.of_column))
        return col_of_scale.repeat(self.sizes)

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
        return indexing.locate(values, cols, self.of_any_column, self.offsets, bounds)

    def nearest_levels(
        self, values: Floats, cols: Codes, boundaries: Floats | None = None
    ) -> Floats:
        """The level that each value falls on, or itself in a real-valued column."""
        if not len(self.levels):
            return values
        slots = self.slots(values, cols, boundaries)
        levels = self.levels.take(slots)
        np.copyto(levels, values, where=(slots < 0) | np.isnan(values))
        return levels

    def snap(self, values: Floats, cols: Codes, boundaries: Floats | None = None) -> Floats:
        """Legal values: a level, a whole number on an open scale, or a real number, in bounds.

        On an open scale ``boundaries`` only choose between levels that are neighbouring numbers.
        """
        snapped = self.nearest_levels(values, cols, boundaries)
        if self.is_closed.all():
            return snapped
        values, scale = np.asarray(values, float), self.of(cols)
        cells = np.flatnonzero((self.is_open & ~self._takes_whole_numbers).take(scale))
        if len(cells):
            first, last = self.offsets[scale[cells]], self.offsets[scale[cells] + 1] - 1
            is_beyond = (values[cells] < self.levels[first]) | (values[cells] > self.levels[last])
            snapped[cells[is_beyond]] = values[cells[is_beyond]]
        cells = np.flatnonzero(self._takes_whole_numbers.take(scale))
        if len(cells):
            estimates, own_cols = values[cells], cols[cells]
            if boundaries is not None:
                is_between = self._is_level(np.floor(estimates), own_cols)
                is_between &= self._is_level(np.ceil(estimates), own_cols)
                estimates = np.where(is_between, snapped[cells], estimates)
            snapped[cells] = np.rint(estimates) + 0.0  # adding zero turns -0.0 into 0.0
        return self.clip(snapped, cols)

    def _is_level(self, values: Floats, cols: Codes) -> Bools:
        return self.nearest_levels(values, cols) == values

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The lowest and the highest legal value of each scale."""
        low, high = self.bounds.T
        low = np.where(self._takes_whole_numbers, np.ceil(low), low)
        high = np.where(self._takes_whole_numbers, np.floor(high), high)
        low[self.is_closed] = self.levels[self.offsets[:-1][self.is_closed]]
        high[self.is_closed] = self.levels[self.offsets[1:][self.is_closed] - 1]
        return low, high

    def clip(self, values: Floats, cols: Codes) -> Floats:
        """The values, kept between the lowest and highest legal value of their columns."""
        scale = self.of(cols) if len(self) > 1 else 0
        low, high = self.limits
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
        if numbers.dtype != object:
            return numbers
        for scale, names in self.names.items():
            cells = self.of(cols) == scale
            numbers[cells] = pd.Index(names).get_indexer(numbers[cells])
        return numbers

    def without_names(self) -> Scales:
        return replace(self, names={})
