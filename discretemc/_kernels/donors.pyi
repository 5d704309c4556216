from discretemc._utils.arrays import Codes, Singles

def match(
    rows: Singles,
    rewards: Singles,
    places: Codes,
    columns: Singles,
    penalty: float,
    least: float,
    n_threads: int = 1,
) -> Singles: ...
