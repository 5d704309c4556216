"""missForest (Stekhoven and Bühlmann 2012), on scikit-learn's random forests."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from discretemc_peers.base import TablePeer, seed, threads


class MissForest(TablePeer):
    """missForest: each column in turn from a random forest on the others, for several rounds."""

    def __init__(
        self,
        n_trees: int = 100,
        n_rounds: int = 4,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_trees = n_trees
        self.n_rounds = n_rounds
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fill(self, table: np.ndarray, gaps: np.ndarray, is_nominal: np.ndarray) -> np.ndarray:
        settings = {"max_features": "sqrt", "random_state": seed(self.random_state)}
        blocks = [_features(*pair) for pair in zip(table.T, is_nominal, strict=True)]
        order = [col for col in np.argsort(gaps.sum(axis=0), kind="stable") if gaps[:, col].any()]
        for col in order * self.n_rounds:
            others, is_gap = np.hstack(blocks[:col] + blocks[col + 1 :]), gaps[:, col]
            kind = RandomForestClassifier if is_nominal[col] else RandomForestRegressor
            forest = kind(self.n_trees, n_jobs=threads(self.n_jobs), **settings)
            forest.fit(others[~is_gap], table[~is_gap, col])
            # Threads would add the trees' answers in any order.
            table[is_gap, col] = forest.set_params(n_jobs=1).predict(others[is_gap])
            blocks[col] = _features(table[:, col], is_nominal[col])
        return table


def _features(column: np.ndarray, is_nominal: bool) -> np.ndarray:
    return column[:, None] == np.unique(column) if is_nominal else column[:, None]
