"""A forest for one column, given the rest of its rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from discretemc._kernels import trees
from discretemc._utils.arrays import Floats, Integers, Singles
from discretemc._utils.records import record

MOST_CLASSES = 64

_MOST_INPUTS = 24
_FEWEST_TREES, _FEWEST_VOTING_TREES, _MOST_TREES = 24, 32, 96
_ROWS_IN_ALL_TREES = 64_000
_SMALLEST_SPLIT = 10
_SHARE_USED = 0.8
_MOST_WEIGHT = 0.4
_PRIOR_ROWS = 16
_ROWS_FOR_HALF_WEIGHT = 400


@record("mixture.forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Extremely randomised trees, as the kernel lays them out, on the features ``inputs``.

    ``weight`` is the forest's share of the answer, and ``span`` the range of its targets.
    """

    inputs: Integers
    splits: NDArray[np.uint8]
    children: NDArray[np.uint16]
    values: Singles
    weight: float
    span: Floats
    offset: float = 0.0

    def _answers(self, features: Singles, n_threads: int) -> Singles:
        own = features.take(self.inputs, axis=1)
        return trees.answers(self.splits, self.children, self.values, own, n_threads)

    def shifts(self, features: Singles, means: Floats, n_threads: int) -> Floats:
        """What to add to the mixture's means. Trees cannot extrapolate, so whatever of a mean lies
        beyond their span is kept whole."""
        estimates = self._answers(features, n_threads).mean(axis=0, dtype=float)
        return self.weight * (estimates - means.clip(*self.span)) - self.offset

    def centered(self, features: Singles, means: Floats, n_threads: int) -> Forest:
        """With about no shift on average over these gaps. Rows with a gap may be unlike those that
        the trees saw, as after dropout, and the mixture alone allows for that."""
        total = self.shifts(features, means, n_threads).sum()
        return replace(self, offset=float(total / (len(means) + _PRIOR_ROWS)))

    def blend(self, features: Singles, probabilities: Floats, n_threads: int) -> Floats:
        """The mixture's probabilities of the categories, averaged with the trees' votes."""
        n_rows, n_classes = probabilities.shape
        votes = self._answers(features, n_threads).astype(int).clip(0, n_classes - 1)
        places = votes + n_classes * np.arange(n_rows)
        shares = np.bincount(places.ravel(), minlength=probabilities.size) / len(votes)
        return probabilities + self.weight * (shares.reshape(n_rows, n_classes) - probabilities)


def _padded(inputs: Integers) -> Integers:
    """The first of them, repeated to fill whole vectors. A repeat is cut at another point."""
    return np.resize(inputs, min(-(-len(inputs) // 8) * 8, _MOST_INPUTS))


def _n_trees(n_rows: int) -> int:
    return int(np.clip(_ROWS_IN_ALL_TREES // n_rows, _FEWEST_TREES, _MOST_TREES))


def grow_classifier(
    features: Singles, inputs: Integers, targets: Singles, n_classes: int, seed: int, n_threads: int
) -> Forest:
    """``inputs`` are the features that it may use, the most promising first."""
    inputs = _padded(inputs)
    own, n_trees = features.take(inputs, axis=1), max(_n_trees(len(targets)), _FEWEST_VOTING_TREES)
    splits, children, values, _ = trees.grow(
        own, targets, n_classes, n_trees, _SMALLEST_SPLIT, 1, seed, n_threads
    )
    weight = _MOST_WEIGHT * len(targets) / (len(targets) + _ROWS_FOR_HALF_WEIGHT)
    return Forest(inputs, splits, children, values, weight, np.array([0.0, n_classes - 1]))


def grow_regressor(
    features: Singles, inputs: Integers, targets: Singles, means: Floats, seed: int, n_threads: int
) -> tuple[Forest, Floats]:
    """The forest, and its estimate of each target from the trees that left that row out.

    ``means`` are the mixture's for those targets, given the rest of their rows; most may be NaN.
    """
    inputs = _padded(inputs)
    own = features.take(inputs, axis=1)
    splits, children, values, left_out = trees.grow(
        own, targets, 0, _n_trees(len(targets)), _SMALLEST_SPLIT, _SHARE_USED, seed, n_threads
    )
    straight = _ridge_estimates(own[:, ~np.isnan(own).any(axis=0)], targets)
    counts = np.count_nonzero(~np.isnan(left_out), axis=0)
    estimates = np.where(counts > 0, np.nansum(left_out, axis=0) / counts.clip(1), straight)
    is_known = ~np.isnan(means)
    n_known = int(is_known.sum())
    weight = min(
        _best_share(targets - straight, estimates - straight, _PRIOR_ROWS),
        # The mixture has seen these rows, which flatters it, so this prior grows with them.
        _best_share((targets - means)[is_known], (estimates - means)[is_known], n_known),
    )
    span = np.array([targets.min(), targets.max()], float)
    return Forest(inputs, splits, children, values, weight, span), estimates


def _best_share(errors: Floats, changes: Floats, prior_rows: float) -> float:
    """The slope of another estimate's errors on what the trees would change in it, with a pull
    to ``_MOST_WEIGHT``. It is near zero where they add nothing."""
    prior = prior_rows * (errors @ errors) / max(len(errors), 1) + 1e-12
    slope = (errors @ changes + prior * _MOST_WEIGHT) / (changes @ changes + prior)
    return float(np.clip(slope, 0, _MOST_WEIGHT))


def _ridge_estimates(features: Singles, targets: Singles) -> Floats:
    """Each target's estimate by a linear regression that leaves its row out."""
    design = np.column_stack([features, np.ones(len(features))])
    solved = design @ np.linalg.inv(design.T @ design + np.eye(design.shape[1]))
    leverages = np.einsum("ij,ij->i", solved, design)
    return (solved @ (targets @ design) - leverages * targets) / (1 - leverages)
