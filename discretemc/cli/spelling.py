"""How people write numbers, gaps and words in a cell."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Floats

Texts = NDArray[np.object_]

GAPS = frozenset(["", "na", "n/a", "nan", "null", "#n/a", "<na>", ".", "?"])

_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_LEVEL_DECIMALS = 6
_SIGNS = "=+-@"
# Signs alone, as on a scale from -- to ++, and signed numbers are no formulas.
_FORMULA = re.compile(r"\s*(?![-+/\s]*$|[-+][\d.,\s]+(?:[eE][-+]?\d+)?%?\s*$|[=@]\s*$)[-=+@]")


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this cell."""
    return text.lstrip()[:1] in _SIGNS and _FORMULA.match(text) is not None


def as_id(text: str) -> str:
    """An id without what it does not show: outer spaces, a formula's guard, split accents."""
    text = text.strip()
    if text.startswith("'") and is_formula(text[1:]):
        text = text[1:]
    return text if text.isascii() else unicodedata.normalize("NFC", text)


@lru_cache(4096)
def as_word(text: str) -> str:
    """The form in which answers and column names are compared."""
    return unicodedata.normalize("NFKC", as_id(text)).casefold().replace("\u2212", "-")


def is_gap(text: str) -> bool:
    return as_word(text) in GAPS


def marks_of(text: str) -> str:
    """The decimal marks under which the text is a number: both, one or neither."""
    word = as_word(text)
    return "".join(mark for mark, number in _NUMBERS.items() if number.fullmatch(word))


def shown_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that most of the texts call for; None if none does, as 12 and 1,234."""
    votes = [marks_of(text) for text in texts if "." in text or "," in text]
    return max(".,", key=votes.count) if "." in votes or "," in votes else None


@dataclass(frozen=True)
class Notation:
    """A file's way with numbers. Thousands may be grouped only if the mark is certain."""

    mark: str = "."
    is_certain: bool = False

    @lru_cache(4096)  # noqa: B019  there are only four notations to keep alive
    def read(self, text: str) -> float:
        """The number, or NaN."""
        word = as_word(text)
        if not _NUMBERS[self.mark].fullmatch(word) or ("," in word and not self.is_certain):
            return np.nan
        digits = re.sub(rf"[^-+\de{self.mark}]", "", word)
        return float(digits.replace(",", "."))

    def read_all(self, texts: Texts) -> Floats:
        """As ``read``, and infinite for ``inf``. Plain numbers take pandas' fast path."""
        plain: Any = texts
        if self.mark == ",":
            plain = [text.replace(".", "x").replace(",", ".") for text in texts]
        numbers = np.array(pd.to_numeric(plain, errors="coerce"), float)
        others = np.flatnonzero(np.isnan(numbers))
        numbers[others] = [
            np.nan if text[:1].isalpha() else self.read(text) for text in texts[others]
        ]
        return numbers

    def write(self, numbers: Floats, examples: list[str]) -> list[str]:
        """Numbers in the style of the examples, with no more decimals than those have."""
        meanings = self.read_all(np.array(examples, object))
        spelled = list(map(str.strip, compress(examples, ~np.isnan(meanings))))
        known = dict(zip(meanings[~np.isnan(meanings)].tolist(), spelled, strict=True))
        decimals = max((len(text.partition(self.mark)[2]) for text in spelled[:50]), default=0)
        is_fixed = decimals > 0 and "e" not in "".join(spelled).lower()
        style = f"z.{decimals}f" if is_fixed else ".15g"
        # A level has few digits, and keeps them all.
        is_level = np.abs(
            numbers - numbers.clip(-1e15, 1e15).round(_LEVEL_DECIMALS)
        ) < 1e-14 * np.abs(numbers)
        return [
            known.get(number) or format(number, ".15g" if exact else style).replace(".", self.mark)
            for number, exact in zip(numbers.tolist(), is_level.tolist(), strict=True)
        ]
