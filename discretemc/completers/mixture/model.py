"""The estimator that users call."""

import copy
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np

from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Singles, slices
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_integer, optional_integer
from discretemc._utils.seeds import RandomState, seed_from
from discretemc._utils.threads import run_in_threads, thread_count
from discretemc.checkpoint import Checkpoint
from discretemc.completers.latent.links import Links
from discretemc.completers.latent.predictive import PredictiveCompleter, hedged
from discretemc.completers.latent.shapes import Shape
from discretemc.completers.mixture.draws import draw_chains
from discretemc.completers.mixture.fitting import fit_members
from discretemc.completers.mixture.posterior import Posterior, recoded
from discretemc.completers.mixture.recipes import LARGE_TABLE, choose_recipes
from discretemc.completers.mixture.views import links_for
from discretemc.core.convergence import Chains
from discretemc.data.connectivity import unconnected_blocks
from discretemc.data.labels import UNKNOWN
from discretemc.data.levels import flanking_counts
from discretemc.data.observations import Observations

MOST_COLUMNS = 200

_MOST_FITTED_ROWS = 20_000
_MOST_CATEGORIES = 256
_MOST_FEATURES = 24
_ENTRIES_AT_ONCE = 2**20
_CELLS_AT_ONCE = 2**13
_VALLEY = 3  # times rarer
_ENSEMBLE_ATTRIBUTES = "posterior_", "n_components_", "level_counts_", "seed_"


class BayesianMixture(PredictiveCompleter):
    """An ensemble of Bayesian mixtures for tall tables, which needs no tuning.

    Rows fall into components, each with its own means, covariances and shares of categories, so it
    sees clusters, bends and interactions. Mixtures of several sizes are averaged, with weights for
    each column from held-out rows. Columns may be nominal, ordered, whole or real, and there may
    be up to 200 of them.

    Parameters
    ----------
    n_components : int, optional
        The size of the largest mixtures. By default it is chosen from the size of the table.
    n_chains : int, optional
        Chains for each size of mixture; by default 1 to 4.
    n_sweeps : int, optional
        Sweeps of each chain; by default 12, and more for one component.
    random_state : int or numpy.random.Generator, optional
        One seed gives the same model for any ``n_jobs``.
    n_jobs : int, optional
        Threads; by default all cores.
    progress : bool
        Whether a long fit shows a bar.
    checkpoint : path, optional
        A file in which a long fit saves its state, and from which the same call resumes.

    Attributes
    ----------
    n_components_ : int
        The size of the largest mixtures.
    levels_ : array or None
        The levels that the columns of ``predict_proba`` stand for.

    References
    ----------
    Murray and Reiter (2016), "Multiple imputation of missing categorical and continuous values
    via Bayesian mixture models with local dependence".

    Breiman (1996), "Stacked regressions".

    Examples
    --------
    >>> import discretemc as dmc
    >>> survey, _ = dmc.datasets.make_survey(random_state=0)
    >>> model = dmc.BayesianMixture(random_state=0).fit(survey)
    >>> low, high = model.predict_interval(survey.index[:3], "age")
    >>> bool((low < high).all())
    True
    """

    uses_features = True
    takes_nominal = True

    posterior_: Posterior  # type: ignore[assignment]
    feature_axes_: Singles | None
    level_counts_: dict[int, Integers]

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_chains: int | None = None,
        n_sweeps: int | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_chains = n_chains
        self.n_sweeps = n_sweeps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint

    def _take_in(self, observations: Observations) -> None:
        """Check the table's width, and learn how features become further columns."""
        if observations.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"the method 'mixture' takes at most {MOST_COLUMNS} columns, and these data have "
                f"{observations.shape[1]:,}; use 'ordinal'"
            )
        features = observations.row_features
        self.feature_axes_ = None if features is None else _main_axes(features.values)

    def fit_codes(self, observations: Observations) -> None:
        self._take_in(observations)
        names = "n_components", "n_chains", "n_sweeps"
        sizes = [optional_integer(name, getattr(self, name)) for name in names]
        features, n_threads = observations.row_features, thread_count(self.n_jobs)
        identity = features and (features.labels, features.values)
        is_large = observations.shape[0] > LARGE_TABLE
        with Checkpoint(self, observations, identity) as checkpoint:
            table = self.table_of(observations, _fitted_rows(observations, checkpoint.seed))
            categories = _commonest_categories(observations, table)
            n_categories = np.array([len(categories.get(col, ())) for col in range(table.shape[1])])
            values, table = table, recoded(table, categories)
            recipes = choose_recipes(table, n_categories, is_large, *sizes)
            members, weights = fit_members(
                table, n_categories, recipes, is_large, checkpoint, n_threads, self.progress
            )
        fallback, blocks = _fallback_link(observations), unconnected_blocks(observations)
        self.posterior_ = Posterior(members, weights, categories, fallback, blocks)
        # Trees would answer for a block from columns never seen with it.
        if blocks is None and not is_large:
            self.posterior_ = self.posterior_.with_last_pass(values, checkpoint.seed, n_threads)
        self.n_components_ = max(recipe.n_components for recipe in recipes)
        self.level_counts_, self.seed_ = _level_counts(observations), checkpoint.seed

    def table_of(self, observations: Observations, rows: Integers) -> Floats:
        """The values of those distinct rows, with NaN gaps, and then their features."""
        n_rows, n_cols = observations.shape
        n_features = 0 if self.feature_axes_ is None else self.feature_axes_.shape[1]
        require_memory(8 * len(rows) * (n_cols + n_features), f"a table of {len(rows):,} rows")
        table = np.full((len(rows) + 1, n_cols + n_features), np.nan)
        line_of_row = np.full(n_rows + 1, -1)  # the last line takes the rows not asked for
        line_of_row[rows] = np.arange(len(rows))
        for part in slices(len(observations), _ENTRIES_AT_ONCE):
            lines = line_of_row[observations.row_codes[part]]
            table[lines, observations.col_codes[part]] = observations.values[part]
        features = observations.row_features
        if features is not None and self.feature_axes_ is not None:
            known = np.flatnonzero(rows != UNKNOWN)
            codes = features.labels.encode(observations.row_labels[rows[known]])
            own = features.values[codes[codes != UNKNOWN]]
            table[known[codes != UNKNOWN], n_cols:] = np.einsum("ij,jk", own, self.feature_axes_)
        return table[:-1]

    def _rows_of(self, rows: Codes) -> tuple[Floats, Integers]:
        """The table of the rows that are asked for, and each cell's line in it."""
        is_asked = np.zeros(self.observations_.shape[0] + 1, bool)
        is_asked[rows] = True
        distinct = np.flatnonzero(is_asked)
        distinct[distinct == len(is_asked) - 1] = UNKNOWN
        return self.table_of(self.observations_, distinct), (np.cumsum(is_asked) - 1)[rows]

    def _is_nominal(self, cols: Codes) -> Bools:
        return np.isin(cols, list(self.posterior_.categories))

    def _likeliest_categories(self, table: Floats, lines: Integers, cols: Codes) -> Floats:
        """Zero for a cell that is not nominal."""
        values, posterior = np.zeros(len(cols)), self.posterior_

        def choose(cells: Integers, n_threads: int) -> None:
            col = int(cols[cells[0]])
            for batch, chances in posterior.category_probabilities(
                table, lines[cells], col, n_threads
            ):
                values[cells[batch]] = posterior.categories[col][chances.argmax(axis=1)]

        batches = []
        for col in posterior.categories:
            cells = np.flatnonzero(cols == col)
            batches += [cells[part] for part in slices(len(cells), _CELLS_AT_ONCE)]
        run_in_threads(choose, batches, thread_count(self.n_jobs))
        return values

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        table, lines = self._rows_of(rows)
        values, numbers = self._likeliest_categories(table, lines, cols), ~self._is_nominal(cols)
        n_threads = thread_count(self.n_jobs)
        values[numbers] = self.posterior_.expect(table, lines[numbers], cols[numbers], n_threads)
        scales = self.observations_.scales
        return np.where(scales.is_nominal[scales.of(cols)], np.rint(values), values)

    def _quantiles(self, rows: Codes, cols: Codes, *shares: float) -> list[Floats]:
        table, lines = self._rows_of(rows)
        values = np.tile(self._likeliest_categories(table, lines, cols), (len(shares), 1))
        numbers = ~self._is_nominal(cols)
        values[:, numbers] = self.posterior_.quantiles(
            table, lines[numbers], cols[numbers], np.array(shares), thread_count(self.n_jobs)
        )
        return [self.observations_.scales.snap(own, cols) for own in values]

    def _probabilities(self, rows: Codes, cols: Codes) -> Iterator[tuple[Integers, Floats, Floats]]:
        seen, (table, lines) = self.observations_, self._rows_of(rows)
        posterior, n_threads = self.posterior_, thread_count(self.n_jobs)
        for col, categories in posterior.categories.items():
            cells = np.flatnonzero(cols == col)
            levels = seen.scales[seen.scales.of_column[col]].levels
            # A category that the mixtures do not know keeps its share of the column.
            shares = self.level_counts_[col] / self.level_counts_[col].sum()
            shares[categories] = 0
            for batch, chances in posterior.category_probabilities(
                table, lines[cells], col, n_threads
            ):
                every = np.tile(shares, (len(chances), 1))
                every[:, categories] = chances * (1 - shares.sum())
                yield cells[batch], levels, hedged(every)
        scale_of_cell = np.where(self._is_nominal(cols), -1, seen.scales.of(cols))
        for scale in np.unique(scale_of_cell[scale_of_cell >= 0]).tolist():
            levels, members = seen.scales[scale].levels, np.flatnonzero(scale_of_cell == scale)
            if not len(levels):
                continue
            edges = levels[:-1] / 2 + levels[1:] / 2
            n_batches = min(len(members) * len(levels) // _ENTRIES_AT_ONCE + 1, len(members))
            for cells in np.array_split(members, n_batches):
                below = posterior.cumulative(table, lines[cells], cols[cells], edges, n_threads)
                masses = np.diff(below, axis=1, prepend=0, append=1)
                for col in self.level_counts_.keys() & set(cols[cells].tolist()):
                    masses[cols[cells] == col] *= _valley_depths(self.level_counts_[col])
                yield cells, levels, hedged(masses / masses.sum(axis=1, keepdims=True))

    def for_new_rows(self, known: Observations) -> Self:
        """A copy that answers for the rows of ``known``, which has this model's columns."""
        model, features = copy.copy(self), self.fitted_observations().row_features
        if known.row_features is not None and features is not None:
            known = known.with_features(row_features=known.row_features.encoded_like(features))
        model.observations_ = known
        return model

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        return self.for_new_rows(known).estimate_codes(rows, cols)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """Also if there is a new column or level, or a column's entries have doubled."""
        if super().needs_refit(previous, added) or added.shape[1] > previous.shape[1]:
            return True
        old, new = (
            scales.sizes[scales.of_column] * scales.is_closed[scales.of_column]
            for scales in (previous.scales, added.scales)
        )
        return bool((old != new).any() or (added.col_counts > previous.col_counts).any())

    def update_codes(self, previous: Observations, added: Observations) -> None:
        """Nothing to do: each answer reads its row from ``observations_``."""

    def sample(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Floats:
        """Legal values for the cells, of shape (n_draws, n_cells), one joint draw a line.

        Each line comes from a chain of its own, with drawn parameters. An observed cell keeps its
        value, and levels in words are given as their numbers. ``random_state`` defaults to the
        model's.
        """
        return self.sample_chains(rows, cols, n_draws, random_state).draws

    def sample_chains(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Chains:
        """The draws of ``sample``, with the traces that show whether their chains agree."""
        seen, n_draws = self.fitted_observations(), check_integer("n_draws", n_draws)
        row_codes, col_codes = seen.encode(rows, cols)
        seed = seed_from(self.random_state if random_state is None else random_state)
        every_row = np.union1d(np.flatnonzero(seen.row_counts), row_codes)
        table, lines = self.table_of(seen, every_row), np.searchsorted(every_row, row_codes)
        return draw_chains(seen, table, lines, col_codes, n_draws, seed, thread_count(self.n_jobs))

    def for_draws(self, observations: Observations) -> BayesianMixture:
        """A copy whose fit puts off the ensemble, which draws do not use."""
        return _LazyMixture(**self.get_params(deep=False))


class _LazyMixture(BayesianMixture):
    """It fits the ensemble when an answer first needs it, or ``save`` does."""

    def fit_codes(self, observations: Observations) -> None:
        self._take_in(observations)
        self.__dict__.pop("_in_full", None)

    @cached_property
    def _in_full(self) -> BayesianMixture:
        return BayesianMixture(**self.get_params(deep=False)).fit(self.observations_)

    def __getattr__(self, name: str) -> Any:
        if name in _ENSEMBLE_ATTRIBUTES and self.__sklearn_is_fitted__():
            return getattr(self._in_full, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def for_new_rows(self, known: Observations) -> Any:
        return self._in_full.for_new_rows(known)


def _level_counts(observations: Observations) -> dict[int, Integers]:
    """How often each level was seen, for each column on a closed scale."""
    scales = observations.scales
    counts: dict[int, Integers] = {}
    for col in np.flatnonzero(scales.is_closed[scales.of_column]).tolist():
        levels = scales[int(scales.of_column[col])].levels
        values = observations.values[observations.col_codes == col]
        counts[col] = np.bincount(np.searchsorted(levels, values), minlength=len(levels))
    return counts


def _valley_depths(counts: Integers) -> Floats:
    """Below one for a level that is far rarer than levels on both sides, which a normal
    distribution over them all would make too likely."""
    return np.minimum(_VALLEY * (counts + 1) / (flanking_counts(counts) + 1), 1)


def _main_axes(features: Singles) -> Singles:
    """What turns the features into at most ``_MOST_FEATURES`` columns."""
    if features.shape[1] <= _MOST_FEATURES:
        return np.eye(features.shape[1], dtype=np.float32)
    return np.linalg.eigh(features.T @ features)[1][:, -_MOST_FEATURES:].copy()


def _fitted_rows(observations: Observations, seed: int) -> Integers:
    """The rows with entries, or a sample of them, which also has rows for each thin column."""
    rows = np.flatnonzero(observations.row_counts)
    if len(rows) <= _MOST_FITTED_ROWS:
        return rows
    rng = np.random.default_rng([seed, 0])
    chosen: list[Integers] = [rng.choice(rows, _MOST_FITTED_ROWS, replace=False)]
    enough = _MOST_FITTED_ROWS // 100
    for col in np.flatnonzero(observations.col_counts < len(rows) / 100):
        chosen.append(
            rng.permutation(observations.row_codes[observations.col_codes == col])[:enough]
        )
    return np.unique(np.concatenate(chosen))


def _commonest_categories(observations: Observations, table: Floats) -> dict[int, Integers]:
    """For each nominal column that has values, the categories to tell apart, in rising order."""
    scales = observations.scales
    categories: dict[int, Integers] = {}
    for col in np.flatnonzero(scales.is_nominal[scales.of_column]).tolist():
        distinct, counts = np.unique(table[~np.isnan(table[:, col]), col], return_counts=True)
        if len(distinct):
            commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
            categories[col] = np.sort(distinct[commonest]).astype(np.int64)
    return categories


def _fallback_link(observations: Observations) -> Links:
    """For a column with no entries: like the values on the commonest scale."""
    scales, part = observations.scales, slice(None, None, len(observations) // 2**14 + 1)
    values, cols = observations.values[part], observations.col_codes[part]
    is_common = scales.of(cols) == scales.of_any_column[-1]
    return links_for([values[is_common] if is_common.any() else values], [Shape.LEARNED])
