"""Fold lines into a fitted model: sample them alone, against the other side's kept draws."""

from dataclasses import replace

import numpy as np
import pandas as pd

from discretemc._kernels import gibbs, tall
from discretemc._utils.arrays import Codes, Floats, Integers, Singles
from discretemc.completers.ordinal.chain import RELAXED, design_gram, move, singles
from discretemc.completers.ordinal.layout import Layout
from discretemc.completers.ordinal.lines import SamplerLines, group_entries
from discretemc.completers.ordinal.posterior import MOST_DRAWS, Margin, Posterior
from discretemc.core.shards import Axis, LocalShards, Shard
from discretemc.data.labels import Labels
from discretemc.data.observations import Observations

_WARMUP = 6
_ROWS_AT_ONCE = 2**14
_GROWTH_TO_REDRAW = 0.5


def _entries_of(
    observations: Observations, axis: Axis, codes: Integers, posterior: Posterior
) -> SamplerLines:
    """The entries of those lines, which rise. Each has random numbers made from its entries."""
    own = observations.row_codes if axis == "row" else observations.col_codes
    is_wanted = np.zeros(observations.shape[axis == "column"], bool)
    is_wanted[codes] = True
    shard = Shard(observations.take(is_wanted[own]), slice(0, len(is_wanted)))
    lines = group_entries(shard, axis, posterior.links)
    offsets = lines.offsets[np.append(codes, [len(is_wanted)])]
    content = lines.others[:-8].astype(np.uint64) << np.uint64(32) | lines.segments[:-8].view("u4")
    if len(lines.fractions):
        content = pd.util.hash_array(content) ^ np.nan_to_num(lines.fractions).view("u4")
    running = np.cumsum(np.append(np.uint64(0), pd.util.hash_array(content)))
    return SamplerLines.of(
        offsets, lines.others, lines.segments, lines.fractions, np.diff(running[offsets])
    )


def _redraw(
    margin: Margin,
    codes: Integers,
    lines: SamplerLines,
    labels: pd.Index | None,
    axis: Axis,
    posterior: Posterior,
    seed: int,
    n_threads: int,
) -> None:
    """Set, in place, those lines of the margin from these entries, which each must have.

    Their own products are in double precision, so that no line's bits depend on its neighbours.
    """
    other = posterior.cols if axis == "row" else posterior.rows
    layout, prior, counts = Layout(posterior.rank, axis), margin.prior, np.diff(lines.offsets)
    into, back = layout.basis(prior.root, design_gram(other.factors, other.counts / other.noise))
    table = margin.features.table(LocalShards(lines, [slice(None)]), counts, labels, n_threads)
    factors = prior_means = singles(table @ (prior.coefficients @ into))
    precision: Singles = np.full(len(codes), prior.shape / prior.rate, np.float32)
    total, noise = np.zeros(factors.shape), np.zeros(len(codes))
    n_draws = len(posterior.cut_draws)
    keys = np.random.default_rng([seed, 4]).integers(2**63, size=_WARMUP + MOST_DRAWS)
    for step, key in enumerate(keys.tolist(), -_WARMUP):
        draw = step % n_draws
        factors, precision = gibbs.draw_lines(
            lines,
            factors,
            prior_means,
            precision,
            tall.times(singles(other.draws[:, draw]), singles(back.T), n_threads),
            singles(other.precision_draws[:, draw]),
            posterior.links.bounds(posterior.cut_draws[draw]),
            move(layout, prior, *((1.0, 0.0) if step < -_WARMUP / 2 else RELAXED)),
            key,
            n_threads,
        )
        if step >= 0:
            total += factors
            noise += 1 / precision
        if step >= MOST_DRAWS - n_draws:
            margin.draws[codes, draw] = factors @ back
            margin.precision_draws[codes, draw] = precision
    margin.factors[codes] = total @ back / MOST_DRAWS
    margin.noise[codes] = noise / MOST_DRAWS
    margin.counts[codes] = counts


def estimate_new_rows(
    posterior: Posterior, known: Observations, rows: Codes, cols: Codes, seed: int, n_threads: int
) -> Floats:
    """The mean of each cell, from its own row's entries in ``known`` alone."""
    estimates = np.empty(len(rows))
    is_empty = known.row_counts[rows] == 0
    unknown = np.full(is_empty.sum(), -1, np.int32)
    estimates[is_empty] = posterior.expect(unknown, cols[is_empty], n_threads)
    asked = np.flatnonzero(~is_empty)
    asked = asked[np.argsort(rows[asked], kind="stable")]
    codes, firsts, positions = np.unique(rows[asked], return_index=True, return_inverse=True)
    offsets, order = known.by_row()
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        batch = codes[start : start + _ROWS_AT_ONCE]
        nearby = known.take(order[offsets[batch[0]] : offsets[batch[-1] + 1]])
        lines, places = _entries_of(nearby, "row", batch, posterior), np.arange(len(batch))
        margin = posterior.rows.take(np.full(len(batch) + 1, -1))
        _redraw(margin, places, lines, None, "row", posterior, seed, n_threads)
        part = slice(firsts[start], np.append(firsts, len(asked))[start + len(batch)])
        estimates[asked[part]] = replace(posterior, rows=margin).expect(
            (positions[part] - start).astype(np.int32), cols[asked[part]], n_threads
        )
    return estimates


def _grown(
    margin: Margin, labels: Labels, n_others: int, layout: Layout, rng: np.random.Generator
) -> Margin:
    """A copy with a line for every label; the new ones come from the prior."""
    n_old = len(margin.factors) - 1
    grown = margin.take(np.minimum(np.arange(len(labels) + 1), n_old))
    basis = margin.features.basis
    features = replace(margin.features, basis=np.pad(basis, ((0, n_others - len(basis)), (0, 0))))
    new = np.arange(n_old, len(labels), dtype=np.int32)
    grown.fill_from_prior(new, features.table(None, 0 * new, labels.index[new], 1), layout, rng)
    return replace(grown, features=features)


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
    posterior = Posterior(
        rank,
        rows := _grown(posterior.rows, merged.row_axis, n_cols, Layout(rank, "row"), rng),
        cols := _grown(posterior.cols, merged.col_axis, n_rows, Layout(rank, "column"), rng),
        posterior.links.with_columns_of(merged.scales),
        posterior.cut_draws,
    )
    changes = np.maximum(merged.col_counts - cols.counts[:-1], added.col_counts)
    is_stale_col = changes > _GROWTH_TO_REDRAW * cols.counts[:-1]
    if merged.n_remote:  # a fitted column's entries are elsewhere, so it cannot be drawn again
        is_stale_col &= cols.counts[:-1] == 0
    is_new_row = (added.row_counts > 0) & (rows.counts[:-1] == 0)
    # A new row is drawn again if it leans on columns of which nothing was known the first time.
    on_new_cols = np.bincount(added.row_codes, cols.counts[added.col_codes] == 0, n_rows)
    is_late_row = (added.row_counts > 0) & (~is_new_row | (10 * on_new_cols > added.row_counts))
    stages: list[tuple[Axis, Margin, Labels, Integers]] = [
        ("row", rows, merged.row_axis, np.flatnonzero(is_new_row)),
        ("column", cols, merged.col_axis, np.flatnonzero(is_stale_col)),
        ("row", rows, merged.row_axis, np.flatnonzero(is_late_row)),
    ]
    for axis, margin, labels, codes in stages:
        if len(codes):
            lines = _entries_of(merged, axis, codes, posterior)
            _redraw(margin, codes, lines, labels.index[codes], axis, posterior, seed, n_threads)
    return posterior
