"""What the cells of some columns mean: numbers, gaps, answers in words, or other text."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc.cli.messages import listed, quoted
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import GAPS, Notation, Texts, as_word, marks_of, shown_mark

_TWO_WAY_ANSWERS = (["no", "yes"], ["false", "true"])
_MISSING_CODES = (-99, -999, -9999)
_CONTINUOUS = "continuous"


@dataclass
class Values:
    """Columns of a sheet as numbers. Answers in words are numbered from 0.

    ``numbers`` and ``is_gap`` have a column for each of ``cols``. A cell that is NaN and no gap
    is text. The dicts are keyed by the sheet's columns.
    """

    sheet: Sheet
    cols: list[int]
    notation: Notation
    numbers: Floats
    is_gap: Bools
    levels: dict[int, Any] = field(default_factory=dict)
    words: dict[int, list[str]] = field(default_factory=dict)

    def spell(self, numbers: Floats, col: int) -> tuple[Integers, list[str]]:
        """Values for a column, as codes into texts that are spelled as the column's own are."""
        examples = self.sheet.examples(col)
        if col not in self.words:
            distinct, codes = np.unique(numbers, return_inverse=True)
            return codes, self.notation.write(distinct, examples)
        spelled = {as_word(text): text.strip() for text in reversed(examples)}
        return numbers.astype(np.intp), [spelled.get(as_word(w), w) for w in self.words[col]]

    def refuse(self, is_wrong: Bools, col: int, complaint: str) -> NoReturn:
        row = int(np.argmax(is_wrong))
        codes, texts = self.sheet.column(col)
        raise ValueError(f"{self.sheet.place(row, col)}: {quoted(texts[codes[row]])} {complaint}")


def _notation(sheet: Sheet, cols: list[int], given: str | None) -> Notation:
    examples = [(text, col) for col in cols[:500] for text in sheet.examples(col)[:100]]
    if mark := given or shown_mark(text for text, _ in examples):
        return Notation(mark, is_certain=True)
    if sheet.source.separator == ";":
        for text, col in examples:
            if "." in text and len(marks_of(text)) == 2:
                codes, texts = sheet.column(col)
                place = sheet.place(int(np.argmax((texts == text)[codes])), col)
                raise ValueError(f"{place}: {quoted(text)} {_why_no_number(text, Notation())}")
    return Notation()


def _why_no_number(text: str, notation: Notation) -> str:
    marks = marks_of(text)
    if len(marks) == 2:
        return "may have decimals or thousands; give the decimal mark: --decimal . or --decimal ,"
    if marks:
        return (
            f"needs the decimal mark {marks!r}, but the file was read with {notation.mark!r}; "
            "correct it, or give --decimal"
        )
    return (
        f"is not a number; correct it, or if it marks a gap give --missing {quoted(text.strip())}"
    )


def _declarations(sheet: Sheet, options: Namespace) -> tuple[dict[int, list[str]], list[list[str]]]:
    """The levels that were given for single columns, and those for any column that they fit."""
    by_column, general = {}, []
    for text in options.levels:
        name, _, rest = text.partition("=")
        is_named = bool(rest) and not {",", ";", "<", ">"} & set(name)
        listing = rest if is_named else text
        levels = [level.strip() for level in listing.split(";" if ";" in listing else ",")]
        words = set(map(as_word, levels))
        if levels != [_CONTINUOUS] and (len(words) < max(2, len(levels)) or "" in words):
            raise ValueError(f"--levels needs two or more different values, not {quoted(listing)}")
        if is_named:
            by_column[sheet.find(name)] = levels
        else:
            general.append(levels)
    return by_column, general


def _as_numbers(levels: list[str]) -> Any:
    """Declared levels as the library takes them, or None if they are words."""
    if levels == [_CONTINUOUS]:
        return _CONTINUOUS
    numbers = Notation().read_all(np.array([level.replace(",", ".") for level in levels], object))
    return numbers.tolist() if np.isfinite(numbers).all() else None


def _read_words(
    values: Values, position: int, codes: Codes, texts: Texts, scales: list[list[str]], must: bool
) -> list[str] | None:
    """Number a column's answers by the scale that most of them are on, if any, and return it."""
    col, is_gap = values.cols[position], values.is_gap[:, position]
    codes, distinct = pd.factorize(codes)
    examples = set(map(as_word, texts[distinct[:1000]]))
    scales = [scale for scale in scales if must or examples & set(map(as_word, scale))]
    if not scales:
        return None
    words = pd.Index([as_word(text) for text in texts[distinct]], object)
    ranks = [pd.Index(map(as_word, scale), object).get_indexer(words)[codes] for scale in scales]
    best = int(np.argmax([np.count_nonzero(rank >= 0) for rank in ranks]))
    scale, is_level = scales[best], ranks[best] >= 0
    is_stray = ~is_level & ~is_gap
    if is_stray.any():
        # A column may merely share a word with the scale, as yes, no, maybe does with no, yes.
        if not must and (is_stray.sum() > is_level.sum() or scale in _TWO_WAY_ANSWERS):
            return None
        values.refuse(is_stray, col, f"is not among the levels {listed(scale)}")
    values.numbers[:, position] = np.where(is_level, ranks[best], np.nan)
    values.is_gap[:, position] = ~is_level
    values.words[col], values.levels[col] = scale, list(range(len(scale)))
    return scale


def _declare(values: Values, codes: Codes, texts: Texts, options: Namespace) -> None:
    by_column, general = _declarations(values.sheet, options)
    worded = [scale for scale in general if not _as_numbers(scale)]
    numeric = [scale for scale in general if scale not in worded]
    if len(numeric) > 1:
        raise ValueError("say which column each scale of numbers is for: --levels COLUMN=1,2,3")
    for col in by_column.keys() - values.cols:
        raise ValueError(f"--levels names column {values.sheet.label(col)}, which is not filled")
    has_text = np.logical_or.reduce(np.isnan(values.numbers) & ~values.is_gap)
    for position, col in enumerate(values.cols):
        own = by_column.get(col)
        if own and not _as_numbers(own):
            _read_words(values, position, codes[:, position], texts, [own], must=True)
        elif has_text[position] and not own:
            scales = [*worded, *_TWO_WAY_ANSWERS]
            _read_words(values, position, codes[:, position], texts, scales, must=False)
        elif own or numeric:
            values.levels[col] = levels = _as_numbers(own or numeric[0])
            numbers = values.numbers[:, position]
            is_stray = ~values.is_gap[:, position]
            is_stray &= np.isnan(numbers) if levels == _CONTINUOUS else ~np.isin(numbers, levels)
            if is_stray.any():
                values.refuse(is_stray, col, f"is not among the levels {listed(own or numeric[0])}")
    for scale in worded:
        if scale not in values.words.values():
            raise ValueError(
                f"no column of {values.sheet.source.name} has the levels {listed(scale)}"
            )


def _check_numbers(values: Values, options: Namespace) -> None:
    """Refuse text in a column that is mostly numbers, and what is plainly a code for a gap."""
    numbers = values.numbers
    is_number = np.isfinite(numbers)
    n_numbers = np.count_nonzero(is_number, axis=0)
    n_others = len(numbers) - n_numbers - np.count_nonzero(values.is_gap, axis=0)
    for position in np.flatnonzero(n_others).tolist():
        col = values.cols[position]
        is_stray = ~is_number[:, position] & ~values.is_gap[:, position]
        strays = values.sheet.texts[values.sheet.codes[np.flatnonzero(is_stray)[:100], col]]
        if n_numbers[position] >= n_others[position] or all(map(marks_of, strays)):
            hint = ""
            if is_stray[0] and len(strays) == 1:
                hint = "; if this is a line of units or a second header, remove it"
            elif not position and len(values.cols) > 1:
                hint = "; for a column of ids give --id"
            values.refuse(is_stray, col, _why_no_number(strays[0], values.notation) + hint)
        numbers[:, position] = np.nan
    lowest = np.fmin.reduce(numbers, axis=0)
    is_suspect = np.isin(lowest, () if options.missing else _MISSING_CODES)
    for position in np.flatnonzero(is_suspect).tolist():
        col, column, code = values.cols[position], numbers[:, position], lowest[position]
        if col not in values.levels and not ((code < column) & (column < code / 9)).any():
            values.refuse(
                column == code,
                col,
                f"looks like a code for a gap; if so give --missing {code:g}, if not --missing ''",
            )


def read_values(sheet: Sheet, cols: list[int], options: Namespace) -> Values:
    notation = _notation(sheet, cols, options.decimal)
    if len(cols) == 1 and cols[0] not in sheet.measured:
        codes, texts = sheet.column(cols[0])
        codes = codes[:, None]
    else:
        codes, texts = sheet.codes.T[cols].T, sheet.texts
    is_used = np.zeros(len(texts), bool)
    is_used[codes.ravel("K")] = True
    numbers = np.full(len(texts), np.nan)
    numbers[is_used] = notation.read_all(texts[is_used])
    codes_for_gaps = notation.read_all(np.array(options.missing, object))
    gap_words = GAPS | set(map(as_word, options.missing))
    is_gap = np.isin(numbers, codes_for_gaps)
    unread: Integers = np.flatnonzero(is_used & ~np.isfinite(numbers))
    is_gap[unread] = [as_word(text) in gap_words for text in texts[unread]]
    numbers[is_gap | np.isinf(numbers)] = np.nan
    values = Values(sheet, cols, notation, numbers[codes], is_gap[codes])
    for position, col in enumerate(cols if sheet.measured else []):
        if (measured := sheet.measured.get(col)) is not None:
            values.is_gap[:, position] = gaps = np.isnan(measured) | np.isin(
                measured, codes_for_gaps
            )
            values.numbers[:, position] = measured
            if options.missing:
                values.numbers[gaps, position] = np.nan
    _declare(values, codes, texts, options)
    _check_numbers(values, options)
    return values
