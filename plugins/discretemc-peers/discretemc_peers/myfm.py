"""myFM's ordered probit factorisation machine."""

import io
from contextlib import redirect_stderr
from typing import Any

import numpy as np
from myfm import MyFMOrderedProbit, RelationBlock
from scipy import sparse
from scipy.special import ndtr

import discretemc as dmc
from discretemc_peers.base import Peer, as_sparse, products, seed, with_offsets


class MyFM(Peer):
    """myFM: Bayesian ordered probit, with implicit features on both sides. Needs one scale."""

    handles_unknown = True

    def __init__(
        self,
        rank: int = 10,
        *,
        n_sweeps: int = 200,
        implicit: bool = True,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.rank = rank
        self.n_sweeps = n_sweeps
        self.implicit = implicit
        self.random_state = random_state

    def fit_codes(self, observations: dmc.Observations) -> None:
        if len(observations.scales) > 1 or len(seen := np.unique(observations.values)) < 2:
            raise ValueError("myfm needs one scale for all columns, with two or more levels seen")
        if observations.levels is None:
            raise ValueError("myfm needs levels, but these values are real numbers")
        pattern = as_sparse(observations, np.ones(len(observations)))
        groups = [self._feature_groups(side) for side in (pattern.tocsr(), pattern.T.tocsr())]
        row_features, col_features = (sparse.hstack(side, "csr") for side in groups)
        blocks = [
            RelationBlock(observations.row_codes, row_features),
            RelationBlock(observations.col_codes, col_features),
        ]
        classes = seen.searchsorted(observations.values)
        model = MyFMOrderedProbit(self.rank, random_seed=seed(self.random_state))
        with redirect_stderr(io.StringIO()), self.timing():  # it always shows a progress bar
            model.fit(
                None,
                classes,
                X_rel=blocks,
                n_iter=self.n_sweeps,
                group_shapes=[group.shape[1] for side in groups for group in side],
            )
        self.seen_levels_ = seen
        self.draws_ = [
            _as_factors(fm, row_features, col_features) for fm in model.predictor_.samples
        ]

    def _feature_groups(self, pattern: sparse.csr_matrix) -> list[sparse.csr_matrix]:
        """Each line's identity, and which cells it has."""
        identity = sparse.identity(pattern.shape[0], format="csr")
        weights = sparse.diags(pattern.getnnz(axis=1).clip(1) ** -0.5)
        return [identity, weights @ pattern] if self.implicit else [identity]

    def _chances(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The posterior probability of each level that was seen."""
        at_most = np.zeros((len(rows), len(self.seen_levels_) - 1))
        for left, right, cutpoints in self.draws_:
            at_most += ndtr(cutpoints - products(left, right, rows, cols)[:, None])
        return np.diff(at_most / len(self.draws_), prepend=0, append=1)

    def estimate_codes(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return self._chances(rows, cols) @ self.seen_levels_

    def predict_proba(self, rows: Any, cols: Any) -> np.ndarray:
        """The probability of each of ``levels_``, one cell a line."""
        of_seen = self._chances(*self.fitted_observations().encode(rows, cols))
        chances = np.zeros((len(of_seen), len(self.levels_)))
        chances[:, self.levels_.searchsorted(self.seen_levels_)] = of_seen
        return chances


def _as_factors(
    fm: Any, row_features: sparse.csr_matrix, col_features: sparse.csr_matrix
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One draw of the machine as two factors, whose last lines serve code -1, and cutpoints."""

    def side(features: sparse.csr_matrix, own: slice) -> tuple[np.ndarray, np.ndarray]:
        factors = features @ fm.V[own]
        own_pairs = (factors**2 - features.power(2) @ fm.V[own] ** 2).sum(axis=1) / 2
        offsets = features @ fm.w[own] + own_pairs
        return np.pad(factors, ((0, 1), (0, 0))), np.append(offsets, 0)

    split = row_features.shape[1]
    left, row_offsets = side(row_features, slice(split))
    right, col_offsets = side(col_features, slice(split, None))
    return *with_offsets(left, right, fm.w0 + row_offsets, col_offsets), np.array(fm.cutpoints[0])
