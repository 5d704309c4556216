"""The sampler's step for the cuts, with the latent values integrated out."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from discretemc._utils.arrays import Floats
from discretemc.completers.latent.links import Links

_GAP_PRIOR = 1.0  # worth this many entries at the gap that the shares of the values suggest
_MOST_GROWTH = 2.0
_ROUNDING = 1e-3


def has_free_cuts(links: Links) -> bool:
    """Whether a link has a shape to learn, beyond the location and spread that are held fixed."""
    is_free = (links.outward == 0) & ~links.is_fixed_slot
    return bool(np.bincount(links.link_of_slot, is_free).max() > 2)


def _like_the_first_cuts(links: Links, cuts: Floats) -> Floats:
    """Each link shifted and stretched to its first location and spread, which the data cannot
    tell from the biases and the noise."""
    link = links.link_of_slot
    weights = (links.counts + np.roll(links.counts, 1) + 1) * (links.outward == 0) + 1e-9
    weights /= np.bincount(link, weights)[link]

    def moments(points: Floats) -> tuple[Floats, Floats]:
        center = np.bincount(link, weights * points)[link].astype(float)
        return center, np.sqrt(np.bincount(link, weights * (points - center) ** 2))[link]

    (center, spread), (first_center, first_spread) = moments(cuts), moments(links.cuts)
    return first_center + (cuts - center) * (first_spread / spread)


def draw_cuts(links: Links, cuts: Floats, derivatives: Floats, rng: np.random.Generator) -> Floats:
    """A draw from the normal approximation that one Newton step gives.

    ``derivatives`` has a line for each cut: the slope of the log likelihood, its curvature, and
    the coupling to the next cut. The curvature is tridiagonal.
    """
    slope, curvature, coupling = derivatives.T.copy()
    is_inner = links.outward == 0
    has_gap = is_inner & np.roll(is_inner, -1)
    has_gap[links.offsets[1:] - 1] = False
    gaps, first_gaps = (np.where(has_gap, np.roll(c, -1) - c, 1) for c in (cuts, links.cuts))

    # A value on a ramp has a density in proportion to the gap, and the gap has a gamma prior.
    power = has_gap * (links.counts * links.is_ramp + _GAP_PRIOR)
    widening = power / gaps - has_gap * _GAP_PRIOR / first_gaps
    stiffness = power / gaps**2
    slope = is_inner * (slope + np.roll(widening, 1) - widening)
    curvature += stiffness + np.roll(stiffness, 1)
    curvature += 1 + _ROUNDING * (links.counts + np.roll(links.counts, 1)) + 1e-9 * curvature
    root = cholesky_banded([curvature, has_gap * (coupling - stiffness)], lower=True)
    normals = rng.standard_normal(len(cuts))
    slope += root[0] * normals + np.roll(root[1] * normals, 1)
    change = cho_solve_banded((root, True), slope)

    growth = np.clip(1 + (np.roll(change, -1) - change) / gaps, 1 / _MOST_GROWTH, _MOST_GROWTH)
    gaps = np.where(has_gap, np.maximum(gaps * growth, _ROUNDING * first_gaps), 1)
    drawn = _like_the_first_cuts(links, np.cumsum(gaps) - gaps)
    return np.where(links.is_fixed_slot, links.cuts, drawn)
