"""The races, by section. To add a section, write a generator of races under ``@section``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

import discretemc as dmc
from benchmarks import calls
from benchmarks.data import Data, Split
from benchmarks.racing import Contender, Race, completing, folding_in, ours, peer, stopwatch

Section = Callable[[Data], Iterator[Race]]
SECTIONS: dict[str, Section] = {}

MOVIELENS = ("ml-100k", "ml-1m")
# Tuned on a slice of the training entries. The adapters' defaults are those for ml-100k.
PEER_SETTINGS = {
    ("libmf", "ml-1m"): {"regularization": 0.07},
    ("smurff", "ml-1m"): {"precision": 1.4},
    ("cmfrec", "ml-1m"): {"regularization": 0.08, "per_entry": True},
    ("r-softimpute", "ml-1m"): {"rank": 10},
}
SHORT_RANKS = (7, 15)
SHORT_SWEEPS = (4, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64)
SAFETY = 0.997  # the first setting to tie on a small slice is often just lucky


def section(races: Section) -> Section:
    SECTIONS[races.__name__] = races
    return races


def tuned(name: str, split: Split, threads: int = 1) -> Contender | None:
    return peer(name, split, threads, **PEER_SETTINGS.get((name, split.name), {}))


def fit_race(split: Split, own: Contender, rival: Contender | None, target: float | None) -> Race:
    return Race("fit", split.name, own, rival, target, plotted=True)


def shortest_run_as_good_as(name: str, split: Split) -> dict[str, int]:
    """The quickest rank and sweeps with which ordinal matches that peer, on a slice of train."""
    tuning = split.for_tuning()
    if not (rival := tuned(name, tuning)):
        return {}
    rival.run()
    goal = SAFETY * rival.scores()["rmse"]
    matches = []
    for rank in SHORT_RANKS:
        for n_sweeps in SHORT_SWEEPS:
            contender = ours("ordinal", tuning, rank=rank, n_sweeps=n_sweeps)
            seconds = contender.run()
            if contender.scores()["rmse"] <= goal:
                matches.append((seconds, {"rank": rank, "n_sweeps": n_sweeps}))
                break
    return min(matches, key=lambda match: match[0])[1] if matches else {}


@section
def odmc(data: Data) -> Iterator[Race]:
    """ODMC against LIBMF on one thread and on two, and against Surprise."""
    for split in map(data.real, MOVIELENS):
        yield fit_race(split, ours("odmc", split), tuned("libmf", split), 2)
        yield Race(
            "fit", split.name, ours("odmc", split, 2), tuned("libmf", split, 2), 2, threads=2
        )
        yield fit_race(split, ours("odmc", split), tuned("surprise", split), None)


@section
def updates(data: Data) -> Iterator[Race]:
    """ODMC against LIBMF at the same rank and number of epochs: the ratio of updates a second."""
    split = data.real("ml-1m")
    for rank, n_threads in product((16, 32), (1, 2)):
        settings = {"rank": rank, "n_epochs": 30}
        rival = peer("libmf", split, n_threads, regularization=0.07, **settings)
        own = ours("odmc", split, n_threads, **settings)
        yield Race("30 epochs", split.name, own, rival, 2, n_threads)


@section
def ordinal(data: Data) -> Iterator[Race]:
    """The default fit against myFM."""
    for split in map(data.real, MOVIELENS):
        yield fit_race(split, ours("ordinal", split), tuned("myfm", split), 10)


@section
def short(data: Data) -> Iterator[Race]:
    """Ordinal with just enough sweeps to be as accurate as SMURFF, and as cmfrec."""
    for split, (name, target) in product(map(data.real, MOVIELENS), (("smurff", 3), ("cmfrec", 2))):
        own = ours("ordinal", split, **shortest_run_as_good_as(name, split))
        yield fit_race(split, own, tuned(name, split), target)


@section
def surveys(data: Data) -> Iterator[Race]:
    """dmc.complete against IterativeImputer."""
    for name, target in (("bfi", 1), ("spi", 3)):
        split = data.real(name)
        own, rival = completing("ordinal", split), tuned("iterative", split)
        yield Race("fill all gaps", split.name, own, rival, target)


@section
def rlmc(data: Data) -> Iterator[Race]:
    """RLMC at a given rank against IterativeImputer."""
    for rank in (2, 3):
        for split in (data.real("powerof10"), data.tall(rank)):
            own, rival = completing("rlmc", split, rank=rank), tuned("iterative", split)
            yield Race("fill all gaps", split.name, own, rival, 20)


@section
def softimpute(data: Data) -> Iterator[Race]:
    """softimpute against R's: both given their settings, and ours choosing its own on the clock."""
    for split in map(data.real, MOVIELENS):
        train = dmc.Observations.from_frame(split.train)
        chosen = dmc.create("softimpute", random_state=0, progress=False).fit(train)
        settings = {"rank": chosen.rank_, "regularization": round(chosen.regularization_, 1)}
        rival = tuned("r-softimpute", split)
        yield Race("fit", split.name, ours("softimpute", split, **settings), rival, 3)
        yield fit_race(split, ours("softimpute", split), rival, None)


def top_columns(
    left: np.ndarray, right: np.ndarray, seen: dmc.Observations, count: int
) -> np.ndarray:
    """The plain NumPy way: each row's best unseen columns, best first."""
    losses = -left @ right.T
    losses[seen.row_codes, seen.col_codes] = np.inf
    best = np.argpartition(losses, count, axis=1)[:, :count]
    return np.take_along_axis(best, np.take_along_axis(losses, best, axis=1).argsort(), axis=1)


@section
def recommend(data: Data) -> Iterator[Race]:
    """The top ten for every user against NumPy on the same factors."""
    split = data.real("ml-1m")
    seen = dmc.Observations.from_frame(split.train)
    for n_threads in (1, 2):
        model = dmc.ODMC(random_state=0, n_jobs=n_threads, progress=False).fit(seen)
        own = stopwatch(partial(model.recommend, seen.row_labels, n=10, by="value"))
        plain = stopwatch(partial(top_columns, *model.low_rank(), seen, 10))
        rivals = Contender("recommend", own), Contender("NumPy argpartition", plain)
        yield Race("top 10", split.name, *rivals, 2, n_threads)


@section
def updating(data: Data) -> Iterator[Race]:
    """Folding in a fifth of the users against fitting again, scored on those users."""
    split = data.real("ml-100k")
    is_new = split.train["row"] % 5 == 0
    old, new = (dmc.Observations.from_frame(split.train[part]) for part in (~is_new, is_new))
    theirs = Split(split.name, split.train, split.test[split.test["row"] % 5 == 0])
    for name in ("ordinal", "odmc", "rlmc"):
        refit = replace(ours(name, theirs), label=f"{name} fitted again")
        yield Race("new users", split.name, folding_in(name, old, new, theirs), refit, 20)


@section
def threads(data: Data) -> Iterator[Race]:
    """Two threads against one."""
    split = data.real("ml-1m")
    for name in ("odmc", "ordinal"):
        alone = replace(ours(name, split, 1), label=f"{name} on one thread")
        yield Race("fit", split.name, ours(name, split, 2), alone, 1.7, threads=2)


for races in (calls.complete, calls.starting, calls.fitted, calls.files):
    section(races)
