from typing import Any

from discretemc._utils.arrays import Floats, Offsets

def from_table(
    table: Floats, places: Offsets, border: bool, queries: Any, cells: Any, n_threads: int
) -> Floats: ...
def from_lines(
    lines: Any,
    targets: Any,
    queries: Any,
    cells: Any,
    search: Any,
    skip_target: bool,
    detailed: bool,
    n_threads: int,
) -> Floats: ...
