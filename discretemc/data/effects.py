"""Row and column effects: the best guess for a cell whose row or column has no entries.

The effects are marginal: a row's is its own mean, not adjusted for which columns it has. Somebody
who has chosen good films so far is likely to choose a good one next.
"""

from dataclasses import dataclass, replace

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Offsets
from discretemc.data.features import SideFeatures
from discretemc.data.labels import UNKNOWN, Labels
from discretemc.data.observations import Observations
from discretemc.data.tails import robust_units
from discretemc.data.units import Units

_LEAST_VARIANCE = 1e-3
_PENALTIES = np.logspace(-1, 5, 13)


def is_placed(rows: Codes, cols: Codes, row_counts: Offsets, col_counts: Offsets) -> Bools:
    """For each cell, whether both its row and its column have entries."""
    is_known = (rows != UNKNOWN) & (cols != UNKNOWN)
    return is_known & (row_counts[rows] > 0) & (col_counts[cols] > 0)


def _pseudocount(scores: Floats, codes: Codes, counts: Offsets) -> float:
    """The variance within lines over that between them, by a one-way analysis of variance."""
    explained = (np.bincount(codes, scores, len(counts)) ** 2 / np.maximum(counts, 1)).sum()
    n_lines = np.count_nonzero(counts)
    n_spare = len(scores) - n_lines
    within = max((np.square(scores).sum() - explained) / n_spare, 0.0) if n_spare else 1.0
    return within / max((explained - n_lines * within) / len(scores), _LEAST_VARIANCE)


def _ridge(features: Floats, means: Floats, counts: Offsets) -> tuple[Floats, float]:
    """Slopes and intercept for lines' means, with the penalty that best predicts each left out.

    A line weighs as much as its entries, since it is entries that will be asked about.
    """
    if not features.shape[1] or len(means) < 3:
        return np.zeros(features.shape[1]), float(np.average(means, weights=counts))
    from sklearn.linear_model import RidgeCV  # slow to import, and seldom needed

    fit = RidgeCV(_PENALTIES).fit(features, means, sample_weight=counts / counts.mean())
    return fit.coef_, float(fit.intercept_)


def _feature_table(features: SideFeatures | None, axis: Labels, width: int = 0) -> Floats:
    return (
        np.zeros((len(axis), width)) if features is None else features.of(axis.index).astype(float)
    )


def _with_predicted_centers(units: Units, counts: Offsets, features: Floats) -> Units:
    """Columns on scales of their own differ in their centres, so features must predict those."""
    is_seen, center = counts > 0, units.center.copy()
    slopes, intercept = _ridge(features[is_seen], center[:-1][is_seen], counts[is_seen])
    center[:-1][~is_seen] = features[~is_seen] @ slopes + intercept
    return replace(units, center=center)


@dataclass(frozen=True, eq=False)
class _Prior:
    """What to expect of a line's mean score, and how many entries that expectation is worth."""

    slopes: Floats
    intercept: float
    count_slope: float
    mean_log_count: float
    pseudocount: float

    @classmethod
    def fit(
        cls, scores: Floats, codes: Codes, counts: Offsets, features: Floats, density: float
    ) -> "_Prior":
        sums, is_seen = np.bincount(codes, scores, len(counts)), counts > 0
        slopes, intercept = _ridge(
            features[is_seen], sums[is_seen] / counts[is_seen], counts[is_seen]
        )
        residuals = scores - (features @ slopes + intercept)[codes]
        log_counts = np.log(np.maximum(counts, 1))[codes]
        popularity = log_counts - log_counts.mean()
        slope = popularity @ residuals / (popularity @ popularity + 1)
        pseudocount = _pseudocount(residuals - slope * popularity, codes, counts)
        pseudocount *= 1 - density  # the finite-population correction: a full line's mean is known
        return cls(slopes, intercept, slope, log_counts.mean(), pseudocount)

    def effects(self, scores: Floats, codes: Codes, counts: Offsets, features: Floats) -> Floats:
        """Each line's mean, shrunk towards what is expected of it, and last a zero."""
        popularity = np.log(np.maximum(counts, 1)) - self.mean_log_count
        # A line with no entries is new, which does not make it unpopular.
        expected = features @ self.slopes + self.intercept
        expected += self.count_slope * popularity * (counts > 0)
        excess = np.bincount(codes, scores, len(counts)) - counts * expected
        return np.append(expected + excess / np.maximum(counts + self.pseudocount, 1), 0.0)


@dataclass(frozen=True, eq=False)
class Effects:
    """``row[i] + col[j]`` in standard scores. The last item of each is zero, for code -1.

    A row or column with no entries gets a ridge regression on its side features, if it has any.
    """

    units: Units
    row: Floats
    col: Floats
    row_prior: _Prior

    @classmethod
    def of(cls, observations: Observations) -> "Effects":
        seen, units = robust_units(observations)
        scores = units.standardize(seen.values, seen.col_codes)
        rows = seen.row_codes, seen.row_counts, _feature_table(seen.row_features, seen.row_axis)
        cols = seen.col_codes, seen.col_counts, _feature_table(seen.col_features, seen.col_axis)
        density = len(seen) / np.count_nonzero(seen.row_counts) / np.count_nonzero(seen.col_counts)
        row_prior, col_prior = (
            _Prior.fit(scores, *rows, density),
            _Prior.fit(scores, *cols, density),
        )
        row, col = row_prior.effects(scores, *rows), col_prior.effects(scores, *cols)
        if seen.col_features is not None and len(seen.scales) > 1 and units.cofactors is None:
            units = _with_predicted_centers(units, *cols[1:])
        return cls(units, row, col, row_prior)

    def for_new_rows(self, known: Observations) -> "Effects":
        """The same columns, with the rows of ``known`` in place of those of the fit."""
        scores = self.units.standardize(known.values, known.col_codes)
        features = _feature_table(known.row_features, known.row_axis, len(self.row_prior.slopes))
        row = self.row_prior.effects(scores, known.row_codes, known.row_counts, features)
        return replace(self, row=row)

    def estimate(self, rows: Codes, cols: Codes) -> Floats:
        return self.units.restore(self.row[rows] + self.col[cols], cols)
