"""How a cell is written in a file: a number's marks, an id, a formula."""

import re
import unicodedata
from datetime import datetime, time
from typing import Any

import pandas as pd

from discretemc.tables.spelling import as_word

_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
# Codes such as 007, and those too long for a float to hold, must stay text.
_STORABLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?")
# Signs alone, as on a scale from -- to ++, and signed numbers are no formulas.
_FORMULA = re.compile(r"\s*(?![-+/\s]*$|[-+][\d.,\s]+(?:[eE][-+]?\d+)?%?\s*$|[=@]\s*$)[-=+@]")


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this cell."""
    return _FORMULA.match(text) is not None


def as_id(text: str) -> str:
    """An id without what it does not show: outer spaces, a formula's guard, split accents."""
    text = text.strip()
    if text.startswith("'") and is_formula(text[1:]):
        text = text[1:]
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def as_text(cell: Any) -> str:
    """A typed cell as a text file would have it."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, datetime) and cell.time() == time() and cell.tzinfo is None:
        return str(cell.date())
    return str(cell).removesuffix(".0")


def as_stored(text: str) -> Any:
    """Text as a typed file would have it: a number if it plainly is one, and None if blank."""
    plain = text.strip()
    if _STORABLE_NUMBER.fullmatch(plain):
        return int(plain) if plain.lstrip("-").isdecimal() else float(plain)
    return text if plain else None


def marks_of(text: str) -> str:
    """The decimal marks under which the text is a number: both, one or neither."""
    word = as_word(text)
    return "".join(mark for mark, number in _NUMBERS.items() if number.fullmatch(word))


def is_number(text: str) -> bool:
    return bool(marks_of(text))


def plain_number(text: str, mark: str) -> str | None:
    """The number with a decimal point and no grouping; None if with that mark it is no number."""
    word = as_word(text)
    if not _NUMBERS[mark].fullmatch(word):
        return None
    return re.sub(rf"[^-+\de{mark}]", "", word).replace(",", ".")
