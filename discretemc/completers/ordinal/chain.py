"""The Gibbs sampler's state, and one sweep of it."""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import tall
from discretemc._utils.arrays import Floats, Integers, Offsets, Reals, Singles
from discretemc._utils.records import record
from discretemc.completers.latent.cuts import draw_cuts, has_free_cuts
from discretemc.completers.latent.links import Links
from discretemc.completers.ordinal import lines, priors
from discretemc.completers.ordinal.layout import Layout
from discretemc.completers.ordinal.lines import SamplerLines
from discretemc.core.shards import Axis, Shards

_MOST_PRECISION = {"row": 20.0, "column": 1e5}
RELAXED = 1.5, 0.75**0.5  # Adler's overrelaxation: overshoot the conditional mean by half
_FIRST_RIDGE = 20.0  # for each feature of a group: thin data cannot unlearn a loose start
_LINES_FOR_BASIS = 512


@dataclass(frozen=True, eq=False)
class Side:
    """What stays fixed about the rows, or the columns. A line with no entries has zero features."""

    axis: Axis
    shards: Shards[SamplerLines]
    counts: Offsets
    features: Singles
    feature_gram: Floats
    groups: Integers


@record("ordinal.prior")
@dataclass(frozen=True, eq=False)
class Prior:
    """Factors ~ Normal(features @ coefficients, root @ root.T); precision ~ Gamma(shape, rate).

    ``coefficients`` has a column for every factor, the constant one included.
    """

    coefficients: Floats
    root: Reals
    shape: float
    rate: float


@record("ordinal.state")
@dataclass(frozen=True, eq=False)
class SideDraw:
    """One side's current draw. A line with no entries has zero factors and takes no part."""

    factors: Singles
    precision: Singles
    gram: Floats
    prior: Prior
    ridges: Floats


@record("ordinal.chain")
@dataclass(frozen=True, eq=False)
class Chain:
    rank: int
    rows: SideDraw
    cols: SideDraw
    cuts: Floats


def singles(array: Reals) -> Singles:
    return np.ascontiguousarray(array, np.float32)


def design_gram(factors: Singles, weights: Reals) -> Floats:
    """Roughly the average of the outer products of the factors, under those weights."""
    some = slice(None, None, len(factors) // _LINES_FOR_BASIS + 1)
    total = max(float(weights[some].sum()), 1e-30)
    weighted = factors[some] * singles(weights[some] / total)[:, None]
    return (weighted.T @ factors[some]).astype(np.float64)


def move(layout: Layout, prior: Prior, step: float, jitter: float) -> dict[str, float]:
    """The settings of ``gibbs.draw_lines``."""
    return {
        "n_free": layout.rank + 1,
        "scales_prior": layout.scales_prior,
        "step": step,
        "jitter": jitter,
        "shape": prior.shape,
        "rate": prior.rate,
        "most_precision": _MOST_PRECISION[layout.axis],
    }


@dataclass(frozen=True, eq=False)
class Sampler:
    rows: Side
    cols: Side
    links: Links
    seed: int
    n_threads: int

    def start(self, rank: int) -> Chain:
        rng = np.random.default_rng([self.seed, 1])
        rows, cols = (self._first_state(side, rank, rng) for side in (self.rows, self.cols))
        return Chain(rank, rows, cols, self.links.cuts)

    def _first_state(self, side: Side, rank: int, rng: np.random.Generator) -> SideDraw:
        layout = Layout(rank, side.axis)
        spread = (0.4 / max(rank, 1)) ** 0.25
        factors = np.zeros((len(side.counts), layout.width), np.float32)
        if side.axis == "column":
            factors[:, :rank] = spread * rng.standard_normal((len(factors), rank), np.float32)
        factors[:, layout.constant] = 1
        factors[side.counts == 0] = 0
        coefficients = np.zeros((side.features.shape[1], layout.width))
        coefficients[0, layout.constant] = 1
        shape, precision = 10.0, 1.0 if side.axis == "row" else 1.6
        root = np.diag(np.append(np.full(rank, spread), 0.5))
        return SideDraw(
            factors,
            np.full(len(factors), precision, np.float32),
            tall.cross(factors, factors, self.n_threads),
            Prior(coefficients, root, shape, shape / precision),
            _FIRST_RIDGE * np.bincount(side.groups).astype(float),
        )

    def sweep(self, chain: Chain, index: int, *, moves_priors: bool, moves_cuts: bool) -> Chain:
        """The next draw. ``index`` picks its random numbers."""
        rng = np.random.default_rng([self.seed, 2, index])
        cuts, rank = chain.cuts, chain.rank
        if moves_cuts and has_free_cuts(self.links):
            derivatives = lines.cut_derivatives(
                self.rows.shards,
                chain.rows.factors,
                chain.rows.precision,
                chain.cols.factors,
                chain.cols.precision,
                self.links.bounds(cuts),
                self.n_threads,
            )
            cuts = draw_cuts(self.links, cuts, derivatives, rng)
        bounds = self.links.bounds(cuts)
        rows = self._draw(
            self.rows, chain.rows, self.cols, chain.cols, rank, bounds, moves_priors, rng
        )
        cols = self._draw(self.cols, chain.cols, self.rows, rows, rank, bounds, moves_priors, rng)
        return Chain(rank, rows, cols, cuts)

    def _draw(
        self,
        side: Side,
        state: SideDraw,
        other_side: Side,
        other: SideDraw,
        rank: int,
        bounds: Singles,
        moves_priors: bool,
        rng: np.random.Generator,
    ) -> SideDraw:
        layout, prior, n_threads = Layout(rank, side.axis), state.prior, self.n_threads
        other_gram = design_gram(other.factors, other_side.counts * other.precision)
        into, back = layout.basis(prior.root, other_gram)
        turned, precision = lines.draw_lines(
            side.shards,
            tall.times(state.factors, singles(into), n_threads),
            tall.times(side.features, singles(prior.coefficients @ into), n_threads),
            state.precision,
            tall.times(other.factors, singles(back.T), n_threads),
            other.precision,
            bounds,
            move(layout, prior, *RELAXED),
            int(rng.integers(2**63)),
            n_threads,
        )
        factors = tall.times(turned, singles(back), n_threads)
        weights, free = precision if layout.scales_prior else None, layout.free
        gram = tall.cross(factors, factors, n_threads, weights)
        if not moves_priors:
            return SideDraw(factors, precision, gram, prior, state.ridges)
        sums = tall.cross(side.features, factors, n_threads, weights)[:, free]
        feature_gram = side.feature_gram
        if layout.scales_prior:
            feature_gram = tall.cross(side.features, side.features, n_threads, weights)
        coefficients = prior.coefficients.copy()
        coefficients[:, free], root, ridges = priors.draw_regression(
            side.feature_gram[0, 0],
            feature_gram,
            sums,
            gram[free][:, free],
            state.ridges.copy(),
            side.groups,
            rng,
        )
        mean_precision = 1.0 if side.axis == "row" else None
        shape, rate = priors.draw_noise_prior(precision[side.counts > 0], mean_precision, rng)
        return SideDraw(factors, precision, gram, Prior(coefficients, root, shape, rate), ridges)
