"""The options that speak of columns, as the library's keywords."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from discretemc.cli.messages import listed, quoted
from discretemc.cli.spelling import as_stored, as_text, plain_number
from discretemc.tables.spelling import as_word, is_gap

_KINDS = ("continuous", "nominal")


class Columns:
    """Finds a column by its name, in any letter case, or by its position from 1."""

    def __init__(self, file: str, names: Sequence[str]) -> None:
        self.file, self.names = file, list(names)

    def get(self, text: str) -> str | None:
        for form in (str.strip, as_word):
            forms = list(map(form, self.names))
            if form(text) in forms:
                return self.names[forms.index(form(text))]
        if text.strip().isdecimal() and 1 <= int(text) <= len(self.names):
            return self.names[int(text) - 1]
        return None

    def find(self, text: str) -> str:
        name = self.get(text)
        if name is None:
            known = listed(list(map(quoted, self.names)))
            raise ValueError(f"{self.file} has no column {text.strip()!r}, only {known}")
        return name

    def find_all(self, text: str) -> list[str]:
        """The columns in a list with commas, which a name may hold too."""
        parts, found = text.split(","), []
        while parts:
            n = next((n for n in range(len(parts), 1, -1) if self.get(",".join(parts[:n]))), 1)
            found.append(self.find(",".join(parts[:n])))
            del parts[:n]
        return found

    def split(self, text: str) -> tuple[str | None, str]:
        """``[COLUMN=]VALUES`` as its two parts. Either may hold an equals sign."""
        for position in reversed(range(len(text))):
            if text[position] == "=" and (name := self.get(text[:position])):
                return name, text[position + 1 :]
        before, _, after = text.partition("=")
        if before and after and not set(before) & set(",;<>"):
            self.find(before)  # raises, with the names that there are
        return None, text


def _values(listing: str) -> list[str]:
    """Values with commas between them or, if they hold commas, semicolons."""
    items = [item.strip() for item in listing.split(";" if ";" in listing else ",")]
    return [("," in item and plain_number(item, ",")) or item for item in items if item]


def _levels(texts: list[str], columns: Columns) -> dict[str | None, Any]:
    levels: dict[str | None, Any] = {}
    for name, listing in map(columns.split, texts):
        values = _values(listing)
        if listing not in _KINDS and len(set(map(as_word, values))) < max(2, len(values)):
            raise ValueError(f"--levels needs two or more different values, not {quoted(listing)}")
        numbers = [plain_number(value, ".") for value in values]
        declared: Any = values
        if listing in _KINDS:
            declared = listing
        elif all(numbers):
            declared = [as_stored(f"{float(number):.15g}") for number in numbers if number]
        levels[name] = declared if name else [*levels.get(None, []), declared]
    return levels


def codes_by_column(texts: list[str], columns: Columns) -> dict[str | None, list[str]]:
    codes: dict[str | None, list[str]] = {}
    for name, listing in map(columns.split, texts):
        codes.setdefault(name, []).extend(_values(listing))
    return codes


def _bounds(texts: list[str], columns: Columns) -> dict[str | None, Any]:
    bounds = {}
    for name, listing in map(columns.split, texts):
        try:
            ends = listing.split(";" if ";" in listing else ",")
            low, high = (float(end.replace(",", ".")) if end.strip() else None for end in ends)
        except ValueError:
            raise ValueError(
                f"--bounds takes [COLUMN=]LOW,HIGH, such as share=0,100, not {quoted(listing)}"
            ) from None
        bounds[name] = low, high
    return bounds


def shifts(options: Namespace, columns: Columns) -> dict[str, float]:
    amounts = {}
    for text in options.shift:
        name, amount = columns.split(text)
        number = plain_number(amount, "," if "," in amount else ".")
        if name is None or number is None:
            raise ValueError(f"--shift takes COLUMN=AMOUNT, such as pay=-500, not {quoted(text)}")
        amounts[name] = float(number)
    return amounts


def ignored(options: Namespace, columns: Columns) -> list[str]:
    return [name for text in options.ignore for name in columns.find_all(text)]


def schema_keywords(options: Namespace, columns: Columns) -> dict[str, Any]:
    """For ``Schema.infer``. Under the key None stands what is said of every column."""
    missing = {  # a mark such as NA is a gap anyway
        name: [code for code in codes if not is_gap(code)]
        for name, codes in codes_by_column(options.missing, columns).items()
        if not codes or not all(map(is_gap, codes))
    }
    return {
        "levels": _levels(options.levels, columns) or None,
        "missing": missing or None,
        "bounds": _bounds(options.bounds, columns) or None,
        "ignore": ignored(options, columns) or None,
    }


def grouping_keywords(options: Namespace, columns: Columns) -> dict[str, Any]:
    """``groups`` and ``time``. A command that lacks those options looks for neither."""
    given: dict[str, Any] = {
        option: getattr(options, option, False) for option in ("groups", "time")
    }
    return {option: text and columns.find(text) for option, text in given.items()}


def _holds(cells: pd.Series, values: list[str]) -> np.ndarray:
    def form(text: str) -> Any:
        number = plain_number(text, ".")
        return as_word(text) if number is None else float(number)

    wanted = set(map(form, values or [""]))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.array([form(as_text(cell)) in wanted for cell in distinct], bool)[codes]


def may_fill(options: Namespace, columns: Columns, frame: pd.DataFrame) -> pd.DataFrame | None:
    """The cells that ``--keep`` and ``--where`` leave free to be filled; None if that is all."""
    if not options.keep and not options.where:
        return None
    is_free = np.ones(frame.shape, bool)
    for name, values in codes_by_column(options.keep, columns).items():
        cols = [frame.columns.get_loc(name)] if name else list(range(frame.shape[1]))
        is_kept = np.column_stack([_holds(frame.iloc[:, col], values) for col in cols])
        if not is_kept.any():
            raise ValueError(f"--keep {listed(list(map(quoted, values)))} matches no cell")
        is_free[:, cols] &= ~is_kept
    for targets, condition in options.where:
        name, listing = columns.split(condition)
        if name is None:
            raise ValueError(f"--where needs a condition such as smokes=1, not {quoted(condition)}")
        is_met = _holds(frame[name], _values(listing))
        if not is_met.any():
            raise ValueError(f"--where {quoted(condition)} matches no row")
        is_free[:, frame.columns.get_indexer(columns.find_all(targets))] &= is_met[:, None]
    return pd.DataFrame(is_free, frame.index, frame.columns)
