"""The columns to choose from, packed for the kernel that finds each row's best."""

from dataclasses import dataclass

import numpy as np

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats, Singles
from discretemc.data.lines import Lines

Ranked = tuple[Codes, Floats]
"""Columns and their scores, a line for each row. Padding is column -1, with score -inf."""


def best_of(cols: Codes, scores: Floats, n: int) -> Ranked:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return np.take_along_axis(cols, order, 1), np.take_along_axis(scores, order, 1)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some of ``n_codes`` columns, with their factors."""

    panels: Singles
    reach: Singles
    cols: Codes
    n_codes: int

    @classmethod
    def pack(cls, factors: Singles, cols: Codes, n_codes: int) -> Candidates:
        """``factors`` has a line for each of ``cols``."""
        order = np.argsort(-np.einsum("jk,jk->j", factors, factors), kind="stable")
        panels, reach = _kernels.ranking.pack(factors[order])
        return cls(panels, reach, cols[order], n_codes)

    def top(
        self,
        left: Singles,
        seen: Lines,
        lines: Codes,
        n: int,
        n_threads: int,
        liking: tuple[Singles, Singles] | None = None,
    ) -> Ranked:
        """The largest products with each line of ``left``, but for those ``lines`` of ``seen``."""
        packed = self.panels, self.reach, self.cols
        excluded = lines, seen.offsets, seen.others, self.n_codes
        return _kernels.ranking.top(left, *packed, *excluded, n, liking, n_threads)
