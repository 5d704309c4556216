"""A fitted method's answers for some cells, under a loss, checked and made legal."""

from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats, Integers
from discretemc._utils.params import check_choice
from discretemc.core.protocol import LOSSES, level_probabilities, offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.lines import batches_of_rows, span_of
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales
from discretemc.tables.options import by_column

# As parts of an equal share. A level is unlikely in a cell if its probability is under the first,
# or if that and its share of the whole column are both under the second.
_UNLIKELY, _RARE = 0.2, 0.5
_PROBABILITIES_AT_ONCE = 2**21
_ROWS_AT_ONCE = 2**14


def refuse_ranker(model: Any) -> None:
    if offers(model, "ranking"):
        raise ValueError(f"{type(model).__name__} only ranks columns, so it cannot fill a gap")


def legal(answers: Any, model: Any, scales: Scales, cols: Codes) -> Floats:
    """Every fill passes through here: one finite number for each cell, legal in its column."""
    refuse_ranker(model)
    return scales.snap(checked_answers(answers, len(cols), model), cols)


def answers_by_loss(model: Any) -> bool:
    """Whether one fit of the method can answer under any loss."""
    return offers(model, "losses") or offers(model, "probabilities")


def column_losses(loss: Any, names: pd.Index, used: Integers) -> Any:
    """The loss for each used one of those columns. None leaves it to the method."""
    shared, own = by_column(loss, names, "losses")
    for name in {shared, *own.values()} - {None}:
        check_choice("loss", name, LOSSES)
    return np.array([own.get(position, shared) for position in used.tolist()], object)


def needing_probabilities(losses: Any) -> str | None:
    """The first of those losses that the mean does not serve."""
    return next((loss for loss in losses if loss not in (None, "squared")), None)


def legal_answers(
    model: Any,
    observations: Observations,
    rows: Codes,
    cols: Codes,
    loss: str | None = None,
    training: Observations | None = None,
) -> Floats:
    """Legal values for cells, given as codes into the ``observations`` that were fitted.

    With no loss they are the method's own, unless it finds them unlikely. If the rows are new
    ones, ``training`` has the entries that were fitted.
    """
    labels = observations.row_axis.decode(rows), observations.col_axis.decode(cols)
    scales = observations.scales
    if loss is not None and offers(model, "losses"):
        return legal(model.predict(*labels, loss=loss), model, scales, cols)
    values = legal(model.predict(*labels), model, scales, cols)
    if loss is None and offers(model, "probabilities"):
        return _likely(values, model, labels, observations if training is None else training, cols)
    has_levels = scales.is_discrete(cols) & ~scales.is_nominal[scales.of(cols)]
    if loss in (None, "squared") or not has_levels.any():
        return values
    probabilities = model.predict_proba(labels[0][has_levels], labels[1][has_levels])
    if loss == "zero_one":
        chosen = np.argmax(probabilities, axis=1)
    else:
        chosen = np.argmax(np.cumsum(probabilities, axis=1) >= 0.5, axis=1)
    values[has_levels] = legal(np.asarray(model.levels_)[chosen], model, scales, cols[has_levels])
    return values


def _likely(values: Floats, model: Any, labels: Any, seen: Observations, cols: Codes) -> Floats:
    """The values, with each unlikely level replaced by the likely one nearest the mean.

    The mean of two common levels may lie at a rare one between them, though never at an end.
    """
    scales = seen.scales
    scale, (low, high) = scales.of(cols), scales.limits
    is_ordered = scales.is_closed & ~scales.is_nominal
    inner = np.flatnonzero(is_ordered[scale] & (low[scale] < values) & (values < high[scale]))
    if not len(inner):
        return values
    levels = np.unique(scales.levels[is_ordered.repeat(scales.sizes)])
    values = values.copy()
    for cells in np.array_split(inner, len(inner) * len(levels) // _PROBABILITIES_AT_ONCE + 1):
        chances = level_probabilities(model, labels[0][cells], labels[1][cells], levels)
        own, equal = np.searchsorted(levels, values[cells]), 1 / scales.sizes[scale[cells], None]
        is_low = chances[np.arange(len(cells)), own] < _RARE * equal[:, 0]
        if not is_low.any():
            continue
        cells, chances, own, equal = cells[is_low], chances[is_low], own[is_low], equal[is_low]
        is_rare = _shares(seen, cols[cells], levels) < _RARE * equal
        is_likely = chances >= np.where(is_rare, _RARE, _UNLIKELY) * equal
        distances = np.where(is_likely, np.abs(levels - (chances @ levels)[:, None]), np.inf)
        chosen = np.where(is_likely[np.arange(len(cells)), own], own, distances.argmin(axis=1))
        values[cells] = scales.snap(levels[chosen], cols[cells])
    return values


def _shares(seen: Observations, cols: Codes, levels: Floats) -> Floats:
    """The share of each level among the entries of each of those columns."""
    distinct, line_of_col = np.unique(cols, return_inverse=True)
    entries = seen.take(np.isin(seen.col_codes, distinct))
    counts = np.zeros((len(distinct), len(levels)))
    lines = np.searchsorted(distinct, entries.col_codes)
    np.add.at(counts, (lines, np.searchsorted(levels, entries.values)), 1)
    return (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[line_of_col]


def new_row_answers(
    model: Any, known: Observations, rows: Codes, cols: Codes, losses: Any
) -> Floats:
    """``legal_answers`` for cells of new rows, by each column's loss. It needs "fold-in"."""
    values, (offsets, order) = np.empty(len(rows)), known.by_row()
    for batch, cells, lines in batches_of_rows(rows, _ROWS_AT_ONCE):
        own = known.take(order[span_of(offsets, batch)]).of_rows(batch)
        folded_in = model.for_new_rows(own)
        for loss in dict.fromkeys(losses):
            has_loss = (losses == loss)[cols[cells]]
            if has_loss.any():
                asked = lines[has_loss], cols[cells[has_loss]]
                answers = legal_answers(folded_in, own, *asked, loss, model.observations_)
                values[cells[has_loss]] = answers
    return values
