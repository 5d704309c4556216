"""Cells that are given more than once."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd

from discretemc._kernels import indexing
from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.params import check_choice

Duplicates = Literal["error", "first", "last", "mean", "sum"]
POLICIES = get_args(Duplicates)


def resolve_repeats(
    rows: Codes,
    cols: Codes,
    values: Floats,
    shape: tuple[int, int],
    policy: Duplicates,
    name_cell: Callable[[int, int], str],
) -> tuple[Codes, Codes, Floats]:
    """The entries with each cell once, at the position where it first occurs."""
    check_choice("duplicates", policy, POLICIES)
    if not indexing.has_repeated_cell(rows, cols, *shape):
        return rows, cols, values
    keys = pd.Index(rows.astype(np.int64) * shape[1] + cols)
    is_repeat = keys.duplicated()
    if policy == "error":
        second = int(is_repeat.argmax())
        first = int((keys == keys[second]).argmax())
        raise ValueError(
            f"the cell at {name_cell(rows[second], cols[second])} is given twice, as "
            f"{values[first]:g} and {values[second]:g}; choose with duplicates='first', "
            "'last', 'mean' or 'sum'"
        )
    merged = pd.Series(values).groupby(keys, sort=False).agg(policy)
    return rows[~is_repeat], cols[~is_repeat], merged.to_numpy(copy=True)
