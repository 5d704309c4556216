"""One pass over a table's cells, which gives their numbers and, if asked, each column's role."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.inference import infer_table_scales
from discretemc.data.scales import Scale, Scales
from discretemc.data.values import declare
from discretemc.tables import evidence
from discretemc.tables.cells import Distinct, is_duration, is_same_scale, numbers_of, plain_numbers
from discretemc.tables.columns import DATES, EMPTY, TICKS, Column, Verdict, encode, judge
from discretemc.tables.errors import cell_error, listed, warn
from discretemc.tables.frames import stored_cells
from discretemc.tables.options import Options

_GLANCE = 2000
_NUMBERS = Verdict("filled", "numbers")
_IGNORED = Verdict("ignored", "named in ignore=")
_TICKS = Verdict("predictor", TICKS)


class Cells:
    """A frame's cells: ``numbers`` has NaN wherever one tells nothing, as in every gap.

    Columns of a numeric dtype are read at once, as one block. Others are read on demand.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        dtypes = frame.dtypes.tolist()
        self.frame = stored_cells(frame, dtypes)
        if self.frame is not frame:
            dtypes = self.frame.dtypes.tolist()
        self.is_numeric = np.array([dtype.kind in "iuf" for dtype in dtypes], bool)
        if self.is_numeric.all():
            self.numbers = np.array(self.frame.to_numpy(float, na_value=np.nan), order="F")
        else:
            self.numbers = np.full(frame.shape, np.nan, order="F")
            block = self.frame.iloc[:, np.flatnonzero(self.is_numeric)]
            self.numbers[:, self.is_numeric] = block.to_numpy(float, na_value=np.nan)
        self.is_gap: Bools = np.isnan(self.numbers)
        self.matched_codes: set[tuple[int, Any]] = set()

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position]

    def read_as_numbers(self, position: int) -> bool:
        """Take in a column of another dtype, if it holds only numbers all the same."""
        numbers = plain_numbers(self.column(position))
        if numbers is not None:
            self.numbers[:, position], self.is_gap[:, position] = numbers, np.isnan(numbers)
            self.is_numeric[position] = True
        return numbers is not None

    def read_distinct(self, position: int, distinct: Distinct, column: Column) -> None:
        if column.is_used:
            self.numbers[:, position], self.is_gap[:, position] = encode(distinct, column)
        else:
            self.is_gap[:, position] = distinct.by_row(distinct.is_gap, True)
        for code in column.missing:
            if distinct.matches([code]).any():
                self.matched_codes.add((position, code))

    def pass_over(self, position: int) -> None:
        self.is_gap[:, position] = self.column(position).isna()

    def blank_codes(self, positions: Sequence[int], codes: Sequence[tuple[Any, ...]]) -> None:
        """Turn each of these numeric columns' codes into gaps."""
        columns_of_code: dict[Any, list[int]] = {}
        for position, own in zip(positions, codes, strict=True):
            for code in own:
                columns_of_code.setdefault(code, []).append(position)
        for code, columns in columns_of_code.items():
            (number,) = numbers_of([code])
            block = self.numbers[:, columns]
            is_code = block == number
            if abs(number) < np.finfo(np.float32).max:  # -99.9 in a column of single precision
                is_code |= block == np.float32(number)
            self.numbers[:, columns] = np.where(is_code, np.nan, block)
            self.is_gap[:, columns] |= is_code
            self.matched_codes.update((columns[k], code) for k in np.flatnonzero(is_code.any(0)))

    def of(self, positions: Integers) -> Floats:
        """The numbers of some columns, none of which may be infinite."""
        is_all = len(positions) == self.numbers.shape[1]
        numbers = self.numbers if is_all else self.numbers.T[positions].T
        if np.isinf(numbers).any():
            row, col = np.argwhere(np.isinf(numbers))[0].tolist()
            raise cell_error(self.column(positions[col]), row, "is infinite")
        return numbers


def read_known(frame: pd.DataFrame, columns: Sequence[Column]) -> Cells:
    """The cells of a frame whose columns have been decided."""
    cells = Cells(frame)
    for position, column in enumerate(columns):
        if cells.is_numeric[position] and not column.words:
            continue
        if not column.is_used:
            cells.pass_over(position)
        elif column.words or not cells.read_as_numbers(position):
            cells.is_numeric[position] = False
            cells.read_distinct(position, Distinct(cells.column(position), column.missing), column)
    numeric = np.flatnonzero(cells.is_numeric).tolist()
    cells.blank_codes(numeric, [columns[position].missing for position in numeric])
    return cells


def read_unknown(frame: pd.DataFrame, options: Options) -> tuple[Cells, list[Verdict]]:
    """The cells of a frame, and the verdict on each column."""
    cells, names = Cells(frame), frame.columns.tolist()
    scale = options.number_scale
    verdicts = [Verdict.declared(scale) if scale else _NUMBERS] * len(names)
    declared = options.scales.keys() | options.nominal | options.ignored
    named_ids = {k for k, name in enumerate(names) if evidence.is_named_as_id(name)}
    for position in sorted({*np.flatnonzero(~cells.is_numeric).tolist(), *declared, *named_ids}):
        is_id = position in named_ids and position not in declared
        verdict = _read_column(cells, position, options, is_id)
        verdicts[position] = verdict or verdicts[position]
    numeric = np.flatnonzero(cells.is_numeric).tolist()
    cells.blank_codes(numeric, list(map(options.codes_of, numeric)))
    is_first_free = bool(names) and 0 not in declared and verdicts[0].role == "filled"
    if is_first_free and evidence.numbers_the_rows(names[0], cells.numbers):
        verdicts[0] = Verdict("id", "it comes first and numbers the rows")
    _weigh_numbers(cells, verdicts, options)
    _check_declarations(cells, verdicts, options)
    return cells, verdicts


def _read_column(cells: Cells, position: int, options: Options, is_id: bool) -> Verdict | None:
    """The verdict on one column, which is read as well; None for ordinary numbers."""
    column, scale = cells.column(position), options.scales.get(position)
    if position in options.ignored:
        cells.pass_over(position)
        return _IGNORED
    needs_words = position in options.nominal or bool(scale and scale.names)
    is_numeric = not needs_words and (cells.is_numeric[position] or cells.read_as_numbers(position))
    if is_id and evidence.holds_ids(str(column.name), cells.numbers[:, position]):
        cells.pass_over(position)
        return Verdict("id", "its name is that of an id")
    if is_numeric and scale:
        return Verdict.declared(scale)
    if is_numeric and is_duration(column):
        return Verdict("filled", "durations", declare("continuous"))
    if is_numeric:
        return None
    cells.is_numeric[position] = False
    if not (needs_words or scale) and (verdict := _at_a_glance(column, position, options)):
        cells.pass_over(position)
        return verdict
    codes = options.codes_of(position)
    distinct = Distinct(column, codes)
    verdict = judge(distinct, position, options)
    cells.read_distinct(position, distinct, verdict.column(column.name, codes))
    return verdict


def _at_a_glance(column: pd.Series, position: int, options: Options) -> Verdict | None:
    """The verdict on dates and on long columns of free text, which need not be read to the end."""
    if column.dtype.kind == "M":
        return DATES
    if len(column) <= _GLANCE or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    top = Distinct(column.iloc[:_GLANCE], options.codes_of(position))
    if len(top.values) < _GLANCE / 2 or not np.isnan(top.numbers).all():
        return None
    verdict = judge(top, position, options)
    # Thousands of categories look like free text at first.
    may_be_categories = verdict.role == "text" and _has_repeats(column)
    return None if may_be_categories or verdict.is_used else verdict


def _has_repeats(column: pd.Series) -> bool:
    return bool(len(Distinct(column).values) <= column.count() / 2)


def _weigh_numbers(cells: Cells, verdicts: list[Verdict], options: Options) -> None:
    """Find the empty columns and tick boxes, and refuse what is plainly a code for a gap."""
    numbers = cells.numbers
    counts = len(numbers) - np.count_nonzero(np.isnan(numbers), axis=0)
    low = np.fmin.reduce(numbers, axis=0, initial=np.nan)
    high = np.fmax.reduce(numbers, axis=0, initial=np.nan)
    is_filled = np.array([verdict.role == "filled" for verdict in verdicts], bool)
    is_declared = np.array([verdict.is_declared for verdict in verdicts], bool)
    for position in np.flatnonzero(is_filled & (counts == 0)):
        verdicts[position] = replace(EMPTY, scale=verdicts[position].scale)
    is_in_words = np.array([bool(v.scale and v.scale.names) for v in verdicts], bool)
    is_ticked = evidence.tick_boxes(counts, low, high, len(numbers)) & ((low != 0) | is_in_words)
    for position in np.flatnonzero(is_filled & ~is_declared & is_ticked):
        verdicts[position] = replace(_TICKS, scale=verdicts[position].scale)
    may_hold_codes = is_filled & ~is_declared & ~is_in_words
    has_code = np.isin(low, evidence.CODES) | np.isin(high, evidence.CODES)
    suspects = {
        position: codes
        for position in np.flatnonzero(may_hold_codes & has_code).tolist()
        if not options.trusts(position)
        and (codes := evidence.suspect_codes(numbers[:, position], len(verdicts)))
    }
    if suspects:
        raise _suspect_error(cells, suspects)
    nines = [
        position
        for position in np.flatnonzero(may_hold_codes & (high == 9)).tolist()
        if not options.trusts(position) and evidence.has_lone_nine(numbers[:, position])
    ]
    if nines:
        names = cells.frame.columns[nines].tolist()
        warn(
            f"9 is read as a value in {listed(names)}, where all others are at most 5; if it "
            f"marks a gap give missing={{{names[0]!r}: [9]}}, "
            f"if not missing={{{names[0]!r}: []}}"
        )


def _suspect_error(cells: Cells, suspects: dict[int, list[int]]) -> ValueError:
    first, *others = suspects
    names = cells.frame.columns.tolist()
    codes = sorted({code for own in suspects.values() for code in own})
    row = int(np.isin(cells.numbers[:, first], suspects[first]).argmax())
    if others:
        elsewhere = f", as in {listed([names[position] for position in others])}"
        as_gap, as_value = repr(codes), "[]"
    else:
        elsewhere = ""
        as_gap, as_value = repr({names[first]: codes}), repr({names[first]: []})
    complaint = f"looks like a code for a gap{elsewhere}; if so give missing={as_gap}"
    return cell_error(cells.column(first), row, f"{complaint}, if not missing={as_value}")


def _check_declarations(cells: Cells, verdicts: list[Verdict], options: Options) -> None:
    """A declaration that applies to nothing is probably a slip."""
    names = cells.frame.columns.tolist()
    in_use = [v.scale.names for v in verdicts if v.is_declared and v.scale and v.scale.names]
    for scale in options.word_scales:
        words = scale.names or ()
        is_held = any(is_same_scale(words, own) for own in in_use)
        if not is_held and not cells.is_gap.all():
            raise ValueError(f"no column holds any of the levels {list(words)}")
    anywhere = {code for _, code in cells.matched_codes}
    unmatched = [repr(code) for code in options.shared_codes or () if code not in anywhere]
    unmatched += [
        f"{code!r} in column {names[position]!r}"
        for position, codes in options.codes.items()
        for code in codes
        if (position, code) not in cells.matched_codes and verdicts[position].is_used
    ]
    if unmatched:
        warn(f"codes for a gap that match no cell: {', '.join(unmatched)}")


def scales_of(numbers: Floats, known: list[Scale | None]) -> Scales:
    """The scales of the used columns: those that are known, and inferred ones for the rest."""
    undeclared = np.flatnonzero([scale is None for scale in known])
    of_column = np.empty(len(known), np.int32)
    scales, of_column[undeclared] = infer_table_scales(numbers, undeclared)
    positions: dict[Any, int] = {}
    for col, scale in enumerate(known):
        if scale is not None:
            # Each real-valued column may have its own unit, and each nominal one is its own.
            is_shared = len(scale.levels) and not scale.is_nominal
            key = (scale.levels.tobytes(), scale.names) if is_shared else col
            of_column[col] = positions.setdefault(key, len(scales))
            if of_column[col] == len(scales):
                scales.append(scale)
    return Scales.pack(scales or [Scale()], of_column)
