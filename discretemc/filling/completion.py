"""One filled copy of a table, or several drawn ones."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from discretemc import registry
from discretemc._utils.memory import require_memory
from discretemc._utils.params import DEFAULT_METHOD, check_integer
from discretemc._utils.seeds import RandomState
from discretemc.completers.indicators import fit_with_categories
from discretemc.core.base import BaseCompleter
from discretemc.core.protocol import Completer, offers
from discretemc.core.wrapping import for_trial, fresh_copy, parameters_of
from discretemc.data.connectivity import warn_if_unconnected
from discretemc.data.observations import Observations, as_observations
from discretemc.data.values import TableLevels
from discretemc.filling.answers import (
    answers_by_loss,
    column_losses,
    legal_answers,
    needing_probabilities,
)
from discretemc.filling.multiple import MultipleImputation, draw_tables, shifts_of
from discretemc.filling.partitions import complete_partitions, is_partitioned
from discretemc.filling.plan import Plan
from discretemc.tables.frames import BYTES_PER_GAP
from discretemc.tables.schema import Reading, Schema, read_table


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


def _plan(
    table: Any,
    schema: Schema | None,
    where: Any,
    derived: Any,
    fit_params: dict[str, Any],
    **options: Any,
) -> Plan:
    given = [name for name, value in options.items() if value is not None]
    if schema is not None and given:
        raise TypeError(f"give {' and '.join(given)} to Schema.infer, or give no schema")
    read = read_table(table, **options) if schema is None else schema.read(table)
    n_rows, n_cols = read.frame.shape
    require_memory(BYTES_PER_GAP / 2 * n_rows * n_cols, f"filling {n_rows:,} x {n_cols:,} cells")
    row_features, col_features = fit_params.get("row_features"), fit_params.get("col_features")
    read.check_labels(row_features, col_features)
    return Plan(
        read, where, derived, has_features=row_features is not None or col_features is not None
    )


def _losses(loss: Any, read: Reading, model: Any) -> Any:
    losses = column_losses(loss, read.frame.columns, read.schema.used)
    name = needing_probabilities(losses)
    if name and not (answers_by_loss(model) or _is_fitted_by_loss(model)):
        able = registry.methods_with("losses")
        raise TypeError(
            f"{type(model).__name__} cannot honour loss={name!r}, since it has no "
            f"probabilities; use one of {able}, or a threshold strategy"
        )
    return losses


def _is_fitted_by_loss(model: Any) -> bool:
    kind: type = type(model)
    return "loss" in parameters_of(kind)


def _fit(model: Any, seen: Observations, fit_params: dict[str, Any]) -> Any:
    if not isinstance(model, BaseCompleter):  # whose own fit says so
        warn_if_unconnected(seen)
    return fit_with_categories(model, seen, **fit_params)


def _answers(
    model: Any, fit_params: dict[str, Any], seen: Observations, asked: Any, cols: Any, losses: Any
) -> Any:
    """The method's answers for the cells ``asked``, which are in the table's columns ``cols``."""
    values = np.empty(len(cols))
    needs_fit_for_each = _is_fitted_by_loss(model)
    if not needs_fit_for_each:
        model = _fit(model, seen, fit_params)
    for loss in dict.fromkeys(losses):
        cells = (losses == loss)[cols]
        if not cells.any():
            continue
        own = model
        if needs_fit_for_each:
            own = fresh_copy(model)
            own.loss = loss or own.loss
            own, loss = _fit(own, seen, fit_params), "squared"
        values[cells] = legal_answers(own, seen, asked[0][cells], asked[1][cells], loss)
    return values


def _best_guesses(model: Any, fit_params: dict[str, Any], plan: Plan, losses: Any) -> Any:
    """The method's answers, revised by the table's groups where held-out cells bear that out."""
    structure, is_likeliest = plan.structure, losses == "zero_one"
    values = _answers(model, fit_params, plan.observations(), plan.asked, plan.cols, losses)
    revised = structure.best_guesses(values, is_likeliest)
    trial = structure.with_cells_held_out(np.unique(plan.cols[revised != values]))
    if trial is None:
        return revised
    model = for_trial(fresh_copy(model))
    with warnings.catch_warnings(action="ignore"):  # they would speak of gaps that are not real
        asked = trial.rows, trial.cols
        tried = _answers(model, fit_params, trial.observations(), asked, trial.cols, losses)
    return structure.blend(values, revised, trial, tried, is_likeliest)


def complete(
    table: Any,
    method: str | Completer = DEFAULT_METHOD,
    *,
    levels: TableLevels = None,
    missing: Any = None,
    ignore: Iterable[Any] | None = None,
    where: Any = None,
    bounds: Any = None,
    groups: Any = None,
    time: Any = None,
    derived: Any = None,
    loss: Any = None,
    schema: Schema | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Any:
    """A copy of the table with its gaps filled.

    Observed cells are untouched, and every filled cell is legal for its column. Ids, free text
    and dates pass through; an ``UnfilledWarning`` names those that have gaps.
    ``print(Schema.infer(table))`` shows how each column is read.

    Parameters
    ----------
    table : pandas, Polars or Arrow table, array, masked array, nested list or sparse matrix
        NaN, ``None``, ``pd.NA``, masked cells, absent sparse entries and marks such as
        ``"#N/A"`` are gaps. A Dask DataFrame is filled lazily, from a sample of its rows.
    method : str or Completer
        A registered name, or a completer, of which a copy is fitted. By default ``"auto"``.
    levels : list, "continuous" or dict, optional
        The legal values, lowest first: one list for the columns that it suits (numbers for
        columns of numbers, words for columns with those words), or a dict by column, in which
        ``"nominal"`` says that they have no order. By default they are inferred.
    missing : list or dict, optional
        Codes that mean a gap, in all columns or by column. ``[]`` keeps a suspect code as a value.
    ignore : list, optional
        Columns that are neither learned from nor filled.
    where : table of booleans or dict, optional
        Only the gaps where this is true are filled. A dict gives it for some columns.
    bounds : (low, high) or dict, optional
        The range of the fills, in all columns of numbers or by column. None leaves an end open.
    groups : column name or False, optional
        The column that says which rows belong together, such as a school or a person. By default
        an id that repeats is taken; False takes none.
    time : column name or False, optional
        The column of numbers or dates that orders a group's rows. By default it is looked for.
    derived : dict or False, optional
        By column, a function of the table or an expression, such as ``"weight / height**2"``, that
        fills must agree with. Sums, differences and means are found anyway, unless this is False.
    loss : "squared", "absolute", "zero_one" or dict, optional
        Whether a fill is the level nearest the mean, the median, or the likeliest level. By
        default it is the nearest to the mean of those that the model does not find unlikely.
    schema : Schema, optional
        A reading to use, in place of ``levels``, ``missing``, ``ignore``, ``bounds``, ``groups``
        and ``time``.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all cores.
    **params
        Parameters of the method, such as ``rank``, or of its ``fit``, such as ``row_features``.

    Returns
    -------
    table
        The same type, index, columns and dtypes as given; a dense array for a sparse matrix.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"q1": [1, 5, 1, 5, 1, 5], "q2": [1, 5, 1, 5, 1, 9]})
    >>> complete(table, missing={"q2": [9]}, random_state=0)["q2"].tolist()
    [1, 5, 1, 5, 1, 5]
    """
    model, fit_params = _new_model(method, params, random_state=random_state, n_jobs=n_jobs)
    options = {"levels": levels, "missing": missing, "ignore": ignore, "bounds": bounds}
    options |= {"groups": groups, "time": time}
    if is_partitioned(table):
        options |= {"derived": derived, "where": where, "loss": loss, "schema": schema}
        options |= {"random_state": random_state, "n_jobs": n_jobs}
        return complete_partitions(table, model, **options, **fit_params)
    plan = _plan(table, schema, where, derived, fit_params, **options)
    losses = _losses(loss, plan.read, model)
    if not len(plan.rows):
        return plan.filled(np.empty(0))
    return plan.filled(_best_guesses(model, fit_params, plan, losses))


def complete_multiple(
    table: Any,
    n_draws: int = 20,
    method: str | Completer = DEFAULT_METHOD,
    *,
    levels: TableLevels = None,
    missing: Any = None,
    ignore: Iterable[Any] | None = None,
    where: Any = None,
    bounds: Any = None,
    groups: Any = None,
    time: Any = None,
    derived: Any = None,
    schema: Schema | None = None,
    shift: Mapping[Any, float] | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **params: Any,
) -> MultipleImputation:
    """Several filled copies of the table, each a joint draw of all its gaps from one fit.

    Analyse each, and combine the results with ``pool``.

    Parameters
    ----------
    table, levels, missing, ignore, where, bounds, groups, time, derived
        As for ``complete``.
    schema, random_state, n_jobs, **params
        As for ``complete``.
    n_draws : int
        The number of tables.
    method : str or Completer
        One with a ``sample`` method.
    shift : dict, optional
        By column, an amount to add to the imputed values, to see how much it matters if the gaps
        are not at random.

    Returns
    -------
    MultipleImputation
        A list of tables of the type given, which also knows the gaps and the model.

    Examples
    --------
    >>> len(complete_multiple([[1, 2], [2, None], [3, 4]], 5, random_state=0))
    5
    """
    n_draws = check_integer("n_draws", n_draws)
    model, fit_params = _new_model(method, params, random_state=random_state, n_jobs=n_jobs)
    if not offers(model, "draws"):
        raise TypeError(
            f"{type(model).__name__} cannot draw from its uncertainty, since it has no sample "
            f"method; use one of {registry.methods_with('draws')}"
        )
    options = {"levels": levels, "missing": missing, "ignore": ignore, "bounds": bounds}
    plan = _plan(table, schema, where, derived, fit_params, **options, groups=groups, time=time)
    n_cells = plan.read.frame.size + len(plan.rows)
    require_memory(8 * n_draws * n_cells, f"{n_draws:,} filled tables")
    amounts = shifts_of(shift, plan.read)
    if not len(plan.rows):
        return MultipleImputation(
            [plan.filled(np.empty(0)) for _ in range(n_draws)], plan, model, {}
        )
    seen = plan.observations()
    if isinstance(model, BaseCompleter):
        sides = fit_params.get("row_features"), fit_params.get("col_features")
        model = model.for_draws(as_observations(seen, *sides))
    model = _fit(model, seen, fit_params)
    return draw_tables(model, seen, plan, n_draws, amounts, random_state)
