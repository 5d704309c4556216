"""One call of ``recommend``: the rows asked about, what they have seen, and their estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Singles
from discretemc._utils.threads import thread_count
from discretemc.core.protocol import continuous_estimates, offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.labels import UNKNOWN
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations
from discretemc.ranking.candidates import Candidates, Ranked, best_of
from discretemc.ranking.feedback import histories_of

_CELLS_AT_ONCE = 2**19
_SHORTLIST_GROWTH = 4

Route = Callable[[Integers, Codes], Ranked]
"""Ranks some of the rows, given by position in the request, among some columns."""


def in_blocks(rows: Integers, width: int, rank: Callable[[Integers], Ranked]) -> Ranked:
    """Rank so few rows at a time that ``width`` cells for each take little memory."""
    n_blocks = min(len(rows), 1 + len(rows) * width // _CELLS_AT_ONCE)
    if n_blocks == 1:
        return rank(rows)
    cols, scores = zip(*map(rank, np.array_split(rows, n_blocks)), strict=True)
    return np.vstack(cols), np.vstack(scores)


def by_shortlists(
    rows: Integers, width: int, n_cols: int, rank: Callable[[Integers, int], tuple[Ranked, Bools]]
) -> Ranked:
    """Rank among a shortlist for each row, and among longer ones while that may miss a column.

    ``rank(rows, width)`` ranks among ``width`` columns each, and says which rows may miss one.
    """
    width = min(width, n_cols)

    def rank_block(block: Integers) -> Ranked:
        (picks, scores), may_miss = rank(block, width)
        if width < n_cols and may_miss.any():
            longer = by_shortlists(block[may_miss], _SHORTLIST_GROWTH * width, n_cols, rank)
            picks[may_miss], scores[may_miss] = longer
        return picks, scores

    return in_blocks(rows, width, rank_block)


class Request:
    """The rows ``ids`` want ``n`` columns each.

    Attributes
    ----------
    outline : Observations
        The model's labels and scales, with the entries that it holds.
    seen : Observations
        The rows' histories, on the model's columns.
    codes, lines : int32 arrays
        Each row's code in ``outline``, and its line in ``histories``.
    excluded, excluded_lines
        The columns that each row may not have: those it has seen, and in a network itself.
    is_newcomer : boolean array
        Whether ``seen`` has entries for the row, and the fit had none.
    """

    def __init__(
        self, model: Any, outline: Observations, seen: Observations, ids: Any, n: int
    ) -> None:
        self.model, self.outline, self.seen, self.n = model, outline, seen, n
        self.ids = np.asarray(ids)
        self.n_threads = thread_count(getattr(model, "n_jobs", None))
        self.codes = outline.row_axis.encode(ids)
        lines = self.codes if seen is outline else seen.row_axis.encode(ids)
        self.lines = lines % np.int32(seen.shape[0] + 1)
        self.histories = histories_of(seen)
        self.excluded: Lines = self.histories
        self.excluded_lines = self.lines
        if outline.is_network:
            self._exclude_own_nodes()
        self.has_history = self.histories.counts[self.lines] > 0
        self.was_fitted = self.codes != UNKNOWN
        if not outline.n_remote:
            self.was_fitted &= outline.row_counts[self.codes] > 0
        self.is_newcomer = self.has_history & ~self.was_fitted

    def _exclude_own_nodes(self) -> None:
        offsets, entries = self.histories.select(self.lines)
        is_node = self.codes != UNKNOWN
        cols = np.insert(self.histories.others[entries], offsets[1:][is_node], self.codes[is_node])
        self.excluded = Lines(offsets + np.append(0, np.cumsum(is_node)), cols)
        self.excluded_lines = np.arange(len(self.codes), dtype=np.int32)

    def top(
        self,
        candidates: Candidates,
        left: Singles,
        rows: Integers,
        n: int,
        liking: tuple[Singles, Singles] | None = None,
    ) -> Ranked:
        """The best candidates that those rows may have. ``left`` has a line for each."""
        lines = self.excluded_lines[rows]
        return candidates.top(left, self.excluded, lines, n, self.n_threads, liking)

    def estimates(self, rows: Integers, cols: Codes, is_wanted: Bools) -> Floats:
        """The model's estimates for a line of columns for each row; -inf where not wanted."""
        estimates = np.full(cols.shape, -np.inf)
        is_new = self.is_newcomer[rows] & offers(self.model, "new rows")
        for are_new in (False, True):
            cells = is_wanted & (is_new == are_new)[:, None]
            ids = np.repeat(self.ids[rows], cells.sum(axis=1))
            if not len(ids):
                continue
            labels = self.outline.col_axis.decode(cols[cells])
            if are_new:
                entries = self.histories.select(np.unique(self.lines[rows[is_new]]))[1]
                known = self.seen.take(self.histories.order[entries])
                answers = self.model.predict_new_rows(known, ids, labels)
            else:
                answers = continuous_estimates(self.model, ids, labels)
            estimates[cells] = checked_answers(answers, len(ids), self.model)
        return estimates

    def rank(self, cols: Codes, by_factors: Route | None, otherwise: Route) -> Ranked:
        """Rank by the model's factors where they speak for it, and otherwise elsewhere."""
        rows, n = np.arange(len(self.codes)), self.n
        if by_factors is None or self.outline.is_network:  # a tie's estimate draws on its reverse
            return otherwise(rows, cols)
        if offers(self.model, "empty lines"):
            is_row_covered = (self.codes != UNKNOWN) & ~self.is_newcomer
            is_col_covered = np.ones(len(cols), bool)
        else:
            is_row_covered, is_col_covered = self.was_fitted, self.outline.col_counts[cols] > 0
        if is_row_covered.all() and is_col_covered.all():
            return by_factors(rows, cols)
        covered, others = rows[is_row_covered], rows[~is_row_covered]
        picks, scores = np.empty((len(rows), n), np.int32), np.empty((len(rows), n))
        if len(others):
            picks[others], scores[others] = otherwise(others, cols)
        if len(covered):
            routes = (by_factors, cols[is_col_covered]), (otherwise, cols[~is_col_covered])
            parts = [route(covered, some) for route, some in routes if len(some)]
            part_picks, part_scores = map(np.hstack, zip(*parts, strict=True))
            picks[covered], scores[covered] = best_of(part_picks, part_scores, n)
        return picks, scores
