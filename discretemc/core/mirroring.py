"""One answer for both cells of an undirected tie.

``Observations.encode`` gives both the same codes, which settles every answer that is worked out
from codes. Draws add noise cell by cell, and wrappers hand labels on, so those ask for a tie once.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from discretemc.data.labels import as_ids
from discretemc.data.network import distinct_ties
from discretemc.data.observations import Observations

# The queries that take ``rows, cols``, and the axis of their answer that runs over the cells.
CELL_AXIS = {
    "predict": 0,
    "predict_continuous": 0,
    "predict_proba": 0,
    "predict_interval": 0,
    "sample": 1,
    "sample_chains": 1,
}


def _ask_once(
    network: Observations, query: Callable[..., Any], axis: int, rows: Any, cols: Any
) -> Any:
    first_codes = network.encode(rows, cols)[0]
    rows, cols = (
        np.broadcast_to(np.asarray(as_ids(ids, "node")), len(first_codes)) for ids in (rows, cols)
    )
    ends, labels = pd.factorize(np.concatenate([rows, cols]), sort=True)  # unknown ones too
    ends = np.sort(ends.reshape(2, -1), axis=0)
    ties, first = distinct_ties(*ends)
    answer = query(*labels[ends[:, first]])
    if hasattr(answer, "traces"):
        return type(answer)(answer.draws.take(ties, axis), answer.traces)
    if isinstance(answer, tuple):
        return tuple(np.take(part, ties, axis) for part in answer)
    return np.take(answer, ties, axis)


def once_per_tie(method: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """A query of ``CELL_AXIS`` that, on an undirected network, is asked for each tie only once."""
    axis = CELL_AXIS[name or method.__name__]

    def on_network(self: Any, rows: Any, cols: Any, *args: Any, **kwargs: Any) -> Any:
        def query(rows: Any, cols: Any) -> Any:
            return method(self, rows, cols, *args, **kwargs)

        return _ask_once(self.observations_, query, axis, rows, cols)

    @wraps(method)
    def asking(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        seen = vars(self).get("observations_")
        is_undirected = isinstance(seen, Observations) and seen.is_undirected
        return (on_network if is_undirected else method)(self, *args, **kwargs)

    return asking
