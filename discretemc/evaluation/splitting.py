"""Divide the entries of a matrix into those to fit on and those to score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discretemc._utils.arrays import Bools, Integers
from discretemc._utils.params import check_integer, check_number
from discretemc._utils.runtime import RandomState
from discretemc.core.wrapping import portable_seed
from discretemc.data.holdout import select_entries
from discretemc.data.observations import Observations, as_observations

Split = tuple[Observations, Observations]
CrossValidation = Any  # a number, a scikit-learn splitter, or a list of splits


@dataclass(frozen=True)
class _Splits(Sequence[Split]):
    """Splits kept as masks, so that only the one in use holds a copy of the entries."""

    observations: Observations
    masks: list[tuple[Bools, Bools]]

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return _Splits(self.observations, self.masks[position])
        is_train, is_test = self.masks[position]
        return self.observations.take(is_train), self.observations.take(is_test)


def _splitter(cv: int, test_size: float | None, n_groups: int, random_state: RandomState) -> Any:
    from sklearn.model_selection import KFold, ShuffleSplit

    seed = portable_seed(random_state)
    if test_size is None:
        n_needed = check_integer("cv", cv, 2)
        splitter = KFold(cv, shuffle=True, random_state=seed)
    else:
        share, n_needed = check_number("test_size", test_size, 0, 1, strict=True), 2
        n_test = max(1, min(round(share * n_groups), n_groups - 1))
        splitter = ShuffleSplit(check_integer("cv", cv), test_size=n_test, random_state=seed)
    if n_groups < n_needed:
        raise ValueError(
            f"there is too little data to split: {n_needed} entries are needed, "
            f"and there are {n_groups}"
        )
    return splitter


def splits(
    data: Any,
    cv: CrossValidation = 5,
    *,
    test_size: float | None = None,
    symmetric: bool | None = None,
    random_state: RandomState = 0,
) -> Sequence[Split]:
    """A sequence of ``(train, test)``, each with the labels and scales of the whole.

    Parameters
    ----------
    data : Observations or wide table
    cv : int, scikit-learn splitter or list of (train, test)
        A number of folds, or with ``test_size`` a number of independent holdouts. A splitter
        divides the entries in the order in which they were given. A list is used as it is.
    test_size : float, optional
        The share of the entries that each holdout scores.
    symmetric : bool, optional
        Whether cells ``(a, b)`` and ``(b, a)`` stay on one side. By default they do if they
        agree wherever both are observed, since one would give the other away. Those of an
        undirected network always do, and a splitter then divides its ties.
    random_state : int, generator or None
    """
    if isinstance(cv, _Splits):
        return cv
    if isinstance(cv, list | tuple):
        if not len(cv):
            raise ValueError("cv is empty: it must hold at least one (train, test) pair")
        return [(as_observations(train), as_observations(test)) for train, test in cv]
    observations = as_observations(data)
    is_splitter = hasattr(cv, "get_n_splits")

    def choose(n_groups: int) -> Iterator[Integers]:
        splitter = cv if is_splitter else _splitter(cv, test_size, n_groups, random_state)
        for train, test in splitter.split(np.empty((n_groups, 0))):
            yield train
            yield test

    if is_splitter:  # it may count on the entries' own positions, so they are not paired unasked
        symmetric = bool(symmetric)
    masks = []
    for entries in select_entries(observations, choose, symmetric=symmetric):
        masks.append(np.zeros(len(observations), bool))
        masks[-1][entries] = True
    return _Splits(observations, list(zip(masks[::2], masks[1::2], strict=True)))


def holdout(
    data: Any,
    test_size: float = 0.25,
    *,
    symmetric: bool | None = None,
    random_state: RandomState = 0,
) -> Split:
    """One random ``train, test``. The parameters are those of ``splits``."""
    return splits(data, 1, test_size=test_size, symmetric=symmetric, random_state=random_state)[0]
