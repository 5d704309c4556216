"""The one interface that every method, threshold strategy and plugin has."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from discretemc._utils.arrays import Floats
from discretemc.data.observations import Observations

# What a completer may offer beyond the protocol, and the method that shows it.
OPTIONAL_METHODS = {
    "probabilities": "predict_proba",
    "intervals": "predict_interval",
    "updates": "partial_fit",
    "new rows": "predict_new_rows",
    "draws": "sample",
}

# The public methods that only read a fitted model.
QUERIES = (
    "predict",
    "predict_continuous",
    "predict_proba",
    "predict_interval",
    "predict_new_rows",
    "sample",
    "recommend",
)


@runtime_checkable
class Completer(Protocol):
    """Anything that can be fitted on ``Observations`` and asked for cells by label.

    The rest is optional, and found by looking for it:

    - ``discrete = True``: ``predict`` gives legal levels.
    - ``predict_continuous(rows, cols)``: real-valued estimates on the data's own scale.
    - ``predict_proba(rows, cols)`` and ``levels_``: a probability for each level.
    - ``predict_interval(rows, cols, coverage=0.9)``: arrays ``low, high``.
    - ``partial_fit(observations)``: take in more entries, rows and columns.
    - ``predict_new_rows(observations, rows, cols)``: cells of rows that the fit never saw.
    - ``sample(rows, cols, n_draws)``: joint draws of the cells, one draw a line.
    """

    def fit(self, observations: Observations, /) -> Any:
        """Learn from the observed entries, and return ``self``."""

    def predict(self, rows: Any, cols: Any, /) -> Any:
        """One estimate for each pair of labels, known or not."""


def capabilities(completer: Any) -> list[str]:
    """What a completer, or its class, can do beyond ``fit`` and ``predict``."""
    found = [name for name, method in OPTIONAL_METHODS.items() if hasattr(completer, method)]
    return ["levels", *found] if getattr(completer, "discrete", False) else found


def continuous_estimates(completer: Completer, rows: Any, cols: Any) -> Floats:
    """The finest estimates that any completer has to give."""
    predict = getattr(completer, "predict_continuous", completer.predict)
    return np.asarray(predict(rows, cols), np.float64)
