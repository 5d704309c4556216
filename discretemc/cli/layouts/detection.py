"""Whether a sheet is a long list of cells, and which of its columns make it one."""

import re

import pandas as pd

from discretemc._utils.arrays import Integers
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import is_number
from discretemc.data.network import count_cells
from discretemc.tables.evidence import is_named_as_id
from discretemc.tables.spelling import as_word, is_gap

ROW_NAME = re.compile(
    "(row|user|person|respondent|subject|participant|patient|customer|student|rater|source|from)?"
    "[ _.-]?(id)?"
)
COL_NAME = re.compile(
    "(col|column|item|movie|film|product|book|song|artist|question|variable|target|to)[ _.-]?(id)?"
)
_OCCASION_NAME = re.compile("visit|wave|time|timepoint|occasion|session|week|month|year")
_VALUE_NAME = re.compile("value|rating|score|stars|answer|response|resp|weight|count")
_GLANCE = 100_000
_MOST_COLUMNS_JUDGED = 50
_FEWEST_NAMELESS_LINES = 30


def _named(sheet: Sheet, pattern: re.Pattern[str]) -> list[int]:
    return [
        col for col, name in enumerate(sheet.names) if name and pattern.fullmatch(as_word(name))
    ]


def _codes(sheet: Sheet, col: int) -> Integers:
    return pd.factorize(sheet.cells[col].iloc[:_GLANCE], use_na_sentinel=False)[0]


def _repeats(sheet: Sheet, col: int) -> bool:
    codes = _codes(sheet, col)
    return codes.max() + 1 < len(codes)


def _is_numeric(sheet: Sheet, col: int) -> bool:
    return all(is_number(text) or is_gap(text) for text in sheet.examples(col)[:100])


def _may_be_ids(sheet: Sheet, col: int) -> bool:
    """Whether the column has no gap and no fraction."""
    texts = sheet.examples(col)
    if _is_numeric(sheet, col):
        return all(text.strip().removesuffix(".0").isdecimal() for text in texts)
    return all(map(str.strip, texts))


def _are_crossed(sheet: Sheet, ids: list[int]) -> bool:
    """Whether each of the two columns repeats its ids, while their pairs seldom repeat."""
    if not all(_may_be_ids(sheet, col) for col in ids):
        return False
    rows, cols = (_codes(sheet, col) for col in ids)
    n_pairs = count_cells(rows, cols)
    fewer, more = sorted([rows.max() + 1, cols.max() + 1])
    return n_pairs >= 0.9 * len(rows) and more < len(rows) and fewer <= 0.75 * len(rows)


def _is_surely_long(sheet: Sheet, ids: list[int], others: list[int], has_value_name: bool) -> bool:
    """Whether crossed columns are ids and no items. ``others`` are neither they nor the value."""
    named = _named(sheet, ROW_NAME) + _named(sheet, COL_NAME) + _named(sheet, _OCCASION_NAME)
    is_id = [c in named or is_named_as_id(sheet.names[c]) or not _is_numeric(sheet, c) for c in ids]
    spare = [c for c in others if _is_numeric(sheet, c) and not is_named_as_id(sheet.names[c])]
    if not sheet.header:  # a fourth column with no gaps is a time, as in MovieLens
        is_enough = all(is_id) or len(sheet.cells) >= _FEWEST_NAMELESS_LINES
        return is_enough and all(_may_be_ids(sheet, col) for col in spare)
    if has_value_name and all(_may_be_ids(sheet, col) for col in spare):
        return any(is_id)
    return all(is_id) and not spare


def long_columns(sheet: Sheet, is_told: bool) -> list[int] | None:
    """The columns of the row ids, column ids and values; None for a wide table."""
    sheet = sheet.without(sheet.empty_rows)
    row_names = sorted(_named(sheet, ROW_NAME), key=lambda col: as_word(sheet.names[col]) == "id")
    ids, value = row_names[:1] + _named(sheet, COL_NAME)[:1], _named(sheet, _VALUE_NAME)[:1]
    used = [col for col in range(min(sheet.width, _MOST_COLUMNS_JUDGED)) if not sheet.is_blank(col)]
    if sheet.header and not sheet.names[0] and not _repeats(sheet, 0):
        used = used[1:]  # the line numbers that pandas and R write
    if len(ids) == 2 and value and (len(used) <= 4 or _repeats(sheet, ids[0])):
        return ids + value
    if len(ids) < 2:
        ids = [col for col in used if col not in value][:2]
    columns = ids + (value or [col for col in used if col not in ids][:1])
    if is_told and len(columns) < 3:
        raise ValueError(f"{sheet.name} needs three columns to be a long list")
    if is_told:
        return columns
    if len(used) not in (3, 4) or not _are_crossed(sheet, ids):
        return None
    if _is_surely_long(sheet, ids, [col for col in used if col not in columns], bool(value)):
        return columns
    raise ValueError(
        f"{sheet.name} may be a long list, with ids in columns {sheet.labels(ids)}, or a "
        "wide table; say which with --layout long or --layout wide"
    )
