"""One filled copy of a table, or several drawn ones."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from discretemc import registry
from discretemc._utils.params import check_integer
from discretemc._utils.runtime import RandomState, require_memory
from discretemc.core.protocol import Completer
from discretemc.data.observations import Observations
from discretemc.data.tables import TableLevels, as_frame
from discretemc.filling.gaps import Gaps, read_fillable
from discretemc.tables.writeback import filled_array, filled_frame

_BYTES_PER_GAP = 64  # its codes, its labels, the answer and the work on it


def _new_model(method: Any, params: dict[str, Any], **settings: Any) -> tuple[Any, dict[str, Any]]:
    """A completer to fit, and those of the parameters that are for its ``fit``."""
    settings["progress"] = params.pop("progress", None)  # not every method has a bar
    method = registry.class_of(method) if isinstance(method, str) else method
    of_fit = inspect.signature(method.fit).parameters if params and hasattr(method, "fit") else ()
    fit_params = {name: params.pop(name) for name in list(params) if name in of_fit}
    if isinstance(method, type):
        method = method(**params)
    elif params:
        if not hasattr(method, "set_params"):
            raise TypeError(f"give {', '.join(params)} to {type(method).__name__} itself")
        method = registry.resolve(method).set_params(**params)
    return registry.resolve(method, **settings), fit_params


def _densified(matrix: Any, levels: Any) -> tuple[Any, TableLevels]:
    """A sparse matrix as an array with NaN gaps, and the one scale of its entries."""
    shape = " x ".join(f"{size:,}" for size in matrix.shape)
    require_memory(_BYTES_PER_GAP * np.prod(matrix.shape, dtype=float), f"a dense {shape} answer")
    entries = Observations.from_table(matrix, levels=levels)
    cells = np.full(matrix.shape, np.nan)
    cells[entries.rows, entries.cols] = entries.values
    return cells, "continuous" if entries.levels is None else entries.levels


class _Table:
    """A user's table, read for filling."""

    def __init__(self, table: Any, levels: TableLevels) -> None:
        if sparse.issparse(table):
            table, levels = _densified(table, levels)
        self.given, self.frame = table, as_frame(table)
        n_rows, n_cols = self.frame.shape
        require_memory(
            _BYTES_PER_GAP / 2 * n_rows * n_cols, f"filling {n_rows:,} x {n_cols:,} cells"
        )
        self.positions, self.observations = read_fillable(self.frame, levels)
        self.gaps = Gaps.of(self.observations)

    def fit(self, model: Any, fit_params: dict[str, Any]) -> None:
        for name, labels in (
            ("row_features", self.frame.index),
            ("col_features", self.frame.columns),
        ):
            if fit_params.get(name) is not None and not labels.is_unique:
                raise ValueError(f"{name} are matched by label, but the table's labels repeat")
        model.fit(self.observations.without_names(), **fit_params)

    def filled(self, model: Any, answers: Any) -> Any:
        fills = self.gaps.fills(answers, model, self.observations.scales, self.positions)
        if isinstance(self.given, pd.DataFrame):
            return filled_frame(self.given, fills)
        if isinstance(self.given, np.ndarray):
            return filled_array(self.given, fills)
        return filled_array(self.frame.to_numpy(object), fills).tolist()


def complete(
    table: Any,
    method: str | Completer = "ordinal",
    *,
    levels: TableLevels = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Any:
    """A copy of the table with its gaps filled.

    Observed cells are untouched, and every filled cell is legal for its column. Text, dates and
    unordered categories pass through. A column with nothing in it stays empty, with an
    ``EmptyColumnWarning``.

    Parameters
    ----------
    table : DataFrame, array, masked array, nested list or SciPy sparse matrix
        NaN, ``None``, ``pd.NA``, masked cells and absent sparse entries are gaps.
    method : str or Completer
        A registered name, or a completer, of which a copy is fitted.
    levels : list, "continuous" or dict, optional
        The legal values, lowest first: one list for the columns that it suits (numbers for
        columns of numbers, words for columns with those words), or a dict by column.
        By default they are inferred.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all cores.
    **params
        Parameters of the method, such as ``rank``, or of its ``fit``, such as ``row_features``.

    Returns
    -------
    The same type, index, columns and dtypes as ``table``; a dense array for a sparse matrix.
    """
    model, fit_params = _new_model(method, params, random_state=random_state, n_jobs=n_jobs)
    read = _Table(table, levels)
    if not len(read.gaps):
        return read.filled(model, [])
    read.fit(model, fit_params)
    return read.filled(model, model.predict(*read.gaps.labels()))


def complete_multiple(
    table: Any,
    n_draws: int = 20,
    method: str | Completer = "ordinal",
    *,
    levels: TableLevels = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **params: Any,
) -> list[Any]:
    """Several filled copies of the table, each a joint draw of all its gaps from one fit.

    Analyse each and pool the results by Rubin's rules.

    Parameters
    ----------
    table, levels, random_state, n_jobs, **params
        As for ``complete``.
    n_draws : int
        The number of tables.
    method : str or Completer
        One with a ``sample`` method.
    """
    n_draws = check_integer("n_draws", n_draws)
    model, fit_params = _new_model(method, params, random_state=random_state, n_jobs=n_jobs)
    if not hasattr(model, "sample"):
        raise TypeError(
            f"{type(model).__name__} cannot draw from its uncertainty, since it has no sample "
            "method; use method='ordinal'"
        )
    read = _Table(table, levels)
    require_memory(8 * n_draws * (read.frame.size + len(read.gaps)), f"{n_draws:,} filled tables")
    if not len(read.gaps):
        return [read.filled(model, []) for _ in range(n_draws)]
    read.fit(model, fit_params)
    draws = model.sample(*read.gaps.labels(), n_draws, random_state=random_state)
    if len(draws) != n_draws:
        raise ValueError(f"the method gave {len(draws)} draws, not {n_draws}")
    return [read.filled(model, draw) for draw in draws]
