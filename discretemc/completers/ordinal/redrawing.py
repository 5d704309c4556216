"""Sample some lines alone, against the other side's kept draws."""

from dataclasses import replace

import numpy as np
import pandas as pd

from discretemc._kernels import gibbs, tall
from discretemc._utils.arrays import Bools, Codes, Integers, Offsets, Reals, Singles
from discretemc.completers.ordinal.chain import RELAXED, design_gram, move, singles
from discretemc.completers.ordinal.layout import Layout
from discretemc.completers.ordinal.lines import SamplerLines, group_entries
from discretemc.completers.ordinal.posterior import MOST_DRAWS, Margin, Posterior
from discretemc.core.shards import Axis, LocalShards, Shard
from discretemc.data.observations import Observations

_WARMUP = 6


def _with_own_streams(
    offsets: Offsets, others: Codes, segments: Codes, fractions: Singles
) -> SamplerLines:
    """Lines whose random numbers are made from their entries, and not from their positions."""
    content = others[:-8].astype(np.uint64) << np.uint64(32) | segments[:-8].view("u4")
    if len(fractions):
        content = pd.util.hash_array(content) ^ np.nan_to_num(fractions).view("u4")
    running = np.cumsum(np.append(np.uint64(0), pd.util.hash_array(content)))
    return SamplerLines.of(offsets, others, segments, fractions, np.diff(running[offsets]))


def entries_of(
    observations: Observations, axis: Axis, codes: Integers, posterior: Posterior
) -> SamplerLines:
    """The entries of those lines, whose codes rise."""
    own = observations.row_codes if axis == "row" else observations.col_codes
    is_wanted = np.zeros(observations.shape[axis == "column"], bool)
    is_wanted[codes] = True
    shard = Shard(observations.take(is_wanted[own]), slice(0, len(is_wanted)))
    lines = group_entries(shard, axis, posterior.links)
    offsets = lines.offsets[np.append(codes, [len(is_wanted)])]
    return _with_own_streams(offsets, lines.others, lines.segments, lines.fractions)


def select_lines(
    lines: SamplerLines, chosen: Integers, is_kept: Bools | None = None
) -> SamplerLines:
    """Copies of the chosen lines. ``is_kept`` picks among the entries of those copies."""
    offsets, entries = lines.select(chosen)
    if is_kept is not None:
        offsets, entries = np.append(0, np.cumsum(is_kept))[offsets], entries[is_kept]
    others, segments = (np.pad(codes[entries], (0, 8)) for codes in (lines.others, lines.segments))
    fractions = lines.fractions[entries] if len(lines.fractions) else lines.fractions
    return _with_own_streams(offsets, others, segments, fractions)


def redraw(
    margin: Margin,
    codes: Integers,
    lines: SamplerLines,
    attributes: Singles | None,
    axis: Axis,
    posterior: Posterior,
    seed: int,
    n_threads: int,
) -> None:
    """Set, in place, those lines of the margin from these entries, which each must have."""
    newcomers, layout = margin.features.newcomers, Layout(posterior.rank, axis)
    is_thin = np.zeros(len(codes), bool)
    if newcomers is not None and margin.is_newcomer is not None:
        is_thin = margin.is_newcomer[codes] & (lines.counts < newcomers.usual_count)
    for is_chosen in is_thin, ~is_thin:
        chosen = np.flatnonzero(is_chosen)
        if not len(chosen):
            continue
        part = lines
        if len(chosen) < len(lines):
            part = replace(select_lines(lines, chosen), streams=lines.streams[chosen])
        root = margin.newcomer_root(layout) if is_chosen is is_thin else margin.prior.root
        own = None if attributes is None else attributes[chosen]
        _run_chains(margin, codes[chosen], part, own, root, layout, posterior, seed, n_threads)


def _run_chains(
    margin: Margin,
    codes: Integers,
    lines: SamplerLines,
    attributes: Singles | None,
    root: Reals,
    layout: Layout,
    posterior: Posterior,
    seed: int,
    n_threads: int,
) -> None:
    """``redraw`` for lines whose prior covariance has this root.

    Their own products are in double precision, so that no line's bits depend on its neighbours.
    """
    other = posterior.cols if layout.axis == "row" else posterior.rows
    prior, counts = margin.prior, lines.counts
    into, back = layout.basis(root, design_gram(other.factors, other.counts / other.noise))
    is_newcomer = margin.is_newcomer is not None and margin.is_newcomer[codes]
    shards = LocalShards(lines, [slice(None)])
    table = margin.features.table(shards, counts, attributes, n_threads, is_newcomer)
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
    if margin.selection is not None:
        sums = gibbs.sum_partners(lines, other.factors, n_threads)
        margin.selection[codes] = other.selection_of(margin.factors[codes], sums, counts)


def draw_new_rows(
    posterior: Posterior,
    lines: SamplerLines,
    attributes: Singles | None,
    seed: int,
    n_threads: int,
    rng: np.random.Generator | None = None,
) -> Margin:
    """A margin for rows with these entries, some perhaps with none.

    With ``rng`` the rows' draws are independent, as joint samples need. Without, like rows get like
    draws, so that no row's estimate depends on which others are given.
    """
    margin = posterior.rows.take(np.full(len(lines) + 1, -1))
    filled, empty = np.flatnonzero(lines.counts), np.flatnonzero(lines.counts == 0)
    if len(filled):
        lines = select_lines(lines, filled)
        if rng is not None:
            lines = replace(lines, streams=rng.integers(2**63, size=len(filled), dtype=np.uint64))
        own = None if attributes is None else attributes[filled]
        redraw(margin, filled, lines, own, "row", posterior, seed, n_threads)
    own = None if attributes is None else attributes[empty]
    if rng is not None:
        margin.fill_from_prior(empty, own, Layout(posterior.rank, "row"), rng)
    elif own is not None:
        means = margin.prior_means(len(empty), own)
        margin.draws[empty] += (means - margin.factors[-1])[:, None]
        margin.factors[empty] = means
    return margin
