"""Row and column effects: the best guess for a cell whose row or column has no entries.

The effects are marginal: a row's is its own mean, not adjusted for which columns it has. Somebody
who has chosen good films so far is likely to choose a good one next.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from sklearn.linear_model import RidgeCV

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


def _sums(scores: Floats, codes: Codes, n_lines: int) -> Floats:
    return np.bincount(codes, scores, n_lines).astype(float)


def _ridge(features: Floats, means: Floats, counts: Offsets) -> tuple[Floats, float]:
    """Slopes and intercept for lines' means, with the penalty that best predicts each left out.

    A line weighs as much as its entries, since it is entries that will be asked about.
    """
    if not features.shape[1] or len(means) < 3:
        return np.zeros(features.shape[1]), float(np.average(means, weights=counts))
    fit = RidgeCV(_PENALTIES).fit(features, means, sample_weight=counts / counts.mean())
    return fit.coef_, float(fit.intercept_)


def _feature_table(features: SideFeatures | None, axis: Labels, width: int = 0) -> Floats:
    if features is None:
        return np.zeros((len(axis), width))
    return features.of(axis.index).astype(float)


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
        cls, sums: Floats, counts: Offsets, features: Floats, total_square: float, density: float
    ) -> _Prior:
        is_seen = counts > 0
        counts, features = counts[is_seen], features[is_seen]
        means, n_entries = sums[is_seen] / counts, counts.sum()
        slopes, intercept = _ridge(features, means, counts)
        residuals = means - features @ slopes - intercept
        mean_log_count = float(np.average(np.log(counts), weights=counts))
        popularity = np.log(counts) - mean_log_count
        slope = float(counts @ (popularity * residuals) / (counts @ popularity**2 + 1))
        residuals -= slope * popularity

        # A one-way analysis of variance says how far to trust a line's own mean.
        n_spare = n_entries - len(counts)
        within = max(total_square - counts @ means**2, 0) / n_spare if n_spare else 1.0
        between = max((counts @ residuals**2 - len(counts) * within) / n_entries, _LEAST_VARIANCE)
        within *= 1 - density  # the finite-population correction: a full line's mean is known
        return cls(slopes, intercept, slope, mean_log_count, within / between)

    def effects(self, sums: Floats, counts: Offsets, features: Floats) -> Floats:
        """Each line's mean, shrunk towards what is expected of it, and last a zero."""
        popularity = np.log(np.maximum(counts, 1)) - self.mean_log_count
        # A line with no entries is new, which does not make it unpopular.
        popularity[counts == 0] = 0
        expected = features @ self.slopes + self.intercept + self.count_slope * popularity
        excess = (sums - counts * expected) / np.maximum(counts + self.pseudocount, 1)
        return np.append(expected + excess, 0.0)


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
    def of(cls, observations: Observations) -> Effects:
        seen, units = robust_units(observations)
        scores = units.standardize(seen.values, seen.col_codes)
        row_features = _feature_table(seen.row_features, seen.row_axis)
        col_features = _feature_table(seen.col_features, seen.col_axis)
        rows = _sums(scores, seen.row_codes, seen.shape[0]), seen.row_counts, row_features
        cols = _sums(scores, seen.col_codes, seen.shape[1]), seen.col_counts, col_features
        square = float(np.einsum("i,i", scores, scores))
        density = len(seen) / np.count_nonzero(seen.row_counts) / np.count_nonzero(seen.col_counts)
        row_prior = _Prior.fit(*rows, square, density)
        row, col = row_prior.effects(*rows), _Prior.fit(*cols, square, density).effects(*cols)
        if seen.col_features is not None and len(seen.scales) > 1 and units.logs is None:
            units = _with_predicted_centers(units, seen.col_counts, col_features)
        return cls(units, row, col, row_prior)

    def for_new_rows(self, known: Observations) -> Effects:
        """The same columns, with the rows of ``known`` in place of those of the fit."""
        scores = self.units.standardize(known.values, known.col_codes)
        features = _feature_table(known.row_features, known.row_axis, len(self.row_prior.slopes))
        sums = _sums(scores, known.row_codes, known.shape[0])
        return replace(self, row=self.row_prior.effects(sums, known.row_counts, features))

    def estimate(self, rows: Codes, cols: Codes) -> Floats:
        return self.units.restore(self.row[rows] + self.col[cols], cols)
