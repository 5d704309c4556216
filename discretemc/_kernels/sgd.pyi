from typing import Any

import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes, Floats, Offsets, Singles, Words

PADDING: int
MISS_UNIT: float

def sweep(
    blocks: Any,
    rows: Any,
    cols: Any,
    intervals: Singles,
    strata: range,
    twist: int,
    momentum: float,
    n_threads: int,
) -> tuple[Floats, Offsets]: ...
def count_tiles(
    rows: Codes, cols: Codes, row_keys: Words, col_keys: Words, counts: Offsets
) -> None: ...
def scatter(
    rows: Codes,
    cols: Codes,
    targets: Words,
    row_keys: Words,
    col_keys: Words,
    cursors: Offsets,
    packed: Words,
    slot_counts: Offsets,
) -> None: ...
def shuffle_tiles(
    packed: NDArray[np.uint64], offsets: Offsets, seed: int, first_tile: int, n_threads: int
) -> None: ...
def randomize(vectors: Singles, rank: int, first_code: int, seed: int, size: float) -> None: ...
