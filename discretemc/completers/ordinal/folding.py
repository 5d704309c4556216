"""Fold new rows and entries into a fitted model."""

from dataclasses import replace

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc.completers.ordinal.features import attributes_of
from discretemc.completers.ordinal.layout import Layout
from discretemc.completers.ordinal.posterior import Margin, Posterior
from discretemc.completers.ordinal.redrawing import draw_new_rows, entries_of, redraw
from discretemc.completers.ordinal.restricting import block_shifts, with_restricted_rows
from discretemc.core.shards import Axis
from discretemc.data.connectivity import unconnected_blocks
from discretemc.data.features import SideFeatures
from discretemc.data.labels import Labels
from discretemc.data.lines import batches_of_rows, span_of
from discretemc.data.observations import Observations

_ROWS_AT_ONCE = 2**14
_GROWTH_TO_REDRAW = 0.5


def with_new_rows(
    posterior: Posterior, known: Observations, rows: Integers, seed: int, n_threads: int
) -> Posterior:
    """The posterior with those rows of ``known`` in place of its own."""
    lines = entries_of(known, "row", rows, posterior)
    attributes = attributes_of(known.row_features, known.row_labels[rows])
    own = replace(posterior, rows=draw_new_rows(posterior, lines, attributes, seed, n_threads))
    if posterior.restricted is None:
        return own
    blocks, shifts = posterior.restricted.blocks, posterior.restricted.shifts
    return with_restricted_rows(own, blocks, shifts, lines, attributes, seed, n_threads, None)


def estimate_new_rows(
    posterior: Posterior, known: Observations, rows: Codes, cols: Codes, seed: int, n_threads: int
) -> Floats:
    """The mean of each cell, from its own row's entries and features in ``known`` alone."""
    estimates, (offsets, order) = np.empty(len(rows)), known.by_row()
    for batch, cells, lines in batches_of_rows(rows, _ROWS_AT_ONCE):
        nearby = known.take(order[span_of(offsets, batch)])
        own = with_new_rows(posterior, nearby, batch, seed, n_threads)
        estimates[cells] = own.expect(lines, cols[cells], n_threads)
    return estimates


def keep_blocks_apart(
    posterior: Posterior, observations: Observations, seed: int, n_threads: int
) -> Posterior:
    """The posterior of these entries, with restricted rows if some columns are unconnected."""
    blocks = None if observations.n_remote else unconnected_blocks(observations)
    if blocks is None:
        return posterior
    lines = entries_of(observations, "row", np.arange(observations.shape[0]), posterior)
    attributes = attributes_of(observations.row_features, observations.row_labels)
    shifts, rng = block_shifts(posterior, blocks, lines), np.random.default_rng([seed, 7])
    return with_restricted_rows(posterior, blocks, shifts, lines, attributes, seed, n_threads, rng)


def blocks_have_changed(posterior: Posterior, merged: Observations) -> bool:
    """Whether the entries now connect columns that were apart in the fit, or the reverse."""
    blocks = unconnected_blocks(merged)
    if posterior.restricted is None or blocks is None:
        return posterior.restricted is not None or blocks is not None
    return not np.array_equal(blocks.is_apart, posterior.restricted.blocks.is_apart)


def _grown(
    margin: Margin,
    labels: Labels,
    attributes: SideFeatures | None,
    n_others: int,
    layout: Layout,
    rng: np.random.Generator,
) -> tuple[Margin, Bools]:
    """A copy with a line for every label, and which lines with entries have new attributes.

    The other lines that are new, or have new attributes, come from the prior.
    """
    n_old, old = len(margin.factors) - 1, margin.features
    grown = margin.take(np.minimum(np.arange(len(labels) + 1), n_old))
    is_changed = np.arange(len(labels)) >= n_old
    if old.attributes is None:  # a model with remote entries cannot learn from later features
        attributes = None
    elif attributes is not None and attributes is not old.attributes:
        is_changed |= (attributes.of(labels.index) != old.attributes.of(labels.index)).any(axis=1)
    basis = np.pad(old.basis, ((0, n_others - len(old.basis)), (0, 0)))
    grown = replace(grown, features=replace(old, basis=basis, attributes=attributes))
    is_empty = grown.counts[:-1] == 0
    fresh = np.flatnonzero(is_changed & is_empty)
    grown.fill_from_prior(fresh, attributes_of(attributes, labels.index[fresh]), layout, rng)
    return grown, is_changed & ~is_empty


def links_cover(posterior: Posterior, previous: Observations, added: Observations) -> bool:
    """Whether the fitted links serve the added entries too."""
    links, n_scales = posterior.links, len(previous.scales)
    if added.shape[1] > previous.shape[1] and len(links.offsets) - 1 > n_scales:
        return False
    if len(added.scales) > n_scales:
        return False
    links = links.with_columns_of(added.scales)
    segments, _ = links.encode(added.values, added.col_codes)
    has_ramp = np.bincount(links.link_of_slot, links.is_ramp) > 0
    return bool(
        np.all(has_ramp[links.link_of_slot[segments]] | (links.lows[segments] == added.values))
    )


def fold_in(
    posterior: Posterior, merged: Observations, added: Observations, seed: int, n_threads: int
) -> Posterior:
    """The posterior with the added entries taken in.

    Every row that has one is drawn again, and every column that has changed by much.
    """
    rng, rank = np.random.default_rng([seed, 5, len(merged)]), posterior.rank
    n_rows, n_cols = merged.shape
    rows, is_changed_row = _grown(
        posterior.rows, merged.row_axis, merged.row_features, n_cols, Layout(rank, "row"), rng
    )
    cols, is_changed_col = _grown(
        posterior.cols, merged.col_axis, merged.col_features, n_rows, Layout(rank, "column"), rng
    )
    has_blocks, links = posterior.restricted is not None, posterior.links
    posterior = Posterior(
        rank, rows, cols, links.with_columns_of(merged.scales), posterior.cut_draws
    )
    changes = np.maximum(merged.col_counts - cols.counts[:-1], added.col_counts)
    is_stale_col = is_changed_col | (changes > _GROWTH_TO_REDRAW * cols.counts[:-1])
    if merged.n_remote:  # a fitted column's entries are elsewhere, so it cannot be drawn again
        is_stale_col &= cols.counts[:-1] == 0
    is_new_row = (added.row_counts > 0) & (rows.counts[:-1] == 0)
    # A new row is drawn again if it leans on columns of which nothing was known the first time.
    on_new_cols = np.bincount(added.row_codes, cols.counts[added.col_codes] == 0, n_rows)
    is_late_row = (added.row_counts > 0) & (~is_new_row | (10 * on_new_cols > added.row_counts))
    stages: list[tuple[Axis, Margin, Labels, Integers]] = [
        ("row", rows, merged.row_axis, np.flatnonzero(is_new_row)),
        ("column", cols, merged.col_axis, np.flatnonzero(is_stale_col)),
        ("row", rows, merged.row_axis, np.flatnonzero(is_late_row | is_changed_row)),
    ]
    for axis, margin, labels, codes in stages:
        if len(codes):
            lines = entries_of(merged, axis, codes, posterior)
            # Lines with the same entries would else get the same draws.
            streams = rng.integers(2**63, size=len(codes), dtype=np.uint64)
            lines = replace(lines, streams=streams)
            attributes = attributes_of(margin.features.attributes, labels.index[codes])
            redraw(margin, codes, lines, attributes, axis, posterior, seed, n_threads)
    return keep_blocks_apart(posterior, merged, seed, n_threads) if has_blocks else posterior
