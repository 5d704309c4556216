"""Divide the entries of a matrix into those to fit on and those to score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.model_selection import KFold, ShuffleSplit

from discretemc._utils.arrays import Bools, Integers
from discretemc._utils.params import check_integer, check_number
from discretemc._utils.seeds import RandomState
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

    Examples
    --------
    >>> [len(test) for train, test in splits(np.arange(20.0).reshape(5, 4), cv=4)]
    [5, 5, 5, 5]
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
    """One random ``train, test``. The parameters are those of ``splits``.

    Examples
    --------
    >>> train, test = holdout(np.arange(20.0).reshape(5, 4), test_size=0.25)
    >>> len(train), len(test)
    (15, 5)
    """
    return splits(data, 1, test_size=test_size, symmetric=symmetric, random_state=random_state)[0]


def _parted(observations: Observations, is_test: Bools) -> Split:
    if observations.is_undirected:
        raise ValueError("an undirected tie belongs to two rows: split a network with holdout")
    if is_test.all() or not is_test.any():
        raise ValueError("there is too little data to split: one side would have no entries")
    return observations.take(~is_test), observations.take(is_test)


def _last_of_each_row(observations: Observations, order: Any, test_size: float) -> Bools:
    """The entries that come last in their row by ``order``, sparing each row's first."""
    counts = observations.row_counts[observations.row_codes]
    if isinstance(test_size, int):
        n_test = np.full(len(counts), check_integer("test_size", test_size))
    else:
        n_test = np.rint(check_number("test_size", test_size, 0, 1, strict=True) * counts)
    places = pd.Series(order).groupby(observations.row_codes).rank(method="first").to_numpy()
    return places > np.maximum(counts - n_test, 1)


def holdout_by_row(data: Any, test_size: float = 0.25, *, random_state: RandomState = 0) -> Split:
    """``train, test``, where each row gives that share of its entries to the test, at random.

    A whole number is a count: 1 leaves one out. Each row keeps at least one entry in ``train``.
    Give ``cv=[split]`` to ``compare`` or ``GridSearch``.

    Examples
    --------
    >>> seen = Observations([0, 0, 0, 1, 1, 2], list("abcaba"), [1] * 6)
    >>> holdout_by_row(seen, 1)[1].row_counts.tolist()
    [1, 1, 0]
    """
    observations = as_observations(data)
    order = np.random.default_rng(portable_seed(random_state)).random(len(observations))
    return _parted(observations, _last_of_each_row(observations, order, test_size))


def holdout_by_time(
    data: Any, times: Any, test_size: float = 0.25, *, by_row: bool = False
) -> Split:
    """``train, test``, where the test has the latest entries.

    Parameters
    ----------
    data : Observations
    times : array-like
        A number or date for each entry, in the order of ``data.to_frame()``.
    test_size : float
        The share of the entries to test on. Those of one moment all stay on one side.
    by_row : bool
        Whether to take each row's own latest entries, as many as ``holdout_by_row`` would.

    Examples
    --------
    >>> seen = Observations([0, 0, 1, 1], list("abab"), [1] * 4)
    >>> holdout_by_time(seen, [2020, 2024, 2021, 2022])[1].to_frame()["col"].tolist()
    ['b']
    """
    observations, moments = as_observations(data), pd.Series(times).infer_objects()
    if len(moments) != len(observations):
        raise ValueError(f"there are {len(moments):,} times for {len(observations):,} entries")
    if moments.dtype.kind not in "iufMm":
        raise TypeError(f"times must be numbers or dates, not {moments.dtype}: use pd.to_datetime")
    if moments.isna().any():
        raise ValueError(f"the time at position {moments.isna().argmax()} is missing")
    n_earlier = moments.rank(method="min").to_numpy() - 1
    if by_row:
        return _parted(observations, _last_of_each_row(observations, n_earlier, test_size))
    share = check_number("test_size", test_size, 0, 1, strict=True)
    return _parted(observations, n_earlier >= round((1 - share) * len(observations)))
