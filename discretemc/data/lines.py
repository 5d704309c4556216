"""Entries grouped by row or by column, as the kernels read them. A line is a row or a column."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Integers, Offsets, slices


@dataclass(frozen=True, eq=False)
class Lines:
    """Line ``i`` has the entries from ``offsets[i]`` to ``offsets[i + 1]``, as in a CSR matrix.

    ``others`` is each entry's code on the other axis. A subclass adds what its method needs.
    """

    offsets: Offsets
    others: Codes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Offsets:
        """The number of entries in each line."""
        return np.diff(self.offsets)

    @property
    def owners(self) -> Codes:
        """The line of each entry."""
        return np.arange(len(self), dtype=np.int32).repeat(self.counts)

    def select(self, lines: Integers) -> tuple[Offsets, Integers]:
        """The offsets that those lines would have alone, and the positions of their entries."""
        counts = self.counts[lines]
        offsets = np.append(0, np.cumsum(counts))
        return offsets, np.arange(offsets[-1]) + (self.offsets[lines] - offsets[:-1]).repeat(counts)


def stable_order(codes: Codes, n_groups: int, items: Codes | None = None) -> Codes:
    """A stable argsort, or ``items`` in its order. The cost does not grow with ``n_groups`` when
    the codes are few."""
    if 16 * len(codes) < n_groups:
        order = np.argsort(codes, kind="stable").astype(np.int32)
        return order if items is None else items[order]
    return indexing.group(codes, n_groups, items)[1]


def group_sorted(
    owners: Codes, others: Codes, n_lines: int, n_others: int
) -> tuple[Offsets, Integers | slice]:
    """``offsets, order`` that group entries by line, with ``others`` rising within each.

    Entries that are already in that order get a slice, so that indexing copies nothing.
    ``Observations.by_row`` is quicker where the order within a line does not matter.
    """
    offsets = np.append(0, np.cumsum(indexing.count(owners, n_lines)))
    follows_in_line = (owners[1:] == owners[:-1]) & (others[1:] > others[:-1])
    if (follows_in_line | (owners[1:] > owners[:-1])).all():
        return offsets, slice(None)
    order, owners = stable_order(others, n_others), stable_order(others, n_others, owners)
    return offsets, stable_order(owners, n_lines, order)


def span_of(offsets: Offsets, lines: Codes) -> slice:
    """Where the entries lie of every line from the first to the last of these rising ones."""
    first, last = int(lines[0]), int(lines[-1])
    return slice(offsets[first], offsets[last + 1])


def batches_of_rows(rows: Codes, n_rows: int) -> Iterator[tuple[Codes, Integers, Codes]]:
    """Split some cells by their rows, ``n_rows`` different ones at a time.

    A batch is those rows in rising order, the positions of their cells, and the position of each
    such cell's row within the batch.
    """
    order = np.argsort(rows, kind="stable")
    distinct, firsts, lines = np.unique(rows[order], return_index=True, return_inverse=True)
    firsts = np.append(firsts, len(rows))
    for batch in slices(len(distinct), n_rows):
        cells = slice(firsts[batch.start], firsts[batch.stop])
        yield distinct[batch], order[cells], (lines[cells] - batch.start).astype(np.int32)
