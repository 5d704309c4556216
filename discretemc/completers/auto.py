"""The default method, which chooses between the mixture and the low-rank model."""

import logging
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from discretemc import registry
from discretemc._utils.arrays import Floats
from discretemc._utils.seeds import RandomState, seed_from
from discretemc.completers.indicators import fit_with_categories
from discretemc.core.base import OnlineCompleter
from discretemc.core.forwarding import WrappingCompleter, estimates_of, if_wrapped_offers
from discretemc.core.protocol import offers
from discretemc.core.shards import Entries
from discretemc.data.holdout import hold_out
from discretemc.data.indicators import needs_indicators
from discretemc.data.observations import Observations
from discretemc.data.units import Units

log = logging.getLogger(__name__)

# The mixture is ruled out beyond these. Its cost is cubic in a row's gaps.
_MOST_COLUMNS = 120
_LEAST_DENSITY = 0.25
_LEAST_ROWS_PER_COLUMN = 2

_MOST_COLUMNS_WITHOUT_TRIAL = 60
_FEWEST_TRIAL_ENTRIES, _MOST_TRIAL_ENTRIES = 2000, 10_000
_TRIAL_ROWS_PER_COLUMN = 6
# Short fits take a third of the time, and put the two methods in the same order.
_TRIAL_SETTINGS = {"ordinal": {"n_sweeps": 40}, "mixture": {"n_chains": 1}}
_ORDINAL_ONLY = ("rank", "n_sweeps", "checkpoint")


class Choice(NamedTuple):
    method: str
    reason: str


_TALL = Choice("mixture", "the table is tall")


class Auto(WrappingCompleter):
    """The default: ``mixture`` or ``ordinal``, whichever suits the data.

    Sparse or wide matrices, networks and data with side information go to ``ordinal``, and tall
    tables of mixed columns to ``mixture``. Where the shape leaves it open, as for a questionnaire
    on one scale, both are tried on held-out cells of a sample of the rows. The choice is logged
    at level INFO. Draws come from ``mixture`` wherever the shape allows, whichever predicts better.

    Parameters
    ----------
    rank, n_sweeps, checkpoint : optional
        Parameters of ``ordinal``. Giving one chooses that method.
    random_state : int or numpy.random.Generator, optional
    n_jobs : int, optional
        Threads; by default all cores.
    progress : bool
        Whether a long fit shows a bar.

    Attributes
    ----------
    method_, reason_ : str
        The name of the method that was chosen, and why.
    completer_ : Completer
        That method, fitted.

    References
    ----------
    Stone (1974). Cross-validatory choice and assessment of statistical predictions. JRSS B.

    Examples
    --------
    >>> import discretemc as dmc
    >>> ratings = dmc.datasets.make_ratings(100, 80, random_state=0).train
    >>> model = dmc.Auto(random_state=0).fit(ratings)
    >>> model.method_, model.reason_
    ('ordinal', 'the matrix is wide')
    """

    discrete = takes_loss = takes_nominal = uses_features = True

    method_: str
    reason_: str

    def __init__(
        self,
        rank: int | None = None,
        *,
        n_sweeps: int | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.rank = rank
        self.n_sweeps = n_sweeps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint

    def template(self) -> str:
        return "ordinal"

    def _new(self, method: str) -> Any:
        names = ("random_state", "n_jobs", "progress", *_ORDINAL_ONLY)
        return registry.resolve(method, **{name: getattr(self, name) for name in names})

    def _why_not_mixture(self, seen: Observations) -> str | None:
        if given := [name for name in _ORDINAL_ONLY if getattr(self, name) is not None]:
            return f"{given[0]} was given"
        if seen.row_features is not None or seen.col_features is not None:
            return "there is side information"
        if seen.is_network:
            return "it is a network"
        n_rows, n_cols = np.count_nonzero(seen.row_counts), seen.shape[1]
        if n_cols > _MOST_COLUMNS or n_rows < _LEAST_ROWS_PER_COLUMN * n_cols:
            return "the matrix is wide"
        if len(seen) < _LEAST_DENSITY * n_rows * n_cols:
            return "the matrix is sparse"
        return None

    def _by_shape(self, seen: Observations) -> Choice | None:
        if reason := self._why_not_mixture(seen):
            return Choice("ordinal", reason)
        if not _may_be_low_rank(seen):
            return _TALL
        if len(seen) < _FEWEST_TRIAL_ENTRIES:
            return Choice("ordinal", "the table is small")
        return None

    def _by_trial(self, seen: Observations) -> Choice:
        seed = seed_from(self.random_state)
        n_rows, n_cols = seen.shape
        share = max(_MOST_TRIAL_ENTRIES / len(seen), _TRIAL_ROWS_PER_COLUMN * n_cols / n_rows)
        is_sampled = np.random.default_rng(seed).random(n_rows) < share
        kept, held = hold_out(seen.of_rows(np.flatnonzero(is_sampled)), seed, share=0.15)
        is_nominal = held.scales.is_nominal[held.scales.of(held.col_codes)]
        if not len(held):
            return _TALL
        spread = Units.of(kept).spread[held.col_codes]

        def squared_errors(method: str) -> Floats:
            model = self._new(method).set_params(**_TRIAL_SETTINGS[method])
            model = fit_with_categories(model, kept)
            estimates = estimates_of(model, held.rows, held.cols)
            misses = estimates - held.values
            return np.where(is_nominal, misses != 0, misses / spread) ** 2

        ordinal, mixture = squared_errors("ordinal"), squared_errors("mixture")
        # In a tie the low-rank model is kept: it treats ordered levels as such.
        gains = ordinal - mixture
        is_better = gains.mean() > gains.std() / np.sqrt(len(gains))
        errors = (
            f"{mixture.mean() ** 0.5:.3g} for mixture and {ordinal.mean() ** 0.5:.3g} for ordinal"
        )
        return Choice("mixture" if is_better else "ordinal", f"held-out errors are {errors}")

    def _announce(self, choice: Choice) -> None:
        log.info("auto chose %s, as %s.", *choice)

    def fit_codes(self, observations: Observations) -> None:
        choice = self._by_shape(observations) or self._by_trial(observations)
        self.method_, self.reason_ = choice
        self._announce(choice)
        self.completer_ = fit_with_categories(self._new(self.method_), observations)

    def fit_entries(self, entries: Entries) -> None:
        """Fit ``ordinal`` on entries that may lie in shards on other machines."""
        self.method_, self.reason_ = "ordinal", "the entries are in shards"
        self.completer_ = completer = self._new(self.method_)
        with completer.drafting(entries.outline) as draft:
            draft.fit_entries(entries)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """If the shape now calls for the other method, or the first categories have come."""
        merged = self.observations_
        if previous.n_remote:
            return False
        choice = self._by_shape(merged)
        if choice is not None and choice.method != self.method_:
            return True
        is_nominal = needs_indicators(merged.scales).any()
        return bool(is_nominal and not offers(self.completer_, "categories"))

    def for_draws(self, observations: Observations) -> Any:
        """The unfitted method that draws for these entries, which takes no trial to choose."""
        reason = self._why_not_mixture(observations)
        choice = Choice("ordinal", reason) if reason else _TALL
        self._announce(choice)
        return self._new(choice.method).for_draws(observations)

    def _draws_from_another(self) -> bool:
        seen = self.fitted_observations()
        if self.method_ == "mixture" or seen.n_remote:
            return False
        return self._why_not_mixture(seen) is None

    def _drawing_model(self) -> Any:
        if not self._draws_from_another():
            return self.completer_
        return self.for_draws(self.observations_).fit(self.observations_)

    def sample(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Floats:
        """Legal values for the cells, of shape (n_draws, n_cells). Each line is one joint draw."""
        return self._drawing_model().sample(rows, cols, n_draws, random_state=random_state)

    def passes_on(self, ability: str) -> bool:
        if ability == "chains" and self.__sklearn_is_fitted__() and self._draws_from_another():
            return offers(registry.class_of("mixture"), ability)
        return super().passes_on(ability)

    @if_wrapped_offers("chains")
    def sample_chains(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Any:
        """The draws of ``sample``, with the traces of the chains that made them."""
        return self._drawing_model().sample_chains(rows, cols, n_draws, random_state=random_state)

    # Both methods have the rest, so they show on the class too, where ``describe`` looks.
    partial_fit = OnlineCompleter.partial_fit

    def predict_proba(self, rows: Any, cols: Any, *, levels: Any = None) -> Floats:
        """The probability of each of ``levels``, by default ``levels_``, a line for each cell."""
        return self._fitted_completer().predict_proba(rows, cols, levels=levels)

    def predict_interval(self, rows: Any, cols: Any, coverage: float = 0.9) -> Any:
        """``low, high``: the central interval for each cell's value, both ends included."""
        return self._fitted_completer().predict_interval(rows, cols, coverage)

    def predict_new_rows(self, observations: Any, rows: Any, cols: Any, **options: Any) -> Floats:
        """Estimates for cells of rows that the fit never saw, each from its own row's entries."""
        return self._fitted_completer().predict_new_rows(observations, rows, cols, **options)

    def screening(self) -> Any:
        completer = self._fitted_completer()
        return completer.screening() if offers(completer, "screening") else None


def _may_be_low_rank(seen: Observations) -> bool:
    """Whether a few factors may do better than full covariances, which take many rows to learn."""
    n_rows, n_cols = np.count_nonzero(seen.row_counts), seen.shape[1]
    n_covariances = n_cols * (n_cols - 1) / 2
    if n_cols > _MOST_COLUMNS_WITHOUT_TRIAL or n_rows < n_covariances:
        return True
    is_on_one_scale = np.bincount(seen.scales.of_column).max() >= 0.8 * n_cols
    return bool(is_on_one_scale and not needs_indicators(seen.scales).any())
