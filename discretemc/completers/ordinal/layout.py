"""Where the parts of the score sit in a line's factors.

A row is (u, bias, 1, 0...) and a column (v, 1, bias, 0...), so that a score is their dot product.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discretemc._utils.arrays import Floats, Integers, Reals
from discretemc.core.shards import Axis


def width_for(rank: int) -> int:
    return (rank + 2 + 7) // 8 * 8


@dataclass(frozen=True)
class Layout:
    rank: int
    axis: Axis

    @property
    def width(self) -> int:
        return width_for(self.rank)

    @property
    def bias(self) -> int:
        return self.rank + (self.axis == "column")

    @property
    def constant(self) -> int:
        return self.rank + (self.axis == "row")

    @property
    def scales_prior(self) -> bool:
        """Whether a noisy line also has larger factors, as someone who favours the ends of a scale
        does. A noisy column is only one that the others explain badly."""
        return self.axis == "row"

    @cached_property
    def free(self) -> Integers:
        return np.append(np.arange(self.rank), self.bias)

    def basis(self, root: Reals, gram: Floats) -> tuple[Floats, Floats]:
        """``into, back``: ``factors @ into`` has a standard normal prior in its first places, and
        ``other @ back.T`` is the matching design, whose columns are orthogonal and ever weaker.

        Then blocks of factors are nearly independent, and can be drawn one after another.
        ``root @ root.T`` is the prior covariance, and ``gram`` that of the other side's factors.
        """
        free, n_free = self.free, self.rank + 1
        turn = np.linalg.eigh(root.T @ gram[free][:, free] @ root)[1]
        axes = root @ turn[:, ::-1]
        into, back = np.zeros((2, self.width, self.width))
        into[free, :n_free], back[:n_free, free] = np.linalg.inv(axes).T, axes.T
        into[self.constant, n_free] = back[n_free, self.constant] = 1
        return into, back
