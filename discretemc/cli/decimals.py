"""Each column's decimal mark. The library is given plain numbers, and its fills get the mark."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Integers
from discretemc.cli.messages import quoted
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_stored, as_text, is_number, marks_of, plain_number
from discretemc.tables.spelling import is_gap

_MOST_JUDGED = 300
_GROUPING = ",'\u2019 \xa0\u202f\u2009"
_LIMIT_SIGNS = "<>=\u2264\u2265 "
_CHOICES = re.compile(r"\d+(,\d+)+")


def _is_list_of_choices(texts: list[str]) -> bool:
    """Whether commas join the answers to a "select all" question, as in 1, 4 and 1,4."""
    lists = [text.strip().split(",") for text in texts if _CHOICES.fullmatch(text.strip())]
    if not lists or not all(list(map(int, items)) == sorted({*map(int, items)}) for items in lists):
        return False
    if any(len(items) > 2 for items in lists):
        return not all(is_number(",".join(items)) for items in lists)
    second = {items[1] for items in lists}
    alone = set(map(str.strip, texts))
    is_halves = second == {"5"}
    return not is_halves and 2 * len(second & alone) > len(second)


def _marked_numbers(texts: list[str]) -> list[str]:
    """In a column that is mostly numbers, some of those with a point, a comma or grouping."""
    judged = [text for text in texts[:_MOST_JUDGED] if not is_gap(text)]
    if 2 * sum(is_number(text.lstrip(_LIMIT_SIGNS)) for text in judged) < len(judged):
        return []
    marked = (text for text in texts if not text.isdecimal() and is_number(text))
    return list(islice((t for t in marked if set(t.strip()) & {".", *_GROUPING}), _MOST_JUDGED))


def _shown_mark(numbers: list[str]) -> str | None:
    """The mark that most of the numbers call for; None if none does, as 1,234 and 1 234."""
    votes = [marks for marks in map(marks_of, numbers) if len(marks) == 1]
    return mode(votes) if votes else None


def _refuse(sheet: Sheet, col: int, text: str, complaint: str) -> NoReturn:
    codes, texts = sheet.distinct(col)
    row = int(np.argmax(codes == texts.index(text)))
    raise ValueError(f"{sheet.place(row, col)}: {quoted(text)} {complaint}")


def _plain(sheet: Sheet, col: int, text: str, mark: str) -> str:
    if text.isdecimal():
        return text
    number = text.lstrip(_LIMIT_SIGNS)
    plain = plain_number(number, mark)
    if plain is None and is_number(number):
        complaint = f"needs the decimal mark {marks_of(number)!r}, but its column has {mark!r}"
        _refuse(sheet, col, text, f"{complaint}; correct it, or give --decimal")
    return text if plain is None else text.removesuffix(number) + plain


@dataclass(frozen=True)
class PlainTable:
    """Some columns of a sheet as the library takes them, under the sheet's ``keys``."""

    sheet: Sheet
    frame: pd.DataFrame
    marks: dict[int, str]
    """The decimal mark of each column whose cells were rewritten."""

    def respell(self, col: int, fills: Any) -> Any:
        """The library's fills for a column, as that column of the file has such cells."""
        if col not in self.marks:
            return fills
        cells, plain = self.sheet.cells[col], self.frame[self.sheet.keys[col]]
        firsts = np.flatnonzero(~plain.duplicated())
        known = dict(zip(plain.iloc[firsts], cells.iloc[firsts], strict=True))
        if any(isinstance(cell, bool) for cell in known.values()):
            known |= {"true": True, "false": False}
        stores_numbers = self.sheet.kind == "workbook" or cells.dtype.kind in "iuf"

        def respelled(text: str) -> Any:
            if text in known:
                return known[text]
            if stores_numbers:
                return as_stored(text)
            return text.replace(".", self.marks[col]) if is_number(text) else text

        codes, texts = pd.factorize(np.asarray(fills, object))
        return np.array([respelled(text) for text in texts], object)[codes]

    def with_fills(self, fills: dict[int, tuple[Integers, Any]]) -> pd.DataFrame:
        """The sheet's cells with the library's fills: for each column, the rows and the values."""
        cells = self.sheet.cells
        if self.sheet.kind != "typed":
            filled = cells[list(fills)].to_numpy(object, copy=True)
            for place, (col, (rows, values)) in enumerate(fills.items()):
                filled[rows, place] = np.asarray(self.respell(col, values), object)
            block = pd.DataFrame(filled, cells.index, list(fills), dtype=object, copy=False)
            return pd.concat([cells.drop(columns=block.columns), block], axis=1)[cells.columns]
        columns = {}
        for col, (rows, values) in fills.items():
            filled = cells[col].to_numpy(object, copy=True)
            filled[rows] = np.asarray(self.respell(col, values), object)
            is_category = isinstance(values.dtype, pd.CategoricalDtype)  # it may have gained one
            columns[col] = pd.array(filled, values.dtype if is_category else cells[col].dtype)
        return replaced(cells, columns)


def _find_marks(
    sheet: Sheet, texts: dict[int, list[str]], given: str | None, has_semicolons: bool
) -> dict[int, str]:
    """Each column's own mark or, if it shows none, the one that the other columns agree on."""
    numbers = {
        col: _marked_numbers(own)
        for col, own in texts.items()
        if given == "," or not _is_list_of_choices(own)
    }
    shown = {col: _shown_mark(own) for col, own in numbers.items()}
    agreed = set(shown.values()) - {None}
    usual = given or (agreed.pop() if len(agreed) == 1 else None)
    marks = {}
    for col, own in numbers.items():
        mark = shown[col] or usual
        unsure = [text for text in own if "," in text or (has_semicolons and "." in text)]
        if mark is None and unsure:
            advice = "give the decimal mark: --decimal . or --decimal ,"
            _refuse(sheet, col, unsure[0], f"may have decimals or thousands; {advice}")
        is_grouped = any(set(text.strip()) & set(_GROUPING) for text in own)
        if is_grouped or (mark == "," and any(map(is_number, texts[col][:_MOST_JUDGED]))):
            marks[col] = mark or "."
    return marks


def plain_table(
    sheet: Sheet,
    cols: list[int],
    decimal: str | None,
    ignored: Collection[int] = (),
    *,
    as_texts: bool = False,
) -> PlainTable:
    """Those columns, with numbers written plainly and the file's declared gaps blank.

    A typed file's columns keep their types, unless they are wanted ``as_texts``.
    """
    cells = sheet.cells if len(cols) == sheet.width else sheet.cells[cols]
    columns: dict[int, Any] = {
        c: own[cells.index] for c, own in sheet.meanings.items() if c in cols
    }
    has_semicolons = getattr(sheet.dialect, "separator", "") == ";"
    marks = {}
    if sheet.may_group_digits or has_semicolons or (decimal == "," and sheet.kind == "text"):
        distinct = {col: sheet.distinct(col) for col in cols if col not in ignored}
        texts = {col: own for col, (_, own) in distinct.items()}
        marks = _find_marks(sheet, texts, decimal, has_semicolons)
        for col, mark in marks.items():
            plain = [_plain(sheet, col, text, mark) for text in texts[col]]
            columns[col] = np.array(plain, object)[distinct[col][0]]
    if sheet.kind == "workbook" or (sheet.kind == "typed" and as_texts):
        for col in set(cols) - set(marks):
            own = columns.get(col, cells[col])
            columns[col], marks[col] = np.array(list(map(as_text, own)), object), "."
    frame = replaced(cells, columns).reset_index(drop=True)
    return PlainTable(sheet, frame.set_axis([sheet.keys[col] for col in cols], axis=1), marks)


def replaced(cells: pd.DataFrame, columns: dict[int, Any]) -> pd.DataFrame:
    """A copy of the cells with those columns in place of their own."""
    if not columns:
        return cells
    new = {
        col: pd.Series(values, cells.index, values.dtype, copy=False)
        for col, values in columns.items()
    }
    return pd.concat([cells.drop(columns=list(new)), pd.DataFrame(new)], axis=1)[cells.columns]
