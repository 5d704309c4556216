"""Chains that draw each column in turn from the leaves of a tree (Burgette and Reiter 2010).

Gaussians blur a pile of one value, such as zeros, and weaken what it has to do with the rest of a
row. A tree keeps both.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from discretemc._kernels import trees
from discretemc._utils.arrays import Floats, Integers, Singles
from discretemc.completers.mixture.draws_chained import are_common
from discretemc.completers.mixture.draws_joint import JointSampler, nearest, scores_of
from discretemc.completers.mixture.trees.forests import MOST_CLASSES

_PILE_SHARE, _PILED_COLUMNS_SHARE = 0.5, 0.25
_MIXTURE_STEPS = 4
_MOST_INDICATORS = 60
_N_PREDICTIONS, _N_TERMS = 8, 16  # together a whole number of the kernel's vectors
_RIDGE = 10.0
_SMALLEST_SPLIT = 60
_REACH = 3
_MOST_GROWN_ROWS = 2**14


def has_many_piles(table: Floats) -> bool:
    """Whether in many of the columns that vary, most cells hold one value."""
    counts = [np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in table.T]
    is_piled = [bool(own.max() > _PILE_SHARE * own.sum()) for own in counts if len(own) > 1]
    return len(is_piled) > 1 and sum(is_piled) >= _PILED_COLUMNS_SHARE * len(is_piled)


class Task(NamedTuple):
    """What one column's trees learn: ``targets`` in the rows ``seen``.

    They see linear predictions of the ``predicted`` ones of the column's own terms from all the
    ``others``, and the ranks of the ``related`` terms. ``movable`` are the rows whose number is not
    a common one.
    """

    seen: Integers
    own_terms: Integers
    others: Integers
    predicted: Integers
    related: Integers
    targets: Singles
    n_classes: int
    movable: Integers


def _standardized(design: Singles) -> Singles:
    return (design - design.mean(axis=0)) / design.std(axis=0).clip(1e-6)


def _predictions(design: Singles, task: Task, weights: Singles) -> Singles:
    """For every row, from a regression in which the observed rows have those weights."""
    own = design.take(task.seen, axis=0) * np.sqrt(weights)[:, None]
    gram = (own.T @ own).astype(float)[task.others]
    slopes = np.zeros((design.shape[1], len(task.predicted)), np.float32)
    slopes[task.others] = np.linalg.solve(
        gram[:, task.others] + _RIDGE * np.eye(len(gram)), gram[:, task.predicted]
    )
    return design @ slopes


def _leaves(features: Singles, task: Task, rng: np.random.Generator) -> Integers:
    """Each row's leaf in a new extremely randomised tree."""
    grown = rng.permutation(len(task.seen))[:_MOST_GROWN_ROWS]
    own, seed = features.take(task.seen[grown], axis=0), int(rng.integers(2**62))
    splits, children, values, _ = trees.grow(
        own, task.targets[grown], task.n_classes, 1, _SMALLEST_SPLIT, 1, seed
    )
    numbered = np.where(children == 0, np.arange(values.shape[1], dtype=np.float32), values)
    return trees.answers(splits, children, numbered, features)[0].astype(np.uint16)


def _donors(
    design: Singles, ranks: Singles, task: Task, gaps: Integers, rng: np.random.Generator
) -> Integers:
    """For each gap, a row of its leaf with a like prediction, under a Bayesian bootstrap.

    Just any row of the leaf would flatten the slopes within it.
    """
    weights = rng.standard_exponential(len(task.seen), np.float32)
    predictions = _predictions(design, task, weights)
    leaves = _leaves(np.hstack([predictions, ranks.take(task.related, axis=1)]), task, rng)
    keys = leaves + np.arctan(predictions[:, 0], dtype=float) / 4
    keys += 1e-6 * rng.random(len(keys))  # rows that are alike must all have a chance
    order = keys[task.seen].argsort()
    places = np.searchsorted(keys[task.seen[order]], keys[gaps])
    edges = np.append(0, np.cumsum(np.bincount(leaves[task.seen])))
    running = np.append(0, np.cumsum(weights[order], dtype=float))
    leaf = leaves[gaps]
    leaf_start, leaf_stop = edges[leaf], edges[leaf + 1]
    first, last = np.maximum(places - _REACH, leaf_start), np.minimum(places + _REACH, leaf_stop)
    low, high = running[first], running[last]
    picks = np.searchsorted(running, low + (high - low) * rng.random(len(gaps))) - 1
    donors = task.seen[order.take(picks, mode="clip")]
    # What is left of the difference in prediction is made up, by a step to another value seen.
    moves = np.flatnonzero(np.isin(donors, task.movable, kind="table"))
    if len(moves):
        scores, own = design[:, task.own_terms[0]], donors[moves]
        wanted = scores[own] + predictions[gaps[moves], 0] - predictions[own, 0]
        donors[moves] = task.movable[nearest(scores[task.movable], wanted)]
    return donors


class TreeSampler:
    """Some chains that start from those of a mixture. Each gap copies an observed cell.

    ``designs`` is [chain, row, term]: numbers, indicators of categories and an intercept. ``ranks``
    is the same with the numbers' ranks, so that a random cut is not lost in a long tail.
    """

    def __init__(self, mixture: JointSampler) -> None:
        for _ in range(_MIXTURE_STEPS):
            mixture.step()
        self.table, self.rng, self.gap_rows = mixture.table, mixture.rng, mixture.gap_rows
        self.values = mixture.gaps()
        view = mixture.view.with_indicators(self.table, _MOST_INDICATORS)
        self.scores = scores_of(self.table, mixture.view)
        designs, ranks = [], []
        for chain in range(len(mixture.sampler.seeds)):
            filled = self.table.copy()
            for col, rows in self.gap_rows.items():
                filled[rows, col] = self.values[col][chain]
            design = view.encode(filled)[0][:, : view.width]
            designs.append(np.insert(_standardized(design), view.width, 1, axis=1))
            design[:, : len(view.numeric)] = rankdata(filled[:, view.numeric], axis=0)
            ranks.append(np.insert(_standardized(design), view.width, 1, axis=1))
        self.designs, self.ranks = np.array(designs), np.array(ranks)
        col_of_term = np.concatenate([view.numeric, view.indicators[:, 0]])
        self.tasks = {
            col: self._task(col, np.flatnonzero(col_of_term == col), col in view.nominal)
            for col in self.gap_rows
        }

    def _task(self, col: int, own_terms: Integers, is_nominal: bool) -> Task:
        seen = np.flatnonzero(~np.isnan(self.table[:, col]))
        ranks = self.ranks[0, seen]
        others = np.setdiff1d(np.arange(ranks.shape[1]), own_terms)
        products = np.square(ranks[:, others].T @ (ranks - ranks.mean(axis=0))[:, own_terms])
        # A feature that repeats is cut at another point. The intercept stands in for no term.
        predicted = own_terms[np.argsort(-products.sum(axis=0))] if len(own_terms) else others[-1:]
        related = others[np.argsort(-products.sum(axis=1))]
        terms = (
            own_terms,
            others,
            np.resize(predicted, _N_PREDICTIONS),
            np.resize(related, _N_TERMS),
        )
        if not is_nominal:
            _, codes = np.unique(self.table[seen, col], return_inverse=True)
            return Task(
                seen, *terms, ranks[:, own_terms[0]].copy(), 0, seen[~are_common(codes)[codes]]
            )
        categories = self.table[seen, col].astype(int)
        places = np.argsort(np.argsort(-np.bincount(categories), kind="stable"))
        classes = np.minimum(places[categories], MOST_CLASSES - 1)  # the rarest count as one
        return Task(seen, *terms, classes.astype(np.float32), MOST_CLASSES, seen[:0])

    def step(self) -> Floats:
        """Draw every column once, and return the mean of each one's draws as [chain, column]."""
        means = np.full((len(self.designs), self.table.shape[1]), np.nan)
        for chain, (design, ranks) in enumerate(zip(self.designs, self.ranks, strict=True)):
            for col, task in self.tasks.items():
                gaps = self.gap_rows[col]
                donors = _donors(design, ranks, task, gaps, self.rng)
                for own in design, ranks:
                    own[gaps[:, None], task.own_terms] = own[donors[:, None], task.own_terms]
                self.values[col][chain] = self.table[donors, col]
                means[chain, col] = self.scores[donors, col].mean()
        return means

    def gaps(self) -> dict[int, Floats]:
        """For each column, its gaps' last draw as [chain, gap]."""
        return self.values
