"""How far a regression's draws may go past the values seen.

A prediction plus a residual knows nothing of where a column ends. Its highest and lowest values do:
they crowd together at a limit, such as the last day of a month, and lie far apart in a long tail.
"""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Floats, Reals, Singles
from discretemc.completers.latent.links import Links

_ROOM_IN_MEAN_EXCESSES = 2.0
_LEAST_ROOM = 1e-6
_STEEPEST_SLOPE = 3.0  # between scores, so that of an exact line is 1


@dataclass(frozen=True, eq=False)
class Tails:
    """The lowest and highest score seen, the room past each, and each gap's ``most_leads``."""

    ends: Floats
    rooms: Floats
    most_leads: Floats

    @classmethod
    def of(cls, scores: Singles, links: Links, link: int, most_leads: Floats) -> Tails:
        """The room is a multiple of the mean excess of the outermost values over the next one."""
        ordered = np.sort(scores).astype(float)
        ends = ordered[[0, -1]]
        padded = np.concatenate([ends[:1] - 1, ordered, ends[1:] + 1])
        values = links.decode(padded, np.full(len(padded), link, np.int32))
        n_outer, rooms = int(np.cbrt(len(scores))), []
        for beyond, *inwards in values[: n_outer + 2], values[: -n_outer - 3 : -1]:
            excess = abs(np.mean(inwards[:-1]) - inwards[-1])
            # In scores, by the link's slope past its end.
            slope = abs(beyond - inwards[0])
            rooms.append(_ROOM_IN_MEAN_EXCESSES * excess / slope if slope else np.inf)
        return cls(ends, np.clip(rooms, _LEAST_ROOM, 1 / _LEAST_ROOM), most_leads)

    def confine(self, draws: Floats, predictions: Reals, own: Singles) -> Floats:
        """Draws [chain, gap] that level off within the room. For each gap, the end moves out
        by the lead of its prediction over ``own``, those of the observed rows."""
        for side, end, room in zip((-1, 1), self.ends, self.rooms, strict=True):
            lead = side * predictions - (side * own).max(axis=1, keepdims=True)
            excess = np.maximum(side * (draws - end) - lead.clip(0, self.most_leads), 0)
            draws = draws - side * (excess - room * np.tanh(excess / room))
        return draws


def most_leads(seen: Singles, wanted: Singles) -> Floats:
    """For each wanted row of a design [term, row] with NaN gaps, how far it may extrapolate.

    A row with gaps may only as far as its observed values lie outside those of the rows seen.
    If draws could lead each other out, columns that decide each other would drift off together.
    """
    low, high = np.fmin.reduce(seen, axis=1)[:, None], np.fmax.reduce(seen, axis=1)[:, None]
    distances = np.fmax.reduce(np.maximum(low - wanted, wanted - high), initial=0)
    return np.where(np.isnan(wanted).any(axis=0), _STEEPEST_SLOPE * distances, np.inf)
