"""What a table's columns are, and the table as numbers by that account."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc._utils.records import record
from discretemc.data.labels import Labels
from discretemc.data.observations import Observations
from discretemc.data.scales import Scale, Scales
from discretemc.data.values import TableLevels, declare, is_off_level, not_among
from discretemc.tables.columns import STRAY, Column, Verdict
from discretemc.tables.errors import listed, stray_error, warn
from discretemc.tables.frames import as_frame
from discretemc.tables.grouping import Grouping, find_grouping
from discretemc.tables.options import Options
from discretemc.tables.reading import read_known, read_unknown, scales_of
from discretemc.tables.square import Square
from discretemc.tables.totals import Total, find_totals
from discretemc.tables.writeback import Fills, as_cells, filled_table

_MOST_LEVELS_SHOWN = 8
_MOST_LINES = 200


@record("schema")
@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """How a table is read: each column's role and kind, and why. Make one with ``infer``.

    ``complete``, ``Imputer``, a method's ``fit`` and the command line all read tables this way.

    Attributes
    ----------
    columns : tuple of Column
        One for each column of the table, in its order. ``schema[name]`` finds one by name.
    scales : Scales
        The legal values of the columns that are used.
    grouping : Grouping or None
        The positions of the ``group`` and ``time`` columns, and of the groups' ``constants``.
    totals : tuple of Total
        The used columns that are sums, differences or means of others.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"id": [7, 8, 9], "smokes": ["no", None, "yes"]})
    >>> print(Schema.infer(table))
    column  role    kind     levels    why
    id      id                         its name is that of an id
    smokes  filled  ordered  no < yes  answers on a usual scale
    """

    columns: tuple[Column, ...]
    scales: Scales
    grouping: Grouping | None = None
    totals: tuple[Total, ...] = ()
    is_network: bool = False

    @classmethod
    def infer(
        cls,
        table: Any,
        *,
        levels: TableLevels = None,
        missing: Any = None,
        ignore: Any = None,
        bounds: Any = None,
        groups: Any = None,
        time: Any = None,
        from_text: bool = False,
    ) -> Schema:
        """Decide what each column of a table is.

        Parameters
        ----------
        table, levels, missing, ignore, bounds, groups, time
            As for ``complete``.
        from_text : bool
            Whether the table is the text of a file. Its categoricals are then only compact text,
            levels given as text may be numbers, and a word among numbers is an error.
        """
        options = {"levels": levels, "missing": missing, "ignore": ignore, "bounds": bounds}
        return read_table(table, **options, groups=groups, time=time, from_text=from_text).schema

    def __getitem__(self, name: Any) -> Column:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[Any, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def used(self) -> Integers:
        """The positions of the columns that a method learns from."""
        return np.flatnonzero([column.is_used for column in self.columns])

    @property
    def has_stray_word(self) -> Bools:
        """For each column, whether it is text only because of a few words among its numbers."""
        return np.array([column.reason.startswith(STRAY) for column in self.columns], bool)

    def __repr__(self) -> str:
        lines = [("column", "role", "kind", "levels", "why")]
        lines += [
            (str(column.name), column.role, column.kind or "", _shown(column), column.reason)
            for column in self.columns[:_MOST_LINES]
        ]
        widths = [max(map(len, part)) for part in zip(*lines, strict=True)]
        texts = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        if len(self.columns) > _MOST_LINES:
            texts.append(f"and {len(self.columns) - _MOST_LINES:,} more, in .columns")
        return "\n".join(texts)

    def read(self, table: Any) -> Reading:
        """Read the same table again, or other rows with the same columns."""
        frame = as_frame(table)
        names = pd.Index([column.name for column in self.columns], object, tupleize_cols=False)
        is_named = not isinstance(table, np.ndarray | list)
        own = pd.Index(frame.columns.tolist(), object, tupleize_cols=False)
        if len(own) != len(names) or (is_named and not own.equals(names)):
            raise ValueError(
                f"the columns {listed(own)} are not those of the schema, {listed(names)}"
            )
        return self.read_by_position(table, frame)

    def read_by_position(self, table: Any, frame: pd.DataFrame) -> Reading:
        """As ``read``, for a table that is already a frame, and whose names have been checked."""
        cells = read_known(frame, self.columns)
        return Reading(self, table, cells.frame, cells.of(self.used), cells.is_gap)

    def encode(self, table: Any) -> pd.DataFrame:
        """The used columns as floats, with NaN in the gaps. Words are numbered from 0."""
        read = self.read(table)
        return pd.DataFrame(read.cells, read.frame.index, read.frame.columns[self.used])

    def observations(self, table: Any) -> Observations:
        """The entries of the used columns, to fit a method on."""
        return self.read(table).observations()

    def decode(self, numbers: Any, column: pd.Series) -> NDArray[Any]:
        """Legal values for a column of the table, spelled as its own cells are."""
        return as_cells(np.asarray(numbers, float), self[column.name].words, column)


def _shown(column: Column) -> str:
    levels = [f"{x:g}" if isinstance(x, float) else str(x) for x in column.levels or ()]
    if len(levels) > _MOST_LEVELS_SHOWN:
        levels = [*levels[:2], "...", levels[-1]]
    return (", " if column.kind == "nominal" else " < ").join(levels)


def labels_or_positions(index: pd.Index, axis: str) -> Labels:
    """The index if it can label an axis; positions if labels repeat or are missing."""
    try:
        return Labels.of_table(index, axis)
    except TypeError, ValueError:
        return Labels(pd.RangeIndex(len(index)), axis)


def cells_where(is_wanted: Bools) -> tuple[Codes, Codes]:
    """The row and column of each true cell, row by row."""
    rows = np.arange(len(is_wanted), dtype=np.int32).repeat(np.count_nonzero(is_wanted, axis=1))
    cols = np.broadcast_to(np.arange(is_wanted.shape[1], dtype=np.int32), is_wanted.shape)
    return rows, cols[is_wanted]


@dataclass(frozen=True, eq=False)
class Reading:
    """A table as its schema reads it.

    ``cells`` are the numbers of the used columns. ``is_gap`` covers all columns. A cell such as
    "Don't know" is NaN and yet no gap: it tells nothing, and stays as it is.
    """

    schema: Schema
    table: Any
    frame: pd.DataFrame
    cells: Floats
    is_gap: Bools

    def __post_init__(self) -> None:
        """Hold numbers to any declared bounds and levels. Words have been checked already."""
        scales = self.schema.scales
        bounded = np.flatnonzero(scales.has_declared_bounds[scales.of_column])
        bounds = scales.bounds[scales.of_column[bounded]]
        _check_bounds(self.frame, self.schema.used[bounded], self.cells[:, bounded], bounds)
        has_declared_numbers = scales.declared & (scales.sizes > 0) & ~scales.has_names
        for scale in np.flatnonzero(has_declared_numbers).tolist():
            cols = np.flatnonzero(scales.of_column == scale).astype(np.int32)
            block, levels = self.cells[:, cols], scales[scale].levels
            rows, own = np.nonzero(~np.isin(block, levels) & ~np.isnan(block))
            values = block[rows, own]
            is_off = is_off_level(values, scales.nearest_levels(values, cols[own]))
            if is_off.any():
                first = is_off.argmax()
                column = self.frame.iloc[:, self.schema.used[cols[own[first]]]]
                raise stray_error(column, int(rows[first]), not_among(scales[scale]))

    def observations(
        self, row_features: Any = None, col_features: Any = None, names: pd.Index | None = None
    ) -> Observations:
        """The entries, labelled as in the table if its labels allow, and else by position.

        ``names`` are labels for the used columns, in place of the table's own.
        """
        self.check_labels(row_features, col_features)
        if names is None:
            names = labels_or_positions(self.frame.columns, "column").index[self.schema.used]
        axes = labels_or_positions(self.frame.index, "row"), Labels(names, "column")
        is_seen = np.ascontiguousarray(~np.isnan(self.cells))
        rows, cols = cells_where(is_seen)
        entries = Observations.from_codes(axes, rows, cols, self.cells[is_seen], self.schema.scales)
        return entries.with_features(row_features=row_features, col_features=col_features)

    def check_labels(self, row_features: Any, col_features: Any) -> None:
        sides = ("row_features", row_features), ("col_features", col_features)
        for (name, features), labels in zip(sides, self.frame.axes, strict=True):
            if features is not None and not labels.is_unique:
                raise ValueError(f"{name} are matched by label, but the table's labels repeat")

    def gaps(self, is_wanted: Bools) -> tuple[Codes, Codes]:
        """The rows, and the positions among the used columns, of those gaps that get filled."""
        schema = self.schema
        is_filled = np.array([schema.columns[k].role == "filled" for k in schema.used], bool)
        return cells_where(np.ascontiguousarray(is_wanted[:, schema.used] & is_filled))

    def filled(self, rows: Codes, cols: Codes, values: Floats) -> Any:
        """A copy of the table, in its own type, with legal values written into those cells."""
        fills = Fills(rows, cols, values, self.schema.scales, self.schema.used)
        return filled_table(self.table, self.frame, fills)


def _check_bounds(frame: pd.DataFrame, positions: Integers, cells: Floats, bounds: Floats) -> None:
    is_outside = is_off_level(cells, cells.clip(*bounds.T))
    if is_outside.any():
        row, col = np.argwhere(is_outside)[0].tolist()
        complaint = "is outside the bounds ({:g}, {:g})".format(*bounds[col])
        raise stray_error(frame.iloc[:, positions[col]], row, complaint)


def read_table(
    table: Any,
    *,
    levels: TableLevels = None,
    missing: Any = None,
    ignore: Iterable[Any] | None = None,
    bounds: Any = None,
    groups: Any = None,
    time: Any = None,
    from_text: bool = False,
    keep_empty: bool = False,
) -> Reading:
    """Infer a table's schema and read it, in one pass. ``keep_empty`` has empty columns used."""
    frame = as_frame(table)
    if ignore is None and groups is None and time is None:
        shared = {"levels": levels, "missing": missing, "bounds": bounds, "from_text": from_text}
        if network := _read_network(table, frame, shared):
            return network
    options = Options.resolve(frame.columns, levels, missing, ignore, bounds, from_text)
    cells, verdicts = read_unknown(frame, options)
    grouping = find_grouping(cells, verdicts, options, groups, time)
    if keep_empty:
        verdicts = [
            Verdict("filled", v.reason, v.scale) if v.role == "empty" else v for v in verdicts
        ]
    used = np.flatnonzero([verdict.is_used for verdict in verdicts])
    numbers = cells.of(used)
    if sparse.issparse(table):
        scales = _shared_scale(numbers, levels)
    else:
        scales = scales_of(numbers, [verdicts[position].scale for position in used])
    has_negative = np.flatnonzero((numbers < 0).any(axis=0)).astype(np.int32)
    scales = scales.with_signs_of(np.full(len(has_negative), -1.0), has_negative)
    names = frame.columns.tolist()
    scales = _bounded(scales, cells.frame, used, numbers, options)
    is_numbers = ~scales.has_names[scales.of_column]
    totals = find_totals(numbers, np.flatnonzero(is_numbers))
    if grouping:
        for position, remark in grouping.remarks():
            verdicts[position] = verdicts[position].remarking(remark)
    for total in totals:
        remark = total.describe(frame.columns[used])
        verdicts[used[total.col]] = verdicts[used[total.col]].remarking(remark)
    schema = Schema(_columns(names, verdicts, used, scales, options), scales, grouping, totals)
    return Reading(schema, table, cells.frame, numbers, cells.is_gap)


def _read_network(table: Any, frame: pd.DataFrame, options: dict[str, Any]) -> Reading | None:
    """A square table of ties, read as one column is: nodes have no scales of their own."""
    square = Square.of(frame)
    if square is None:
        return None
    names = frame.columns.tolist()
    ties = pd.concat(
        [column for _, column in frame.iloc[:, square.first :].items()], ignore_index=True
    )
    try:
        read = read_table(ties.infer_objects().to_frame("ties"), groups=False, **options)
    except ValueError:  # the ordinary reading names the place, and takes options by column
        return None
    (column,), scales = read.schema.columns, read.schema.scales
    if column.role != "filled" or column.kind == "nominal":
        return None
    cells = read.cells.reshape(len(frame), -1).T
    if square.form(cells) is None:
        return None
    labels = [Verdict("id", "the labels of the nodes").column(names[0], (), None, None)]
    ties_of = [replace(column, name=name) for name in names[square.first :]]
    schema = Schema(
        (*labels[: square.first], *ties_of), Scales.shared(scales[0], len(frame)), is_network=True
    )
    return schema.read(table)


def _shared_scale(numbers: Floats, levels: Any) -> Scales:
    """The entries of a sparse matrix have one scale, as they have in ``Observations``."""
    if isinstance(levels, Mapping):
        raise TypeError("the entries of a sparse matrix share one scale: give a list of levels")
    values = numbers[~np.isnan(numbers)]
    entries = Observations(np.arange(len(values)), np.zeros(len(values), int), values)
    return Scales.shared(declare(levels) or entries.scales[0], numbers.shape[1])


def _bounded(
    scales: Scales, frame: pd.DataFrame, used: Integers, numbers: Floats, options: Options
) -> Scales:
    if not options.bounds and options.shared_bounds is None:
        return scales
    is_numbers = ~scales.has_names[scales.of_column]
    col_of_position = {int(used[col]): col for col in np.flatnonzero(is_numbers).tolist()}
    bounds = {}
    if options.shared_bounds is not None:
        bounds = dict.fromkeys(col_of_position.values(), options.shared_bounds)
    for position, ends in options.bounds.items():
        if position not in col_of_position:
            name = listed([frame.columns[position]])
            raise ValueError(f"bounds are declared for {name}, which holds no numbers")
        bounds[col_of_position[position]] = ends
    if not bounds:
        return scales
    cols = np.array(list(bounds))
    _check_bounds(frame, used[cols], numbers[:, cols], np.array(list(bounds.values())))
    return scales.with_bounds(bounds)


def kind_of(scale: Scale) -> tuple[str, tuple[Any, ...] | None]:
    """The kind of a column on this scale, and its levels."""
    if scale.is_nominal:
        return "nominal", scale.names
    if scale.is_open:
        return "whole", None
    if not len(scale.levels):
        return "real", None
    return "ordered", scale.names or tuple(scale.levels.tolist())


def _columns(
    names: list[Any], verdicts: list[Verdict], used: Integers, scales: Scales, options: Options
) -> tuple[Column, ...]:
    kinds = [kind_of(scale) for scale in scales]
    kind_at = dict(zip(used.tolist(), (kinds[s] for s in scales.of_column.tolist()), strict=True))
    return tuple(
        verdict.column(name, options.codes_of(position), *kind_at.get(position, (None, None)))
        for position, (name, verdict) in enumerate(zip(names, verdicts, strict=True))
    )


def observe_table(table: Any, **options: Any) -> Observations:
    """What ``Observations.from_table`` gives. Empty columns stay, since they may be asked for."""
    read = read_table(table, groups=False, keep_empty=True, **options)
    Labels.of_table(read.frame.index, "row")  # cells are asked for by label, so none may repeat
    Labels.of_table(read.frame.columns, "column")
    left_out = [c for c in read.schema.columns if not c.is_used and c.role != "ignored"]
    if left_out and not len(read.schema.used):
        raise TypeError(f"no column holds numbers or levels: {by_reason(left_out)}")
    if left_out:
        warn(f"columns that are left out: {by_reason(left_out)}")
    return read.observations()


def by_reason(columns: Iterable[Column]) -> str:
    """The columns' names, with each reason given once."""
    names: dict[str, list[Any]] = {}
    for column in columns:
        names.setdefault(column.reason, []).append(column.name)
    return "; ".join(f"{listed(own)} ({reason})" for reason, own in names.items())
