"""Choose the rank during warm-up, from how strong the sampled factors are."""

import numpy as np

from discretemc._kernels import tall
from discretemc._utils.arrays import Floats, Reals
from discretemc.completers.ordinal.chain import Chain, Prior, Sampler, Side, SideDraw, singles
from discretemc.completers.ordinal.layout import Layout, width_for
from discretemc.completers.ordinal.tally import centered, centering_frame

# In units of the least strength that can be told from noise in a matrix of that shape.
_UNUSED = 0.6
_STRONG = 2.0
_NOISE = 1.75
_SPARE = 2
_CLIFF = 5.0  # a factor this many times as strong as the next marks the end of the signal
_HIGHEST_RANK = 254


def _resized(
    side: Side,
    state: SideDraw,
    frame: Floats,
    layouts: tuple[Layout, Layout],
    spread: float,
    rng: np.random.Generator,
    n_threads: int,
) -> SideDraw:
    """The state in that frame, less its last factors or with new random ones of that spread."""
    (old, new), prior = layouts, state.prior
    n_kept = min(old.rank, new.rank)
    mapping = np.zeros((old.width, new.width))
    mapping[:, :n_kept] = frame[:, :n_kept]
    mapping[:, [new.bias, new.constant]] = frame[:, [old.bias, old.constant]]
    factors = tall.times(state.factors, singles(mapping), n_threads)
    root = prior.root.T @ mapping[old.free][:, new.free]
    covariance = root.T @ root
    added = np.arange(n_kept, new.rank)
    covariance[added, added] = spread**2
    if side.axis == "column":
        normals = rng.standard_normal((len(factors), len(added)), np.float32)
        factors[:, added] = spread * normals * (side.counts > 0)[:, None]
    prior = Prior(
        prior.coefficients @ mapping, np.linalg.cholesky(covariance), prior.shape, prior.rate
    )
    gram = tall.cross(factors, factors, n_threads)
    return SideDraw(factors, state.precision, gram, prior, state.ridges)


def _count_before_cliff(strengths: Reals, imbalance: float) -> int:
    """How many factors stand far above the rest, which are all noise; 0 if they fade gradually.

    A factor that fits noise is as strong as a faint real one: only a cliff tells them apart.
    """
    n_above = int((strengths > _NOISE * imbalance).sum())
    if n_above == len(strengths):
        return 0
    # The noise's shape is never quite right, which can leave a factor or two on the slope.
    edge = strengths[max(n_above - 1 - _SPARE, 0) : n_above + 1]
    return n_above if (edge[:-1] > _CLIFF * edge[1:]).any() else 0


def _spectrum(chain: Chain) -> tuple[Floats, Floats, Floats, Floats]:
    """The rows' and columns' means, the variances of the principal factors, largest first, and
    the turn that leads to them and leaves both sides with the same spread."""
    row_mean, row_covariance = centered(chain.rows, Layout(chain.rank, "row"))
    col_mean, col_covariance = centered(chain.cols, Layout(chain.rank, "column"))
    root = np.linalg.cholesky(row_covariance)
    variances, axes = np.linalg.eigh(root.T @ col_covariance @ root)
    variances, axes = variances[::-1], axes[:, ::-1]
    return row_mean, col_mean, variances, root @ axes / variances**0.25


def _strengths(sampler: Sampler, chain: Chain, variances: Reals) -> tuple[Reals, float]:
    """Each factor's strength, and how much the matrix's shape raises that of noise."""
    rows, cols = sampler.rows.counts, sampler.cols.counts
    n_rows, n_cols = int(np.count_nonzero(rows)), int(np.count_nonzero(cols))
    strengths = variances * (cols @ chain.cols.precision.astype(float)) / np.sqrt(n_rows * n_cols)
    return strengths, (n_rows + n_cols) / np.sqrt(n_rows * n_cols) / 2


def has_clear_rank(sampler: Sampler, chain: Chain) -> bool:
    """Whether the factors already fall into strong ones and noise."""
    return _count_before_cliff(*_strengths(sampler, chain, _spectrum(chain)[2])) > 0


def _better_rank(sampler: Sampler, chain: Chain, variances: Reals, may_grow: bool) -> int:
    strengths, imbalance = _strengths(sampler, chain, variances)
    if n_clear := _count_before_cliff(strengths, imbalance):
        n_spare = _SPARE if may_grow else 0
        return min(width_for(n_clear + n_spare) - 2, chain.rank)
    if not may_grow:
        return min(width_for(int((strengths > _UNUSED).sum()) + _SPARE) - 2, chain.rank)
    if strengths[-1] < _STRONG * imbalance:
        return chain.rank
    shorter_side = min(int(np.count_nonzero(side.counts)) for side in (sampler.rows, sampler.cols))
    return min(width_for(chain.rank * 3 // 2 + 2) - 2, shorter_side, _HIGHEST_RANK)


def resize(sampler: Sampler, chain: Chain, sweep: int, *, may_grow: bool) -> Chain:
    """Add factors if even the weakest is strong; or else drop those that are lost in the noise."""
    row_layout, col_layout = Layout(chain.rank, "row"), Layout(chain.rank, "column")
    row_mean, col_mean, variances, turn = _spectrum(chain)
    rank = _better_rank(sampler, chain, variances, may_grow)
    if rank == chain.rank:
        return chain
    rng = np.random.default_rng([sampler.seed, 6, sweep])
    rows, cols = (
        _resized(
            side,
            state,
            centering_frame(layout, *frame),
            (layout, Layout(rank, side.axis)),
            float(variances[-1] / 4) ** 0.25,
            rng,
            sampler.n_threads,
        )
        for side, state, layout, frame in [
            (sampler.rows, chain.rows, row_layout, (row_mean, col_mean, np.linalg.inv(turn).T)),
            (sampler.cols, chain.cols, col_layout, (col_mean, row_mean, turn)),
        ]
    )
    return Chain(rank, rows, cols, chain.cuts)
