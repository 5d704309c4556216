"""A file's cells, each kept as the text that it was."""

import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc._utils.runtime import thread_count
from discretemc.cli.messages import counted, listed, quoted
from discretemc.cli.source import Record, Source, span
from discretemc.cli.spelling import GAPS, Texts, as_word, is_gap, shown_mark

_FEWEST_TALL_ROWS = 5000
_MOST_EXAMPLES = 500_000
_SMALL_BYTES = 2**18
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_COMMON_GAPS = [*GAPS, "NA", "N/A", "NaN", "NULL", "#N/A", "<NA>"]

Cells = tuple[Codes, Texts, dict[int, Floats]]


@dataclass(frozen=True)
class Sheet:
    """The cell in row i and column j is ``texts[codes[i, j]]``; a text may occur twice in texts.

    Making a string of every cell of a long column of measurements would take most of the time,
    so pandas parses those straight into ``measured``. Their codes point at blanks.
    """

    source: Source
    codes: Codes
    texts: Texts
    measured: dict[int, Floats]
    sample: list[Record]
    records: Integers
    """Each row's position among the source's records."""
    is_empty: Bools
    """Whether each row is nothing but separators."""

    @cached_property
    def names(self) -> list[str]:
        header = self.source.header or []
        width = self.codes.shape[1]
        return [name.strip() for name in header[:width]] or [""] * width

    def label(self, col: int) -> str:
        return quoted(self.names[col]) if self.names[col] else str(col + 1)

    def labels(self, cols: Any) -> str:
        return listed([self.label(col) for col in cols])

    def line(self, row: int) -> int:
        return next(islice(self.source.records(), int(self.records[row]), None))[0]

    def place(self, row: int, col: int) -> str:
        return f"{self.source.name}, line {self.line(row)}, column {self.label(col)}"

    def find(self, name: str) -> int:
        """The column that an option names, in any letter case, or gives the position of."""
        for same in (str.strip, as_word):
            if same(name) in (names := list(map(same, self.names))):
                return names.index(same(name))
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        known = self.labels(range(len(self.names)))
        raise ValueError(f"{self.source.name} has no column {name!r}, only {known}")

    def measured_texts(self, cols: list[int], n_rows: int) -> Iterator[Texts]:
        """The texts of measured columns, read again, that many rows at a time."""
        options: dict[str, Any] = {"usecols": cols, "dtype": object, "iterator": True}
        with _read_csv(self.source, ["text"] * len(self.names), **options) as reader:
            done = -1
            for start in range(0, len(self.records), n_rows):
                records = self.records[start : start + n_rows] + 1
                yield reader.get_chunk(records[-1] - done).to_numpy()[records - done - 1]
                done = records[-1]

    def column(self, col: int) -> tuple[Codes, Texts]:
        """A column's cells as codes into texts of its own."""
        if col in self.measured:
            return pd.factorize(next(self.measured_texts([col], len(self.codes)))[:, 0])
        is_used = np.zeros(len(self.texts), bool)
        is_used[self.codes[:, col]] = True
        return (np.cumsum(is_used, dtype=np.int32) - 1)[self.codes[:, col]], self.texts[is_used]

    def examples(self, col: int) -> list[str]:
        """The distinct texts at the top of a column, or further down if only gaps are there."""
        if col in self.measured:
            return [record[col] for record in self.sample if col < len(record)]
        n_rows = min(1000, max(30, _MOST_EXAMPLES // self.codes.shape[1]))
        texts = self.texts[list(dict.fromkeys(self.codes[:n_rows, col].tolist()))].tolist()
        if all(map(is_gap, texts)):
            return self.texts[pd.unique(self.codes[:, col])[:n_rows]].tolist()
        return texts

    def without(self, is_dropped: Bools) -> "Sheet":
        if not is_dropped.any():
            return self
        is_kept = ~is_dropped
        return replace(
            self,
            codes=np.asfortranarray(self.codes[is_kept]),
            measured={col: numbers[is_kept] for col, numbers in self.measured.items()},
            records=self.records[is_kept],
            is_empty=self.is_empty[is_kept],
        )

    def is_empty_column(self, col: int) -> bool:
        if col in self.measured or any(map(str.strip, self.examples(col))):
            return False
        return not any(map(str.strip, self.column(col)[1]))


def _read_csv(source: Source, first: Record, part: memoryview | None = None, **options: Any) -> Any:
    """A row for ``first``, which sets the width and the types, then one for each record."""
    head = source.delimiter.join(first).encode() + b"\n"
    return pd.read_csv(
        io.BytesIO(head + (part or memoryview(source.content)[source.start :])),
        sep=source.delimiter,
        header=None,
        skipinitialspace=source.is_padded,
        skip_blank_lines=False,
        low_memory=False,
        **{"na_filter": False} | options,
    )


def _varies(sample: list[Record], col: int) -> set[str]:
    """A column's sampled texts, less gaps, if they seldom repeat."""
    cells = {cell for record in sample for cell in record[col : col + 1] if not is_gap(cell)}
    return cells if 3 * len(cells) > len(sample) else set()


def _measured_columns(sample: list[Record], width: int) -> list[int]:
    """Columns of plain numbers that seldom repeat, less the likely ids of a long file."""
    found = []
    for col in range(width):
        if (cells := _varies(sample, col)) and all(map(_PLAIN_NUMBER.fullmatch, cells)):
            if not all(cell.lstrip("-").isdecimal() for cell in cells):
                found += [col] if shown_mark(cells) else []
            elif col > 1 or width > 4:
                found.append(col)
    return found


def _read_tall(
    source: Source, sample: list[Record], width: int, measured: list[int], n_jobs: int | None
) -> Cells:
    worded = [col for col in range(width) if col not in measured]
    # pandas is quickest on varied text that it finds to be text, which the first row makes sure of.
    types = {col: "category" for col in worded if not _varies(sample, col)}
    read = partial(
        _read_csv,
        source,
        ["0" if col in measured else "text" for col in range(width)],
        dtype=types | dict.fromkeys(measured, "float64"),
        na_filter=bool(measured),
        na_values=dict.fromkeys(measured, _COMMON_GAPS),
        keep_default_na=False,
        decimal=shown_mark(cell for record in sample for cell in record) or ".",
    )

    def join(col: int, parts: list[pd.Series]) -> Any:
        if col in types:
            cells = pd.api.types.union_categoricals(parts)
            return cells.codes, cells.categories
        return (
            np.concatenate(parts)
            if col in measured
            else pd.factorize(pd.concat(parts, ignore_index=True))
        )

    with ThreadPoolExecutor(thread_count(n_jobs)) as pool:
        frames = list(pool.map(read, source.parts()))
        # A DataFrame cannot be indexed from several threads at once.
        pieces = [[frame[col].iloc[1:] for frame in frames] for col in range(width)]
        columns = list(pool.map(join, range(width), pieces))
    numbers = {col: columns[col] for col in measured}
    if any(np.isinf(column).any() for column in numbers.values()):
        raise ValueError("a value is infinite")
    codes = np.zeros((sum(map(len, pieces[0])), width), np.int32, order="F")
    texts, n_texts = [np.array([""], object)], 1
    for col in worded:
        own, distinct = columns[col]
        np.add(own, np.int32(n_texts), out=codes[:, col], casting="unsafe")
        texts.append(np.asarray(distinct, object))
        n_texts += len(distinct)
    return codes, np.concatenate(texts), numbers


def _read_cells(source: Source, sample: list[Record], width: int, n_jobs: int | None) -> Cells:
    bytes_a_row = sum(len(",".join(record)) + 1 for record in sample) / len(sample)
    if len(source.content) < _FEWEST_TALL_ROWS * bytes_a_row:
        cells = _read_csv(source, ["text"] * width, dtype=object).to_numpy()[1:]
        codes, texts = pd.factorize(cells.ravel("F"))
        return codes.astype(np.int32).reshape(cells.shape, order="F"), texts, {}
    try:
        return _read_tall(source, sample, width, _measured_columns(sample, width), n_jobs)
    except pd.errors.ParserError:
        raise
    except ValueError:  # something further down is no plain number
        return _read_tall(source, sample, width, [], n_jobs)


def _check_lengths(source: Source, first: Record) -> Integers:
    """Refuse a record that does not fit; give the length of each empty one, and -1 for the rest."""
    fewest, most = span(first) if source.header else len(first), len(first)
    lengths = []
    for line, record in source.records():
        if not (record and record[0].strip()) and not span(record):
            lengths.append(len(record))
        elif len(record) < fewest or (len(record) > most and span(record) > most):
            raise ValueError(
                f"{source.name}, line {line}: the table has {counted(most, 'column')}, but this "
                f"line, which starts with {quoted(record[0])}, has {len(record)}"
            )
        else:
            lengths.append(-1)
    return np.array(lengths)


def _is_regular(source: Source, codes: Codes, texts: Texts, measured: dict[int, Floats]) -> bool:
    """A quick sign that no line is empty or short, which pandas would pad in silence."""
    if source.count_separators() != codes.size - len(codes):
        return False
    is_blank = np.array([not text or text.isspace() for text in texts.tolist()], bool)
    empty = np.flatnonzero(np.isnan(measured[0]) if 0 in measured else is_blank[codes[:, 0]])
    for col in range(1, codes.shape[1]):
        empty = empty[
            np.isnan(measured[col][empty]) if col in measured else is_blank[codes[empty, col]]
        ]
    return not len(empty)


def read_sheet(source: Source, n_jobs: int | None = 1) -> Sheet:
    """The cells from the source's start on, less blank lines and empty rows at the end."""
    sample = [record for _, record in source.sample()]
    first = source.header or sample[0]
    width = max(len(first), *map(len, sample))
    if width < 2:
        raise ValueError(
            f"{source.name} has only one column, and a gap is filled from the other columns; "
            "if it has more, name their separator with --separator"
        )
    is_small = len(source.content) < _SMALL_BYTES
    lengths = _check_lengths(source, first) if is_small or width > len(first) else None
    try:
        codes, texts, measured = _read_cells(source, sample, width, n_jobs)
    except pd.errors.ParserError:  # a line is too long, perhaps only by blank cells
        lengths = _check_lengths(source, first)
        width = max(len(record) for _, record in source.records())
        codes, texts, measured = _read_cells(source, sample, width, n_jobs)
    if lengths is None:
        is_regular = _is_regular(source, codes, texts, measured)
        lengths = np.full(len(codes), -1) if is_regular else _check_lengths(source, first)
    is_empty, records = lengths >= 0, np.arange(len(codes))
    sheet = Sheet(source, codes, texts, measured, sample, records, is_empty)
    width = len(first)
    while source.header and width > span(first) and sheet.is_empty_column(width - 1):
        width -= 1
    end = len(codes) - np.argmin(is_empty[::-1])
    return replace(sheet, codes=codes[:, :width]).without(
        (is_empty & (lengths < 2)) | (records >= end)
    )
