from discretemc._utils.arrays import Codes, Floats, Offsets

def look_up(
    offsets: Offsets, cols: Codes, values: Floats, cell_rows: Codes, cell_cols: Codes
) -> Floats: ...
def subsets(n: int, size: int) -> Codes: ...
def accumulate(
    offsets: Offsets,
    cols: Codes,
    values: Floats,
    cuts: Offsets,
    places: Offsets,
    members: Codes,
    border: bool,
) -> Floats: ...
def coefficients(table: Floats, places: Offsets, border: bool) -> Floats: ...
def estimate(
    coefs: Floats,
    places: Offsets,
    members: Codes,
    border: bool,
    offsets: Offsets,
    cols: Codes,
    values: Floats,
    cell_rows: Codes,
    cell_cols: Codes,
    n_threads: int,
) -> Floats: ...
