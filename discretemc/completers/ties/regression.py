"""A regression that corrects a method's estimates of ties, learned on ties that were held out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Integers, slices
from discretemc._utils.caching import once_per_object
from discretemc._utils.records import record
from discretemc.completers.ties.context import context_of, reverse_values
from discretemc.data.holdout import select_entries, without
from discretemc.data.observations import Observations
from discretemc.data.units import Units

Estimator = Callable[[Codes, Codes], Floats]

_HELD_SHARE, _MOST_HELD, _FEWEST_HELD = 0.2, 20_000, 15
_RIDGES = np.logspace(0, 5, 11)
_CLEAR_GAIN = 2  # standard errors
_SKEWED = 2
_MOST_RECIPROCITY = 0.95
_END_MARGIN = 0.04  # a straight line overshoots, and a mean at the end of the scale is a certainty
_CELLS_AT_ONCE = 2**18


@once_per_object
def has_long_tail(network: Observations) -> bool:
    """Whether the ties are like counts: none below zero, and a few far above the rest."""
    if network.values.min() < 0:
        return False
    scores = Units.of(network).standardize(network.values, network.col_codes)
    return bool(np.mean(scores * np.square(scores)) > _SKEWED)


def needs_correction(observations: Observations) -> bool:
    """Whether a network is directed or has a long tail, and has enough ties to hold some out."""
    if not observations.is_network or _HELD_SHARE * len(observations) < _FEWEST_HELD:
        return False
    return bool(np.ptp(observations.values) > 0) and (
        observations.directed or has_long_tail(observations)
    )


def split_for_pilot(network: Observations, seed: int) -> tuple[Observations, Observations]:
    """``kept, held``.

    A node may lose its last tie: such nodes are asked about too, and there the reverse says most.
    """
    rng = np.random.default_rng(seed)

    def choose(n_ties: int) -> list[Integers]:
        return [rng.choice(n_ties, min(int(_HELD_SHARE * n_ties), _MOST_HELD), replace=False)]

    (held,) = select_entries(network, choose)
    return without(network, held), network.take(held)


def _ridge(design: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The weights of the ridge regression that is best when each target is left out in turn, and
    its squared errors then."""
    squares, axes = np.linalg.eigh(design.T @ design)
    turned = design @ axes
    shrinks = 1 / (squares[:, None] + _RIDGES)
    weights = shrinks * (targets @ turned)[:, None]
    errors = np.square((targets[:, None] - turned @ weights) / (1 - np.square(turned) @ shrinks))
    best = errors.sum(axis=0).argmin()
    return axes @ weights[:, best], errors[:, best]


def _weights(design: Floats, targets: Floats, n_basic: int) -> Floats:
    """Weights for the first predictors, with the others as far as they are clearly a help."""
    basic, basic_errors = _ridge(design[:, :n_basic], targets)
    if n_basic == design.shape[1]:
        return basic
    full, full_errors = _ridge(design, targets)
    gains = basic_errors - full_errors
    clear_gain = _CLEAR_GAIN * gains.std() / np.sqrt(len(gains))
    share = np.clip(gains.mean() / clear_gain, 0, 1) if clear_gain else 0
    return share * full + (1 - share) * np.pad(basic, (0, len(full) - n_basic))


def _design(
    network: Observations, estimate: Estimator, rows: Codes, cols: Codes, center: float, unit: float
) -> tuple[Floats, Floats]:
    """The method's own estimates, and the predictors of their errors in standard scores.

    In a directed network the first predictor is the error of the reverse tie's estimate.
    """
    estimates = estimate(rows, cols)
    scores = (estimates - center) / unit
    if not network.directed:
        return estimates, np.column_stack([np.ones(len(rows)), scores])
    context = context_of(network)
    reverse = (reverse_values(network, rows, cols) - center) / unit
    has_reverse, reverse = ~np.isnan(reverse), np.nan_to_num(reverse)
    reverse_scores = (estimate(cols, rows) - center) / unit
    roles = context.roles[rows] / unit, context.roles[cols] / unit
    general = np.column_stack(
        [np.ones(len(rows)), scores, reverse_scores, *roles, context.triads(rows, cols)]
    )
    surprise = (reverse - reverse_scores) * has_reverse
    return estimates, np.column_stack(
        [surprise, np.abs(reverse), general, general * has_reverse[:, None]]
    )


@record("ties.regression")
@dataclass(frozen=True, eq=False)
class TieRegression:
    """The weights of the predictors, for values less ``center`` and divided by ``unit``.

    ``widths`` multiply a latent deviation where the reverse tie is unknown, and where it is known.
    """

    center: float
    unit: float
    weights: Floats
    widths: Floats

    @classmethod
    def fit(cls, kept: Observations, held: Observations, estimate: Estimator) -> TieRegression:
        """From the errors, on ``held``, of a pilot that was fitted on ``kept``."""
        units = Units.of(kept)
        center, unit = float(units.center[0]), float(units.spread[0])
        estimates, design = _design(kept, estimate, held.row_codes, held.col_codes, center, unit)
        trust = np.ones(len(held))
        if has_long_tail(kept):  # large counts are the noisiest, but also make up most of the error
            trust = (center / np.maximum(estimates, center / 10)) ** 0.25
        errors = (held.values - estimates) / unit
        weights = _weights(design * trust[:, None], errors * trust, 1 if kept.directed else 2)
        return cls(center, unit, weights, np.ones(2))

    def corrected(
        self, network: Observations, estimate: Estimator, rows: Codes, cols: Codes
    ) -> Floats:
        """The estimates with their expected errors added."""
        lowest, highest = network.scales.clip(np.array([-np.inf, np.inf]), np.zeros(2, np.int32))
        lowest, highest = lowest + _END_MARGIN * self.unit, highest - _END_MARGIN * self.unit
        values = np.empty(len(rows))
        for cells in slices(len(rows), _CELLS_AT_ONCE):
            estimates, design = _design(
                network, estimate, rows[cells], cols[cells], self.center, self.unit
            )
            # BLAS might round a cell differently according to its position.
            moved = estimates + self.unit * np.einsum("ij,j->i", design, self.weights)
            values[cells] = moved.clip(
                np.minimum(lowest, estimates), np.maximum(highest, estimates)
            )
        return values

    @property
    def reciprocity(self) -> float:
        """The correlation of a directed tie's error with its reverse's. They have the same spread
        over all pairs, so that is the slope of one on the other."""
        return float(self.weights[0].clip(-_MOST_RECIPROCITY, _MOST_RECIPROCITY))
