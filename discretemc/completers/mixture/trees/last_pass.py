"""The last pass: trees and donors find the sharp rules and repeated values that Gaussians blur."""

from dataclasses import dataclass, replace

import numpy as np

from discretemc._utils.arrays import Bools, Floats, Integers, Singles
from discretemc._utils.records import record
from discretemc._utils.threads import run_in_threads
from discretemc.completers.latent.shapes import usual_range
from discretemc.completers.mixture.trees.donors import Donors, fit_donors
from discretemc.completers.mixture.trees.forests import (
    MOST_CLASSES,
    Forest,
    grow_classifier,
    grow_regressor,
)

CHECKED_ROWS = 500

_LEAST_WEIGHT = 0.05
_MOST_CELLS = 200_000
_MOST_ROWS = 20_000
_FEWEST_VALUES = 25
_FARTHEST = 1e4  # in standard deviations


@record("mixture.last_pass")
@dataclass(frozen=True, eq=False)
class LastPass:
    """Its methods take rows with NaN gaps, whose categories are numbered as in the fit.

    A table of d columns has 2d features: the columns with the mixture's means in their gaps, and
    then with the gaps left open. ``forests`` is by column.
    """

    centers: Floats
    spreads: Floats
    forests: dict[int, Forest]
    donors: Donors | None

    def standardised(self, table: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((table - self.centers) / self.spreads, -_FARTHEST, _FARTHEST)

    def features(self, table: Floats, filled: Floats) -> Singles:
        return np.hstack([self.standardised(filled), self.standardised(table)], dtype=np.float32)

    def refine(self, table: Floats, filled: Floats, n_threads: int) -> Floats:
        """``filled``, which has the mixture's mean in each gap of numbers, with better ones."""
        features, means = self.features(table, filled), self.standardised(filled)
        is_open, shifts = _informed_gaps(table) & ~np.isnan(filled), np.zeros(table.shape)
        for col, forest in self.forests.items():
            rows = np.flatnonzero(is_open[:, col])
            shifts[rows, col] = forest.shifts(features[rows], means[rows, col], n_threads)
        if self.donors is not None:
            given, trust = self.donors.find(features[:, table.shape[1] :].copy(), n_threads)
            shifts += np.where(is_open, trust * (given - means - shifts), 0)
        return filled + self.spreads * shifts

    def refine_category(self, table: Floats, col: int, chances: Floats, n_threads: int) -> Floats:
        """The mixture's probabilities of that column's categories, with better ones in its gaps."""
        if col not in self.forests:
            return chances
        blended = self.forests[col].blend(self.features(table, table), chances, n_threads)
        return np.where(_informed_gaps(table)[:, [col]], blended, chances)


def _informed_gaps(table: Floats) -> Bools:
    """The gaps of the rows that have a value."""
    is_gap = np.isnan(table)
    return is_gap & ~is_gap.all(axis=1, keepdims=True)


def sample_for_last_pass(table: Floats, rng: np.random.Generator) -> Floats:
    """Few enough rows to bound the time of the fit and the size of a saved model."""
    return table[rng.permutation(len(table))[: min(_MOST_ROWS, _MOST_CELLS // table.shape[1])]]


def fit_last_pass(
    table: Floats,
    filled: Floats,
    n_categories: Integers,
    rng: np.random.Generator,
    n_threads: int,
    checked: Floats,
) -> LastPass | None:
    """``filled`` has the mixture's means in the gaps of numbers. None if there is too little data.

    ``n_categories`` is zero for a column of numbers. ``checked`` has, for the first rows, the
    mixture's mean of each number given the rest of its row.
    """
    n_cols, is_seen = table.shape[1], ~np.isnan(table)
    has_enough = is_seen.sum(axis=0) >= _FEWEST_VALUES
    targets = np.flatnonzero(has_enough & (n_categories <= MOST_CLASSES)).tolist()
    if n_cols < 2 or not targets:
        return None
    ends = np.full((2, n_cols), [[-np.inf], [np.inf]])
    for col in np.flatnonzero(has_enough & (n_categories == 0)).tolist():
        ends[:, col] = usual_range(table[is_seen[:, col], col])  # a stray would spoil its leaves
    draft = LastPass(*_moments(table.clip(*ends)), {}, None)
    features = draft.features(table.clip(*ends), filled.clip(*ends))
    means = np.full(table.shape, np.nan)
    means[: len(checked)] = draft.standardised(checked.clip(*ends))
    related = _by_relation(features[:, :n_cols])
    forests, estimates = {}, np.full(table.shape, np.nan)
    seeds = dict(zip(targets, rng.integers(2**62, size=len(targets)).tolist(), strict=True))

    def grow(col: int, n_threads: int) -> None:
        rows, others = np.flatnonzero(is_seen[:, col]), related[col][related[col] != col]
        if n_categories[col]:
            # From observed cells alone, so that asking for a category needs no fill of its row.
            classes = table[rows, col].astype(np.float32)
            forests[col] = grow_classifier(
                features[rows], others + n_cols, classes, n_categories[col], seeds[col], n_threads
            )
        else:
            inputs = np.append(others, others[n_categories[others] == 0] + n_cols)
            forest, estimates[rows, col] = grow_regressor(
                features[rows], inputs, features[rows, col], means[rows, col], seeds[col], n_threads
            )
            if forest.weight > _LEAST_WEIGHT:
                gaps = features[~is_seen[:, col]]
                forests[col] = forest.centered(gaps, gaps[:, col].astype(float), n_threads)

    run_in_threads(grow, targets, n_threads)
    donors = fit_donors(features[:, n_cols:].copy(), estimates, n_threads)
    return replace(draft, forests=dict(sorted(forests.items())), donors=donors)


def _moments(table: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, or one for a constant, with no overflow."""
    is_seen = ~np.isnan(table)
    values, counts = np.where(is_seen, table, 0), is_seen.sum(axis=0).clip(1)
    sizes = np.abs(values).max(axis=0).clip(1e-300)
    means = (values / sizes).sum(axis=0) / counts
    spreads = sizes * np.sqrt((is_seen * (values / sizes - means) ** 2).sum(axis=0) / counts)
    return sizes * means, np.where(spreads > 0, spreads, 1)


def _by_relation(standardised: Singles) -> Integers:
    """For each column, all the columns from the most correlated with it to the least."""
    values = np.nan_to_num(standardised)
    return np.argsort(-np.abs(values.T @ values), axis=1, kind="stable")
