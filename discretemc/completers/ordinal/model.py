"""The estimator that users call."""

import copy
from collections.abc import Callable, Iterator
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np

from discretemc._kernels import gibbs
from discretemc._utils.arrays import Codes, Floats, Singles
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_integer, optional_integer
from discretemc._utils.seeds import RandomState, seed_from
from discretemc._utils.threads import thread_count
from discretemc.checkpoint import Checkpoint
from discretemc.completers.ordinal.fitting import Plan, fit_posterior
from discretemc.completers.ordinal.folding import (
    blocks_have_changed,
    estimate_new_rows,
    fold_in,
    keep_blocks_apart,
    links_cover,
    with_new_rows,
)
from discretemc.completers.ordinal.posterior import Posterior
from discretemc.completers.ties.latent import LatentTieCompleter
from discretemc.core.shards import Entries, LocalEntries
from discretemc.data.observations import Observations

_PILOT_SHARE = 0.27  # of the sweeps


class BayesianOrdinal(LatentTieCompleter):
    """A Bayesian low-rank model with learned thresholds, which needs no tuning.

    Each cell has a latent value: a row bias, a column bias, a product of factors, and noise whose
    size differs by row and by column. A rising link, learned for each scale, turns it into a level,
    a count or a measurement. Predictions are averages over the posterior, by Gibbs sampling.

    Parameters
    ----------
    rank : int, optional
        The number of factors besides the biases. By default it is chosen from the data.
    n_sweeps : int, optional
        Sweeps of the sampler, warm-up included. By default from 200 on small data to 32 on large.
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

    References
    ----------
    Albert and Chib (1993), "Bayesian analysis of binary and polychotomous response data".

    Salakhutdinov and Mnih (2008), "Bayesian probabilistic matrix factorization using Markov chain
    Monte Carlo".

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(random_state=0)
    >>> model = dmc.BayesianOrdinal(n_sweeps=30, random_state=0).fit(data.train)
    >>> model.predict_proba(data.test.rows[:2], data.test.cols[:2]).shape
    (2, 5)
    """

    uses_features = True

    posterior_: Posterior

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

    def fit_codes(self, observations: Observations) -> None:
        self.fit_entries(LocalEntries(observations))
        self.learn_ties(self.seed_, n_sweeps=int(np.ceil(_PILOT_SHARE * self.n_sweeps_)))

    def fit_entries(self, entries: Entries, attributes: list[Any] | None = None) -> None:
        """Learn from entries that may lie in shards on other machines.

        ``attributes`` is a pair of row and column features, to use in place of the entries' own.
        """
        rank = optional_integer("rank", self.rank, 0)
        if rank is not None and rank > gibbs.MOST_WIDTH - 2:
            require_memory(40 * sum(entries.outline.shape) * rank, f"a fit of rank {rank:,}")
            raise ValueError(f"rank must be at most {gibbs.MOST_WIDTH - 2}, not {rank:,}")
        n_sweeps = optional_integer("n_sweeps", self.n_sweeps)
        plan, n_threads = Plan.choose(entries, rank, n_sweeps), thread_count(self.n_jobs)
        outline = entries.outline
        if attributes is not None:
            outline = outline.with_features(row_features=attributes[0], col_features=attributes[1])
            self.observations_ = outline
        sides = [outline.row_features, outline.col_features]
        identity = [side and (side.labels, side.values) for side in sides]
        with Checkpoint(self, entries, identity) as checkpoint:
            posterior, n_sweeps = fit_posterior(
                entries, sides, plan, checkpoint, n_threads, self.progress
            )
        self.posterior_ = keep_blocks_apart(posterior, outline, checkpoint.seed, n_threads)
        self.rank_, self.n_sweeps_, self.seed_ = posterior.rank, n_sweeps, checkpoint.seed

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return self.posterior_.expect(rows, cols, thread_count(self.n_jobs))

    def screening(self) -> tuple[Singles, Singles, Callable[[Codes, Floats], Floats]] | None:
        """Factors that nearly order each row's estimates, and a bound that makes up the rest."""
        posterior = self.posterior_
        if not posterior.has_one_link_of_steps or self.observations_.is_network:
            return None
        return *posterior.score_factors(), posterior.ceiling

    def liking_factors(self, rows: Codes) -> tuple[Singles, Singles] | None:
        """Factors of the log-odds that those rows give each column a value above the mean."""
        posterior = self.posterior_
        return posterior.liking_factors(rows) if posterior.has_one_link_of_steps else None

    @property
    def row_factors_(self) -> Singles:
        return self.posterior_.rows.factors[:-1]

    @property
    def col_factors_(self) -> Singles:
        return self.posterior_.cols.factors[:-1]

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        n_threads = thread_count(self.n_jobs)
        return estimate_new_rows(self.posterior_, known, rows, cols, self.seed_, n_threads)

    def for_new_rows(self, observations: Observations) -> BayesianOrdinal:
        """A copy that answers for those rows, which are on this model's columns and scales."""
        rows, n_threads = np.arange(observations.shape[0]), thread_count(self.n_jobs)
        model = copy.copy(self)
        model.observations_ = observations
        model.posterior_ = with_new_rows(self.posterior_, observations, rows, self.seed_, n_threads)
        return model

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        """Also if the entries bring a level or scale that no link covers, or change which columns
        are connected."""
        if previous.n_remote:
            return False
        return (
            super().needs_refit(previous, added)
            or not links_cover(self.posterior_, previous, added)
            or blocks_have_changed(self.posterior_, self.observations_)
        )

    def update_codes(self, previous: Observations, added: Observations) -> None:
        posterior, merged = self.posterior_, self.observations_
        if previous.n_remote:
            n_remote = posterior.rows.counts[:-1] - previous.row_counts
            has_remote_rows = (added.row_counts[: len(n_remote)] * n_remote).any()
            if has_remote_rows or not links_cover(posterior, previous, added):
                raise ValueError(
                    "this model does not hold the entries that it was fitted on, so it can only "
                    "take in new rows, on the levels that it knows"
                )
        self.posterior_ = fold_in(posterior, merged, added, self.seed_, thread_count(self.n_jobs))

    def sample(
        self, rows: Any, cols: Any, n_draws: int = 1, random_state: RandomState = None
    ) -> Floats:
        """Legal values for the cells, of shape (n_draws, n_cells). Each line is one joint draw
        from the posterior predictive distribution, as multiple imputation needs.

        No two lines share their parameters: a fit keeps 8 to 24 draws of them, and the sampler
        runs again for more.

        Levels in words are given as their numbers. ``random_state`` defaults to the model's.
        """
        row_codes, col_codes = self.fitted_observations().encode(rows, cols)
        shape = check_integer("n_draws", n_draws), len(row_codes)
        require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} draws of {shape[1]:,} cells")
        rng = np.random.default_rng(
            seed_from(self.random_state if random_state is None else random_state)
        )
        draws, n_threads = np.empty(shape), thread_count(self.n_jobs)
        for line, (posterior, draw) in enumerate(islice(self._parameter_draws(rng), n_draws)):
            values = posterior.sample(draw, row_codes, col_codes, rng, n_threads)
            draws[line] = self.observations_.scales.snap(values, col_codes)
        self.correct_draws(draws, row_codes, col_codes, rng)
        return draws

    def _parameter_draws(self, rng: np.random.Generator) -> Iterator[tuple[Posterior, int]]:
        """The kept draws in a random order, then those of one new chain after another."""
        posterior = self.posterior_
        while True:
            for draw in rng.permutation(len(posterior.cut_draws)).tolist():
                yield posterior, draw
            if self.observations_.n_remote:
                raise ValueError(
                    f"this model keeps {len(posterior.cut_draws)} draws, and cannot make more "
                    "since it does not hold the entries that it was fitted on; ask for fewer"
                )
            rerun = copy.copy(self)
            rerun.random_state, rerun.checkpoint = seed_from(rng), None
            with rerun.drafting(self.observations_) as draft:
                draft.fit_entries(LocalEntries(self.observations_))
            posterior = rerun.posterior_
