"""The best unseen columns for each row, from any completer, in bounded memory."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_choice, check_integer
from discretemc.core.concurrency import SharedModel, snapshot
from discretemc.core.protocol import offers
from discretemc.data.labels import UNKNOWN, as_ids, plain
from discretemc.data.observations import Observations, as_observations
from discretemc.ranking.by_choice import rank_by_choice
from discretemc.ranking.by_value import rank_by_value
from discretemc.ranking.candidates import Ranked
from discretemc.ranking.request import Request

By = Literal["choice", "value"]
BY = "choice", "value"
_BYTES_PER_PICK = 64


def fitted_view(model: Any) -> Any:
    """The model as it is now, whatever another thread does to it."""
    if isinstance(model, SharedModel):
        model = snapshot(model)
        model.check_fitted()
    return model


def entries_of(model: Any, seen: Any) -> tuple[Observations, Observations]:
    """The model's labels and scales, and the rows' histories on its columns."""
    own = model.observations_ if offers(model, "entries") else None
    if seen is not None:
        seen = as_observations(seen)
        if not isinstance(own, Observations) or seen is own:
            return seen, seen
        return own, seen if seen.col_axis is own.col_axis else seen.on_columns_of(own)
    if not isinstance(own, Observations) or own.n_remote:
        raise ValueError(
            f"this {type(model).__name__} does not hold the entries that it was fitted on; "
            "give them as seen=observations"
        )
    return own, own


def known_columns(outline: Observations, cols: Any) -> Codes:
    codes = outline.col_axis.encode(cols := as_ids(cols, "column"))
    if UNKNOWN in codes:
        raise ValueError(f"the model has no column {plain(cols[np.argmax(codes == UNKNOWN)])!r}")
    return codes


def list_length(n: int, n_lists: int, n_cols: int) -> int:
    n = min(check_integer("n", n), n_cols)
    require_memory(_BYTES_PER_PICK * n_lists * n, f"{n_lists:,} lists of {n:,} columns")
    return n


def lists_as_frame(
    names: tuple[str, str], ids: Any, labels: pd.Index, ranked: Ranked
) -> pd.DataFrame:
    picks, scores = ranked
    is_pick = scores > -np.inf
    columns = ids.repeat(is_pick.sum(axis=1)), labels.take(picks[is_pick]), scores[is_pick]
    return pd.DataFrame(dict(zip((*names, "score"), columns, strict=True)), copy=False)


def recommend(
    model: Any,
    rows: Any = None,
    n: int = 10,
    *,
    cols: Any = None,
    seen: Any = None,
    by: By = "choice",
) -> pd.DataFrame:
    """The unseen columns that each row is likeliest to pick and like.

    Parameters
    ----------
    model : Completer
        A fitted one. Its ``n_jobs`` sets the number of threads.
    rows : label or array-like, optional
        By default every row of the model. One with no history gets popular, well-liked columns.
    n : int
        A row gets this many distinct columns, or all its unseen ones if they are fewer.
    cols : array-like, optional
        The columns to choose from; by default all.
    seen : Observations or table, optional
        The rows' histories, in place of the model's own entries. They are left out of the lists,
        and serve rows that the fit never saw; the model does not change. A model that does not
        keep its entries, such as a bare plugin or one fitted on a cluster, needs them.
    by : "choice" or "value"
        ``"choice"`` multiplies a score for picking the column, learned at the first call from
        which cells are observed, by the chance of a value above the mean. ``"value"`` ranks by
        ``predict_continuous`` alone. A pure ranker, such as ``ease``, always uses its own scores.

    Returns
    -------
    DataFrame
        ``row``, ``col`` and ``score``. Rows are in the order given, and each one's columns best
        first.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.Observations(["al", "bo", "bo", "bo"], ["it", "it", "up", "us"], [3, 3, 5, 1])
    >>> recommend(dmc.DoubleMean().fit(ratings), ["al"], n=1)["col"].tolist()
    ['up']
    """
    check_choice("by", by, BY)
    model = fitted_view(model)
    outline, seen = entries_of(model, seen)
    ids = as_ids(outline.row_labels if rows is None else rows, "row")
    if cols is None:
        eligible = np.arange(outline.shape[1], dtype=np.int32)
    else:
        eligible = np.unique(known_columns(outline, cols))
    n = list_length(n, len(ids), len(eligible))
    ranked = np.empty((len(ids), n), np.int32), np.empty((len(ids), n))
    if len(ids) and n:
        rank = rank_by_value if by == "value" or offers(model, "ranking") else rank_by_choice
        ranked = rank(Request(model, outline, seen, ids, n), eligible)
    return lists_as_frame(("row", "col"), ids, outline.col_labels, ranked)
