"""How the papers tune and score a method. Each protocol gives one record for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from sklearn.model_selection import ParameterGrid

import discretemc as dmc
from discretemc.evaluation import (
    GridSearch,
    cross_validate,
    holdout,
    mae,
    rmse,
    score,
    splits,
    threshold_curve,
)
from discretemc.registry import class_of, resolve
from papers import data

Records = list[dict[str, Any]]

NOISES = tuple(step / 20 for step in range(1, 11))
_TUNING_SHARE = 0.15
_ERRORS = {"rmse": rmse, "mae": mae}


@dataclass(frozen=True)
class Row:
    """A line of a table: a registered method, its fixed and tuned parameters, and its label."""

    label: str
    method: str
    params: dict[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    as_in_paper: bool = False
    strategy: str | None = None

    def build(self, **tuned: Any) -> Any:
        cls: Any = class_of(self.method)
        completer = (cls.paper if self.as_in_paper else cls)(**self.params, **tuned)
        if self.strategy:
            completer = dmc.create(self.strategy, completer=completer)
        return resolve(completer, random_state=0, n_jobs=1, progress=False)

    def untuned(self) -> Row:
        """The same row with the middle value of each list in its grid."""
        middles = {name: [values[len(values) // 2]] for name, values in self.grid.items()}
        return replace(self, grid=middles)


@dataclass(frozen=True)
class Holdouts:
    """The ODMC paper: five random splits, scored on levels, with a tuned threshold.

    The parameters and the threshold are chosen together on a slice of each training set.
    """

    dataset: str
    test_size: float

    def run(self, row: Row, quick: bool) -> Records:
        entries = data.load(self.dataset, quick)
        folds = splits(entries, 2 if quick else 5, test_size=self.test_size)
        return [self._run_split(row, *fold) for fold in folds]

    def _run_split(self, row: Row, train: dmc.Observations, test: dmc.Observations) -> dict:
        is_discrete = row.build().discrete
        params: dict[str, Any] = {}
        if row.grid or not is_discrete:
            kept, held = holdout(train, _TUNING_SHARE)
            trials = [
                (error, setting, fraction)
                for setting in ParameterGrid(row.grid)
                for fraction, error in _scores(row.build(**setting).fit(kept), held)["rmse"].items()
            ]
            _, params, threshold = min(trials, key=lambda trial: trial[0])
        scores = _scores(row.build(**params).fit(train), test)
        if is_discrete:
            return scores.iloc[0].to_dict() | {"params": params}
        return scores.loc[threshold].to_dict() | {
            "params": params | {"threshold": threshold},
            "curve": scores["rmse"].tolist(),
        }


def _scores(model: Any, test: dmc.Observations) -> pd.DataFrame:
    """Errors of levels: at each threshold, or in one line if the model has its own."""
    if model.discrete:
        predictions = model.predict(test.rows, test.cols)
        errors = {name: error(test.values, predictions) for name, error in _ERRORS.items()}
        return pd.DataFrame([errors])
    curve = threshold_curve(model, test)
    return pd.DataFrame({name: curve[f"discrete_{name}"] for name in _ERRORS})


@dataclass(frozen=True)
class NestedFolds:
    """The RLMC paper: five folds, each tuned by three of its own, scored on real values."""

    dataset: str

    def run(self, row: Row, quick: bool) -> Records:
        method = (
            GridSearch(row.build(), row.grid, cv=2 if quick else 3) if row.grid else row.build()
        )
        entries = data.load(self.dataset, quick)
        runs = cross_validate(method, entries, cv=2 if quick else 5, n_jobs=1, progress=False)
        return runs.filter([*_ERRORS, "params"]).to_dict("records")


@dataclass(frozen=True)
class NoiseSweep:
    """The RLMC paper's Figure 1: generated matrices under more and more noise."""

    shape: tuple[int, int]
    rank: int
    known: float
    n_matrices: int

    def run(self, row: Row, quick: bool) -> Records:
        shape = (min(self.shape[0], 150), min(self.shape[1], 40)) if quick else self.shape
        records = []
        for noise in NOISES[::9] if quick else NOISES:
            for seed in range(1 if quick else self.n_matrices):
                train, test = data.noisy_product(shape, self.rank, self.known, noise, seed)
                scores = score(row.build().fit(train), test)
                records.append({"noise": noise} | {name: scores[name] for name in _ERRORS})
        return records
