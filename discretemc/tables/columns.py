"""What one column is, judged by its dtype and its distinct values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats
from discretemc._utils.records import record
from discretemc.data.labels import plain
from discretemc.data.scales import Scale
from discretemc.data.values import declare, is_number, own_scale
from discretemc.tables import spelling
from discretemc.tables.cells import Distinct
from discretemc.tables.errors import listed, stray_error
from discretemc.tables.options import Options

USED_ROLES = ("filled", "predictor")
MOST_CATEGORIES = 50
STRAY = "mostly numbers, but "
_DATES = {"date", "datetime", "datetime64", "time", "period"}
_NO_ORDER = "categories with no order; if they have one, give it with levels="
_LONGEST_CODE = 3
_MOST_SINGLES = 0.1
TICKS = "one value and blanks, as in a tick box, where a blank may mean no; levels= has it filled"


@record("column")
@dataclass(frozen=True)
class Column:
    """How one column of a table is read.

    Attributes
    ----------
    name
        Its label.
    role : str
        ``"filled"``: learned from, and its gaps are filled. ``"predictor"``: learned from, but
        its gaps stay. Any other is neither learned from nor filled: ``"id"``, ``"text"``,
        ``"date"``, ``"ignored"`` or ``"empty"``.
    reason : str
        Why it has that role and kind.
    kind : "nominal", "ordered", "whole", "real" or None
    levels : tuple or None
        The values of a nominal or ordered column; those of an ordered one rise.
    words : tuple or None
        The levels again, if they are words or categories. A method sees them as 0, 1, 2...
    missing : tuple
        The declared codes that mean a gap.
    is_declared : bool
        Whether the user gave its levels, so that any other value is an error.
    is_guessed : bool
        Whether its levels are only the words seen, so that another in a new row is let be.
    """

    name: Any
    role: str
    reason: str
    kind: str | None = None
    levels: tuple[Any, ...] | None = None
    words: tuple[Any, ...] | None = None
    missing: tuple[Any, ...] = ()
    is_declared: bool = False
    is_guessed: bool = False

    @property
    def is_used(self) -> bool:
        """Whether a method learns from the column."""
        return self.role in USED_ROLES


@dataclass(frozen=True)
class Verdict:
    """A column's role, and the scale that its dtype, its words or the user gave it, if any."""

    role: str
    reason: str
    scale: Scale | None = None
    is_declared: bool = False
    is_guessed: bool = False

    @classmethod
    def declared(cls, scale: Scale) -> Verdict:
        return cls("filled", "declared", scale, is_declared=True)

    @property
    def is_used(self) -> bool:
        return self.role in USED_ROLES

    def remarking(self, remark: str) -> Verdict:
        return replace(self, reason=f"{self.reason}; {remark}")

    def column(
        self, name: Any, missing: tuple[Any, ...], kind: str | None = None, levels: Any = None
    ) -> Column:
        """The column, given the kind and levels of its scale if it has one."""
        words = self.scale.names if self.scale and self.is_used else None
        flags = self.is_declared, self.is_guessed
        return Column(name, self.role, self.reason, kind, levels, words, missing, *flags)


EMPTY = Verdict("empty", "nothing in it")
DATES = Verdict("date", "dates or times")


def _in_words(words: Any) -> Scale:
    return Scale(np.arange(float(len(words))), True, tuple(words))


def judge(cells: Distinct, position: int, options: Options) -> Verdict:
    """The verdict on a column that is not plain numbers."""
    column = cells.column
    if position in options.nominal:
        return _nominal(cells, "declared nominal", is_declared=True)
    if position in options.scales:
        return _declared(cells, options.scales[position])
    if cells.inferred in _DATES:
        return DATES
    if scale := _best_suited(cells, options.word_scales):
        return _declared(cells, scale)
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if cells.inferred == "boolean":
        return Verdict("filled", "true or false", own_scale(column) or declare([0, 1]))
    if is_category and column.dtype.ordered:
        return _ordered_categories(cells, options)
    if not cells.is_answer.any() and not cells.is_non_answer.any():
        return EMPTY
    if order := spelling.known_order(set(cells.words[cells.is_answer])):
        reason = f"answers on a usual scale{_aside(cells)}"
        return Verdict("filled", reason, _in_words(cells.as_spelled(order)), is_guessed=True)
    if is_category and not options.from_text and (_recur(cells) or _are_few(cells)):
        return _nominal(cells, _NO_ORDER)
    return _numbers_or_text(cells, options)


def _aside(cells: Distinct) -> str:
    kept = cells.values[cells.is_non_answer]
    return f"; {listed(kept)} is kept, and tells nothing" if len(kept) else ""


def _declared(cells: Distinct, scale: Scale) -> Verdict:
    if scale.names:
        scale = replace(scale, names=tuple(cells.as_spelled(scale.names)))
    return Verdict.declared(scale)


def _best_suited(cells: Distinct, scales: list[Scale]) -> Scale | None:
    """The scale of words that most answers are on. A column may merely share a word with one."""
    best, most = None, 0
    for scale in scales:
        is_level = cells.ranks(scale.names or ()) >= 0
        is_other = cells.is_answer & ~is_level
        n_on_scale = int(cells.counts[is_level].sum())
        is_suited = n_on_scale >= cells.counts[is_other].sum() or is_level.sum() >= is_other.sum()
        if is_suited and n_on_scale > most:
            best, most = scale, n_on_scale
    return best


def _ordered_categories(cells: Distinct, options: Options) -> Verdict:
    categories = cells.column.dtype.categories
    if categories.dtype.kind in "iuf" and options.number_scale:
        return Verdict.declared(options.number_scale)
    # Statistics packages list "Don't know" and the codes for gaps after the scale itself.
    listing = Distinct(pd.Series(categories), cells.missing)
    answers = np.flatnonzero(listing.is_answer)
    if not len(answers):
        return EMPTY
    is_kept = ~listing.is_code
    is_kept[: answers[0]] = is_kept[answers[-1] + 1 :] = False
    scale = own_scale(pd.Series(pd.Categorical([], categories[is_kept], ordered=True)))
    is_whole_list = is_kept.all()
    return Verdict("filled", "ordered categories" + ("" if is_whole_list else _aside(cells)), scale)


def _are_few(cells: Distinct) -> bool:
    return bool(np.count_nonzero(cells.is_answer) <= MOST_CATEGORIES)


def _recur(cells: Distinct) -> bool:
    """Whether the values are categories, and not free text, in which many cells are unique."""
    counts = cells.counts[~cells.is_gap]
    if len(counts) > counts.sum() / 2:
        return False
    return _are_few(cells) or bool(np.count_nonzero(counts == 1) <= _MOST_SINGLES * counts.sum())


def _commonest_spellings(cells: Distinct) -> list[Any]:
    """One value for each category. Letter case tells apart only short codes, such as Aa and AA."""
    spellings: dict[Any, Any] = {}
    answers = np.flatnonzero(cells.is_answer)
    for answer in answers[np.argsort(-cells.counts[answers], kind="stable")]:
        key = value = plain(cells.values[answer])
        if isinstance(value, str):
            key = value.strip() if len(value.strip()) <= _LONGEST_CODE else cells.words[answer]
        spellings.setdefault(key, value)
    return list(spellings.values())


def _nominal(cells: Distinct, reason: str, *, is_declared: bool = False) -> Verdict:
    values = _commonest_spellings(cells)
    if not values:
        return EMPTY
    categories = sorted(values, key=None if all(map(is_number, values)) else str)
    scale = replace(_in_words(categories), is_nominal=True)
    has_blanks = cells.counts[cells.is_answer].sum() < len(cells.codes)
    if len(values) == 1 and has_blanks and not is_declared:
        return Verdict("predictor", TICKS, scale, is_guessed=True)
    return Verdict(
        "filled", reason + _aside(cells), scale, is_declared=is_declared, is_guessed=True
    )


def _numbers_or_text(cells: Distinct, options: Options) -> Verdict:
    is_number = cells.is_answer & ~np.isnan(cells.numbers)
    is_other = cells.is_answer & ~is_number
    n_numbers = cells.counts[is_number & ~cells.is_censored].sum()
    n_others = cells.counts[is_other].sum()
    first_words = cells.words[cells.is_answer & cells.is_text][:100]
    if options.number_scale is None and any(map(spelling.is_code, first_words)):
        return Verdict("id", "codes such as 007, which are no quantities")
    if n_numbers and not n_others:
        if cells.is_censored.any():
            kept = listed(cells.values[cells.is_censored])
            reason = f"numbers; {kept} is kept, and counts as a value at that end"
            return Verdict("filled", reason, declare("continuous"))
        reason = "numbers written as text" if len(first_words) else "numbers"
        return Verdict("filled", reason + _aside(cells), options.number_scale)
    others = cells.words[is_other][:100]
    if n_others and all(map(spelling.is_list, others)):
        return Verdict("text", f"lists such as {cells.values[is_other][0]!r}")
    # Drives of 4, f and r are categories, even if most are 4.
    are_categories = is_other.sum() > is_number.sum() and cells.counts[is_other].min() > 1
    if n_others and n_numbers >= n_others and not are_categories:
        return _stray_word(cells, is_other, options.from_text)
    if n_others and all(map(spelling.is_date, others)):
        return Verdict("date", "dates written as text")
    if _recur(cells):
        return _nominal(cells, _NO_ORDER)
    return Verdict("text", "text; if it is answers in order, give that with levels=")


def _stray_word(cells: Distinct, is_other: Bools, is_error: bool) -> Verdict:
    column, row = cells.column, cells.first_row(is_other)
    error = stray_error(column, row, "is not a number")
    if is_error:
        raise error
    return Verdict("text", f"{STRAY}{error}")


def encode(cells: Distinct, column: Column) -> tuple[Floats, Bools]:
    """A used column as floats, with NaN wherever it tells nothing, and where its gaps are."""
    if column.words:
        ranks = cells.ranks(column.words)
        numbers = np.where((ranks < 0) | cells.is_code, np.nan, ranks)
        complaint = f"is not among the levels {list(column.words)}"
    else:
        numbers = np.where(cells.is_gap, np.nan, cells.numbers)
        complaint = "is not a number"
    is_gap = cells.is_gap & np.isnan(numbers)  # a level may be spelled like a gap
    is_stray = np.isnan(numbers) & ~is_gap
    if not column.is_declared:
        is_stray &= ~cells.is_non_answer
    if is_stray.any() and not column.is_guessed:
        raise stray_error(cells.column, cells.first_row(is_stray), complaint)
    return cells.by_row(numbers, np.nan), cells.by_row(is_gap, True)
