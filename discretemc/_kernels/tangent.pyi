import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Codes

Residues = NDArray[np.uint64]

PRIME: int

def inner(a: Residues, b: Residues) -> int: ...
def add_combination(total: Residues, weights: Residues, lines: Residues) -> None: ...
def invert_each(squares: Residues, n_threads: int) -> None: ...
def cell_changes(factors: Residues, motion: Residues, rows: Codes, cols: Codes) -> Residues: ...
def follow(
    factors: Residues,
    nodes: Codes,
    anchors: Codes,
    inverses: Residues,
    free: Residues,
    motion: Residues,
) -> None: ...
def trial_changes(
    factors: Residues,
    nodes: Codes,
    anchors: Codes,
    inverses: Residues,
    trials: Residues,
    rows: Codes,
    cols: Codes,
    n_threads: int,
) -> Residues: ...
def eliminate(echelon: Residues, n_pivots: int, equation: Residues) -> bool: ...
def back_substitute(echelon: Residues, n_pivots: int, unknowns: Residues) -> None: ...
