"""Nominal columns for a method that knows only ordered values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes, Floats
from discretemc._utils.memory import require_memory
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.core.forwarding import WrappingCompleter, if_wrapped_offers
from discretemc.core.protocol import Completer, continuous_estimates, level_probabilities, offers
from discretemc.core.wrapping import checked_answers
from discretemc.data.indicators import Ask, IndicatorCoding, needs_indicators
from discretemc.data.labels import UNKNOWN, as_ids
from discretemc.data.observations import Observations, as_observations
from discretemc.registry import resolve


class Indicators(WrappingCompleter):
    """Any method, on a table whose nominal columns it sees as columns of zeros and ones.

    ``complete``, ``Imputer`` and ``compare`` use it by themselves wherever it is needed. A column
    has at most 32 indicators: its rarer categories share the last. The estimate of a nominal cell
    is the number of its likeliest category.

    Parameters
    ----------
    completer : Completer or str
        It is copied, never changed.
    fit_params : dict, optional
        Keywords for its ``fit``.
    random_state, n_jobs, progress
        For the completer, if it has left its own at their defaults.

    References
    ----------
    Allison (2002). Missing data. Sage.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"pet": ["cat", "dog", "fish"] * 9, "walks": [0, 1, 0] * 9})
    >>> table.loc[1, "pet"] = None
    >>> Indicators("ordinal", random_state=0).fit(table).predict([1], "pet").tolist()
    ['dog']
    """

    takes_nominal = True
    # These speak of the wrapped completer's own columns, which are not the table's.
    withheld = ("screening", "recommendations", "thresholds")

    coding_: IndicatorCoding

    def __init__(
        self,
        completer: Completer | str = "ordinal",
        *,
        fit_params: Mapping[str, Any] | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.completer = completer
        self.fit_params = fit_params
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def low_rank(self) -> None:
        return None

    def for_wrapped(self, observations: Observations) -> Observations:
        return self.coding_.encode(observations)

    def fit_codes(self, observations: Observations) -> None:
        self.coding_ = IndicatorCoding.of(observations)
        progress = None if self.progress else False
        self.completer_ = resolve(
            self.completer, random_state=self.random_state, n_jobs=self.n_jobs, progress=progress
        )
        self.completer_.fit(self.for_wrapped(observations), **self.fit_params or {})

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """If there are new columns or categories, which have no indicators yet."""
        before, now = previous.scales, added.scales
        if not np.array_equal(before.of_column, now.of_column):
            return True
        return not np.array_equal(before.sizes[before.is_nominal], now.sizes[now.is_nominal])

    @property
    def levels_(self) -> Floats | None:
        return self.fitted_observations().levels

    def _cells(self, rows: Any, cols: Any) -> tuple[Any, Codes]:
        """Each cell's row label and column code. Rows are the wrapped completer's business."""
        _, col_codes = self.fitted_observations().encode(rows, cols)
        labels = np.asarray(as_ids(rows, "row"))
        return np.broadcast_to(labels, len(col_codes)).copy(), col_codes

    def _labels(self, cols: Codes) -> Any:
        """The wrapped completer's labels. A column that it never saw gets one that it lacks."""
        index = self.coding_.col_axis.index
        stranger = index.max() + (1 if index.inferred_type == "integer" else "?")
        return np.where(cols == UNKNOWN, stranger, index.to_numpy()[cols])

    def _by_code(self, query: Callable[..., Any], *first: Any, **options: Any) -> Ask:
        """A query of the wrapped completer, which takes column codes and checks its answers."""

        def ask(rows: Any, cols: Codes) -> Floats:
            answers = query(*first, rows, self._labels(cols), **options)
            return checked_answers(answers, len(cols), self.completer_)

        return ask

    @property
    def _estimate(self) -> Ask:
        return self._by_code(continuous_estimates, self.completer_)

    def predict(self, rows: Any, cols: Any, **options: Any) -> NDArray[Any]:
        """The wrapped completer's predictions, and the likeliest category of a nominal cell."""
        rows, cols = self._cells(rows, cols)
        ask = self._by_code(self.completer_.predict, **options)
        answers = self.coding_.answers(rows, cols, ask, self._estimate)
        scales = self.observations_.scales
        return scales.name(answers, cols) if self.discrete else answers

    @if_wrapped_offers("estimates")
    def predict_continuous(self, rows: Any, cols: Any) -> Floats:
        """The wrapped completer's estimates, and the number of the likeliest category."""
        return self.coding_.answers(*self._cells(rows, cols), self._estimate)

    def estimate_any(self, rows: Codes, cols: Codes) -> Floats:
        return self.coding_.answers(rows, cols, super().estimate_any)

    @if_wrapped_offers("new rows")
    def predict_new_rows(
        self, observations: Any, rows: Any, cols: Any, *, row_features: Any = None
    ) -> Floats:
        """As ``predict_continuous``, for cells of rows that the fit never saw."""
        seen = self.fitted_observations()
        known = self.for_wrapped(as_observations(observations, row_features).on_columns_of(seen))
        labels = np.asarray(as_ids(rows, "row"))
        col_codes = seen.col_axis.encode(cols)
        labels, col_codes = map(np.array, np.broadcast_arrays(labels, col_codes))
        ask = self._by_code(self.completer_.predict_new_rows, known)
        return self.coding_.answers(labels, col_codes, ask)

    @if_wrapped_offers("probabilities")
    def predict_proba(self, rows: Any, cols: Any, *, levels: Any = None) -> Floats:
        """The probability of each of ``levels``, by default ``levels_``, a line for each cell."""
        (rows, cols), scales = self._cells(rows, cols), self.observations_.scales
        wanted = pd.Index(self.levels_ if levels is None else list(levels))
        shape = len(cols), len(wanted)
        require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} x {shape[1]:,} probabilities")
        table, (plain, nominal) = np.zeros(shape), self.coding_.split(cols)

        def numbers(col: int) -> NDArray[Any]:
            names = scales[scales.of(np.array([col], np.int32))[0]].names or ()
            is_in_words = levels is not None and wanted.isin(names).any()
            return pd.Index(names).get_indexer(wanted) if is_in_words else wanted.to_numpy(float)

        is_named = scales.has_names[scales.of(cols[plain])]
        groups = np.where(is_named, scales.of(cols[plain]), -1)
        for group in np.unique(groups):
            cells = plain[groups == group]
            labels, own = self._labels(cols[cells]), numbers(cols[cells[0]])
            table[cells] = level_probabilities(self.completer_, rows[cells], labels, own)
        for column, cells in nominal:
            own = numbers(column.col)
            found = np.flatnonzero(np.isin(own, np.arange(len(column.shares))))
            chances = column.chances(rows[cells], self._estimate)
            table[cells[:, None], found] = column.probabilities(chances, own[found].astype(int))
        return table

    @if_wrapped_offers("intervals")
    def predict_interval(self, rows: Any, cols: Any, coverage: float = 0.9) -> Any:
        """The wrapped completer's intervals. Categories have no order, and so no interval."""
        rows, cols = self._cells(rows, cols)
        if nominal := self.coding_.split(cols)[1]:
            name = self.observations_.col_labels[nominal[0][0].col]
            raise ValueError(f"column {name!r} is nominal, so it has no interval")
        return self.completer_.predict_interval(rows, self._labels(cols), coverage=coverage)

    @if_wrapped_offers("draws")
    def sample(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Floats:
        """Joint draws of the cells, of shape (n_draws, n_cells). Categories are their numbers."""
        rows, cols = self._cells(rows, cols)
        drawn = self.completer_.sample(
            *self._spread(rows, cols), n_draws, random_state=random_state
        )
        return self._gathered(np.asarray(drawn, float), rows, cols, random_state)

    @if_wrapped_offers("chains")
    def sample_chains(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Any:
        """As ``sample``, with traces. That of a nominal column follows its commonest category."""
        rows, cols = self._cells(rows, cols)
        draws, traces = chains = self.completer_.sample_chains(
            *self._spread(rows, cols), n_draws, random_state=random_state
        )
        draws = self._gathered(draws, rows, cols, random_state)
        return type(chains)(draws, traces[..., : self.observations_.shape[1]])

    def _spread(self, rows: Any, cols: Codes) -> tuple[Any, Any]:
        """The wrapped completer's cells: the ordinary ones, and then each column's indicators."""
        plain, nominal = self.coding_.split(cols)
        parts = [(rows[plain], cols[plain]), *(own.cells(rows[cells]) for own, cells in nominal)]
        all_rows, codes = map(np.concatenate, zip(*parts, strict=True))
        return all_rows, self._labels(codes)

    def _gathered(self, drawn: Floats, rows: Any, cols: Codes, random_state: RandomState) -> Floats:
        """Draws of the table's cells, from draws of the cells that ``_spread`` lists.

        Any of the indicators that are on is as likely. Where none is, weights of p(1 - p) make
        up for what that takes from each category's probability p.
        """
        seed = self.random_state if random_state is None else random_state
        rng = np.random.default_rng([seed_from(seed), 1])
        draws, (plain, nominal) = np.empty((len(drawn), len(cols))), self.coding_.split(cols)
        draws[:, plain], start = drawn[:, : len(plain)], len(plain)
        for column, cells in nominal:
            chances = column.chances(rows[cells], self._estimate)
            for line, values in enumerate(drawn[:, start : start + chances.size]):
                is_on = values.reshape(chances.shape) > 0.5
                weights = np.where(is_on.any(axis=1, keepdims=True), is_on, chances * (1 - chances))
                chosen = (weights / rng.exponential(size=weights.shape)).argmax(axis=1)
                draws[line, cells] = column.draw(chosen, rng)
            start += chances.size
        return draws


def fit_with_categories(completer: Any, observations: Observations, **fit_params: Any) -> Any:
    """The completer, fitted on entries that may be nominal: itself, or a copy in ``Indicators``."""
    if offers(completer, "categories") or not needs_indicators(observations.scales).any():
        completer.fit(observations, **fit_params)
        return completer
    random_state = getattr(completer, "random_state", None)
    wrapper = Indicators(completer, fit_params=fit_params or None, random_state=random_state)
    return wrapper.fit(observations)
