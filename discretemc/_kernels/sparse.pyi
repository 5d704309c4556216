from discretemc._utils.arrays import Codes, Floats, Offsets, Singles

def multiply(
    offsets: Offsets, others: Codes, values: Singles, dense: Singles, n_threads: int = 1
) -> Singles: ...
def center(
    offsets: Offsets,
    cols: Codes,
    targets: Singles,
    fitted: Floats,
    col_effects: Floats,
    col_counts: Offsets,
    row_ridge: float,
    col_ridge: float,
) -> tuple[Singles, Floats, Floats, float]: ...
def solve(
    offsets: Offsets,
    others: Codes,
    values: Singles,
    dense: Singles,
    ridge: Floats,
    n_threads: int = 1,
) -> Singles: ...
def track(
    offsets: Offsets,
    cols: Codes,
    values: Singles,
    rows: Codes,
    basis: Singles,
    rank: int,
    penalty: float,
    step: float,
) -> int: ...
