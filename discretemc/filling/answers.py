"""A fitted method's answers for some cells, under a loss, checked and made legal."""

from typing import Any

import numpy as np

from discretemc._utils.arrays import Codes, Floats
from discretemc.core.protocol import offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales

LOSSES = ("squared", "absolute", "zero_one")


def legal(answers: Any, model: Any, scales: Scales, cols: Codes) -> Floats:
    """Every fill passes through here: one finite number for each cell, legal in its column."""
    return scales.snap(checked_answers(answers, len(cols), model), cols)


def answers_by_loss(model: Any) -> bool:
    """Whether one fit of the method can answer under any loss."""
    return offers(model, "losses") or offers(model, "probabilities")


def legal_answers(
    model: Any, observations: Observations, rows: Codes, cols: Codes, loss: str | None = None
) -> Floats:
    """Legal values for cells, given as codes into the ``observations`` that were fitted."""
    labels = observations.row_axis.decode(rows), observations.col_axis.decode(cols)
    scales = observations.scales
    if loss is not None and offers(model, "losses"):
        return legal(model.predict(*labels, loss=loss), model, scales, cols)
    values = legal(model.predict(*labels), model, scales, cols)
    has_levels = scales.is_discrete(cols)
    if loss in (None, "squared") or not has_levels.any():
        return values
    probabilities = model.predict_proba(labels[0][has_levels], labels[1][has_levels])
    if loss == "zero_one":
        chosen = np.argmax(probabilities, axis=1)
    else:
        chosen = np.argmax(np.cumsum(probabilities, axis=1) >= 0.5, axis=1)
    values[has_levels] = legal(np.asarray(model.levels_)[chosen], model, scales, cols[has_levels])
    return values
