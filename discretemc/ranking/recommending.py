"""The best unseen columns for each row, from any completer, in bounded memory."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from discretemc import _kernels
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Reals, Singles
from discretemc._utils.params import check_integer
from discretemc._utils.runtime import require_memory, thread_count
from discretemc.core.concurrency import SharedModel, snapshot
from discretemc.core.protocol import continuous_estimates, offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.labels import UNKNOWN, as_ids, plain
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations, as_observations

_CELLS_AT_ONCE = 2**19
_BYTES_PER_PICK = 64
_SPARE_PICKS = 2  # float32 products may swap the cells on either side of the last place

Ceiling = Callable[[Codes, Floats], Floats]
Ranked = tuple[Codes, Floats]
"""Columns and their scores, a line for each row. Padding is column -1, with score -inf."""


def _renumbered(lines: Lines, new_code: Codes) -> Lines:
    """With other codes for the columns; those that get -1 are left out."""
    cols = new_code[lines.others]
    is_kept = cols != UNKNOWN
    return Lines(np.append(0, np.cumsum(is_kept))[lines.offsets], cols[is_kept])


# Keyed by the immutable entries, so that a call for one row does not group them all again.
_SEEN: WeakKeyDictionary[Observations, Lines] = WeakKeyDictionary()


def _rows_of(seen: Observations) -> Lines:
    """The columns that each row has, and an empty line at the end for unknown rows."""
    if seen not in _SEEN:
        offsets, order = seen.by_row()
        _SEEN[seen] = Lines(np.append(offsets, offsets[-1]), seen.col_codes.take(order))
    return _SEEN[seen]


def _best(cols: Codes, scores: Floats, n: int) -> Ranked:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return np.take_along_axis(cols, order, 1), np.take_along_axis(scores, order, 1)


def _bounded(left: Reals, right: Reals) -> tuple[Singles, Singles]:
    """Float32 factors that order each row alike, with products within +-1 whatever the unit."""
    centered = right - right.mean(axis=0, dtype=np.float64)
    sizes = np.abs(centered).max(axis=0)
    varies = np.flatnonzero(sizes) if sizes.any() else [0]
    scaled = left[:, varies] * sizes[varies]
    totals = np.abs(scaled).sum(axis=1, keepdims=True)
    if not np.isfinite(totals).all():
        raise ValueError("the model's factors are not all finite")
    scaled /= np.where(totals > 0, totals, 1)
    unit = centered[:, varies] / np.where(sizes > 0, sizes, 1)[varies]
    return scaled.astype(np.float32, order="C"), unit.astype(np.float32)


class _Ranker:
    """Ranks some of the columns for some of the rows asked about, given by position."""

    def __init__(
        self, model: Any, outline: Observations, seen: Observations, ids: Any, n: int
    ) -> None:
        self.model, self.outline, self.ids, self.n = model, outline, np.asarray(ids), n
        self.codes = self.lines = outline.row_axis.encode(ids)
        self.seen = _rows_of(seen)
        if seen is not outline:
            self.seen = _renumbered(self.seen, outline.col_axis.encode(seen.col_labels))
            self.lines = seen.row_axis.encode(ids)
        self.lines = self.lines % np.int32(seen.shape[0] + 1)
        self.col_labels = outline.col_labels.to_numpy()

    def _seen_among(self, cols: Codes) -> Lines:
        if len(cols) == self.outline.shape[1]:
            return self.seen
        place = np.full(self.outline.shape[1], UNKNOWN, np.int32)
        place[cols] = np.arange(len(cols))
        return _renumbered(self.seen, place)

    def _scores(self, rows: Integers, cols: Codes, is_wanted: Bools) -> Floats:
        scores = np.full(cols.shape, -np.inf)
        ids = np.repeat(self.ids[rows], is_wanted.sum(axis=1))
        if len(ids):
            answers = continuous_estimates(self.model, ids, self.col_labels[cols[is_wanted]])
            scores[is_wanted] = checked_answers(answers, len(ids), self.model)
        return scores

    def _in_blocks(self, rows: Integers, width: int, rank: Callable[[Integers], Ranked]) -> Ranked:
        n_blocks = min(len(rows), 1 + len(rows) * width // _CELLS_AT_ONCE)
        cols, scores = zip(*map(rank, np.array_split(rows, n_blocks)), strict=True)
        return np.vstack(cols), np.vstack(scores)

    def by_estimates(self, rows: Integers, cols: Codes) -> Ranked:
        """Ask the model for every unseen cell."""
        seen, n = self._seen_among(cols), min(self.n, len(cols))

        def rank(block: Integers) -> Ranked:
            is_unseen = np.ones((len(block), len(cols)), bool)
            lines = self.lines[block]
            positions = np.arange(len(block)).repeat(seen.counts[lines])
            is_unseen[positions, seen.others[seen.select(lines)[1]]] = False
            scores = self._scores(block, np.broadcast_to(cols, is_unseen.shape), is_unseen)
            top = np.sort(np.argpartition(-scores, n - 1, axis=1)[:, :n], axis=1)
            return _best(cols[top], np.take_along_axis(scores, top, 1), n)

        return self._in_blocks(rows, len(cols), rank)

    def by_factors(
        self, rows: Integers, cols: Codes, left: Reals, right: Reals, ceiling: Ceiling | None
    ) -> Ranked:
        """Ask only for the cells with the largest products, and more if others may beat them."""
        seen, n = self._seen_among(cols), min(self.n, len(cols))
        right = right[cols]
        n_threads = thread_count(getattr(self.model, "n_jobs", None))

        def rank(block: Integers, width: int) -> Ranked:
            codes = self.codes[block]
            factors = _bounded(left[codes], right)
            top = _kernels.ranking.top(
                *factors, self.lines[block], seen.offsets, seen.others, width, n_threads
            )
            picks, scores = _best(cols[top], self._scores(block, cols[top], top != UNKNOWN), n)
            if ceiling is not None and width < len(cols):
                least = np.einsum("ik,ik->i", left[codes], right[top[:, -1]], dtype=np.float64)
                may_miss = (top[:, -1] != UNKNOWN) & (scores[:, -1] < ceiling(codes, least))
                if may_miss.any():
                    picks[may_miss], scores[may_miss] = rank_all(block[may_miss], 4 * width)
            return picks, scores

        def rank_all(some: Integers, width: int) -> Ranked:
            width = min(width, len(cols))
            return self._in_blocks(some, width, lambda block: rank(block, width))

        return rank_all(rows, n + _SPARE_PICKS if ceiling is None else 3 * n)


def _factors_of(model: Any, outline: Observations) -> tuple[Reals, Reals, Ceiling | None] | None:
    if len(outline.scales) > 1:  # estimates are cut off at each scale's ends, which reorders them
        return None
    if offers(model, "factors") and (exact := model.low_rank()):
        left, right = map(np.asarray, exact)
        return left, right, None
    return model.screening() if offers(model, "screening") else None


def _rank(ranker: _Ranker, cols: Codes) -> Ranked:
    """Rank by the factors where they speak for the model, and by its estimates elsewhere."""
    outline, n_rows, n = ranker.outline, len(ranker.codes), ranker.n
    factors = _factors_of(ranker.model, outline) if n_rows and len(cols) else None
    is_row_covered = (ranker.codes != UNKNOWN) & (factors is not None)
    is_col_covered = np.full(len(cols), factors is not None)
    if factors and not offers(ranker.model, "empty lines"):
        is_row_covered &= outline.row_counts[ranker.codes] > 0
        is_col_covered &= outline.col_counts[cols] > 0
    covered, others = np.flatnonzero(is_row_covered), np.flatnonzero(~is_row_covered)
    picks, scores = np.full((n_rows, n), UNKNOWN, np.int32), np.full((n_rows, n), -np.inf)
    if len(others) and n:
        picks[others], scores[others] = ranker.by_estimates(others, cols)
    if len(covered) and factors:
        parts = []
        if is_col_covered.any():
            parts.append(ranker.by_factors(covered, cols[is_col_covered], *factors))
        if not is_col_covered.all():
            parts.append(ranker.by_estimates(covered, cols[~is_col_covered]))
        part_picks, part_scores = zip(*parts, strict=True)
        picks[covered], scores[covered] = _best(np.hstack(part_picks), np.hstack(part_scores), n)
    return picks, scores


def _entries(model: Any, seen: Any) -> tuple[Observations, Observations]:
    """The model's labels and scales, and the cells to leave out."""
    own = model.observations_ if offers(model, "entries") else None
    if seen is not None:
        seen = as_observations(seen)
        return own if isinstance(own, Observations) else seen, seen
    if not isinstance(own, Observations) or own.n_remote:
        raise ValueError(
            f"this {type(model).__name__} does not hold the entries that it was fitted on; "
            "give the cells to leave out as seen=observations"
        )
    return own, own


def recommend(
    model: Any, rows: Any = None, n: int = 10, *, cols: Any = None, seen: Any = None
) -> pd.DataFrame:
    """The unseen columns with the highest estimates, for each row.

    Parameters
    ----------
    model : Completer
        A fitted one. Its ``n_jobs`` sets the number of threads.
    rows : label or array-like, optional
        By default every row. One that the model does not know gets its baseline's best columns.
    n : int
        A row gets this many distinct columns, or all its unseen ones if they are fewer.
    cols : array-like, optional
        The columns to choose from; by default all.
    seen : Observations or table, optional
        The cells to leave out, in place of the model's own entries. A model that does not keep
        its entries, such as a bare plugin or one fitted on a cluster, needs it.

    Returns
    -------
    DataFrame
        ``row``, ``col`` and ``score``, which is ``predict_continuous``. Rows are in the order
        given, and each one's columns best first.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.Observations(["al", "bo", "bo", "bo"], ["it", "it", "up", "us"], [3, 3, 5, 1])
    >>> recommend(dmc.DoubleMean().fit(ratings), ["al"], n=1)["col"].tolist()
    ['up']
    """
    if isinstance(model, SharedModel):
        model = snapshot(model)
        model.check_fitted()
    outline, seen = _entries(model, seen)
    ids = as_ids(outline.row_labels if rows is None else rows, "row")
    eligible = np.arange(outline.shape[1], dtype=np.int32)
    if cols is not None:
        eligible = outline.col_axis.encode(cols := as_ids(cols, "column"))
        if UNKNOWN in eligible:
            absent = plain(cols[np.argmax(eligible == UNKNOWN)])
            raise ValueError(f"there is no column {absent!r} to recommend")
        eligible = np.unique(eligible)
    n = min(check_integer("n", n), len(eligible))
    require_memory(_BYTES_PER_PICK * len(ids) * n, f"{n:,} columns for each of {len(ids):,} rows")
    picks, scores = _rank(_Ranker(model, outline, seen, ids, n), eligible)
    is_pick = scores > -np.inf
    return pd.DataFrame(
        {
            "row": ids.repeat(is_pick.sum(axis=1)),
            "col": outline.col_labels.take(picks[is_pick]),
            "score": scores[is_pick],
        },
        copy=False,
    )
