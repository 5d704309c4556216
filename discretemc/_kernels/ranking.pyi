from discretemc._utils.arrays import Codes, Offsets, Singles

def top(
    left: Singles,
    right: Singles,
    lines: Codes,
    offsets: Offsets,
    excluded: Codes,
    n: int,
    n_threads: int = 1,
) -> Codes: ...
