"""Surprise's SVD."""

import numpy as np
import pandas as pd
from surprise import SVD, Dataset, Reader

import discretemc as dmc
from discretemc_peers.base import FactorPeer, seed


class Surprise(FactorPeer):
    """Surprise's SVD: stochastic gradient descent with biases, at its own defaults."""

    def __init__(
        self,
        rank: int = 100,
        *,
        regularization: float = 0.02,
        n_epochs: int = 20,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.n_epochs = n_epochs
        self.random_state = random_state

    def fit_codes(self, observations: dmc.Observations) -> None:
        rows, cols, values = observations.row_codes, observations.col_codes, observations.values
        frame = pd.DataFrame({"row": rows, "col": cols, "value": values})
        reader = Reader(rating_scale=(values.min(), values.max()))
        ratings = Dataset.load_from_df(frame, reader).build_full_trainset()
        model = SVD(
            n_factors=self.rank,
            n_epochs=self.n_epochs,
            reg_all=self.regularization,
            random_state=seed(self.random_state),
        )
        with self.timing():
            model.fit(ratings)
        # A row or column with no entry has no id in Surprise, and is never asked for.
        users = [ratings.to_inner_uid(i) if n else 0 for i, n in enumerate(observations.row_counts)]
        items = [ratings.to_inner_iid(j) if n else 0 for j, n in enumerate(observations.col_counts)]
        self.keep(
            model.pu[users], model.qi[items], ratings.global_mean + model.bu[users], model.bi[items]
        )
