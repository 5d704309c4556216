"""Held-out ranking error of ``recommend``, as 1 - NDCG@10, since asv takes lower to be better."""

import numpy as np

import discretemc as dmc
from discretemc.registry import resolve

from . import inputs


def _split(name):
    """Real ratings, or generated ones of which each row gave those that it rates higher."""
    if name != "chosen":
        return inputs.split(name)
    frame, rng = inputs.reals(600, 200, 1.0, rank=5), np.random.default_rng(2)
    frame = frame[frame["value"] + rng.normal(0, 0.7, len(frame)) > 1.3]
    frame = frame.assign(value=inputs.stars(frame["value"] - 1.3))
    is_test = rng.random(len(frame)) < 0.25
    return dmc.Observations.from_frame(frame[~is_test]), dmc.Observations.from_frame(frame[is_test])


class RankingError:
    params = (
        inputs.cases("odmc", "ordinal", "popular", "ease"),
        inputs.cases("chosen", *(["ml-100k"] if inputs.REAL_DATA else [])),
    )
    param_names = ("method", "data")
    unit = "1 - NDCG@10"

    def setup(self, method, data):
        if method not in dmc.available():
            raise NotImplementedError("this commit does not have the method")  # a skip
        train, self.test = _split(data)
        self.model = resolve(method, random_state=0, n_jobs=1, progress=False).fit(train)

    def track_ranking_error(self, method, data):
        """Worked out here, so that every commit is measured in the same way."""
        liked = self.test.to_frame().query("value >= 4")
        n_liked = liked["row"].value_counts()
        lists = self.model.recommend(n_liked.index, 10)
        hits = lists.assign(place=lists.groupby("row").cumcount()).merge(liked, on=["row", "col"])
        gains = 1 / np.log2(np.arange(10) + 2)
        best = gains.cumsum()[n_liked[hits["row"]].clip(upper=10) - 1]
        return float(1 - (gains[hits["place"]] / best).sum() / len(n_liked))
