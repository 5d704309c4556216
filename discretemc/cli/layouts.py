"""Whether a sheet is a wide table or a long list of entries, and what it then holds."""

import re
from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Integers
from discretemc.cli.messages import counted, listed, quoted
from discretemc.cli.sheet import Sheet, read_sheet
from discretemc.cli.source import SEPARATORS, load, locate_table
from discretemc.cli.spelling import Texts, as_id, as_word, is_gap, marks_of
from discretemc.cli.values import Values, read_values
from discretemc.data.observations import Observations

_ROW = "row|user|person|respondent|subject|participant|customer|student|rater|source|from"
_COL = "col|column|item|movie|film|product|book|song|artist|question|variable|target|to"
_VALUE = "value|rating|score|stars|answer|response|weight|count"
_ROW_NAME, _COL_NAME, _VALUE_NAME = (
    re.compile(pattern) for pattern in (f"({_ROW})?[ _.-]?(id)?", f"({_COL})[ _.-]?(id)?", _VALUE)
)
_ID_NAME = re.compile(rf"(.*[ _.-]|{_ROW}|{_COL})?id|id[ _.-].*|index|timestamp|unnamed: 0")
_CODE = re.compile(r"\0 *(0\d\d+|\d{16,}) *\0")
_TOTALS = re.compile(r"(grand )?(totals?|sum|mean|average):?")
_GLANCE = 100_000


@dataclass(frozen=True)
class Wide:
    """A row for each subject. Of ``values``, the columns at ``used`` are learned and filled."""

    values: Values
    used: Integers

    @property
    def cols(self) -> list[int]:
        return [self.values.cols[position] for position in self.used]

    def frame(self) -> pd.DataFrame:
        """The numbers, with columns labelled by their place in the sheet."""
        numbers = self.values.numbers
        cells = numbers if len(self.used) == numbers.shape[1] else numbers[:, self.used]
        return pd.DataFrame(cells, columns=self.cols, copy=False)

    def levels(self) -> dict[int, Any]:
        used = set(self.cols)
        return {col: levels for col, levels in self.values.levels.items() if col in used}

    def observations(self) -> Observations:
        return Observations.from_table(self.frame(), levels=self.levels())

    def describe(self) -> list[str]:
        values, sheet = self.values, self.values.sheet
        is_empty = np.logical_and.reduce(values.is_gap)
        is_text = ~is_empty
        is_text[self.used] = False
        left: dict[str, Any] = {
            "ids": sorted(set(range(len(sheet.names))) - set(values.cols)),
            "nothing in them": np.array(values.cols)[is_empty],
            "text; --levels gives answers an order": np.array(values.cols)[is_text],
        }
        return [
            f"A wide table of {counted(len(sheet.codes), 'row')}, with values in "
            f"{counted(len(self.used), 'column')}: {sheet.labels(self.cols)}.",
            *(f"Left alone ({why}): {sheet.labels(c)}." for why, c in left.items() if len(c)),
        ]


@dataclass(frozen=True)
class Axis:
    """A column of ids. They are numbered in sorted order, whatever the order of the lines."""

    col: int
    codes: Codes
    ids: pd.Index
    texts: Texts

    @classmethod
    def of(cls, sheet: Sheet, col: int, case: str | None) -> "Axis":
        codes, texts = sheet.column(col)
        keys = list(map(as_word if case == "ignore" else as_id, texts.tolist()))
        id_of_text, ids = pd.Index(keys).factorize(sort=True)
        codes = id_of_text.astype(np.int32)[codes]
        if ids[0] == "":
            raise ValueError(f"{sheet.place(int(np.argmin(codes)), col)}: the id is blank")
        if case is None:
            folded = pd.Index(
                [key.lower() if key.isascii() else as_word(key) for key in ids.tolist()]
            )
            for twin in np.flatnonzero(folded.duplicated())[:1]:
                one, other = map(quoted, ids[folded == folded[twin]][:2])
                raise ValueError(
                    f"{sheet.place(int(np.argmax(codes == twin)), col)}: {other} and {one} differ "
                    "only in letter case; give --case ignore if they are one id, or --case keep"
                )
        spelled = np.empty(len(ids), object)
        spelled[id_of_text[::-1]] = texts[::-1]
        return cls(col, codes, ids, spelled)


@dataclass(frozen=True)
class Long:
    """A line for each cell: a row id, a column id and a value."""

    values: Values
    rows: Axis
    cols: Axis
    duplicates: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.ids), len(self.cols.ids)

    def keys(self) -> Integers:
        return self.rows.codes.astype(np.int64) * self.shape[1] + self.cols.codes

    @cached_property
    def labels(self) -> tuple[Integers, Integers]:
        """A number for each row id and column id, and a last one for ids that are not in the file.

        They are quicker than text, and agree where both axes name the same thing, as in a network.
        """
        everything = self.rows.ids.union(self.cols.ids)
        rows, cols = (
            np.append(everything.get_indexer(axis.ids), len(everything)).astype(np.int32)
            for axis in (self.rows, self.cols)
        )
        return rows, cols

    def observations(self) -> Observations:
        """The entries, whose codes are those of the two axes."""
        (col,), numbers = self.values.cols, self.values.numbers[:, 0]
        rows, cols = self.labels[0][self.rows.codes], self.labels[1][self.cols.codes]
        levels = self.values.levels.get(col)
        try:
            return Observations(
                rows, cols, numbers, levels=levels, duplicates=self.duplicates or "error"
            )
        except ValueError:
            if not self.duplicates:
                self._refuse_repeat(np.flatnonzero(~np.isnan(numbers)))
            raise

    def _refuse_repeat(self, entries: Integers) -> None:
        sheet, keys = self.values.sheet, pd.Index(self.keys()[entries])
        for repeat in np.flatnonzero(keys.duplicated())[:1]:
            first, second = entries[keys == keys[repeat]][:2]
            pair = " and ".join(quoted(a.ids[a.codes[first]]) for a in (self.rows, self.cols))
            raise ValueError(
                f"{sheet.source.name}, lines {sheet.line(first)} and {sheet.line(second)}: {pair} "
                "have two values; choose with --duplicates first, last, mean or sum"
            )

    def describe(self) -> list[str]:
        sheet = self.values.sheet
        return [
            f"A long list of {counted(len(sheet.codes), 'line')}: "
            f"{counted(self.shape[0], 'row id')} in column {sheet.label(self.rows.col)}, "
            f"{counted(self.shape[1], 'column id')} in column {sheet.label(self.cols.col)}, "
            f"values in column {sheet.label(self.values.cols[0])}."
        ]


def _named(sheet: Sheet, pattern: re.Pattern[str]) -> list[int]:
    return [
        col for col, name in enumerate(sheet.names) if name and pattern.fullmatch(as_word(name))
    ]


def _glance(sheet: Sheet, col: int) -> Integers:
    """A number for each of a column's first cells, the same for the same text."""
    if col in sheet.measured:
        return pd.factorize(sheet.measured[col][:_GLANCE])[0]
    return sheet.codes[:_GLANCE, col].astype(np.int64)


def _repeats(sheet: Sheet, col: int) -> bool:
    cells = _glance(sheet, col)
    return len(pd.unique(cells)) < len(cells)


def _is_numeric(sheet: Sheet, col: int) -> bool:
    return all(marks_of(text) or is_gap(text) for text in sheet.examples(col)[:100])


def _may_be_ids(sheet: Sheet, col: int) -> bool:
    """Whether the column has no gap and no fraction."""
    texts = sheet.examples(col)
    if _is_numeric(sheet, col):
        return all(text.strip().removesuffix(".0").isdecimal() for text in texts)
    return all(map(str.strip, texts))


def _named_ids(sheet: Sheet) -> list[int]:
    rows = sorted(_named(sheet, _ROW_NAME), key=lambda col: as_word(sheet.names[col]) == "id")
    return [*rows[:1], *_named(sheet, _COL_NAME)[:1]]


def _long_columns(sheet: Sheet, is_told: bool) -> list[int] | None:
    """The columns of the row ids, column ids and values, if the sheet is a long list."""
    ids, value = _named_ids(sheet), _named(sheet, _VALUE_NAME)[:1]
    filled = [col for col in range(min(len(sheet.names), 50)) if not sheet.is_empty_column(col)]
    if sheet.source.header and not sheet.names[0] and not _repeats(sheet, 0):
        filled = filled[1:]  # the line numbers that pandas and R write
    if len(ids) == 2 and value and (len(filled) <= 4 or _repeats(sheet, ids[0])):
        return ids + value
    if len(ids) < 2:
        ids = [col for col in filled if col not in value][:2]
    columns = ids + (value or [col for col in filled if col not in ids][:1])
    if is_told and len(columns) < 3:
        raise ValueError(f"{sheet.source.name} needs three columns to be a long list")
    if is_told:
        return columns
    if len(filled) not in (3, 4) or not all(_may_be_ids(sheet, col) for col in ids):
        return None
    rows, cols = _glance(sheet, ids[0]), _glance(sheet, ids[1])
    n_pairs = len(pd.unique(rows * (cols.max() + 1) + cols))
    n_ids = sorted(len(pd.unique(codes)) for codes in (rows, cols))
    if n_pairs < 0.9 * len(rows) or n_ids[1] == len(rows) or n_ids[0] > 0.75 * len(rows):
        return None
    id_names = _named(sheet, _ID_NAME)
    is_sure = [not _is_numeric(sheet, col) or col in id_names + _named_ids(sheet) for col in ids]
    spare = [c for c in filled if c not in columns + id_names and _is_numeric(sheet, c)]
    if not sheet.source.header:  # a fourth column with no gaps is a time, as in MovieLens
        is_sure += [_may_be_ids(sheet, col) for col in spare]
        is_long = all(is_sure) or (len(rows) >= 30 and all(is_sure[2:]))
    else:
        is_long = any(is_sure) if value else all(is_sure) and not spare
    if is_long:
        return columns
    raise ValueError(
        f"{sheet.source.name} may be a long list, with ids in columns {sheet.labels(ids)}, or a "
        "wide table; say which with --layout long or --layout wide"
    )


def _is_id_column(sheet: Sheet, col: int) -> bool:
    """Ids that no name gives away: codes such as 007, or a first column that never repeats."""
    texts = sheet.examples(col)[:100]
    if _CODE.search("\0".join(["", *texts, ""])):
        return True
    if col > 0 or not _may_be_ids(sheet, col) or _repeats(sheet, col):
        return False
    name = as_word(sheet.names[col])
    if (sheet.source.header and not name) or (name and _ROW_NAME.fullmatch(name)) or name == "name":
        return True
    if not all(text.strip().isdecimal() for text in texts):
        return False
    numbers = list(map(int, texts))
    if len(numbers) < 10 or numbers != sorted(numbers):
        return False
    if col in sheet.measured:
        return not np.isnan(sheet.measured[col]).any()
    return not any(map(is_gap, sheet.column(col)[1]))


def _read_wide(sheet: Sheet, options: Namespace) -> Wide:
    width = len(sheet.names)
    told = {sheet.find(name) for name in options.id}
    scaled = {as_word(levels.partition("=")[0]) for levels in options.levels}
    named = set(_named(sheet, _ID_NAME))
    cols = [
        col
        for col in range(width)
        if col not in told
        and (as_word(sheet.names[col]) in scaled or not (col in named or _is_id_column(sheet, col)))
    ]
    # Where rows have no names, one with nothing in it is a subject who gave no answer.
    if len(cols) < width or not _is_numeric(sheet, 0):
        sheet = sheet.without(sheet.is_empty)
    if not cols:
        raise ValueError(f"{sheet.source.name} has only ids, and no values")
    values = read_values(sheet, cols, options)
    has_values = ~np.isnan(values.numbers).all(axis=0)
    if not has_values.any():
        raise ValueError(
            f"{sheet.source.name} has no numbers; for answers in words, give their order, "
            "such as --levels never,sometimes,often"
        )
    return Wide(values, np.flatnonzero(has_values))


def _read_long(sheet: Sheet, columns: list[int], options: Namespace) -> Long:
    if len(columns) != 3 or len(set(columns)) != 3:
        raise ValueError("--columns takes three different columns: the two ids and the value")
    sheet = sheet.without(sheet.is_empty)
    values = read_values(sheet, columns[2:], options)
    if np.isnan(values.numbers).all():
        if values.is_gap.all():
            raise ValueError(
                f"{sheet.source.name} has no value in column {sheet.label(columns[2])}"
            )
        values.refuse(
            ~values.is_gap[:, 0],
            columns[2],
            "is not a number; give the order of words, such as --levels never,sometimes,often",
        )
    if isinstance(values.levels.get(columns[2]), list) and options.duplicates in ("mean", "sum"):
        raise ValueError(f"a {options.duplicates} need not be a level; use --duplicates last")
    rows, cols = (Axis.of(sheet, col, options.case) for col in columns[:2])
    return Long(values, rows, cols, options.duplicates)


def _refuse_totals(sheet: Sheet) -> None:
    last = sheet.texts[sheet.codes[-1]]
    col = int(np.argmax(last != ""))
    if _TOTALS.fullmatch(as_word(last[col])):
        codes, texts = sheet.column(col)
        if np.count_nonzero((texts == last[col])[codes]) == 1:
            raise ValueError(
                f"{sheet.place(len(codes) - 1, col)}: {quoted(last[col])} looks like a summary of "
                "the rows above; remove the line, or move it up if it is an ordinary row"
            )


def read_file(options: Namespace) -> tuple[Wide | Long, list[str]]:
    """The file that the options name, and sentences on how it was read."""
    source = load(options.file, options.encoding)
    source, top = locate_table(source, options.separator, options.skip, options.header)
    sheet = read_sheet(source, options.jobs)
    _refuse_totals(sheet)
    columns = None
    if options.columns:
        columns = [sheet.find(name) for name in options.columns]
    elif options.layout != "wide":
        columns = _long_columns(sheet, is_told=options.layout == "long")
    table = _read_long(sheet, columns, options) if columns else _read_wide(sheet, options)

    values = table.values
    how = [
        f"separated by {SEPARATORS.get(source.separator, repr(source.separator))}",
        f"header on line {top}" if source.header else "no header",
        f"{counted(top - 1, 'line')} above it left out" if top > 1 else "",
        "decimal commas" if values.notation.mark == "," else "",
        f"{listed(options.missing)} read as missing" if any(options.missing) else "",
    ]
    scales: dict[str, list[int]] = {}
    for col, words in values.words.items():
        scales.setdefault(" < ".join(words), []).append(col)
    return table, [
        f"Read {source.name}: {', '.join(filter(None, how))}.",
        *table.describe(),
        *(f"Read as {order}: {sheet.labels(cols)}." for order, cols in scales.items()),
    ]


def read_pairs(table: Long, options: Namespace) -> tuple[Axis, Axis]:
    """The cells that a second file asks for. Its header, if any, names the table's id columns."""
    source, _ = locate_table(load(options.cells, options.encoding), None, 0, has_header=False)
    first = list(map(as_word, source.sample()[0][1]))
    axes = table.rows, table.cols
    names = [as_word(table.values.sheet.names[axis.col]) for axis in axes]
    is_named = all(name and name in first for name in names)
    if is_named or all(p.fullmatch(n) for p, n in zip((_ROW_NAME, _COL_NAME), first, strict=False)):
        source, _ = locate_table(source, source.separator, 0, has_header=True)
    sheet = read_sheet(source)
    sheet = sheet.without(sheet.is_empty)
    columns = map(first.index, names) if is_named else (0, 1)
    rows, cols = (Axis.of(sheet, col, options.case or "keep") for col in columns)
    return rows, cols
