"""A whole fit: set the sampler up on the shards, choose its rank and length, and run it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from discretemc._kernels import tall
from discretemc._utils.arrays import Offsets
from discretemc._utils.memory import require_memory
from discretemc._utils.progress import with_progress
from discretemc.checkpoint import Checkpoint
from discretemc.completers.latent.segmenting import choose_links
from discretemc.completers.ordinal.chain import Chain, Prior, Sampler, Side
from discretemc.completers.ordinal.features import Features, attributes_of
from discretemc.completers.ordinal.layout import Layout, width_for
from discretemc.completers.ordinal.lines import group_entries, sum_partners
from discretemc.completers.ordinal.pattern import is_scattered, pattern_basis
from discretemc.completers.ordinal.posterior import MOST_DRAWS, Margin, Posterior
from discretemc.completers.ordinal.resizing import has_clear_rank, resize
from discretemc.completers.ordinal.tally import Sums, Tally
from discretemc.core.shards import Axis, Entries
from discretemc.data.features import SideFeatures

AXES: tuple[Axis, Axis] = ("row", "column")

_WIDEST_CHOICE = 64
_DRAW_BYTES = 48e6
_MANY_ENTRIES = 100_000
_SPARSE_SHARE = 0.1
_ENTRIES_TO_END_EARLY, _SWEEPS_AT_CLEAR_RANK = 1_000_000, 32
_HELD_SWEEPS = 4
_WARMUP_SHARE = 0.15
_SWEEPS_PER_CUT_STEP = 4


def _default_sweeps(n_entries: int, n_cells: int) -> int:
    """Fewer on more entries. A table goes on gaining for longer than a sparse matrix does."""
    if n_entries > _MANY_ENTRIES and n_entries < _SPARSE_SHARE * n_cells:
        return max(int(135 * (_MANY_ENTRIES / n_entries) ** 0.45), 48)
    most = np.clip(6000 / n_entries, 200, 600)  # on a few entries the noise settles slowly
    return int(np.clip(200 * (1e4 / n_entries) ** 0.17, 60, most))


@dataclass(frozen=True)
class Plan:
    """``rank`` is where the fit starts; with ``resizes`` it may change during warm-up.

    A fit that ``may_end_early`` does so if its rank is soon clear: it is faint factors that need
    a long chain.
    """

    rank: int
    resizes: bool
    n_sweeps: int
    may_end_early: bool = False

    @classmethod
    def choose(cls, entries: Entries, rank: int | None, n_sweeps: int | None) -> Plan:
        n_entries = int(entries.row_counts.sum())
        n_rows, n_cols = (
            int(np.count_nonzero(c)) for c in (entries.row_counts, entries.col_counts)
        )
        affordable = min(0.5 * n_entries / (n_rows + n_cols), _WIDEST_CHOICE - 2)
        widest = min(width_for(int(affordable)) - 2, n_rows, n_cols)
        may_end_early = rank is None and n_sweeps is None and n_entries >= _ENTRIES_TO_END_EARLY
        if n_sweeps is None:
            n_sweeps = _default_sweeps(n_entries, n_rows * n_cols)
        return cls(int(widest) if rank is None else rank, rank is None, n_sweeps, may_end_early)

    @property
    def shortened(self) -> Plan:
        return Plan(self.rank, False, _SWEEPS_AT_CLEAR_RANK)

    @property
    def n_held(self) -> int:
        """The first sweeps hold the priors, which would shrink to fit factors that are random.
        With many entries they are not random for long."""
        return min(2 if self.may_end_early else _HELD_SWEEPS, self.n_sweeps // 8)

    @property
    def n_warmup(self) -> int:
        return int(min(self.n_sweeps / 3, 10 + self.n_sweeps * _WARMUP_SHARE))

    @property
    def resizing_sweeps(self) -> list[int]:
        """After these sweeps the rank may grow, and after the last of them shrink."""
        return list(range(self.n_warmup - 3, _HELD_SWEEPS + 3, -4))[::-1]

    def slots(self, sweep: int, n_draws: int) -> slice:
        """The draws that this sweep provides: they are evenly spaced over the kept sweeps."""
        n_kept, done = self.n_sweeps - self.n_warmup, sweep - self.n_warmup
        return slice(done * n_draws // n_kept, (done + 1) * n_draws // n_kept)


def _count_draws(n_lines: int, rank: int) -> int:
    affordable = int(_DRAW_BYTES / (4 * n_lines * width_for(rank)))
    return int(np.clip(affordable // 8 * 8, 8, MOST_DRAWS))


def _set_up(
    entries: Entries, attributes: list[SideFeatures | None], seed: int, n_threads: int
) -> tuple[Sampler, list[Features]]:
    splits = [entries.split(axis) for axis in AXES]
    links = choose_links(entries, splits[1])
    shards = [
        split.prepare(group_entries, axis, links) for split, axis in zip(splits, AXES, strict=True)
    ]
    counts = entries.row_counts, entries.col_counts
    labels = entries.outline.row_labels, entries.outline.col_labels
    rng = np.random.default_rng([seed, 0])
    uses_pattern = all(is_scattered(shards[k], counts[k], counts[1 - k]) for k in (0, 1))
    sides, recipes = [], []
    for k, axis in enumerate(AXES):
        basis = None
        if uses_pattern:
            basis = pattern_basis(
                shards[k], shards[1 - k], counts[k], counts[1 - k], rng, n_threads
            )
        recipe, table = Features.fit(
            basis, attributes[k], shards[k], counts[k], labels[k], len(counts[1 - k]), n_threads
        )
        gram = tall.cross(table, table, n_threads)
        sides.append(Side(axis, shards[k], counts[k], table, gram, recipe.groups))
        recipes.append(recipe)
    return Sampler(sides[0], sides[1], links, seed, n_threads), recipes


def _margin(
    sums: Sums,
    n_sweeps: int,
    layout: Layout,
    recipe: Features,
    counts: Offsets,
    labels: pd.Index,
    rng: np.random.Generator,
) -> Margin:
    root = np.linalg.cholesky(sums.covariance[layout.free][:, layout.free] / n_sweeps)
    shape, rate = np.exp(sums.log_gamma / n_sweeps).tolist()
    margin = Margin(
        sums.factors / np.float32(n_sweeps),
        sums.noise / np.float32(n_sweeps),
        sums.draws,
        sums.precision_draws,
        np.append(counts, 0),
        Prior(sums.coefficients / n_sweeps, root, shape, rate),
        recipe,
        np.append(counts, 0) == 0,
    )
    empty = np.flatnonzero(counts == 0)
    margin.fill_from_prior(empty, attributes_of(recipe.attributes, labels[empty]), layout, rng)
    margin.fill_from_prior(np.array([-1]), None, layout, rng)
    return margin


def _with_selection(margin: Margin, side: Side, other: Margin, n_threads: int) -> Margin:
    sums = sum_partners(side.shards, other.factors, n_threads)
    selection = other.selection_of(margin.factors[:-1], sums, side.counts)
    return replace(margin, selection=np.append(selection, 0).astype(np.float32))


def fit_posterior(
    entries: Entries,
    attributes: list[SideFeatures | None],
    plan: Plan,
    checkpoint: Checkpoint,
    n_threads: int,
    progress: bool,
) -> tuple[Posterior, int]:
    """The posterior, and how many sweeps it took."""
    outline = entries.outline
    n_lines = sum(outline.shape)
    n_copies = _count_draws(n_lines, plan.rank) + 8
    require_memory(4 * n_lines * width_for(plan.rank) * n_copies, f"a fit of rank {plan.rank}")
    sampler, recipes = _set_up(entries, attributes, checkpoint.seed, n_threads)
    chain: Chain
    first, chain, tally, is_short = checkpoint.state or (0, sampler.start(plan.rank), None, False)
    plan = plan.shortened if is_short else plan
    for sweep in with_progress(range(first, plan.n_sweeps), "ordinal", progress):
        if sweep == plan.n_sweeps:
            break
        is_warmup = sweep < plan.n_warmup
        moves_cuts = sweep % (2 if is_warmup else _SWEEPS_PER_CUT_STEP) == 1
        chain = sampler.sweep(
            chain, sweep, moves_priors=sweep >= plan.n_held, moves_cuts=moves_cuts
        )
        is_early = plan.may_end_early and plan.n_held <= sweep < plan.shortened.n_warmup
        if is_early and has_clear_rank(sampler, chain):
            chain = resize(sampler, chain, sweep, may_grow=True)
            plan, is_short = plan.shortened, True
        if plan.resizes and sweep in plan.resizing_sweeps:
            chain = resize(sampler, chain, sweep, may_grow=sweep != plan.resizing_sweeps[-1])
        if not is_warmup:
            tally = tally or Tally.like(chain, _count_draws(n_lines, chain.rank))
            tally.add(chain, plan.slots(sweep, len(tally.cut_draws)), n_threads)
        state = sweep + 1, chain, tally, is_short
        checkpoint.save(lambda: state)  # noqa: B023  it is called at once
    assert tally is not None
    rng = np.random.default_rng([checkpoint.seed, 3])
    rows, cols = (
        _margin(
            sums, tally.n_sweeps, Layout(chain.rank, side.axis), recipe, side.counts, names, rng
        )
        for sums, side, recipe, names in zip(
            (tally.rows, tally.cols),
            (sampler.rows, sampler.cols),
            recipes,
            (outline.row_labels, outline.col_labels),
            strict=True,
        )
    )
    if recipes[0].uses_count:
        rows = _with_selection(rows, sampler.rows, cols, n_threads)
        cols = _with_selection(cols, sampler.cols, rows, n_threads)
    links = replace(sampler.links, cuts=tally.cuts / tally.n_sweeps)
    return Posterior(chain.rank, rows, cols, links, tally.cut_draws), plan.n_sweeps
