"""Set some entries aside, so that a method can judge itself on cells that it was not fitted on."""

import numpy as np

from discretemc._utils.arrays import Integers
from discretemc._utils.runtime import RandomState, seed_from
from discretemc.data.observations import Observations


def _sparing_last_entries(observations: Observations, chosen: Integers) -> Integers:
    """The chosen entries, less one of each row and column that would lose all of its own."""
    for codes, counts in (
        (observations.row_codes, observations.row_counts),
        (observations.col_codes, observations.col_counts),
    ):
        lines, first, n_taken = np.unique(codes[chosen], return_index=True, return_counts=True)
        chosen = np.delete(chosen, first[n_taken == counts[lines]])
    return chosen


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
    n_entries = len(observations)
    n_wanted = min(int(np.ceil(share * n_entries)), at_most)
    chosen = np.random.default_rng(seed_from(random_state)).choice(n_entries, n_wanted, False)
    is_held = np.zeros(n_entries, bool)
    is_held[_sparing_last_entries(observations, chosen)] = True
    return observations.take(~is_held), observations.take(is_held)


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
    n_entries, rng = len(observations), np.random.default_rng(seed_from(random_state))
    chosen = rng.choice(n_entries, min(n_entries, at_most), False)
    folds = np.array_split(chosen, int(np.ceil(n_folds * len(chosen) / n_entries)))
    return [kept for fold in folds if len(kept := _sparing_last_entries(observations, fold))]
