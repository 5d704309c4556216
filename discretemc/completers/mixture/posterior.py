"""What a fit keeps, and the predictive distribution that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from discretemc._kernels import mixture
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Singles, slices
from discretemc._utils.records import record
from discretemc._utils.threads import run_in_threads
from discretemc.completers.latent.links import Links
from discretemc.completers.mixture.members import Encoded, Member, Normals
from discretemc.completers.mixture.remembered import RememberedRows
from discretemc.completers.mixture.trees.last_pass import (
    CHECKED_ROWS,
    LastPass,
    fit_last_pass,
    sample_for_last_pass,
)
from discretemc.completers.mixture.views import View
from discretemc.data.connectivity import ColumnBlocks

_CELLS_AT_ONCE = 2**15
_CELLS_PER_THREAD = 2**10
_ROWS_AT_ONCE = 2**11
_N_PARTS = 3
_WIDEST_REFINED = 1e3  # from the lowest value to the highest
_QUANTILE_ROUNDS = 4
_FIRST_MOVE, _FARTHEST_MOVE, _SETTLED_MOVE = 0.05, 4.0, 0.005
_MOVE_ROUNDS = 11


def recoded(table: Floats, categories: dict[int, Integers]) -> Floats:
    """With each category as its position among those kept, and any other as a gap."""
    table = table.copy()
    for col, kept in categories.items():
        position = np.searchsorted(kept, table[:, col]).clip(max=len(kept) - 1)
        table[:, col] = np.where(kept[position] == table[:, col], position, np.nan)
    return table


@record("mixture.posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """An ensemble of mixtures. Its methods take a table of values with NaN gaps, and answer for
    each cell from the rest of its row.

    ``weights`` is [member, column]. ``categories`` has, for each nominal column, the categories
    that the mixtures tell apart. ``fallback`` is the link for a column of which nothing was seen,
    and ``blocks`` the columns that were never seen together. ``last_pass`` refines the answers
    for gaps.
    """

    members: list[Member]
    weights: Floats
    categories: dict[int, Integers]
    fallback: Links
    blocks: ColumnBlocks | None
    last_pass: LastPass | None = None

    @cached_property
    def views(self) -> list[View]:
        """The distinct views of the members. The first has the links that suit the columns best."""
        return list({member.view.identity: member.view for member in self.members}.values())

    @cached_property
    def links(self) -> Links:
        """Those of the first view, by column of the table."""
        view = self.views[0]
        of_column = np.zeros(self.weights.shape[1] + 1, np.int32)
        of_column[view.numeric] = np.arange(len(view.numeric))
        return replace(view.links, of_column=of_column)

    @cached_property
    def _remembered(self) -> RememberedRows:
        return RememberedRows()

    def _is_modelled(self, cols: Integers) -> Bools:
        return np.isin(cols, self.views[0].numeric)

    def _is_refinable(self, cols: Integers) -> Bools:
        """The last pass adds to a value, which would swamp the small ones on a long logarithm."""
        view = self.views[0]
        assert view.links.ends is not None
        low, high = view.links.ends[: len(view.numeric)].T
        has_one_ramp = np.diff(view.links.offsets)[: len(view.numeric)] == 2
        is_logarithmic = view.links.is_fixed_slot[view.links.offsets[: len(low)]] & ~has_one_ramp
        return np.isin(cols, view.numeric[~is_logarithmic | (high / _WIDEST_REFINED < low)])

    def _without_apart(self, table: Floats, block: int) -> Floats:
        """The table less the columns that were never seen with those of the block."""
        table = recoded(table, self.categories)
        if self.blocks is not None:
            is_apart = self.blocks.is_apart[block, self.blocks.of_column[:-1]]
            table[:, np.flatnonzero(is_apart)] = np.nan
        return table

    def _block_of(self, cols: Integers) -> Integers:
        return np.zeros(len(cols), int) if self.blocks is None else self.blocks.of_column[cols]

    def _encoded(self, table: Floats, col: Integers) -> Iterator[tuple[Member, Encoded, Floats]]:
        """Each member that has a say in these columns of one block, its input and its weights."""
        table, encoded = self._without_apart(table, self._block_of(col[:1])[0]), {}
        for member, weights in zip(self.members, self.weights[:, col], strict=True):
            if weights.any():
                key = member.view.identity
                if key not in encoded:
                    encoded[key] = member.view.encode(table)
                yield member, encoded[key], weights

    def distributions(
        self, table: Floats, rows: Integers, cols: Integers, n_parts: int, n_threads: int
    ) -> Iterator[tuple[Integers, list[Normals]]]:
        """Batches of cells of numbers, and the normals whose sum is their distribution."""
        is_modelled = self._is_modelled(cols)
        if not is_modelled.all():
            cells = np.flatnonzero(~is_modelled)
            ones, link = np.ones((len(cells), 1), np.float32), np.zeros(len(cells), np.int32)
            yield cells, [Normals(self.fallback, link, ones, 0 * ones, ones)]
        block_of_cell = np.where(is_modelled, self._block_of(cols), -1)
        for block in np.flatnonzero(np.bincount(block_of_cell + 1)[1:]):
            members = np.flatnonzero(block_of_cell == block)
            members = members[np.argsort(rows[members], kind="stable")]
            for cells in np.array_split(members, len(members) // _CELLS_AT_ONCE + 1):
                distinct, positions = np.unique(rows[cells], return_inverse=True)
                parts = []
                for member, encoded, weights in self._encoded(table[distinct], cols[cells]):
                    normals = member.normals(encoded, positions, cols[cells], n_parts, n_threads)
                    scaled = normals.weights * weights[:, None].astype(np.float32)
                    parts.append(normals._replace(weights=scaled))
                yield cells, parts

    def _means(self, table: Floats, rows: Integers, cols: Integers, n_threads: int) -> Floats:
        means = np.empty(len(rows))

        def answer(batch: Integers, n_threads: int) -> None:
            for cells, parts in self.distributions(table, rows[batch], cols[batch], 1, n_threads):
                means[batch[cells]] = _mean(parts, n_threads)

        n_workers = min(n_threads, len(rows) // _CELLS_PER_THREAD + 1)
        n_batches = n_workers * (len(rows) // (n_workers * _CELLS_AT_ONCE) + 1)
        batches = np.array_split(np.argsort(rows, kind="stable"), n_batches)
        run_in_threads(answer, batches, n_threads)
        return means

    def _filled(self, table: Floats, n_threads: int) -> tuple[Floats, Floats]:
        """The table recoded, and the same with the mixtures' own mean in each gap of numbers."""
        own = recoded(table, self.categories)
        filled = own.copy()
        rows, cols = np.nonzero(np.isnan(table) & self._is_modelled(np.arange(table.shape[1])))
        filled[rows, cols] = self._means(table, rows, cols, n_threads)
        return own, filled

    def with_last_pass(self, table: Floats, seed: int, n_threads: int) -> Posterior:
        """With trees and donors that are fitted to this table, if it is large enough."""
        rng = np.random.default_rng([seed, 3])
        table = sample_for_last_pass(table, rng)
        own, filled = self._filled(table, n_threads)
        checked = np.full(table[:CHECKED_ROWS].shape, np.nan)
        is_number = self._is_modelled(np.arange(table.shape[1]))
        rows, cols = np.nonzero(~np.isnan(table[:CHECKED_ROWS]) & is_number)
        checked[rows, cols] = self._means(table, rows, cols, n_threads)
        sizes = np.array([len(self.categories.get(col, ())) for col in range(table.shape[1])])
        last_pass = fit_last_pass(own, filled, sizes, rng, n_threads, checked)
        posterior = replace(self, last_pass=last_pass)
        if last_pass is not None:
            posterior._remembered.keep(table, last_pass.refine(own, filled, n_threads))
        return posterior

    def expect(self, table: Floats, rows: Integers, cols: Integers, n_threads: int) -> Floats:
        """The mean of each cell of numbers."""
        if self.last_pass is None:
            return self._means(table, rows, cols, n_threads)
        is_refined = self._is_refinable(cols) & np.isnan(table[rows, cols])
        means = np.empty(len(rows))
        means[~is_refined] = self._means(table, rows[~is_refined], cols[~is_refined], n_threads)
        gaps = np.flatnonzero(is_refined)
        gaps = gaps[np.argsort(rows[gaps], kind="stable")]
        for part in slices(len(gaps), _CELLS_AT_ONCE):
            cells = gaps[part]
            distinct, positions = np.unique(rows[cells], return_inverse=True)
            refined, is_known = self._remembered.find(table[distinct])
            if not is_known.all():
                own, filled = self._filled(table[distinct[~is_known]], n_threads)
                refined[~is_known] = self.last_pass.refine(own, filled, n_threads)
            means[cells] = refined[positions, cols[cells]]
        return means

    def _refined_distributions(
        self, table: Floats, rows: Integers, cols: Integers, n_threads: int
    ) -> Iterator[tuple[Integers, list[Normals]]]:
        """``distributions``, moved to the means that the last pass gives."""
        for cells, parts in self.distributions(table, rows, cols, _N_PARTS, n_threads):
            if self.last_pass is None:
                yield cells, parts
            else:
                means = self.expect(table, rows[cells], cols[cells], n_threads)
                yield cells, _moved(parts, means, n_threads)

    def cumulative(
        self, table: Floats, rows: Integers, cols: Integers, edges: Floats, n_threads: int
    ) -> Floats:
        """[cell, edge]: the probability that each cell of numbers is below each of the edges."""
        below = np.empty((len(rows), len(edges)))
        for cells, parts in self._refined_distributions(table, rows, cols, n_threads):
            _, firsts, line = np.unique(cols[cells], return_index=True, return_inverse=True)
            values = np.tile(edges, (len(firsts), 1))
            latent = [_latent_of(values, part.links, part.cols[firsts])[line] for part in parts]
            below[cells] = _mass_below(parts, latent, n_threads)
        return below

    def quantiles(
        self, table: Floats, rows: Integers, cols: Integers, shares: Floats, n_threads: int
    ) -> Floats:
        """[share, cell]: the values below which those shares of each cell's distribution lie."""
        values = np.empty((len(shares), len(rows)))
        for cells, parts in self._refined_distributions(table, rows, cols, n_threads):
            widened = list(map(_widened, parts))
            values[:, cells] = [_quantile(widened, share, n_threads) for share in shares]
        return values

    def category_probabilities(
        self, table: Floats, rows: Integers, col: int, n_threads: int
    ) -> Iterator[tuple[slice, Floats]]:
        """Batches of the rows, and their probabilities of each of ``categories[col]``."""
        for batch in slices(len(rows), _ROWS_AT_ONCE):
            chances = np.zeros((len(rows[batch]), len(self.categories[col])))
            for member, encoded, weight in self._encoded(table[rows[batch]], np.array([col])):
                chances += weight * member.category_probabilities(encoded, col, n_threads)
            chances /= chances.sum(axis=1, keepdims=True)
            if self.last_pass is not None:
                own = recoded(table[rows[batch]], self.categories)
                chances = self.last_pass.refine_category(own, col, chances, n_threads)
            yield batch, chances


def _mean(parts: list[Normals], n_threads: int) -> Floats:
    totals = sum(part.weights.sum(axis=1, dtype=float) for part in parts)
    return np.asarray(sum(part.expect(n_threads) for part in parts) / totals)


def _moved(parts: list[Normals], means: Floats, n_threads: int) -> list[Normals]:
    """With each cell's normals shifted until its values have that mean.

    The shift is made behind the links, so that a floor or a heap at zero stays where it is. It is
    found by the secant method, or by bisection where that would leave the range still open.
    """

    def misses(cells: Integers, shifts: Floats) -> Floats:
        own = [
            Normals(links, cols[cells], weights[cells], centers[cells], deviations[cells])
            for links, cols, weights, centers, deviations in parts
        ]
        return _mean(_shifted(own, shifts), n_threads) - means[cells]

    shifts, before = np.zeros((2, len(means)))
    missed = _mean(parts, n_threads) - means
    low, high = np.where(missed > 0, -_FARTHEST_MOVE, 0), np.where(missed > 0, 0, _FARTHEST_MOVE)
    cells = np.flatnonzero(missed)
    shifts[cells] = -_FIRST_MOVE * np.sign(missed[cells])
    for _ in range(_MOVE_ROUNDS):
        tried = shifts[cells]
        miss = misses(cells, tried)
        high[cells[miss > 0]], low[cells[miss <= 0]] = tried[miss > 0], tried[miss <= 0]
        with np.errstate(all="ignore"):
            secant = tried - (tried - before[cells]) * (miss / (miss - missed[cells]))
        is_inside = (low[cells] <= secant) & (secant <= high[cells])
        shifts[cells] = np.where(is_inside, secant, (low[cells] + high[cells]) / 2)
        before[cells], missed[cells] = tried, miss
        cells = cells[np.abs(shifts[cells] - tried) > _SETTLED_MOVE]
        if not len(cells):
            break
    return _shifted(parts, shifts)


def _shifted(parts: list[Normals], shifts: Floats) -> list[Normals]:
    return [part._replace(means=part.means + shifts[:, None].astype(np.float32)) for part in parts]


def _widened(part: Normals) -> Normals:
    cols = part.cols.repeat(part.means.shape[1])
    means, deviations = part.means.astype(float).ravel(), part.deviations.astype(float).ravel()
    deviations = part.links.widened(means, deviations, cols)
    return part._replace(deviations=deviations.astype(np.float32).reshape(part.means.shape))


def _latent_of(values: Floats, links: Links, cols: Codes) -> Singles:
    latent = links.highest_latent(values.ravel(), cols.repeat(values.shape[1]))
    is_step = ~links.is_ramp[links.offsets[cols]]  # a constant
    latent = latent.reshape(values.shape)
    latent[is_step] = np.where(latent[is_step] > 0, np.inf, -np.inf)
    return latent.clip(-1e9, 1e9).astype(np.float32)


def _mass_below(parts: list[Normals], edges: list[Singles], n_threads: int) -> Floats:
    n_cells, n_edges = edges[0].shape
    below = np.zeros((n_cells, n_edges + -n_edges % 8), np.float32)
    for part, own in zip(parts, edges, strict=True):
        padded = np.pad(own, ((0, 0), (0, -n_edges % 8)))
        mixture.add_cumulative(below, padded, *part[2:], n_threads)
    return np.maximum.accumulate(below[:, :n_edges].clip(0, 1), axis=1, dtype=float)


def _quantile(parts: list[Normals], share: float, n_threads: int) -> Floats:
    """It lies among the quantiles of the parts, a range that each round cuts to a seventh."""
    low, high = np.full((2, len(parts[0].cols)), [[np.inf], [-np.inf]])
    for part in parts:
        own = np.where(part.weights > 1e-6, part.means + ndtri(share) * part.deviations, np.nan)
        low = np.fmin(low, part.links.decode(np.fmin.reduce(own, axis=1, dtype=float), part.cols))
        high = np.fmax(high, part.links.decode(np.fmax.reduce(own, axis=1, dtype=float), part.cols))
    cells, views = np.arange(len(low)), {id(part.links): part for part in parts}
    for _ in range(_QUANTILE_ROUNDS):
        grid = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, 8)
        latent = {key: _latent_of(grid, part.links, part.cols) for key, part in views.items()}
        below = _mass_below(parts, [latent[id(part.links)] for part in parts], n_threads)
        step = (below[:, 1:-1] < share).sum(axis=1)
        low, high = grid[cells, step], grid[cells, step + 1]
    return low / 2 + high / 2
