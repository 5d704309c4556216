"""Small completers that show what the everyday functions ask of any plugin."""

from importlib import metadata

import numpy as np
import pandas as pd

import discretemc as dmc


class ColumnMeans:
    """The least that a plugin can be: fit and predict, with no base class."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, observations):
        self.means = pd.Series(observations.values).groupby(observations.cols).mean()
        return self

    def predict(self, rows, cols):
        return self.means.reindex(cols).fillna(self.means.mean()).to_numpy() + self.shift


class RefilledSVD:
    """A bare plugin that has learned something about rows."""

    def __init__(self, rank=3):
        self.rank = rank

    def fit(self, observations):
        cells = observations.to_array()
        mean = np.nanmean(cells, axis=0)
        low_rank = np.zeros(cells.shape)
        for _ in range(30):
            u, s, vt = np.linalg.svd(np.where(np.isnan(cells), low_rank, cells - mean), False)
            low_rank = u[:, : self.rank] * s[: self.rank] @ vt[: self.rank]
        self._table = pd.DataFrame(
            mean + low_rank, observations.row_labels, observations.col_labels
        )
        return self

    def predict(self, rows, cols):
        table = self._table
        return table.to_numpy()[table.index.get_indexer(rows), table.columns.get_indexer(cols)]


def built_in_methods():
    points = metadata.distribution("discretemc").entry_points
    return sorted(point.name for point in points if point.group.startswith("discretemc."))


def built_in_estimators():
    """The methods that estimate values, which a pure ranker does not."""
    return [name for name in built_in_methods() if not dmc.create(name).is_ranker]
