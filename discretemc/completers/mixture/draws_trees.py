"""Chains that draw each column in turn from the leaves of a tree (Burgette and Reiter 2010).

Gaussians blur a pile of one value, such as zeros, and weaken what it has to do with the rest of a
row. A tree keeps both.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from discretemc._kernels import trees
from discretemc._utils.arrays import Floats, Integers, Singles
from discretemc.completers.mixture.draws_joint import JointSampler, scores_of
from discretemc.completers.mixture.trees.forests import MOST_CLASSES

_PILE_SHARE, _PILED_COLUMNS_SHARE = 0.5, 0.25
_MIXTURE_STEPS = 4
_MOST_INDICATORS = 60
_N_PREDICTIONS, _N_TERMS = 8, 16  # together a whole number of the kernel's vectors
_RIDGE = 10.0
_SMALLEST_SPLIT = 14
_MOST_GROWN_ROWS = 2**14


def has_many_piles(table: Floats) -> bool:
    """Whether in many of the columns that vary, most cells hold one value."""
    counts = [np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in table.T]
    is_piled = [bool(own.max() > _PILE_SHARE * own.sum()) for own in counts if len(own) > 1]
    return len(is_piled) > 1 and sum(is_piled) >= _PILED_COLUMNS_SHARE * len(is_piled)


class Task(NamedTuple):
    """What one column's trees learn: ``targets`` in the rows ``seen``, from ``design @ axes``."""

    seen: Integers
    own_terms: Integers
    axes: Singles
    targets: Singles
    n_classes: int


def _axes(design: Singles, own_terms: Integers) -> Singles:
    """What turns a design into features: linear predictions of those terms, and the other terms
    that are most related to them. A feature that repeats is cut at another point."""
    others = np.setdiff1d(np.arange(design.shape[1]), own_terms)
    axes = np.zeros((design.shape[1], _N_PREDICTIONS + _N_TERMS), np.float32)
    if not len(own_terms) or not len(others):
        return axes
    centred = design - design.mean(axis=0, dtype=float)
    gram = centred.T @ centred
    products = gram[np.ix_(others, own_terms)]
    slopes = np.linalg.solve(gram[np.ix_(others, others)] + _RIDGE * np.eye(len(others)), products)
    best_predicted = np.argsort(-(slopes * products).sum(axis=0))
    most_related = others[np.argsort(-np.square(products).sum(axis=1))]
    axes[others, :_N_PREDICTIONS] = slopes[:, np.resize(best_predicted, _N_PREDICTIONS)]
    axes[np.resize(most_related, _N_TERMS), _N_PREDICTIONS + np.arange(_N_TERMS)] = 1
    return axes


def _leaves(features: Singles, task: Task, rng: np.random.Generator) -> Integers:
    """Each row's leaf in a new extremely randomised tree."""
    grown = rng.permutation(len(task.seen))[:_MOST_GROWN_ROWS]
    own, seed = features.take(task.seen[grown], axis=0), int(rng.integers(2**62))
    splits, children, values, _ = trees.grow(
        own, task.targets[grown], task.n_classes, 1, _SMALLEST_SPLIT, 1, seed
    )
    numbered = np.where(children == 0, np.arange(values.shape[1], dtype=np.float32), values)
    return trees.answers(splits, children, numbered, features)[0].astype(np.uint16)


def _leaf_mates(own: Integers, wanted: Integers, rng: np.random.Generator) -> Integers:
    """For each wanted leaf, a place in ``own`` that has it, under a Bayesian bootstrap."""
    running = np.append(0, np.cumsum(rng.standard_exponential(len(own))))
    edges = running[np.append(0, np.cumsum(np.bincount(own)))]
    low, high = edges[:-1][wanted], edges[1:][wanted]
    picks = np.searchsorted(running, low + (high - low) * rng.random(len(wanted))) - 1
    return own.argsort(kind="stable").take(picks, mode="clip")


class TreeSampler:
    """Some chains that start from those of a mixture. Each gap copies an observed cell.

    ``designs`` is [chain, row, term]: standardised ranks of numbers, so that a random cut is not
    lost in a long tail, and then indicators of categories.
    """

    def __init__(self, mixture: JointSampler) -> None:
        for _ in range(_MIXTURE_STEPS):
            mixture.step()
        self.table, self.rng, self.gap_rows = mixture.table, mixture.rng, mixture.gap_rows
        self.values = mixture.gaps()
        view = mixture.view.with_indicators(self.table, _MOST_INDICATORS)
        self.scores = scores_of(self.table, mixture.view)
        designs = []
        for chain in range(len(mixture.sampler.seeds)):
            filled = self.table.copy()
            for col, rows in self.gap_rows.items():
                filled[rows, col] = self.values[col][chain]
            design = view.encode(filled)[0]
            design[:, : len(view.numeric)] = rankdata(filled[:, view.numeric], axis=0)
            designs.append((design - design.mean(axis=0)) / design.std(axis=0).clip(1e-6))
        self.designs = np.array(designs)
        col_of_term = np.concatenate([view.numeric, view.indicators[:, 0]])
        self.tasks = {
            col: self._task(col, np.flatnonzero(col_of_term == col), col in view.nominal)
            for col in self.gap_rows
        }

    def _task(self, col: int, own_terms: Integers, is_nominal: bool) -> Task:
        seen = np.flatnonzero(~np.isnan(self.table[:, col]))
        design = self.designs[0, seen]
        axes = _axes(design, own_terms)
        if not is_nominal:
            return Task(seen, own_terms, axes, design[:, own_terms[0]].copy(), 0)
        categories = self.table[seen, col].astype(int)
        ranks = np.argsort(np.argsort(-np.bincount(categories), kind="stable"))
        classes = np.minimum(ranks[categories], MOST_CLASSES - 1)  # the rarest count as one
        return Task(seen, own_terms, axes, classes.astype(np.float32), MOST_CLASSES)

    def step(self) -> Floats:
        """Draw every column once, and return the mean of each one's draws as [chain, column]."""
        means = np.full((len(self.designs), self.table.shape[1]), np.nan)
        for chain, design in enumerate(self.designs):
            for col, task in self.tasks.items():
                leaves, gaps = _leaves(design @ task.axes, task, self.rng), self.gap_rows[col]
                donors = task.seen[_leaf_mates(leaves[task.seen], leaves[gaps], self.rng)]
                design[gaps[:, None], task.own_terms] = design[donors[:, None], task.own_terms]
                self.values[col][chain] = self.table[donors, col]
                means[chain, col] = self.scores[donors, col].mean()
        return means

    def gaps(self) -> dict[int, Floats]:
        """For each column, its gaps' last draw as [chain, gap]."""
        return self.values
