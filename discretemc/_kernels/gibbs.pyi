from typing import Any

from discretemc._utils.arrays import Floats, Singles

MOST_WIDTH: int

def draw_lines(
    lines: Any,
    factors: Singles,
    prior_means: Singles,
    precision: Singles,
    design: Singles,
    other_precision: Singles,
    cuts: Singles,
    move: dict[str, float],
    key: int,
    n_threads: int = 1,
) -> tuple[Singles, Singles]: ...
def cut_derivatives(
    lines: Any,
    factors: Singles,
    precision: Singles,
    design: Singles,
    other_precision: Singles,
    cuts: Singles,
    n_threads: int = 1,
) -> Floats: ...
def sum_partners(lines: Any, values: Singles, n_threads: int = 1) -> Singles: ...
