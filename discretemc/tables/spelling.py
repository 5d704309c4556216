"""How people write numbers, gaps and answers in a cell."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Floats

GAPS = frozenset(
    ["", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "\\n", ".", "..", "?"]
    + ["#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"]  # spreadsheets
    + [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"]  # Stata and SAS
)
# Answers that are no gap, and yet have no place on the question's scale.
NON_ANSWERS = frozenset(
    {"don't know", "dont know", "do not know", "i don't know", "dk", "not sure", "unsure"}
    | {"no opinion", "can't say", "can't choose", "not applicable", "does not apply"}
    | {"refused", "no answer", "prefer not to say", "prefer not to answer"}
)


def _two_sided(low: str, high: str) -> str:
    return (
        f"completely {low}|extremely {low}|strongly {low}|very {low}|{low}|moderately {low}|"
        f"somewhat {low}|slightly {low}|neutral|undecided|neither|neither {high} nor {low}|"
        f"neither {low} nor {high}|slightly {high}|somewhat {high}|moderately {high}|{high}|"
        f"very {high}|strongly {high}|extremely {high}|completely {high}"
    )


# A column is on one of these scales if all its answers are. It need not use every one.
_SCALES = [
    scale.split("|")
    for scale in (
        "no|yes",
        "false|true",
        _two_sided("disagree", "agree"),
        _two_sided("dissatisfied", "satisfied"),
        _two_sided("unlikely", "likely"),
        _two_sided("unimportant", "important"),
        "never|almost never|very rarely|rarely|seldom|occasionally|sometimes|often|frequently|"
        "usually|very often|almost always|always",
        "very poor|very bad|poor|bad|fair|average|good|very good|excellent",
        "not at all|a little|slightly|somewhat|moderately|quite a bit|very|very much|extremely",
        "very low|low|medium|moderate|high|very high",
    )
]
_CENSORED = re.compile(r"([<>\u2264\u2265])=? *(.+)")
_CODE = re.compile(r"0\d\d+|\d{16,}")
_LIST = re.compile(r"\d+( *[,;|] *\d+)+")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?)([ t,].*)?")
_LEVEL_DECIMALS = 6


@lru_cache(4096)
def as_word(text: str) -> str:
    """The form in which answers are compared: no case, outer spaces or typographic variants."""
    word = unicodedata.normalize("NFKC", text).strip().casefold()
    return word.replace("\u2212", "-").replace("\u2019", "'")


def is_gap(text: str) -> bool:
    return as_word(text) in GAPS


def is_code(word: str) -> bool:
    """Whether digits name something, as in 007, or are too many for a quantity."""
    return _CODE.fullmatch(word) is not None


def is_list(word: str) -> bool:
    return _LIST.fullmatch(word) is not None


def is_date(word: str) -> bool:
    return _DATE.fullmatch(word) is not None


def read_numbers(words: Iterable[str]) -> Floats:
    """The number that each word spells; NaN for any other, and for infinity."""
    cells = np.fromiter(words, object)
    is_number = np.isfinite(np.asarray(pd.to_numeric(cells, errors="coerce"), float))
    numbers = np.full(len(cells), np.nan)
    numbers[is_number] = cells[is_number].astype(float)  # pandas may be off in the last digit
    return numbers


def read_censored(word: str) -> float:
    """What a cell such as <0.5 counts as: half a positive upper limit, or else the limit."""
    match = _CENSORED.fullmatch(word)
    if match is None:
        return np.nan
    (limit,) = read_numbers([match[2]])
    return float(limit / 2 if match[1] in "<\u2264" and limit > 0 else limit)


def known_order(words: set[str]) -> list[str] | None:
    """The words in rising order, if all are of one usual scale of answers."""
    for scale in _SCALES:
        if words and words <= set(scale):
            return scale if len(scale) == 2 else [word for word in scale if word in words]
    return None


def write_numbers(numbers: Floats, examples: list[str]) -> NDArray[Any]:
    """Numbers in the style of the examples, with no more decimals than those have."""
    meanings = read_numbers(map(as_word, examples))
    known = {
        number: text.strip()
        for number, text in zip(meanings.tolist(), examples, strict=True)
        if not np.isnan(number)
    }
    decimals = max((len(text.partition(".")[2]) for text in known.values()), default=0)
    has_exponent = any("e" in text.lower() for text in known.values())
    style = f"z.{decimals}f" if decimals and not has_exponent else ".15g"
    if not decimals and any(_CENSORED.match(as_word(text)) for text in examples):
        numbers = np.rint(numbers)  # beside "<5", whole numbers are read as reals
    distinct, codes = np.unique(numbers, return_inverse=True)
    # A level has few digits, and keeps them all.
    rounded = distinct.clip(-1e15, 1e15).round(_LEVEL_DECIMALS)
    is_level = np.abs(distinct - rounded) < 1e-14 * np.abs(distinct)
    texts = [
        known.get(number) or format(number, ".15g" if is_exact else style)
        for number, is_exact in zip(distinct.tolist(), is_level.tolist(), strict=True)
    ]
    return np.array(texts, object)[codes]
