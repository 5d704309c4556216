from numpy.typing import ArrayLike

from discretemc._utils.arrays import Codes, Floats, Offsets, Singles

def sweep(
    blocks: Singles,
    sums: Floats,
    filled: Singles,
    labels: Codes,
    skipped: ArrayLike,
    latent: Singles,
    categories: Codes,
    category_offsets: Offsets,
    is_used: ArrayLike,
    seeds: ArrayLike,
    given_prior: object,
    first_sweep: int,
    n_sweeps: int,
    memory: float,
    draws_parameters: bool,
    n_threads: int = 1,
) -> None: ...
