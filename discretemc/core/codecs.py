"""Every kind of value that an archive can hold, as a list of simpler values and back.

The tags and their parts are the saved format: a tag must go on reading all that it ever wrote.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
lazy import pyarrow as pa

from discretemc.core.zones import join_zone, split_zone

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


class Codec(NamedTuple):
    kind: Any
    split: Callable[[Any], Sequence[Any]]
    join: Callable[..., Any]


def _as_text(value: Any) -> list[str]:
    return [str(value)]


def _objects(shape: tuple[int, ...], items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _cells(column: pd.Index | pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _dtype_name(dtype: Any) -> str:
    """The name from which pandas rebuilds the dtype; a TypeError now if it could not."""
    if dtype == pd.StringDtype("python"):
        return "string[python]"
    return str(pd.api.types.pandas_dtype(str(dtype)))


def _split_extension(array: Any) -> list[Any]:
    return [array.astype(object).tolist(), _dtype_name(array.dtype)]


def _split_arrow(array: Any) -> list[Any]:
    """Arrow's own stream format, which alone can spell every Arrow type."""
    table, sink = pa.table({"cells": pa.array(array)}).combine_chunks(), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return [np.frombuffer(sink.getvalue(), np.uint8)]


def _join_arrow(stream: NDArray[np.uint8]) -> Any:
    cells = pa.ipc.open_stream(stream.tobytes()).read_all()["cells"]
    cells.validate(full=True)
    return pd.arrays.ArrowExtensionArray(cells)


def _split_times(times: Any) -> list[Any]:
    return [(times.tz_convert(None) if times.tz else times).to_numpy(), times.tz]


def _join_times(utc: NDArray[Any], zone: dt.tzinfo | str | None) -> Any:
    if isinstance(zone, str):  # format 1 has the name of the dtype
        zone = pd.api.types.pandas_dtype(zone).tz
    return pd.array(utc).tz_localize("UTC").tz_convert(zone)


def _join_timestamp(utc: np.datetime64, zone: dt.tzinfo | str | None) -> pd.Timestamp:
    return _join_times(np.array([utc]), zone)[0] if zone else pd.Timestamp(utc)


def _clock_codec(kind: Any) -> Codec:
    """For ``datetime`` and ``time``. Format 1 has only the text, which then ends in the offset."""

    def join(text: str, zone: dt.tzinfo | None = None, fold: int = 0) -> Any:
        parsed = kind.fromisoformat(text)
        return parsed.replace(tzinfo=zone or parsed.tzinfo, fold=fold)

    return Codec(kind, lambda time: [str(time.replace(tzinfo=None)), time.tzinfo, time.fold], join)


def _join_frame(index: pd.Index, columns: pd.Index, *cells: Any) -> pd.DataFrame:
    if any(len(column) != len(index) for column in cells):
        raise ValueError("a column of a table is not as long as its index")
    series = {k: pd.Series(column, dtype=column.dtype) for k, column in enumerate(cells)}
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(columns, axis=1)


def _split_sparse(matrix: Any) -> list[Any]:
    entries = matrix.tocoo()
    return [sparse.isspmatrix(matrix), matrix.format, matrix.shape, entries.data, entries.coords]


def _join_sparse(is_matrix: bool, layout: str, shape: Any, data: Any, coords: Any) -> Any:
    kind = sparse.coo_matrix if is_matrix else sparse.coo_array
    return kind((data, coords), shape=shape).asformat(layout)


def _join_random(kind: type, state: dict[str, Any]) -> Any:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return kind(bits)


def _join_legacy_random(state: dict[str, Any]) -> np.random.RandomState:
    generator: np.random.RandomState = _join_random(np.random.RandomState, state)
    generator.set_state(state)
    return generator


# A subclass comes before its base class, since the first match is used.
CODECS = {
    "numpy": Codec(
        np.generic,
        lambda value: [np.array(value).dtype.str, np.array(value).tobytes()],
        lambda dtype, raw: np.frombuffer(raw, dtype)[0],
    ),
    "float": Codec(float, _as_text, float),
    "complex": Codec(complex, lambda number: [number.real, number.imag], complex),
    "bytes": Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "tuple": Codec(tuple, list, lambda *items: items),
    "frozenset": Codec(frozenset, lambda s: sorted(s, key=repr), lambda *items: frozenset(items)),
    "set": Codec(set, lambda s: sorted(s, key=repr), lambda *items: set(items)),
    "dict": Codec(
        dict, lambda d: [list(d), list(d.values())], lambda k, v: dict(zip(k, v, strict=True))
    ),
    "range": Codec(range, lambda r: [r.start, r.stop, r.step], range),
    "slice": Codec(slice, lambda s: [s.start, s.stop, s.step], slice),
    "decimal": Codec(Decimal, _as_text, Decimal),
    "fraction": Codec(Fraction, Fraction.as_integer_ratio, Fraction),
    "uuid": Codec(UUID, _as_text, UUID),
    "path": Codec(PurePath, _as_text, Path),
    "na": Codec(type(pd.NA), lambda _: [], lambda: pd.NA),
    "nat": Codec(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": Codec(pd.Timestamp, lambda time: [time.to_datetime64(), time.tz], _join_timestamp),
    "zone": Codec(dt.tzinfo, split_zone, join_zone),
    "duration": Codec(pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    "period": Codec(
        pd.Period, lambda p: [p.ordinal, p.freqstr], lambda n, f: pd.Period(ordinal=n, freq=f)
    ),
    "interval": Codec(pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    "datetime": _clock_codec(dt.datetime),
    "date": Codec(dt.date, _as_text, dt.date.fromisoformat),
    "time": _clock_codec(dt.time),
    "timedelta": Codec(dt.timedelta, lambda t: [t.days, t.seconds, t.microseconds], dt.timedelta),
    "masked": Codec(np.ma.MaskedArray, lambda a: [a.data, a.mask], np.ma.MaskedArray),
    "objects": Codec(np.ndarray, lambda array: [array.shape, array.ravel().tolist()], _objects),
    "categorical": Codec(
        pd.Categorical, lambda c: [c.codes, c.categories, c.ordered], pd.Categorical.from_codes
    ),
    "times": Codec(pd.arrays.DatetimeArray, _split_times, _join_times),
    "intervals": Codec(
        pd.arrays.IntervalArray,
        lambda array: [array.left, array.right, array.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    # pandas keeps plain text in Arrow where it can, but such a file must open without pyarrow.
    "strings": Codec(pd.arrays.ArrowStringArray, _split_extension, pd.array),
    "arrow": Codec(pd.arrays.ArrowExtensionArray, _split_arrow, _join_arrow),
    "extension": Codec(pd.api.extensions.ExtensionArray, _split_extension, pd.array),
    "range_index": Codec(
        pd.RangeIndex,
        lambda index: [range(index.start, index.stop, index.step), index.name],
        pd.RangeIndex.from_range,
    ),
    "multi_index": Codec(
        pd.MultiIndex,
        lambda index: [list(index.levels), list(index.codes), list(index.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Codec(
        pd.Index,
        lambda index: [_cells(index), index.name],
        lambda cells, name: pd.Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False),
    ),
    "series": Codec(
        pd.Series,
        lambda series: [_cells(series), series.index, series.name],
        lambda cells, index, name: pd.Series(cells, index, cells.dtype, name),
    ),
    "frame": Codec(
        pd.DataFrame,
        lambda frame: [frame.index, frame.columns, *(_cells(c) for _, c in frame.items())],
        _join_frame,
    ),
    "sparse": Codec(sparse.sparray | sparse.spmatrix, _split_sparse, _join_sparse),
    "generator": Codec(
        np.random.Generator,
        lambda generator: [generator.bit_generator.state],
        lambda state: _join_random(np.random.Generator, state),
    ),
    "random_state": Codec(
        np.random.RandomState, lambda state: [state.get_state(legacy=False)], _join_legacy_random
    ),
}
