"""A whole fit: choose the members of the ensemble, run their chains, and weigh them."""

import threading
from collections.abc import Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from discretemc._utils.arrays import Bools, Floats, Integers, Reals, Singles
from discretemc._utils.progress import with_progress
from discretemc.checkpoint import Checkpoint
from discretemc.completers.mixture.members import Encoded, Member, Normals
from discretemc.completers.mixture.recipes import Recipe
from discretemc.completers.mixture.sampler import Sampler

_HELD_OUT_ROWS = 1000
_MOST_FOLDS = 4
_WORST_MISS = 2  # ranges
_MEMBERS_IF_LARGE = 3
_CELLS_FROM_OTHER_COLUMNS = 100
_CELLS_FOR_EQUAL_WEIGHTS = 5
_CELLS_PER_THREAD = 2000

# A member, its errors in each column, and for a single Gaussian its fills.
Trained = tuple[Member, list[Singles], Singles | None]


def _folds(n_rows: int, n_chains: int, rng: np.random.Generator) -> list[Integers]:
    """The rows that chains leave out at first: chain c those of fold c, counted in a circle."""
    size = min(n_rows // _MOST_FOLDS, _HELD_OUT_ROWS)
    most = min(_HELD_OUT_ROWS // max(size, 1), _MOST_FOLDS)
    n_folds = max(n for n in range(1, most + 1) if n_chains % n == 0)
    return list(rng.permutation(n_rows)[: n_folds * size].reshape(n_folds, size))


def _held_out_errors(
    member: Member, table: Floats, encoded: Encoded, folds: list[Integers], n_threads: int
) -> list[Singles]:
    """For each column, the errors of its observed cells in the folds, given the rest of their rows.

    A number's error is in units of its column's range, and a category has one for each
    probability.
    """
    view, (latent, categories) = member.view, encoded
    errors: list[list[Reals]] = [[np.empty(0)] for _ in range(table.shape[1])]
    parts, truths = [], []
    for fold, rows in enumerate(folds):
        own = member.with_chains(slice(fold, None, len(folds)))
        cells, positions = np.nonzero(~np.isnan(table[rows][:, view.numeric]))
        cols = view.numeric[positions]
        parts.append(own.normals((latent[rows], categories[rows]), cells, cols, 1, n_threads))
        truths.append(table[rows[cells], cols])
        for col in view.nominal:
            seen = rows[~np.isnan(table[rows, col])]
            chances = own.category_probabilities((latent[seen], categories[seen]), col, n_threads)
            chances[np.arange(len(seen)), table[seen, col].astype(int)] -= 1
            errors[col].append(chances.ravel())
    _, *arrays = zip(*parts, strict=True)
    normals = Normals(view.links, *map(np.concatenate, arrays))
    assert view.links.ends is not None
    low, high = view.links.ends[normals.cols].T  # so that a stray value does not set the weights
    misses = normals.expect(n_threads) / 2 - np.hstack(truths).clip(low, high) / 2
    misses = (misses / np.maximum(high / 2 - low / 2, 1e-300)).clip(-_WORST_MISS, _WORST_MISS)
    for position, col in enumerate(view.numeric):
        errors[col].append(misses[normals.cols == position])
    return [np.concatenate(own).astype(np.float32) for own in errors]


def _least_error(gram: Floats) -> Floats:
    """The weights, none negative and with a sum of one, that minimise ``w @ gram @ w``."""
    root = np.linalg.cholesky(gram)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return weights / weights.sum()


def stacking_weights(errors: list[list[Singles]], n_cells: Integers, most_members: int) -> Floats:
    """[member, column]: the weights with the least squared error, from each member's errors in
    each column. A column with few cells leans on the others, and a small table on equal weights."""
    n_members = len(errors)
    grams = np.zeros((len(n_cells), n_members, n_members))
    for col, own in enumerate(zip(*errors, strict=True)):
        misses = np.array(own, float)
        gram = misses @ misses.T
        if gram.trace() > 1e-12:
            grams[col] = gram * (n_cells[col] * n_members / gram.trace())
    grams += _CELLS_FROM_OTHER_COLUMNS * grams.sum(axis=0) / max(float(n_cells.sum()), 1)
    grams += _CELLS_FOR_EQUAL_WEIGHTS * np.eye(n_members)
    weights = np.column_stack(list(map(_least_error, grams)))
    # A member that counts for little in every column is not worth its pass over the rows.
    useful = np.flatnonzero(weights.max(axis=1) > 1 / n_members - 1e-9)
    kept = useful[np.argsort(-weights[useful].sum(axis=1), kind="stable")[:most_members]]
    weights[:] = 0
    weights[kept] = np.column_stack([_least_error(gram[kept][:, kept]) for gram in grams])
    return weights


@dataclass(frozen=True)
class _Trainer:
    """What the members of one fit share. Threads may train several of them at once."""

    table: Floats
    n_categories: Integers
    encoded: dict[bytes, Encoded]
    folds: list[Integers]
    n_threads: int
    is_over: threading.Event

    def train(self, recipe: Recipe, seeds: Integers, start: Singles | None) -> Trained:
        """Run the chains without their folds, measure their errors there, and go on with all."""
        view, encoded = recipe.view, self.encoded[recipe.view.identity]
        first = np.nan_to_num(encoded[0]) if start is None else start[:, : encoded[0].shape[1]]
        sizes = self.n_categories[view.nominal]
        sampler = Sampler(
            *encoded, sizes, recipe.n_components, seeds, recipe.prior, first, self.n_threads
        )
        member, is_used = Member(view, sampler.mixtures), np.ones(sampler.labels.shape, bool)
        for chain in range(recipe.n_chains):
            is_used[chain, self.folds[chain % len(self.folds)]] = False
        n_last = max(recipe.n_sweeps // 3, 1)
        self._run(sampler, [0.0] * (recipe.n_sweeps - n_last - 2) + [0.5, 0.5], is_used)
        errors = _held_out_errors(member, self.table, encoded, self.folds, self.n_threads)
        # An average that favours the later sweeps.
        self._run(sampler, [sweep / (sweep + 2) for sweep in range(n_last)], None)
        return member, errors, sampler.filled[0] if start is None else None

    def _run(self, sampler: Sampler, memories: list[float], is_used: Bools | None) -> None:
        for memory in memories:
            if self.is_over.is_set():  # only the main thread hears Ctrl-C
                raise CancelledError
            sampler.run(1, memory=memory, is_used=is_used)


def _train_all(
    trainer: _Trainer,
    recipes: list[Recipe],
    seeds: list[Integers],
    done: list[Trained],
    n_workers: int,
) -> Generator[Trained]:
    """The members that are not done, in order. A mixture starts from the fills of its view's
    first Gaussian, which comes before it and so is never left waiting for a thread."""
    futures: dict[int, Future[Trained]] = {}

    def train(position: int) -> Trained:
        recipe, start = recipes[position], None
        if recipe.n_components > 1:
            first = [other.view.links for other in recipes].index(recipe.view.links)
            start = (futures[first].result() if first in futures else done[first])[2]
        return trainer.train(recipe, seeds[position], start)

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            for position in range(len(done), len(recipes)):
                futures[position] = pool.submit(train, position)
            yield from (future.result() for future in futures.values())
        finally:
            trainer.is_over.set()
            pool.shutdown(cancel_futures=True)


def fit_members(
    table: Floats,
    n_categories: Integers,
    recipes: list[Recipe],
    is_large: bool,
    checkpoint: Checkpoint,
    n_threads: int,
    progress: bool,
) -> tuple[list[Member], Floats]:
    """The members and their weights. For a large table only a few of them get a weight."""
    rng = np.random.default_rng([checkpoint.seed, 1])
    folds = _folds(len(table), min(recipe.n_chains for recipe in recipes), rng)
    seeds: list[Integers] = [rng.integers(2**63, size=recipe.n_chains) for recipe in recipes]
    views = {recipe.view.identity: recipe.view for recipe in recipes}
    encoded = {identity: view.encode(table) for identity, view in views.items()}
    n_workers = min(n_threads, len(recipes), table.size // _CELLS_PER_THREAD + 1)
    trainer = _Trainer(
        table, n_categories, encoded, folds, n_threads // n_workers, threading.Event()
    )
    done: list[Trained] = checkpoint.state or []
    with closing(_train_all(trainer, recipes, seeds, done, n_workers)) as results:
        for trained in with_progress(results, "mixture", progress, len(recipes) - len(done)):
            done.append(trained)
            checkpoint.save(lambda: done)
    members, errors = [each[0] for each in done], [each[1] for each in done]
    n_cells = (~np.isnan(table[np.concatenate(folds)])).sum(axis=0)
    most = _MEMBERS_IF_LARGE if is_large else len(members)
    return members, stacking_weights(errors, n_cells, most)
