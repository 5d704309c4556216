"""What a fit keeps, and the predictive distribution that follows from it."""

from dataclasses import dataclass, replace

import numpy as np

from discretemc._kernels import predictive, products
from discretemc._utils.arrays import Codes, Floats, Integers, Offsets, Singles
from discretemc._utils.records import record
from discretemc.completers.ordinal.chain import Prior
from discretemc.completers.ordinal.features import Features
from discretemc.completers.ordinal.layout import Layout
from discretemc.completers.ordinal.links import Links

MOST_DRAWS = 24

_LOG_STEP = 0.25


@record("ordinal.margin")
@dataclass(frozen=True, eq=False)
class Margin:
    """The posterior of the rows, or of the columns. The last line is for unknown labels.

    ``factors`` and ``noise`` are means over all kept sweeps, and ``counts`` the entries that each
    line had when it was last drawn. A line's draws lie together, for the sake of the cache.
    """

    factors: Singles
    noise: Singles
    draws: Singles
    precision_draws: Singles
    counts: Offsets
    prior: Prior
    features: Features

    def take(self, lines: Integers) -> "Margin":
        """A copy that has those lines."""
        per_line = "factors", "noise", "draws", "precision_draws", "counts"
        return replace(self, **{name: getattr(self, name)[lines] for name in per_line})

    def fill_from_prior(
        self, lines: Codes, table: Singles, layout: Layout, rng: np.random.Generator
    ) -> None:
        """Set, in place, the lines that have no entries but have these features."""
        prior, n_draws = self.prior, self.draws.shape[1]
        root = np.zeros((layout.rank + 1, layout.width), np.float32)
        root[:, layout.free] = prior.root.T
        self.factors[lines] = means = table @ prior.coefficients
        self.noise[lines] = prior.rate / max(prior.shape - 1, prior.shape / 2)
        for draw in range(n_draws):
            normals = rng.standard_normal((len(lines), len(root)), np.float32)
            precision = rng.gamma(prior.shape, 1 / prior.rate, len(lines))
            if layout.scales_prior:
                normals /= np.sqrt(precision)[:, None]
            self.draws[lines, draw] = means + normals @ root
            self.precision_draws[lines, draw] = precision

    def stand_ins(self, codes: Codes) -> Codes:
        """Positions for the codes. A line of which nothing is known is the unknown one."""
        last = np.int32(len(self.factors) - 1)
        if self.features.attributes is None:
            return np.where(self.counts[codes] > 0, codes, last)
        return np.where(codes < 0, last, codes)


@record("ordinal.posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    rank: int
    rows: Margin
    cols: Margin
    links: Links
    cut_draws: Floats

    def latent(self, rows: Codes, cols: Codes, n_threads: int) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each cell's latent value, taken to be normal."""
        rows, cols = self.rows.stand_ins(rows), self.cols.stand_ins(cols)
        means = products.sample(self.rows.factors, self.cols.factors, rows, cols, n_threads)
        variances = predictive.score_variances(
            self.rows.draws, self.cols.draws, rows, cols, n_threads
        )
        variances += self.rows.noise[rows] * self.cols.noise[cols]
        return means, np.sqrt(variances, out=variances)

    def expect(self, rows: Codes, cols: Codes, n_threads: int) -> Floats:
        return self.links.expect(*self.latent(rows, cols, n_threads), cols, n_threads)

    def ceiling(self, rows: Codes, means: Floats) -> Floats:
        """The most that a cell of each row can be expected to be, if its latent mean is no higher.

        For a single link of steps. It tries deviations from the row's least upwards, and adds the
        most by which the expectation can bulge between two of them.
        """
        least = np.sqrt(
            self.rows.noise[self.rows.stand_ins(rows)] * self.cols.noise.min(), dtype=float
        )
        means, cols = np.asarray(means, float).copy(), np.zeros(len(rows), np.int32)
        factors = np.append(np.exp(_LOG_STEP * np.arange(20)), 1e9)
        highest = np.max([self.links.expect(means, least * f, cols, 1) for f in factors], axis=0)
        return highest + np.ptp(self.links.lows) * _LOG_STEP**2 / 40

    def sample(
        self, draw: int, rows: Codes, cols: Codes, rng: np.random.Generator, n_threads: int
    ) -> Floats:
        """Values for the cells, from one kept draw of all parameters and fresh noise."""
        precision, flat = np.ones(len(rows)), []
        for margin, codes in (self.rows, rows), (self.cols, cols):
            precision *= margin.precision_draws[codes, draw]
            flat.append((codes % len(margin.draws)) * np.int32(margin.draws.shape[1]) + draw)
        left, right = (m.draws.reshape(-1, m.draws.shape[2]) for m in (self.rows, self.cols))
        scores = products.sample(left, right, flat[0], flat[1], n_threads)
        scores += rng.standard_normal(len(rows)) / np.sqrt(precision)
        return self.links.decode(scores, cols, self.cut_draws[draw])
