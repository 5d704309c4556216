"""The ways in which a table of values becomes latent columns for the Gaussians."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from discretemc._utils.arrays import Codes, Floats, Integers, Reals, Singles
from discretemc._utils.records import record
from discretemc.completers.latent.links import Links
from discretemc.completers.latent.segmenting import Segments, joined, segment
from discretemc.completers.latent.shapes import Shape, possible_shapes, straightest_shapes
from discretemc.data.scales import Scale

_MOST_KNOTS = 16
_LOOSE = 0.2  # a relation with this much noise, in standard deviations, is half trusted
_VALUES_TO_PIN_A_LINE = 400
_MOST_GROWTH = 100.0  # times a column's largest value
_COMPARED_CELLS = 2**15
_FEWEST_FOR_INDICATOR = 2


@record("mixture.view")
@dataclass(frozen=True, eq=False)
class View:
    """The table's columns ``numeric``, each through its link, and then indicators of categories.

    Each line of ``indicators`` is a column of the table and one of its categories, and
    ``frequencies`` standardise them. The columns ``nominal`` also get shares in each component.
    """

    numeric: Integers
    links: Links
    nominal: Integers
    indicators: Integers
    frequencies: Floats

    @cached_property
    def identity(self) -> bytes:
        """Equal for views that encode alike, also once they have been saved and loaded apart."""
        return b"".join(a.tobytes() for a in (self.links.lows, self.links.cuts, self.indicators))

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.indicators)

    def held_in_range(self, means: Singles, deviations: Singles, cols: Codes) -> Singles:
        """Latent means [cell, part] that leave the values seen only as far as the relation which
        takes them there is exact, and never on a learned link, whose shape beyond is unknown."""
        links = self.links
        first, last = links.offsets[cols, None], links.offsets[cols + 1, None] - 1
        within = means.clip(links.cuts[first], links.cuts[last])
        beyond = np.nonzero((means != within) & links.is_fixed_slot[first])
        first, last = first[beyond[0], 0], last[beyond[0], 0]
        is_straight = last - first == 1
        excess, deviations = (means - within)[beyond], deviations[beyond]
        # Many values for each column pin a straight line down, even a loose one.
        pinned = np.sqrt(links.counts[first] / self.width / _VALUES_TO_PIN_A_LINE)
        excess *= _trust(deviations, np.where(is_straight, pinned.clip(_LOOSE, 1), _LOOSE))
        # A logarithmic link goes on straight above its top, but a tight relation goes on growing.
        grows = np.flatnonzero(~is_straight & (excess > 0))
        top = last[grows] - 1
        rates = np.log(links.highs[top] / links.lows[top]) / np.diff(links.cuts)[top]
        logs = np.minimum(rates * excess[grows], np.log(_MOST_GROWTH))
        excess[grows] += _trust(rates * deviations[grows], _LOOSE) * (np.expm1(logs) - logs) / rates
        within[beyond] += excess
        return within.astype(np.float32)

    @property
    def indicator_spreads(self) -> Floats:
        return np.sqrt(self.frequencies * (1 - self.frequencies))

    def encode(self, table: Floats) -> tuple[Singles, Codes]:
        """``latent, categories``, with NaN and -1 for gaps."""
        latent = np.zeros((len(table), max(self.width, 1)), np.float32)
        latent[:, : len(self.numeric)] = self._scores(table[:, self.numeric])
        cells = table[:, self.indicators[:, 0]]
        marks = np.where(np.isnan(cells), np.nan, cells == self.indicators[:, 1])
        scores = (marks - self.frequencies) / self.indicator_spreads
        latent[:, len(self.numeric) : self.width] = scores
        return latent, np.nan_to_num(table[:, self.nominal], nan=-1).astype(np.int32)

    def _scores(self, numbers: Floats) -> Floats:
        is_seen, cuts = ~np.isnan(numbers), self.links.cuts
        cols = np.nonzero(is_seen)[1].astype(np.int32)
        segments, fractions = self.links.encode(numbers[is_seen], cols)
        along = np.nan_to_num(fractions, nan=0.5) if len(fractions) else 0.5  # a constant is a step
        scores = np.full(numbers.shape, np.nan)
        scores[is_seen] = cuts[segments] + along * np.diff(cuts)[segments]
        return scores

    def with_indicators(self, table: Floats, most: int) -> View:
        """With an indicator for each of the commonest categories, but for each column's first."""
        found = [np.empty((0, 3))]
        for col in self.nominal:
            counts = np.bincount(_observed(table[:, col]).astype(int), minlength=1)
            others = np.argsort(-counts, kind="stable")[1:]
            others = others[counts[others] >= _FEWEST_FOR_INDICATOR]
            shares = counts[others] / max(int(counts.sum()), 1)
            found.append(np.column_stack([np.full(len(others), col), others, shares]))
        every = np.concatenate(found)
        chosen = every[np.sort(np.argsort(-every[:, 2], kind="stable")[:most])]
        return View(self.numeric, self.links, self.nominal, chosen[:, :2].astype(int), chosen[:, 2])


def _trust(noise: Reals, loose: Floats | float) -> Floats:
    return np.asarray(1 / (1 + np.square(np.square(noise / loose))))


def _observed(column: Floats) -> Floats:
    return column[~np.isnan(column)]


def _link(values: Floats, shape: Shape) -> Segments:
    """Ramps only. For a learned shape they join some of the values at their normal scores."""
    if not len(values) or values.min() == values.max():
        return segment(values, Scale(), len(values))._replace(cuts=np.array([-1.0, 1.0]))
    if shape != Shape.LEARNED:
        return segment(values, Scale(), len(values), shape)
    fixed = segment(values, Scale(), len(values), Shape.STRAIGHT)
    distinct, counts = np.unique(values.clip(*fixed.ends), return_counts=True)
    if len(distinct) == 2:
        return fixed
    scores = ndtri((np.cumsum(counts) - counts / 2) / len(values))
    scores -= counts @ scores / len(values)
    scores /= np.sqrt(counts @ scores**2 / len(values))
    n_knots = int(np.clip(np.sqrt(len(values)) / 2, 3, _MOST_KNOTS))
    knots = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], n_knots)))
    lows = distinct[knots]
    highs, totals = np.append(lows[1:], lows[-1]), np.add.reduceat(counts, knots).astype(float)
    return fixed._replace(lows=lows, highs=highs, counts=totals, cuts=scores[knots], is_fixed=False)


def links_for(columns: list[Floats], shapes: list[Shape]) -> Links:
    """A link for each of those columns of values."""
    links = list(map(_link, columns, shapes, strict=True)) or [_link(np.empty(0), Shape.LEARNED)]
    return joined(links, np.append(np.arange(len(columns)), 0).astype(np.int32))


def choose_views(table: Floats, n_categories: Integers) -> list[View]:
    """First the view whose links make the columns most nearly normal and straightly related, and
    then, if it differs, one with straight links in place of the learned ones.

    ``n_categories`` is zero for a column of numbers. A column with no value is in no view.
    """
    has_values = ~np.isnan(table).all(axis=0)
    numeric = np.flatnonzero(has_values & (n_categories == 0))
    nominal = np.flatnonzero(has_values & (n_categories > 0))
    columns = [_observed(table[:, col]) for col in numeric]
    sample = table[:: table.size // _COMPARED_CELLS + 1, numeric]
    shapes = straightest_shapes(sample, list(map(possible_shapes, columns))) if columns else []
    straight: list[Shape] = [
        Shape.STRAIGHT if shape == Shape.LEARNED else shape for shape in shapes
    ]
    return [
        View(numeric, links_for(columns, own), nominal, np.empty((0, 2), int), np.empty(0))
        for own in ([shapes] if shapes == straight else [shapes, straight])
    ]
