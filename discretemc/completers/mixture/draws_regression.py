"""Draws of one column given the others, for several chains at once.

Arrays have a line for each chain, and a design is [chain, term, row]. Uncertainty comes from a
Bayesian bootstrap (Rubin 1981): each observed row gets a random weight, and the coefficients take
one Newton step towards the weighted fit.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from discretemc._utils.arrays import Floats, Integers, Reals, Singles
from discretemc.completers.latent.shapes import standardized
from discretemc.completers.mixture.draws_tails import Tails

_LINEAR_RIDGE = 1e-5  # for each row: enough to separate columns that are copies of each other
_ROWS_PER_TERM = 2  # with fewer, slopes are shrunk
_LOGISTIC_RIDGE = 0.4  # a normal prior that keeps slopes finite when categories separate
_NEWTON_STEPS = 5
_EXCESS_PER_LEVERAGE = 1.5  # it is 2, but with all of that taken out intervals are a little short
_LEAST_NOISE_SHARE = 0.4
_DOUBTFUL_ERROR = 0.25  # a prediction's standard error, in the column's standard deviations
_MOST_LOG_RESCALING = 0.7
_LEAST_SKEW, _LENIENT_SCORE = 0.4, 2.5
_MOST_CATEGORIES = 30
_MOST_BENT_TERMS = 6
_ROWS_PER_BEND = 25
_FARTHEST_BEND = 4.0  # in standard deviations


def _times(coefficients: Reals, design: Singles) -> Singles:
    return (coefficients[:, None].astype(np.float32) @ design)[:, 0]


def _sums(design: Singles, weights: Reals) -> Floats:
    return (design @ weights[..., None].astype(np.float32))[..., 0].astype(float)


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None])[..., 0], float)


def _penalty(n_terms: int, ridge: float) -> Floats:
    """The first term is the intercept, which is nearly free."""
    return ridge * np.append(1e-3, np.ones(n_terms - 1))


class LinearFit:
    """Least squares of the outcome, shared or one for each chain, on each chain's design."""

    def __init__(self, design: Singles, outcome: Singles) -> None:
        n_terms, n_rows = design.shape[1:]
        ridge = _LINEAR_RIDGE * n_rows + max(_ROWS_PER_TERM * n_terms - n_rows, 0) / 4
        gram = (design @ design.swapaxes(1, 2)).astype(float)
        self.design, self.curvature = design, gram + np.diag(_penalty(n_terms, ridge))
        self.coefficients = _solve(self.curvature, _sums(design, outcome))
        self.residuals = outcome - _times(self.coefficients, design)
        self.variances = np.ones_like(self.residuals)
        n_fitted = np.trace(np.linalg.solve(self.curvature[0], gram[0]))
        self.df = max(n_rows - n_fitted, 1.0)

    def leverages(self, wanted: Singles) -> Singles:
        """The variance of the prediction for each of those rows, over that of the noise."""
        inverse = np.linalg.inv(self.curvature).astype(np.float32)
        return np.abs((inverse @ wanted * wanted).sum(axis=1))

    def draw(self, weights: Singles, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Coefficients, and the standard deviation of the noise."""
        squares = np.square(self.residuals).sum(axis=1, dtype=float)
        # Below three degrees of freedom the draws would have no finite variance.
        df = max(self.df, 3)
        inflation = np.sqrt(df / rng.chisquare(df, len(squares)) / self.df)
        step = _solve(self.curvature, _sums(self.design, (weights - 1) * self.residuals))
        step *= (inflation * np.sqrt(weights.shape[1]))[:, None]
        return self.coefficients + step, inflation * np.sqrt(squares)


class LogisticFit:
    """The same for an outcome of 0 and 1, by Newton's method."""

    def __init__(self, design: Singles, outcome: Singles) -> None:
        self.design, self.penalty = design, _penalty(design.shape[1], _LOGISTIC_RIDGE)
        self.coefficients = np.zeros(design.shape[:2])
        self.coefficients[:, 0] = np.log(outcome.sum() / (1 - outcome).sum())
        for _ in range(_NEWTON_STEPS):
            chances = expit(_times(self.coefficients, design))
            self.residuals, self.variances = outcome - chances, chances * (1 - chances) + 1e-3
            weighted = design * self.variances[:, None]
            self.curvature = weighted @ design.swapaxes(1, 2) + np.diag(self.penalty)
            slope = _sums(design, self.residuals) - self.penalty * self.coefficients
            step = _solve(self.curvature, slope)
            longest = np.abs(step).max(axis=1, keepdims=True)
            self.coefficients += step / np.maximum(longest / 2, 1)  # a long step may overshoot
            if longest.max() < 0.05:
                break

    def draw(self, weights: Singles, rng: np.random.Generator) -> Floats:
        slope = _sums(self.design, (weights - 1) * self.residuals)
        slope += np.sqrt(self.penalty) * rng.standard_normal(slope.shape)
        return self.coefficients + _solve(self.curvature, slope)


class Bends(NamedTuple):
    """Further terms of a design, each the product of a pair of the lines of ``axes @ design``.

    Line 0 is the intercept. Paired with that, a line levels off instead.
    """

    axes: Singles
    pairs: Integers

    def of(self, design: Singles) -> Singles:
        lines = (self.axes @ design).clip(-_FARTHEST_BEND, _FARTHEST_BEND)
        first, second = (lines[:, own] for own in self.pairs.T)
        return np.where(self.pairs[:, :1] == 0, np.tanh(second), first * second)

    def added_to(self, design: Singles) -> Singles:
        return np.concatenate([design, self.of(design)], axis=1) if len(self.pairs) else design


def _candidate_bends(fit: LinearFit | LogisticFit, inverse: Floats) -> Bends:
    """Of the strongest terms, and of the prediction itself, as when effects multiply."""
    coefficients, identity = fit.coefficients[0], np.eye(len(inverse))
    strengths = np.abs(coefficients) / np.sqrt(np.diag(inverse))
    strongest = 1 + np.argsort(-strengths[1:])[:_MOST_BENT_TERMS]
    predictions = coefficients @ fit.design[0]
    standardized = (coefficients - predictions.mean() * identity[0]) / (predictions.std() + 1e-3)
    axes = np.vstack([identity[0], identity[strongest], standardized])
    last = len(axes) - 1
    pairs = [*list(combinations_with_replacement(range(last), 2))[1:], (0, last), (last, last)]
    return Bends(axes.astype(np.float32), np.array(pairs))


def is_skewed(values: Reals) -> bool:
    """Whether the skewness is large, and over three of its standard errors."""
    scores = standardized(values.astype(float))
    return bool(abs(np.mean(scores**2 * scores)) > max(_LEAST_SKEW, 3 * np.sqrt(6 / len(values))))


def choose_bends(fit: LinearFit | LogisticFit, is_likely: bool = False) -> Bends:
    """The bends that the first chain's residuals call for, taken one by one by a score test.

    It is lenient where bends are likely: regressions among skewed columns are seldom straight.
    """
    design, residuals, variances = fit.design[0], fit.residuals[0], fit.variances[0]
    inverse = np.linalg.inv(fit.curvature[0])
    is_likely = is_likely or is_skewed(fit.coefficients[0] @ design)
    bends = _candidate_bends(fit, inverse)
    candidates = bends.of(design[None])[0]
    sizes = np.square(candidates) @ variances
    candidates = candidates - ((candidates * variances) @ design.T @ inverse) @ design
    chosen = []
    for _ in range(min(len(residuals) // _ROWS_PER_BEND, 2 * _MOST_BENT_TERMS)):
        new_sizes = np.square(candidates) @ variances
        is_new = new_sizes > 1e-2 * sizes
        # The larger of two estimates of the variance, so that uneven noise passes for no bend.
        noise = np.square(residuals)
        spread = np.maximum(
            np.square(candidates) @ noise, new_sizes * noise.sum() / variances.sum()
        )
        scores = is_new * np.square(candidates @ residuals) / (spread + 1e-12)
        best = int(scores.argmax())
        if scores[best] < (_LENIENT_SCORE if is_likely else 2 + 2 * np.log(1 + is_new.sum())):
            break
        chosen.append(best)
        unit = candidates[best] / np.sqrt(new_sizes[best])
        residuals = residuals - (unit @ residuals) * variances * unit
        candidates = candidates - np.outer(candidates @ (variances * unit), unit)
    return Bends(bends.axes, bends.pairs[chosen])


def _near_donors(
    own: Singles, wanted: Reals, weights: Singles, reach: int, rng: np.random.Generator
) -> Integers:
    """For each wanted prediction, a row among the ``reach`` next below and above it in ``own``,
    picked in proportion to its weight."""
    donors = np.empty(wanted.shape, int)
    for chain, order in enumerate(own.argsort(axis=1)):
        places = np.searchsorted(own[chain, order], wanted[chain])
        # Towards the ends the window narrows, so that it stays centred.
        reaches = np.minimum(places, len(order) - places).clip(reach // 2 + 1, reach + 1)
        running = np.append(0, np.cumsum(weights[chain, order], dtype=float))
        low, high = running.take([places - reaches, places + reaches], mode="clip")
        picks = np.searchsorted(running, low + (high - low) * rng.random(len(places))) - 1
        donors[chain] = order.take(picks, mode="clip")
    return donors


def _held_in_range(predictions: Singles, outcome: Singles, variances: Floats) -> Floats:
    """Predictions leave the values seen only as far as they are sure."""
    within = predictions.clip(outcome.min(), outcome.max())
    return within + (predictions - within) / (1 + np.square(variances / _DOUBTFUL_ERROR**2))


def _trend(values: Singles, along: Singles, weights: Singles) -> Singles:
    """For each chain, the slope of a weighted regression of those values. Weights average one."""
    centred = along - (weights * along).mean(axis=1, keepdims=True)
    spread = (weights * np.square(centred)).mean(axis=1, keepdims=True)
    return (weights * centred * values).mean(axis=1, keepdims=True) / (spread + 1e-9)


def _without_excess(noise: Reals, wanted: Singles, leverages: Singles) -> Reals:
    """The noise, less the variance that the predictions already have by error.

    A drawn prediction errs twice, by the fit and by the draw. On top of the whole noise, that makes
    the column vary too much, which weakens its slope in an analysis. The part of the noise that
    lies along the predictors is kept, since it is what makes slopes differ between draws.
    """
    fit = LinearFit(wanted, noise.astype(np.float32))
    share = 1 - _EXCESS_PER_LEVERAGE * leverages.sum(axis=1, keepdims=True) / fit.df
    return noise - (1 - np.sqrt(share.clip(_LEAST_NOISE_SHARE))) * fit.residuals


def draw_numbers(
    seen: Singles,
    outcome: Singles,
    wanted: Singles,
    reach: int,
    may_bend: bool,
    tails: Tails,
    rng: np.random.Generator,
) -> tuple[Floats, Integers]:
    """For the rows of the design ``wanted``: the prediction plus the residual of a donor with a
    like prediction (Schenker and Taylor 1996), and that donor."""
    bends = choose_bends(LinearFit(seen[:1], outcome), may_bend)
    seen, wanted = bends.added_to(seen), bends.added_to(wanted)
    weights = rng.standard_exponential((len(seen), len(outcome)), np.float32)
    weights /= weights.mean(axis=1, keepdims=True)
    fit = LinearFit(seen, outcome)
    (coefficients, noise), leverages = fit.draw(weights, rng), fit.leverages(wanted)
    own, variances = _times(coefficients, seen), np.square(noise)[:, None] * leverages
    predictions = _held_in_range(_times(coefficients, wanted), outcome, variances)
    residuals = outcome - own
    # One Newton step leaves a trend, through which near donors would undo part of the prediction.
    residuals -= _trend(residuals, own, weights) * own
    residuals -= (weights * residuals).mean(axis=1, keepdims=True)
    spread = np.sqrt((weights * np.square(residuals)).mean(axis=1))
    residuals *= (noise / np.maximum(spread, 1e-9))[:, None]
    # Rows with one prediction, as in one category, must all have a chance to be donors.
    own = own + 1e-4 * rng.random(own.shape, np.float32)
    matched = predictions + 1e-4 * rng.random(predictions.shape, np.float32)
    donors = _near_donors(own, matched, weights, reach, rng)
    # Where few rows were observed donors lie far off, and their noise may be of another size.
    sizes = np.abs(residuals)
    growth = _trend(sizes, own, weights) / (sizes.mean(axis=1, keepdims=True) + 1e-9)
    logs = growth * (predictions - np.take_along_axis(own, donors, axis=1))
    scales = np.exp(logs.clip(-_MOST_LOG_RESCALING, _MOST_LOG_RESCALING))
    borrowed = scales * np.take_along_axis(residuals, donors, axis=1)
    draws = predictions + _without_excess(borrowed, wanted, leverages)
    return tails.confine(draws, predictions, own), donors


def draw_categories(
    seen: Singles, outcome: Integers, wanted: Singles, rng: np.random.Generator
) -> Integers:
    """Categories for the rows of ``wanted``. The rarest count as one, within which a row takes
    that of a random donor. Every number up to the highest must occur in ``outcome``."""
    by_count = np.argsort(-np.bincount(outcome), kind="stable")
    ranks = np.argsort(by_count)[outcome]
    drawn = _draw_multinomial(seen, np.minimum(ranks, _MOST_CATEGORIES), wanted, rng)
    is_rare = drawn == _MOST_CATEGORIES
    drawn[is_rare] = rng.choice(ranks[ranks >= _MOST_CATEGORIES], is_rare.sum())
    return by_count[drawn]


def _draw_multinomial(
    seen: Singles, outcome: Integers, wanted: Singles, rng: np.random.Generator
) -> Integers:
    """From a multinomial logistic regression, which is fitted as each category against category
    0, the commonest (Begg and Gray 1984)."""
    counts = np.bincount(outcome)
    weights = rng.standard_exponential((len(seen), len(outcome)), np.float32)
    shape = len(wanted), wanted.shape[2]
    best, drawn = rng.gumbel(size=shape), np.zeros(shape, int)
    for category in range(1, len(counts)):
        rows = np.flatnonzero((outcome == category) | (outcome == 0))
        design, is_own = seen.take(rows, axis=2), (outcome[rows] == category).astype(np.float32)
        others = wanted
        if counts[category] >= _ROWS_PER_BEND:
            bends = choose_bends(LogisticFit(design[:1], is_own))
            design, others = bends.added_to(design), bends.added_to(wanted)
        coefficients = LogisticFit(design, is_own).draw(weights[:, rows], rng)
        utility = _times(coefficients, others) + rng.gumbel(size=shape)
        drawn[utility > best] = category
        best = np.maximum(best, utility)
    return drawn
