"""Levels, intervals and probabilities from a posterior's latent values and links."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from discretemc._utils.arrays import Codes, Floats, Integers, slices
from discretemc._utils.memory import require_memory
from discretemc._utils.params import check_choice, check_number
from discretemc._utils.threads import thread_count
from discretemc.completers.latent.links import Links
from discretemc.core.base import OnlineCompleter
from discretemc.core.protocol import LOSSES
from discretemc.data.labels import plain

_PROBABILITIES_AT_ONCE = 2**20
_UNFORESEEN = 1e-6


def hedged(probabilities: Floats) -> Floats:
    """With a little for every level, so that none is impossible."""
    return probabilities * (1 - _UNFORESEEN) + _UNFORESEEN / probabilities.shape[1]


class LatentPosterior(Protocol):
    """What predictions need of a fitted model."""

    @property
    def links(self) -> Links: ...

    def latent(self, rows: Codes, cols: Codes, n_threads: int) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each cell's latent value, taken to be normal."""
        ...


class PredictiveCompleter(OnlineCompleter):
    """A completer whose ``posterior_`` gives each cell a whole predictive distribution."""

    discrete = True
    handles_unknown = True

    posterior_: LatentPosterior
    n_jobs: int | None

    def predict(self, rows: Any, cols: Any, *, loss: str = "squared") -> NDArray[Any]:
        """The legal value of each cell with the least expected loss.

        Parameters
        ----------
        rows, cols : array-like
            Labels.
        loss : {"squared", "absolute", "zero_one"}
            The level nearest the mean, the median, or the likeliest level. A measurement gets
            its median for the last, unless one of its commonest values is likeliest.
        """
        check_choice("loss", loss, LOSSES)
        if loss == "squared":
            return super().predict(rows, cols)
        row_codes, col_codes = self.fitted_observations().encode(rows, cols)
        links, scales = self.posterior_.links, self.observations_.scales
        (values,) = self._quantiles(row_codes, col_codes, 0.5)
        if loss == "zero_one":
            for cells, levels, probabilities in self._probabilities(row_codes, col_codes):
                modes, own_cols = levels[probabilities.argmax(axis=1)], col_codes[cells]
                # On an open scale, a rare level stands for all the numbers around it.
                is_one_value = scales.is_closed[scales.of(own_cols)]
                is_one_value |= ~links.is_ramp[links.encode(modes, own_cols)[0]]
                values[cells[is_one_value]] = modes[is_one_value]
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

    def predict_proba(self, rows: Any, cols: Any, *, levels: Any = None) -> Floats:
        """The probability of each level, a line for each cell.

        A level that the cell's column does not have gets zero. On an open scale, such as ages, a
        level also gets the probability of the numbers nearest to it that were never seen. A
        real-valued column is an error.

        Parameters
        ----------
        rows, cols : array-like
            Labels.
        levels : list, optional
            The levels to answer on, as numbers or words. By default ``levels_``, which has those
            of every column; ``observations_.levels_of(col)`` has one column's own.

        Examples
        --------
        >>> import discretemc as dmc
        >>> survey, _ = dmc.datasets.make_survey(random_state=0)
        >>> model = dmc.BayesianOrdinal(random_state=0).fit(survey)
        >>> own = model.observations_.levels_of("smoker")
        >>> model.predict_proba(survey.index[:3], "smoker", levels=own).shape
        (3, 2)
        """
        seen = self.fitted_observations()
        row_codes, col_codes = seen.encode(rows, cols)
        real_valued = col_codes[~seen.scales.is_discrete(col_codes)]
        if len(real_valued):
            raise ValueError(
                f"{self._name_column(real_valued[0])} is real-valued, so it has no levels to give "
                "probabilities for; use predict_interval or sample"
            )
        wanted = pd.Index(np.unique(seen.scales.levels) if levels is None else list(levels))
        shape = len(row_codes), len(wanted)
        require_memory(8 * shape[0] * shape[1], f"{shape[0]:,} x {shape[1]:,} probabilities")
        table = np.zeros(shape)
        for cells, own, probabilities in self._probabilities(row_codes, col_codes):
            col = col_codes[cells[0]]
            names = seen.scales[int(seen.scales.of(col))].names
            is_in_words = names is not None and wanted.isin(names).any() and levels is not None
            position = pd.Index(names if is_in_words else own).get_indexer(wanted)
            if (position < 0).all():
                raise ValueError(
                    f"{self._name_column(col)} has none of the levels {wanted.tolist()}"
                )
            found = np.flatnonzero(position >= 0)
            table[cells[:, None], found] = probabilities[:, position[found]]
        return table

    def _name_column(self, col: int) -> str:
        if col < 0:
            return "an unknown column"
        return f"column {plain(self.observations_.col_labels[col])!r}"

    def _latent(self, rows: Codes, cols: Codes) -> tuple[Floats, Floats]:
        means, deviations = self.posterior_.latent(rows, cols, thread_count(self.n_jobs))
        return means, self.posterior_.links.widened(means, deviations, cols)

    def _quantiles(self, rows: Codes, cols: Codes, *shares: float) -> list[Floats]:
        means, deviations = self._latent(rows, cols)
        links, scales = self.posterior_.links, self.observations_.scales
        return [
            scales.snap(links.decode(means + z * deviations, cols), cols) for z in ndtri(shares)
        ]

    def _probabilities(self, rows: Codes, cols: Codes) -> Iterator[tuple[Integers, Floats, Floats]]:
        """``cells, levels, probabilities`` for batches of discrete cells that share a link."""
        links, scales = self.posterior_.links, self.observations_.scales
        means, deviations = self._latent(rows, cols)
        link_of_cell = links.of_column[cols]
        order = np.argsort(link_of_cell, kind="stable")
        for cells in np.split(order, np.flatnonzero(np.diff(link_of_cell[order])) + 1):
            col = cols[cells[:1]]
            if not len(cells) or not len(levels := scales[scales.of(col)[0]].levels):
                continue
            midpoints = levels[:-1] / 2 + levels[1:] / 2
            edges = links.highest_latent(midpoints, col.repeat(len(midpoints)))
            for part in slices(len(cells), _PROBABILITIES_AT_ONCE // len(levels) + 1):
                batch = cells[part]
                below = ndtr((edges - means[batch, None]) / deviations[batch, None])
                yield batch, levels, hedged(np.diff(below, axis=1, prepend=0, append=1))
