"""Entries in pieces, so that one fit runs alike in this process and on a cluster.

A method that writes ``fit_entries(entries)`` never touches the entries itself. It sends pure
functions to the shards and combines the small results. A lost shard is rebuilt by running
the same functions again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from discretemc._utils.arrays import Offsets
from discretemc.data.observations import Observations
from discretemc.data.units import Units

Axis = Literal["row", "column"]


def balanced_cuts(counts: Offsets, n_strips: int) -> Offsets:
    """Bounds that split the codes into strips with about as many entries each."""
    totals = np.cumsum(counts + 1e-3)  # so that long runs of empty rows are split too
    inner = np.searchsorted(totals, totals[-1] * np.arange(1, n_strips) / n_strips, side="right")
    return np.concatenate([[0], inner, [len(counts)]])


@dataclass(frozen=True, eq=False)
class Shard:
    """Every entry of the rows (or columns) with codes in ``span``. Codes are the whole matrix's."""

    observations: Observations
    span: slice


class Shards[Held](Protocol):
    """One object for each span of rows or columns, held where its entries are."""

    @property
    def spans(self) -> Sequence[slice]: ...

    def prepare[Result](
        self, build: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> Shards[Result]:
        """As ``map``, but the results stay in place as new shards."""

    def map[Result](
        self, step: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Result]:
        """``step(shard, *shared)`` for each shard, or ``step(shard, each[k], *shared)``.

        On a cluster the arguments are copies, so a step returns whatever it changes.
        """

    def advance[Result](
        self, step: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Result]:
        """As ``map``, for a step that changes its shard.

        A cluster gives the step ``copy.copy(shard)``, which must not share what the step changes.
        """


class Entries(Protocol):
    """A matrix's entries, wherever they are."""

    @property
    def outline(self) -> Observations:
        """The labels and scales. On a cluster it has no entries."""

    @property
    def row_counts(self) -> Offsets: ...

    @property
    def col_counts(self) -> Offsets: ...

    @property
    def units(self) -> Units: ...

    def split(self, axis: Axis, cuts: Offsets | None = None) -> Shards[Shard]:
        """Shards of whole rows or columns.

        ``cuts`` bounds strips, a power of two in number; each shard then has as many of them.
        """


@dataclass(frozen=True, eq=False)
class LocalShards[Held]:
    """A single shard, in this process; the kernels spread it over threads."""

    held: Held
    spans: Sequence[slice]

    def prepare[Result](
        self, build: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> Shards[Result]:
        return LocalShards(self.map(build, *shared, each=each)[0], self.spans)

    def map[Result](
        self, step: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Result]:
        return [step(self.held, *(each or ()), *shared)]

    def advance[Result](
        self, step: Callable[..., Result], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Result]:
        return self.map(step, *shared, each=each)


@dataclass(frozen=True, eq=False)
class LocalEntries:
    """Entries in this process."""

    outline: Observations

    @property
    def row_counts(self) -> Offsets:
        return self.outline.row_counts

    @property
    def col_counts(self) -> Offsets:
        return self.outline.col_counts

    @cached_property
    def units(self) -> Units:
        return Units.of(self.outline)

    def split(self, axis: Axis, cuts: Offsets | None = None) -> Shards[Shard]:
        span = slice(0, self.outline.shape[0 if axis == "row" else 1])
        return LocalShards(Shard(self.outline, span), [span])
