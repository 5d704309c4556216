"""A linear mixed model of one column: a level for each group and, in time, a slope and a drift.

    y = X beta + level[group] + slope[group] * time + drift[group, time] + noise

The drift is an Ornstein-Uhlenbeck process, which is AR(1) for uneven steps (Diggle 1988, "An
approach to the analysis of repeated measurements"). Its precision is tridiagonal, so that
everything here takes time in proportion to the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from discretemc._utils.arrays import Bools, Floats, Integers

_PRIOR_SD = 3.0
_LIMIT = 7.0
_MOST_ROWS_TO_START = 20_000
_ACCEPTANCE = 0.44


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows in order of group, and then of time, which is standardised.

    With no ``groups`` the rows are independent.
    """

    n_rows: int
    groups: Integers | None = None
    times: Floats | None = None

    def take(self, is_kept: Bools) -> Panel:
        groups = None if self.groups is None else self.groups[is_kept]
        times = None if self.times is None else self.times[is_kept]
        return Panel(int(is_kept.sum()), groups, times)

    @property
    def n_parameters(self) -> int:
        return 0 if self.groups is None else 1 if self.times is None else 5

    @cached_property
    def is_first(self) -> Bools:
        assert self.groups is not None
        return np.diff(self.groups, prepend=-1) != 0

    @cached_property
    def starts(self) -> Integers:
        return np.flatnonzero(self.is_first)

    @cached_property
    def sizes(self) -> Integers:
        return np.diff(self.starts, append=self.n_rows)

    @cached_property
    def steps(self) -> Floats:
        """The time from each row to the next: never quite zero, and endless between groups."""
        assert self.times is not None
        return np.where(self.is_first[1:], np.inf, np.diff(self.times).clip(1e-6))

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def spread(self, by_group: Floats) -> Floats:
        return np.repeat(by_group, self.sizes, axis=0)


class Covariance:
    """The covariance of a panel's rows, in units of the variance of the noise.

    The ``parameters`` are the log of the levels' standard deviation; and with time, that of the
    slopes, the levels' share in the slopes, and the logs of the drift's size and memory.
    """

    def __init__(self, panel: Panel, parameters: Floats) -> None:
        self.panel = panel
        self.loadings = np.zeros((panel.n_rows, 0))
        self.drift = 0.0
        if len(parameters) == 1:
            self.loadings = np.full((panel.n_rows, 1), np.exp(parameters[0]))
        elif panel.times is not None:
            level, slope, _, size, memory = np.exp(parameters)
            slopes = slope * panel.times
            self.loadings = np.column_stack([level + parameters[2] * slopes, slopes])
            self.drift = size**2
            self.carried = np.exp(-panel.steps / memory)
            self.fresh = -np.expm1(-2 * panel.steps / memory)

    def _drift_precision(self, added: float) -> tuple[Floats, Floats]:
        """The factors of the drift's precision, with something added to its diagonal."""
        diagonal = 1 / np.append(1, self.fresh) + np.append(self.carried**2 / self.fresh, 0)
        return linalg.lapack.dpttrf(diagonal + added, -self.carried / self.fresh)[:2]

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        return self._drift_precision(self.drift)

    def _solve_within(self, values: Floats) -> Floats:
        """Divide by the covariance of drift and noise alone."""
        if not self.drift:
            return values
        return values - self.drift * linalg.lapack.dpttrs(*self._factors, values)[0]

    @cached_property
    def _woodbury(self) -> tuple[Floats, Floats]:
        solved = self._solve_within(self.loadings)
        inner = self.panel.sums(solved[:, :, None] * self.loadings[:, None, :])
        return solved, inner + np.eye(solved.shape[1])

    def products(self, values: Floats) -> Floats:
        """``values.T @ inverse(covariance) @ values``, for a matrix."""
        products = values.T @ self._solve_within(values)
        if self.loadings.size:
            by_group = self._by_group(values)
            solved = np.linalg.inv(self._woodbury[1]) @ by_group
            products -= np.tensordot(by_group, solved, ((0, 1), (0, 1)))
        return np.asarray(products)

    def _by_group(self, values: Floats) -> Floats:
        return np.stack([self.panel.sums(x[:, None] * values) for x in self._woodbury[0].T], 1)

    def solve(self, values: Floats) -> Floats:
        solved, inner = self._woodbury
        effects = np.asarray(np.linalg.solve(inner, self._by_group(values[:, None])), float)
        explained = np.einsum("ik,ik->i", solved, self.panel.spread(effects[:, :, 0]))
        return np.asarray(self._solve_within(values) - explained)

    def log_determinant(self) -> float:
        total = np.linalg.slogdet(self._woodbury[1])[1].sum() if self.loadings.size else 0.0
        if self.drift:
            total += np.log(self._factors[0]).sum() + np.log(self.fresh).sum()
        return float(total)

    def times_effects(self, weights: Floats) -> Floats:
        """Multiply by the covariance of the effects: all but the noise."""
        by_group = self.panel.sums(self.loadings * weights[:, None])
        product = (self.loadings * self.panel.spread(by_group)).sum(axis=1)
        if self.drift:
            product += self.drift * linalg.lapack.dpttrs(*self._drift_precision(0), weights)[0]
        return np.asarray(product)

    def draw_effects(self, rng: np.random.Generator) -> Floats:
        by_group = rng.standard_normal((len(self.panel.starts), self.loadings.shape[1]))
        effects = (self.loadings * self.panel.spread(by_group)).sum(axis=1)
        if self.drift:
            shocks = np.sqrt(self.drift * np.append(1, self.fresh))
            shocks *= rng.standard_normal(len(shocks))
            bands = np.array([np.ones(len(shocks)), np.append(-self.carried, 0)])
            effects += linalg.solve_banded((1, 0), bands, shocks)
        return np.asarray(effects)


def log_posterior(panel: Panel, parameters: Floats, residuals: Floats) -> float:
    """Of the covariance's parameters, with the variance of the noise integrated out."""
    if np.abs(parameters).max(initial=0) > _LIMIT + 1:
        return -np.inf
    covariance = Covariance(panel, parameters)
    squares = max(covariance.products(residuals[:, None]).item(), 1e-12)
    prior = np.sum((parameters / _PRIOR_SD) ** 2)
    return float(-0.5 * (covariance.log_determinant() + panel.n_rows * np.log(squares) + prior))


class MixedModel:
    """The regression of the rows that are ``is_seen``, and what it says of all rows.

    Predictors and response should be about standardised. Only seen responses are passed in.
    """

    def __init__(self, panel: Panel, is_seen: Bools) -> None:
        self.panel, self.is_seen, self.seen = panel, is_seen, panel.take(is_seen)
        self.parameters = np.zeros(panel.n_parameters)
        self.variance = 1.0
        self.step_sizes = np.full(panel.n_parameters, 5 / np.sqrt(self.seen.n_rows))
        self.n_steps = 0

    def _regress(self, design: Floats, response: Floats) -> tuple[Floats, Floats, float]:
        """Coefficients under a standard normal prior, their precision's root, and the misfit."""
        both = np.column_stack([design[self.is_seen], response])
        products = Covariance(self.seen, self.parameters).products(both)
        ridge = self.variance + 1e-10 * products.diagonal().max()
        root = linalg.cholesky(products[:-1, :-1] + ridge * np.eye(design.shape[1]))
        coefficients = linalg.cho_solve((root, False), products[:-1, -1])
        squares = products[-1, -1] - coefficients @ products[:-1, -1]
        return coefficients, root, max(squares, 1e-12)

    def _residuals(self, design: Floats, response: Floats) -> Floats:
        coefficients, _, squares = self._regress(design, response)
        self.variance = squares / self.seen.n_rows
        return np.asarray(response - (design @ coefficients)[self.is_seen])

    def fit(self, design: Floats, response: Floats) -> float:
        """Move to the likeliest covariance, and give the log posterior there."""
        residuals = self._residuals(design, response)
        if self.seen.groups is not None:
            stride = min(self.seen.n_rows // _MOST_ROWS_TO_START, len(self.seen.starts) // 50) + 1
            is_kept = np.cumsum(self.seen.is_first) % stride == 0
            sample = self.seen.take(is_kept)
            for _ in range(2):
                self.parameters = optimize.minimize(
                    lambda x, own: -log_posterior(sample, x, own) / np.sqrt(sample.n_rows),
                    self.parameters,
                    (residuals[is_kept],),
                    method="L-BFGS-B",
                    bounds=[(-_LIMIT, _LIMIT)] * len(self.parameters),
                    options={"maxiter": 20, "ftol": 1e-6, "eps": 1e-5},
                ).x
                residuals = self._residuals(design, response)
        return log_posterior(self.seen, self.parameters, residuals)

    def _effects(self, residuals: Floats) -> Floats:
        weights = np.zeros(self.panel.n_rows)
        weights[self.is_seen] = Covariance(self.seen, self.parameters).solve(residuals)
        return Covariance(self.panel, self.parameters).times_effects(weights)

    def expect(self, design: Floats, response: Floats) -> Floats:
        """The expected value of every row, less its noise."""
        fitted = design @ self._regress(design, response)[0]
        if self.panel.groups is not None:
            fitted += self._effects(response - fitted[self.is_seen])
        return np.asarray(fitted)

    def draw(self, design: Floats, response: Floats, rng: np.random.Generator) -> Floats:
        """One Gibbs sweep over all that is unknown. Gives every row's value, less its noise."""
        coefficients, root, squares = self._regress(design, response)
        self.variance = squares / rng.chisquare(self.seen.n_rows)
        shocks = linalg.solve_triangular(root, rng.standard_normal(len(root)))
        fitted = design @ (coefficients + np.sqrt(self.variance) * shocks)
        if self.panel.groups is None:
            return np.asarray(fitted)
        self._step_covariance(response - fitted[self.is_seen], rng)
        # A draw from the prior, corrected by how far it misses the data, is one from the posterior.
        sd = np.sqrt(self.variance)
        fitted += sd * Covariance(self.panel, self.parameters).draw_effects(rng)
        misses = response - fitted[self.is_seen] - sd * rng.standard_normal(len(response))
        return np.asarray(fitted + self._effects(misses))

    def _step_covariance(self, residuals: Floats, rng: np.random.Generator) -> None:
        """A Metropolis step for each parameter, of a size that settles as the chain goes on."""
        self.n_steps += 1
        current = log_posterior(self.seen, self.parameters, residuals)
        for k in range(len(self.parameters)):
            proposal = self.parameters.copy()
            proposal[k] += self.step_sizes[k] * rng.standard_normal()
            proposed = log_posterior(self.seen, proposal, residuals)
            chance = np.exp(min(0.0, proposed - current))
            if rng.random() < chance:
                self.parameters, current = proposal, proposed
            self.step_sizes[k] *= np.exp(2 * (chance - _ACCEPTANCE) / np.sqrt(self.n_steps))
        squares = Covariance(self.seen, self.parameters).products(residuals[:, None]).item()
        self.variance = max(squares, 1e-12) / rng.chisquare(self.seen.n_rows)
