"""What a line's prior mean is regressed on: its count, which cells it has, and side information."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from discretemc._kernels import tall
from discretemc._utils.arrays import Bools, Floats, Integers, Offsets, Singles
from discretemc._utils.records import record
from discretemc.completers.ordinal.lines import SamplerLines, sum_partners
from discretemc.completers.ordinal.pattern import count_weights
from discretemc.core.shards import Shards
from discretemc.data.features import SideFeatures

_LARGEST_FEATURE = 20
_EVEN_ODDS_SHARE = (
    0.03  # of entries on rare lines, at which an unseen line is as likely rare as new
)
_ATTRIBUTE_RIDGE = 10.0  # in lines


def attributes_of(attributes: SideFeatures | None, labels: pd.Index) -> Singles | None:
    """The side information of those labels as numbers, if there is any."""
    return None if attributes is None else attributes.of(labels)


@record("ordinal.newcomers")
@dataclass(frozen=True, eq=False)
class Newcomers:
    """The count and pattern to expect of a line that had no entries in the fit.

    Such a line has few entries because it is new, which does not make it unpopular. Its count and
    pattern are ``mean + attributes @ slopes``, give or take ``covariance``, and its own take over
    as its entries approach ``usual_count``. All this allows for ``1 - chance`` that the line is
    not new after all, but too rare to have been seen.
    """

    mean: Floats
    slopes: Floats
    covariance: Floats
    usual_count: float
    chance: float

    @classmethod
    def fit(
        cls, table: Singles, counts: Offsets, pattern: slice, when_empty: Singles, n_threads: int
    ) -> Newcomers:
        """From the features of the fitted lines, each weighted by how often it is asked about."""
        weights = (counts / counts.sum()).astype(np.float32)
        moments = tall.cross(table, table, n_threads, weights)
        mean, attributes = moments[0], slice(pattern.stop, None)
        covariance = moments - np.outer(mean, mean)
        gram = covariance[attributes, attributes]
        ridge = _ATTRIBUTE_RIDGE * np.square(weights, dtype=float).sum() * np.eye(len(gram))
        slopes = np.linalg.solve(gram + ridge, covariance[attributes, pattern])
        # By Good and Turing's rule, this share of future entries is on lines too rare to be seen.
        rare_share = np.count_nonzero(counts == 1) / counts.sum()
        new_chance = 1 / (1 + (rare_share / _EVEN_ODDS_SHARE) ** 2)
        when_new = mean[pattern] - mean[attributes] @ slopes
        unexplained = covariance[pattern, pattern] - covariance[pattern, attributes] @ slopes
        return cls(
            new_chance * when_new + (1 - new_chance) * when_empty,
            new_chance * slopes,
            new_chance * unexplained,
            float(np.median(counts[counts > 0])),
            float(new_chance),
        )


@record("ordinal.features")
@dataclass(frozen=True, eq=False)
class Features:
    """How to describe a line. The columns are a constant, the count, patterns and attributes.

    Without ``uses_count`` the count's column is zero, and there are no patterns.
    """

    basis: Singles
    attributes: SideFeatures | None
    center: Singles
    spread: Singles
    uses_count: bool = True
    newcomers: Newcomers | None = None

    @classmethod
    def fit(
        cls,
        basis: Singles | None,
        attributes: SideFeatures | None,
        shards: Shards[SamplerLines],
        counts: Offsets,
        labels: pd.Index,
        n_partners: int,
        n_threads: int,
    ) -> tuple[Features, Singles]:
        """The recipe, and its table for these lines. With no basis the pattern is ignored."""
        uses_count = basis is not None
        if basis is None:
            basis = np.empty((n_partners, 0), np.float32)
        raw = cls(basis, attributes, np.zeros(1, np.float32), np.ones(1, np.float32), uses_count)
        table = raw.table(shards, counts, attributes_of(attributes, labels), n_threads)
        n_seen = np.count_nonzero(counts)
        table[counts == 0] = 0
        moments = tall.cross(table, table, n_threads) / n_seen
        center, variances = moments[0], np.maximum(np.diag(moments) - moments[0] ** 2, 0)
        vectors = slice(2, raw.pattern.stop)
        spread = np.ones(len(center))
        spread[1] = max(np.sqrt(variances[1]), 0.1)
        spread[vectors] = max(np.sqrt(variances[vectors].sum() / max(basis.shape[1], 1)), 1e-3)
        center[0] = 0
        features = replace(raw, center=center.astype(np.float32), spread=spread.astype(np.float32))
        table -= features.center
        table /= features.spread
        table[counts == 0] = 0
        if uses_count:
            newcomers = Newcomers.fit(table, counts, raw.pattern, features._when_empty, n_threads)
            features = replace(features, newcomers=newcomers)
        return features, table

    @property
    def pattern(self) -> slice:
        """The columns that depend on which cells a line has: its count and the singular vectors."""
        return slice(1, 2 + self.basis.shape[1])

    @property
    def _when_empty(self) -> Singles:
        return (-self.center / self.spread)[self.pattern].clip(-_LARGEST_FEATURE, _LARGEST_FEATURE)

    @property
    def groups(self) -> Integers:
        """Which columns share a strength of shrinkage."""
        sources = np.empty(0) if self.attributes is None else 3 + self.attributes.groups
        groups = np.concatenate([[0, 1], np.full(self.basis.shape[1], 2), sources])
        return np.unique(groups, return_inverse=True)[1]

    def table(
        self,
        shards: Shards[SamplerLines] | None,
        counts: Integers,
        attributes: Singles | None,
        n_threads: int,
        is_newcomer: Bools | bool = True,
    ) -> Singles:
        """One row for each line. No shards means no entries, and no attributes average ones."""
        table = np.zeros((len(counts), len(self.groups)), np.float32)
        table[:, 0] = 1
        if self.uses_count:
            table[:, 1] = np.log(np.maximum(counts, 1))
        if shards is not None and self.basis.shape[1]:
            sums = sum_partners(shards, self.basis, n_threads)
            np.multiply(sums, count_weights(counts, -0.5), out=table[:, 2 : self.pattern.stop])
        if attributes is not None:
            table[:, self.pattern.stop :] = attributes
        table -= self.center
        table /= self.spread
        table.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=table)
        if self.newcomers is not None:
            self._add_entries_to_come(table, counts, is_newcomer, self.newcomers)
        return table

    def _add_entries_to_come(
        self, table: Singles, counts: Integers, is_newcomer: Bools | bool, newcomers: Newcomers
    ) -> None:
        """Make up, in place, each thin newcomer's entries to the usual count with typical ones."""
        thin = np.flatnonzero(is_newcomer & (counts < newcomers.usual_count))
        share, empty = counts[thin, None] / newcomers.usual_count, self._when_empty
        expected = newcomers.mean + table[thin, self.pattern.stop :] @ newcomers.slopes
        own = table[thin, self.pattern] - empty
        own[:, :1] *= share
        own[:, 1:] *= np.sqrt(share)  # a pattern is a sum over the root of the count
        table[thin, self.pattern] = empty + own + (1 - share) * (expected - empty)
