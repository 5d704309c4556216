"""The papers' data sets, and small generated ones of the same kinds for a quick run."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.data import read_real
from discretemc import Observations
from discretemc.datasets import make_low_rank, make_ratings

N_YOUTUBE_USERS = 2000


def shared_contacts(edges: pd.DataFrame, n_users: int) -> Observations:
    """How many contacts each two of the best connected users share, where they share any."""
    size = edges[["row", "col"]].to_numpy().max() + 1
    one_way = sparse.csr_array((np.ones(len(edges)), (edges["row"], edges["col"])), (size, size))
    contacts = (one_way + one_way.T).sign()
    busiest = contacts[np.argsort(-contacts.sum(axis=1), kind="stable")[:n_users]]
    shared = sparse.triu(busiest @ busiest.T, 1).tocoo()
    return Observations.from_edges((shared.row, shared.col, shared.data), directed=False)


def _athletes() -> Observations:
    times = read_real("powerof10")
    return Observations(times["row"], times["col"], np.log(times["value"]))


def _small_ratings() -> Observations:
    return make_ratings(50, 40, density=0.5, test_size=0, random_state=0).train


def _small_network() -> Observations:
    ends = np.random.default_rng(0).integers(0, 80, (400, 2))
    return shared_contacts(pd.DataFrame(ends, columns=["row", "col"]), 50)


_REAL: dict[str, Callable[[], Observations]] = {
    "ml-100k": lambda: Observations.from_frame(read_real("ml-100k")),
    "ml-1m": lambda: Observations.from_frame(read_real("ml-1m")),
    "youtube": lambda: shared_contacts(read_real("youtube-contact"), N_YOUTUBE_USERS),
    "athletes": _athletes,
}
_GENERATED: dict[str, Callable[[], Observations]] = {
    "ml-100k": _small_ratings,
    "ml-1m": _small_ratings,
    "youtube": _small_network,
    "athletes": lambda: make_low_rank(100, 8, density=0.7, test_size=0, random_state=0).train,
}


@lru_cache(maxsize=1)
def load(name: str, quick: bool) -> Observations:
    return (_GENERATED if quick else _REAL)[name]()


def noisy_product(
    shape: tuple[int, int], rank: int, known: float, noise: float, seed: int
) -> tuple[Observations, Observations]:
    """The RLMC paper's matrix: some cells under multiplicative noise, and the rest without it."""
    rng = np.random.default_rng(seed)
    clean = rng.random((shape[0], rank)) @ rng.random((rank, shape[1]))
    noisy = clean * (1 + noise * rng.uniform(-1, 1, shape))
    is_known = rng.random(shape) < known
    return (
        Observations(*np.nonzero(is_known), noisy[is_known], levels="continuous"),
        Observations(*np.nonzero(~is_known), clean[~is_known], levels="continuous"),
    )
