"""One member of the ensemble: chains of one size on one view, and their answers as values."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Integers, Singles, aligned_zeros
from discretemc._utils.records import record
from discretemc.completers.latent.links import Links
from discretemc.completers.mixture.mixtures import Mixtures
from discretemc.completers.mixture.views import View

Encoded = tuple[Singles, Codes]


class Normals(NamedTuple):
    """For each cell a mixture of normals, [cell, part], behind the link of its column."""

    links: Links
    cols: Codes
    weights: Singles
    means: Singles
    deviations: Singles

    def expect(self, n_threads: int) -> Floats:
        """The mean value of each cell, times the sum of its weights."""
        values = self.links.expect(
            self.means.astype(float).ravel(),
            self.deviations.astype(float).ravel(),
            self.cols.repeat(self.means.shape[1]),
            n_threads,
        )
        return np.einsum("ij,ij->i", values.reshape(self.means.shape), self.weights)


@record("mixture.member")
@dataclass(frozen=True, eq=False)
class Member:
    """Its methods take rows as its view encodes them, and columns as the table numbers them."""

    view: View
    mixtures: Mixtures

    def with_chains(self, chains: slice) -> Member:
        blocks = aligned_zeros(*self.mixtures.blocks[chains].shape)
        blocks[:] = self.mixtures.blocks[chains]
        return Member(self.view, replace(self.mixtures, blocks=blocks))

    def normals(
        self, encoded: Encoded, rows: Integers, cols: Integers, n_parts: int, n_threads: int
    ) -> Normals:
        """The distribution of cells of numbers, given the rest of their rows, which are sorted."""
        own = np.searchsorted(self.view.numeric, cols).astype(np.int32)
        n_parts = min(n_parts, self.mixtures.n_components)
        weights, means, variances = (
            array.reshape(len(own), array.shape[1] * n_parts)
            for array in self.mixtures.conditionals(*encoded, rows, own, n_threads, n_parts)
        )
        deviations = np.sqrt(variances)
        means = self.view.held_in_range(means, deviations, own)
        n_chains = np.float32(len(self.mixtures.blocks))
        return Normals(self.view.links, own, weights / n_chains, means, deviations)

    def category_probabilities(self, encoded: Encoded, col: int, n_threads: int) -> Singles:
        """[row, category] of a nominal column, given the rest of each row."""
        view, mixtures = self.view, self.mixtures
        latent, categories = encoded[0].copy(), encoded[1].copy()
        position = int(np.searchsorted(view.nominal, col))
        marks = np.flatnonzero(view.indicators[:, 0] == col)
        categories[:, position], latent[:, len(view.numeric) + marks] = -1, np.nan
        first, stop = mixtures.category_offsets[position : position + 2]
        shares = mixtures.shares[:, :, first:stop].reshape(-1, stop - first)
        memberships = mixtures.memberships(latent, categories, n_threads)
        # Unlike BLAS, einsum gives a row the same bits whatever other rows come with it.
        chances = np.einsum("ik,kc->ic", memberships.reshape(len(latent), len(shares)), shares)
        chances /= len(mixtures.blocks)
        if not len(marks):
            return chances
        # Indicators also see how a category goes with the numbers inside a component.
        rows, cols = np.indices((len(latent), len(marks))).reshape(2, -1)
        cols = len(view.numeric) + marks[cols]
        _, means, _ = mixtures.conditionals(latent, categories, rows, cols, n_threads)
        marked = means.mean(axis=(1, 2)).reshape(-1, len(marks)) * view.indicator_spreads[marks]
        marked = (marked + view.frequencies[marks]).clip(0, 1)
        chances[:, view.indicators[marks, 1]] = 0
        rest = np.maximum(1 - marked.sum(axis=1), 1e-6) / np.maximum(chances.sum(axis=1), 1e-30)
        chances *= rest[:, None]
        chances[:, view.indicators[marks, 1]] = marked
        return chances / chances.sum(axis=1, keepdims=True)
