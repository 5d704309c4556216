"""Contenders, and the timing of several side by side."""

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from threadpoolctl import threadpool_limits

import discretemc as dmc
from benchmarks.data import Split
from discretemc.evaluation import score
from discretemc.registry import resolve

ERRORS = ("rmse", "discrete_rmse")
ENOUGH_SECONDS = 5.0  # a contender that has run this long in all is not repeated


@dataclass(frozen=True)
class Contender:
    """``run`` does the job once and gives its seconds; ``scores`` then gives its errors."""

    label: str
    run: Callable[[], float]
    scores: Callable[[], dict[str, float]] = dict


def stopwatch(job: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        started = perf_counter()
        job()
        return perf_counter() - started

    return run


def _model(name: str, threads: int, params: dict[str, Any]) -> Any:
    return resolve(dmc.create(name, **params), random_state=0, n_jobs=threads, progress=False)


def _label(name: str, params: dict[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in params.items())])


def _scores(model: Any, split: Split) -> dict[str, float]:
    return score(model, dmc.Observations.from_frame(split.test))


def ours(name: str, split: Split, threads: int = 1, **params: Any) -> Contender:
    """One of our fits, timed from raw ids."""
    model = _model(name, threads, params)
    run = stopwatch(lambda: model.fit(dmc.Observations.from_frame(split.train)))
    return Contender(_label(name, params), run, lambda: _scores(model, split))


def completing(name: str, split: Split, **params: Any) -> Contender:
    """``dmc.complete`` on one thread, from the wide table to the filled one."""
    table, model = split.table(), _model(name, 1, params)
    run = stopwatch(lambda: dmc.complete(table, model))
    return Contender(_label(name, params), run, lambda: _scores(model.fit(table), split))


def folding_in(name: str, old: dmc.Observations, new: dmc.Observations, split: Split) -> Contender:
    """``partial_fit`` on one thread, each time from the same fitted model."""
    fitted = _model(name, 1, {}).fit(old)

    def update() -> Any:
        return copy.copy(fitted).partial_fit(new)

    return Contender(f"{name} partial_fit", stopwatch(update), lambda: _scores(update(), split))


def peer(name: str, split: Split, threads: int = 1, **params: Any) -> Contender | None:
    """A peer's own fit, on input already in its format. None if it is not installed."""
    try:
        model = _model(name, threads, params)
    except (dmc.PluginError, ValueError) as error:  # the library is absent, or its adapter is
        print(f"skipped: {error}", file=sys.stderr)
        return None
    train = dmc.Observations.from_frame(split.train)
    return Contender(
        _label(name, params), lambda: model.fit(train).peer_seconds_, lambda: _scores(model, split)
    )


@dataclass(frozen=True)
class Race:
    """Our contender and a rival at one job. Without a rival it is only a point of the plot.

    ``target`` is how many times faster we aim to be. ``plotted`` puts both on the plot of error
    against time.
    """

    job: str
    data: str
    ours: Contender
    rival: Contender | None = None
    target: float | None = None
    threads: int = 1
    plotted: bool = False

    def run(self, repeats: int) -> dict[str, Any]:
        """Each one's fastest run and its errors. They take turns, so that a drift reaches both."""
        sides = {"ours": self.ours} | ({"rival": self.rival} if self.rival else {})
        runs: dict[str, list[float]] = {side: [] for side in sides}
        with threadpool_limits(self.threads):
            for _ in range(repeats):
                for side, contender in sides.items():
                    if sum(runs[side]) < ENOUGH_SECONDS:
                        runs[side].append(contender.run())
        result = {
            key: getattr(self, key) for key in ("job", "data", "threads", "target", "plotted")
        }
        result |= dict.fromkeys(["rival", "rival_seconds", *(f"rival_{e}" for e in ERRORS)])
        for side, contender in sides.items():
            scores = contender.scores()
            result |= {side: contender.label, f"{side}_seconds": min(runs[side])}
            result |= {f"{side}_{error}": scores.get(error) for error in ERRORS}
        return result
