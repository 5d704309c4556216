"""Entries packed into a grid of blocks, as in DSGD (Gemulla et al. 2011).

The grid depends on the data alone. Blocks of one stratum share no row or column, so threads and
workers may take them in any order and reach the same bits.
"""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import sgd
from discretemc._utils.arrays import Offsets, Words, slices
from discretemc._utils.threads import run_in_threads
from discretemc.completers.odmc.intervals import Intervals
from discretemc.core.shards import balanced_cuts
from discretemc.data.observations import Observations

_FEWEST_ENTRIES_A_BLOCK = 4096
_MOST_STRIPS = 32
_TILE_BITS = 10  # the factors of 1024 rows and as many columns stay in the second-level cache
_FEWEST_ENTRIES_A_TILE = 256
_FEWEST_ENTRIES_A_THREAD = 2**18
_CHUNK = 2**16


def _bits(cuts: Offsets) -> int:
    return int(np.diff(cuts).max() - 1).bit_length()


@dataclass(frozen=True, eq=False)
class Grid:
    """Strips of rows and of columns, a power of two of each."""

    row_cuts: Offsets
    col_cuts: Offsets
    col_bits: int
    tile_bits: int

    @classmethod
    def of(cls, row_counts: Offsets, col_counts: Offsets) -> Grid:
        n_entries, size = int(row_counts.sum()), 1
        while size < _MOST_STRIPS and n_entries >= _FEWEST_ENTRIES_A_BLOCK * (2 * size) ** 2:
            size *= 2
        while True:  # a cell within its block must fit one word
            row_cuts, col_cuts = balanced_cuts(row_counts, size), balanced_cuts(col_counts, size)
            row_bits, col_bits = _bits(row_cuts), _bits(col_cuts)
            if row_bits + col_bits <= 32:
                break
            size *= 2
        tile_bits = _TILE_BITS
        while tile_bits < max(row_bits, col_bits) and n_entries < _FEWEST_ENTRIES_A_TILE * (
            size**2 << max(row_bits - tile_bits, 0) << max(col_bits - tile_bits, 0)
        ):
            tile_bits += 1
        return cls(row_cuts, col_cuts, col_bits, tile_bits)

    @property
    def size(self) -> int:
        return len(self.row_cuts) - 1

    def keys(self, first_strip: int) -> tuple[Words, Words, int]:
        """Each row's and column's part of an entry's tile and cell, and the tiles in a block."""

        def place(cuts: Offsets) -> tuple[Offsets, Offsets, int]:
            strip = np.repeat(np.arange(self.size), np.diff(cuts))
            within = np.arange(cuts[-1]) - cuts[strip]
            return strip, within, (int(within.max()) >> self.tile_bits) + 1

        row_strip, row, row_tiles = place(self.row_cuts)
        col_strip, col, col_tiles = place(self.col_cuts)
        tiles = row_tiles * col_tiles
        row_tile = (row_strip - first_strip) * self.size * tiles
        row_tile += (row >> self.tile_bits) * col_tiles
        col_tile = col_strip * tiles + (col >> self.tile_bits)
        return (
            np.column_stack([row_tile, row << self.col_bits]).astype(np.uint32),
            np.column_stack([col_tile, col]).astype(np.uint32),
            tiles,
        )


@dataclass(frozen=True, eq=False)
class Blocks:
    """The entries of some row strips: block by block, tile by tile, and shuffled in each tile."""

    grid: Grid
    strips: range
    entries: Words
    offsets: Offsets
    slot_counts: Offsets

    @classmethod
    def pack(
        cls,
        seen: Observations,
        strips: range,
        grid: Grid,
        intervals: Intervals,
        seed: int,
        n_threads: int,
    ) -> Blocks:
        row_keys, col_keys, tiles = grid.keys(strips.start)
        # Each thread takes a run of entries, and writes after the earlier runs in every tile.
        runs = slices(len(seen), max(-(-len(seen) // n_threads), _FEWEST_ENTRIES_A_THREAD))
        counts = np.zeros((len(runs), len(strips) * grid.size * tiles), np.int64)
        slot_counts = np.zeros((len(runs), len(intervals.scales.levels) + 1), np.int64)
        entries = np.zeros((len(seen) + sgd.PADDING, 2), np.uint32)

        def count(run: int, _: int) -> None:
            rows, cols = seen.row_codes[runs[run]], seen.col_codes[runs[run]]
            sgd.count_tiles(rows, cols, row_keys, col_keys, counts[run])

        def scatter(run: int, _: int) -> None:
            rows, cols = seen.row_codes[runs[run]], seen.col_codes[runs[run]]
            values, cursors = seen.values[runs[run]], offsets[:-1] + counts[:run].sum(axis=0)
            own_counts = np.zeros_like(slot_counts[run])  # off the other threads' cache lines
            for part in slices(len(rows), _CHUNK):
                words = intervals.targets(values[part], cols[part])
                sgd.scatter(
                    rows[part], cols[part], words, row_keys, col_keys, cursors, entries, own_counts
                )
            slot_counts[run] = own_counts

        run_in_threads(count, range(len(runs)), n_threads)
        offsets = np.append(0, counts.sum(axis=0).cumsum())
        run_in_threads(scatter, range(len(runs)), n_threads)
        first_tile = strips.start * grid.size * tiles
        n_threads = min(n_threads, len(strips))
        sgd.shuffle_tiles(entries.view(np.uint64).ravel(), offsets, seed, first_tile, n_threads)
        return cls(grid, strips, entries, offsets[::tiles].copy(), slot_counts.sum(axis=0)[:-1])

    @classmethod
    def by_column(cls, seen: Observations, rows: slice, intervals: Intervals) -> Blocks:
        """Those rows as one block in column order, so that no row's steps depend on another's."""
        col_bits = (seen.shape[1] - 1).bit_length()
        seen = seen.take((rows.start <= seen.row_codes) & (seen.row_codes < rows.stop))
        seen = seen.take(seen.by_col()[1])
        entries = np.zeros((len(seen) + sgd.PADDING, 2), np.uint32)
        cells = (seen.row_codes.astype(np.int64) - rows.start) << col_bits | seen.col_codes
        entries[: len(seen), 0] = cells
        entries[: len(seen), 1] = intervals.targets(seen.values, seen.col_codes)
        grid = Grid(np.array([rows.start, rows.stop]), np.array([0, seen.shape[1]]), col_bits, 0)
        return cls(grid, range(1), entries, np.array([0, len(seen)]), np.empty(0, np.int64))
