"""Read a Dask DataFrame into shards of whole rows or columns. Only labels and counts come back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
from distributed import Client

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc._utils.warning import warn_at_caller
from discretemc.completers.moments import moments_of
from discretemc.core.shards import Axis, Shard, balanced_cuts
from discretemc.data.inference import infer_scales_in_parts
from discretemc.data.labels import Labels
from discretemc.data.network import both_ways, each_tie_once, node_axes
from discretemc.data.observations import Observations
from discretemc.data.repeats import Duplicates
from discretemc.data.scales import Scale, Scales
from discretemc.data.units import Units
from discretemc.data.values import Levels, declare, name_cell, read_entries
from discretemc.distributed.shards import Call, ClusterShards, Held, share, spread, submit

Triplets = tuple[Codes, Codes, Floats]
Pair = tuple[Any, Any]

_ENTRIES_A_SHARD = 2**22  # enough for a step to take far longer than its messages
_FEWEST_SHARDS, _MOST_SHARDS = 4, 256
_PATIENCE_SECONDS = 60


@dataclass(frozen=True, eq=False)
class _Summary:
    """What one partition holds. Its codes are its own."""

    axes: tuple[Labels, Labels]
    counts: tuple[Offsets, Offsets]
    scale: Scale | None


def _read(frame: pd.DataFrame, scale: Scale | None) -> Held:
    row_axis, rows = Labels.factorize(frame.iloc[:, 0], "row")
    col_axis, cols = Labels.factorize(frame.iloc[:, 1], "column")
    rows, cols, values, scale = read_entries(
        rows,
        cols,
        frame.iloc[:, 2],
        scale,
        lambda row, col: name_cell(row_axis.index[row], col_axis.index[col]),
    )
    counts = indexing.count(rows, len(row_axis)), indexing.count(cols, len(col_axis))
    return Held((rows, cols, values), 16 * len(rows), _Summary((row_axis, col_axis), counts, scale))


def _summary(piece: Held) -> _Summary:
    return piece.result


def _merge(summaries: list[_Summary], *sides: int) -> tuple[Labels, list[Codes], Offsets]:
    """The labels on those sides of all partitions, each one's codes, and their entries."""
    axes = [summary.axes[side] for side in sides for summary in summaries]
    own_counts = [summary.counts[side] for side in sides for summary in summaries]
    ids = axes[0].index.append([labels.index for labels in axes[1:]])
    merged, codes = Labels.factorize(ids, axes[0].axis)
    counts = np.bincount(codes, np.concatenate(own_counts))
    return merged, np.split(codes, np.cumsum([len(a) for a in axes])[:-1]), counts.astype(np.int64)


def _recode(piece: Held, row_codes: Codes, col_codes: Codes) -> Held:
    """From a partition's own codes to those of the whole."""
    rows, cols, values = piece.value
    return Held((row_codes.take(rows), col_codes.take(cols), values), piece.n_bytes)


def _within(entries: Triplets, sides: tuple[int, ...], span: slice) -> Triplets:
    """The entries whose code is in the span on any of those sides."""
    rows, cols, values = entries
    is_within = [(span.start <= entries[side]) & (entries[side] < span.stop) for side in sides]
    chosen = np.flatnonzero(np.any(is_within, axis=0))
    return rows.take(chosen), cols.take(chosen), values.take(chosen)


def _portion(piece: Held, sides: tuple[int, ...], span: slice) -> Triplets:
    return _within(piece.value, sides, span)


def _gather(
    portions: list[Triplets], span: slice, axes: Pair, scales: Scales, duplicates: Duplicates | None
) -> Held:
    rows, cols, values = map(np.concatenate, zip(*portions, strict=True))
    seen = Observations.from_codes(axes, rows, cols, values, scales, duplicates=duplicates)
    return Held(Shard(seen, span), 16 * len(seen))


def _gather_undirected(
    portions: list[Triplets],
    side: int,
    span: slice,
    axes: Pair,
    scales: Scales,
    duplicates: Duplicates,
) -> Held:
    """As ``_gather``, from the ties that have either end in the span."""
    listed = _gather(portions, span, axes, scales, duplicates).value.observations
    ties = each_tie_once(
        listed.row_codes, listed.col_codes, listed.values, axes[0].index, duplicates
    )
    return _gather([_within(both_ways(*ties), (side,), span)], span, axes, scales, None)


def _run(first: Any, call: Call, shared: bytes | None = None) -> Any:
    return call(first, shared)


def _census(shard: Shard) -> tuple[Offsets, Offsets]:
    return shard.observations.row_counts[shard.span], shard.observations.col_counts


def _on_entries(shard: Shard, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(shard.observations.values, shard.observations.col_codes, *arguments)


def _on_ties(shard: Shard, is_mirrored: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    """As ``_on_entries``, with each tie once and all in one column, since they share a scale."""
    seen = shard.observations
    values = seen.values[seen.row_codes <= seen.col_codes] if is_mirrored else seen.values
    return function(values, np.zeros(len(values), np.int32), *arguments)


def _on_scales(shard: Shard, scales: Scales) -> Shard:
    seen = shard.observations
    axes = seen.row_axis, seen.col_axis
    moved = Observations.from_codes(axes, seen.row_codes, seen.col_codes, seen.values, scales)
    return replace(shard, observations=moved)


def _common_scale(summaries: list[_Summary]) -> Scale | None:
    def key(scale: Scale | None) -> Any:
        return scale and (scale.levels.tobytes(), scale.names)

    if len({key(summary.scale) for summary in summaries}) > 1:
        raise ValueError("the partitions disagree on the values' categories; give levels=[...]")
    return summaries[0].scale


def shards_for(n_entries: int) -> int:
    """A power of two that depends on the data alone, since workers come and go."""
    wanted = -(-n_entries // _ENTRIES_A_SHARD)
    return min(max(_power_of_two_from(wanted), _FEWEST_SHARDS), _MOST_SHARDS)


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _wait_for_a_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError:
        warn_at_caller("the cluster still has no workers; the fit waits for one")


class ClusterEntries:
    """The ``Entries`` of a DataFrame whose three columns are the row, the column and the value.

    Each shard has its entries in the order of the DataFrame, as a fit on one machine would.
    """

    def __init__(
        self,
        client: Client,
        frame: Any,
        levels: Levels,
        duplicates: Duplicates,
        n_shards: int | None,
        directed: bool | None = None,
    ) -> None:
        self._client, self._directed = client, directed
        summaries, given = self._read_partitions(frame, levels)
        self._n_shards = n_shards or shards_for(int(given.sum()))
        declared = _common_scale(summaries)
        self._scales = Scales.shared(declared or Scale(), len(self._axes[1]))
        self._duplicates: Duplicates | None = duplicates
        self._row_cuts = balanced_cuts(given, self._n_shards)
        shards = self._shuffle(0, self._row_cuts)
        row_counts, col_counts = zip(*shards.map(_census), strict=True)
        self.row_counts, self.col_counts = np.concatenate(row_counts), np.sum(col_counts, axis=0)
        n_entries = int(self.row_counts.sum())
        if directed is None and n_entries == given.sum():
            self._duplicates = None  # there are none, so later splits need not look
        if directed is None:
            self._scales = infer_scales_in_parts(
                partial(shards.map, _on_entries), self.col_counts, len(self.row_counts), declared
            )
        else:
            on_ties = partial(shards.map, _on_ties, not directed)
            (scale,) = infer_scales_in_parts(on_ties, np.array([n_entries]), n_entries, declared)
            self._scales = Scales.shared(scale, len(self.col_counts))
        self._by_row = shards.prepare(_on_scales, self._scales)
        none = np.empty(0, np.int32)
        self.outline = Observations.from_codes(
            self._axes, none, none, np.empty(0), self._scales, n_remote=n_entries, directed=directed
        )

    def _read_partitions(self, frame: Any, levels: Levels) -> tuple[list[_Summary], Offsets]:
        """Set the axes and the pieces. Give the pieces' summaries, and the entries in each row."""
        client, read = self._client, Call(_read, declare(levels))
        # The work comes before the wait: an adaptive cluster starts workers only when it has some.
        pieces = client.compute([dask.delayed(_run)(part, read) for part in frame.to_delayed()])
        _wait_for_a_worker(client)
        summaries = client.gather([submit(client, None, _summary, piece) for piece in pieces])
        kept = [k for k, summary in enumerate(summaries) if len(summary.axes[0])]
        if not kept:
            raise ValueError("there is too little data to fit: no cell is observed")
        pieces, summaries = [pieces[k] for k in kept], [summaries[k] for k in kept]
        if self._directed is None:
            row_axis, row_codes, given = _merge(summaries, 0)
            col_axis, col_codes, _ = _merge(summaries, 1)
            self._axes = row_axis, col_axis
        else:
            nodes, ends, given = _merge(summaries, 0, 1)
            self._axes = node_axes(nodes.index)
            row_codes, col_codes = ends[: len(pieces)], ends[len(pieces) :]
        self._pieces = [
            submit(client, None, _run, piece, Call(_recode, *codes))
            for piece, *codes in zip(pieces, row_codes, col_codes, strict=True)
        ]
        return summaries, given

    def attach_features(self, row_features: Any, col_features: Any) -> None:
        """Put side information on the outline. The labels that only it knows join the axes."""
        described = self.outline.with_features(row_features=row_features, col_features=col_features)
        self.outline = outline = described.with_feature_labels()
        if outline.shape == described.shape:
            return
        self._axes, self._scales = (outline.row_axis, outline.col_axis), outline.scales
        self.row_counts = np.pad(self.row_counts, (0, outline.shape[0] - described.shape[0]))
        self.col_counts = np.pad(self.col_counts, (0, outline.shape[1] - described.shape[1]))
        self._row_cuts = balanced_cuts(self.row_counts, self._n_shards)
        self._by_row = self._shuffle(0, self._row_cuts)

    def _shuffle(self, side: int, cuts: Offsets) -> ClusterShards:
        client = self._client
        spans = [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]
        places = spread([None] * len(spans), list(client.nthreads()))
        shared = share(client, (self._axes, self._scales, self._duplicates))
        futures = []
        for worker, span in zip(places, spans, strict=True):
            portion, gather = Call(_portion, (side,), span), Call(_gather, span)
            if self._directed is False:
                portion, gather = Call(_portion, (0, 1), span), Call(_gather_undirected, side, span)
            portions = [submit(client, None, _run, piece, portion) for piece in self._pieces]
            futures.append(submit(client, worker, _run, portions, gather, shared))
        return ClusterShards(client, places, futures, spans)

    @cached_property
    def units(self) -> Units:
        return Units.from_moments(self._scales, self.col_counts, moments_of(self._by_row))

    def split(self, axis: Axis, cuts: Offsets | None = None) -> ClusterShards:
        side = int(axis == "column")
        if cuts is not None:
            n_strips = len(cuts) - 1
            cuts = cuts[:: n_strips // min(_power_of_two_from(self._n_shards), n_strips)]
        elif side:
            cuts = balanced_cuts(self.col_counts, self._n_shards)
        if cuts is None or (not side and np.array_equal(cuts, self._row_cuts)):
            return replace(self._by_row)
        return self._shuffle(side, cuts)
