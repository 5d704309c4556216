"""implicit's alternating least squares."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares

import discretemc as dmc
from discretemc_peers.base import FactorPeer, as_sparse, seed, threads


class ImplicitALS(FactorPeer):
    """implicit: weighted alternating least squares on which cells are observed. A pure ranker.

    An entry's confidence is ``alpha``, times ``log(1 + value)`` if ``uses_counts``.
    """

    is_ranker = True

    def __init__(
        self,
        rank: int = 100,
        *,
        regularization: float = 0.01,
        alpha: float = 1.0,
        uses_counts: bool = False,
        n_iterations: int = 15,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.alpha = alpha
        self.uses_counts = uses_counts
        self.n_iterations = n_iterations
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_codes(self, observations: dmc.Observations) -> None:
        model = AlternatingLeastSquares(
            factors=self.rank,
            regularization=self.regularization,
            alpha=self.alpha,
            iterations=self.n_iterations,
            num_threads=threads(self.n_jobs),
            random_state=seed(self.random_state),
        )
        values = observations.values
        weights = np.log1p(values) if self.uses_counts else np.ones(len(values))
        matrix = as_sparse(observations, weights.astype(np.float32)).tocsr()
        with self.timing():
            model.fit(matrix, show_progress=False)
        self.keep(model.user_factors, model.item_factors)

    def low_rank(self) -> tuple[np.ndarray, np.ndarray]:
        return self.left_, self.right_
