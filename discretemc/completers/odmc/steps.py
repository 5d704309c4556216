"""How far each epoch steps, and how hard it shrinks. The constants are in standard scores."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Offsets, Singles
from discretemc._utils.records import record
from discretemc.completers.odmc.factors import BIAS_STEP, KEEP, STEP, CountWeights, Factors, Prior

_RATE_TIMES_EPOCHS = 0.85
_LARGEST_STEP = 0.2
_BIAS_RATE = 0.45
_LAST_STEP_SHARE = 0.02
_SHORT_FIT, _SHORTEST_FITS = 20, 10  # epochs
_FULL_LINE = 100  # entries
_WARM_UP_SHARE, _FIRST_PENALTY_SHARE = 0.3, 0.2
_PENALTY_FACTOR = 0.85
_MOST_VECTORS_FOR_SPECTRUM = 1024


@record("odmc.settings")
@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked, with those left to the data filled in."""

    rank: int
    n_epochs: int
    learning_rate: float
    regularization: float | None
    threshold_regularization: float | None
    margin: float | None
    biases: bool
    adaptive: bool
    step_decay: float
    momentum: float

    def margin_at(self, noise: float) -> float:
        """Noisy levels are best fitted by their middles; clean ones show where they end."""
        return min(max(1.2 * noise**0.5, 0.3), 0.5) if self.margin is None else self.margin


def noise_edge(rows: Prior, cols: Prior) -> float:
    """The largest singular value, per entry, that noise of unit size would produce."""
    return float(rows.mean_count**-0.5 + cols.mean_count**-0.5)


def default_learning_rate(rows: Prior, cols: Prior, n_epochs: int) -> float:
    """A rate at which signal has the time to grow from the small start, and noise has not."""
    aspect = max(rows.mean_count / cols.mean_count, cols.mean_count / rows.mean_count)
    if n_epochs <= _SHORTEST_FITS and min(rows.mean_count, cols.mean_count) >= _FULL_LINE:
        aspect = min(aspect, 3)  # these steps are long already, and more would shake the busy side
    effort = (noise_edge(rows, cols) / 0.2) ** 1.5 * min(aspect, 100) ** 0.15
    return _RATE_TIMES_EPOCHS / min(n_epochs, 40) * effort


def boost_for(settings: Settings) -> float:
    """In a short fit the biases would lag behind, and the factors take on their part."""
    return 2.5 if settings.adaptive and settings.n_epochs < _SHORT_FIT else 1.0


@dataclass(frozen=True)
class Step:
    """One epoch's step."""

    rate: float
    bias_rate: float
    largest: float
    penalty: float
    noise: float
    per_row_rate: bool
    per_row_penalty: bool

    @classmethod
    def of(
        cls, settings: Settings, epoch: int, penalty: float, noise: float, boost: float = 1.0
    ) -> Step:
        """``boost`` lengthens the biases' steps, and the last steps of the factors."""
        if settings.adaptive:
            done = epoch / settings.n_epochs
            share = 1 - (1 - boost * _LAST_STEP_SHARE) * epoch / max(settings.n_epochs - 1, 1)
            largest = _LARGEST_STEP * (1 - done) ** 0.5 * (1 - settings.momentum)
        else:
            share, largest = (epoch + 1) ** -settings.step_decay, np.inf
        return cls(
            rate=settings.learning_rate * share,
            bias_rate=boost * _BIAS_RATE * share if settings.biases else 0.0,
            largest=largest,
            penalty=penalty,
            noise=noise,
            per_row_rate=settings.adaptive,
            per_row_penalty=settings.regularization is None,
        )

    def set_steps(
        self,
        factors: Factors,
        weights: CountWeights,
        prior: Prior,
        step_share: Singles | float = 1.0,
    ) -> None:
        """Set each row's steps, and shrink its bias by a whole epoch's worth."""
        step_scale = weights.step_scale if self.per_row_rate else 1.0
        step = np.minimum(self.rate * step_scale, self.largest) * step_share
        factors.scalars[:, STEP] = step
        if self.per_row_penalty:
            factors.scalars[:, KEEP] = 1 / (1 + step * self.penalty * weights.weight)
        else:
            factors.scalars[:, KEEP] = 1 - step * self.penalty
        if self.bias_rate:
            ridge = self.noise / prior.bias_variance
            bias_step = self.bias_rate * step_share / (weights.counts + ridge)
            factors.scalars[:, BIAS_STEP] = bias_step
            expected = weights.expected_bias(prior)
            factors.biases[:] = expected + (factors.biases - expected) / (1 + bias_step * ridge)


def warm_up(epoch: int, n_epochs: int) -> float:
    """The share of an automatic penalty in force: a light one lets the factors get going."""
    done = min(epoch / (_WARM_UP_SHARE * n_epochs), 1)
    return _FIRST_PENALTY_SHARE + (1 - _FIRST_PENALTY_SHARE) * done


class PenaltyRule:
    """Moves the penalty to where leave-one-out errors would be uncorrelated with the estimates.

    That is ``penalty * size = noise * h / (1 - h)``, for the factors' weighted squared size and
    the mean leverage ``h``. Both follow from the columns' vectors, since the two sides balance.
    """

    def __init__(self, counts: tuple[Offsets, Offsets], priors: tuple[Prior, Prior]) -> None:
        seen = np.flatnonzero(counts[1])
        self.cols = seen[:: -(-len(seen) // _MOST_VECTORS_FOR_SPECTRUM)]
        sampled = CountWeights.of(counts[1][self.cols], priors[1])
        self.root_share = np.sqrt(sampled.counts / sampled.counts.sum())[:, None]
        self.col_weight = sampled.weight
        # Sixteen quantiles of the counts stand for all the rows, and for all the columns.
        weights, vectors_per_entry = [], []
        for side, prior in zip(counts, priors, strict=True):
            ordered = np.sort(side[side > 0])
            typical = ordered[np.arange(1, 32, 2) * len(ordered) // 32]
            weights.append(CountWeights.of(typical, prior).weight)
            vectors_per_entry.append(np.full(16, 1 / 16 / prior.mean_count))
        self.weights = np.concatenate(weights)[:, None]
        self.vectors_per_entry = np.concatenate(vectors_per_entry)
        self.first = 0.7 * _PENALTY_FACTOR**0.5 * noise_edge(*priors)

    def next(self, penalty: float, noise: float, col_vectors: Singles) -> float:
        scaled = col_vectors[self.cols] * self.root_share
        gram = scaled.T @ scaled if len(scaled) > scaled.shape[1] else scaled @ scaled.T
        size = float(np.einsum("jk,jk->j", scaled, scaled) @ self.col_weight)
        if not 1e-25 < size < np.inf:
            return penalty
        spectrum = np.maximum(np.linalg.eigvalsh(gram), 0).astype(float)
        freedom = (spectrum / (spectrum + penalty * self.weights)).sum(axis=1)
        leverage = min(float(freedom @ self.vectors_per_entry), 0.9)
        wanted = _PENALTY_FACTOR * noise * leverage / (1 - leverage) / size
        return max((penalty * wanted) ** 0.5, 1e-7)
