"""Answers that the fit has already worked out, so that filling its own table repeats no work."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Bools, Floats


def _keys(table: Floats) -> NDArray[np.void]:
    """Each row's bytes, by which gaps compare as equal."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")[:, 0]


class RememberedRows:
    """A line of answers for each of some rows, found by the row's values.

    It only saves time, so a copy or a pickle of it is empty.
    """

    def __init__(self) -> None:
        self._keys: NDArray[np.void] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RememberedRows, ()

    def keep(self, table: Floats, answers: Floats) -> None:
        self._keys, firsts = np.unique(_keys(table), return_index=True)
        self._answers = answers[firsts]

    def find(self, table: Floats) -> tuple[Floats, Bools]:
        """A line for each row, and whether it holds that row's answers."""
        if self._keys is None:
            return np.empty(table.shape), np.zeros(len(table), bool)
        keys = _keys(table)
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return self._answers[places], self._keys[places] == keys
