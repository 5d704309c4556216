"""Checks that apply to every completer."""

from typing import Any

import numpy as np
import pandas as pd

from discretemc.core.protocol import continuous_estimates
from discretemc.data.observations import Observations
from discretemc.testing.support import (
    LEVELS,
    SHAPE,
    UNKNOWN_ID,
    alike,
    awkward_cells,
    equal,
    fitted,
    fresh,
    planted,
    require,
    require_beats_constant,
    require_estimates,
)


def check_fit_returns_self(completer: Any) -> None:
    """``fit`` returns the completer, so that calls can be chained."""
    model = fresh(completer)
    result = model.fit(planted()[0])
    require(result is model, f"fit must return self, not {result!r}")


def check_shapes(completer: Any) -> None:
    """One finite number for each cell, be they many, one, observed or repeated."""
    train, test = planted()
    model = fitted(completer, train)
    require_estimates(model, test.rows, test.cols)
    require_estimates(model, train.rows[:1], train.cols[:1])
    require_estimates(model, test.rows[[0, 0, 0]], test.cols[[0, 0, 0]])


def check_empty_query(completer: Any) -> None:
    """No cells give an empty array."""
    train, test = planted()
    model = fitted(completer, train)
    require_estimates(model, test.rows[:0], test.cols[:0])
    require_estimates(model, [], [])


def check_cells_are_independent(completer: Any) -> None:
    """A cell's answer depends neither on the others asked for, nor on their container."""
    train, test = planted()
    model = fitted(completer, train)
    some = np.arange(len(test))[::-7]
    expected = continuous_estimates(model, test.rows, test.cols)[some]
    for wrap in (np.array, list, lambda ids: pd.Series(ids, index=some)):
        again = continuous_estimates(model, wrap(test.rows[some]), wrap(test.cols[some]))
        require(equal(again, expected), "cells asked for apart, in another order, got other values")


def check_labels(completer: Any) -> None:
    """Text and 19-digit integers serve as labels just as positions do."""
    train, test = planted()
    expected = continuous_estimates(fitted(completer, train), test.rows, test.cols)
    row_labels = np.array([f"row {row:03}" for row in range(SHAPE[0])], object)
    col_labels = 2**62 + np.arange(SHAPE[1], dtype=np.int64)
    renamed = Observations(
        row_labels[train.rows], col_labels[train.cols], train.values, levels=LEVELS
    )
    model = fitted(completer, renamed)
    found = continuous_estimates(model, row_labels[test.rows], col_labels[test.cols])
    require(alike(expected, found), "renaming the rows and columns changed the estimates")


def check_unknown_ids(completer: Any) -> None:
    """Unknown labels, and rows and columns with no entry, get a finite estimate of their own."""
    train, _ = planted()
    model = fitted(completer, train.take((train.rows != 0) & (train.cols != 2)))
    require_estimates(model, *awkward_cells())
    rows, cols = np.meshgrid(*([*range(size), UNKNOWN_ID] for size in SHAPE), indexing="ij")
    grid = continuous_estimates(model, rows.ravel(), cols.ravel()).reshape(rows.shape)
    for axis, lines in (("row", grid), ("column", grid.T)):
        twins = np.flatnonzero((lines[:-1] == lines[-1]).all(axis=1)).tolist()
        require(
            twins != [len(lines) - 2],
            f"an unknown {axis} got the last {axis}'s estimates: was code -1 used as an index?",
        )


def check_seeding(completer: Any) -> None:
    """Two fits with one ``random_state``, or with none to set, give identical answers."""
    train, test = planted()
    first, second = (
        continuous_estimates(fitted(completer, train), test.rows, test.cols) for _ in range(2)
    )
    require(
        np.array_equal(first, second),
        "two fits differ: take a random_state, and draw every random number from it",
    )


def check_refit_forgets(completer: Any) -> None:
    """A second ``fit`` starts afresh."""
    train, test = planted()
    expected = continuous_estimates(fitted(completer, train), test.rows, test.cols)
    mirrored = Observations(train.rows, train.cols, LEVELS[-1] - train.values, levels=LEVELS)
    model = fitted(completer, mirrored)
    model.predict(test.rows, test.cols)
    model.fit(train)
    found = continuous_estimates(model, test.rows, test.cols)
    require(alike(expected, found), "the data of an earlier fit still shows in the estimates")


def check_input_unchanged(completer: Any) -> None:
    """Neither the observations nor the ids asked for are written to."""
    train, test = planted()
    entries, rows, cols = train.to_frame().copy(), test.rows.copy(), test.cols.copy()
    model = fitted(completer, train)
    model.predict(rows, cols)
    continuous_estimates(model, rows, cols)
    require(train.to_frame().equals(entries), "the observations were changed")
    require(
        np.array_equal(rows, test.rows) and np.array_equal(cols, test.cols),
        "the ids given to predict were changed",
    )


def check_beats_constant(completer: Any) -> None:
    """On planted ratings its error is below that of the best constant."""
    train, test = planted()
    require_beats_constant(fitted(completer, train), test)


CHECKS = (
    check_fit_returns_self,
    check_shapes,
    check_empty_query,
    check_cells_are_independent,
    check_labels,
    check_unknown_ids,
    check_seeding,
    check_refit_forgets,
    check_input_unchanged,
    check_beats_constant,
)
