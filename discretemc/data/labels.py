"""Row and column labels, and the integer codes that stand for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._kernels import indexing
from discretemc._utils.arrays import LARGEST_EXACT_FLOAT, Codes, Integers
from discretemc._utils.records import record

UNKNOWN = -1
_KINDS = {
    "integer": "numbers",
    "floating": "numbers",
    "mixed-integer-float": "numbers",
    "decimal": "numbers",
    "string": "text",
    "bytes": "bytes",
    "boolean": "booleans",
    "date": "dates",
    "datetime": "dates",
    "datetime64": "dates",
}


def plain(label: Any) -> Any:
    """The label or value as a message should show it: 7, not np.int64(7)."""
    return label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label


def as_ids(ids: Any, axis: str) -> Any:
    """A flat NumPy or pandas array of the ids, with no digit lost. One id is a list of one."""
    if isinstance(ids, pd.MultiIndex):
        ids = ids.to_flat_index()
    if isinstance(ids, np.ma.MaskedArray):  # its min and max would overlook the masked ids
        return as_ids(ids.tolist(), axis)
    if isinstance(ids, pd.Series | pd.Index):
        ids = ids.to_numpy() if isinstance(ids.dtype, np.dtype) else ids.array
    elif not isinstance(ids, np.ndarray | pd.api.extensions.ExtensionArray):
        if isinstance(ids, pd.DataFrame | set | frozenset | dict):
            raise TypeError(f"{axis} ids must be a flat sequence, not a {type(ids).__name__}")
        is_one = isinstance(ids, str | bytes) or not isinstance(ids, Iterable)
        listed = [ids] if is_one else list(ids)
        if all(type(id_) is int and abs(id_) < 2**63 for id_ in listed):
            return np.array(listed, np.int64)
        if all(type(id_) is str for id_ in listed):
            return np.array(listed, object)
        if isinstance(listed[0], list | np.ndarray):
            raise ValueError(f"{axis} ids must be one-dimensional, not nested lists")
        return as_ids(pd.Index(listed, tupleize_cols=False), axis)
    if isinstance(ids.dtype, pd.ArrowDtype) and hasattr(ids.dtype.pyarrow_dtype, "index_type"):
        # pandas factorizes an Arrow dictionary by its own order, unused and repeated values too.
        return ids.astype(pd.ArrowDtype(ids.dtype.pyarrow_dtype.value_type))
    if ids.ndim > 1:
        raise ValueError(f"{axis} ids must be one-dimensional, not of shape {ids.shape}")
    if isinstance(ids, np.ndarray) and not ids.dtype.isnative:
        ids = ids.astype(ids.dtype.newbyteorder())
    return np.atleast_1d(ids) if ids.ndim == 0 else ids


def _kind(index: pd.Index) -> str | None:
    return _KINDS.get(index.inferred_type)


def _is_machine_integer(ids: Any) -> bool:
    return isinstance(ids, np.ndarray) and ids.dtype in (np.int32, np.int64)


def _compact_span(ids: Integers) -> tuple[int, int] | None:
    """The lowest id and the span, if a table over them is no larger than the ids themselves."""
    if len(ids) == 0:
        return None
    lowest = int(ids.min())
    span = int(ids.max()) - lowest + 1
    return (lowest, span) if span <= 4 * len(ids) + 1024 else None


def _distinct(ids: Any, axis: str) -> tuple[Integers, pd.Index]:
    """Each id's position among the distinct ids, after checking that all can be labels."""
    codes, uniques = pd.factorize(ids)
    if len(codes) and codes.min() < 0:
        raise ValueError(f"the {axis} id at position {int(np.argmin(codes))} is missing")
    if isinstance(uniques, pd.Categorical):
        uniques = uniques.categories.take(uniques.codes)
    index = pd.Index(uniques, tupleize_cols=False).infer_objects()
    if index.dtype.kind == "f" and len(index) and np.abs(index).max() >= LARGEST_EXACT_FLOAT:
        raise ValueError(
            f"{axis} ids such as {plain(index[np.argmax(np.abs(index))])!r} are floats too large "
            "to hold every digit; read them as integers or text"
        )
    return codes, index


@record("labels")
@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct labels along one axis. A label's code is its position in ``index``."""

    index: pd.Index
    axis: str

    @classmethod
    def factorize(cls, ids: Any, axis: str) -> tuple[Labels, Codes]:
        """The labels in sorted order, so that codes do not depend on the order of the entries."""
        ids = as_ids(ids, axis)
        if _is_machine_integer(ids) and (compact := _compact_span(ids)):
            ids = np.ascontiguousarray(ids)
            lowest, span = compact
            occurs = indexing.mark_ids(ids, lowest, span)
            index = pd.Index((np.flatnonzero(occurs) + lowest).astype(ids.dtype))
            table = np.cumsum(occurs, dtype=np.int32) - 1
            return cls(index, axis), indexing.look_up(ids, lowest, table)
        codes, index = _distinct(ids, axis)
        try:
            order = index.argsort()
        except TypeError:
            examples = {type(label): label for label in index[::-1]}.values()
            shown = " and ".join(repr(plain(label)) for label in examples)
            raise TypeError(f"{axis} ids must all be of one kind, but there are {shown}") from None
        rank = np.empty(len(index), np.int32)
        rank[order] = np.arange(len(index))
        return cls(index[order], axis), rank[codes]

    @classmethod
    def of_table(cls, index: pd.Index, axis: str) -> Labels:
        """A table's own index or columns, in their order."""
        if index.dtype in (np.int32, np.int64) and index.is_unique:
            return cls(index, axis)
        _, distinct = _distinct(as_ids(index, axis), axis)
        if len(distinct) < len(index):
            repeated = plain(index[index.duplicated()][0])
            raise ValueError(f"the table has more than one {axis} labelled {repeated!r}")
        return cls(distinct, axis)

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def _kind(self) -> str | None:
        return _kind(self.index)

    @cached_property
    def _table(self) -> tuple[int, Codes] | None:
        if not _is_machine_integer(labels := as_ids(self.index, self.axis)):
            return None
        if not (compact := _compact_span(labels)):
            return None
        lowest, span = compact
        table = np.full(span, UNKNOWN, np.int32)
        table[labels.astype(np.int64) - lowest] = np.arange(len(labels))
        return lowest, table

    @cached_property
    def _array(self) -> NDArray[Any]:
        return self.index.to_numpy()

    @cached_property
    def _code_of_text(self) -> dict[str, int]:
        return dict(zip(self._array.tolist(), range(len(self)), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {"index": self.index, "axis": self.axis}  # without the cached properties

    def encode(self, ids: Any) -> Codes:
        """The code of each id, or UNKNOWN. Ids of another kind than the labels are an error."""
        ids = as_ids(ids, self.axis)
        if _is_machine_integer(ids) and self._table:
            return indexing.look_up(np.ascontiguousarray(ids), *self._table)
        if self._kind == "text":  # an id that equals a text label needs no checking
            codes, asked = pd.factorize(ids, use_na_sentinel=False)
            found = [self._code_of_text.get(id_, UNKNOWN) for id_ in asked.tolist()]
            if UNKNOWN not in found:
                return np.array(found, np.int32)[codes]
        codes, asked = _distinct(ids, self.axis)
        self._check_kind(asked)
        return self.index.get_indexer(asked).astype(np.int32)[codes]

    def decode(self, codes: Codes) -> NDArray[Any]:
        """The label of each code."""
        return self._array.take(codes)

    def _check_kind(self, asked: pd.Index) -> None:
        known = self._kind
        if known is None or not len(self) or _kind(asked) == known:
            return
        for label in asked:
            if _kind(pd.Index([label], tupleize_cols=False)) != known:
                raise TypeError(
                    f"{self.axis} id {plain(label)!r} is of the wrong kind: the {self.axis} "
                    f"labels are {known}, such as {plain(self.index[0])!r}"
                )

    def extend(self, other: Labels) -> tuple[Labels, Codes]:
        """These labels followed by the new ones of ``other``, and the codes of all of its own."""
        codes = self.encode(other.index)
        is_new = codes == UNKNOWN
        if not is_new.any():
            return self, codes
        codes[is_new] = len(self) + np.arange(is_new.sum())
        old, new = self.index, other.index[is_new]
        if old.dtype == new.dtype:
            return Labels(old.append(new), self.axis), codes
        joined = old.astype(object).append(new.astype(object))  # uint64 and int64 make floats
        return Labels(joined.infer_objects(), self.axis), codes


def paired_codes(row_axis: Labels, col_axis: Labels, rows: Any, cols: Any) -> tuple[Codes, Codes]:
    """The codes of some cells. A single label on one side goes with all those on the other."""
    row_codes, col_codes = row_axis.encode(rows), col_axis.encode(cols)
    if len(row_codes) == len(col_codes):
        return row_codes, col_codes
    if pd.api.types.is_scalar(rows):
        return row_codes.repeat(len(col_codes)), col_codes
    if pd.api.types.is_scalar(cols):
        return row_codes, col_codes.repeat(len(row_codes))
    raise ValueError(
        f"rows and cols must pair up, but there are {len(row_codes)} and {len(col_codes)}"
    )
