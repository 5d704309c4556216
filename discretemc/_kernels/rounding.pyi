from discretemc._utils.arrays import Codes, Offsets, Singles

def pull_to_levels(
    cells: Singles,
    multipliers: Singles,
    row_effects: Singles,
    col_effects: Singles,
    offsets: Offsets,
    cols: Codes,
    scores: Singles,
    grids: Singles,
    uneven_cols: Codes,
    uneven_spans: Offsets,
    levels: Singles,
    scale: float,
    n_threads: int = 1,
) -> None: ...
