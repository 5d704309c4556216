"""The parameters of several chains' mixtures, and what they say of any row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discretemc._kernels import mixture
from discretemc._utils.arrays import Codes, Integers, Offsets, Singles, aligned_zeros
from discretemc._utils.records import record

BLOCK = 8


@record("mixture.mixtures")
@dataclass(frozen=True, eq=False)
class Mixtures:
    """Mixtures of Gaussians over ``n_latent`` columns, with shares for each nominal column.

    ``blocks[chain, k // 8, :, k % 8]`` holds component ``k``: the log of its weight times the
    root of its precision's determinant, its means, its precision, and the log of its shares.
    Nominal column ``j`` has the shares from ``category_offsets[j]`` to the next offset.
    """

    blocks: Singles
    n_components: int
    n_latent: int
    category_offsets: Offsets

    @classmethod
    def empty(
        cls, n_chains: int, n_components: int, n_latent: int, n_categories: Integers
    ) -> Mixtures:
        """With components of no weight, as those that pad the last block stay."""
        offsets = np.append(0, np.cumsum(n_categories)).astype(np.int64)
        n_items = 1 + n_latent + n_latent**2 + int(offsets[-1])
        blocks = aligned_zeros(n_chains, -(-n_components // BLOCK), n_items, BLOCK)
        blocks[:, :, 0] = -1e30
        blocks[:, :, 1 + n_latent + np.arange(n_latent) * (n_latent + 1)] = 1
        return cls(blocks, n_components, n_latent, offsets)

    @cached_property
    def shares(self) -> Singles:
        """[chain, component, category], with the nominal columns end to end."""
        logs = self.blocks[:, :, 1 + self.n_latent + self.n_latent**2 :].swapaxes(2, 3)
        return np.exp(np.concatenate(list(logs.swapaxes(0, 1)), axis=1)[:, : self.n_components])

    def slots(self, categories: Codes) -> Codes:
        """Each category's position among the shares; -1 for a gap or one that has no share."""
        offsets = self.category_offsets
        is_known = (categories >= 0) & (categories < np.diff(offsets))
        return np.where(is_known, categories + offsets[:-1], -1).astype(np.int32, order="C")

    def conditionals(
        self,
        latent: Singles,
        categories: Codes,
        rows: Integers,
        cols: Integers,
        n_threads: int,
        n_parts: int = 1,
    ) -> tuple[Singles, Singles, Singles]:
        """``weights, means, variances``, each [cell, chain, part], of cells that may be observed
        or not, given the rest of their rows. ``rows`` must be sorted.

        The parts are the heaviest components, and last one normal that stands for all the others.
        """
        offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=len(latent))))
        weights, means, variances = mixture.conditionals(
            self.blocks,
            self.n_components,
            latent,
            self.slots(categories),
            offsets,
            cols.astype(np.int32),
            n_parts,
            n_threads,
        ).transpose(3, 1, 0, 2)
        return weights, means, variances

    def memberships(self, latent: Singles, categories: Codes, n_threads: int) -> Singles:
        """The probability of each component, as [row, chain, component]."""
        slots = self.slots(categories)
        return mixture.memberships(self.blocks, self.n_components, latent, slots, n_threads)
