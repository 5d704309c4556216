"""Draws of one column given the others, for several chains at once.

Arrays have a line for each chain, and a design is [chain, term, row]. Uncertainty comes from a
Bayesian bootstrap (Rubin 1981): each observed row gets a random weight, and the coefficients take
one Newton step towards the weighted fit.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit

from discretemc._utils.arrays import Floats, Integers, Reals, Singles

_LINEAR_RIDGE = 1e-5  # for each row: enough to separate columns that are copies of each other
_ROWS_PER_TERM = 2  # with fewer, slopes are shrunk
_LOGISTIC_RIDGE = 0.4  # a normal prior that keeps slopes finite when categories separate
_NEWTON_STEPS = 5
_MOST_BENT_TERMS = 6
_ROWS_PER_BEND = 25
_FARTHEST_BEND = 4.0  # in standard deviations


def _times(coefficients: Reals, design: Singles) -> Singles:
    return (coefficients[:, None].astype(np.float32) @ design)[:, 0]


def _sums(design: Singles, weights: Reals) -> Floats:
    return (design @ weights[..., None].astype(np.float32))[..., 0].astype(float)


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _penalty(n_terms: int, ridge: float) -> Floats:
    """The first term is the intercept, which is nearly free."""
    return ridge * np.append(1e-3, np.ones(n_terms - 1))


class LinearFit:
    """Least squares of the outcome, which all chains share, on each chain's design."""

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


def bent_terms(design: Singles, pairs: Integers) -> Singles:
    """The product of each pair of terms. Paired with the intercept, a term levels off instead."""
    first, second = (design[:, own].clip(-_FARTHEST_BEND, _FARTHEST_BEND) for own in pairs.T)
    return np.where((pairs[:, :1] == 0), np.tanh(second), first * second)


def choose_bends(fit: LinearFit | LogisticFit) -> Integers:
    """The pairs for ``bent_terms`` that the first chain's residuals call for.

    Candidates are made of the strongest terms, and enter one by one while a score test passes.
    """
    design, residuals, variances = fit.design[0], fit.residuals[0], fit.variances[0]
    inverse = np.linalg.inv(fit.curvature[0])
    strengths = np.abs(fit.coefficients[0]) / np.sqrt(np.diag(inverse))
    strongest = np.sort(1 + np.argsort(-strengths[1:])[:_MOST_BENT_TERMS])
    pairs = np.array(list(combinations_with_replacement([0, *strongest], 2))[1:], int)
    if not len(pairs):
        return np.empty((0, 2), int)
    candidates = bent_terms(design[None], pairs)[0]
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
        if scores[best] < 2 + 2 * np.log(1 + is_new.sum()):
            break
        chosen.append(best)
        unit = candidates[best] / np.sqrt(new_sizes[best])
        residuals = residuals - (unit @ residuals) * variances * unit
        candidates = candidates - np.outer(candidates @ (variances * unit), unit)
    return pairs[chosen]


def _with_bends(design: Singles, pairs: Integers) -> Singles:
    return np.concatenate([design, bent_terms(design, pairs)], axis=1) if len(pairs) else design


def _near_donors(
    own: Singles, wanted: Singles, weights: Singles, reach: int, rng: np.random.Generator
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


def draw_numbers(
    seen: Singles, outcome: Singles, wanted: Singles, reach: int, rng: np.random.Generator
) -> tuple[Singles, Integers]:
    """For the rows of the design ``wanted``: the prediction plus the residual of a donor with a
    like prediction (Schenker and Taylor 1996), and that donor."""
    pairs = choose_bends(LinearFit(seen[:1], outcome))
    seen, wanted = _with_bends(seen, pairs), _with_bends(wanted, pairs)
    weights = rng.standard_exponential((len(seen), len(outcome)), np.float32)
    weights /= weights.mean(axis=1, keepdims=True)
    coefficients, noise = LinearFit(seen, outcome).draw(weights, rng)
    own, predictions = _times(coefficients, seen), _times(coefficients, wanted)
    residuals = outcome - own
    spread = np.sqrt((weights * np.square(residuals)).mean(axis=1))
    residuals *= (noise / np.maximum(spread, 1e-9))[:, None]
    # Rows with one prediction, as in one category, must all have a chance to be donors.
    own, matched = (line + 1e-4 * rng.random(line.shape, np.float32) for line in (own, predictions))
    donors = _near_donors(own, matched, weights, reach, rng)
    return predictions + np.take_along_axis(residuals, donors, axis=1), donors


def draw_categories(
    seen: Singles, outcome: Integers, wanted: Singles, rng: np.random.Generator
) -> Integers:
    """From a multinomial logistic regression, which is fitted as each category against the
    commonest (Begg and Gray 1984). Every number up to the highest must occur in ``outcome``."""
    counts = np.bincount(outcome)
    commonest = counts.argmax()
    weights = rng.standard_exponential((len(seen), len(outcome)), np.float32)
    shape = len(wanted), wanted.shape[2]
    best, drawn = rng.gumbel(size=shape), np.full(shape, commonest)
    for category in np.delete(np.arange(len(counts)), commonest):
        rows = np.flatnonzero((outcome == category) | (outcome == commonest))
        design, is_own = seen.take(rows, axis=2), (outcome[rows] == category).astype(np.float32)
        pairs = np.empty((0, 2), int)
        if counts[category] >= _ROWS_PER_BEND:
            pairs = choose_bends(LogisticFit(design[:1], is_own))
        coefficients = LogisticFit(_with_bends(design, pairs), is_own).draw(weights[:, rows], rng)
        utility = _times(coefficients, _with_bends(wanted, pairs)) + rng.gumbel(size=shape)
        drawn[utility > best] = category
        best = np.maximum(best, utility)
    return drawn
