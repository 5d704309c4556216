"""Tell the user which gaps stay, and which filled ones may never have been meant as gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.labels import plain
from discretemc.tables.columns import MOST_CATEGORIES
from discretemc.tables.errors import EmptyColumnWarning, UnfilledWarning, listed, warn
from discretemc.tables.schema import Reading, by_reason

_GLANCE = 2000
_MOST_NAMED = 10
_MOST_GROUPINGS = 50
_FEWEST_ROWS = 10
_CHANCE = 1e-4
_NEIGHBOURS_PER_ROW = 3


def report_unfilled(read: Reading, has_gap: Bools) -> None:
    """Name those of the columns with gaps that are not filled, unless the user set them aside."""
    left = [
        column
        for column, is_lacking in zip(read.schema.columns, has_gap.tolist(), strict=True)
        if is_lacking and column.role not in ("filled", "ignored")
    ]
    empty = [column.name for column in left if column.role == "empty"]
    if empty:
        warn(f"columns with nothing in them stay empty: {listed(empty)}", EmptyColumnWarning)
    others = [column for column in left if column.role != "empty"]
    if others:
        warn(f"columns that are left as they are: {by_reason(others)}", UnfilledWarning)


@dataclass(frozen=True)
class BlankGroup:
    """Columns, by position, that are blank in all the rows with one value in another."""

    columns: list[int]
    by: int
    rows: Bools


def blank_groups(read: Reading, is_gap: Bools) -> list[BlankGroup]:
    """Where a blank probably means "not asked", as for cigarettes among non-smokers.

    They are looked for in a sample of the rows, and then confirmed in all.
    """
    columns, step = read.schema.columns, len(is_gap) // _GLANCE + 1
    is_pending = np.array([column.role == "filled" for column in columns], bool)
    is_pending &= is_gap.any(axis=0)
    sample = np.ascontiguousarray(is_gap[::step])
    groupings = [
        position
        for position, column in enumerate(columns)
        if column.levels is not None and len(column.levels) <= MOST_CATEGORIES
    ][:_MOST_GROUPINGS]
    limit = np.log(_CHANCE / max(1, len(groupings) * is_pending.sum()))
    found = []
    for by in groupings:
        codes = _groups(read, by, step)
        is_grouped, places = codes >= 0, _places(read, by, step)
        for group in np.flatnonzero(np.bincount(codes[is_grouped]) >= _FEWEST_ROWS):
            is_member = codes == group
            blank = np.flatnonzero(sample[is_member].all(axis=0) & is_pending)
            chances = [_log_chance(is_member, is_grouped, sample[:, col], places) for col in blank]
            blank = blank[np.less(chances, limit)]
            if not len(blank):
                continue
            all_codes = _groups(read, by, 1)
            rows = all_codes == all_codes[step * is_member.argmax()]
            blank = blank[is_gap[:, blank][rows].all(axis=0)]
            if len(blank):
                found.append(BlankGroup(blank.tolist(), by, rows))
                is_pending[blank] = False
    return found


def _log_chance(is_member: Bools, is_grouped: Bools, is_blank: Bools, places: Floats) -> float:
    """The log of the chance that the group's rows, if drawn at random from those near it, are all
    blank. Blanks that only grow commoner along a scale are then no surprise at its end."""
    size, distances = is_member.sum(), np.nan_to_num(np.abs(places - places[is_member.argmax()]))
    # Levels nearer than the nearest answer may be skipped too, so they are no comparison.
    nearest_answer = distances[is_grouped & ~is_blank].min(initial=np.inf)
    others = np.flatnonzero(is_grouped & ~is_member & (distances >= nearest_answer))
    farthest = np.sort(distances[others])[: _NEIGHBOURS_PER_ROW * size].max(initial=0)
    near = others[distances[others] <= farthest]
    among_blank, among_all = (
        gammaln(n + size + 1) - gammaln(n + 1) for n in (is_blank[near].sum(), len(near))
    )
    return float(among_blank - among_all)


def _places(read: Reading, by: int, step: int) -> Floats:
    """Where each row lies on the column's scale; all in one place if that has no order."""
    column = read.schema.columns[by]
    if column.kind != "ordered" or not column.is_used:
        return np.zeros(len(read.cells[::step]))
    return read.cells[::step, np.searchsorted(read.schema.used, by)]


def _groups(read: Reading, by: int, step: int) -> Integers:
    """A number for each row's group. A blank is a group too, if it is not itself to be filled."""
    codes, values = pd.factorize(read.frame.iloc[::step, by])
    codes[read.is_gap[::step, by]] = -1 if read.schema.columns[by].role == "filled" else len(values)
    return np.asarray(codes)


def report_blank_groups(read: Reading, groups: list[BlankGroup]) -> None:
    names = read.frame.columns
    findings = []
    for group in groups[:_MOST_NAMED]:
        row = group.rows.argmax()
        is_blank = read.is_gap[row, group.by]
        value = "blank" if is_blank else repr(plain(read.frame.iloc[row, group.by]))
        findings.append(
            f"{listed(names[group.columns])} in all {group.rows.sum():,} rows where "
            f"{plain(names[group.by])!r} is {value}"
        )
    if len(groups) > _MOST_NAMED:
        others = [position for group in groups[_MOST_NAMED:] for position in group.columns]
        findings.append(f"{listed(names[others])} in other groups")
    if findings:
        warn(
            f"blank for a whole group, and filled from the other rows: {'; '.join(findings)}. "
            'If those blanks mean "does not apply", keep them with where='
        )
