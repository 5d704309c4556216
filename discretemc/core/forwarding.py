"""The base of every completer that wraps another, and has that one's abilities."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats, Reals
from discretemc._utils.seeds import RandomState
from discretemc.core.base import BaseCompleter, OnlineCompleter, effects_of
from discretemc.core.concurrency import snapshot
from discretemc.core.mirroring import CELL_AXIS, once_per_tie
from discretemc.core.protocol import ABILITIES, ABILITY_OF_MEMBER, continuous_estimates, offers
from discretemc.core.shards import Entries
from discretemc.core.wrapping import checked_answers, portable_seed
from discretemc.data.labels import UNKNOWN
from discretemc.data.observations import Observations, as_observations
from discretemc.registry import CarriesRegistrations, resolve


class _Conditional:
    """A method that a wrapper has only if the completer in it has the ability."""

    def __init__(self, ability: str, method: Callable[..., Any]) -> None:
        self.ability, self.method, self.__doc__ = ability, method, method.__doc__

    def __get__(self, wrapper: WrappingCompleter | None, owner: type) -> Any:
        if wrapper is None or not wrapper.passes_on(self.ability):
            raise AttributeError(ABILITIES[self.ability].member)
        return self.method.__get__(wrapper, owner)


def if_wrapped_offers(ability: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a wrapper's own version of an optional method."""
    return lambda method: _Conditional(ability, method)


class _Flag:
    """A flag that a wrapper has if the completer in it has."""

    def __init__(self, ability: str) -> None:
        self.ability = ability

    def __get__(self, wrapper: WrappingCompleter | None, owner: type) -> bool:
        return wrapper is not None and wrapper.passes_on(self.ability)


def estimates_of(completer: Any, rows: Any, cols: Any) -> Floats:
    """Any completer's real-valued estimates, checked."""
    if not len(rows):
        return np.empty(0)
    return checked_answers(continuous_estimates(completer, rows, cols), len(rows), completer)


class WrappingCompleter(CarriesRegistrations, OnlineCompleter):
    """A completer built around another, which may be given as a name, a class or an instance.

    It has each optional ability of the protocol exactly if the wrapped completer has it, before
    ``fit`` as well as after. A subclass has the parameters ``completer``, ``random_state``,
    ``n_jobs`` and ``progress``. It writes ``prepare``, and overrides the answers that it changes.

    Attributes
    ----------
    completer_ : Completer
        The copy that was fitted on all the entries.

    Examples
    --------
    >>> class Floored(WrappingCompleter):
    ...     def __init__(self, completer, random_state=None, n_jobs=None, progress=True):
    ...         self.completer, self.random_state = completer, random_state
    ...         self.n_jobs, self.progress = n_jobs, progress
    ...
    ...     def predict(self, rows, cols):
    ...         return np.floor(super().predict(rows, cols))
    >>> offers(Floored("ordinal"), "draws"), offers(Floored("svd"), "draws")
    (True, False)
    """

    discrete: ClassVar[Any] = _Flag("levels")
    uses_features: ClassVar[Any] = _Flag("features")
    handles_unknown: ClassVar[Any] = _Flag("empty lines")
    is_ranker: ClassVar[Any] = _Flag("ranking")
    takes_loss: ClassVar[Any] = _Flag("losses")
    takes_nominal: ClassVar[Any] = _Flag("categories")

    withheld: ClassVar[tuple[str, ...]] = ()
    """Abilities of the wrapped completer that would be wrong for the wrapper."""

    completer: Any
    completer_: Any
    random_state: RandomState
    n_jobs: int | None
    progress: bool

    def prepare(self, observations: Observations, seed: int) -> Any:
        """Learn what the wrapper itself needs, and return the completer to fit on all entries."""
        return self.new_completer(seed)

    def template(self) -> Any:
        """The name, class or instance of which copies are fitted."""
        return self.completer

    def runs_trials(self) -> bool:
        """Whether ``prepare`` reads the entries, which rules out a fit on a cluster."""
        return True

    def new_completer(self, seed: int) -> Any:
        """An unfitted copy, which takes the wrapper's settings where it has none of its own."""
        return resolve(
            self.template(), random_state=seed, n_jobs=self.n_jobs, progress=self.progress
        )

    def for_wrapped(self, observations: Observations) -> Observations:
        """The entries as the wrapped completer is to see them, with the same codes."""
        return observations

    def passes_on(self, ability: str) -> bool:
        """Whether the wrapper has this ability from the completer in it."""
        if ability in self.withheld or (ability == "cluster" and self.runs_trials()):
            return False
        return offers(self._wrapped(), ability)

    def _wrapped(self) -> Any:
        """The fitted completer, or before ``fit`` one that shows what it will be able to do."""
        if self.__sklearn_is_fitted__():
            return self.completer_
        template = self.template()
        return resolve(template) if isinstance(template, str | type) else template

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A completer given by name is created, to take ``completer__rank``."""
        if any(name.startswith("completer__") for name in params):
            super().set_params(completer=params.pop("completer", self.completer))
            if isinstance(self.template(), str | type):
                self.completer = resolve(self.template())
        return super().set_params(**params)

    def _fitted_completer(self) -> Any:
        self.check_fitted()
        return self.completer_

    def __sklearn_is_fitted__(self) -> bool:
        return "completer_" in vars(self)

    def __getattr__(self, name: str) -> Any:
        """Forward each member of the protocol of which the wrapper has no version of its own."""
        is_forwarded = (
            name in ABILITY_OF_MEMBER
            and ABILITY_OF_MEMBER[name] not in self.withheld
            and not any(name in vars(cls) for cls in type(self).__mro__)
        )
        if is_forwarded and self.__sklearn_is_fitted__():
            member = getattr(self.completer_, name)
            if name in CELL_AXIS and self.observations_.is_undirected:
                return once_per_tie(lambda _, *args, **kw: member(*args, **kw), name).__get__(self)
            return member
        if is_forwarded and not name.endswith("_") and hasattr(self._wrapped(), name):
            return lambda *args, **kwargs: getattr(self._fitted_completer(), name)(*args, **kwargs)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def fit_codes(self, observations: Observations) -> None:
        observations = self.for_wrapped(observations)
        completer = self.prepare(observations, portable_seed(self.random_state))
        completer.fit(observations)
        self.completer_ = completer

    @if_wrapped_offers("cluster")
    def fit_entries(self, entries: Entries) -> None:
        """Learn from entries that may lie in shards on other machines."""
        outline = self.for_wrapped(entries.outline)
        completer = self.prepare(outline, portable_seed(self.random_state))
        with completer.drafting(outline) as draft:
            draft.fit_entries(entries)
        self.completer_ = completer

    @if_wrapped_offers("updates")
    def partial_fit(self, observations: Any, **options: Any) -> Self:
        """Take in more entries. The options are those of ``OnlineCompleter.partial_fit``."""
        return super().partial_fit(observations, **options)

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        return False  # the wrapped completer decides that for itself

    def update_codes(self, previous: Observations, added: Observations) -> None:
        # The model as it was must survive, and only a BaseCompleter never writes into its state.
        is_base = isinstance(self.completer_, BaseCompleter)
        completer = copy.copy(self.completer_) if is_base else copy.deepcopy(self.completer_)
        replaces_values = len(previous) + len(added) > len(self.observations_)
        options = {"duplicates": "last"} if is_base and replaces_values else {}
        completer.partial_fit(self.for_wrapped(added), **options)
        self.completer_ = completer

    def predict(self, rows: Any, cols: Any, **options: Any) -> Any:
        """The wrapped completer's predictions."""
        return self._fitted_completer().predict(rows, cols, **options)

    @if_wrapped_offers("estimates")
    @once_per_tie
    def predict_continuous(self, rows: Any, cols: Any) -> Floats:
        """The wrapped completer's real-valued estimates."""
        return self._fitted_completer().predict_continuous(rows, cols)

    @if_wrapped_offers("new rows")
    def predict_new_rows(
        self, observations: Any, rows: Any, cols: Any, *, row_features: Any = None
    ) -> Floats:
        """The wrapped completer's estimates for cells of rows that the fit never saw."""
        model = snapshot(self)
        known = as_observations(observations, row_features)
        known = model.for_wrapped(known.on_columns_of(model.fitted_observations()))
        return model.completer_.predict_new_rows(known, rows, cols)

    @if_wrapped_offers("fold-in")
    def for_new_rows(self, observations: Observations) -> Self:
        """A copy that answers for those rows, which are on this model's columns and scales."""
        model = copy.copy(self)
        model.observations_ = observations
        model.completer_ = model._fitted_completer().for_new_rows(model.for_wrapped(observations))
        return model

    def recommend(self, rows: Any = None, n: int = 10, **options: Any) -> pd.DataFrame:
        """Each row's ``n`` best unseen columns, as row, col and score. See ``dmc.recommend``."""
        if self.passes_on("recommendations"):
            return self._fitted_completer().recommend(rows, n, **options)
        return super().recommend(rows, n, **options)

    def low_rank(self) -> tuple[Reals, Reals] | None:
        completer = self._fitted_completer()
        return completer.low_rank() if offers(completer, "factors") else None

    @property
    def levels_(self) -> Floats | None:
        completer = self._fitted_completer()
        return completer.levels_ if offers(completer, "probabilities") else super().levels_

    def estimate_any(self, rows: Codes, cols: Codes) -> Floats:
        if isinstance(self.completer_, BaseCompleter):
            return self.completer_.estimate_any(rows, cols)
        seen = self.for_wrapped(self.observations_)
        known = (rows != UNKNOWN) & (cols != UNKNOWN)
        estimates = np.empty(len(rows)) if known.all() else effects_of(seen).estimate(rows, cols)
        labels = seen.row_axis.decode(rows[known]), seen.col_axis.decode(cols[known])
        estimates[known] = estimates_of(self.completer_, *labels)
        return estimates
