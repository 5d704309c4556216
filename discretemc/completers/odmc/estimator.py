"""The ODMC estimator."""

from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np

from discretemc._kernels import products
from discretemc._utils.arrays import Codes, Floats, Offsets, Reals, Singles
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_choice, check_number, optional_integer
from discretemc._utils.seeds import RandomState
from discretemc._utils.threads import thread_count
from discretemc.checkpoint import Checkpoint
from discretemc.completers.cold_start import ColdStartCompleter
from discretemc.completers.lowrank.algebra import padded_width
from discretemc.completers.moments import column_moments
from discretemc.completers.odmc import online
from discretemc.completers.odmc.factors import Prior
from discretemc.completers.odmc.intervals import Intervals, to_estimates
from discretemc.completers.odmc.side import Side
from discretemc.completers.odmc.steps import Settings, default_learning_rate
from discretemc.completers.odmc.training import Training
from discretemc.completers.ties.completer import TieCompleter
from discretemc.completers.ties.regression import has_long_tail, needs_correction
from discretemc.core.base import OnlineCompleter
from discretemc.core.shards import Entries, LocalEntries
from discretemc.data.observations import Observations
from discretemc.data.tails import robust_units, winsorize
from discretemc.data.units import LogScale, Units
from discretemc.ranking.by_choice import LOG_ODDS_PER_DEVIATION

_LARGE = 400_000
_EPOCHS_ON_RATINGS = {5_000_000: 8, _LARGE: 10, 50_000: 16}  # from that many entries
_THIN = 20  # entries in the average row or column
_PAPER_LEARNING_RATE = 0.06
_ENTRIES_FOR_OWN_CENTER = 20
_FULL_COLUMN = 0.9
_TABLE_DENSITY = 0.25
_PILOT_SHARE, _MOST_PILOT_EPOCHS = 0.4, 8


def _default_epochs(entries: Entries, rows: Prior, cols: Prior, may_hurry: bool) -> tuple[int, int]:
    """The number of epochs, and that if the data turn out to have little noise.

    Tables, and matrices with thin rows or columns, go on gaining for longer than the rest. Noisy
    ratings need the fewest epochs, and on ties more only fit the noise. A fit may hurry only if its
    steps grow to make up for it.
    """
    n_entries, outline = entries.row_counts.sum(), entries.outline
    is_slow = min(rows.mean_count, cols.mean_count) < _THIN or not rows.uses_counts
    if may_hurry and not is_slow and outline.scales.is_closed.all():
        for fewest_entries, n_epochs in _EPOCHS_ON_RATINGS.items():
            if n_entries >= fewest_entries:
                return n_epochs, 2 * n_epochs
    if n_entries >= _LARGE:
        return (14, 14) if may_hurry and not is_slow else (24, 24)
    return (24, 24) if may_hurry and outline.is_network else (40, 40)


def _is_table(row_counts: Offsets, col_counts: Offsets) -> bool:
    """Whether a row's count tells which columns it lacks, rather than how active a rater it is.

    A gap in a table often depends on the row's other values, and a prior that followed the count
    would carry that on into the gap.
    """
    n_rows, n_cols = np.count_nonzero(row_counts), np.count_nonzero(col_counts)
    has_full_column = col_counts.max() >= _FULL_COLUMN * n_rows
    return bool(has_full_column or row_counts.sum() >= _TABLE_DENSITY * n_rows * n_cols)


def _centered_by_column(entries: Entries, units: Units) -> Units:
    """Units in which real-valued columns that lie far apart on one scale each have mean zero.

    Steps and penalties are set for scores of unit variance. If most of that were between columns,
    they would be far too coarse for what varies within them.
    """
    scales, counts = entries.outline.scales, entries.col_counts
    if len(scales) > 1 or len(scales.levels):
        return units
    if counts[counts > 0].min() < _ENTRIES_FOR_OWN_CENTER:
        return units
    mean, deviation = column_moments(entries, units.logs)
    within = np.average((deviation / units.spread[:-1]) ** 2, weights=counts)
    if not 0 < within < 0.5:
        return units
    center = np.append(np.where(counts > 0, mean, units.center[:-1]), units.center[-1])
    return replace(units, center=center, spread=units.spread * within**0.5)


def _logarithmic_units(network: Observations) -> Units:
    """For ties with a long tail, in which the effects of two busy nodes multiply.

    Logarithms would estimate medians, were it not for the correction that these estimates get.
    """
    cofactor, n_cols = network.values.mean() / 2, network.shape[1] + 1
    knee = np.arcsinh(network.values.max() / cofactor)
    return Units.of(network, LogScale(np.full(n_cols, cofactor), np.full(n_cols, knee)))


def _prepared(entries: Entries, has_biases: bool) -> tuple[Entries, Units]:
    """The entries to descend on, and the units of the scores."""
    if not has_biases:  # the paper's form, in which centring would add one to the rank
        units = entries.units
        return entries, Units(np.zeros_like(units.center), np.hypot(units.center, units.spread))
    if isinstance(entries, LocalEntries):
        seen, units = robust_units(entries.outline)
        entries = LocalEntries(seen)
        if units.logs is None and needs_correction(seen) and has_long_tail(seen):
            units = _logarithmic_units(seen)
    else:
        units = entries.units
    if entries.outline.is_network:
        return entries, units
    return entries, _centered_by_column(entries, units)


class ODMC(TieCompleter, ColdStartCompleter, OnlineCompleter):
    """Low rank with learned thresholds, by stochastic gradient descent (Huo et al. 2016).

    An entry costs nothing while its score stays between the thresholds around its level. The
    defaults add biases, a margin and a self-tuning step and penalty; ``ODMC.paper()`` has none.

    Parameters
    ----------
    rank : int, optional
        The exact rank of the scores, biases aside. By default 16, or 32 from 400,000 entries,
        and less than the shorter side.
    regularization : float, optional
        The paper's gamma: the penalty on the factors at each entry, in standard scores. By
        default it follows the noise, and is lighter on each entry of a row that has many.
    threshold_regularization : float, optional
        The paper's eta: the pull of each threshold towards one half. By default it follows the
        noise, and the thresholds are also kept from narrowing the whole scale.
    margin : float, optional
        How far inside its thresholds a score must be to cost nothing, in gaps between levels.
        By default one half, and less where there is little noise.
    biases : bool
        Whether each row and column has an offset of its own.
    step_rule : "adaptive" or "paper"
        ``"paper"`` steps by ``learning_rate / epoch ** step_decay``. ``"adaptive"`` steps less
        far for rows and columns with many entries, and falls linearly to nearly zero.
    learning_rate : float, optional
        The first step; by default chosen from the data. A fit that diverges starts again with a
        quarter of it.
    step_decay : float
        The paper's alpha, for ``step_rule="paper"``.
    momentum : float
        The share of a vector's last step that is added to its next, below 1.
    n_epochs : int, optional
        Passes over the entries. By default 40; on networks and large data 8 to 24.
    checkpoint : path, optional
        A file to which a long fit saves itself, and from which it resumes.
    random_state : int or Generator, optional
        One seed gives the same bits for any ``n_jobs``.
    n_jobs : int, optional
        Threads; by default all cores.
    progress : bool
        Whether a long fit shows a bar.

    Attributes
    ----------
    row_factors_, col_factors_, row_biases_, col_biases_ : arrays
        In standard scores, in the order of the labels of ``observations_``.
    thresholds_ : array
        The boundaries between neighbouring levels in the data's units, scale after scale.
    threshold_fractions_ : array
        The paper's ``d``: each threshold as a fraction of its gap, with one beyond each end.
    loss_history_ : array
        The mean of half the squared miss in each epoch, without the penalties.
    rank_, regularization_, learning_rate_ : number
        The values that the fit used.

    References
    ----------
    Huo, Liu and Huang (2016). Optimal discrete matrix completion. AAAI.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 40, density=0.6, random_state=0)
    >>> model = dmc.ODMC(random_state=0).fit(data.train)
    >>> levels = model.predict(data.test.rows, data.test.cols)
    >>> set(levels.tolist()) <= {1, 2, 3, 4, 5}
    True
    >>> len(model.thresholds_)
    4
    """

    discrete = True

    def __init__(
        self,
        rank: int | None = None,
        *,
        regularization: float | None = None,
        threshold_regularization: float | None = None,
        margin: float | None = None,
        biases: bool = True,
        step_rule: str = "adaptive",
        learning_rate: float | None = None,
        step_decay: float = 0.1,
        momentum: float = 0.0,
        n_epochs: int | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.threshold_regularization = threshold_regularization
        self.margin = margin
        self.biases = biases
        self.step_rule = step_rule
        self.learning_rate = learning_rate
        self.step_decay = step_decay
        self.momentum = momentum
        self.n_epochs = n_epochs
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @classmethod
    def paper(cls, **params: Any) -> Self:
        """The paper's objective and updates: no biases or margin, momentum, a decaying step.

        The paper gives no values for gamma, eta, the first step or the momentum. These suit
        sparse ratings, and ``params`` overrides any of them.
        """
        form: dict[str, Any]
        form = {"margin": 0.0, "biases": False, "step_rule": "paper", "momentum": 0.5}
        values = {"rank": 10, "regularization": 0.004, "threshold_regularization": 1.0}
        form.update(values, **params)
        return cls(**form)

    def _settings(self, entries: Entries, priors: tuple[Prior, Prior], n_epochs: int) -> Settings:
        def optional(name: str, *, high: float = np.inf, strict: bool = False) -> float | None:
            value = getattr(self, name)
            return None if value is None else check_number(name, value, 0, high, strict=strict)

        check_choice("step_rule", self.step_rule, ["adaptive", "paper"])
        adaptive = self.step_rule == "adaptive"
        n_entries, shape = int(entries.row_counts.sum()), entries.outline.shape
        rank = min(32 if n_entries >= _LARGE else 16, max(min(shape) - 1, 1))
        rank = optional_integer("rank", self.rank) or rank
        n_epochs = optional_integer("n_epochs", self.n_epochs) or n_epochs
        momentum = check_number("momentum", self.momentum, 0, 0.999)
        copies = 3 + 2 * (momentum > 0)
        require_memory(4 * copies * sum(shape) * padded_width(rank), f"ODMC at rank {rank:,}")
        rate = default_learning_rate(*priors, n_epochs) if adaptive else _PAPER_LEARNING_RATE
        return Settings(
            rank=rank,
            n_epochs=n_epochs,
            learning_rate=optional("learning_rate", strict=True) or rate * (1 - momentum),
            regularization=optional("regularization"),
            threshold_regularization=optional("threshold_regularization"),
            margin=optional("margin", high=1),
            biases=bool(self.biases),
            adaptive=adaptive,
            step_decay=check_number("step_decay", self.step_decay),
            momentum=momentum,
        )

    def fit_codes(self, observations: Observations) -> None:
        self.fit_entries(LocalEntries(observations))
        if self.settings_.biases:
            n_epochs = min(int(np.ceil(_PILOT_SHARE * self.settings_.n_epochs)), _MOST_PILOT_EPOCHS)
            self.learn_ties(self.seed_, n_epochs=n_epochs)

    def fit_entries(self, entries: Entries) -> None:
        row_counts, col_counts = entries.row_counts, entries.col_counts
        uses_counts = not _is_table(row_counts, col_counts)
        priors = Prior.of(row_counts, uses_counts), Prior.of(col_counts, uses_counts)
        may_hurry = self.step_rule == "adaptive" and self.learning_rate is None
        lengths = _default_epochs(entries, *priors, may_hurry)
        settings, longer = (self._settings(entries, priors, n_epochs) for n_epochs in lengths)
        entries, units = _prepared(entries, settings.biases)
        intervals = Intervals.of(entries.outline.scales, units)
        with Checkpoint(self, entries) as checkpoint:
            training = Training(
                entries, intervals, priors, settings, longer, checkpoint, self.n_jobs
            )
            rows, cols, self.state_, self.settings_ = training.run(self.progress)
        del training  # its packed entries are the largest thing in memory
        self.rows_ = Side.of(rows, row_counts, row_counts, self.state_.row_prior, settings.rank)
        self.cols_ = Side.of(cols, col_counts, col_counts, self.state_.col_prior, settings.rank)
        self.units_, self.seed_ = units, checkpoint.seed
        self.boundaries_ = intervals.boundaries(self.state_.fractions)
        # In a long tail the count prior knows more of a label with no entries than the effects do.
        has_rare_labels = priors[0].has_long_tail(row_counts) or priors[1].has_long_tail(col_counts)
        seen = entries.outline
        has_features = seen.row_features is not None or seen.col_features is not None
        self.uses_effects_ = has_features or not has_rare_labels

    def needs_refit(self, previous: Observations, added: Observations) -> bool:
        center = self.units_.center
        has_own_centers = len(previous.scales) == 1 and (center != center[-1]).any()
        gains_columns = np.count_nonzero(self.observations_.col_counts) > np.count_nonzero(
            self.cols_.counts
        )
        if has_own_centers and gains_columns and not previous.n_remote:
            return True  # no other column's centre would suit a new one
        return super().needs_refit(previous, added)

    def refit_codes(self, observations: Observations) -> None:
        given, self.random_state = self.random_state, self.seed_
        self.fit_codes(observations)
        self.random_state = given

    def update_codes(self, previous: Observations, added: Observations) -> None:
        merged = self.observations_
        if self.settings_.biases and not merged.n_remote:
            merged = winsorize(merged)
        units = self.units_.extended(merged)
        intervals, state = Intervals.of(merged.scales, units), self.state_
        if not np.array_equal(merged.scales.offsets, previous.scales.offsets):
            old = Intervals.of(previous.scales, self.units_)
            state = replace(state, fractions=intervals.carried_over(old, state.fractions))
        self.rows_, self.cols_, self.state_ = online.update(
            (self.rows_, self.cols_),
            state,
            self.settings_,
            intervals,
            (previous, added, merged),
            self.seed_ + len(merged),
            thread_count(self.n_jobs),
        )
        self.units_, self.boundaries_ = units, intervals.boundaries(self.state_.fractions)

    def _estimate(self, side: Side, rows: Codes, cols: Codes) -> Floats:
        at_row, at_col = side.places(rows), self.cols_.places(cols)
        threads = thread_count(self.n_jobs)
        scores = products.sample(side.vectors, self.cols_.vectors, at_row, at_col, threads)
        scores += side.biases.take(at_row) + self.cols_.biases.take(at_col)
        return to_estimates(scores, cols, self.units_, self.observations_.scales)

    def estimate_codes(self, rows: Codes, cols: Codes) -> Floats:
        return self._estimate(self.rows_, rows, cols)

    def level_codes(self, rows: Codes, cols: Codes) -> Floats:
        estimates = self.estimate_any(rows, cols)
        return self.observations_.scales.snap(estimates, cols, self.boundaries_)

    def estimate_new_row_codes(self, known: Observations, rows: Codes, cols: Codes) -> Floats:
        intervals = Intervals.of(known.scales, self.units_)
        sides = self.rows_, self.cols_
        side = online.fold_in(known, sides, self.state_, self.settings_, intervals)
        return self.with_cold_start(self._estimate(side, rows, cols), known, rows, cols)

    def low_rank(self) -> tuple[Reals, Reals] | None:
        if len(self.observations_.scales) > 1 or self.observations_.is_network:
            return None
        ones = np.ones((len(self.row_factors_), 1), np.float32)
        left = np.hstack([self.row_factors_, ones])
        center, spread = self.units_.center, self.units_.spread
        biases = self.col_biases_ + ((center[:-1] - center[-1]) / spread[:-1]).astype(np.float32)
        return left, np.column_stack([self.col_factors_, biases])

    def liking_factors(self, rows: Codes) -> tuple[Singles, Singles]:
        """Factors of the log-odds that those rows give each column a value above the mean."""
        row_ones, col_ones = np.ones(len(rows), np.float32), np.ones_like(self.col_biases_)
        left = np.column_stack([self.row_factors_[rows], self.row_biases_[rows], row_ones])
        right = np.column_stack([self.col_factors_, col_ones, self.col_biases_])
        return left * np.float32(LOG_ODDS_PER_DEVIATION), right

    @property
    def row_factors_(self) -> Singles:
        return self.rows_.vectors[:-1]

    @property
    def col_factors_(self) -> Singles:
        return self.cols_.vectors[:-1]

    @property
    def row_biases_(self) -> Singles:
        return self.rows_.biases[:-1]

    @property
    def col_biases_(self) -> Singles:
        return self.cols_.biases[:-1]

    @property
    def thresholds_(self) -> Floats:
        return self.boundaries_[np.isfinite(self.boundaries_)]

    @property
    def threshold_fractions_(self) -> Floats:
        return self.state_.fractions

    @property
    def loss_history_(self) -> Floats:
        return np.array(self.state_.losses)

    @property
    def rank_(self) -> int:
        return self.settings_.rank

    @property
    def regularization_(self) -> float:
        return self.state_.penalty

    @property
    def learning_rate_(self) -> float:
        return self.settings_.learning_rate
