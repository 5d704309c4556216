"""cmfrec's collective matrix factorisation."""

import numpy as np
from cmfrec import CMF

import discretemc as dmc
from discretemc_peers.base import FactorPeer, as_sparse, seed, threads


class Cmfrec(FactorPeer):
    """cmfrec: alternating least squares with biases and implicit features.

    With ``per_entry``, a row's or column's penalty is multiplied by its number of entries.
    """

    def __init__(
        self,
        rank: int = 40,
        *,
        regularization: float = 14.0,
        per_entry: bool = False,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.per_entry = per_entry
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_codes(self, observations: dmc.Observations) -> None:
        model = CMF(
            k=self.rank,
            lambda_=self.regularization,
            scale_lam=self.per_entry,
            add_implicit_features=True,
            precompute_for_predictions=False,
            random_state=seed(self.random_state),
            nthreads=threads(self.n_jobs),
        )
        matrix = as_sparse(observations, observations.values.astype(np.float32))
        with self.timing():
            model.fit(matrix)
        self.keep(model.A_, model.B_, model.glob_mean_ + model.user_bias_, model.item_bias_)
