"""The conformance kit: what every completer must do, as checks to run on your own."""

from collections.abc import Callable, Iterable
from typing import Any

from discretemc.core.protocol import offers
from discretemc.registry import resolve
from discretemc.testing import fitting, optional, ranking, required

__all__ = ["check_completer", "checks_for", "parametrize_with_checks"]

Check = Callable[[Any], None]

CHECK_OF_ABILITY: dict[str, Check] = {
    "estimates": optional.check_estimates,
    "levels": optional.check_legal_levels,
    "probabilities": optional.check_probabilities,
    "intervals": optional.check_intervals,
    "updates": optional.check_updates,
    "new rows": optional.check_new_rows,
    "draws": optional.check_draws,
    "chains": optional.check_chains,
    "fold-in": optional.check_fold_in,
    "categories": optional.check_categories,
    "losses": optional.check_losses,
    "features": fitting.check_features,
    "cluster": fitting.check_cluster_fit,
    "recommendations": ranking.check_recommendations,
    "ranking": ranking.check_ranking,
    "liking": ranking.check_liking,
    "factors": ranking.check_low_rank,
    "screening": ranking.check_screening,
}


def checks_for(completer: Any) -> list[Check]:
    """The checks that apply to a completer, given what it can do.

    Each takes a name, class or instance, works on copies of it, and raises if it fails.

    Examples
    --------
    >>> optional.check_probabilities in checks_for("ordinal")
    True
    """
    instance = resolve(completer)
    found = [check for ability, check in CHECK_OF_ABILITY.items() if offers(instance, ability)]
    saving = [optional.check_saving] if optional.can_be_saved(instance) else []
    return [*required.CHECKS, fitting.check_fitted_attributes, *found, *saving]


def check_completer(completer: Any) -> None:
    """Run every check that applies to a completer.

    Parameters
    ----------
    completer : str, type or Completer
        A registered name, a class or an instance. An instance is left as it is.

    Raises
    ------
    AssertionError
        Naming each check that failed, and why. Its cause holds their tracebacks.

    Examples
    --------
    >>> check_completer("doublemean")
    """
    failures: dict[str, Exception] = {}
    for check in checks_for(completer):
        try:
            check(completer)
        except Exception as error:
            failures[check.__name__] = error
    if failures:
        lines = [f"  {name}: {type(error).__name__}: {error}" for name, error in failures.items()]
        message = "\n".join([f"{_label(completer)} does not conform:", *lines])
        raise AssertionError(message) from ExceptionGroup("failed checks", [*failures.values()])


def parametrize_with_checks(completers: Iterable[Any]) -> Any:
    """A pytest decorator that makes one test of each check of each completer.

    Examples
    --------
    >>> @parametrize_with_checks(["doublemean", "twofactor"])
    ... def test_conforms(completer, check):
    ...     check(completer)
    """
    import pytest  # a lazy import would make help() on this module need it

    cases = [
        pytest.param(completer, check, id=f"{_label(completer)}-{check.__name__}")
        for completer in completers
        for check in checks_for(completer)
    ]
    return pytest.mark.parametrize(("completer", "check"), cases)


def _label(completer: Any) -> str:
    if isinstance(completer, str):
        return completer
    return getattr(completer, "__name__", type(completer).__name__)
