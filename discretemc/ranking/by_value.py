"""Rank columns by the model's estimates alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Reals, Singles
from discretemc.core.protocol import offers
from discretemc.data.labels import UNKNOWN
from discretemc.ranking.candidates import Candidates, Ranked, best_of
from discretemc.ranking.request import Request, by_shortlists, in_blocks

_SPARE_PICKS = 2  # float32 products may swap the cells on either side of the last place

Ceiling = Callable[[Codes, Floats], Floats]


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


def _by_estimates(request: Request, rows: Integers, cols: Codes) -> Ranked:
    """Ask the model for every unseen cell."""
    seen, n = request.excluded, min(request.n, len(cols))
    place = np.full(request.outline.shape[1], len(cols))  # a spare place takes the other columns
    place[cols] = np.arange(len(cols))

    def rank(block: Integers) -> Ranked:
        is_unseen = np.ones((len(block), len(cols) + 1), bool)
        lines = request.excluded_lines[block]
        positions = np.arange(len(block)).repeat(seen.counts[lines])
        is_unseen[positions, place[seen.others[seen.select(lines)[1]]]] = False
        is_unseen = is_unseen[:, :-1]
        scores = request.estimates(block, np.broadcast_to(cols, is_unseen.shape), is_unseen)
        top = np.sort(np.argpartition(-scores, n - 1, axis=1)[:, :n], axis=1)
        return best_of(cols[top], np.take_along_axis(scores, top, 1), n)

    return in_blocks(rows, len(cols), rank)


def _by_factors(
    request: Request,
    left: Reals,
    right: Reals,
    ceiling: Ceiling | None,
    rows: Integers,
    cols: Codes,
) -> Ranked:
    """Ask only for the cells with the largest products, and more if others may beat them."""
    n = min(request.n, len(cols))

    def rank(block: Integers, width: int) -> tuple[Ranked, Bools]:
        codes = request.codes[block]
        row_factors, col_factors = _bounded(left[codes], right[cols])
        candidates = Candidates.pack(col_factors, cols, request.outline.shape[1])
        top, _ = request.top(candidates, row_factors, block, width)
        picks, scores = best_of(top, request.estimates(block, top, top != UNKNOWN), n)
        if ceiling is None or width == len(cols):
            return (picks, scores), np.zeros(len(block), bool)
        least = np.einsum("ik,ik->i", left[codes], right[top[:, -1]], dtype=np.float64)
        return (picks, scores), (top[:, -1] != UNKNOWN) & (scores[:, -1] < ceiling(codes, least))

    return by_shortlists(rows, n + _SPARE_PICKS if ceiling is None else 3 * n, len(cols), rank)


def _factors_of(request: Request) -> tuple[Reals, Reals, Ceiling | None] | None:
    model = request.model
    if len(request.outline.scales) > 1:  # estimates are cut off at each scale's ends
        return None
    if offers(model, "factors") and (exact := model.low_rank()):
        left, right = map(np.asarray, exact)
        return left, right, None
    return model.screening() if offers(model, "screening") else None


def rank_by_value(request: Request, cols: Codes) -> Ranked:
    factors = _factors_of(request)
    by_factors = partial(_by_factors, request, *factors) if factors else None
    return request.rank(cols, by_factors, partial(_by_estimates, request))
