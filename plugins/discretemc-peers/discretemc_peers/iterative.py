"""scikit-learn's IterativeImputer."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer

import discretemc as dmc
from discretemc_peers.base import Peer

MOST_COLUMNS = 500


class Iterative(Peer):
    """scikit-learn's IterativeImputer: each column regressed on the others, up to 500 of them."""

    def __init__(self, max_iter: int = 10) -> None:
        self.max_iter = max_iter

    def fit_codes(self, observations: dmc.Observations) -> None:
        if observations.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"iterative takes at most {MOST_COLUMNS} columns, not {observations.shape[1]:,}: "
                "its time grows with the cube of their number"
            )
        table = observations.to_array()
        imputer = IterativeImputer(max_iter=self.max_iter, keep_empty_features=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), self.timing():
            self.filled_ = imputer.fit_transform(table)

    def estimate_codes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return self.filled_[rows, cols]
