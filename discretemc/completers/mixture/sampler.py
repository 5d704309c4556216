"""The Gibbs sampler of a mixture of Gaussians, for many chains at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from discretemc._kernels import mixture_gibbs
from discretemc._utils.arrays import Bools, Codes, Integers, Singles
from discretemc.completers.mixture.mixtures import BLOCK, Mixtures

_WORK_PER_CALL = 4e9  # about a quarter of a second, after which Ctrl-C is heard
_ROWS_AT_ONCE = 2**13


@dataclass(frozen=True)
class Prior:
    """All but ``jitter`` are counted in rows.

    Attributes
    ----------
    strength
        How hard each component's covariance is pulled to the pooled one: the degrees of freedom
        of its inverse Wishart prior.
    ridge
        How hard the pooled correlations are pulled to their mean.
    jitter
        What is added to each variance.
    concentration
        What is added to each component's count of rows.
    category_strength
        How hard a component's shares of a nominal column are pulled to those of the whole table.
    """

    strength: float
    ridge: float = 0.0
    jitter: float = 1e-3
    concentration: float = 1.0
    category_strength: float = 2.0


def sweep_work(n_rows: int, n_latent: int, gap_share: float, n_components: int) -> float:
    """Roughly the arithmetic in one sweep of one chain."""
    per_row = 100 + n_latent**2 / 2 + (gap_share * n_latent) ** 3 / 6 + 20 * gap_share * n_latent
    return n_rows * per_row * (n_components + 16) + 4 * n_components * n_latent**3


class Sampler:
    """Chains with the same number of components, on one table.

    Parameters
    ----------
    latent : float32 array [row, column]
        Roughly standardised, with NaN gaps. It has at least one row and one column.
    categories : int32 array [row, nominal column]
        With -1 for a gap.
    n_categories : one for each nominal column
    seeds : one for each chain
    start : array [row, column] or [chain, row, column]
        What the gaps start from.

    Attributes
    ----------
    filled : float32 array [chain, row, column]
        ``latent`` with the last draw of its gaps.
    labels : int32 array [chain, row]
        The last draw of each row's component.
    mixtures : Mixtures
        The parameters, which each sweep overwrites.
    """

    def __init__(
        self,
        latent: Singles,
        categories: Codes,
        n_categories: ArrayLike,
        n_components: int,
        seeds: ArrayLike,
        prior: Prior,
        start: Singles,
        n_threads: int = 1,
    ) -> None:
        self.latent, self.prior, self.n_threads = np.ascontiguousarray(latent), prior, n_threads
        self.seeds = np.array(seeds, np.uint64)
        n_chains, (n_rows, d) = len(self.seeds), latent.shape
        self.mixtures = Mixtures.empty(n_chains, n_components, d, np.array(n_categories, int))
        self.filled = np.empty((n_chains, n_rows, d), np.float32)
        self.labels = np.zeros((n_chains, n_rows), np.int32)
        self.n_sweeps = 0
        self._slots = self.mixtures.slots(categories)
        self._skipped = np.zeros((n_chains, n_rows), np.uint64)
        self._sums = np.zeros((n_chains, n_components, self.mixtures.blocks.shape[2]))
        is_gap = np.isnan(latent)
        self._work = n_chains * sweep_work(n_rows, d, float(is_gap.mean()), n_components)
        self.filled[:] = np.where(is_gap, start, latent)
        if n_components > 1:
            for chain, seed in enumerate(self.seeds):
                rng = np.random.default_rng(seed)
                self.labels[chain] = _nearest_centers(self.filled[chain], n_components, rng)

    def run(
        self,
        n_sweeps: int,
        *,
        draws_parameters: bool = False,
        memory: float = 0.0,
        is_used: Bools | None = None,
    ) -> None:
        """Draw the rows' components and gaps, and then set the parameters, that many times.

        Parameters
        ----------
        draws_parameters : bool
            Whether the parameters are drawn, or set to their posterior means.
        memory : float
            The share of the sufficient statistics that is kept from sweep to sweep, which
            averages out the noise of the draws.
        is_used : bool array [chain, row], optional
            The rows that each chain learns from. The others keep their fills.
        """
        used = np.ones(self.labels.shape, np.uint8)
        if is_used is not None:
            used[:] = is_used
        if not self.n_sweeps:
            self._sweep(1, used, 0.0, draws_parameters)  # only sets the first parameters
        at_once = int(_WORK_PER_CALL / self._work) + 1
        for done in range(0, n_sweeps, at_once):
            self._sweep(min(at_once, n_sweeps - done), used, memory, draws_parameters)

    def _sweep(self, n_sweeps: int, used: ArrayLike, memory: float, draws: bool) -> None:
        mixture_gibbs.sweep(
            self.mixtures.blocks,
            self._sums,
            self.filled,
            self.labels,
            self._skipped,
            self.latent,
            self._slots,
            self.mixtures.category_offsets,
            used,
            self.seeds,
            self.prior,
            self.n_sweeps,
            n_sweeps,
            memory,
            draws,
            self.n_threads,
        )
        self.n_sweeps += n_sweeps


def _neighbours_together(points: Singles) -> Integers:
    """An order in which each block of points lies close together, so that a row can skip most."""
    if len(points) <= BLOCK:
        return np.arange(len(points))
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    main_axis = axes[:, -1]
    order = np.argsort(centred @ main_axis)
    halves = np.split(order, [-(-len(points) // (2 * BLOCK)) * BLOCK])
    return np.concatenate([half[_neighbours_together(points[half])] for half in halves])


def _nearest_centers(filled: Singles, n_centers: int, rng: np.random.Generator) -> Codes:
    """Each row's nearest among some random rows, under random weights for the columns."""
    centers = filled[np.resize(rng.permutation(len(filled)), n_centers)]
    weights = rng.standard_exponential(filled.shape[1], np.float32)
    centers = centers[_neighbours_together(centers * np.sqrt(weights))]
    weighted = centers * weights
    halves = (weighted * centers).sum(axis=1) / 2
    batches = np.array_split(filled, len(filled) // _ROWS_AT_ONCE + 1)
    return np.concatenate([(rows @ weighted.T - halves).argmax(axis=1) for rows in batches])
