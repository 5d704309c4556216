"""Cells that are given more than once."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd

from discretemc._arrays import Codes, Floats, Offsets
from discretemc._kernels import indexing
from discretemc._params import check_choice

Duplicates = Literal["error", "first", "last", "mean", "sum"]
POLICIES = get_args(Duplicates)

_MOST_BITS = 2**29  # past this a bitmap misses the cache so often that sorting is faster


def _keys(rows: Codes, cols: Codes, n_cols: int) -> Offsets:
    keys = rows.astype(np.int64)
    keys *= n_cols
    keys += cols
    return keys


def _any_repeat(rows: Codes, cols: Codes, shape: tuple[int, int]) -> bool:
    if shape[0] * shape[1] <= min(_MOST_BITS, 256 * len(rows)):
        return indexing.has_repeated_cell(rows, cols, *shape)
    keys = _keys(rows, cols, shape[1])
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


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
    if not _any_repeat(rows, cols, shape):
        return rows, cols, values
    keys = pd.Index(_keys(rows, cols, shape[1]))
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
