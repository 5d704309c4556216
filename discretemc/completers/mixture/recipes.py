"""Which members an ensemble has, given the table and the work that it deserves."""

from dataclasses import dataclass

import numpy as np

from discretemc._utils.arrays import Floats, Integers
from discretemc.completers.mixture.sampler import Prior
from discretemc.completers.mixture.views import View, choose_views

T = dict(  # noqa: C408
    ind=12,
    floor=1e-3,
    st=1.0,
    cs=2.0,
    sw=8,
    ks=(8, 32, 128),
    ch=2,
    rpc=12,
    ridge=0.25,
    sw1=12,
    pool=100,
    unif=3,
    fin=3,
    mem=0.6,
)


@dataclass(frozen=True)
class Recipe:
    """How one member is made."""

    view: View
    n_components: int
    n_chains: int
    n_sweeps: int
    prior: Prior


def choose_recipes(
    table: Floats,
    n_categories: Integers,
    n_rows: int,
    n_components: int | None,
    n_chains: int | None,
    n_sweeps: int | None,
) -> list[Recipe]:
    recipes = []
    n = len(table)
    n_chains = n_chains or (4 if n < 2000 else T["ch"])
    for view in choose_views(table, n_categories):
        marked = view.with_indicators(table, T["ind"]) if len(view.nominal) else view
        d = len(marked.numeric) + len(marked.indicators)
        recipes.append(
            Recipe(marked, 1, n_chains, n_sweeps or T["sw1"], Prior(0, T["ridge"], 1e-5))
        )
        if n < 50 * d:
            recipes.append(Recipe(marked, 1, n_chains, n_sweeps or T["sw1"], Prior(0, d, 1e-5)))
        for k in T["ks"]:
            if k > 8 and k > n / T["rpc"]:
                continue
            own = marked if k <= 8 else view
            d = len(own.numeric) + len(own.indicators)
            prior = Prior(T["st"] * d + 1, T["ridge"], T["floor"], 1.0, T["cs"])
            size = min(int(np.clip(n // T["rpc"], 2, k)), n_components or k)
            recipes.append(Recipe(own, size, n_chains, n_sweeps or T["sw"], prior))
    return recipes
