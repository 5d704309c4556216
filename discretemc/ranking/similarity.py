"""What a model has learned of its columns: their factors, and which are alike."""

from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Reals
from discretemc._utils.params import check_choice
from discretemc._utils.threads import single_threaded_blas, thread_count
from discretemc.core.protocol import offers
from discretemc.data.labels import as_ids
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations
from discretemc.ranking.candidates import Candidates
from discretemc.ranking.picking import pick_model
from discretemc.ranking.recommending import (
    BY,
    By,
    entries_of,
    fitted_view,
    known_columns,
    list_length,
    lists_as_frame,
)

_ENTRIES_TO_TRUST = 10


def _factors(model: Any, outline: Observations) -> tuple[Reals, Reals]:
    factors: Any
    if offers(model, "named factors"):
        factors = model.row_factors_, model.col_factors_
    else:
        factors = model.low_rank() if offers(model, "factors") else None
    if factors is None:
        raise ValueError(f"this {type(model).__name__} has no factors")
    left, right = map(np.asarray, factors)
    return left[: outline.shape[0]], right[: outline.shape[1]]


def factor_tables(model: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The factors of a model's rows and of its columns, as two tables indexed by label.

    The product of a row's line and a column's is high where the estimate is. Depending on the
    method, some factors carry biases.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.datasets.make_ratings(60, 30, random_state=0).train
    >>> rows, cols = factor_tables(dmc.ODMC(rank=8, random_state=0).fit(ratings))
    >>> rows.shape, cols.shape
    ((60, 8), (30, 8))
    """
    model = fitted_view(model)
    outline = model.observations_
    left, right = _factors(model, outline)
    names = pd.RangeIndex(left.shape[1], name="factor")
    return (
        pd.DataFrame(left, outline.row_labels.rename("row"), names, copy=True),
        pd.DataFrame(right, outline.col_labels.rename("col"), names, copy=True),
    )


def _value_vectors(model: Any, outline: Observations) -> Reals:
    """Vectors whose cosines are the correlations, over the rows, of the columns' products."""
    left, right = (side / (np.abs(side).max(initial=0) or 1) for side in _factors(model, outline))
    centered = left - left.mean(axis=0)
    with single_threaded_blas():
        variances, axes = np.linalg.eigh(centered.T @ centered)
        return right @ (axes * np.sqrt(variances.clip(0)))


def similar(
    model: Any, cols: Any = None, n: int = 10, *, seen: Any = None, by: By = "choice"
) -> pd.DataFrame:
    """The columns that are most like each of some columns.

    Parameters
    ----------
    model : Completer
        A fitted one.
    cols : label or array-like, optional
        By default every column.
    n : int
        How many others each one gets.
    seen : Observations or table, optional
        The entries, for a model that does not keep them.
    by : "choice" or "value"
        Whether the same rows pick both, or the model's factors give both high values in the same
        rows. Use ``"value"`` where most cells are observed, as in a survey.

    Returns
    -------
    DataFrame
        ``col``, ``other`` and ``score``, best first. The score is a cosine, shrunk towards zero
        if the other column has few entries.

    Examples
    --------
    >>> import discretemc as dmc
    >>> baskets = dmc.Observations([0, 0, 1, 1, 2, 2, 3], list("ababcdc"), [1] * 7)
    >>> similar(dmc.Popular().fit(baskets), "a", n=1)["other"].tolist()
    ['b']
    """
    check_choice("by", by, BY)
    model = fitted_view(model)
    outline, seen = entries_of(model, seen)
    entries = seen if outline.n_remote else outline
    ids = as_ids(outline.col_labels if cols is None else cols, "column")
    codes, n_cols = known_columns(outline, ids), outline.shape[1]
    n, n_threads = list_length(n, len(ids), n_cols), thread_count(getattr(model, "n_jobs", None))
    if by == "choice":
        picks = pick_model(entries, n_threads)
        vectors: Reals = picks.right * np.sqrt(picks.shrinkage)
    else:
        vectors = _value_vectors(model, outline)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    directions = (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32, order="C")
    trust = (entries.col_counts + 1) / (entries.col_counts + 1 + _ENTRIES_TO_TRUST)
    every = np.arange(n_cols, dtype=np.int32)
    candidates = Candidates.pack(directions * trust.astype(np.float32)[:, None], every, n_cols)
    itself = Lines(np.arange(n_cols + 1), every)
    ranked = candidates.top(directions[codes], itself, codes, n, n_threads)
    return lists_as_frame(("col", "other"), ids, outline.col_labels, ranked)
