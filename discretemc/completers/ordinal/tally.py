"""Running sums over the sweeps that are kept.

Rotating, stretching or shifting the factors changes no score, and the chain drifts that way.
So each draw is first brought to one frame, in which the factors themselves can be averaged.
"""

from dataclasses import dataclass

import numpy as np

from discretemc._kernels import tall
from discretemc._utils.arrays import Floats, Reals, Singles
from discretemc._utils.records import record
from discretemc.completers.ordinal.chain import Chain, SideDraw, singles
from discretemc.completers.ordinal.layout import Layout


@record("ordinal.sums")
@dataclass(eq=False)
class Sums:
    """One side's totals and kept draws. There is one more line than it has, for unknown labels."""

    factors: Singles
    noise: Singles
    coefficients: Floats
    covariance: Floats
    log_gamma: Floats
    draws: Singles
    precision_draws: Singles

    @classmethod
    def like(cls, state: SideDraw, n_draws: int) -> Sums:
        n_lines, width = len(state.factors) + 1, state.factors.shape[1]
        return cls(
            np.zeros((n_lines, width), np.float32),
            np.zeros(n_lines, np.float32),
            np.zeros_like(state.prior.coefficients),
            np.zeros((width, width)),
            np.zeros(2),
            np.zeros((n_lines, n_draws, width), np.float32),
            np.ones((n_lines, n_draws), np.float32),
        )

    def add(
        self, state: SideDraw, layout: Layout, frame: Floats, slots: slice, n_threads: int
    ) -> None:
        factors, prior = tall.times(state.factors, singles(frame), n_threads), state.prior
        root = prior.root.T @ frame[layout.free]
        self.factors[:-1] += factors
        self.noise[:-1] += 1 / state.precision
        self.coefficients += prior.coefficients @ frame
        self.covariance += root.T @ root
        self.log_gamma += np.log([prior.shape, prior.rate])
        self.draws[:-1, slots] = factors[:, None]
        self.precision_draws[:-1, slots] = state.precision[:, None]


def centered(state: SideDraw, layout: Layout) -> tuple[Floats, Floats]:
    """The mean of the latent factors, and their covariance, kept clear of zero."""
    rank, n_lines = layout.rank, state.gram[layout.constant, layout.constant]
    mean = state.gram[layout.constant, :rank] / n_lines
    covariance = state.gram[:rank, :rank] / n_lines - np.outer(mean, mean)
    jitter = 0.1 / n_lines + 1e-6 * np.trace(state.gram) / n_lines
    return mean, covariance + jitter * np.eye(rank)


def centering_frame(layout: Layout, own_mean: Floats, other_mean: Floats, turn: Reals) -> Floats:
    """What moves both sides' means into the biases, and then turns this side's latent factors."""
    rank = layout.rank
    frame = np.eye(layout.width)
    frame[:rank, :rank], frame[layout.constant, :rank] = turn, -own_mean @ turn
    frame[:rank, layout.bias] = other_mean
    frame[layout.constant, layout.bias] = -own_mean @ other_mean / 2
    return frame


@record("ordinal.tally")
@dataclass(eq=False)
class Tally:
    rows: Sums
    cols: Sums
    cuts: Floats
    cut_draws: Floats
    n_sweeps: int = 0

    @classmethod
    def like(cls, chain: Chain, n_draws: int) -> Tally:
        sums = Sums.like(chain.rows, n_draws), Sums.like(chain.cols, n_draws)
        return cls(*sums, np.zeros_like(chain.cuts), np.zeros((n_draws, len(chain.cuts))))

    def add(self, chain: Chain, slots: slice, n_threads: int) -> None:
        """Add the draw to the sums, and keep it in those slots.

        The longer side is made white, and the shorter turned to match its own sum so far.
        """
        rank = chain.rank
        sides = [
            (chain.rows, Layout(rank, "row"), self.rows),
            (chain.cols, Layout(rank, "column"), self.cols),
        ]
        sides.sort(key=lambda side: len(side[0].factors))
        (short, short_layout, short_sums), (long, long_layout, long_sums) = sides
        short_mean, _ = centered(short, short_layout)
        long_mean, covariance = centered(long, long_layout)
        turn = np.linalg.cholesky(covariance)
        if self.n_sweeps:
            overlap = tall.cross(short.factors, short_sums.factors[:-1], n_threads)
            left, _, right = np.linalg.svd(turn.T @ overlap[:rank, :rank])
            turn = turn @ left @ right
        frame = centering_frame(short_layout, short_mean, long_mean, turn)
        short_sums.add(short, short_layout, frame, slots, n_threads)
        frame = centering_frame(long_layout, long_mean, short_mean, np.linalg.inv(turn).T)
        long_sums.add(long, long_layout, frame, slots, n_threads)
        self.cuts += chain.cuts
        self.cut_draws[slots] = chain.cuts
        self.n_sweeps += 1
