from discretemc._utils.arrays import Codes, Offsets, Singles

def conditionals(
    blocks: Singles,
    n_components: int,
    latent: Singles,
    categories: Codes,
    offsets: Offsets,
    cols: Codes,
    n_parts: int,
    n_threads: int = 1,
) -> Singles: ...
def memberships(
    blocks: Singles, n_components: int, latent: Singles, categories: Codes, n_threads: int = 1
) -> Singles: ...
def add_cumulative(
    out: Singles,
    edges: Singles,
    weights: Singles,
    means: Singles,
    deviations: Singles,
    n_threads: int = 1,
) -> None: ...
