import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Bools, Codes, Offsets

Residues = NDArray[np.uint64]

PRIME: int

def inner(a: Residues, b: Residues) -> int: ...
def plus(a: Residues, factor: int, b: Residues) -> Residues: ...
def inverse_grams(offsets: Offsets, cols: Codes, v: Residues, n_threads: int) -> Residues: ...
def respond(
    offsets: Offsets,
    cols: Codes,
    u: Residues,
    v: Residues,
    inverses: Residues,
    dv: Residues,
    n_threads: int,
) -> tuple[Residues, Residues]: ...
def is_still(
    u: Residues, du: Residues, v: Residues, dv: Residues, rows: Codes, cols: Codes
) -> Bools: ...
def rigid_cores(
    offsets: Offsets, links: Codes, component: Codes, seeds: Codes, rank: int
) -> Bools: ...
