"""The estimator that users call."""

from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from discretemc._arrays import Codes, Floats, Integers, Singles
from discretemc._kernels import gibbs
from discretemc._params import check_choice, check_integer, check_number
from discretemc._runtime import RandomState, require_memory, seed_from, thread_count
from discretemc.base import OnlineCompleter
from discretemc.checkpoint import Checkpoint
from discretemc.completers.ordinal.features import Attributes, with_labels_of
from discretemc.completers.ordinal.fitting import Plan, fit_posterior
from discretemc.completers.ordinal.folding import estimate_new_rows, fold_in, links_cover
from discretemc.data.labels import plain
from discretemc.data.observations import Observations, as_observations
from discretemc.shards import Entries, LocalEntries

LOSSES = ("squared", "absolute", "zero_one")

_PROBABILITIES_AT_ONCE = 2**20
_UNFORESEEN = 1e-6


class BayesianOrdinal(OnlineCompleter):
    """A Bayesian low-rank model with learned thresholds, which needs no tuning.

    Each cell has a latent value: a row bias, a column bias, a product of factors, and noise whose
    size differs by row and by column. A rising link, learned for each scale, turns it into a level,
    a count or a measurement. Predictions are averages over the posterior, by Gibbs sampling.

    Parameters
    ----------
    rank : int, optional
        The number of factors besides the biases. By default it is chosen from the data.
    n_sweeps : int, optional
        Sweeps of the sampler, warm-up included. By default from 200 on small data to 60 on large.
    random_state : int or numpy.random.Generator, optional
        One seed gives the same model for any ``n_jobs``.
    n_jobs : int, optional
        Threads; by default all cores.
    progress : bool
        Whether a long fit shows a bar.
    checkpoint : path, optional
        A file in which a long fit saves its state, and from which the same call resumes.

    Attributes
    ----------
    rank_, n_sweeps_ : int
        What was used.
    levels_ : array or None
        The levels that the columns of ``predict_proba`` stand for.
    """

    discrete = True
    handles_unknown = True

    def __init__(
        self,
        rank: int | None = None,
        *,
        n_sweeps: int | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.rank = rank
        self.n_sweeps = n_sweeps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint

    def fit(
        self,
        observations: Any,
        y: None = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Self:
        """Learn from ``Observations`` or a wide table. If it fails, the model stays as it was.

        Parameters
        ----------
        observations : Observations, DataFrame, array or sparse matrix
        row_features, col_features : DataFrame, optional
            Side information, indexed by label: numbers, dates or categories, with gaps or without.
            A label that has no entries joins the model, and is predicted from its features.
        """
        attributes = [Attributes.read(row_features, "row"), Attributes.read(col_features, "column")]
        observations = with_labels_of(as_observations(observations), attributes)
        with self.drafting(observations) as draft:
            draft.fit_entries(LocalEntries(observations), attributes)
        return self

    def fit_codes(self, observations: Observations) -> None:
        self.fit_entries(LocalEntries(observations))

    def fit_entries(
        self, entries: Entries, attributes: list[Attributes | None] | None = None
    ) -> None:
        """Learn from entries that may lie in shards on other machines."""
        rank = None if self.rank is None else check_integer("rank", self.rank, 0)
        if rank is not None and rank > gibbs.MOST_WIDTH - 2:
            require_memory(40 * sum(entries.outline.shape) * rank, f"a fit of rank {rank:,}")
            raise ValueError(f"rank must be at most {gibbs.MOST_WIDTH - 2}, not {rank:,}")
        n_sweeps = None if self.n_sweeps is None else check_integer("n_sweeps", self.n_sweeps)
        plan, n_threads = Plan.choose(entries, rank, n_sweeps), thread_count(self.n_jobs)
        with Checkpoint(self, entries, attributes) as checkpoint:
            self.posterior_ = fit_posterior(
                entries, attributes or [None, None], plan, checkpoint, n_threads, self.progress
            )
        self.rank_, self.n_sweeps_, self.seed_ = (
            self.posterior_.rank,
            plan.n_sweeps,
            checkpoint.seed,
        )
        self.n_fitted_ = int(entries.row_counts.sum())

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return self.posterior_.expect(rows, cols, thread_count(self.n_jobs))

    def screening(self) -> tuple[Singles, Singles, Callable[[Codes, Floats], Floats]] | None:
        """Factors that nearly order each row's estimates, and a bound that makes up the rest."""
        posterior = self.posterior_
        if len(posterior.links.offsets) > 2 or posterior.links.is_ramp.any():
            return None
        return posterior.rows.factors, posterior.cols.factors[:-1], posterior.ceiling

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        n_threads = thread_count(self.n_jobs)
        return estimate_new_rows(self.posterior_, known, rows, cols, self.seed_, n_threads)

    def update_codes(self, previous: Observations, added: Observations) -> None:
        """Fold the entries in; or fit afresh, if they bring a level or scale that no link covers,
        or if the data have doubled since the last full fit."""
        posterior, merged = self.posterior_, self.observations_
        is_covered = links_cover(posterior, previous, added)
        if previous.n_remote:
            n_remote = posterior.rows.counts[:-1] - previous.row_counts
            if not is_covered or (added.row_counts[: len(n_remote)] * n_remote).any():
                raise ValueError(
                    "this model does not hold the entries that it was fitted on, so it can only "
                    "take in new rows, on the levels that it knows"
                )
        elif not is_covered or len(merged) > 2 * self.n_fitted_:
            margins = posterior.rows, posterior.cols
            self.fit_entries(LocalEntries(merged), [m.features.attributes for m in margins])
            return
        self.posterior_ = fold_in(posterior, merged, added, self.seed_, thread_count(self.n_jobs))

    def predict(self, rows: Any, cols: Any, *, loss: str = "squared") -> NDArray[Any]:
        """The legal value of each cell with the least expected loss.

        Parameters
        ----------
        rows, cols : array-like
            Labels.
        loss : {"squared", "absolute", "zero_one"}
            The level nearest the mean, the median, or the likeliest level. A real-valued column
            has no likeliest level, and gets its median.
        """
        check_choice("loss", loss, LOSSES)
        if loss == "squared":
            return super().predict(rows, cols)
        row_codes, col_codes = self.fitted_observations().encode(rows, cols)
        scales = self.observations_.scales
        (values,) = self._quantiles(row_codes, col_codes, 0.5)
        if loss == "zero_one":
            for cells, levels, probabilities in self._probabilities(row_codes, col_codes):
                values[cells] = levels[probabilities.argmax(axis=1)]
        return scales.name(values, col_codes)

    def predict_interval(
        self, rows: Any, cols: Any, coverage: float = 0.9
    ) -> tuple[Floats, Floats]:
        """``low, high``: the central interval for each cell's value, both ends included.

        The ends are legal values, so on a short scale it covers more than was asked. Levels in
        words are given as their numbers.
        """
        tail = (1 - check_number("coverage", coverage, 0, 1, strict=True)) / 2
        low, high = self._quantiles(*self.fitted_observations().encode(rows, cols), tail, 1 - tail)
        return low, high

    def predict_proba(self, rows: Any, cols: Any) -> Floats:
        """The probability of each of ``levels_``, a line for each cell.

        A level that the cell's column does not have gets zero. A real-valued column is an error.
        """
        seen = self.fitted_observations()
        row_codes, col_codes = seen.encode(rows, cols)
        for col in col_codes[~seen.scales.is_discrete(col_codes)][:1]:
            name = f"column {plain(seen.col_labels[col])!r}" if col >= 0 else "an unknown column"
            raise ValueError(
                f"{name} is real-valued, so it has no levels to give probabilities for; "
                "use predict_interval or sample"
            )
        every_level = np.unique(seen.scales.levels)
        shape = len(row_codes), len(every_level)
        require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} x {shape[1]:,} probabilities")
        table = np.zeros(shape)
        for cells, levels, probabilities in self._probabilities(row_codes, col_codes):
            table[cells[:, None], np.searchsorted(every_level, levels)] = probabilities
        return table

    def sample(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Floats:
        """Legal values for the cells, of shape (n_draws, n_cells). Each line is one joint draw
        from the posterior predictive distribution, as multiple imputation needs.

        Levels in words are given as their numbers. ``random_state`` defaults to the model's.
        """
        row_codes, col_codes = self.fitted_observations().encode(rows, cols)
        shape = check_integer("n_draws", n_draws), len(row_codes)
        require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} draws of {shape[1]:,} cells")
        rng = np.random.default_rng(
            seed_from(self.random_state if random_state is None else random_state)
        )
        order, n_threads = (
            rng.permutation(len(self.posterior_.cut_draws)),
            thread_count(self.n_jobs),
        )
        draws = np.empty(shape)
        for line, draw in enumerate(np.resize(order, n_draws).tolist()):
            values = self.posterior_.sample(draw, row_codes, col_codes, rng, n_threads)
            draws[line] = self.observations_.scales.snap(values, col_codes)
        return draws

    def _quantiles(self, rows: Codes, cols: Codes, *shares: float) -> list[Floats]:
        means, deviations = self.posterior_.latent(rows, cols, thread_count(self.n_jobs))
        links, scales = self.posterior_.links, self.observations_.scales
        return [
            scales.snap(links.decode(means + z * deviations, cols), cols) for z in ndtri(shares)
        ]

    def _probabilities(self, rows: Codes, cols: Codes) -> Iterator[tuple[Integers, Floats, Floats]]:
        """``cells, levels, probabilities`` for batches of discrete cells that share a link."""
        links, scales = self.posterior_.links, self.observations_.scales
        means, deviations = self.posterior_.latent(rows, cols, thread_count(self.n_jobs))
        link_of_cell = links.of_column[cols]
        order = np.argsort(link_of_cell, kind="stable")
        for cells in np.split(order, np.flatnonzero(np.diff(link_of_cell[order])) + 1):
            col = cols[cells[:1]]
            if not len(cells) or not len(levels := scales[scales.of(col)[0]].levels):
                continue
            edges = links.highest_latent(
                levels[:-1] / 2 + levels[1:] / 2, col.repeat(len(levels) - 1)
            )
            for batch in np.array_split(
                cells, len(cells) * len(levels) // _PROBABILITIES_AT_ONCE + 1
            ):
                below = ndtr((edges - means[batch, None]) / deviations[batch, None])
                masses = np.diff(below, axis=1, prepend=0, append=1)
                yield batch, levels, masses * (1 - _UNFORESEEN) + _UNFORESEEN / len(levels)
