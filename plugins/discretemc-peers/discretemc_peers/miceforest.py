"""miceforest: chained equations on LightGBM."""

import warnings

import numpy as np
import pandas as pd
from miceforest import ImputationKernel

from discretemc_peers.base import TablePeer, seed, threads


class MiceForest(TablePeer):
    """miceforest, with its predictions as the fills in place of matched donors."""

    def __init__(
        self,
        n_rounds: int = 3,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fill(self, table: np.ndarray, gaps: np.ndarray, is_nominal: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(np.where(gaps, np.nan, table)).add_prefix("x")
        frame = frame.astype(dict.fromkeys(frame.columns[is_nominal], "category"))
        with warnings.catch_warnings(action="ignore"):  # of rare categories
            kernel = ImputationKernel(
                frame, mean_match_candidates=0, random_state=seed(self.random_state)
            )
            kernel.mice(self.n_rounds, num_threads=threads(self.n_jobs))
            return kernel.complete_data().to_numpy(np.float64)
