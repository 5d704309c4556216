"""The rows' or the columns' share of the model, laid out for the kernel."""

from dataclasses import dataclass, replace

import numpy as np

from discretemc._kernels import sgd
from discretemc._utils.arrays import Floats, Offsets, Singles, aligned_zeros
from discretemc._utils.records import record
from discretemc.completers.lowrank.algebra import padded_width

BIAS, STEP, KEEP, BIAS_STEP = range(4)
_LONG_TAIL = 0.05


@record("odmc.factors")
@dataclass(frozen=True, eq=False)
class Factors:
    """Vectors padded with zeros to whole SIMD registers, and their momentum.

    ``scalars`` has four numbers for each vector: its bias, its step size, the share of it that
    weight decay keeps at each step, and the step size of its bias.
    """

    vectors: Singles
    velocity: Singles
    scalars: Singles

    @classmethod
    def zeros(cls, n: int, rank: int, momentum: float) -> Factors:
        width = padded_width(rank)
        velocity = aligned_zeros(n, width if momentum else 0)
        return cls(aligned_zeros(n, width), velocity, aligned_zeros(n, 4))

    def randomize(self, span: slice, rank: int, first_code: int, seed: int, size: float) -> None:
        sgd.randomize(self.vectors[span], rank, first_code, seed, size)

    def __getitem__(self, span: slice) -> Factors:
        return Factors(self.vectors[span], self.velocity[span], self.scalars[span])

    def __setitem__(self, span: slice, other: Factors) -> None:
        self.vectors[span], self.velocity[span] = other.vectors, other.velocity
        self.scalars[span] = other.scalars

    def copy(self) -> Factors:
        n, width = self.vectors.shape
        twin = Factors.zeros(n, width, self.velocity.shape[1])
        twin[:] = self
        return twin

    @property
    def biases(self) -> Singles:
        return self.scalars[:, BIAS]

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.vectors.sum() + self.biases.sum()))


@record("odmc.prior")
@dataclass(frozen=True)
class Prior:
    """What the rows (or the columns) are like as a whole.

    Busy rows and popular columns differ from the rest, so with ``uses_counts`` a bias is shrunk
    towards a line in the logarithm of its number of entries.
    """

    mean_count: float
    mean_root_count: float
    mean_log_count: float
    bias_mean: float = 0.0
    bias_slope: float = 0.0
    bias_variance: float = 0.15
    uses_counts: bool = True

    @classmethod
    def of(cls, counts: Offsets, uses_counts: bool = True) -> Prior:
        seen = counts[counts > 0]
        means = float(seen.mean()), float(np.sqrt(seen).mean()), float(np.log(seen).mean())
        return cls(*means, uses_counts=uses_counts)

    def has_long_tail(self, counts: Offsets) -> bool:
        """Whether so many labels have one entry that one with none is likely just as rare.

        That share of the entries is the Good-Turing chance that the next has a new label.
        """
        return self.uses_counts and bool(np.count_nonzero(counts == 1) >= _LONG_TAIL * counts.sum())


@dataclass(frozen=True, eq=False)
class CountWeights:
    """What each row's (or column's) number of entries implies for its steps."""

    counts: Singles
    is_seen: Singles
    step_scale: Singles
    weight: Singles
    popularity: Singles

    @classmethod
    def of(cls, counts: Offsets, prior: Prior) -> CountWeights:
        n = np.maximum(counts, 1).astype(np.float32)
        root = np.sqrt(n)
        return cls(
            counts=n,
            is_seen=(counts > 0).astype(np.float32),
            step_scale=prior.mean_count**0.25 / np.sqrt(root),
            # The whole penalty grows as the root of the count; over all entries this averages 1.
            weight=(prior.mean_count / prior.mean_root_count / root).astype(np.float32),
            popularity=(np.log(n) - np.float32(prior.mean_log_count)) * prior.uses_counts,
        )

    def expected_bias(self, prior: Prior) -> Singles:
        return prior.bias_mean + prior.bias_slope * self.popularity

    def bias_sums(self, biases: Singles, prior: Prior, noise: float, cuts: Offsets) -> Floats:
        """For each strip, the sums from which ``refit_prior`` takes one EM step."""
        posterior_variance = noise / (self.counts + noise / prior.bias_variance)
        terms = np.zeros((5, len(biases) + 1), np.float32)  # reduceat cannot start at the end
        terms[0, :-1] = 1
        terms[1, :-1] = biases
        terms[2, :-1] = biases * self.popularity
        terms[3, :-1] = self.popularity**2
        terms[4, :-1] = (biases - self.expected_bias(prior)) ** 2 + posterior_variance
        terms[:, :-1] *= self.is_seen
        sums = np.add.reduceat(terms, cuts, axis=1, dtype=float)[:, :-1]
        return (sums * (np.diff(cuts) > 0)).T


def refit_prior(prior: Prior, strip_sums: Floats) -> Prior:
    n, bias, covariance, spread, squares = np.ascontiguousarray(strip_sums).sum(axis=0).tolist()
    return replace(
        prior,
        bias_mean=bias / n,
        bias_slope=covariance / (spread + 1),
        bias_variance=max(squares / n, 1e-6),
    )
