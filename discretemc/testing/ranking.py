"""Checks of ``recommend``, and of the shortcuts on which it relies."""

from typing import Any

import numpy as np

from discretemc._utils.arrays import Floats, Integers
from discretemc.core.protocol import continuous_estimates, offers
from discretemc.data.observations import Observations
from discretemc.ranking.recommending import recommend
from discretemc.testing.support import SHAPE, fitted, planted, require

_TOLERANCE = 1e-3  # for factors in single precision


def _with_empty_lines(completer: Any) -> Any:
    """A model whose first row and first column have no entries."""
    train, _ = planted()
    return fitted(completer, train.take((train.rows != 0) & (train.cols != 0)))


def _ranked(model: Any, left: Any, right: Any, source: str) -> tuple[Integers, Floats, Floats]:
    """The rows that the factors speak for, and their products and estimates by rising product."""
    left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
    is_table = left.ndim == right.ndim == 2
    require(
        is_table and left.shape[1] == right.shape[1],
        f"{source} gave factors of shapes {left.shape} and {right.shape}, which do not multiply",
    )
    require(
        len(left) >= SHAPE[0] and len(right) >= SHAPE[1],
        f"{source} must give a line for each of {SHAPE[0]} rows and {SHAPE[1]} columns",
    )
    first = 0 if offers(model, "empty lines") else 1
    rows, cols = np.arange(first, SHAPE[0]), np.arange(first, SHAPE[1])
    products = left[rows] @ right[cols].T
    require(np.isfinite(products).all(), f"{source} gave NaN or infinity")
    estimates = continuous_estimates(model, rows.repeat(len(cols)), np.tile(cols, len(rows)))
    estimates = estimates.reshape(products.shape)
    # Among equal products the best estimate comes first, so that a tie cannot hide an order.
    order = np.lexsort((-estimates, products))
    return rows, np.take_along_axis(products, order, 1), np.take_along_axis(estimates, order, 1)


def check_low_rank(completer: Any) -> None:
    """The products of ``low_rank`` order each row's columns as the estimates do."""
    model = _with_empty_lines(completer)
    factors = model.low_rank()
    if factors is None:
        return
    left, right = factors
    rows, _, estimates = _ranked(model, left, right, "low_rank")
    falls = (np.maximum.accumulate(estimates, axis=1) - estimates).max(axis=1)
    require(
        falls.max() <= _TOLERANCE,
        f"low_rank orders the columns of row {rows[falls.argmax()]} otherwise than its estimates",
    )


def check_screening(completer: Any) -> None:
    """No estimate is above the ceiling that ``screening`` gives for its product, or a larger."""
    model = _with_empty_lines(completer)
    shortcut = model.screening()
    if shortcut is None:
        return
    left, right, ceiling = shortcut
    rows, products, estimates = _ranked(model, left, right, "screening")
    ceilings = ceiling(rows.astype(np.int32).repeat(products.shape[1]), products.ravel())
    require(
        (np.maximum.accumulate(estimates, axis=1).ravel() <= ceilings + _TOLERANCE).all(),
        "an estimate is above the ceiling that screening gives, so recommend would miss it",
    )


def check_recommendations(completer: Any) -> None:
    """``recommend`` gives each row distinct columns that it has not seen, best first."""
    train, _ = planted()
    n, rows = 3, np.flatnonzero(train.row_counts <= SHAPE[1] - 3)[:10]
    picks = fitted(completer, train).recommend(rows, n)
    require(
        np.array_equal(picks["row"], rows.repeat(n)),
        f"recommend must give {n} lines for each row, in the order asked",
    )
    require(not picks.duplicated(["row", "col"]).any(), "recommend gave a row one column twice")
    require(
        np.isnan(train.to_array()[picks["row"], picks["col"]]).all(),
        "recommend gave a row a column that it has seen",
    )
    scores = picks["score"].to_numpy().reshape(len(rows), n)
    require((np.diff(scores) <= 0).all(), "recommend must give each row's best column first")


def check_liking(completer: Any) -> None:
    """The products of ``liking_factors`` are high where estimates are, and near 0 at the mean."""
    train, test = planted()
    model = fitted(completer, train)
    factors = model.liking_factors(test.row_codes) if offers(model, "liking") else None
    if factors is None:
        return
    left, right = map(np.asarray, factors)
    log_odds = np.einsum("ek,ek->e", left, right[test.col_codes])
    is_high = continuous_estimates(model, test.rows, test.cols) > train.values.mean()
    require(
        np.mean((log_odds > 0) == is_high) > 0.75,
        "the products of liking_factors are not positive where the estimates are above the mean",
    )


def check_ranking(completer: Any) -> None:
    """A ranker finds columns that rows went on to pick more often than chance would."""
    rng, n_rows, n_cols, n = np.random.default_rng(0), 300, 40, 5
    is_own_kind = (np.arange(n_rows) % 2)[:, None] == np.arange(n_cols) % 2
    chances = np.linspace(0.9, 0.2, n_cols) ** 2 * np.where(is_own_kind, 1, 0.3)
    is_picked = rng.random(chances.shape) < chances
    is_later = is_picked & (rng.random(chances.shape) < 0.3)
    is_seen = is_picked & ~is_later
    rows, cols = np.nonzero(is_seen)
    train = Observations(rows, cols, np.ones(is_seen.sum()))
    picks = recommend(fitted(completer, train), n=n, seen=train)
    found, chance = is_later[picks["row"], picks["col"]].mean(), is_later[~is_seen].mean()
    require(
        found > 1.4 * chance,
        f"{found:.0%} of its recommendations were picked later, and {chance:.0%} of all columns",
    )
