from discretemc._utils.arrays import Codes, Floats, Offsets, Singles

def score_variances(
    left: Singles, right: Singles, rows: Codes, cols: Codes, n_threads: int = 1
) -> Floats: ...
def expected_values(
    means: Floats,
    deviations: Floats,
    link_of_cell: Codes,
    offsets: Offsets,
    cuts: Singles,
    starts: Floats,
    slopes: Floats,
    jumps: Floats,
    bends: Floats,
    n_threads: int = 1,
) -> Floats: ...
