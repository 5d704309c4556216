"""Which column tells a table's groups, which its time, and which are constant within groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Codes, Floats
from discretemc._utils.records import record
from discretemc.data.network import count_cells
from discretemc.tables.columns import Verdict
from discretemc.tables.errors import cell_error
from discretemc.tables.evidence import is_whole
from discretemc.tables.options import Options
from discretemc.tables.reading import Cells

_GROUP_NAME = re.compile(
    "(?i)(school|classroom|country|subject|participant|person|patient|respondent|student|user|"
    "site|centre|center|clinic|hospital|firm|company|household|family|village|cluster|litter|"
    "index)"
    "([ _.-]?(name|code|no|nr|number))?"
)
_TIME_NAME = re.compile(
    "(?i)year|yr|quarter|month|weeks?|days?|date|time|timestamp|timepoint|wave|visit|period|"
    "occasion|session|round"
)
MOST_DISTINCT = 0.75
_FEWEST_GROUPS = 5
_MOST_COLUMNS_JUDGED = 50


@record("grouping")
@dataclass(frozen=True)
class Grouping:
    """The positions of the columns of groups and of times, and of those constant within groups.

    With a time and no group, all rows are one series.
    """

    group: int | None
    time: int | None
    constants: tuple[int, ...]

    def remarks(self) -> list[tuple[int, str]]:
        """What a schema says of the columns at those positions."""
        remarks = [(position, "constant within groups") for position in self.constants]
        return remarks if self.time is None else [*remarks, (self.time, "the time")]


def group_codes(column: pd.Series, is_gap: Bools) -> Codes:
    """A number for each row's group. A row that names none is a group of its own."""
    codes, distinct = pd.factorize(column.mask(is_gap) if is_gap.any() else column)
    is_alone = codes < 0
    codes[is_alone] = len(distinct) + np.arange(is_alone.sum())
    return np.asarray(codes, np.int32)


def as_times(column: pd.Series, numbers: Floats | None) -> Floats:
    """Times as numbers, and NaN where there is none. ``numbers`` are as the schema read them."""
    if numbers is not None:
        return numbers
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    dates = pd.to_datetime(column.astype(object), errors="coerce", format="ISO8601", utc=True)
    return np.asarray((dates - dates.min()).dt.total_seconds().to_numpy(float, na_value=np.nan))


def check_times(column: pd.Series, times: Floats) -> None:
    is_lacking = ~np.isfinite(times)
    if is_lacking.any():
        complaint = "is no time; each row needs a number, an ordered level or a date (2024-03-31)"
        raise cell_error(column, int(is_lacking.argmax()), complaint)


def are_unique_pairs(groups: Codes, others: Any) -> bool:
    return count_cells(groups, pd.factorize(others)[0]) == len(groups)


def first_values(numbers: Floats, groups: Codes) -> tuple[Floats, Bools]:
    """Each group's first value in each column, and the columns in which none has a second."""
    firsts = pd.DataFrame(numbers, copy=False).groupby(groups).first().to_numpy()
    return firsts, ~((numbers != firsts[groups]) & ~np.isnan(numbers)).any(axis=0)


def _constants(numbers: Floats, groups: Codes, verdicts: Sequence[Verdict]) -> tuple[int, ...]:
    """The columns in which each group repeats one value, unless that is likely by chance."""
    firsts, is_single = first_values(numbers, groups)
    found = []
    for position in np.flatnonzero(is_single & [v.is_used for v in verdicts]).tolist():
        shares = pd.Series(firsts[:, position]).value_counts(normalize=True).to_numpy()
        n_repeats = np.isfinite(numbers[:, position]).sum() - np.isfinite(firsts[:, position]).sum()
        if np.sum(shares**2) ** n_repeats <= 0.5:
            found.append(position)
    return tuple(found)


def _position(name: Any, names: pd.Index, option: str) -> int:
    if not pd.api.types.is_hashable(name) or name is True:
        raise TypeError(f"{option} takes the name of one column, not {type(name).__name__}")
    if name not in names:
        raise ValueError(f"{option} names {name!r}, which is not a column")
    position = names.get_loc(name)
    if not isinstance(position, int):
        raise ValueError(f"{option} names {name!r}, which several columns are called")
    return position


def _times(cells: Cells, verdicts: Sequence[Verdict], position: int) -> Floats:
    verdict = verdicts[position]
    is_ordered = verdict.is_used and not (verdict.scale and verdict.scale.is_nominal)
    return as_times(cells.column(position), cells.numbers[:, position] if is_ordered else None)


def _possible_times(cells: Cells, verdicts: Sequence[Verdict]) -> dict[int, Floats]:
    times = {
        position: _times(cells, verdicts, position)
        for position, (name, verdict) in enumerate(zip(cells.frame.columns, verdicts, strict=True))
        if verdict.role == "date" or _TIME_NAME.fullmatch(str(name).strip())
        if verdict.role != "ignored"
    }
    return {position: own for position, own in times.items() if np.isfinite(own).all()}


def _find_group(
    cells: Cells, verdicts: Sequence[Verdict], options: Options, times: dict[int, Floats]
) -> int | None:
    """An id that repeats; or labels that are named as groups, or that each time has once."""
    positions = range(min(len(verdicts), _MOST_COLUMNS_JUDGED))
    for position in sorted(positions, key=lambda k: verdicts[k].role != "id"):
        name, role = str(cells.frame.columns[position]).strip(), verdicts[position].role
        is_declared = position in options.scales or position in options.nominal
        if is_declared or role in ("ignored", "date", "empty") or _TIME_NAME.fullmatch(name):
            continue
        is_gap, is_named = cells.is_gap[:, position], bool(_GROUP_NAME.fullmatch(name))
        if role != "id":
            could_be_group = (is_named or bool(times)) and position not in times
            if not could_be_group or is_gap.any() or not is_whole(cells.numbers[:, position]):
                continue
        try:
            groups = group_codes(cells.column(position), is_gap)
        except TypeError:  # lists have no hash
            continue
        n_groups = groups.max(initial=0) + 1
        if not (2 if role == "id" else _FEWEST_GROUPS) <= n_groups <= MOST_DISTINCT * len(groups):
            continue
        if role == "id" or is_named:
            return position
        if len(groups) >= 2 * n_groups and any(_is_panel(groups, own) for own in times.values()):
            return position
    return None


def _is_panel(groups: Codes, times: Floats) -> bool:
    """Whether no group has a time twice, though by chance many would."""
    pairs = [np.sum(n * (n - 1.0)) for n in (np.bincount(groups), pd.Series(times).value_counts())]
    n_by_chance = pairs[0] * pairs[1] / (2.0 * len(groups) ** 2)
    return bool(n_by_chance > 10) and are_unique_pairs(groups, times)


def find_grouping(
    cells: Cells, verdicts: list[Verdict], options: Options, groups: Any, time: Any
) -> Grouping | None:
    """The grouping as declared or found. The verdict on the column of groups becomes "id",
    unless it holds numbers that are only guessed to be groups.

    ``groups`` and ``time`` are each a name, None to look for one, or False for none.
    """
    names = cells.frame.columns
    at, times = None, {}
    if time is not None and time is not False:
        at = _position(time, names, "time")
        times = {at: _times(cells, verdicts, at)}
        check_times(cells.column(at), times[at])
    elif groups is not False:
        times = _possible_times(cells, verdicts)
    if groups is None:
        group = _find_group(cells, verdicts, options, times)
        reason = "its values repeat, so they are the groups; groups=False turns that off"
    else:
        group = None if groups is False else _position(groups, names, "groups")
        reason = "declared as the groups"
    if group is None:
        return None if at is None else Grouping(None, at, ())
    if group == at:
        raise ValueError(f"{names[group]!r} cannot be both the groups and the time")
    own, verdicts[group] = verdicts[group], Verdict("id", reason)
    codes = group_codes(cells.column(group), cells.is_gap[:, group])
    constants = _constants(cells.numbers, codes, verdicts)
    if groups is None and own.is_used and own.scale is None:
        # Numbers may be a quantity as well, such as years of school, so methods still see them.
        verdicts[group] = own.remarking(reason)
    if time is None:
        at = next((k for k in times if k != group and are_unique_pairs(codes, times[k])), None)
    return Grouping(group, at, constants)
