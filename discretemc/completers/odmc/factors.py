"""The rows' or the columns' share of the model, laid out for the kernel."""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import sgd
from discretemc._utils.arrays import Floats, Offsets, Singles, aligned_zeros
from discretemc._utils.records import record

BIAS, STEP, KEEP, BIAS_STEP = range(4)
LANES = 8


def padded(rank: int) -> int:
    return -(-rank // LANES) * LANES


@record("odmc.factors")
@dataclass(frozen=True, eq=False)
class Factors:
    """Vectors padded with zeros to whole SIMD registers, their momentum, and the kernel's dials."""

    vectors: Singles
    velocity: Singles
    dials: Singles

    @classmethod
    def zeros(cls, n: int, rank: int, momentum: float) -> "Factors":
        width = padded(rank)
        velocity = aligned_zeros(n, width if momentum else 0)
        return cls(aligned_zeros(n, width), velocity, aligned_zeros(n, 4))

    def randomize(self, span: slice, rank: int, first_code: int, seed: int, size: float) -> None:
        sgd.randomize(self.vectors[span], rank, first_code, seed, size)

    def __getitem__(self, span: slice) -> "Factors":
        return Factors(self.vectors[span], self.velocity[span], self.dials[span])

    def __setitem__(self, span: slice, other: "Factors") -> None:
        self.vectors[span], self.velocity[span] = other.vectors, other.velocity
        self.dials[span] = other.dials

    def copy(self) -> "Factors":
        n, width = self.vectors.shape
        twin = Factors.zeros(n, width, self.velocity.shape[1])
        twin[:] = self
        return twin

    @property
    def biases(self) -> Singles:
        return self.dials[:, BIAS]

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.vectors.sum() + self.biases.sum()))


@record("odmc.prior")
@dataclass(frozen=True)
class Prior:
    """What the rows (or the columns) are like as a whole.

    Busy rows and popular columns differ from the rest, so a bias is shrunk towards a line in
    the logarithm of its number of entries.
    """

    mean_count: float
    mean_root_count: float
    mean_log_count: float
    bias_mean: float = 0.0
    bias_slope: float = 0.0
    bias_variance: float = 0.15

    @classmethod
    def of(cls, counts: Offsets) -> "Prior":
        seen = counts[counts > 0]
        return cls(float(seen.mean()), float(np.sqrt(seen).mean()), float(np.log(seen).mean()))


@dataclass(frozen=True, eq=False)
class Traits:
    """What each row's (or column's) number of entries implies for its steps."""

    counts: Singles
    is_seen: Singles
    pace: Singles
    weight: Singles
    popularity: Singles

    @classmethod
    def of(cls, counts: Offsets, prior: Prior) -> "Traits":
        n = np.maximum(counts, 1).astype(np.float32)
        root = np.sqrt(n)
        return cls(
            counts=n,
            is_seen=(counts > 0).astype(np.float32),
            pace=prior.mean_count**0.25 / np.sqrt(root),
            # The whole penalty grows as the root of the count; over all entries this averages 1.
            weight=(prior.mean_count / prior.mean_root_count / root).astype(np.float32),
            popularity=np.log(n) - np.float32(prior.mean_log_count),
        )

    def expected_bias(self, prior: Prior) -> Singles:
        return prior.bias_mean + prior.bias_slope * self.popularity

    def bias_sums(self, biases: Singles, prior: Prior, noise: float, cuts: Offsets) -> Floats:
        """For each strip, the sums from which ``refit_prior`` takes one EM step."""
        doubt = noise / (self.counts + noise / prior.bias_variance)
        terms = np.zeros((5, len(biases) + 1), np.float32)  # reduceat cannot start at the end
        terms[0, :-1] = 1
        terms[1, :-1] = biases
        terms[2, :-1] = biases * self.popularity
        terms[3, :-1] = self.popularity**2
        terms[4, :-1] = (biases - self.expected_bias(prior)) ** 2 + doubt
        terms[:, :-1] *= self.is_seen
        sums = np.add.reduceat(terms, cuts, axis=1, dtype=float)[:, :-1]
        return (sums * (np.diff(cuts) > 0)).T


def refit_prior(prior: Prior, strip_sums: Floats) -> Prior:
    n, bias, covariance, spread, squares = np.ascontiguousarray(strip_sums).sum(axis=0).tolist()
    return Prior(
        prior.mean_count,
        prior.mean_root_count,
        prior.mean_log_count,
        bias_mean=bias / n,
        bias_slope=covariance / (spread + 1),
        bias_variance=max(squares / n, 1e-6),
    )
