"""Chains that draw each column in turn from a regression on the others (van Buuren 2007)."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Bools, Floats, Integers, Reals, Singles
from discretemc.completers.mixture.draws_joint import gaussian_fills
from discretemc.completers.mixture.draws_regression import draw_categories, draw_numbers, is_skewed
from discretemc.completers.mixture.draws_tails import Tails, most_leads
from discretemc.completers.mixture.views import View

_MOST_INDICATORS = 100
_COMMON_SHARE, _COMMON_COUNT = 0.05, 4
_FARTHEST_COPY = 0.25  # in standard deviations


def uninformed_pairs(table: Floats) -> Bools:
    """[j, k]: whether column k varies, but not in the rows that have column j, so that nothing
    says how j depends on it."""
    is_seen = ~np.isnan(table)
    varies = np.fmax.reduce(table) > np.fmin.reduce(table)
    is_uninformed = np.zeros((table.shape[1],) * 2, bool)
    for col in np.flatnonzero(is_seen.any(axis=0) & ~is_seen.all(axis=0)):
        rows = table[is_seen[:, col]]
        is_uninformed[col] = varies & ~(np.fmax.reduce(rows) > np.fmin.reduce(rows))
    return is_uninformed


def are_common(codes: Integers) -> Bools:
    """For each distinct value, whether it is so common that it is a level or a pile."""
    return np.bincount(codes) >= max(_COMMON_COUNT, _COMMON_SHARE * len(codes))


@dataclass(frozen=True, eq=False)
class Equation:
    """How one column is drawn. Terms are lines of the design, in which 0 is the intercept.

    ``distinct[codes]`` are the observed values, ``own_terms`` stand for the column itself, and
    ``scores[:, k]`` is what they hold for ``distinct[k]``. The first sweep uses only
    ``first_terms``, which have no gaps by then. A column drawn as categories has no ``tails``.
    """

    col: int
    seen: Integers
    gaps: Integers
    distinct: Floats
    codes: Integers
    own_terms: Integers
    scores: Singles
    terms: Integers
    first_terms: Integers
    is_skewed: bool
    tails: Tails | None


class Equations:
    """An equation for each column with gaps, those with the fewest first.

    Parameters
    ----------
    table : array [row, column]
    view : View
        With straight or logarithmic links.
    bounds : array [column, 2]
    is_uninformed : array [column, column]
        From ``uninformed_pairs``.
    """

    def __init__(self, table: Floats, view: View, bounds: Floats, is_uninformed: Bools) -> None:
        self.view, self.bounds = view.with_indicators(table, _MOST_INDICATORS), bounds
        col_of_term = np.concatenate([[-1], view.numeric, self.view.indicators[:, 0]])
        latent = self.view.encode(table)[0][:, : len(col_of_term) - 1]
        self.design = np.vstack([np.ones(len(table), np.float32), latent.T])
        is_gap = np.isnan(table)
        order = np.argsort(is_gap.sum(axis=0), kind="stable")
        order = order[np.asarray(is_gap.any(axis=0) & ~is_gap.all(axis=0))[order]]
        is_unused = _unused_predictors(is_gap, order, is_uninformed)
        self.equations = []
        for place, col in enumerate(order.tolist()):
            seen = np.flatnonzero(~is_gap[:, col])
            distinct, firsts, codes = np.unique(
                table[seen, col], return_index=True, return_inverse=True
            )
            known = self.design[:, seen]
            is_used = (np.fmax.reduce(known, axis=1) > np.fmin.reduce(known, axis=1)) & (
                ~is_unused[col, col_of_term]
            )
            is_used[0] = True
            own_terms = np.flatnonzero(col_of_term == col)
            gaps, tails = np.flatnonzero(is_gap[:, col]), None
            if col not in view.nominal and len(distinct) > 2:
                term, wanted = int(own_terms[0]), self.design[:, gaps]
                leads = most_leads(known[is_used], wanted[is_used])
                tails = Tails.of(known[term], view.links, term - 1, leads)
            equation = Equation(
                col,
                seen,
                gaps,
                distinct,
                codes,
                own_terms,
                known[own_terms][:, firsts],
                np.flatnonzero(is_used),
                np.flatnonzero(is_used & ~np.isin(col_of_term, order[place:])),
                is_skewed(table[seen, col]),
                tails,
            )
            self.equations.append(equation)

    @property
    def is_monotone(self) -> bool:
        """Whether no equation leans on a later one, so that the first sweep is an exact draw."""
        return all(len(own.terms) == len(own.first_terms) for own in self.equations)


def _unused_predictors(is_gap: Bools, order: Integers, is_uninformed: Bools) -> Bools:
    """[j, k]: whether the equation of column j leaves out column k.

    A later column that is missing wherever j is has nothing to add, and would only tie j to its
    own last draw. It can be left out if no equation reads it before it is drawn again.
    """
    is_unused = is_uninformed | np.eye(len(is_uninformed), dtype=bool)
    for place, later in enumerate(order):
        for col in order[:place][::-1]:
            if not is_uninformed[col, later] and (is_gap[:, col] & ~is_gap[:, later]).any():
                break
            is_unused[col, later] = True
    return is_unused


class ChainedSampler:
    """Some chains of those equations. ``values[col]`` is [chain, gap], the last draw."""

    def __init__(self, equations: Equations, n_chains: int, rng: np.random.Generator) -> None:
        self.equations, self.rng = equations, rng
        self.design = np.tile(equations.design, (n_chains, 1, 1))
        self.values: dict[int, Floats] = {}

    def restart(self, table: Floats, n_categories: Integers) -> None:
        """Go on from a Gaussian's fills. Where columns decide each other, as a total and its items
        do, chains stay where they start, so that start must already heed the whole row."""
        seeds = self.rng.integers(2**62, size=len(self.design))
        fills = gaussian_fills(table, self.equations.view, n_categories, seeds)
        self.design[:, 1:] = fills.swapaxes(1, 2)[:, : self.design.shape[1] - 1]

    def step(self) -> Floats:
        """Draw every column once, and return the mean of each one's draws as [chain, column]."""
        means = np.full((len(self.design), len(self.equations.bounds)), np.nan)
        for equation in self.equations.equations:
            terms = equation.terms if equation.col in self.values else equation.first_terms
            design = self.design.take(terms, axis=1)
            seen, wanted = design.take(equation.seen, axis=2), design.take(equation.gaps, axis=2)
            scores: Reals
            if equation.tails is None:
                codes = draw_categories(seen, equation.codes, wanted, self.rng)
                values, scores = equation.distinct[codes], equation.scores[:, codes]
            else:
                values, scores = self._draw_numbers(equation, equation.tails, seen, wanted)
            is_nominal = equation.col in self.equations.view.nominal
            means[:, equation.col] = (values if is_nominal else scores[0]).mean(axis=1, dtype=float)
            self.values[equation.col] = values
            self.design[:, equation.own_terms[:, None], equation.gaps] = scores.swapaxes(0, 1)
        return means

    def _draw_numbers(
        self, equation: Equation, tails: Tails, seen: Singles, wanted: Singles
    ) -> tuple[Floats, Floats]:
        """A donor's value is taken as it is if the draw is out of bounds, or if it is near the
        draw and a common one, such as a level or a zero."""
        n_seen, outcome = len(equation.seen), equation.scores[0, equation.codes]
        is_common = are_common(equation.codes)
        # Values that are copied need closer donors than residuals do.
        is_copied = is_common[equation.codes].mean() > 0.2
        reach = int(n_seen**0.5 / 2 if is_copied else 2 * n_seen**0.6)
        scores, donors = draw_numbers(
            seen, outcome, wanted, reach, equation.is_skewed, tails, self.rng
        )
        links = np.full(scores.size, equation.own_terms[0] - 1, np.int32)
        values = self.equations.view.links.decode(scores.ravel(), links)
        values, codes = values.reshape(scores.shape), equation.codes[donors]
        low, high = self.equations.bounds[equation.col]
        is_far = np.abs(scores - outcome[donors]) > _FARTHEST_COPY
        is_kept = (is_far | ~is_common[codes]) & (low <= values) & (values <= high)
        return (
            np.where(is_kept, values, equation.distinct[codes]),
            np.where(is_kept, scores, outcome[donors])[None],
        )

    def gaps(self) -> dict[int, Floats]:
        """For each column, its gaps' last draw as [chain, gap]."""
        return self.values
