"""What a fit keeps, and the predictive distribution that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discretemc._kernels import predictive, products
from discretemc._utils.arrays import Bools, Codes, Floats, Integers, Offsets, Reals, Singles
from discretemc._utils.records import record
from discretemc.completers.latent.links import Links
from discretemc.completers.ordinal.chain import Prior
from discretemc.completers.ordinal.features import Features
from discretemc.completers.ordinal.layout import Layout
from discretemc.data.connectivity import ColumnBlocks

MOST_DRAWS = 24

_LOG_STEP = 0.25
_LOGITS_PER_PROBIT = 1.2  # less than the usual 1.6, as the factors are uncertain too
_ENTRIES_TO_LEARN = 5


@record("ordinal.margin")
@dataclass(frozen=True, eq=False)
class Margin:
    """The posterior of the rows, or of the columns. The last line is for unknown labels.

    ``factors`` and ``noise`` are means over all kept sweeps, and ``counts`` the entries that each
    line had when it was last drawn. A line's draws lie together, for the sake of the cache.
    ``is_newcomer`` marks the lines that had no entries in the fit, and ``selection`` is how
    much higher a line scores with the partners that it picks than with typical ones.
    """

    factors: Singles
    noise: Singles
    draws: Singles
    precision_draws: Singles
    counts: Offsets
    prior: Prior
    features: Features
    is_newcomer: Bools | None = None
    selection: Singles | None = None

    def take(self, lines: Integers) -> Margin:
        """A copy that has those lines."""
        per_line = "factors", "noise", "draws", "precision_draws", "counts"
        arrays = {name: getattr(self, name) for name in (*per_line, "is_newcomer", "selection")}
        return replace(self, **{name: a[lines] for name, a in arrays.items() if a is not None})

    def novelty(self, lines: Integers | slice) -> Floats:
        """How far each line is known only by who picks it: most for a newcomer with no entries."""
        assert self.is_newcomer is not None
        assert self.features.newcomers is not None
        unlearned = _ENTRIES_TO_LEARN / (_ENTRIES_TO_LEARN + self.counts[lines])
        return self.features.newcomers.chance * self.is_newcomer[lines] * unlearned

    def selection_of(self, factors: Singles, sums: Singles, counts: Integers) -> Floats:
        """``selection`` for lines of the other side, from the sums of their partners' factors."""
        typical = self.counts @ self.factors / self.counts.sum()
        excess = np.einsum("ij,ij->i", factors, sums - counts[:, None] * typical)
        return excess / (counts + 1)

    def prior_means(self, n_lines: int, attributes: Singles | None) -> Floats:
        """The factors to expect of lines that have no entries."""
        table = self.features.table(None, np.zeros(n_lines, int), attributes, 1)
        return table @ self.prior.coefficients

    def newcomer_root(self, layout: Layout) -> Reals:
        """The prior's root, widened because a newcomer's pattern is not known yet."""
        newcomers, root = self.features.newcomers, self.prior.root
        covariance = root @ root.T
        if newcomers is not None:
            effects = self.prior.coefficients[self.features.pattern, layout.free]
            covariance += effects.T @ newcomers.covariance @ effects
        variances, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(variances.clip(min=0))

    def fill_from_prior(
        self, lines: Integers, attributes: Singles | None, layout: Layout, rng: np.random.Generator
    ) -> None:
        """Set, in place, the lines that have no entries but have these attributes."""
        if not len(lines):
            return
        prior, n_draws = self.prior, self.draws.shape[1]
        root = np.zeros((layout.rank + 1, layout.width), np.float32)
        root[:, layout.free] = self.newcomer_root(layout).T
        self.factors[lines] = means = self.prior_means(len(lines), attributes)
        self.noise[lines] = prior.rate / max(prior.shape - 1, prior.shape / 2)
        normals = rng.standard_normal((len(lines), n_draws, len(root)), np.float32)
        # So few draws would misstate the variance, on which estimates depend.
        normals /= np.sqrt(np.square(normals).mean(axis=1, keepdims=True))
        precision = rng.gamma(prior.shape, 1 / prior.rate, (len(lines), n_draws))
        if layout.scales_prior:
            normals /= np.sqrt(precision)[..., None]
        self.draws[lines] = means.astype(np.float32)[:, None] + normals @ root
        self.precision_draws[lines] = precision

    def stand_ins(self, codes: Codes) -> Codes:
        """Positions for the codes. A line of which nothing is known is the unknown one."""
        last = np.int32(len(self.factors) - 1)
        if self.features.attributes is None:
            return np.where(self.counts[codes] > 0, codes, last)
        return np.where(codes < 0, last, codes)


@record("ordinal.restricted_rows")
@dataclass(frozen=True, eq=False)
class RestrictedRows:
    """Copies of rows that answer for the columns which are apart from some of their entries.

    ``line_of[row, block]`` is the line of ``margin`` to use, or -1 for the row itself. ``shifts``
    has been added to each copy with no entries, according to the block that it serves.
    """

    blocks: ColumnBlocks
    shifts: Singles
    line_of: Codes
    margin: Margin


@record("ordinal.posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    rank: int
    rows: Margin
    cols: Margin
    links: Links
    cut_draws: Floats
    restricted: RestrictedRows | None = None

    def _row_lines(
        self, rows: Codes, cols: Codes, restricted: RestrictedRows
    ) -> list[tuple[Bools, Margin, Codes]]:
        """``cells, margin, lines`` for the cells that the rows answer, and that their copies do."""
        copies = restricted.line_of[rows, restricted.blocks.of_column[cols]]
        is_own = copies < 0
        return [(is_own, self.rows, rows[is_own]), (~is_own, restricted.margin, copies[~is_own])]

    def latent(self, rows: Codes, cols: Codes, n_threads: int) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each cell's latent value, taken to be normal."""
        if self.restricted is None:
            return self._moments(self.rows, self.rows.stand_ins(rows), cols, n_threads)
        means, deviations = np.empty((2, len(rows)))
        for cells, margin, lines in self._row_lines(rows, cols, self.restricted):
            if margin is self.rows:
                lines = margin.stand_ins(lines)
            means[cells], deviations[cells] = self._moments(margin, lines, cols[cells], n_threads)
        return means, deviations

    def _moments(
        self, margin: Margin, lines: Codes, cols: Codes, n_threads: int
    ) -> tuple[Floats, Floats]:
        cols = self.cols.stand_ins(cols)
        means = products.sample(margin.factors, self.cols.factors, lines, cols, n_threads)
        self._add_selection(means, margin, lines, cols)
        variances = predictive.score_variances(
            margin.draws, self.cols.draws, lines, cols, n_threads
        )
        variances += margin.noise[lines] * self.cols.noise[cols]
        return means, np.sqrt(variances, out=variances)

    def _add_selection(self, scores: Floats, margin: Margin, lines: Codes, cols: Codes) -> None:
        """Take, in place, a new column to be like those that the row picks; and so for new rows."""
        for own, codes, other, partners in (
            (margin, lines, self.cols, cols),
            (self.cols, cols, margin, lines),
        ):
            if own.selection is not None and other.is_newcomer is not None:
                cells = np.flatnonzero(other.is_newcomer.take(partners))
                scores[cells] += own.selection[codes[cells]] * other.novelty(partners[cells])

    def score_factors(self) -> tuple[Singles, Singles]:
        """Factors whose products are the latent means, for every row and each known column."""
        rows, cols = self.rows, self.cols
        left, right = rows.factors, cols.factors[:-1]
        if rows.selection is None or cols.selection is None:
            return left, right
        left = np.column_stack([left, rows.selection, rows.novelty(slice(None))])
        right = np.column_stack([right, cols.novelty(slice(-1)), cols.selection[:-1]])
        return left.astype(np.float32), right.astype(np.float32)

    @property
    def has_one_link_of_steps(self) -> bool:
        """Whether one set of factors and one of cuts give every cell's levels."""
        links = self.links
        return len(links.offsets) == 2 and not links.is_ramp.any() and self.restricted is None

    def liking_factors(self, rows: Codes) -> tuple[Singles, Singles]:
        """Factors of the distance above the cut at the mean level, in units of the cell's noise."""
        levels, lines = self.links.lows[:-1], self.rows.stand_ins(rows)
        cut = self.links.cuts[np.sum(levels < np.average(levels, weights=self.links.counts[:-1]))]
        left = np.column_stack([self.rows.factors[lines], np.full(len(lines), -cut, np.float32)])
        left *= (_LOGITS_PER_PROBIT / np.sqrt(self.rows.noise[lines]))[:, None]
        return left, self._col_liking

    @cached_property
    def _col_liking(self) -> Singles:
        factors, noise = self.cols.factors[:-1], self.cols.noise[:-1]
        right = np.column_stack([factors, np.ones_like(noise)])
        right /= np.sqrt(noise)[:, None]
        return right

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
        if self.restricted is None:
            latent = self._draw_latent(draw, self.rows, rows, cols, rng, n_threads)
        else:
            latent = np.empty(len(rows))
            for cells, margin, lines in self._row_lines(rows, cols, self.restricted):
                latent[cells] = self._draw_latent(draw, margin, lines, cols[cells], rng, n_threads)
        return self.links.decode(latent, cols, self.cut_draws[draw])

    def _draw_latent(
        self,
        draw: int,
        row_margin: Margin,
        lines: Codes,
        cols: Codes,
        rng: np.random.Generator,
        n_threads: int,
    ) -> Floats:
        precision, flat = np.ones(len(lines)), []
        for margin, codes in (row_margin, lines), (self.cols, cols):
            precision *= margin.precision_draws[codes, draw]
            flat.append((codes % len(margin.draws)) * np.int32(margin.draws.shape[1]) + draw)
        left, right = (m.draws.reshape(-1, m.draws.shape[2]) for m in (row_margin, self.cols))
        scores = products.sample(left, right, flat[0], flat[1], n_threads)
        self._add_selection(scores, row_margin, lines, cols)
        deviations = self.links.widened(scores, 1 / np.sqrt(precision), cols)
        return scores + rng.standard_normal(len(lines)) * deviations
