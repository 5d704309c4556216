"""Probabilities, intervals and draws that follow a network's corrected estimates."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.threads import thread_count
from discretemc.completers.latent.links import Links
from discretemc.completers.latent.predictive import PredictiveCompleter
from discretemc.completers.ties.completer import TieCompleter
from discretemc.completers.ties.context import reverse_values
from discretemc.data.network import cell_keys
from discretemc.data.observations import Observations

_FARTHEST_SHIFT, _HALVINGS = 8, 16  # in latent deviations
_WIDTHS = np.geomspace(0.4, 1.6, 10)
_WIDTH_PRIOR = 0.25  # the deviation of a width's logarithm
_CELLS_FOR_WIDTHS = 2000
_SLACK = 1e-3  # gives a value on a ramp, which is a single latent point, some probability


def _latent_bounds(links: Links, values: Floats, cols: Codes) -> tuple[Floats, Floats]:
    """The latent values between which each value results."""
    segments, fractions = links.encode(values, cols)
    cuts = links.bounds(links.cuts).astype(float)
    low, high = cuts[segments], cuts[segments + 1]
    if not len(fractions):
        return low, high
    point, is_ramp = low + fractions * (high - low), links.is_ramp[segments]
    return np.where(is_ramp, point - _SLACK, low), np.where(is_ramp, point + _SLACK, high)


class LatentTieCompleter(TieCompleter, PredictiveCompleter):
    """On a network, each cell's latent distribution is moved until it has the corrected mean."""

    def learn_ties(self, seed: int, **shorter: Any) -> tuple[Self, Observations] | None:
        """Also learn how much the reverse tie narrows a cell's distribution."""
        learned = super().learn_ties(seed, **shorter)
        if learned and self.ties_:
            pilot, held = learned
            widths = pilot._likeliest_widths(held.take(slice(_CELLS_FOR_WIDTHS)))
            self.ties_ = replace(self.ties_, widths=widths)
        return learned

    def _likeliest_widths(self, held: Observations) -> Floats:
        rows, cols = held.row_codes, held.col_codes
        means, deviations = super()._latent(rows, cols)
        estimates, has_reverse = self.estimate_any(rows, cols), self._has_reverse(rows, cols)
        low, high = _latent_bounds(self.posterior_.links, held.values, cols)
        scores = []
        for width in _WIDTHS:
            spread = width * deviations
            moved = self._moved(means, spread, estimates, cols)
            masses = ndtr((high - moved) / spread) - ndtr((low - moved) / spread)
            log_prior = -((np.log(width) / _WIDTH_PRIOR) ** 2) / 2
            scores.append(np.bincount(has_reverse, np.log(masses + 1e-9), 2) + log_prior)
        return _WIDTHS[np.argmax(scores, axis=0)]

    def _whole_links(self) -> Links:
        """The links, with all of a learned one counting in the mean. Its thin top is no guess
        here: it holds the ties between the busiest nodes, of which much is known."""
        links = self.posterior_.links
        return links if links.is_fixed_slot.any() else replace(links, ends=None)

    def _estimate_one_way(self, rows: Codes, cols: Codes) -> Floats:
        if not self.observations_.is_network or not len(rows):
            return super()._estimate_one_way(rows, cols)
        n_threads = thread_count(self.n_jobs)
        latent = self.posterior_.latent(rows, cols, n_threads)
        return self.keep_in_range(self._whole_links().expect(*latent, cols, n_threads), cols)

    def _has_reverse(self, rows: Codes, cols: Codes) -> Codes:
        return (~np.isnan(reverse_values(self.observations_, rows, cols))).astype(np.int32)

    def _moved(self, means: Floats, deviations: Floats, estimates: Floats, cols: Codes) -> Floats:
        """The latent means that give those estimates, by bisection."""
        links, n_threads = self._whole_links(), thread_count(self.n_jobs)
        step = _FARTHEST_SHIFT * deviations
        for _ in range(_HALVINGS):
            step = step / 2
            means = means + step * np.sign(
                estimates - links.expect(means, deviations, cols, n_threads)
            )
        return means

    def _latent(self, rows: Codes, cols: Codes) -> tuple[Floats, Floats]:
        means, deviations = super()._latent(rows, cols)
        if not self.observations_.is_network:
            return means, deviations
        if self.ties_:
            deviations = deviations * self.ties_.widths[self._has_reverse(rows, cols)]
        return self._moved(means, deviations, self.estimate_any(rows, cols), cols), deviations

    def correct_draws(
        self, draws: Floats, rows: Codes, cols: Codes, rng: np.random.Generator
    ) -> None:
        """Move, in place, each of the posterior's draws to the same quantile of its cell's
        corrected distribution. Two gaps that are each other's reverse become correlated."""
        seen, links = self.observations_, self.posterior_.links
        if not seen.is_network:
            return
        means, deviations = super()._latent(rows, cols)
        new_means, new_deviations = self._latent(rows, cols)
        cells, reverses = self._mutual_gaps(rows, cols)
        angle = np.arcsin(self.ties_.reciprocity if self.ties_ else 0) / 2
        for draw in draws:
            low, high = (
                ndtr((end - means) / deviations) for end in _latent_bounds(links, draw, cols)
            )
            scores = ndtri((low + (high - low) * rng.random(len(draw))).clip(1e-9, 1 - 1e-9))
            scores[cells] = np.cos(angle) * scores[cells] + np.sin(angle) * scores[reverses]
            draw[:] = seen.scales.snap(
                links.decode(new_means + new_deviations * scores, cols), cols
            )

    def _mutual_gaps(self, rows: Codes, cols: Codes) -> tuple[Codes, Codes]:
        """The positions of the unobserved cells whose reverse is another, and of those reverses."""
        is_open = (
            (self._has_reverse(rows, cols) == 0) & (rows != cols) & (np.minimum(rows, cols) >= 0)
        )
        gaps = pd.Series(np.flatnonzero(is_open), cell_keys(rows, cols)[is_open])
        gaps = gaps[~gaps.index.duplicated()]
        reverses = gaps.index.get_indexer(cell_keys(cols, rows)[gaps])
        return gaps.to_numpy()[reverses >= 0], gaps.to_numpy()[reverses[reverses >= 0]]
