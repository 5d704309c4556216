"""Checks of what a completer may offer beyond ``fit`` and ``predict``."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from discretemc.core.base import BaseCompleter
from discretemc.core.protocol import Completer, continuous_estimates, offers
from discretemc.data.observations import Observations
from discretemc.persistence import load, save
from discretemc.registry import name_of
from discretemc.testing.support import (
    LEVELS,
    SHAPE,
    UNKNOWN_ID,
    awkward_cells,
    equal,
    fitted,
    planted,
    require,
    require_beats_constant,
    require_estimates,
    require_numbers,
    rms,
)


def check_legal_levels(completer: Any) -> None:
    """A discrete method gives only levels, those of the cell's own column, and useful ones."""
    train, test = planted()
    model = fitted(completer, train)
    levels = np.asarray(model.predict(test.rows, test.cols))
    illegal = np.setdiff1d(np.append(levels, model.predict(*awkward_cells())), LEVELS)
    require(not len(illegal), f"predict gave {illegal[:3].tolist()}; the levels are {LEVELS}")
    require(
        rms(levels - test.values) < min(rms(level - test.values) for level in LEVELS),
        "its levels are no nearer the truth than a constant",
    )

    table = train.to_array()
    table[:, 0] = np.sign(table[:, 0])
    scales = dict.fromkeys(range(SHAPE[1]), LEVELS) | {0: (0.0, 1.0)}
    model = fitted(completer, Observations.from_table(table, levels=scales))
    rows = np.append(np.arange(SHAPE[0]), UNKNOWN_ID)
    illegal = np.setdiff1d(model.predict(rows, np.zeros_like(rows)), scales[0])
    require(not len(illegal), f"predict gave {illegal[:3].tolist()} in a column of 0 and 1")


def check_estimates(completer: Any) -> None:
    """``predict_continuous`` is on the data's own scale, and near what ``predict`` says."""
    train, test = planted()
    model = fitted(completer, train)
    gaps = model.predict_continuous(test.rows, test.cols) - model.predict(test.rows, test.cols)
    require(
        np.abs(gaps).mean() < np.diff(LEVELS).max() * 2 / 3,
        "predict_continuous is far from predict: is it on the data's own scale?",
    )


def check_losses(completer: Any) -> None:
    """``predict`` heeds ``loss``: it refuses an unknown one, and does well by the one given."""
    train, test = planted()
    model = fitted(completer, train)
    powers = {"squared": 2, "absolute": 1, "zero_one": 0}
    answers = {
        loss: require_numbers(model.predict(test.rows, test.cols, loss=loss), (len(test),), loss)
        for loss in powers
    }
    # By its own probabilities its choice must be the best. Against the truth, luck plays a part.
    if offers(model, "probabilities"):
        chances, slack = model.predict_proba(test.rows, test.cols), 1.002
    else:
        chances, slack = test.values[:, None] == np.array(LEVELS), 1.1
    for loss, power in powers.items():
        costs = {}
        for name, answer in answers.items():
            errors = np.abs(answer[:, None] - np.array(LEVELS))
            costs[name] = np.sum(chances * (errors > 0) * errors**power)
        best = min(costs, key=costs.__getitem__)
        require(
            costs[loss] <= slack * costs[best],
            f"the answers for loss={best!r} have less {loss} loss than those for loss={loss!r}",
        )
    try:
        model.predict(test.rows, test.cols, loss="no such loss")
    except ValueError:
        return
    raise AssertionError("predict must raise a ValueError for a loss that it does not know")


def check_probabilities(completer: Any) -> None:
    """A probability for each of ``levels_``, summing to one and better than equal odds."""
    train, test = planted()
    model = fitted(completer, train)
    require(np.array_equal(model.levels_, LEVELS), f"levels_ is {model.levels_}, not {LEVELS}")
    for rows, cols in (([], []), awkward_cells(), (test.rows, test.cols)):
        shape = len(rows), len(LEVELS)
        chances = require_numbers(model.predict_proba(rows, cols), shape, "predict_proba")
        require((chances >= 0).all(), "a probability is negative")
        require(equal(chances.sum(axis=1), 1), "the probabilities of a cell do not sum to one")
    of_truth = chances[np.arange(len(test)), np.searchsorted(LEVELS, test.values)]
    require(
        of_truth.mean() > 1 / len(LEVELS),
        "the true level is no likelier than the others: are the columns in the order of levels_?",
    )


def check_intervals(completer: Any) -> None:
    """Intervals are in order, widen with their coverage, and at 90% hold most true values."""
    train, test = planted()
    model = fitted(completer, train)

    def interval(rows: Any, cols: Any, coverage: float) -> Any:
        answer = model.predict_interval(rows, cols, coverage=coverage)
        low, high = require_numbers(answer, (2, len(rows)), "predict_interval")
        require((low <= high).all(), "an interval's low end is above its high end")
        return low, high

    interval([], [], 0.9)
    interval(*awkward_cells(), 0.9)
    low, high = interval(test.rows, test.cols, 0.9)
    inner_low, inner_high = interval(test.rows, test.cols, 0.5)
    require((inner_high - inner_low).sum() < (high - low).sum(), "coverage has no effect")
    covered = np.mean((low <= test.values) & (test.values <= high))
    require(covered >= 0.75, f"90% intervals hold {covered:.0%} of the true values")


def check_updates(completer: Any) -> None:
    """``partial_fit`` learns a new row and a new column, and keeps what was known."""
    train, test = planted()
    some = np.arange(SHAPE[1] // 2)
    new = np.full_like(some, UNKNOWN_ID)
    rows, cols = np.append(new, some), np.append(some, new)
    means = []
    for level in (LEVELS[0], LEVELS[-1]):
        model = fitted(completer, train)
        more = Observations(rows, cols, np.full(len(rows), level), levels=LEVELS)
        require(model.partial_fit(more) is model, "partial_fit must return self")
        require_estimates(model, rows, cols)
        require_beats_constant(model, test)
        means.append(continuous_estimates(model, rows, cols).mean())
    require(means[0] < means[1], "partial_fit learned nothing from the added entries")


def check_new_rows(completer: Any) -> None:
    """``predict_new_rows`` answers for each row from its own entries, and changes nothing."""
    train, test = planted()
    first_new = SHAPE[0] - 5
    model = fitted(completer, train.take(train.rows < first_new))
    before = continuous_estimates(model, test.rows, test.cols)
    known, asked = train.take(train.rows >= first_new), test.take(test.rows >= first_new)
    answer = model.predict_new_rows(known, asked.rows, asked.cols)
    together = require_numbers(answer, (len(asked),), "predict_new_rows")
    own = asked.rows == asked.rows[-1]
    alone = model.predict_new_rows(
        known.take(known.rows == asked.rows[-1]), asked.rows[own], asked.cols[own]
    )
    require(equal(alone, together[own]), "a new row's estimates depend on the rows sent with it")
    after = continuous_estimates(model, test.rows, test.cols)
    require(np.array_equal(before, after), "predict_new_rows changed the model")


def check_fold_in(completer: Any) -> None:
    """``for_new_rows`` gives a model that agrees with ``predict_new_rows``, and changes nothing."""
    train, test = planted()
    model = fitted(completer, train.take(train.rows < SHAPE[0] - 5))
    before = continuous_estimates(model, test.rows, test.cols)
    found = continuous_estimates(model.for_new_rows(train), test.rows, test.cols)
    expected = model.predict_new_rows(train, test.rows, test.cols)
    require(equal(found, expected), "for_new_rows and predict_new_rows disagree")
    after = continuous_estimates(model, test.rows, test.cols)
    require(np.array_equal(before, after), "for_new_rows changed the model")


def check_categories(completer: Any) -> None:
    """A nominal cell gets its likeliest category, and never one between two likely ones."""
    rng, n_rows = np.random.default_rng(0), 400
    is_middle = rng.random(n_rows) < 0.3
    category = np.where(is_middle, 1, rng.choice([0, 2], n_rows))
    table = np.column_stack([category, is_middle[:, None] + rng.normal(0, 0.2, (n_rows, 3))])
    asked = np.arange(n_rows // 5)
    table[asked, 0] = np.nan
    model = fitted(completer, Observations.from_table(table, levels={0: "nominal"}))
    estimates = continuous_estimates(model, asked, np.zeros_like(asked))
    require(np.isin(estimates, [0, 1, 2]).all(), "an estimate is not the number of a category")
    is_right = (estimates == 1) == is_middle[asked]
    require(is_right.mean() > 0.85, "its categories are often wrong: does it take them as ordered?")


def check_draws(completer: Any) -> None:
    """``sample`` gives one draw of the cells a line, and the lines differ."""
    train, test = planted()
    model = fitted(completer, train)
    rows, cols = awkward_cells()
    require_numbers(model.sample(rows, cols, 2), (2, len(rows)), "sample")
    draws = require_numbers(model.sample(test.rows, test.cols, 3), (3, len(test)), "sample")
    require((draws != draws[0]).any(), "every draw is the same")


def check_chains(completer: Any) -> None:
    """``sample_chains`` gives the draws of ``sample``, and a trace for each chain and column."""
    train, test = planted()
    model = fitted(completer, train)
    draws, traces = model.sample_chains(test.rows, test.cols, 3, random_state=0)
    same = equal(draws, model.sample(test.rows, test.cols, 3, random_state=0))
    require(same, "sample_chains and sample give different draws for one random_state")
    is_by_column = np.ndim(traces) == 3 and np.shape(traces)[2] == train.shape[1]
    require(is_by_column, f"traces have shape {np.shape(traces)}, not (chains, steps, columns)")


def can_be_saved(completer: Any) -> bool:
    """Whether saving is promised: it and all that it wraps are registered ``BaseCompleter``s."""
    if not isinstance(completer, BaseCompleter):
        return False
    try:
        name_of(type(completer))
    except ValueError:
        return False
    settings = completer.get_params(deep=False).values()
    return all(can_be_saved(value) for value in settings if isinstance(value, Completer))


def check_saving(completer: Any) -> None:
    """A model that is saved and loaded gives identical answers."""
    train, test = planted()
    model = fitted(completer, train)
    with TemporaryDirectory() as folder:
        save(model, path := Path(folder, "model"))
        found = continuous_estimates(load(path), test.rows, test.cols)
    require(
        np.array_equal(found, continuous_estimates(model, test.rows, test.cols)),
        "the loaded model gives other answers: keep its state in attributes that end in _",
    )
