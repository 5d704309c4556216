"""The cells of a column that is not plain numbers, read once for each distinct value."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.values import is_number
from discretemc.tables import spelling

_NUMBERS = {"integer", "floating", "mixed-integer-float", "integer-na", "decimal"}
_DURATIONS = {"timedelta", "timedelta64"}


def _as_number(value: Any) -> float:
    return float(value) if is_number(value) else np.nan


def _as_word(value: Any) -> str:
    return spelling.as_word(value if isinstance(value, str) else str(value))


def numbers_of(codes: Sequence[Any]) -> Floats:
    """Each code for a gap as a number, whether it is given as one or as text; else NaN."""
    return spelling.read_numbers(map(_as_word, codes))


def is_same_scale(levels: Sequence[Any], others: Sequence[Any]) -> bool:
    return list(map(_as_word, levels)) == list(map(_as_word, others))


def is_duration(column: pd.Series) -> bool:
    if column.dtype == object:
        return bool(pd.api.types.infer_dtype(column, skipna=True) in _DURATIONS)
    return bool(column.dtype.kind == "m")


def plain_numbers(column: pd.Series) -> Floats | None:
    """The column as floats if it holds only numbers, decimals or durations, in seconds."""
    if is_duration(column):
        spans = pd.to_timedelta(column) if column.dtype == object else column
        return np.asarray(spans.dt.total_seconds().to_numpy(float, na_value=np.nan))
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind not in "iufO":
        return None
    if pd.api.types.infer_dtype(column, skipna=True) not in _NUMBERS:
        return None
    return np.asarray(column.to_numpy(object, na_value=np.nan), float)


class Distinct:
    """A column's distinct ``values``, and what each of them is. Blank cells are not among them."""

    def __init__(self, column: pd.Series, missing: tuple[Any, ...] = ()) -> None:
        self.column, self.missing = column, missing
        try:
            self.codes, distinct = pd.factorize(column)
        except TypeError, NotImplementedError:  # lists and dicts have no hash
            self.codes, distinct = pd.factorize(column.astype(object).map(str, na_action="ignore"))
        self.values: NDArray[Any] = distinct.astype(object).to_numpy()
        self.inferred = pd.api.types.infer_dtype(self.values, skipna=True)
        self.counts: Integers = np.bincount(self.codes + 1, minlength=len(distinct) + 1)[1:]

    def by_row(self, of_value: NDArray[Any], if_blank: Any) -> NDArray[Any]:
        return np.append(of_value, if_blank)[self.codes]

    def first_row(self, is_wanted: Bools) -> int:
        return int(self.by_row(is_wanted, False).argmax())

    @cached_property
    def words(self) -> NDArray[Any]:
        return np.fromiter(map(_as_word, self.values), object, len(self.values))

    @cached_property
    def is_text(self) -> Bools:
        return np.array([isinstance(value, str) for value in self.values], bool)

    def _is_among(self, words: Any) -> Bools:
        return np.array([word in words for word in self.words], bool)

    @cached_property
    def is_censored(self) -> Bools:
        """Cells such as <0.5."""
        return ~np.isnan(self._censored)

    @cached_property
    def _censored(self) -> Floats:
        return np.fromiter(map(spelling.read_censored, self.words), float, len(self.words))

    @cached_property
    def _exact(self) -> Floats:
        numbers = np.empty(len(self.values))
        numbers[self.is_text] = spelling.read_numbers(self.words[self.is_text])
        numbers[~self.is_text] = list(map(_as_number, self.values[~self.is_text]))
        return numbers

    @cached_property
    def numbers(self) -> Floats:
        """The number that each value is or counts as, or NaN."""
        return np.where(self.is_censored, self._censored, self._exact)

    def matches(self, codes: Sequence[Any]) -> Bools:
        if not codes:
            return np.zeros(len(self.values), bool)
        return self._is_among(set(map(_as_word, codes))) | np.isin(self._exact, numbers_of(codes))

    @cached_property
    def is_code(self) -> Bools:
        """Values that the user declared to mean a gap."""
        return self.matches(self.missing)

    @cached_property
    def is_gap(self) -> Bools:
        return self.is_code | self._is_among(spelling.GAPS)

    @cached_property
    def is_non_answer(self) -> Bools:
        return self._is_among(spelling.NON_ANSWERS) & ~self.is_gap

    @cached_property
    def is_answer(self) -> Bools:
        return ~self.is_gap & ~self.is_non_answer

    def ranks(self, levels: Sequence[Any]) -> Integers:
        """Each value's position among the levels, or -1. Letter case counts only if it must."""
        exact = {level: rank for rank, level in enumerate(levels)}
        loose = {_as_word(level): rank for level, rank in exact.items()}
        ranks = [
            exact.get(value, loose.get(word, -1))
            for value, word in zip(self.values, self.words, strict=True)
        ]
        return np.array(ranks, np.intp)

    def as_spelled(self, levels: Sequence[Any]) -> list[Any]:
        """The levels, each as the column most often spells it."""
        spelled, ranks = list(levels), self.ranks(levels)
        for value in np.argsort(self.counts, kind="stable"):
            if ranks[value] >= 0 and self.is_text[value]:
                spelled[ranks[value]] = self.values[value].strip()
        return spelled
