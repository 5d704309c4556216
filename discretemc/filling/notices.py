"""Tell the user which gaps stay, and which filled ones may never have been meant as gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from discretemc._utils.arrays import Bools, Integers
from discretemc.data.labels import plain
from discretemc.tables.columns import STRAY
from discretemc.tables.errors import EmptyColumnWarning, UnfilledWarning, listed, warn
from discretemc.tables.schema import Reading, by_reason

_GLANCE = 2000
_MOST_GROUPS = 20
_MOST_GROUPINGS = 50
_FEWEST_ROWS = 10
_CHANCE = 1e-4


def report_unfilled(
    read: Reading, is_asked: Bools | None = None, *, with_empty: bool = True
) -> None:
    """Name each column whose gaps stay, unless the user said that they should."""
    has_gap = (read.is_gap if is_asked is None else read.is_gap & is_asked).any(axis=0)
    left = [
        column
        for column, is_lacking in zip(read.schema.columns, has_gap.tolist(), strict=True)
        if column.role not in ("filled", "ignored")
        and (is_lacking or column.reason.startswith(STRAY))
    ]
    empty = [column.name for column in left if column.role == "empty"]
    if empty and with_empty:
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
    """Where a blank probably means "not asked", as for cigarettes among non-smokers."""
    columns, step = read.schema.columns, len(is_gap) // _GLANCE + 1
    is_pending = np.array([column.role == "filled" for column in columns], bool)
    is_pending &= is_gap.any(axis=0)
    is_seen = (~is_gap[::step]).astype(np.float32)
    groupings = [
        position
        for position, column in enumerate(columns)
        if column.levels is not None and len(column.levels) <= _MOST_GROUPS
    ][:_MOST_GROUPINGS]
    # By chance, a group is all blank this seldom or less in the whole table.
    limit = np.log(_CHANCE / max(1, len(groupings) * is_pending.sum()))
    found = []
    for by in groupings:
        codes = _groups(read, by, step)
        is_member = codes == np.arange(codes.max(initial=-1) + 1)[:, None]
        sizes = is_member.sum(axis=1)
        seen = is_member.astype(np.float32) @ is_seen
        blank_share = (
            (1 - is_seen[codes >= 0].mean(axis=0)) if len(sizes) else np.ones(len(columns))
        )
        is_unlikely = _log_chance(sizes, int(sizes.sum()), blank_share) < limit
        is_blank = (seen == 0) & is_unlikely & (sizes >= _FEWEST_ROWS)[:, None] & is_pending
        for group in np.flatnonzero(is_blank.any(axis=1)):
            all_codes = _groups(read, by, 1)
            rows = all_codes == all_codes[step * is_member[group].argmax()]
            blank = [
                k for k in np.flatnonzero(is_blank[group] & is_pending) if is_gap[rows, k].all()
            ]
            if blank:
                found.append(BlankGroup(blank, by, rows))
                is_pending[blank] = False
    return found


def _log_chance(sizes: Integers, n_rows: int, blank_share: np.ndarray) -> np.ndarray:
    """The log of the chance that each group of rows, drawn at random, is blank in each column."""
    n_blank = np.rint(n_rows * np.asarray(blank_share, float))
    spare = np.maximum(n_blank - sizes[:, None], 0)
    ways = gammaln(n_blank + 1) - gammaln(spare + 1)
    return np.asarray(ways - (gammaln(n_rows + 1) - gammaln(n_rows - sizes + 1))[:, None])


def _groups(read: Reading, by: int, step: int) -> Integers:
    """A number for each row's group. A blank is a group too, if it is not itself to be filled."""
    codes, values = pd.factorize(read.frame.iloc[::step, by])
    codes[read.is_gap[::step, by]] = -1 if read.schema.columns[by].role == "filled" else len(values)
    return np.asarray(codes)


def report_blank_groups(read: Reading, groups: list[BlankGroup]) -> None:
    names = read.frame.columns
    findings = []
    for group in groups[:_MOST_GROUPS]:
        row = group.rows.argmax()
        is_blank = read.is_gap[row, group.by]
        value = "blank" if is_blank else repr(plain(read.frame.iloc[row, group.by]))
        findings.append(
            f"{listed(names[group.columns])} in all {group.rows.sum():,} rows where "
            f"{plain(names[group.by])!r} is {value}"
        )
    if findings:
        warn(
            f"blank for a whole group, and filled from the other rows: {'; '.join(findings)}. "
            'If those blanks mean "does not apply", keep them with where='
        )
