"""Revise a method's fills, which know only their own row, by what the row's group says.

Each column with gaps gets a mixed model given the other columns, their means in the group and
their neighbours in time, and the columns are revised in turn, as in chained equations. A column
that is constant within groups gets a regression with one row for each group.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import special, stats

from discretemc._utils.arrays import Bools, Floats, Integers
from discretemc.data.levels import flanking_counts
from discretemc.data.scales import Scale, Scales
from discretemc.filling.mixed_model import MixedModel, Panel
from discretemc.tables.repeated import Groups

_FEWEST_SEEN = 8
_MOST_PREDICTORS = 20
_MOST_CATEGORIES = 20
_MOST_TIMES = 60
_FEWEST_SHARING = 20
_GLANCE = 20_000
_MANY_ROWS = 50_000
_LEAST_GAIN = 0.01
_MOST_OVERSHOOT = 0.5  # of the range of the values seen and the method's fills
_SWEEPS = 4
_BURN_IN = 10
_LATENT_BURN_IN = 60


class _Coding:
    """A column as standardised numbers: indicators for categories, logs for a long tail."""

    def __init__(self, seen: Floats, scale: Scale, is_nominal: bool) -> None:
        values, counts = np.unique(seen, return_counts=True)
        # A mean is no use where it may fall on a rare level between common ones.
        has_few_levels = scale.is_closed and len(values) <= _MOST_CATEGORIES
        is_hollow = has_few_levels and any(flanking_counts(counts) > 10 * counts + 20)
        self.is_nominal = (is_nominal or is_hollow) and len(values) > 2
        self.categories = values[np.argsort(-counts, kind="stable")]
        self.has_steps = is_nominal or scale.is_closed or counts.max() > max(5, len(seen) / 5)
        self.is_logged = False
        if not self.has_steps and values[0] > 0 and values[-1] > 3 * values[0]:
            skew, log_skew = stats.skew(seen / values[-1]), stats.skew(np.log(seen))
            self.is_logged = skew > max(1, 2 * abs(log_skew))
        self.lowest = values[0]
        numbers = np.log(seen) if self.is_logged else seen
        unit = np.abs(numbers).max() or 1.0  # so that no square overflows
        self.mean, self.sd = numbers.mean(), unit * (numbers / unit).std() or 1.0

    def encode(self, values: Floats) -> Floats:
        numbers = np.log(values.clip(self.lowest / 2)) if self.is_logged else values
        return np.asarray((numbers - self.mean) / self.sd)

    def decode(self, scores: Floats) -> Floats:
        numbers = self.mean + self.sd * scores
        return np.asarray(np.exp(numbers) if self.is_logged else numbers)

    def predictors(self, values: Floats) -> Floats:
        if self.is_nominal:
            return np.asarray(values[:, None] == self.categories[:_MOST_CATEGORIES], float)
        return np.nan_to_num(self.encode(values))[:, None]


class _Probit:
    """Draws of a column with steps, as cuts through a latent column that has the mixed model."""

    def __init__(self, model: MixedModel, seen: Floats) -> None:
        self.model = model
        self.levels, slots, counts = np.unique(seen, return_inverse=True, return_counts=True)
        below = np.append(0, counts.cumsum()) / len(seen)
        self.cuts = special.ndtri(below)
        self.low, self.high = self.cuts[slots], self.cuts[slots + 1]
        self.latent = special.ndtri((below[slots] + below[slots + 1]) / 2)

    def draw(self, design: Floats, rng: np.random.Generator) -> Floats:
        means = self.model.draw(design, self.latent, rng)
        sd, own = np.sqrt(self.model.variance), means[self.model.is_seen]
        side = np.where(self.low > own, -1, 1)  # the normal's lower tail keeps its digits
        low, high = (special.ndtr(side * (cut - own) / sd) for cut in (self.low, self.high))
        noise = special.ndtri(low + (high - low) * rng.random(len(own))).clip(-30, 30)
        self.latent = (own + side * sd * noise).clip(self.low, self.high)
        scores = means + sd * rng.standard_normal(len(means))
        return np.asarray(self.levels[np.searchsorted(self.cuts[1:-1], scores)])


def _trend(panel: Panel, is_seen: Bools) -> Floats:
    """A line in time, with indicators of the times that many groups share, or else a bend."""
    if panel.times is None:
        return np.empty((panel.n_rows, 0))
    codes, distinct = pd.factorize(panel.times)
    shared = np.flatnonzero(np.bincount(codes[is_seen], minlength=len(distinct)) >= _FEWEST_SHARING)
    shape = codes[:, None] == shared if 0 < len(shared) <= _MOST_TIMES else panel.times**2
    return np.column_stack([np.ones(panel.n_rows), panel.times, shape])


class _Response:
    """One column to revise. A nominal one is a series of choices: this category, or a later one."""

    def __init__(self, panel: Panel, values: Floats, coding: _Coding) -> None:
        self.coding, self.is_seen = coding, ~np.isnan(values)
        self.trend = _trend(panel, self.is_seen)
        self.models: list[MixedModel] = []
        self.targets: list[Floats] = []
        if coding.is_nominal:
            is_left = self.is_seen
            for category in coding.categories[:-1]:
                self.models.append(MixedModel(panel, is_left))
                self.targets.append(np.asarray(values[is_left] == category, float))
                is_left = is_left & (values != category)
        else:
            self.models = [MixedModel(panel, self.is_seen)]
            self.targets = [coding.encode(values[self.is_seen])]
        self.probits = [
            _Probit(*pair)
            for pair in zip(self.models, self.targets, strict=True)
            if coding.has_steps
        ]

    def fit(self, design: Floats, row_design: Floats) -> bool:
        """Fit the models, and say whether the group tells more than chance would."""
        model, target = self.models[0], self.targets[0]
        flat = Panel(len(design))
        by_row, with_context = (
            MixedModel(flat, self.is_seen).fit(own, target) for own in (row_design, design)
        )
        with_effects, *_ = (
            m.fit(design, t) for m, t in zip(self.models, self.targets, strict=True)
        )
        self.gain_per_row = (with_effects - by_row) / len(target)
        n_added = max(0, design.shape[1] - row_design.shape[1])
        is_constant = model.panel.groups is None
        return is_constant or with_effects > with_context + 1 or with_context > by_row + n_added + 2

    def start_from(self, row_design: Floats, values: Floats) -> None:
        """Keep what the method's fills add to a straight line through the row, such as a bend."""
        if not self.coding.has_steps:
            scores = np.nan_to_num(self.coding.encode(values))
            self.line = MixedModel(Panel(len(values)), ~np.isnan(values)).expect(
                row_design, scores[~np.isnan(values)]
            )
            self.departures = np.where(np.isnan(values), 0, scores - self.line)
            self.row_variance = np.mean(self.departures[self.is_seen] ** 2) + 1e-12
            # An outlying predictor carries a straight line far off, in a small table above all.
            margin = _MOST_OVERSHOOT * np.ptp(scores)
            if self.coding.is_logged:
                margin = min(margin, np.log1p(_MOST_OVERSHOOT) / self.coding.sd)
            self.reach = scores.min() - margin, scores.max() + margin

    def _with_departures(self, means: Floats, rng: np.random.Generator | None) -> Floats:
        """The method's departures serve as the noise, at the size that the group leaves to it.

        What it had guessed of the group, or of the trend among those who stay, must not count
        again. In a draw, that part gives way to fresh noise.
        """
        is_gap = ~self.is_seen
        gain = (means - self.line)[is_gap]
        known = np.column_stack([gain - gain.mean(), self.trend[is_gap]])
        departures = self.departures[is_gap] / np.sqrt(self.row_variance)
        fresh = 0 if rng is None else rng.standard_normal(len(known))
        departures += known @ np.linalg.lstsq(known, fresh - departures, rcond=1e-8)[0]
        variance = self.models[0].variance
        size = variance / np.sqrt(self.row_variance) if rng is None else np.sqrt(variance)
        means[is_gap] += size * departures
        return self.coding.decode(means.clip(*self.reach))

    def expect(self, design: Floats) -> Floats:
        means = [m.expect(design, t) for m, t in zip(self.models, self.targets, strict=True)]
        if self.coding.is_nominal:
            chosen = np.array([*means, np.ones(len(design))]).clip(0, 1)
            chosen[1:] *= np.cumprod(1 - chosen[:-1], axis=0)
            likeliest = chosen.argmax(axis=0)
            return np.asarray(self.coding.categories[likeliest])
        if self.coding.has_steps:
            return self.coding.decode(means[0])
        return self._with_departures(means[0], None)

    def draw(self, design: Floats, rng: np.random.Generator) -> Floats:
        if self.coding.is_nominal:
            chosen = [*(probit.draw(design, rng) for probit in self.probits), np.ones(len(design))]
            return np.asarray(self.coding.categories[np.argmax(chosen, axis=0)])
        if self.coding.has_steps:
            return self.coding.decode(self.probits[0].draw(design, rng))
        return self._with_departures(self.models[0].draw(design, self.targets[0], rng), rng)


class Multilevel:
    """The models of a table's columns. Tables go in and out as numbers, with NaN where unknown.

    ``known`` has the observed cells, and ``first`` a method's fills as well. Columns that are
    ``is_left_out`` are neither used nor revised.
    """

    def __init__(
        self,
        groups: Groups,
        known: Floats,
        first: Floats,
        scales: Scales,
        is_nominal: Bools,
        is_left_out: Bools,
    ) -> None:
        times = groups.times
        self.order = np.lexsort((np.zeros(len(known)) if times is None else times, groups.of_row))
        if times is not None:
            times = (times[self.order] - times.mean()) / (times.std() or 1.0)
        self.panel = Panel(len(known), groups.of_row[self.order], times)
        self.is_constant = groups.is_constant
        known, self.table = known[self.order], first[self.order]
        self.is_gap = np.isnan(known) & ~np.isnan(self.table)
        self.codings = {
            col: _Coding(values[~np.isnan(values)], scales[scales.of_column[col]], is_nominal[col])
            for col, values in enumerate(known.T)
            if not is_left_out[col] and not np.isnan(values).all()
        }
        self.predictors: dict[int, list[int]] = {}
        self.responses: dict[int, _Response] = {}
        likeness = self._likeness()
        for col, coding in self.codings.items():
            values = known[self._rows(col), col]
            n_seen = np.count_nonzero(~np.isnan(values))
            is_many = coding.is_nominal and len(coding.categories) > _MOST_CATEGORIES
            has_choice = len(coding.categories) > 1 and self.is_gap[:, col].any()
            if is_many or not has_choice or n_seen < _FEWEST_SEEN:
                continue
            others = likeness[col].drop(col).nlargest(min(_MOST_PREDICTORS, n_seen // 8))
            self.predictors[col] = others.index.tolist()
            panel = Panel(len(values)) if self.is_constant[col] else self.panel
            response = _Response(panel, values, coding)
            if response.fit(self._design(col, response.trend), self._row_design(col)):
                self.responses[col] = response

    def _rows(self, col: int) -> Integers | slice:
        return self.panel.starts if self.is_constant[col] else slice(None)

    def _group_means(self, values: Floats) -> Floats:
        return self.panel.spread(self.panel.sums(values) / self.panel.sizes[:, None])

    def _likeness(self) -> pd.DataFrame:
        """How strongly each two columns go together, over all rows or within groups."""
        blocks = [own.predictors(self.table[:, col]) for col, own in self.codings.items()]
        owners = np.repeat(list(self.codings), [block.shape[1] for block in blocks])
        scores = np.hstack(blocks)
        strongest = np.zeros((len(owners), len(owners)))
        for part in (scores - scores.mean(axis=0), scores - self._group_means(scores)):
            sample = part[:: len(part) // _GLANCE + 1]
            sample = sample / (np.linalg.norm(sample, axis=0) + 1e-6)
            strongest = np.maximum(strongest, np.abs(sample.T @ sample))
        return pd.DataFrame(strongest).groupby(owners).max().T.groupby(owners).max()

    def _scores(self, cols: Iterable[int]) -> Floats:
        blocks = [self.codings[col].predictors(self.table[:, col]) for col in cols]
        return np.hstack([np.empty((len(self.table), 0)), *blocks])

    def _row_design(self, col: int) -> Floats:
        scores = self._scores(self.predictors[col])[self._rows(col)]
        return np.column_stack([np.ones(len(scores)), scores])

    def _design(self, col: int, trend: Floats) -> Floats:
        others = self.predictors[col]
        varying = self._scores(k for k in others if not self.is_constant[k])
        constants = self._scores(k for k in others if self.is_constant[k])
        parts = [np.ones(len(varying)), constants, self._group_means(varying)]
        if self.is_constant[col]:
            return np.column_stack(parts)[self.panel.starts]
        parts.append(varying)
        if (times := self.panel.times) is not None:
            rows, is_first = np.arange(len(times)), self.panel.is_first
            closest = self._scores([k for k in others if not self.is_constant[k]][:3])
            parts += [closest[rows - ~is_first], closest[rows + ~np.roll(is_first, -1)]]
            parts += [constants * times[:, None], trend]
        return np.column_stack(parts)

    def _revised(self, table: Floats, rng: np.random.Generator | None, n_sweeps: int) -> Floats:
        self.table = table[self.order]
        for col, response in self.responses.items():
            response.start_from(self._row_design(col), self.table[self._rows(col), col])
        design = None
        for _ in range(n_sweeps):
            for col, response in self.responses.items():
                if design is None or len(self.responses) > 1:
                    design = self._design(col, response.trend)
                values = response.expect(design) if rng is None else response.draw(design, rng)
                values = self.panel.spread(values) if self.is_constant[col] else values
                np.copyto(self.table[:, col], values, where=self.is_gap[:, col])
        revised = np.empty_like(table)
        revised[self.order] = self.table
        return revised

    def best_guess(self, table: Floats) -> Floats:
        # A column with steps loses what the method found, which a faint group effect is not worth.
        self.responses = {
            col: own
            for col, own in self.responses.items()
            if not own.coding.has_steps or self.is_constant[col] or own.gain_per_row > _LEAST_GAIN
        }
        if len(self.responses) > 1:  # the first fit saw other columns' fills before their revision
            self._revised(table, None, 1)
            for col, response in self.responses.items():
                response.fit(self._design(col, response.trend), self._row_design(col))
        return self._revised(table, None, 2)

    def draws(self, tables: Iterable[Floats], rng: np.random.Generator) -> Iterator[Floats]:
        """Each of a method's drawn tables, revised. One chain of parameters runs through all."""
        has_latent = any(response.probits for response in self.responses.values())
        n_sweeps = _LATENT_BURN_IN if has_latent else _BURN_IN
        for table in tables:
            yield self._revised(table, rng, n_sweeps)
            # Many rows leave the parameters little room to move.
            is_settled = len(table) > _MANY_ROWS and not has_latent
            n_sweeps = min(_SWEEPS, len(self.responses)) if is_settled else _SWEEPS
