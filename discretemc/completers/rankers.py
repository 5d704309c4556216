"""Baselines that rank columns and estimate no values."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from discretemc._utils.arrays import Codes, Floats, Reals, Singles, slices
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_number
from discretemc.core.base import BaseCompleter, FoldInCompleter
from discretemc.data.lines import batches_of_rows
from discretemc.data.observations import Observations
from discretemc.ranking.feedback import feedback_of, histories_of

MOST_EASE_COLUMNS = 30_000
_CELLS_AT_ONCE = 2**22


class Popular(BaseCompleter):
    """Ranks columns by their number of entries, alike for every row.

    References
    ----------
    Canamares and Castells (2018). Should I follow the crowd? A probabilistic analysis of the
    effectiveness of popularity in recommender systems. SIGIR.

    Examples
    --------
    >>> import discretemc as dmc
    >>> clicks = dmc.Observations(["al", "bo", "bo"], ["up", "up", "it"], [1, 1, 1])
    >>> dmc.Popular().fit(clicks).recommend("cy")["col"].tolist()
    ['up', 'it']
    """

    is_ranker = True
    handles_unknown = True

    def fit_codes(self, observations: Observations) -> None:
        """The entries are the whole model."""

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return np.where(cols < 0, 0.0, self.observations_.col_counts[cols])

    def low_rank(self) -> tuple[Reals, Reals]:
        seen = self.fitted_observations()
        return np.ones((seen.shape[0], 1)), seen.col_counts[:, None].astype(np.float64)


class EASE(FoldInCompleter):
    """Ranks columns by a ridge regression of each column's picks on those of all the others.

    It keeps a weight for each pair of columns, so it refuses more than 30,000 columns.

    Parameters
    ----------
    regularization : float
        The ridge penalty.

    Attributes
    ----------
    weights_ : float32 array
        ``weights_[a, b]`` is what having picked column a adds to the score of column b.

    References
    ----------
    Steck (2019). Embarrassingly shallow autoencoders for sparse data.

    Examples
    --------
    >>> import discretemc as dmc
    >>> baskets = dmc.Observations([0, 0, 1, 2, 3, 4], list("abccca"), [1] * 6)
    >>> dmc.EASE().fit(baskets).recommend(4, n=1)["col"].tolist()
    ['b']
    """

    is_ranker = True

    weights_: Singles

    def __init__(self, regularization: float = 400.0) -> None:
        self.regularization = regularization

    def _picks(self, observations: Observations, rows: Codes) -> sparse.csr_array:
        histories = histories_of(observations)
        offsets, entries = histories.select(rows)
        values = observations.values[histories.order[entries]]
        weights = feedback_of(self.observations_).weights(values)
        shape = len(rows), observations.shape[1]
        return sparse.csr_array((weights, histories.others[entries], offsets), shape)

    def fit_codes(self, observations: Observations) -> None:
        ridge = check_number("regularization", self.regularization, 0, strict=True)
        n_rows, n_cols = observations.shape
        if n_cols > MOST_EASE_COLUMNS:
            raise ValueError(
                f"ease keeps a weight for each pair of columns, so it takes at most "
                f"{MOST_EASE_COLUMNS:,} columns, not {n_cols:,}; any other method can recommend"
            )
        require_memory(5 * n_cols**2, f"ease on {n_cols:,} columns")
        picks = self._picks(observations, np.arange(n_rows, dtype=np.int32))
        by_col, blocks = picks.T.tocsr(), slices(n_cols, max(1, _CELLS_AT_ONCE // n_cols))
        gram = np.empty((n_cols, n_cols), np.float32)
        for block in blocks:
            gram[block] = (by_col[block] @ picks).toarray()
        gram.flat[:: n_cols + 1] += ridge
        root, failure = lapack.spotrf(gram.T, overwrite_a=True)
        if failure:
            raise ValueError(f"a regularization of {ridge} is too small for these entries")
        inverse = lapack.spotri(root, overwrite_c=True)[0].T  # its lower triangle
        for block in blocks:
            inverse[block] += np.tril(inverse[:, block], -1 - block.start).T
        inverse /= -inverse.diagonal().copy()
        np.fill_diagonal(inverse, 0)
        self.weights_ = inverse

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return self._scores(self.observations_, rows, cols)

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        scores = self.estimate_unplaced(rows, cols)
        is_placed = (known.row_counts[rows] > 0) & (scores > 0)
        scores[is_placed] = self._scores(known, rows[is_placed], cols[is_placed])
        return scores

    def _scores(self, observations: Observations, rows: Codes, cols: Codes) -> Floats:
        scores, step = np.empty(len(rows)), max(1, _CELLS_AT_ONCE // len(self.weights_))
        for batch, cells, lines in batches_of_rows(rows, step):
            whole_rows = self._picks(observations, batch) @ self.weights_
            scores[cells] = whole_rows[lines, cols[cells]]
        return scores
