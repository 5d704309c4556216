"""The observed entries of a matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from discretemc._kernels import indexing
from discretemc._utils.arrays import Bools, Codes, Floats, Offsets, frozen
from discretemc._utils.memory import require_memory
from discretemc._utils.records import record
from discretemc.data.features import SideFeatures, add_features, read_features
from discretemc.data.inference import infer_scales
from discretemc.data.labels import Labels, paired_codes
from discretemc.data.reading import RawEntries, read_long, read_sparse, require_columns
from discretemc.data.repeats import Duplicates, resolve_repeats
from discretemc.data.scales import Scale, Scales
from discretemc.data.validation import hold_to_scales
from discretemc.data.values import Levels, TableLevels, declare, name_cell, read_entries

# These build on the class below.
lazy from discretemc.data.edges import read_edges
lazy from discretemc.data.joining import extended, moved_to_columns
lazy from discretemc.tables.schema import observe_table

MOST_ENTRIES = 2**31 - 1


@record("observations")
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Observations:
    """The known cells of a matrix, with the labels and scales that give them meaning.

    Immutable. NaN, ``None`` and ``pd.NA`` are gaps; a zero is an observation.

    Parameters
    ----------
    rows, cols : array-like
        The labels of each entry, of any one kind on each axis.
    values : array-like
        Numbers, booleans, an ordered categorical, or words that ``levels`` puts in order.
    levels : list or "continuous", optional
        The legal values. By default they are the values seen, unless those look like
        measurements.
    duplicates : "error", "first", "last", "mean" or "sum"
        What to do with a cell that is given more than once.
    row_features, col_features : DataFrame, optional
        Side information, indexed by label: numbers, dates or categories, with gaps or without.

    Attributes
    ----------
    row_codes, col_codes : int32 arrays
        Each entry's position in ``row_labels`` and ``col_labels``.
    values : float64 array
        Each entry's value. Levels in words are numbered from 0.
    scales : Scales
        The legal values of each column.
    row_features, col_features : SideFeatures or None
        The side information. ``row_features.of(row_labels)`` is a matrix of centred numbers.
    n_remote : int
        How many more entries stayed on a cluster, in a model that was fitted there.
    directed : bool or None
        None unless rows and columns are the nodes of one network; see ``from_edges``.

    Examples
    --------
    >>> Observations(["ann", "ann", "bo"], ["up", "it", "up"], [5, 3, 4], levels=range(1, 6))
    Observations(2 x 2, 3 entries, 5 levels)
    """

    row_axis: Labels
    col_axis: Labels
    row_codes: Codes
    col_codes: Codes
    values: Floats
    scales: Scales
    n_remote: int = 0
    row_features: SideFeatures | None = None
    col_features: SideFeatures | None = None
    directed: bool | None = None

    def __init__(
        self,
        rows: Any,
        cols: Any,
        values: Any,
        *,
        levels: Levels = None,
        duplicates: Duplicates = "error",
        row_features: Any = None,
        col_features: Any = None,
    ) -> None:
        self._read_entries(read_long(rows, cols, values), levels, duplicates)
        vars(self).update(
            row_features=read_features(row_features, self.row_axis),
            col_features=read_features(col_features, self.col_axis),
        )

    def _read_entries(self, raw: RawEntries, levels: Levels, duplicates: Duplicates) -> None:
        vars(self).update(row_axis=raw.row_axis, col_axis=raw.col_axis)
        rows, cols, values, scale = read_entries(
            raw.rows, raw.cols, raw.values, declare(levels), self.name_cell
        )
        rows, cols, values = resolve_repeats(
            rows, cols, values, self.shape, duplicates, self.name_cell
        )
        self._set_entries(rows, cols, values, infer_scales(values, cols, self.shape, scale))

    @classmethod
    def from_codes(
        cls,
        axes: tuple[Labels, Labels],
        rows: Codes,
        cols: Codes,
        values: Floats,
        scales: Scales,
        *,
        duplicates: Duplicates | None = None,
        n_remote: int = 0,
        directed: bool | None = None,
    ) -> Observations:
        """For the library's own use: take over valid codes and finite values, with no copy."""
        observations = cls._assemble(
            row_axis=axes[0], col_axis=axes[1], n_remote=n_remote, directed=directed
        )
        if duplicates:
            rows, cols, values = resolve_repeats(
                rows, cols, values, observations.shape, duplicates, observations.name_cell
            )
        observations._set_entries(rows, cols, values, scales)
        return observations

    def _set_entries(
        self, rows: Codes, cols: Codes, values: Floats, scales: Scales, n_checked: int = 0
    ) -> None:
        """Take ownership of the entries, holding them to any declared levels."""
        if len(values) > MOST_ENTRIES:
            raise ValueError(f"{len(values):,} entries are more than the {MOST_ENTRIES:,} allowed")
        new = slice(n_checked, None)
        hold_to_scales(rows[new], cols[new], values[new], scales, self.name_cell)
        vars(self).update(
            row_codes=frozen(rows), col_codes=frozen(cols), values=frozen(values), scales=scales
        )

    @classmethod
    def _assemble(cls, **fields: Any) -> Observations:
        observations = object.__new__(cls)
        vars(observations).update(fields)
        return observations

    def _with(self, **changes: Any) -> Observations:
        kept = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return self._assemble(**kept | changes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._with())  # without the cached properties

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        row: Any = "row",
        col: Any = "col",
        value: Any = "value",
        *,
        levels: Levels = None,
        duplicates: Duplicates = "error",
        row_features: Any = None,
        col_features: Any = None,
    ) -> Observations:
        """From a long DataFrame with one entry a line; ``row``, ``col``, ``value`` name columns."""
        require_columns(frame, [row, col, value])
        entries = cls(frame[row], frame[col], frame[value], levels=levels, duplicates=duplicates)
        return entries.with_features(row_features=row_features, col_features=col_features)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        levels: TableLevels = None,
        missing: Any = None,
        ignore: Any = None,
        bounds: Any = None,
        duplicates: Duplicates = "error",
        row_features: Any = None,
        col_features: Any = None,
    ) -> Observations:
        """From a wide DataFrame, a two-dimensional array or a SciPy sparse matrix.

        ``Schema`` reads a DataFrame or array, with the options of ``Schema.infer``: each column
        may have a scale of its own, and ids and text are left out. The stored entries of a
        sparse matrix share one scale.
        """
        if not sparse.issparse(table):
            observations = observe_table(
                table, levels=levels, missing=missing, ignore=ignore, bounds=bounds
            )
        elif isinstance(levels, Mapping):
            raise TypeError("the entries of a sparse matrix share one scale: give a list of levels")
        elif any(option is not None for option in (missing, ignore, bounds)):
            raise TypeError("missing, ignore and bounds are for a DataFrame or a dense array")
        else:
            observations = cls._assemble()
            observations._read_entries(read_sparse(table), levels, duplicates)
        return observations.with_features(row_features=row_features, col_features=col_features)

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        source: Any = "source",
        target: Any = "target",
        value: Any = "weight",
        *,
        directed: bool | None = None,
        node_features: Any = None,
        levels: Levels = None,
        duplicates: Duplicates = "error",
    ) -> Observations:
        """From the ties of a network, whose nodes are both the rows and the columns.

        An undirected tie may be listed either way or both, and is kept as two entries.

        Parameters
        ----------
        edges : DataFrame, NetworkX graph, tuple of arrays, or list or array of lines
            Arrays and lines hold the source, the target and any value, in that order.
        source, target, value : label
            Columns of a DataFrame; ``value`` also names an attribute of a graph's edges. Every
            tie is 1 if it is None, or if the edges have nothing but their ends.
        directed : bool
            Whether a's tie to b may differ from b's tie to a. A graph says so itself.
        node_features : DataFrame, optional
            Side information, indexed by node. By default the attributes of a graph's nodes.

        Examples
        --------
        >>> Observations.from_edges([("ann", "bo", 5), ("bo", "cy", 3)], directed=False)
        Observations(3 nodes, 2 undirected ties, 2 levels)
        """
        return read_edges(edges, source, target, value, directed, node_features, levels, duplicates)

    def with_features(self, *, row_features: Any = None, col_features: Any = None) -> Observations:
        """The same entries with side information: DataFrames indexed by label.

        A side for which nothing is given keeps the features that it has.
        """
        if row_features is None and col_features is None:
            return self
        return self._with(
            row_features=read_features(row_features, self.row_axis) or self.row_features,
            col_features=read_features(col_features, self.col_axis) or self.col_features,
        )

    def with_more_features(self, row_table: Any, col_table: Any) -> Observations:
        """With the features of further labels, encoded as the present ones are."""
        return self._with(
            row_features=add_features(self.row_features, row_table, self.row_axis),
            col_features=add_features(self.col_features, col_table, self.col_axis),
        )

    def with_feature_labels(self) -> Observations:
        """The same entries, with the labels that only the side information knows added last."""
        row_axis, col_axis = self.row_axis, self.col_axis
        if self.row_features is not None:
            row_axis = row_axis.extend(self.row_features.labels)[0]
        if self.col_features is not None:
            col_axis = col_axis.extend(self.col_features.labels)[0]
        if (len(row_axis), len(col_axis)) == self.shape:
            return self
        codes, scales = np.empty(0, np.int32), Scales.shared(Scale(), len(col_axis))
        return self.extend(self.from_codes((row_axis, col_axis), codes, codes, np.empty(0), scales))

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        if len(self.scales) > 1:
            scale = f"{len(self.scales)} scales"
        else:
            scale = f"{len(self.scales.levels)} levels" if self.levels is not None else "reals"
        if self.is_network:
            n_ties = len(self) if self.directed else np.sum(self.row_codes <= self.col_codes)
            kind = "directed" if self.directed else "undirected"
            return f"Observations({self.shape[0]:,} nodes, {n_ties:,} {kind} ties, {scale})"
        return f"Observations({self.shape[0]} x {self.shape[1]}, {len(self):,} entries, {scale})"

    @property
    def is_network(self) -> bool:
        """Whether both axes hold the same nodes, under the same codes."""
        return self.directed is not None

    @property
    def is_undirected(self) -> bool:
        return self.directed is False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.row_axis), len(self.col_axis)

    @property
    def row_labels(self) -> pd.Index:
        """The distinct row labels, rows with no entry included."""
        return self.row_axis.index

    @property
    def col_labels(self) -> pd.Index:
        """The distinct column labels, columns with no entry included."""
        return self.col_axis.index

    @property
    def rows(self) -> NDArray[Any]:
        """The row label of each entry."""
        return self.row_axis.decode(self.row_codes)

    @property
    def cols(self) -> NDArray[Any]:
        """The column label of each entry."""
        return self.col_axis.decode(self.col_codes)

    @property
    def levels(self) -> Floats | None:
        """Every level of any column, in rising order; None if all columns are real-valued."""
        return np.unique(self.scales.levels) if len(self.scales.levels) else None

    def levels_of(self, col: Any) -> NDArray[Any] | None:
        """The legal values of one column, as ``predict`` gives them; None if it is real-valued."""
        (code,) = codes = self.col_axis.encode([col])
        levels = self.scales[self.scales.of(codes)[0]].levels
        return self.scales.name(levels, np.full(len(levels), code)) if len(levels) else None

    @cached_property
    def row_counts(self) -> Offsets:
        """The number of entries in each row."""
        return frozen(indexing.count(self.row_codes, self.shape[0]))

    @cached_property
    def col_counts(self) -> Offsets:
        """The number of entries in each column."""
        return frozen(indexing.count(self.col_codes, self.shape[1]))

    def by_row(self) -> tuple[Offsets, Codes]:
        """``offsets, order``: row i's entries are ``order[offsets[i]:offsets[i + 1]]``."""
        return indexing.group(self.row_codes, self.shape[0])

    def by_col(self) -> tuple[Offsets, Codes]:
        """As ``by_row``, for columns."""
        return indexing.group(self.col_codes, self.shape[1])

    def name_cell(self, row_code: int, col_code: int) -> str:
        return name_cell(self.row_labels[row_code], self.col_labels[col_code])

    def encode(self, rows: Any, cols: Any) -> tuple[Codes, Codes]:
        """Codes for the cells, -1 for an unknown label. A single label pairs with all others.

        An undirected tie gets the same codes from either end, and so the same answers.
        """
        row_codes, col_codes = paired_codes(self.row_axis, self.col_axis, rows, cols)
        if self.is_undirected:
            return np.minimum(row_codes, col_codes), np.maximum(row_codes, col_codes)
        return row_codes, col_codes

    def take(self, entries: Any) -> Observations:
        """Some of the entries, by position or mask, with all the labels and scales."""
        return self._with(
            row_codes=frozen(np.ascontiguousarray(self.row_codes[entries])),
            col_codes=frozen(np.ascontiguousarray(self.col_codes[entries])),
            values=frozen(np.ascontiguousarray(self.values[entries])),
        )

    def without_names(self) -> Observations:
        """The same entries, on which models answer with the numbers of levels, not their words."""
        return self._with(scales=self.scales.without_names()) if self.scales.names else self

    def extend(self, more: Observations, duplicates: Duplicates = "error") -> Observations:
        """These entries followed by more. Existing labels keep their codes.

        A network takes them as further ties.
        """
        return extended(self, more, duplicates)

    def on_columns_of(self, other: Observations) -> Observations:
        """These rows with the columns and scales of ``other``, less entries in other columns.

        The rows keep their own features, encoded as those of ``other`` are.
        """
        return moved_to_columns(self, other)

    def of_rows(self, rows: Any) -> Observations:
        """The entries and labels of the rows with those codes, which are in rising order."""
        kept = self.take(np.isin(self.row_codes, rows))
        return kept._with(
            row_axis=Labels(self.row_labels[rows], self.row_axis.axis),
            row_codes=frozen(np.searchsorted(rows, kept.row_codes).astype(np.int32)),
            directed=None,
        )

    def without_columns(self, is_dropped: Bools) -> Observations:
        """The entries, labels and scales of the other columns."""
        kept = self.take(~is_dropped[self.col_codes])
        return kept._with(
            col_axis=Labels(self.col_labels[~is_dropped], self.col_axis.axis),
            col_codes=frozen((np.cumsum(~is_dropped, dtype=np.int32) - 1)[kept.col_codes]),
            scales=Scales.pack_used(list(self.scales), self.scales.of_column[~is_dropped]),
        )

    def with_empty_row(self) -> Observations:
        """The same entries with rows labelled by position, and one more row that has none."""
        return self._with(
            row_axis=Labels(pd.RangeIndex(self.shape[0] + 1), "row"),
            row_features=self.row_features and self.row_features.by_position_in(self.row_axis),
            directed=None,
        )

    def to_frame(self) -> pd.DataFrame:
        """The entries in long form, with the columns row, col and value."""
        values = self.scales.name(self.values, self.col_codes)
        return pd.DataFrame({"row": self.rows, "col": self.cols, "value": values})

    def to_array(self) -> Floats:
        """The whole matrix, with NaN in the gaps."""
        n_rows, n_cols = self.shape
        require_memory(8 * n_rows * n_cols, f"a dense {n_rows:,} x {n_cols:,} matrix")
        cells = np.full(self.shape, np.nan)
        cells[self.row_codes, self.col_codes] = self.values
        return cells


def as_observations(data: Any, row_features: Any = None, col_features: Any = None) -> Observations:
    """Observations as they are, or those of a wide table, with any side information given."""
    observations = data if isinstance(data, Observations) else Observations.from_table(data)
    return observations.with_features(row_features=row_features, col_features=col_features)
