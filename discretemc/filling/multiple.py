"""The tables that multiple imputation draws, with what is known about them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.params import check_number
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.core.convergence import split_rhat
from discretemc.core.protocol import offers
from discretemc.data.observations import Observations
from discretemc.filling.answers import legal
from discretemc.filling.plan import Plan
from discretemc.tables.frames import as_frame
from discretemc.tables.options import by_column
from discretemc.tables.schema import Reading

LONG_KEYS = (".imp", ".id")


class MultipleImputation(list[Any]):
    """A list of filled tables, as ``complete_multiple`` gives it.

    Attributes
    ----------
    table
        The table as it was given.
    schema : Schema
        How it was read.
    gaps : DataFrame of booleans
        The cells that were filled.
    model : Completer
        The fitted method; unfitted if there was no gap.
    traces : dict
        For each column with gaps (by position, if names repeat), an array of chains by steps: the
        mean of the column's imputed values as the sampler ran, on its own scale. It is empty if
        the method runs no chains.

    Examples
    --------
    >>> import discretemc as dmc
    >>> survey, _ = dmc.datasets.make_survey(100, 3, random_state=0)
    >>> draws = dmc.complete_multiple(survey, 4, random_state=0)
    >>> len(draws), draws[0].shape, draws.to_long().shape
    (4, (100, 7), (500, 9))
    """

    def __init__(
        self, tables: Iterable[Any], plan: Plan, model: Any, traces: Mapping[Any, Floats]
    ) -> None:
        super().__init__(tables)
        read = plan.read
        self.table, self.schema, self.model = read.table, read.schema, model
        self.traces = dict(traces)
        is_filled = np.zeros(read.frame.shape, bool)
        is_filled[plan.rows, read.schema.used[plan.cols]] = True
        self.gaps = pd.DataFrame(is_filled, read.frame.index, read.frame.columns, copy=False)

    def __repr__(self) -> str:
        (n_rows, n_cols), n_gaps = self.gaps.shape, self.gaps.to_numpy().sum()
        return f"<{len(self)} tables of {n_rows:,} x {n_cols:,}, with {n_gaps:,} cells imputed>"

    def observed_and_imputed(self) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
        """The used columns as numbers: the observed cells, and each table's imputed cells.

        Other cells are NaN, and words are numbered from 0.
        """
        is_gap = self.gaps.iloc[:, self.schema.used].to_numpy()
        imputed = [self.schema.encode(table).where(is_gap) for table in self]
        return self.schema.encode(self.table).mask(is_gap), imputed

    def diagnose(self) -> pd.DataFrame:
        """A line for each used column, to check the imputation by.

        Returns
        -------
        DataFrame
            ``n_gaps`` and their ``share`` of the rows. ``rhat``, which is near 1 if the chains
            agree; above 1.2 they do not. It is NaN where there is nothing to converge: in a column
            with no gap, if one step gives an exact draw, as with monotone gaps, or if the method
            runs no chains. ``observed_mean`` and ``imputed_mean``, which rightly differ when the
            gaps depend on other columns; a nominal column has neither.
        """
        observed, imputed = self.observed_and_imputed()
        is_gap = self.gaps.iloc[:, self.schema.used].to_numpy()
        is_nominal = np.array([self.schema.columns[k].kind == "nominal" for k in self.schema.used])
        imputed_means = np.mean([table.mean().to_numpy() for table in imputed], axis=0)
        columns = {
            "n_gaps": is_gap.sum(axis=0),
            "share": is_gap.mean(axis=0),
            "rhat": [self._rhat(key) for key in _keys(self.gaps.columns)[self.schema.used]],
            "observed_mean": np.where(is_nominal, np.nan, observed.mean()),
            "imputed_mean": np.where(is_nominal, np.nan, imputed_means),
        }
        return pd.DataFrame(columns, observed.columns)

    def _rhat(self, name: Any) -> float:
        if name not in self.traces:
            return np.nan
        return float(split_rhat(self.traces[name][:, :, None])[0])

    def to_long(self, include_original: bool = True) -> pd.DataFrame:
        """All the tables in one pandas DataFrame, in the form that mice's ``as.mids`` reads.

        ``.imp`` numbers the tables from 1, and ``.id`` the rows. With ``include_original``, the
        table with its gaps comes first, as number 0.
        """
        if taken := [key for key in LONG_KEYS if key in self.gaps.columns]:
            raise ValueError(f"the table already has a column {taken[0]!r}")
        frames = [as_frame(table) for table in self]
        if include_original:  # from a filled table, so that codes for a gap become true gaps
            frames.insert(0, frames[0].mask(self.gaps.to_numpy()))
        numbers = np.arange(len(frames)) + (not include_original)
        ids = np.arange(1, len(self.gaps) + 1)
        long = pd.concat(frames, ignore_index=True)
        long.insert(0, ".id", np.tile(ids, len(frames)))
        long.insert(0, ".imp", numbers.repeat(len(ids)))
        return long


def shifts_of(shift: Mapping[Any, float] | None, read: Reading) -> Floats:
    """The amount to add to the imputed values of each used column."""
    amounts = np.zeros(read.frame.shape[1])
    shared, own = by_column(shift, read.frame.columns, "shifts")
    if shared is not None:
        raise TypeError(
            f"shift must be a dict by column, such as {{'income': -500}}, not {shift!r}"
        )
    for position, amount in own.items():
        column = read.schema.columns[position]
        if column.role != "filled" or column.kind == "nominal":
            raise ValueError(f"{column.name!r} cannot be shifted: it gets no values with an order")
        amounts[position] = check_number(f"the shift of {column.name!r}", amount, -np.inf)
    return amounts[read.schema.used]


def _shifted(
    values: Floats, cols: Codes, amounts: Floats, read: Reading, rng: np.random.Generator
) -> Floats:
    """Legal values that lie, on average, those amounts above the given ones.

    Between two levels a value goes up or down by chance, or half a step would have no effect.
    """
    scales, values = read.schema.scales, values.copy()
    for col in np.flatnonzero(amounts):
        cells, scale = cols == col, scales[scales.of_column[col]]
        moved = values[cells] + amounts[col]
        luck = rng.random(len(moved))
        if scale.is_open:
            moved = np.floor(moved + luck)
        elif len(scale.levels):
            position = np.interp(moved, scale.levels, np.arange(len(scale.levels)))
            moved = scale.levels[(position + luck).astype(np.intp)]
        values[cells] = scales.snap(moved, cols[cells])
    return values


def _keys(names: pd.Index) -> pd.Index:
    return names if names.is_unique else pd.RangeIndex(len(names))


def _traces_by_name(traces: Floats, plan: Plan) -> dict[Any, Floats]:
    """The model's traces for the table's own columns, of which a long table has fewer."""
    names, by_name = _keys(plan.read.frame.columns)[plan.read.schema.used], {}
    for col, cells in pd.Series(plan.cols).groupby(plan.cols).indices.items():
        own, n_gaps = np.unique(plan.asked[1][cells], return_counts=True)
        trace = np.average(traces[:, :, own], axis=2, weights=n_gaps)
        if not np.isnan(trace).any():
            by_name[names[col]] = trace
    return by_name


def draw_tables(
    model: Any,
    seen: Observations,
    plan: Plan,
    n_draws: int,
    amounts: Floats,
    random_state: RandomState,
) -> MultipleImputation:
    """Tables from a model that was fitted on ``seen``, with their fills shifted by ``amounts``."""
    rows, cols = plan.asked
    labels, traces = (seen.row_axis.decode(rows), seen.col_axis.decode(cols)), {}
    if offers(model, "chains"):
        chains = model.sample_chains(*labels, n_draws, random_state=random_state)
        draws, traces = chains.draws, _traces_by_name(chains.traces, plan)
    else:
        draws = model.sample(*labels, n_draws, random_state=random_state)
    if len(draws) != n_draws:
        raise ValueError(f"the method gave {len(draws)} draws, not {n_draws}")
    rng, tables = np.random.default_rng([seed_from(random_state), 1]), []
    for values in plan.structure.draws((legal(d, model, seen.scales, cols) for d in draws), rng):
        tables.append(plan.filled(_shifted(values, plan.cols, amounts, plan.read, rng)))
    return MultipleImputation(tables, plan, model, traces)
