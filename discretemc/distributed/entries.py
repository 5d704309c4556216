"""Read a Dask DataFrame into shards of whole rows or columns. Only labels and counts come back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice, pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
from distributed import Client

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Floats, Offsets
from discretemc.core.shards import Axis, Shard, balanced_cuts
from discretemc.data.inference import distinct_values, levels_among
from discretemc.data.labels import Labels
from discretemc.data.observations import Observations
from discretemc.data.repeats import Duplicates
from discretemc.data.scales import Scale, Scales
from discretemc.data.tables import name_cell
from discretemc.data.units import Units
from discretemc.data.values import Levels, declare, read_entries
from discretemc.distributed.shards import Call, ClusterShards, Held, submit

Triplets = tuple[Codes, Codes, Floats]
Pair = tuple[Any, Any]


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


def _merge(summaries: list[_Summary], side: int) -> tuple[Labels, list[Codes], Offsets]:
    """The labels of all partitions, each one's codes among them, and their entries."""
    axes = [summary.axes[side] for summary in summaries]
    ids = axes[0].index.append([labels.index for labels in axes[1:]])
    merged, codes = Labels.factorize(ids, axes[0].axis)
    counts = np.bincount(codes, np.concatenate([summary.counts[side] for summary in summaries]))
    return merged, np.split(codes, np.cumsum([len(a) for a in axes])[:-1]), counts.astype(np.int64)


def _portion(piece: Held, codes: Pair, side: int, span: slice) -> Triplets:
    rows, cols, values = piece.value
    # A partition's codes are in the same order as the whole's, so the span is a range of them.
    first, stop = np.searchsorted(codes[side], [span.start, span.stop]).astype(np.int32)
    own = (rows, cols)[side]
    chosen = np.flatnonzero((first <= own) & (own < stop))
    return codes[0].take(rows.take(chosen)), codes[1].take(cols.take(chosen)), values.take(chosen)


def _gather(
    portions: list[Triplets], axes: Pair, scales: Scales, duplicates: Duplicates | None, span: slice
) -> Held:
    rows, cols, values = map(np.concatenate, zip(*portions, strict=True))
    seen = Observations.from_codes(axes, rows, cols, values, scales, duplicates=duplicates)
    return Held(Shard(seen, span), 16 * len(seen))


def _run(first: Any, call: Call) -> Any:
    return call(first)


def _census(shard: Shard) -> tuple[Offsets, Offsets, Floats | None]:
    seen = shard.observations
    return seen.row_counts[shard.span], seen.col_counts, distinct_values(seen.values)


def _on_scales(shard: Shard, scales: Scales) -> Shard:
    seen = shard.observations
    axes = seen.row_axis, seen.col_axis
    moved = Observations.from_codes(axes, seen.row_codes, seen.col_codes, seen.values, scales)
    return replace(shard, observations=moved)


def _moments(shard: Shard, center: Floats, unit: Floats) -> Floats:
    return indexing.moments(shard.observations.values, shard.observations.col_codes, center, unit)


def _common_scale(summaries: list[_Summary]) -> Scale | None:
    def key(scale: Scale | None) -> Any:
        return scale and (scale.levels.tobytes(), scale.names)

    if len({key(summary.scale) for summary in summaries}) > 1:
        raise ValueError("the partitions disagree on the values' categories; give levels=[...]")
    return summaries[0].scale


class ClusterEntries:
    """The ``Entries`` of a DataFrame whose three columns are the row, the column and the value.

    Each shard has its entries in the order of the DataFrame, as a fit on one machine would.
    """

    def __init__(
        self, client: Client, workers: list[str], frame: Any, levels: Levels, duplicates: Duplicates
    ) -> None:
        self._client, self._workers = client, workers
        read = Call(_read, declare(levels))
        pieces = client.compute([dask.delayed(_run)(part, read) for part in frame.to_delayed()])
        summaries = client.gather([submit(client, None, _summary, piece) for piece in pieces])
        kept = [k for k, summary in enumerate(summaries) if len(summary.axes[0])]
        if not kept:
            raise ValueError("there is too little data to fit: no cell is observed")
        self._pieces, summaries = [pieces[k] for k in kept], [summaries[k] for k in kept]
        row_axis, row_codes, given = _merge(summaries, 0)
        col_axis, col_codes, _ = _merge(summaries, 1)
        self._axes, self._codes = (row_axis, col_axis), list(zip(row_codes, col_codes, strict=True))

        declared = _common_scale(summaries)
        self._scales = Scales.shared(declared or Scale(), len(col_axis))
        self._duplicates: Duplicates | None = duplicates
        cuts = balanced_cuts(given, len(workers))
        shards = self._shuffle(0, cuts)
        row_counts, col_counts, distinct = zip(*shards.map(_census), strict=True)
        self.row_counts, self.col_counts = np.concatenate(row_counts), np.sum(col_counts, axis=0)
        n_entries = int(self.row_counts.sum())
        if n_entries == given.sum():
            self._duplicates = None  # there are none, so later splits need not look
        if declared is None and all(part is not None for part in distinct):
            inferred = levels_among(np.unique(np.concatenate(distinct)), n_entries)
            self._scales = Scales.shared(Scale(inferred), len(col_axis))
            shards = shards.prepare(_on_scales, self._scales)
        self._by_row, self._row_cuts = shards, cuts
        none = np.empty(0, np.int32)
        self.outline = Observations.from_codes(
            self._axes, none, none, np.empty(0), self._scales, n_remote=n_entries
        )

    def _shuffle(self, side: int, cuts: Sequence[int] | Offsets) -> ClusterShards:
        client = self._client
        spans = [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]
        workers = list(islice(cycle(self._workers), len(spans)))
        futures = []
        for worker, span in zip(workers, spans, strict=True):
            portions = [
                submit(client, None, _run, piece, Call(_portion, codes, side, span))
                for piece, codes in zip(self._pieces, self._codes, strict=True)
            ]
            gather = Call(_gather, self._axes, self._scales, self._duplicates, span)
            futures.append(submit(client, worker, _run, portions, gather))
        return ClusterShards(client, workers, futures, spans)

    @cached_property
    def units(self) -> Units:
        def moments(center: Floats, unit: Floats) -> Floats:
            parts = np.array(self._by_row.map(_moments, center, unit))
            return np.column_stack([parts[:, :, :2].sum(axis=0), parts[:, :, 2].max(axis=0)])

        return Units.from_moments(self._scales, self.col_counts, moments)

    def split(self, axis: Axis, cuts: Offsets | None = None) -> ClusterShards:
        side, n_workers = int(axis == "column"), len(self._workers)
        if cuts is not None:
            n_shards = min(1 << (n_workers - 1).bit_length(), len(cuts) - 1)
            cuts = cuts[:: (len(cuts) - 1) // n_shards]
        elif side:
            cuts = balanced_cuts(self.col_counts, n_workers)
        if cuts is None or (not side and np.array_equal(cuts, self._row_cuts)):
            return replace(self._by_row)
        return self._shuffle(side, cuts)
