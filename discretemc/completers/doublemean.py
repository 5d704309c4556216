"""DoubleMean: the row's mean plus the column's, less the mean of all."""

import numpy as np

from discretemc.completers.lowrank.model import FactorModel
from discretemc.completers.lowrank.problem import Estimate
from discretemc.data.observations import Observations
from discretemc.data.units import Units


class DoubleMean(FactorModel):
    """The row's mean plus the column's mean, less the mean of all entries.

    The RLMC paper says only "a linear combination" of the three; these are the weights of double
    centring. Columns with scales of their own are put in standard scores first.

    References
    ----------
    Sabetsarvestani, Kiraly and Rodrigues (2018). Entry-wise matrix completion from noisy
    entries. Section V.

    Examples
    --------
    >>> import discretemc as dmc
    >>> seen = dmc.Observations(["ann", "ann", "bob"], ["x", "y", "x"], [1.5, 4.5, 0.3])
    >>> dmc.DoubleMean().fit(seen).predict(["bob"], ["y"]).round(1).tolist()
    [2.7]
    """

    def fit_codes(self, observations: Observations) -> None:
        self.units_ = Units.of(observations)
        rows, cols = observations.row_codes, observations.col_codes
        scores = self.units_.standardize(observations.values, cols)  # whose mean is zero
        row, col = (
            np.bincount(codes, scores, len(counts)) / np.maximum(counts, 1)
            for codes, counts in ((rows, observations.row_counts), (cols, observations.col_counts))
        )
        self._keep(Estimate.of_effects(row, col))
