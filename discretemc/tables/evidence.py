"""What the numbers of a table give away: ids, tick boxes, and codes that mean a gap."""

import re
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats

_THING = (
    "row|user|person|respondent|subject|participant|customer|student|rater|source|col|column|"
    "item|movie|film|product|book|song|artist|question|variable|target|record|case|response|patient"
)
_ID_NAME = re.compile(
    rf"(?i:(.*[ _.-]|{_THING})?id|id[ _.-].*|index|rownames|timestamp|unnamed: 0)|.*[a-z]I[dD]"
)
_FIRST_ID_NAME = re.compile(
    "(?i)|name|row|user|person|respondent|subject|participant|customer|student|rater|source|from"
)
_FEWEST_ROWS = 10
_FEWEST_TICKS = 5
_GLANCE = 5000

_USUAL_CODES = (-99, -999, -9999)
_LONG_CODES = [sign * code for sign in (1, -1) for code in (777, 888, 997, 998, 999)]
_LONG_CODES += [sign * code for sign in (1, -1) for code in (7777, 8888, 9998, 9999, 99999, 999999)]
_SHORT_CODES = [-9, -8, -7] + [sign * code for sign in (1, -1) for code in (66, 77, 88, 97, 98, 99)]
CODES = np.array(_SHORT_CODES + _LONG_CODES, float)
_TOP_OF_SHORT_SCALE = 11
_MANY_COLUMNS = 200
_LONG_TAIL = 10  # the largest value over the mean
_LEAP, _LEAP_FROM_LONG_TAIL = 3, 10  # a code over the largest value


def is_named_as_id(name: Any) -> bool:
    return isinstance(name, str) and _ID_NAME.fullmatch(name.strip()) is not None


def holds_ids(name: str, numbers: Floats) -> bool:
    """Whether a column that is named as an id is one. An "index" may as well be a measurement."""
    seen = numbers[~np.isnan(numbers)]
    if name.strip().lower() == "index" and len(pd.unique(seen)) < len(seen):
        return False
    return name == "timestamp" or is_whole(numbers)


def is_whole(values: Floats) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


def numbers_the_rows(name: Any, cells: Floats) -> bool:
    """Whether the first column is only a serial number. A rising dose or year is not."""
    first = cells[:, 0]
    if not isinstance(name, str) or np.isnan(first).any() or not is_whole(first):
        return False
    if _FIRST_ID_NAME.fullmatch(name.strip()):
        return len(pd.unique(first)) == len(first)
    if len(first) < _FEWEST_ROWS or not (np.diff(first) > 0).all():
        return False
    sample = pd.DataFrame(cells[:: len(cells) // _GLANCE + 1, :_MANY_COLUMNS])
    with np.errstate(all="ignore"):
        centred = sample - sample.mean()
        others, serial = centred.iloc[:, 1:], centred[0]
        products = others.mul(serial, axis=0)
        z_scores = products.sum() / (others.std() * serial.std() * np.sqrt(others.count()))
    # Ten rows in a perfect line give under 3, so a short table needs less.
    return not (z_scores.abs() > min(3.5, 0.7 * np.sqrt(len(sample)))).any()


def tick_boxes(counts: Any, low: Floats, high: Floats, n_rows: int) -> Bools:
    """Columns of one value and blanks, in which a blank probably means "no"."""
    is_varied = low < high
    # Among thinly rated items, some have only one value by chance.
    is_thin_table = is_varied.any() and np.median(counts[is_varied]) < n_rows / 2
    if n_rows < _FEWEST_ROWS or is_thin_table:
        return np.zeros(len(counts), bool)
    is_telling = (low == 1) | (counts >= _FEWEST_TICKS)
    return np.asarray((low == high) & (counts < n_rows) & is_telling)


def suspect_codes(column: Floats, n_cols: int) -> list[int]:
    """Values that are plainly codes for a gap, being usual codes and far from all the rest."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_code = np.isin(values, CODES)
    rest = values[~is_code]
    if not len(rest):
        return []
    low, high = float(rest[0]), float(rest[-1])
    has_many = int(counts[~is_code].sum()) >= _FEWEST_ROWS
    is_short_scale = has_many and low >= 0 and high <= _TOP_OF_SHORT_SCALE and is_whole(rest)
    # In thousands of columns of counts, a lone 99 turns up by chance.
    fewest = 1 if n_cols <= _MANY_COLUMNS else 3
    # A long tail makes leaps of its own, and often ends in a top code, which is a value.
    largest = max(high, -low)
    has_long_tail = largest / _LONG_TAIL > np.average(np.abs(rest), weights=counts[~is_code])
    leap = _LEAP_FROM_LONG_TAIL if has_long_tail else _LEAP
    found = []
    for code, count in zip(values[is_code].tolist(), counts[is_code].tolist(), strict=True):
        if (code in _USUAL_CODES and low >= code / 9) or is_short_scale:
            is_suspect = count >= fewest
        elif code < 0:
            is_suspect = has_many and count >= 3 and low >= 0
        else:
            is_suspect = has_many and count >= 3 and code / leap > largest
        if is_suspect:
            found.append(int(code))
    return found


def has_lone_nine(column: Floats) -> bool:
    """Whether 9 recurs among answers that stop at 5 or below: a likely code, but not certain."""
    is_nine = column == 9
    rest = column[~is_nine & ~np.isnan(column)]
    if is_nine.sum() < 3 or len(rest) < 3 * _FEWEST_ROWS:
        return False
    return bool(rest.min() >= 0 and rest.max() <= 5 and is_whole(rest))
