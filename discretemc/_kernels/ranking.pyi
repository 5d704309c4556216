from discretemc._utils.arrays import Codes, Floats, Offsets, Singles

def pack(right: Singles) -> tuple[Singles, Singles]: ...
def top(
    left: Singles,
    panels: Singles,
    reach: Singles,
    cols: Codes,
    lines: Codes,
    offsets: Offsets,
    excluded: Codes,
    n_codes: int,
    n: int,
    liking: tuple[Singles, Singles] | None = None,
    n_threads: int = 1,
) -> tuple[Codes, Floats]: ...
