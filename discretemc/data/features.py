"""Side information: what is known about the rows or the columns, beyond their entries."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Floats, Integers, Singles
from discretemc._utils.records import record
from discretemc.data.labels import UNKNOWN, Labels, plain

_MOST_CATEGORIES = 100
_LARGEST_Z_SCORE = 5


def _read_column(column: pd.Series, axis: str) -> NDArray[Any]:
    """Numbers and dates as floats with NaN gaps, and anything else as objects with None gaps."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind not in "biuf":
        return np.where(column.isna(), np.array(None), column.to_numpy(object))
    numbers = column.to_numpy(np.float64, na_value=np.nan, copy=True)
    if np.isinf(numbers).any():
        label = plain(column.index[np.isinf(numbers).argmax()])
        raise ValueError(f"the feature {column.name!r} of {axis} {label!r} is infinite")
    return numbers


@record("features.numbers")
@dataclass(frozen=True, eq=False)
class _Standardiser:
    """A z-score, and an indicator of gaps if the feature had any. Dividing by ``unit`` first
    keeps the squares of huge numbers finite."""

    unit: float
    mean: float
    deviation: float
    marks_gaps: bool

    @classmethod
    def fit(cls, numbers: Floats) -> _Standardiser:
        present = numbers[~np.isnan(numbers)]
        unit = float(np.abs(present).max()) or 1.0
        mean, deviation = float(np.mean(present / unit)), float(np.std(present / unit))
        return cls(unit, mean, max(deviation, 1e-12), len(present) < len(numbers))

    def encode(self, column: NDArray[Any], name: Any) -> Floats:
        try:
            numbers = column.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"the feature {name!r} held numbers before: {error}") from None
        scores = np.nan_to_num(numbers / self.unit - self.mean) / self.deviation
        scores = scores.clip(-_LARGEST_Z_SCORE, _LARGEST_Z_SCORE)
        return np.column_stack([scores, np.isnan(numbers)] if self.marks_gaps else [scores])


@record("features.categories")
@dataclass(frozen=True, eq=False)
class _OneHot:
    """An indicator for each common category. One that occurs once says nothing of other labels."""

    categories: NDArray[Any]

    @classmethod
    def fit(cls, column: NDArray[Any], name: Any) -> _OneHot:
        try:
            codes, categories = pd.factorize(column)
        except TypeError as error:
            raise TypeError(f"the feature {name!r} is not numbers or categories") from error
        counts = np.bincount(codes[codes >= 0])
        common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        return cls(categories[common[counts[common] > 1]])

    def encode(self, column: NDArray[Any], name: Any) -> Floats:
        known = pd.Index(self.categories, dtype=object, tupleize_cols=False)
        codes = known.get_indexer(pd.Index(column, dtype=object, tupleize_cols=False))
        return (codes[:, None] == np.arange(len(known))).astype(np.float64)


def _fit_encoder(column: NDArray[Any], name: Any) -> _Standardiser | _OneHot:
    if column.dtype == np.float64 and not np.isnan(column).all():
        return _Standardiser.fit(column)
    return _OneHot.fit(column, name)


@record("side_features")
@dataclass(frozen=True, eq=False)
class SideFeatures:
    """The features of the rows, or of the columns, as centred numbers.

    Numbers and dates become z-scores, and categories become indicators.

    Attributes
    ----------
    labels : Labels
        The labels that have features. They need not be those that have entries.
    values : float32 array
        One line for each label. ``of`` looks lines up by label.
    groups : integer array
        For each column of ``values``, the position of the feature that it comes from.
    names, columns : list
        The features as they were given, kept so that another model's encoders can be applied.
    encoders, center
        How ``values`` were made, which holds for labels that arrive later too.
    """

    labels: Labels
    values: Singles
    groups: Integers
    names: list[Any] | None = None  # None in files of format 1, which kept only the numbers
    columns: list[NDArray[Any]] | None = None
    encoders: list[_Standardiser | _OneHot] | None = None
    center: Floats | None = None

    @classmethod
    def read(cls, table: Any, axis: str) -> SideFeatures | None:
        """From a DataFrame or Series indexed by label. None and ``SideFeatures`` pass through."""
        if table is None or isinstance(table, SideFeatures):
            return table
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
        names = frame.columns.tolist()
        columns = [_read_column(c, axis) for _, c in frame.iloc[np.argsort(codes)].items()]
        encoders = list(map(_fit_encoder, columns, names, strict=True))
        values, groups = _encode(encoders, columns, names, len(labels))
        center = values.sum(axis=0) / max(len(values), 1)
        centred = (values - center).astype(np.float32)
        return cls(labels, centred, groups, names, columns, encoders, center)

    def of(self, labels: Any) -> Singles:
        """One line for each of those labels; zeros, the average, for one that has no features."""
        codes = self.labels.encode(labels)
        lines = np.zeros((len(codes), self.values.shape[1]), np.float32)
        lines[codes != UNKNOWN] = self.values[codes[codes != UNKNOWN]]
        return lines

    def encoded_like(self, training: SideFeatures) -> SideFeatures:
        """These features in the numbers of ``training``: its means, spreads and categories."""
        if self is training:
            return self
        axis = self.labels.axis
        names, encoders, center = training.names, training.encoders, training.center
        if names is None or encoders is None or center is None:
            raise ValueError(
                f"this model was saved without the encoding of its {axis} features, "
                "so it can take no more of them; fit it again"
            )
        own_names, columns = self.names or [], self.columns or []
        absent = [name for name in names if name not in own_names]
        if absent:
            raise ValueError(f"the {axis} features lack {absent}, which they had before")
        if own_names != names:
            columns = [columns[own_names.index(name)] for name in names]
        values = _encode(encoders, columns, names, len(self.labels))[0] - center
        return replace(
            training, labels=self.labels, values=values.astype(np.float32), columns=columns
        )

    def extend(self, more: SideFeatures) -> SideFeatures:
        """With the labels of ``more`` too. A label that is in both takes its newer features."""
        if more is self:
            return self
        more = more.encoded_like(self)
        labels, codes = self.labels.extend(more.labels)
        sources = np.arange(len(labels))
        sources[codes] = len(self.labels) + np.arange(len(codes))
        pairs = zip(self.columns or [], more.columns or [], strict=True)
        return replace(
            self,
            labels=labels,
            values=np.concatenate([self.values, more.values])[sources],
            columns=[np.concatenate(pair)[sources] for pair in pairs],
        )

    def by_position_in(self, axis: Labels) -> SideFeatures:
        """The features of the labels on that axis, with each label replaced by its code."""
        codes = axis.encode(self.labels.index)
        kept = codes != UNKNOWN
        return replace(
            self,
            labels=Labels(pd.Index(codes[kept]), axis.axis),
            values=self.values[kept],
            columns=self.columns and [column[kept] for column in self.columns],
        )


def _encode(
    encoders: list[_Standardiser | _OneHot],
    columns: list[NDArray[Any]],
    names: list[Any],
    n_labels: int,
) -> tuple[Floats, Integers]:
    """All the features side by side, and the feature that each column comes from."""
    blocks = [e.encode(c, name) for e, c, name in zip(encoders, columns, names, strict=True)]
    groups = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack([np.empty((n_labels, 0)), *blocks]), groups


def read_features(table: Any, axis: Labels) -> SideFeatures | None:
    """The features in a DataFrame, if its index has anything to do with the labels of that axis."""
    features = SideFeatures.read(table, axis.axis)
    if features and len(axis) and (axis.encode(features.labels.index) == UNKNOWN).all():
        raise ValueError(
            f"the index of the {axis.axis} features has none of the {axis.axis} labels, "
            f"such as {plain(axis.index[0])!r}"
        )
    return features


def join_features(first: SideFeatures | None, more: SideFeatures | None) -> SideFeatures | None:
    """The features of both, either of which may have none."""
    if first is None or more is None:
        return first or more
    return first.extend(more)


def add_features(known: SideFeatures | None, table: Any, axis: Labels) -> SideFeatures | None:
    """The known features and those in a DataFrame, whose labels may then all be new."""
    if known is None:
        return read_features(table, axis)
    return join_features(known, SideFeatures.read(table, axis.axis))
