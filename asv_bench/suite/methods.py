"""Time, memory and held-out error of every registered method, at its defaults, on one thread."""

import math

import discretemc as dmc
from discretemc.evaluation import score
from discretemc.registry import resolve

from . import inputs


class _EveryMethod:
    params = (dmc.available(), inputs.SPLITS)
    param_names = ("method", "data")
    repeat = (2, 20, 3.0)  # fits take from a millisecond to a minute

    def setup(self, method, data):
        try:
            self.model = resolve(method, random_state=0, n_jobs=1, progress=False)
        except dmc.PluginError as error:
            cause = error.__cause__
            if isinstance(cause, ImportError) and not str(cause.name).startswith("discretemc"):
                raise NotImplementedError("an optional library is absent") from error  # a skip
            raise
        self.train, self.test = inputs.split(data)


class Fit(_EveryMethod):
    def time_fit(self, method, data):
        self.model.fit(self.train)

    def peakmem_fit(self, method, data):
        self.model.fit(self.train)


class Predict(_EveryMethod):
    def setup(self, method, data):
        if not hasattr(self, "cells"):  # setup comes before every repeat, and one fit will do
            super().setup(method, data)
            self.model.fit(self.train)
            self.cells = self.test.rows, self.test.cols

    def time_predict(self, method, data):
        self.model.predict(*self.cells)


class Error(_EveryMethod):
    unit = "RMSE"

    def _scores(self):
        self.model.fit(self.train)
        return score(self.model, self.test, train=self.train)

    def track_rmse(self, method, data):
        return self._scores()["rmse"]

    def track_discrete_rmse(self, method, data):
        return math.nan if self.train.levels is None else self._scores()["discrete_rmse"]
