"""The fitted rows or columns."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Codes, Offsets, Singles
from discretemc._utils.records import record
from discretemc.completers.odmc.factors import CountWeights, Factors, Prior
from discretemc.completers.odmc.steps import Settings


@record("odmc.side")
@dataclass(frozen=True, eq=False)
class Side:
    """A vector and a bias for each code, and last those of a label that has no entries.

    ``settled`` is how many entries each had when it was last fitted on all of them.
    """

    vectors: Singles
    biases: Singles
    counts: Offsets
    settled: Offsets

    @classmethod
    def of(
        cls, factors: Factors, counts: Offsets, settled: Offsets, prior: Prior, rank: int
    ) -> Side:
        is_seen = np.append(counts > 0, False)
        vectors = np.empty((len(is_seen), rank), np.float32)
        vectors[:-1] = factors.vectors[:, :rank]
        vectors[~is_seen] = 0
        biases = np.append(factors.biases, np.float32(0))
        if prior.has_long_tail(counts):
            shares = (is_seen / is_seen.sum()).astype(np.float32)
            bias = CountWeights.of(np.zeros(1, np.int64), prior).expected_bias(prior)
        else:  # a new label is like that of a typical entry
            shares = np.append(counts / counts.sum(), 0).astype(np.float32)
            bias = shares @ biases
        vectors[~is_seen], biases[~is_seen] = shares @ vectors, bias
        return cls(vectors, biases, counts, settled)

    def places(self, codes: Codes) -> Codes:
        return np.where(codes < 0, np.int32(len(self.counts)), codes)

    def to_factors(self, n: int, settings: Settings) -> Factors:
        """Working copies for ``n`` codes; those past the known ones start as the unknown label."""
        factors, known = Factors.zeros(n, settings.rank, settings.momentum), len(self.counts)
        factors.vectors[:known, : settings.rank] = self.vectors[:-1]
        factors.vectors[known:, : settings.rank] = self.vectors[-1]
        factors.biases[:known], factors.biases[known:] = self.biases[:-1], self.biases[-1]
        return factors
