"""Two tables may number the categories of one nominal column differently."""

from dataclasses import replace

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats
from discretemc.data.observations import Observations
from discretemc.data.scales import Scales


def _differing(known: Scales, entries: Observations, col_of_own: Codes) -> list[tuple[int, int]]:
    """Pairs of a known nominal scale and the entries' own for that column, whose names differ."""
    is_known = (col_of_own >= 0) & (col_of_own < len(known.of_column))
    own = entries.scales
    pairs = zip(known.of_column[col_of_own[is_known]], own.of_column[is_known], strict=True)
    return [
        (ours, theirs)
        for ours, theirs in pairs
        if known.is_nominal[ours] and own.is_nominal[theirs]
        if known.names.get(ours) != own.names.get(theirs)
        if ours in known.names and theirs in own.names
    ]


def with_new_categories(known: Scales, entries: Observations, col_of_own: Codes) -> Scales:
    """The known scales, with the categories that only the entries have added last."""
    pairs = _differing(known, entries, col_of_own)
    if not pairs:
        return known
    scales = list(known)
    for ours, theirs in pairs:
        names = tuple(dict.fromkeys(known.names[ours] + entries.scales.names[theirs]))
        scales[ours] = replace(scales[ours], levels=np.arange(float(len(names))), names=names)
    return Scales.pack(scales, known.of_column)


def renumbered(known: Scales, entries: Observations, col_of_own: Codes) -> tuple[Floats, Scales]:
    """The entries' values and scales, with the known numbers. An unknown category is NaN."""
    pairs = _differing(known, entries, col_of_own)
    if not pairs:
        return entries.values, entries.scales
    values, scales = entries.values.copy(), list(entries.scales)
    for ours, theirs in pairs:
        numbers = pd.Index(known.names[ours]).get_indexer(entries.scales.names[theirs])
        cells = entries.scales.of(entries.col_codes) == theirs
        values[cells] = np.where(numbers < 0, np.nan, numbers)[values[cells].astype(np.intp)]
        scales[theirs] = known[ours]
    return values, Scales.pack(scales, entries.scales.of_column)
