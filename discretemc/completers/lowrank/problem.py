"""The entries in standard scores, and estimates of them: effects plus a low-rank product."""

from dataclasses import dataclass, replace

import numpy as np

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats, Offsets, Singles
from discretemc.completers.lowrank.algebra import Pattern, inner, padded
from discretemc.data.observations import Observations
from discretemc.data.units import Units

# In standard scores, float32 resolves no mean square below this.
EXACT = 1e-12
_EFFECT_ROUNDS = 6
_LEAST_EFFECT_VARIANCE = 1e-3
_NEARLY_EXACT = 0.1


def mean_square(values: Singles) -> float:
    return inner(values, values) / len(values)


def typical_size(residuals: Singles) -> float:
    """The median absolute residual, from an even sample of them."""
    return float(np.median(np.abs(residuals[:: 1 + len(residuals) // 2000]))) + EXACT**0.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """``row[i] + col[j] + left[i] @ right[j]``. A column with no entries has ``intercept``.

    A Lagrangian method leaves its ``multipliers``, for the next fit of the same entries.
    """

    left: Singles
    right: Singles
    row: Floats
    col: Floats
    intercept: float = 0.0
    multipliers: Singles | None = None

    @classmethod
    def of_effects(cls, row: Floats, col: Floats) -> Estimate:
        left, right = (np.empty((len(side), 0), np.float32) for side in (row, col))
        return cls(left, right, row, col)

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    def at(self, rows: Codes, cols: Codes) -> Floats:
        product = _kernels.products.sample(padded(self.left), padded(self.right), rows, cols)
        return product + self.row[rows] + self.col[cols]

    def with_factors(self, left: Singles, right: Singles) -> Estimate:
        return replace(self, left=left, right=right)


Step = tuple[Estimate, Singles]
"""An estimate, and the residuals that it leaves."""


def _variance(effects: Floats, counts: Offsets, ridge: float) -> tuple[float, float]:
    """The variance behind shrunken effects, and the degrees of freedom that they use."""
    freedom = float((counts / np.maximum(counts + ridge, 1)).sum())
    return max(inner(effects, effects) / freedom, _LEAST_EFFECT_VARIANCE), freedom


def _clip_outliers(scores: Singles) -> Singles:
    low, high = np.quantile(scores, [0.1, 0.9]).tolist()
    reach = 4 * (high - low)
    return np.clip(scores, low - reach, high + reach) if reach else scores


class Problem:
    """One set of entries to fit, and their ``baseline`` of row and column effects alone.

    If ``robust``, the baseline and its ``residuals`` are those of the scores with outliers tamed.
    """

    def __init__(
        self,
        observations: Observations,
        units: Units,
        n_threads: int = 1,
        seed: int = 0,
        robust: bool = False,
    ) -> None:
        self.observations = observations
        self.pattern = pattern = Pattern(observations, n_threads)
        self.rng = np.random.default_rng(seed)
        scores = units.standardize(observations.values, observations.col_codes)
        self.scores: Singles = scores.astype(np.float32).take(pattern.order)
        self._clipped = _clip_outliers(self.scores) if robust else self.scores
        nothing = Estimate.of_effects(*map(np.zeros, pattern.shape))
        self.baseline, self.residuals, self.ridges = nothing, self.scores, (3.0, 3.0)
        for _ in range(_EFFECT_ROUNDS):
            self.improve_baseline()

    def improve_baseline(self, ridge: float | None = None) -> None:
        """A round of backfitting. By default each ridge is the ratio of noise to effect variance,
        by Schall's iteration."""
        if ridge is not None:
            self.ridges = ridge, ridge
        fit, self.residuals = self.center(self.baseline, self._clipped, 1.0)
        self.baseline, self.variance = fit, mean_square(self.residuals) + EXACT
        if ridge is None:
            of_rows, row_freedom = _variance(fit.row, self.pattern.by_row.counts, self.ridges[0])
            of_cols, col_freedom = _variance(
                fit.col - fit.intercept, self.pattern.col_counts, self.ridges[1]
            )
            n = len(self.scores)
            noise = self.variance * n / max(n - row_freedom - col_freedom + 1, 1)
            self.ridges = noise / of_rows, noise / of_cols

    def center(self, fit: Estimate, targets: Singles, shrinkage: float) -> Step:
        """Fit the effects to what the factors leave of ``targets``, with ridges of that scale."""
        pattern = self.pattern
        residuals, *effects = _kernels.sparse.center(
            pattern.by_row.offsets,
            pattern.cols,
            targets,
            pattern.sample(fit.left, fit.right),
            fit.col,
            pattern.col_counts,
            *(shrinkage * ridge for ridge in self.ridges),
        )
        return Estimate(fit.left, fit.right, *effects), residuals

    def shrinkage(self, residuals: Singles) -> float:
        """As a fit becomes exact its effects stop being shrunk, or they would spoil the rank."""
        return min(1.0, mean_square(residuals) / self.variance / _NEARLY_EXACT)

    def recenter(self, fit: Estimate, last_residuals: Singles) -> Step:
        """Fit the effects to what the factors leave of the scores."""
        return self.center(fit, self.scores, self.shrinkage(last_residuals))

    def less_effects(self, fit: Estimate) -> Singles:
        """What the effects leave for the factors to fit."""
        row, col = fit.row.astype(np.float32), fit.col.astype(np.float32)
        effects = row.repeat(self.pattern.by_row.counts) + col.take(self.pattern.cols)
        return self.scores - effects

    def residuals_of(self, fit: Estimate) -> Singles:
        product = self.pattern.sample(fit.left, fit.right)
        return self.less_effects(fit) - product.astype(np.float32)
