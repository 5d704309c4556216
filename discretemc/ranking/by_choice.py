"""Rank columns by how likely a row is to pick them, times how likely it is to like them."""

from functools import partial

import numpy as np
from scipy.special import expit

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Singles
from discretemc.core.protocol import offers
from discretemc.data.labels import UNKNOWN
from discretemc.data.lines import Lines
from discretemc.ranking.candidates import Ranked, best_of
from discretemc.ranking.feedback import feedback_of
from discretemc.ranking.picking import pick_model
from discretemc.ranking.request import Request, by_shortlists

LOG_ODDS_PER_DEVIATION = 2.0
"""How fast the log-odds of liking rise with an estimate's standard score."""

_FIRST_SHORTLIST = 5


class _Chooser:
    def __init__(self, request: Request) -> None:
        self.request = request
        # A model fitted on a cluster holds no entries, so the histories are all there is.
        entries = request.seen if request.outline.n_remote else request.outline
        self.feedback = feedback_of(entries)
        self.picks = pick_model(entries, request.n_threads)
        if entries is request.seen:
            self.left = self.picks.left[request.lines]
            return
        offsets, positions = request.histories.select(request.lines)
        values = request.seen.values[request.histories.order[positions]]
        histories = Lines(offsets, request.histories.others[positions])
        self.left = self.picks.fold_in(histories, self.feedback.weights(values))
        has_only_own = request.was_fitted & ~request.has_history
        self.left[has_only_own] = self.picks.left[request.codes[has_only_own]]

    def by_factors(
        self, liking: tuple[Singles, Singles] | None, rows: Integers, cols: Codes
    ) -> Ranked:
        candidates, n = self.picks.candidates(cols), min(self.request.n, len(cols))
        own_liking = None if liking is None else (liking[0][rows], liking[1])
        return self.request.top(candidates, self.left[rows], rows, n, own_liking)

    def _with_liking(self, rows: Integers, cols: Codes, picking: Floats) -> Floats:
        estimates = self.request.estimates(rows, cols, cols != UNKNOWN)
        log_odds = LOG_ODDS_PER_DEVIATION * self.feedback.units.standardize(estimates, cols)
        return picking * np.where(picking > 0, expit(log_odds), 1 + expit(-log_odds))

    def by_estimates(self, rows: Integers, cols: Codes) -> Ranked:
        """Ask the model about the likeliest picks, and about more while others may beat them."""
        request, candidates = self.request, self.picks.candidates(cols)
        n = min(request.n, len(cols))

        def rank(block: Integers, width: int) -> tuple[Ranked, Bools]:
            top, picking = request.top(candidates, self.left[block], block, width)
            picks, scores = best_of(top, self._with_liking(block, top, picking), n)
            return (picks, scores), scores[:, -1] < picking[:, -1]

        return by_shortlists(rows, _FIRST_SHORTLIST * n, len(cols), rank)


def _liking_factors(request: Request) -> tuple[Singles, Singles] | None:
    """The model's factors for the rows asked about, in the form that the kernel trusts."""
    if not offers(request.model, "liking"):
        return None
    factors = request.model.liking_factors(request.codes.clip(0))
    if factors is None:
        return None
    left, right = (np.require(side, np.float32, ["C", "A"]) for side in factors)
    shapes = [(size, left.shape[-1]) for size in (len(request.codes), request.outline.shape[1])]
    if [left.shape, right.shape] != shapes or not left.size:
        raise ValueError(f"liking_factors gave shapes {left.shape} and {right.shape}, not {shapes}")
    return left, right


def rank_by_choice(request: Request, cols: Codes) -> Ranked:
    chooser = _Chooser(request)
    if chooser.feedback.is_implicit:
        return chooser.by_factors(None, np.arange(len(request.codes)), cols)
    liking = _liking_factors(request)
    by_factors = partial(chooser.by_factors, liking) if liking else None
    return request.rank(cols, by_factors, chooser.by_estimates)
