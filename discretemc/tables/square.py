"""Tables whose rows and columns carry the same labels, and so may hold a network's ties."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats

Form = Literal["symmetric", "upper", "lower", "directed"]

_FEWEST_NODES = 3
_FEWEST_NUMBERED_NODES = 6
_CHANCE_IF_NAMED, _CHANCE_IF_NUMBERED = 0.05, 1e-6  # that mirrors agree by luck


@dataclass(frozen=True, eq=False)
class Square:
    """The nodes are the columns from ``first`` on. A column before that holds the rows' labels."""

    first: int
    node_of_row: Codes
    is_named: bool
    """Whether the labels are words. Rows and columns may both be numbered 1 to n by accident."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Square | None:
        first = frame.shape[1] - len(frame)
        if first not in (0, 1) or len(frame) < _FEWEST_NODES:
            return None
        nodes = pd.Index(map(str, frame.columns[first:]))
        rows = pd.Index(map(str, frame.iloc[:, 0] if first else frame.index))
        if not (nodes.is_unique and rows.is_unique and rows.isin(nodes).all()):
            return None
        is_named = pd.to_numeric(nodes, errors="coerce").isna().any()
        return cls(first, nodes.get_indexer(rows).astype(np.int32), bool(is_named))

    def ties(self, cells: Floats) -> Floats:
        """The cells with their rows in the order of the columns."""
        return cells[np.argsort(self.node_of_row)]

    def form(self, cells: Floats) -> Form | None:
        """How the cells hold a network; None if nothing shows that they do."""
        ties = self.ties(cells)
        is_seen = ~np.isnan(ties)
        has_upper, has_lower = np.triu(is_seen, 1).any(), np.tril(is_seen, -1).any()
        if has_upper != has_lower and (self.is_named or _is_no_staircase(ties)):
            return "upper" if has_upper else "lower"
        is_paired = np.triu(is_seen & is_seen.T, 1)
        values = ties[is_paired]
        if len(values) and np.allclose(values, ties.T[is_paired], rtol=1e-9, atol=0):
            shares = np.unique(ties[is_seen], return_counts=True)[1] / is_seen.sum()
            chance = (shares @ shares) ** len(values)
            if chance < (_CHANCE_IF_NAMED if self.is_named else _CHANCE_IF_NUMBERED):
                return "symmetric"
            if self.is_named and np.array_equal(is_seen, is_seen.T):
                return "symmetric"
        return "directed" if self.is_named else None


def _is_no_staircase(ties: Floats) -> bool:
    """A study that loses one more subject at each visit is a triangle too, but one whose diagonal
    holds ordinary values."""
    return len(ties) >= _FEWEST_NUMBERED_NODES and pd.Series(np.diag(ties)).nunique() <= 1
