"""What the pattern of observed cells says about a line, and when it is safe to listen.

People choose what they rate, so in ratings the cells that a row has tell of its taste. In a table
they tell which columns are missing. No row with that pattern has those columns, so a regression on
the pattern could only extrapolate to them, and is far off when the gaps depend on observed values.
"""

import numpy as np

from discretemc._kernels import tall
from discretemc._utils.arrays import Integers, Offsets, Singles
from discretemc.completers.ordinal.lines import SamplerLines, sum_partners
from discretemc.core.shards import Shards

_MOST_PATTERNS = 64
_LINES_PER_PATTERN = 12
_THINNEST_PATTERN = 5  # entries a line; with fewer, singular vectors only pick out small islands
_POWER_ITERATIONS = 4
_NEARLY_ALL = 0.9
_FULLEST_SPAN = 0.2  # ratings fill a tenth at most
_THINNEST_STUDY = 0.03
_MOST_UNREACHED = 0.12


def _ends(lines: SamplerLines, places: Integers) -> tuple[Integers, Integers]:
    """The lowest and highest place among the partners of each line that has entries."""
    taken = places.take(lines.others[: lines.offsets[-1]])
    starts = lines.offsets[:-1][lines.counts > 0]
    return np.minimum.reduceat(taken, starts), np.maximum.reduceat(taken, starts)


def _spans(shards: Shards[SamplerLines], order: Integers, counts: Offsets) -> list[Integers]:
    """Where each line starts and ends, with the partners that have entries put in that order."""
    places = np.empty(len(counts), np.int32)
    places[order] = np.cumsum(counts[order] > 0) - 1
    return [np.concatenate(part) for part in zip(*shards.map(_ends, places), strict=True)]


def is_scattered(shards: Shards[SamplerLines], counts: Offsets, other_counts: Offsets) -> bool:
    """Whether the lines pick a few partners from all over, as raters pick films.

    Sparseness alone does not tell: a long study that most people leave is mostly gaps.
    """
    counts = counts[counts > 0]
    if other_counts.max() >= _NEARLY_ALL * len(counts):  # any gap might depend on that partner
        return False
    # The visits of a study are in order as labelled, or else from the fullest to the emptiest.
    for order in np.arange(len(other_counts)), np.argsort(-other_counts, kind="stable"):
        firsts, lasts = _spans(shards, order, other_counts)
        if (counts - 1).sum() >= _FULLEST_SPAN * (lasts - firsts).sum():
            return False
    if (counts - 1).sum() < _THINNEST_STUDY * (lasts - firsts).sum():
        return True
    # People who also skip most visits are given away by stopping sooner than chance would have it.
    share_beyond = 1 - np.cumsum(other_counts[order])[lasts] / counts.sum()
    return bool(np.mean(share_beyond - 1 / (counts + 1)) < _MOST_UNREACHED)


def _orthonormal(vectors: Singles, n_threads: int) -> Singles:
    """Orthonormal columns with the same span, and zero columns if there are too many."""
    squares, turn = np.linalg.eigh(tall.cross(vectors, vectors, n_threads))
    scale = (squares > 1e-6 * squares[-1]) / np.sqrt(np.maximum(squares, 1e-30))
    return tall.times(vectors, (turn * scale).astype(np.float32), n_threads)


def count_weights(counts: Integers, power: float) -> Singles:
    """A column of the counts to that power, with none taken as one."""
    return (np.maximum(counts, 1)[:, None] ** power).astype(np.float32)


def pattern_basis(
    own: Shards[SamplerLines],
    other: Shards[SamplerLines],
    counts: Offsets,
    other_counts: Offsets,
    rng: np.random.Generator,
    n_threads: int,
) -> Singles:
    """The main ways in which lines differ in the cells that they have, as weights on the other
    side's lines: leading singular vectors of the pattern, by subspace iteration."""
    n_own, n_other = int(np.count_nonzero(counts)), int(np.count_nonzero(other_counts))
    size = min(_MOST_PATTERNS, n_own // _LINES_PER_PATTERN, n_other + 7) // 8 * 8
    if size == 0 or counts.sum() <= _THINNEST_PATTERN * (n_own * n_other) ** 0.5:
        return np.empty((len(other_counts), 0), np.float32)
    own_weights, other_weights = count_weights(counts, -1.0), count_weights(other_counts, -0.25)
    basis = rng.standard_normal((len(other_counts), size), np.float32)
    for _ in range(_POWER_ITERATIONS):
        sums = sum_partners(own, basis * other_weights, n_threads) * own_weights
        basis = _orthonormal(sum_partners(other, sums, n_threads) * other_weights, n_threads)
    return basis * other_weights
