"""What a line's prior mean is regressed on: its count, which cells it has, and side information."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from discretemc._kernels import tall
from discretemc._utils.arrays import Floats, Integers, Offsets, Singles
from discretemc._utils.records import record
from discretemc.completers.ordinal.lines import SamplerLines, sum_partners
from discretemc.completers.ordinal.pattern import count_weights
from discretemc.core.shards import Shards
from discretemc.data.labels import Labels, plain
from discretemc.data.observations import Observations

_MOST_CATEGORIES = 100
_FURTHEST_SCORE = 5


def _encode_numbers(column: pd.Series, axis: str) -> Floats:
    values = column.to_numpy(np.float64, na_value=np.nan)
    for position in np.flatnonzero(np.isinf(values))[:1]:
        label = plain(column.index[position])
        raise ValueError(f"the feature {column.name!r} of {axis} {label!r} is infinite")
    is_gap = np.isnan(values)
    if is_gap.all():
        return np.empty((len(values), 0))
    values = values / (np.nanmax(np.abs(values)) or 1)
    scores = np.nan_to_num(values - np.nanmean(values)) / max(float(np.nanstd(values)), 1e-12)
    scores = scores.clip(-_FURTHEST_SCORE, _FURTHEST_SCORE)
    return np.column_stack([scores, is_gap]) if is_gap.any() else scores[:, None]


def _encode_categories(column: pd.Series) -> Floats:
    """An indicator for each common category. One that occurs once says nothing of other lines."""
    try:
        codes = pd.factorize(column)[0]
    except TypeError as error:
        raise TypeError(f"the feature {column.name!r} is not numbers or categories") from error
    counts = np.bincount(codes[codes >= 0])
    common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return (codes[:, None] == common[counts[common] > 1]).astype(np.float64)


@record("ordinal.attributes")
@dataclass(frozen=True, eq=False)
class Attributes:
    """Side information as numbers, one row a label. ``groups`` tells each column's source."""

    labels: Labels
    values: Singles
    groups: Integers

    @classmethod
    def read(cls, table: Any, axis: str) -> "Attributes | None":
        if table is None:
            return None
        if not isinstance(table, pd.DataFrame | pd.Series):
            raise TypeError(
                f"{axis} features must be a DataFrame indexed by {axis} label, "
                f"not a {type(table).__name__}"
            )
        frame = pd.DataFrame(table).infer_objects()
        labels, codes = Labels.factorize(frame.index, axis)
        if len(labels) < len(frame):
            repeated = plain(frame.index[frame.index.duplicated()][0])
            raise ValueError(f"the {axis} features list {repeated!r} more than once")
        blocks = [np.empty((len(frame), 0))]
        for _, column in frame.iloc[np.argsort(codes)].items():
            if column.dtype.kind in "mM":
                column = (column - column.min()).dt.total_seconds()
            is_numeric = column.dtype.kind in "biuf"
            blocks.append(
                _encode_numbers(column, axis) if is_numeric else _encode_categories(column)
            )
        values = np.hstack(blocks)
        values -= values.sum(axis=0) / max(len(values), 1)
        groups = np.repeat(np.arange(len(blocks) - 1), [block.shape[1] for block in blocks[1:]])
        return cls(labels, values.astype(np.float32), groups)

    def of(self, labels: pd.Index) -> Singles:
        """The values for those labels; the average for a label that has none."""
        return np.pad(self.values, ((0, 1), (0, 0)))[self.labels.encode(labels)]


def with_labels_of(observations: Observations, attributes: list[Attributes | None]) -> Observations:
    """The same entries, with the labels that only the side information knows added."""
    axes = observations.row_axis, observations.col_axis
    if not any(attributes) or not len(observations):
        return observations
    labels = []
    for axis, known in zip(axes, attributes, strict=True):
        if known is not None and (axis.encode(known.labels.index) < 0).all():
            raise ValueError(
                f"the index of the {axis.axis} features has none of the {axis.axis} labels, "
                f"such as {plain(axis.index[0])!r}"
            )
        labels.append(axis.index[:1] if known is None else known.labels.index)
    positions = np.arange(max(map(len, labels)))
    rows, cols = (index[positions % len(index)] for index in labels)
    return observations.extend(Observations(rows, cols, np.full(len(positions), np.nan)))


@record("ordinal.features")
@dataclass(frozen=True, eq=False)
class Features:
    """How to describe a line. The columns are a constant, the count, patterns and attributes."""

    basis: Singles
    attributes: Attributes | None
    center: Singles
    spread: Singles
    uses_count: bool = True

    @classmethod
    def fit(
        cls,
        basis: Singles,
        uses_count: bool,
        attributes: Attributes | None,
        shards: Shards[SamplerLines],
        counts: Offsets,
        labels: pd.Index,
        n_threads: int,
    ) -> tuple["Features", Singles]:
        """The recipe, and the table that it gives for these lines."""
        raw = cls(basis, attributes, np.zeros(1, np.float32), np.ones(1, np.float32), uses_count)
        table = raw.table(shards, counts, labels, n_threads)
        n_seen = np.count_nonzero(counts)
        table[counts == 0] = 0
        moments = tall.cross(table, table, n_threads) / n_seen
        center, variances = moments[0], np.maximum(np.diag(moments) - moments[0] ** 2, 0)
        patterns = slice(2, 2 + basis.shape[1])
        spread = np.ones(len(center))
        spread[1] = max(np.sqrt(variances[1]), 0.1)
        spread[patterns] = max(np.sqrt(variances[patterns].sum() / max(basis.shape[1], 1)), 1e-3)
        center[0] = 0
        features = replace(raw, center=center.astype(np.float32), spread=spread.astype(np.float32))
        table -= features.center
        table /= features.spread
        table[counts == 0] = 0
        return features, table

    @property
    def groups(self) -> Integers:
        """Which columns share a strength of shrinkage."""
        sources = np.empty(0) if self.attributes is None else 3 + self.attributes.groups
        groups = np.concatenate([[0, 1], np.full(self.basis.shape[1], 2), sources])
        return np.unique(groups, return_inverse=True)[1]

    def table(
        self,
        shards: Shards[SamplerLines] | None,
        counts: Integers,
        labels: pd.Index | None,
        n_threads: int,
    ) -> Singles:
        """One row for each line. With no shards the lines are empty; with no labels, unknown."""
        n_patterns = self.basis.shape[1]
        table = np.zeros((len(counts), len(self.groups)), np.float32)
        table[:, 0] = 1
        if self.uses_count:
            table[:, 1] = np.log(np.maximum(counts, 1))
        if shards is not None and n_patterns:
            sums = sum_partners(shards, self.basis, n_threads)
            np.multiply(sums, count_weights(counts, -0.5), out=table[:, 2 : 2 + n_patterns])
        if self.attributes is not None and labels is not None:
            table[:, 2 + n_patterns :] = self.attributes.of(labels)
        table -= self.center
        table /= self.spread
        return table.clip(-4 * _FURTHEST_SCORE, 4 * _FURTHEST_SCORE, out=table)
