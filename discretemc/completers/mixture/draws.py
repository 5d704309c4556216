"""Multiple imputation of a table: one chain for each draw, run until the chains agree."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from discretemc._utils.arrays import Bools, Codes, Floats, Integers
from discretemc._utils.memory import require_memory
from discretemc._utils.threads import single_threaded_blas
from discretemc._utils.warning import warn_at_caller
from discretemc.completers.mixture.draws_chained import ChainedSampler, Equations, uninformed_pairs
from discretemc.completers.mixture.draws_joint import (
    JointSampler,
    components_for,
    needs_mixture,
    scores_of,
)
from discretemc.completers.mixture.draws_trees import TreeSampler, has_many_piles
from discretemc.completers.mixture.views import choose_views
from discretemc.core.convergence import MOST_RHAT, Chains, split_rhat
from discretemc.data.labels import plain
from discretemc.data.observations import Observations
from discretemc.data.scales import Scale

_FEWEST_CHAINS = 4
_CELLS_PER_BATCH = 2**17
_WARMUP_STEPS, _FIRST_STEPS, _MOST_STEPS = 2, 8, 32

Batch = ChainedSampler | JointSampler | TreeSampler


def _range_of(scale: Scale) -> tuple[float, float]:
    is_closed = len(scale.levels) > 0 and not scale.is_open
    return (scale.levels[0], scale.levels[-1]) if is_closed else scale.bounds


def _run(batches: Sequence[Batch], n_steps: int, pool: ThreadPoolExecutor) -> Floats:
    """The traces of that many more steps, as [chain, step, column]."""

    def traces_of(batch: Batch) -> Floats:
        return np.stack([batch.step() for _ in range(n_steps)], axis=1)

    return np.concatenate(list(pool.map(traces_of, batches)))


def _chance_variances(scores: Floats) -> Floats:
    """How much the mean of each column's fills would vary if they were drawn with no predictor."""
    columns = np.ma.masked_invalid(scores)
    n_seen = columns.count(axis=0)
    n_gaps = len(scores) - n_seen
    return columns.var(axis=0).filled(0) * (1 / n_seen.clip(1) + 1 / n_gaps.clip(1))


def _disagree(traces: Floats, harmless: Floats | float = 0.0) -> Bools:
    """For each column, whether R-hat is high and halves of chains differ by over that variance."""
    halves = np.concatenate(np.split(traces, 2, axis=1))
    return (split_rhat(traces) > MOST_RHAT) & (halves.mean(axis=1).var(axis=0) > harmless)


def _run_until_agreed(
    batches: Sequence[Batch], pool: ThreadPoolExecutor, harmless: Floats | float = 0.0
) -> Floats:
    _run(batches, _WARMUP_STEPS, pool)
    traces = _run(batches, _FIRST_STEPS, pool)
    while _disagree(traces, harmless).any() and traces.shape[1] < _MOST_STEPS:
        traces = np.concatenate([traces, _run(batches, traces.shape[1], pool)], axis=1)
    return traces


def _run_chains(
    table: Floats,
    n_categories: Integers,
    bounds: Floats,
    sizes: list[int],
    rng: np.random.Generator,
    pool: ThreadPoolExecutor,
) -> tuple[Sequence[Batch], Floats, Bools]:
    """Finished batches of those sizes, their traces, and the columns on which they disagree."""
    view, is_uninformed = choose_views(table, n_categories)[-1], uninformed_pairs(table)
    equations, rngs = Equations(table, view, bounds, is_uninformed), rng.spawn(len(sizes))
    if equations.is_monotone:  # the first step is already an exact draw
        exact = list(pool.map(partial(ChainedSampler, equations), sizes, rngs))
        return exact, _run(exact, 1, pool), np.zeros(table.shape[1], bool)

    harmless = _chance_variances(scores_of(table, view))
    # A Gaussian would make up a relation between columns that are never seen to vary together.
    may_be_joint = not is_uninformed.any()
    batches: Sequence[Batch]
    if may_be_joint and needs_mixture(table, view, n_categories, rng):
        new_mixture = partial(JointSampler, table, view, n_categories, components_for(len(table)))
        batches = mixtures = list(pool.map(new_mixture, sizes, rngs))
        if has_many_piles(table):
            batches = list(pool.map(TreeSampler, mixtures))
        traces = _run_until_agreed(batches, pool, harmless)
        return batches, traces, _disagree(traces, harmless)

    batches = chained = list(pool.map(partial(ChainedSampler, equations), sizes, rngs))
    # Their start ignores some columns, so even a small disagreement can hide a shared bias.
    traces = _run_until_agreed(batches, pool)
    if not may_be_joint or not _disagree(traces).any():
        return batches, traces, _disagree(traces, harmless)
    list(pool.map(lambda batch: batch.restart(table, n_categories), chained))
    traces = _run_until_agreed(batches, pool, harmless)
    return batches, traces, _disagree(traces, harmless)


def _warn_of_disagreement(traces: Floats, is_disputed: Bools, seen: Observations) -> None:
    rhat = np.where(is_disputed, split_rhat(traces), 0)
    warn_at_caller(
        f"after {traces.shape[1]} steps the chains still disagree about "
        f"{is_disputed.sum()} of the columns, most about "
        f"{plain(seen.col_labels[rhat.argmax()])!r} (R-hat {rhat.max():.2f})",
        ConvergenceWarning,
    )


def draw_chains(
    seen: Observations,
    table: Floats,
    lines: Integers,
    cols: Codes,
    n_draws: int,
    seed: int,
    n_threads: int,
) -> Chains:
    """Draws of the cells ``table[lines, cols]``. An observed cell keeps its value.

    The table has the columns of ``seen``, and then any features of the rows.
    """
    scales, n_cols, n_chains = seen.scales, seen.shape[1], max(n_draws, _FEWEST_CHAINS)
    require_memory(8 * n_chains * (table.size + len(cols)), f"{n_draws:,} draws of this table")
    bounds = np.tile([-np.inf, np.inf], (table.shape[1], 1))
    bounds[:n_cols] = [_range_of(scales[scale]) for scale in scales.of_column]
    n_categories = np.zeros(table.shape[1], int)
    for col in np.flatnonzero(scales.is_nominal[scales.of_column]):
        n_categories[col] = len(scales[scales.of_column[col]].levels)

    rng = np.random.default_rng(seed)
    # The batches depend on the table alone, so that the number of threads changes no draw.
    n_batches = min(n_chains * table.size // _CELLS_PER_BATCH + 1, n_chains)
    sizes = [len(part) for part in np.array_split(np.arange(n_chains), n_batches)]
    with single_threaded_blas(), ThreadPoolExecutor(n_threads) as pool:
        batches, traces, is_disputed = _run_chains(table, n_categories, bounds, sizes, rng, pool)
    traces, is_disputed = traces[:, :, :n_cols], is_disputed[:n_cols]
    if is_disputed.any():
        _warn_of_disagreement(traces, is_disputed, seen)

    draws = np.tile(np.where(cols < 0, np.nan, table[lines, cols]), (n_draws, 1))
    is_wanted, gaps = np.isnan(draws[0]), [batch.gaps() for batch in batches]
    for col in np.unique(cols[is_wanted]).tolist():
        cells = np.flatnonzero(is_wanted & (cols == col))
        if col in gaps[0]:
            positions = np.cumsum(np.isnan(table[:, col]))[lines[cells]] - 1
            draws[:, cells] = np.concatenate([own[col] for own in gaps])[:n_draws, positions]
        else:  # a column with no entries is like the others on its scale
            is_alike = scales.of(seen.col_codes) == scales.of(cols[cells[:1]])
            alike = seen.values[is_alike] if is_alike.any() else seen.values
            draws[:, cells] = rng.choice(alike, (n_draws, len(cells)))
    return Chains(np.array([scales.snap(draw, cols) for draw in draws]), traces)
