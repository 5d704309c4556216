"""Set entries aside, so that a model can be judged on cells that it was not fitted on.

Every split and every hold-out goes through ``select_entries``, which alone knows which entries
must stay together. The exception is a worker that sees only its own rows: it has
``select_in_shard``.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from discretemc._utils.arrays import Floats, Integers
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.data.network import distinct_ties
from discretemc.data.observations import Observations


def _mirror_pairs(observations: Observations) -> Integers:
    """A number for each entry, from 0 in order of appearance, which its mirror image shares."""
    n_rows, n_cols = observations.shape
    node_of_col = observations.row_labels.get_indexer(observations.col_labels)
    node_of_col = np.where(node_of_col < 0, n_rows + np.arange(n_cols), node_of_col)
    return distinct_ties(observations.row_codes, node_of_col[observations.col_codes])[0]


def _groups(observations: Observations, symmetric: bool | None) -> Integers | None:
    """The group of each entry, numbered from 0, or None if every entry stands alone."""
    if observations.is_undirected:
        return distinct_ties(observations.row_codes, observations.col_codes)[0]
    if symmetric is False or (symmetric is None and observations.directed):
        return None
    pairs = _mirror_pairs(observations)
    if pairs.max(initial=-1) + 1 == len(pairs):  # no entry has a mirror image
        return None
    value_of_pair = np.empty(len(pairs))
    value_of_pair[pairs] = observations.values
    mirrors_agree = np.allclose(value_of_pair[pairs], observations.values, atol=0)
    return pairs if symmetric or mirrors_agree else None


def _members(groups: Integers, chosen: Integers) -> Integers:
    """The entries of the chosen groups, in the order of the choice."""
    position_of_group = np.full(len(groups), -1)
    position_of_group[chosen] = np.arange(len(chosen))
    positions = position_of_group[groups]
    entries = np.flatnonzero(positions >= 0)
    return entries[np.argsort(positions[entries])]


def _sparing_last_entries(
    observations: Observations, groups: Integers | None, entries: Integers
) -> Integers:
    """The entries, less one group of each row and column that would lose all of its own."""
    for codes, counts in (
        (observations.row_codes, observations.row_counts),
        (observations.col_codes, observations.col_counts),
    ):
        lines, first, n_taken = np.unique(codes[entries], return_index=True, return_counts=True)
        spared = first[n_taken == counts[lines]]
        if groups is not None:
            spared = np.flatnonzero(np.isin(groups[entries], groups[entries[spared]]))
        entries = np.delete(entries, spared)
    return entries


def select_entries(
    observations: Observations,
    choose: Callable[[int], Iterable[Integers]],
    *,
    symmetric: bool | None = False,
    spare_last: bool = False,
) -> Iterator[Integers]:
    """Sets of entries, by position, none of which parts entries that give each other away.

    Parameters
    ----------
    observations : Observations
    choose : callable
        Given the number of groups of entries, it yields the groups that make up each set.
    symmetric : bool or None
        Whether cells ``(a, b)`` and ``(b, a)`` form a group. With None they do if they agree
        wherever both are observed, unless the network is directed. In an undirected network they
        always do. Any other entry is a group of its own.
    spare_last : bool
        Whether to leave each row and column at least one entry outside each set.
    """
    groups = _groups(observations, symmetric)
    n_groups = len(observations) if groups is None else int(groups.max(initial=-1)) + 1
    for chosen in choose(n_groups):
        entries = chosen if groups is None else _members(groups, chosen)
        if spare_last:
            entries = _sparing_last_entries(observations, groups, entries)
        yield entries


def hash_uniform(seed: int, *keys: Integers) -> Floats:
    """A number from 0 to 1 for each tuple of keys, whichever shard draws it."""
    state = np.full(len(keys[0]), seed, np.uint64)
    for key in keys:
        state += key.astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(32)
    return state / 2.0**64


def select_in_shard(rows: Integers, cols: Integers, share: float, seed: int) -> Integers:
    """The positions of about that share of the cells, the same however the entries are sharded.

    A cell goes with its mirror, which an undirected network needs and other data do not mind.
    """
    ends = np.minimum(rows, cols), np.maximum(rows, cols)
    return np.flatnonzero(hash_uniform(seed, *ends) < share)


def without(observations: Observations, entries: Integers) -> Observations:
    """All but those entries, with the labels, codes and scales of the whole."""
    is_kept = np.ones(len(observations), bool)
    is_kept[entries] = False
    return observations.take(is_kept)


def hold_out(
    observations: Observations,
    random_state: RandomState,
    *,
    share: float = 0.1,
    at_most: int = 100_000,
) -> tuple[Observations, Observations]:
    """``kept, held``: a random ``share`` of the entries is held out, and no more than ``at_most``.

    No row or column loses its last entry, so the rest can place every held-out cell. That may
    leave fewer than were asked for and, on tiny data, none. Both keep the labels, codes and
    scales of the whole.
    """
    rng = np.random.default_rng(seed_from(random_state))

    def choose(n_groups: int) -> list[Integers]:
        return [rng.choice(n_groups, min(int(np.ceil(share * n_groups)), at_most), replace=False)]

    (held,) = select_entries(observations, choose, spare_last=True)
    return without(observations, held), observations.take(np.sort(held))


def held_out_folds(
    observations: Observations,
    random_state: RandomState,
    *,
    n_folds: int = 5,
    at_most: int = 100_000,
) -> list[Integers]:
    """Disjoint sets of entries to hold out in turn, for those who need more than one can give.

    They are ``n_folds`` random folds, or as few as hold ``at_most`` entries. As in
    ``hold_out``, none takes the last entry of a row or column. None is empty.
    """
    rng = np.random.default_rng(seed_from(random_state))

    def choose(n_groups: int) -> list[Integers]:
        chosen = rng.choice(n_groups, min(n_groups, at_most), replace=False)
        return np.array_split(chosen, int(np.ceil(n_folds * len(chosen) / n_groups)))

    return [fold for fold in select_entries(observations, choose, spare_last=True) if len(fold)]
