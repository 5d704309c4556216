"""Each column's own mean and standard deviation, wherever its entries are."""

import numpy as np

from discretemc._kernels import indexing
from discretemc._utils.arrays import Floats
from discretemc.core.shards import Entries, Shard, Shards
from discretemc.data.units import LogScale, Moments, group_moments, to_logs


def _moments(shard: Shard, center: Floats, unit: Floats, logs: LogScale | None) -> Floats:
    cols = shard.observations.col_codes
    return indexing.moments(to_logs(shard.observations.values, cols, logs), cols, center, unit)


def moments_of(shards: Shards[Shard], logs: LogScale | None = None) -> Moments:
    """``indexing.moments`` over all the shards."""

    def moments(center: Floats, unit: Floats) -> Floats:
        parts = np.array(shards.map(_moments, center, unit, logs))
        return np.column_stack([parts[:, :, :2].sum(axis=0), parts[:, :, 2].max(axis=0)])

    return moments


def column_moments(entries: Entries, logs: LogScale | None) -> tuple[Floats, Floats]:
    """``mean, deviation``, of logarithms in the columns that ``logs`` covers."""
    counts, moments = entries.col_counts, moments_of(entries.split("row"), logs)
    return group_moments(np.arange(len(counts)), len(counts), counts, moments)[:2]
