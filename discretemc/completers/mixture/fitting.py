"""A whole fit: choose the members of the ensemble, run their chains, and weigh them."""

import numpy as np
from scipy.optimize import nnls

from discretemc._utils.arrays import Floats, Integers, Reals, Singles
from discretemc._utils.runtime import with_progress
from discretemc.checkpoint import Checkpoint
from discretemc.completers.mixture.members import Encoded, Member, Normals
from discretemc.completers.mixture.recipes import Recipe
from discretemc.completers.mixture.sampler import Sampler

_HELD_OUT_ROWS = 1000
_MOST_FOLDS = 4
_MEMBERS_IF_LARGE = 3
_CELLS_FROM_OTHER_COLUMNS = 100
_CELLS_FOR_EQUAL_WEIGHTS = 3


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
    normals = Normals(
        view.links, *(np.concatenate(each) for each in list(zip(*parts, strict=True))[1:])
    )
    assert view.links.ends is not None
    low, high = view.links.ends[normals.cols].T  # so that a stray value does not set the weights
    misses = normals.expect(n_threads).clip(low, high) / 2 - np.hstack(truths).clip(low, high) / 2
    misses /= np.maximum(high / 2 - low / 2, 1e-300)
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
    grams += _CELLS_FROM_OTHER_COLUMNS * grams.sum(axis=0) / max(n_cells.sum(), 1)
    grams += _CELLS_FOR_EQUAL_WEIGHTS * np.eye(n_members)
    weights = np.column_stack(list(map(_least_error, grams)))
    # A member that counts for little in every column is not worth its pass over the rows.
    useful = np.flatnonzero(weights.max(axis=1) > 1 / n_members - 1e-9)
    kept = useful[np.argsort(-weights[useful].sum(axis=1), kind="stable")[:most_members]]
    weights[:] = 0
    weights[kept] = np.column_stack([_least_error(gram[kept][:, kept]) for gram in grams])
    return weights


def _run(
    sampler: Sampler,
    recipe: Recipe,
    table: Floats,
    encoded: Encoded,
    folds: list[Integers],
    n_threads: int,
) -> list[Singles]:
    """Run the chains without their folds, and then on all rows. Returns the errors in the folds."""
    is_used = np.ones(sampler.labels.shape, bool)
    for chain in range(recipe.n_chains):
        is_used[chain, folds[chain % len(folds)]] = False
    n_last = max(recipe.n_sweeps // 3, 1)
    sampler.run(max(recipe.n_sweeps - n_last - 2, 0), is_used=is_used)
    sampler.run(2, is_used=is_used, memory=0.5)
    errors = _held_out_errors(
        Member(recipe.view, sampler.mixtures), table, encoded, folds, n_threads
    )
    for sweep in range(n_last):
        sampler.run(1, memory=sweep / (sweep + 2))  # an average that favours the later sweeps
    return errors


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
    seeds = [rng.integers(2**63, size=recipe.n_chains) for recipe in recipes]
    encoded = {}
    members, errors, start = checkpoint.state or ([], [], None)
    for recipe in with_progress(recipes[len(members) :], "mixture", progress):
        view = recipe.view
        if view.identity not in encoded:
            encoded[view.identity] = view.encode(table)
        latent, categories = encoded[view.identity]
        sampler = Sampler(
            latent,
            categories,
            n_categories[view.nominal],
            recipe.n_components,
            seeds[len(members)],
            recipe.prior,
            np.nan_to_num(latent) if start is None else start[:, : latent.shape[1]],
            n_threads,
        )
        errors = [*errors, _run(sampler, recipe, table, (latent, categories), folds, n_threads)]
        members = [*members, Member(view, sampler.mixtures)]
        if recipe.n_components == 1 and recipe.prior.ridge == recipes[0].prior.ridge:
            start = sampler.filled[0]
        state = members, errors, start
        checkpoint.save(lambda: state)  # noqa: B023  it is called at once
    n_cells = (~np.isnan(table[np.concatenate(folds)])).sum(axis=0)
    return members, stacking_weights(
        errors, n_cells, _MEMBERS_IF_LARGE if is_large else len(members)
    )
