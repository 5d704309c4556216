"""How likely a row is to pick each column, from the pattern of the entries alone.

A row's history is smoothed through the leading singular vectors of the pattern, in which busy rows
and popular columns count for less. Each direction is shrunk by how near it is to the noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from discretemc import _kernels
from discretemc._utils.arrays import Codes, Floats, Offsets, Singles
from discretemc._utils.caching import once_per_object
from discretemc._utils.memory import require_memory
from discretemc._utils.threads import single_threaded_blas
from discretemc.data.lines import Lines
from discretemc.data.observations import Observations
from discretemc.ranking.candidates import Candidates
from discretemc.ranking.feedback import feedback_of, histories_of

_ROW_DAMPING = 0.25
_COLUMN_DAMPING = 0.42
_COLUMN_PRIOR_COUNT = 15
# The scores take back this power of the damping, so that popular columns keep a lesser lead.
_RESTORED = 0.55
_POPULARITY_WEIGHT = 0.05
_N_ITERATIONS = 5
_LANES = 8
# With implicit feedback no estimate helps to tell the columns apart, so more directions must.
_MOST_WIDTH = {False: 96, True: 192}
_LINES_PER_DIRECTION = 12
_MOST_FACTORS_PER_ENTRY = 48
_MOST_FACTORS = 2**25
_FEATURE_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class PickModel:
    """``left[i] @ right[j]`` is roughly in proportion to the chance that row i picks column j.

    The last factor is the column's popularity, which is all that a row with no history has.
    The last line of ``left`` is such a row.
    """

    right: Singles
    shrinkage: Singles
    col_weights: Singles
    own_rows: Lines
    own_weights: Singles
    n_threads: int

    def fold_in(self, rows: Lines, weights: Singles) -> Singles:
        """The factors of rows with those entries."""
        weights = weights * self.col_weights.take(rows.others)
        left = _kernels.sparse.multiply(
            rows.offsets, rows.others, weights, self.right, self.n_threads
        )
        left *= self.shrinkage
        left[:, -1] = _POPULARITY_WEIGHT
        return left

    @cached_property
    def left(self) -> Singles:
        return self.fold_in(self.own_rows, self.own_weights)

    @cached_property
    def _all_columns(self) -> Candidates:
        n_cols = len(self.right)
        return Candidates.pack(self.right, np.arange(n_cols, dtype=np.int32), n_cols)

    def candidates(self, cols: Codes) -> Candidates:
        if len(cols) == len(self.right):
            return self._all_columns
        return Candidates.pack(self.right[cols], cols, len(self.right))


def _width(observations: Observations, is_implicit: bool) -> int:
    """The number of factors, which leaves memory in proportion to the entries."""
    n_lines = min(int(np.sum(n > 0)) for n in (observations.row_counts, observations.col_counts))
    n_factors = min(_MOST_FACTORS_PER_ENTRY * len(observations), _MOST_FACTORS)
    affordable = n_factors // max(sum(observations.shape), 1)
    width = min(_MOST_WIDTH[is_implicit], n_lines // _LINES_PER_DIRECTION, affordable)
    return max(1, -(-width // _LANES)) * _LANES


def _principal_axes(vectors: Singles) -> tuple[Singles, Floats]:
    """Orthonormal axes of the vectors' span and its singular values, falling; zeros past it."""
    squares, turn = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    values = np.sqrt(np.where(squares > 1e-6 * squares[-1], squares, 0))[::-1]
    return vectors @ (turn[:, ::-1] / np.where(values > 0, values, np.inf)).astype("f4"), values


def _singular_vectors(
    rows: Lines, cells: Singles, n_cols: int, width: int, n_threads: int
) -> tuple[Singles, Floats]:
    """The leading right singular vectors and values, by subspace iteration."""
    by_col = sparse.csr_array((cells, rows.others, rows.offsets), (len(rows), n_cols)).tocsc()
    col_offsets: Offsets = by_col.indptr.astype(np.int64)
    transposed = col_offsets, by_col.indices.astype(np.int32), by_col.data
    right = np.random.default_rng(0).standard_normal((n_cols, width), np.float32)
    for _ in range(_N_ITERATIONS):
        left = _kernels.sparse.multiply(rows.offsets, rows.others, cells, right, n_threads)
        left, _ = _principal_axes(left)
        right, values = _principal_axes(_kernels.sparse.multiply(*transposed, left, n_threads))
    return right, values


def _place_by_features(right: Singles, observations: Observations) -> None:
    """Give each column that has features and no entries the factors of picked columns like it."""
    side, counts = observations.col_features, observations.col_counts
    if side is None or not counts.any():
        return
    is_new = (counts == 0) & observations.col_labels.isin(side.labels.index)
    features = np.column_stack([side.of(observations.col_labels), np.ones(len(counts), "f4")])
    weighted = features.T * (counts / counts.sum()).astype(np.float32)
    gram = weighted @ features + _FEATURE_RIDGE * np.eye(len(weighted))
    right[is_new] = features[is_new] @ np.linalg.solve(gram, weighted @ right)


def _fit(observations: Observations, n_threads: int) -> PickModel:
    feedback, histories = feedback_of(observations), histories_of(observations)
    n_rows, n_cols = observations.shape
    width = _width(observations, feedback.is_implicit)
    require_memory(12 * width * (n_rows + n_cols), f"recommending among {n_cols:,} columns")
    weights = feedback.weights(observations.values.take(histories.order))
    row_scale = ((histories.counts + 1) ** -_ROW_DAMPING).astype(np.float32)
    col_scale = (observations.col_counts + np.float32(_COLUMN_PRIOR_COUNT)) ** -_COLUMN_DAMPING
    col_scale = (col_scale / col_scale.min()).astype(np.float32)
    cells = weights * row_scale.repeat(histories.counts) * col_scale.take(histories.others)
    right, values = _singular_vectors(histories, cells, n_cols, width, n_threads)
    # The weakest direction stands for the noise. It gets no weight, which frees the last factor.
    noise = values[max(int(np.count_nonzero(values)), 1) - 1]
    shrinkage = 1 - (noise / np.maximum(values, 1e-30)) ** 2
    shrinkage = shrinkage.clip(0) * (values > 0)
    # Sharing each direction's weight between the two sides changes no product, and tightens the
    # bound by which the kernel passes over columns.
    shares = np.sqrt(values * shrinkage)
    shrinkage /= np.where(shares > 0, shares, 1) ** 2
    right *= shares.astype(np.float32)
    right /= col_scale[:, None] ** _RESTORED
    right[:, -1] = (observations.col_counts + 0.5) / (n_rows + 1)
    _place_by_features(right, observations)
    rows = Lines(histories.offsets, histories.others)
    col_weights = col_scale ** (1 + _RESTORED)
    return PickModel(right, shrinkage.astype(np.float32), col_weights, rows, weights, n_threads)


@once_per_object
def pick_model(observations: Observations, n_threads: int) -> PickModel:
    """Fitted at the first call for these entries, and kept for as long as they are."""
    with single_threaded_blas():
        return _fit(observations, n_threads)
