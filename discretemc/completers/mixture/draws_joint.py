"""Chains that draw whole rows from a mixture, and the trial that shows whether a table needs it."""

from dataclasses import replace

import numpy as np

from discretemc._utils.arrays import Floats, Integers, Reals, Singles
from discretemc.completers.mixture.sampler import Prior, Sampler
from discretemc.completers.mixture.views import View

_ROWS_PER_COMPONENT, _MOST_COMPONENTS = 60, 32
_SWEEPS_PER_STEP = 2
_STRENGTH_PER_COLUMN = 1.0
_FEWEST_DONORS = 5
_FEWEST_ROWS = 400
_MOST_REGRESSED_CATEGORIES = 50
_FEWEST_COLUMNS_WITH_GAPS = 3
_FIRST_SWEEPS, _SETTLING_SWEEPS = 6, 40
_TRIAL_ROWS, _TRIAL_SWEEPS, _TRIAL_CHAINS, _TRIAL_INDICATORS = 4000, 8, 2, 40
_LEAST_GAIN, _LEAST_Z = 0.02, 2.0
_ONE_COMPONENT = Prior(0, 0.25, 1e-5)


def _started(
    table: Floats, view: View, n_categories: Integers, n_components: int, seeds: Integers
) -> Sampler:
    """Chains that start from the fills of one component."""
    latent, categories = view.encode(table)
    data = latent, categories, n_categories[view.nominal]
    first = Sampler(*data, 1, seeds, _ONE_COMPONENT, np.nan_to_num(latent))
    first.run(_FIRST_SWEEPS, draws_parameters=True)
    if n_components == 1:
        return first
    prior = Prior(_STRENGTH_PER_COLUMN * latent.shape[1] + 4, ridge=0.25)
    return Sampler(*data, n_components, seeds + 1, prior, first.filled)


def gaussian_fills(table: Floats, view: View, n_categories: Integers, seeds: Integers) -> Singles:
    """The view's columns, as [chain, row, column], with each row's gaps drawn together."""
    sampler = _started(table, view, n_categories, 1, seeds)
    sampler.run(_SETTLING_SWEEPS, draws_parameters=True)
    return sampler.filled


def scores_of(table: Floats, view: View) -> Floats:
    """The table on the scale of the traces: each column of numbers through its link."""
    scores = table.copy()
    scores[:, view.numeric] = view.encode(table)[0][:, : len(view.numeric)]
    return scores


def components_for(n_rows: int) -> int:
    return int(np.clip(n_rows // _ROWS_PER_COMPONENT // 8 * 8, 8, _MOST_COMPONENTS))


def needs_mixture(
    table: Floats, view: View, n_categories: Integers, rng: np.random.Generator
) -> bool:
    """Whether a mixture predicts held-out rows clearly better than straight lines do.

    With few rows, or gaps in few columns, regressions with bends do as well and are less biased.
    With very many categories to draw they take too long, since each needs a fit of its own.
    """
    if len(table) < _FEWEST_ROWS:
        return False
    has_gaps = np.asarray(np.isnan(table).any(axis=0))
    if n_categories[has_gaps].sum() > _MOST_REGRESSED_CATEGORIES:
        return True
    has_gaps = has_gaps[view.numeric]
    if has_gaps.sum() < _FEWEST_COLUMNS_WITH_GAPS:
        return False
    table = table[rng.permutation(len(table))[:_TRIAL_ROWS]]
    held, rest = np.split(table, [len(table) // 4])
    rows, cols = np.nonzero(~np.isnan(held[:, view.numeric]) & has_gaps)
    if not len(rows):
        return False
    errors = []
    for own, size in (view.with_indicators(rest, _TRIAL_INDICATORS), 1), (view, 16):
        seeds = rng.integers(2**62, size=_TRIAL_CHAINS)
        sampler = _started(rest, own, n_categories, size, seeds)
        sampler.run(_TRIAL_SWEEPS)
        sampler.run(3, memory=0.6)
        latent, categories = own.encode(held)
        means = sampler.mixtures.conditionals(latent, categories, rows, cols, 1)[1]
        errors.append(np.abs(means.mean(axis=(1, 2)) - latent[rows, cols]))
    gains = np.bincount(rows, errors[0] - errors[1])
    return bool(gains.sum() > max(_LEAST_GAIN * errors[0].sum(), _LEAST_Z * np.linalg.norm(gains)))


def nearest(points: Reals, wanted: Reals) -> Integers:
    order = points.argsort()
    return order[np.searchsorted(points[order[:-1]] / 2 + points[order[1:]] / 2, wanted)]


class JointSampler:
    """Some chains of a mixture, each with its own drawn parameters."""

    def __init__(
        self,
        table: Floats,
        view: View,
        n_categories: Integers,
        n_components: int,
        n_chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.table, self.view, self.rng = table, view, rng
        seeds = rng.integers(2**62, size=n_chains)
        self.sampler = _started(table, view, n_categories, n_components, seeds)
        self.gap_rows = {
            col: rows
            for col in [*view.numeric.tolist(), *view.nominal.tolist()]
            if len(rows := np.flatnonzero(np.isnan(table[:, col])))
        }

    def step(self) -> Floats:
        """Some sweeps, and then the mean of each column's draws as [chain, column]."""
        self.sampler.run(_SWEEPS_PER_STEP, draws_parameters=True)
        means = np.full((len(self.sampler.seeds), self.table.shape[1]), np.nan)
        for col in self.gap_rows:
            drawn = self._categories(col) if col in self.view.nominal else self._scores(col)
            means[:, col] = drawn.mean(axis=1)
        return means

    def gaps(self) -> dict[int, Floats]:
        """For each column, its gaps' last draw as [chain, gap]."""
        return {
            col: self._categories(col) if col in self.view.nominal else self._numbers(col)
            for col in self.gap_rows
        }

    def _scores(self, col: int) -> Floats:
        link = np.searchsorted(self.view.numeric, col)
        return self.sampler.filled[:, self.gap_rows[col], link].astype(float)

    def _numbers(self, col: int) -> Floats:
        """Each gap takes the value of the donor nearest to its latent draw, which keeps zeros and
        other piles. Donors come from the row's own component, if that has enough."""
        seen, sampler = np.flatnonzero(~np.isnan(self.table[:, col])), self.sampler
        scores = sampler.latent[seen, np.searchsorted(self.view.numeric, col)].astype(float)
        drawn = self._scores(col).clip(scores.min(), scores.max())
        donors, spacing = nearest(scores, drawn), 3 * np.ptp(scores) + 1
        for chain, labels in enumerate(sampler.labels):
            own, wanted = labels[seen], labels[self.gap_rows[col]]
            has_donors = np.bincount(own, minlength=labels.max() + 1)[wanted] >= _FEWEST_DONORS
            within = nearest(scores + spacing * own, drawn[chain] + spacing * wanted)
            donors[chain, has_donors] = within[has_donors]
        return self.table[seen[donors], col]

    def _categories(self, col: int) -> Floats:
        mixtures, labels = self.sampler.mixtures, self.sampler.labels[:, self.gap_rows[col]]
        position = int(np.searchsorted(self.view.nominal, col))
        first, stop = mixtures.category_offsets[position : position + 2]
        # A copy, since the shares are cached and the sampler has moved on.
        below = replace(mixtures).shares[:, :, first : stop - 1].cumsum(axis=2)
        below = below[np.arange(len(labels))[:, None], labels]
        return (below < self.rng.random((*labels.shape, 1))).sum(axis=2).astype(float)
