import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Singles

def grow(
    features: Singles,
    targets: Singles,
    n_classes: int,
    n_trees: int,
    smallest_split: int,
    share_used: float,
    seed: int,
    n_threads: int = 1,
) -> tuple[NDArray[np.uint8], NDArray[np.uint16], Singles, Singles]: ...
def answers(
    splits: NDArray[np.uint8],
    children: NDArray[np.uint16],
    values: Singles,
    features: Singles,
    n_threads: int = 1,
) -> Singles: ...
