from discretemc._utils.arrays import Bools, Codes, Offsets

def peel(
    offsets: Offsets, links: Codes, degrees: Codes, is_open: Bools, most_links: int
) -> Codes: ...
def most_linked_first(
    offsets: Offsets, links: Codes, degrees: Codes, is_core: Bools, is_open: Bools, rank: int
) -> Codes: ...
def rigid_cores(
    offsets: Offsets, links: Codes, component: Codes, seeds: Codes, rank: int
) -> Bools: ...
