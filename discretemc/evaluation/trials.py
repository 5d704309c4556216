"""Fit and score several candidates on the same splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from discretemc._utils.progress import with_progress
from discretemc.core.protocol import offers
from discretemc.core.wrapping import for_trial
from discretemc.evaluation.scoring import fit_and_score
from discretemc.evaluation.splitting import Split


@dataclass
class Outcome:
    """One candidate's scores on every split, or else why it failed."""

    runs: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""


def run_trials(
    candidates: Sequence[Callable[[], Any]],
    folds: Sequence[Split],
    description: str,
    progress: bool,
    *,
    raises: bool = False,
    **options: Any,
) -> list[Outcome]:
    """The outcome of each candidate, which is a function that makes an unfitted completer.

    A candidate that fails on a split is not tried again. With ``raises``, its error is raised.
    ``options`` go to ``score``.
    """
    outcomes = [Outcome() for _ in candidates]
    # One split at a time, as each holds a copy of the entries.
    trials = ((fold, *pair) for fold in folds for pair in zip(candidates, outcomes, strict=True))
    n_trials = len(folds) * len(candidates)
    for fold, make, outcome in with_progress(trials, description, progress, n_trials):
        if outcome.error:
            continue
        try:
            outcome.runs.append(_run(for_trial(make()), fold, options))
        except Exception as error:
            if raises:
                raise
            # A mean over the other splits could not be set beside a mean over all of them.
            outcome.runs, outcome.error = [], f"{type(error).__name__}: {error}"
    return outcomes


def _run(completer: Any, fold: Split, options: dict[str, Any]) -> dict[str, Any]:
    scores = fit_and_score(completer, *fold, **options)
    return scores | {"params": completer.best_params_} if offers(completer, "tuning") else scores
