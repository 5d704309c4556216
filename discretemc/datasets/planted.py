"""Matrices made from known factors, for tests, benchmarks and examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from discretemc._kernels import products
from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_integer, check_number
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.data.observations import Observations
from discretemc.data.values import Levels

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Planted:
    """Entries drawn around ``left @ right.T``. Labels are positions in the factors."""

    train: Observations
    test: Observations
    left: Floats
    right: Floats

    def truth(self, observations: Observations) -> Floats:
        """The noise-free score behind each entry of ``train`` or ``test``."""
        return np.einsum("ek,ek->e", self.left[observations.rows], self.right[observations.cols])


def _draw_cells(
    rng: np.random.Generator, n_rows: int, n_cols: int, density: float, skew: float
) -> tuple[Codes, Codes]:
    """Distinct cells, about that share of all. Rows and columns have log-normal popularity."""
    row_weight = rng.lognormal(0, skew, n_rows)
    col_weight = rng.lognormal(0, 1.5 * skew, n_cols)
    col_share = col_weight / col_weight.sum()
    # Draws are with replacement, so raise their rate until enough distinct cells are expected.
    row_kinds, col_kinds = (
        np.quantile(weight, np.arange(0.5, 300) / 300, method="inverted_cdf")
        for weight in (row_weight, col_weight)
    )
    weights = np.outer(row_kinds, col_kinds)
    low, high = 0.0, 50 / weights.min()
    for _ in range(80):
        rate = (low + high) / 2
        low, high = (rate, high) if -np.expm1(-rate * weights).mean() < density else (low, rate)
    if density > 0.2:
        cells = np.outer(row_weight, col_weight)
        rows, cols = np.nonzero(rng.exponential(size=cells.shape) < rate * cells)
        return rows.astype(np.int32), cols.astype(np.int32)
    draws = rng.poisson(rate * row_weight * col_weight.sum())
    edges = np.cumsum(col_share)[:-1]
    row_parts, col_parts = [], []
    for block in np.array_split(np.arange(n_rows), 1 + draws.sum() // _CELLS_AT_ONCE):
        keys = np.repeat(block * n_cols, draws[block])
        keys += np.searchsorted(edges, rng.random(len(keys)))
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) != 0]
        row_parts.append((keys // n_cols).astype(np.int32))
        col_parts.append((keys % n_cols).astype(np.int32))
    return np.concatenate(row_parts), np.concatenate(col_parts)


def _plant(
    shape: tuple[int, int],
    rank: int,
    density: float,
    skew: float,
    test_size: float,
    random_state: RandomState,
    observe: Callable[[Floats, np.random.Generator], Floats],
    levels: Levels,
    moments: tuple[float, float] | None = None,
) -> Planted:
    """With ``moments``, scores have that mean and spread, and row and column effects."""
    n_rows, n_cols = check_integer("n_rows", shape[0]), check_integer("n_cols", shape[1])
    rank, density = check_integer("rank", rank), check_number("density", density, 0, 1)
    require_memory(60 * density * n_rows * n_cols, "generating these entries")
    rng = np.random.default_rng(seed_from(random_state))
    left = rng.normal(size=(n_rows, rank)) / rank**0.25
    right = rng.normal(size=(n_cols, rank)) / rank**0.25
    if moments is not None:
        mean, spread = moments
        row_effect = mean + 0.45 * spread * rng.normal(size=n_rows)
        col_effect = 0.45 * spread * rng.normal(size=n_cols)
        left = np.column_stack([0.77 * spread * left, row_effect, np.ones(n_rows)])
        right = np.column_stack([right, np.ones(n_cols), col_effect])
    rows, cols = _draw_cells(rng, n_rows, n_cols, density, check_number("skew", skew, 0, 3))
    values = observe(products.sample(left, right, rows, cols), rng)
    everything = Observations(rows, cols, values, levels=levels)
    is_test = rng.random(len(rows), np.float32) < check_number("test_size", test_size, 0, 1)
    return Planted(everything.take(~is_test), everything.take(is_test), left, right)


def make_low_rank(
    n_rows: int = 300,
    n_cols: int = 200,
    *,
    rank: int = 3,
    density: float = 0.3,
    noise: float = 0.1,
    skew: float = 0.0,
    test_size: float = 0.2,
    random_state: RandomState = None,
) -> Planted:
    """Real values: a matrix of exactly that rank and unit variance, plus normal noise.

    Examples
    --------
    >>> make_low_rank(60, 30, random_state=0).train.shape
    (60, 30)
    """

    def observe(scores: Floats, rng: np.random.Generator) -> Floats:
        return scores + noise * rng.normal(size=len(scores))

    shape = n_rows, n_cols
    return _plant(shape, rank, density, skew, test_size, random_state, observe, "continuous")


def make_ratings(
    n_rows: int = 300,
    n_cols: int = 200,
    *,
    rank: int = 3,
    density: float = 0.3,
    levels: Sequence[float] = (1, 2, 3, 4, 5),
    thresholds: float | Sequence[float] = 0.5,
    noise: float = 0.5,
    skew: float = 0.0,
    test_size: float = 0.2,
    random_state: RandomState = None,
) -> Planted:
    """Ratings: low rank plus row and column effects and normal noise, cut into levels.

    ``thresholds`` places each cut as a fraction of the gap between two levels. ``noise`` is
    relative to the spread of the scores. ``skew=1`` gives counts as uneven as real ratings have.

    Examples
    --------
    >>> data = make_ratings(60, 30, random_state=0)
    >>> data.train.shape, data.train.levels.tolist()
    ((60, 30), [1.0, 2.0, 3.0, 4.0, 5.0])
    """
    steps = np.sort(np.asarray(levels, float))
    cuts = steps[:-1] + np.asarray(thresholds) * np.diff(steps)
    moments = (steps[0] + steps[-1]) / 2, (steps[-1] - steps[0]) / 4

    def observe(scores: Floats, rng: np.random.Generator) -> Floats:
        scores += noise * moments[1] * rng.standard_normal(len(scores), np.float32)
        return steps[np.searchsorted(cuts, scores)]

    shape = n_rows, n_cols
    return _plant(shape, rank, density, skew, test_size, random_state, observe, steps, moments)


def make_counts(
    n_rows: int = 300,
    n_cols: int = 200,
    *,
    rank: int = 3,
    density: float = 0.3,
    skew: float = 0.0,
    test_size: float = 0.2,
    random_state: RandomState = None,
) -> Planted:
    """Heavy-tailed counts, most of them 1. The planted scores are logs of Poisson rates.

    Examples
    --------
    >>> counts = make_counts(60, 30, random_state=0).train.values
    >>> bool(np.all(counts == counts.round()))
    True
    """

    def observe(scores: Floats, rng: np.random.Generator) -> Floats:
        return (1 + rng.poisson(np.exp(np.minimum(scores, 7)))).astype(float)

    shape, moments = (n_rows, n_cols), (-2.2, 2.0)
    return _plant(shape, rank, density, skew, test_size, random_state, observe, None, moments)


def make_survey(
    n_rows: int = 500,
    n_items: int = 12,
    *,
    rank: int = 3,
    missing: float = 0.2,
    random_state: RandomState = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of mixed scales with gaps, and the same table without them.

    It has ``n_items`` 1-7 items, then a yes/no answer, a count, an age and a measurement.

    Examples
    --------
    >>> table, truth = make_survey(100, n_items=2, random_state=0)
    >>> table.columns.tolist()
    ['q1', 'q2', 'smoker', 'visits', 'age', 'height']
    """
    rng = np.random.default_rng(seed_from(random_state))
    loadings = rng.normal(size=(check_integer("rank", rank), n_items + 4))
    loadings *= 0.85 / np.linalg.norm(loadings, axis=0)
    scores = rng.normal(size=(n_rows, rank)) @ loadings
    scores += 0.53 * rng.normal(size=scores.shape)
    items = np.rint(rng.uniform(3.5, 4.5, n_items) + 1.6 * scores[:, :n_items]).clip(1, 7)
    full = pd.DataFrame(items, columns=[f"q{item + 1}" for item in range(n_items)]).assign(
        smoker=(scores[:, -4] > 0.5).astype(float),
        visits=np.floor(np.exp(0.5 + scores[:, -3])),
        age=np.rint(45 + 13 * scores[:, -2]).clip(18, 90),
        height=1.7 + 0.09 * scores[:, -1],
    )
    return full.mask(rng.random(full.shape) < check_number("missing", missing, 0, 1)), full
