"""Which members an ensemble has, given the size of the table."""

from dataclasses import dataclass

from discretemc._utils.arrays import Floats, Integers
from discretemc.completers.mixture.sampler import Prior
from discretemc.completers.mixture.views import View, choose_views

LARGE_TABLE = 250_000  # rows, beyond which the one pass over all of them takes most of the time

_SMALL_TABLE = 2_000
_MOST_COMPONENTS, _FEW_COMPONENTS = 128, 8
_ROWS_PER_COMPONENT = 12
_WIDE = 24  # columns, beyond which a component costs too much to have as many
_MOST_INDICATORS = 12
_SLIGHT_RIDGE = 0.25
_STRONG_RIDGE = 2  # rows for each column
_ROWS_PER_COLUMN_UNSHRUNK, _FEW_ROWS_PER_COLUMN = 50, 5
_ONE_JITTER, _MANY_JITTER = 1e-5, 1e-3


@dataclass(frozen=True)
class Recipe:
    """How one member is made."""

    view: View
    n_components: int
    n_chains: int
    n_sweeps: int
    prior: Prior


def _sizes(n_rows: int, n_numeric: int, is_large: bool, largest: int | None) -> list[int]:
    """The numbers of components above one, each about four times the one before."""
    if largest is None:
        affordable = _MOST_COMPONENTS * min(_WIDE / max(n_numeric, 1), 1) ** 3
        if is_large:
            affordable /= 2
        largest = int(min(n_rows / _ROWS_PER_COMPONENT, max(affordable, _FEW_COMPONENTS)))
    sizes = {min(largest, _FEW_COMPONENTS), largest}
    if largest >= 12 * _FEW_COMPONENTS:
        sizes.add(largest // 4)
    return sorted(size for size in sizes if size > 1)


def choose_recipes(
    table: Floats,
    n_categories: Integers,
    is_large: bool,
    n_components: int | None,
    n_chains: int | None,
    n_sweeps: int | None,
) -> list[Recipe]:
    """Single Gaussians on each view, and then mixtures, the longest to fit first.

    ``table`` has the rows to learn from, which in a large table are a sample.
    """
    if n_components is not None:
        n_components = min(n_components, len(table))
    is_small = len(table) <= _SMALL_TABLE
    few_chains = n_chains or (4 if is_small else 1)
    chains = n_chains or (4 if is_small else 1 if is_large else 2)
    sweeps = n_sweeps or (18 if is_small else 12)
    gaussians, mixtures = [], []
    for view in choose_views(table, n_categories):
        marked = view.with_indicators(table, _MOST_INDICATORS * (2 if is_small else 1))
        ridges, rows_per_column = [_SLIGHT_RIDGE], len(table) / max(marked.width, 1)
        if rows_per_column < _ROWS_PER_COLUMN_UNSHRUNK:
            ridges.append(marked.width)
        pooled_ridge = _SLIGHT_RIDGE
        if rows_per_column < _FEW_ROWS_PER_COLUMN:  # too few to learn each correlation from
            pooled_ridge = _STRONG_RIDGE * marked.width
        # The mixtures start from its fills, so a Gaussian runs until it has forgotten its start.
        gaussians += [
            Recipe(marked, 1, few_chains, 5 * sweeps // 2, Prior(0, ridge, _ONE_JITTER))
            for ridge in ridges
        ]
        sizes = _sizes(len(table), len(view.numeric), is_large, n_components)
        for size in sizes:
            # Many components tell the categories apart by themselves.
            own = marked if size <= _FEW_COMPONENTS else view
            count = chains if size == sizes[-1] and size > _FEW_COMPONENTS else few_chains
            prior = Prior(own.width + 1, pooled_ridge, _MANY_JITTER, category_strength=1.0)
            mixtures.append(Recipe(own, size, count, sweeps, prior))
    return gaussians + sorted(mixtures, key=lambda recipe: -recipe.n_components)
