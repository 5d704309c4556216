"""Levels, intervals and probabilities from a posterior's latent values and links."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from discretemc._utils.arrays import Codes, Floats, Integers
from discretemc._utils.params import check_choice, check_number
from discretemc._utils.runtime import require_memory, thread_count
from discretemc.completers.ordinal.posterior import Posterior
from discretemc.core.base import OnlineCompleter
from discretemc.data.labels import plain

LOSSES = ("squared", "absolute", "zero_one")

_PROBABILITIES_AT_ONCE = 2**20
_UNFORESEEN = 1e-6


class PredictiveCompleter(OnlineCompleter):
    """A completer whose ``posterior_`` gives each cell a whole predictive distribution."""

    discrete = True
    handles_unknown = True

    posterior_: Posterior
    n_jobs: int | None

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
