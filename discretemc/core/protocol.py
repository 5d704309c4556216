"""The one interface that every method, threshold strategy and plugin has, and all its options."""

import inspect
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Floats
from discretemc.data.observations import Observations


@runtime_checkable
class Completer(Protocol):
    """Anything that can be fitted on ``Observations`` and asked for cells by label.

    The rest is optional. ``offers`` finds it under the name in quotes, wrappers forward it, and
    the conformance kit checks it.

    - "levels", ``discrete = True``: ``predict`` gives legal levels.
    - "estimates", ``predict_continuous(rows, cols)``: real values on the data's own scale.
    - "probabilities", ``predict_proba(rows, cols)`` and ``levels_``: one for each level.
    - "intervals", ``predict_interval(rows, cols, coverage=0.9)``: arrays ``low, high``.
    - "updates", ``partial_fit(observations)``: take in more entries, rows and columns.
    - "new rows", ``predict_new_rows(observations, rows, cols)``: rows that the fit never saw.
    - "fold-in", ``for_new_rows(observations)``: a copy of the model whose rows are those new
      ones, given on the model's own columns and scales, for ``predict`` and ``predict_proba``.
    - "draws", ``sample(rows, cols, n_draws)``: joint draws of the cells, one draw a line.
    - "chains", ``sample_chains(rows, cols, n_draws)``: ``Chains(draws, traces)``, the same draws
      with the traces that show whether the sampler's chains agree.
    - "losses", ``predict(rows, cols, loss=...)``: the answer with the least expected
      ``"squared"``, ``"absolute"`` or ``"zero_one"`` loss.
    - "features", ``uses_features = True``: it learns from the side information on the entries.
    - "categories", ``takes_nominal = True``: it knows that the levels of a scale with
      ``is_nominal`` have no order, and every estimate of such a cell is the number of its likeliest
      category. Any other completer is given those columns as indicators.
    - "cluster", ``fit_entries(entries)``: a ``BaseCompleter`` learns from entries in shards.
    - "entries", ``observations_``: what it was fitted on.
    - "recommendations", ``recommend(rows, n)``: each row's best unseen columns.
    - "ranking", ``is_ranker = True``: its answers are scores that only order a row's columns. They
      are not kept to the scale, and ``recommend`` ranks by them alone.
    - "liking", ``liking_factors(row_codes)``: None, or ``left, right`` with a line for each of
      those rows and for every column, whose products are the log-odds of a value above the mean.
    - "named factors", ``row_factors_`` and ``col_factors_``: what ``factor_tables`` shows.
    - "factors", ``low_rank()``: None, or ``left, right`` such that ``left[i] @ right.T`` orders
      the columns of row ``i`` as its estimates do.
    - "screening", ``screening()``: None, or ``left, right, ceiling`` where that order is only
      nearly right. ``ceiling(row_codes, products)`` is the highest estimate that a cell of each
      row can have if its product is no larger.
    - "empty lines", ``handles_unknown = True``: those factors also hold for rows and columns
      that have no entries.
    - "thresholds", ``thresholds_`` and ``thresholds_of(col)``: where it cuts estimates into levels.
    - "tuning", ``best_params_``: the parameters that it chose.
    """

    def fit(self, observations: Observations, /) -> Any:
        """Learn from the observed entries, and return ``self``."""

    def predict(self, rows: Any, cols: Any, /) -> Any:
        """One estimate for each pair of labels, known or not."""


class Ability(NamedTuple):
    """An option of the protocol.

    Attributes
    ----------
    member : str
        The method or attribute that shows it.
    companions : tuple of str
        The members that come with that one.
    is_listed : bool
        Whether users choose a method by it, so that ``describe`` names it.
    """

    member: str
    companions: tuple[str, ...] = ()
    is_listed: bool = False


ABILITIES = {
    "levels": Ability("discrete", is_listed=True),
    "probabilities": Ability("predict_proba", ("levels_",), is_listed=True),
    "intervals": Ability("predict_interval", is_listed=True),
    "updates": Ability("partial_fit", is_listed=True),
    "new rows": Ability("predict_new_rows", is_listed=True),
    "draws": Ability("sample", is_listed=True),
    "features": Ability("uses_features", is_listed=True),
    "categories": Ability("takes_nominal", is_listed=True),
    "chains": Ability("sample_chains"),
    "fold-in": Ability("for_new_rows"),
    "losses": Ability("takes_loss"),
    "cluster": Ability("fit_entries"),
    "estimates": Ability("predict_continuous"),
    "entries": Ability("observations_"),
    "recommendations": Ability("recommend"),
    "ranking": Ability("is_ranker", is_listed=True),
    "liking": Ability("liking_factors"),
    "named factors": Ability("row_factors_", ("col_factors_",)),
    "factors": Ability("low_rank"),
    "screening": Ability("screening"),
    "empty lines": Ability("handles_unknown"),
    "thresholds": Ability("thresholds_", ("thresholds_of",)),
    "tuning": Ability("best_params_"),
}
ABILITY_OF_MEMBER = {
    member: name for name, each in ABILITIES.items() for member in (each.member, *each.companions)
}
FLAGS = frozenset(
    {"discrete", "uses_features", "takes_loss", "takes_nominal", "handles_unknown", "is_ranker"}
)

LOSSES = ("squared", "absolute", "zero_one")

# The public methods that only read a fitted model.
QUERIES = (
    "predict",
    "predict_continuous",
    "predict_proba",
    "predict_interval",
    "predict_new_rows",
    "for_new_rows",
    "sample",
    "sample_chains",
    "recommend",
    "similar",
    "thresholds_of",
)


def offers(completer: Any, ability: str) -> bool:
    """Whether a completer, or its class, has one of the abilities that ``Completer`` lists.

    Those that are fitted attributes show only after ``fit``.

    Examples
    --------
    >>> import discretemc as dmc
    >>> offers(dmc.create("ordinal"), "draws"), offers(dmc.create("svd"), "draws")
    (True, False)
    """
    member = ABILITIES[ability].member
    if ability == "losses" and "loss" in inspect.signature(completer.predict).parameters:
        return True
    if member in FLAGS:
        return bool(getattr(completer, member, False))
    return hasattr(completer, member)


def capabilities(completer: Any) -> list[str]:
    """What a user might choose a completer, or its class, for."""
    return [name for name, each in ABILITIES.items() if each.is_listed and offers(completer, name)]


def continuous_estimates(completer: Completer, rows: Any, cols: Any) -> Floats:
    """The finest estimates that any completer has to give."""
    predict = getattr(completer, "predict_continuous", completer.predict)
    return np.asarray(predict(rows, cols), np.float64)


def level_probabilities(completer: Any, rows: Any, cols: Any, levels: Floats) -> Floats:
    """The probabilities of only those levels, which may be far fewer than ``levels_``."""
    if "levels" in inspect.signature(completer.predict_proba).parameters:
        return np.asarray(completer.predict_proba(rows, cols, levels=levels))
    position = pd.Index(completer.levels_).get_indexer(levels)
    return np.where(position < 0, 0, np.asarray(completer.predict_proba(rows, cols))[:, position])
