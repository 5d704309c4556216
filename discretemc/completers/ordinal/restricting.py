"""Keep a row's entries from speaking for columns that are never seen with them.

The factors relate every pair of columns, whether the data do or not. So where columns are apart,
a row is drawn once more from only those entries that can inform them. That takes the two sets of
columns to be independent given whatever joins them, and keeps the relations within each set.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from discretemc._utils.arrays import Bools, Singles
from discretemc.completers.ordinal.lines import SamplerLines
from discretemc.completers.ordinal.posterior import Posterior, RestrictedRows
from discretemc.completers.ordinal.redrawing import draw_new_rows, select_lines
from discretemc.data.connectivity import ColumnBlocks


def _blocks_of_rows(lines: SamplerLines, blocks: ColumnBlocks) -> Bools:
    """For each row and block, whether the row has an entry there."""
    has_block = np.zeros((len(lines), len(blocks.is_apart)), bool)
    cols = lines.others[: lines.offsets[-1]]
    has_block[lines.owners, blocks.of_column[cols]] = True
    return has_block


def _groups_out_of_reach(has_block: Bools, blocks: ColumnBlocks) -> Iterator[Bools]:
    """The blocks that are apart from some of a row's own, in groups that hang together.

    An empty row needs a separate draw for each group of all the blocks.
    """
    if has_block.any():
        is_far = blocks.is_apart @ has_block
    else:
        is_far = np.bincount(blocks.of_column[:-1], minlength=len(has_block)) > 0
    group = connected_components(~blocks.is_apart & is_far & is_far[:, None], directed=False)[1]
    for label in np.unique(group[is_far]):
        yield group == label


def block_shifts(posterior: Posterior, blocks: ColumnBlocks, lines: SamplerLines) -> Singles:
    """For each block, how the pattern of its rows moves their factors from an unknown row's."""
    rows = posterior.rows
    shifts = np.zeros((len(blocks.is_apart), rows.factors.shape[1]), np.float32)
    if rows.features.uses_count:
        for block, is_member in enumerate(_blocks_of_rows(lines, blocks).T):
            if is_member.any():
                shifts[block] = rows.factors[:-1][is_member].mean(axis=0) - rows.factors[-1]
    return shifts


def with_restricted_rows(
    posterior: Posterior,
    blocks: ColumnBlocks,
    shifts: Singles,
    lines: SamplerLines,
    attributes: Singles | None,
    seed: int,
    n_threads: int,
    rng: np.random.Generator | None,
) -> Posterior:
    """The posterior, whose rows have these entries and attributes, with their restricted copies.

    ``rng`` is as for ``draw_new_rows``.
    """
    kinds, kind_of_row = np.unique(_blocks_of_rows(lines, blocks), axis=0, return_inverse=True)
    line_of = np.full((len(lines) + 1, len(blocks.is_apart)), -1, np.int32)
    sources, usable, served, n_copies = [], [], [], 0
    for kind, has_block in enumerate(kinds):
        rows = np.flatnonzero(kind_of_row.ravel() == kind)
        for is_in_group in _groups_out_of_reach(has_block, blocks):
            line_of[rows[:, None], is_in_group] = n_copies + np.arange(len(rows))[:, None]
            n_copies += len(rows)
            sources.append(rows)
            usable.append(~blocks.is_apart[is_in_group].all(axis=0))
            served.append(is_in_group.argmax())
    source = np.concatenate([np.empty(0, int), *sources])
    group = np.arange(len(sources)).repeat([len(rows) for rows in sources])
    copies = select_lines(lines, source)
    block_of_entry = blocks.of_column[copies.others[: copies.offsets[-1]]]
    is_usable = np.array(usable, bool).reshape(-1, len(blocks.is_apart))
    copies = select_lines(lines, source, is_usable[group[copies.owners], block_of_entry])
    attributes = None if attributes is None else attributes[source]
    margin = draw_new_rows(posterior, copies, attributes, seed, n_threads, rng)
    empty = np.flatnonzero(copies.counts == 0)
    shift = shifts[np.array(served, int)[group[empty]]]
    margin.factors[empty] += shift
    margin.draws[empty] += shift[:, None]
    return replace(posterior, restricted=RestrictedRows(blocks, shifts, line_of, margin))
