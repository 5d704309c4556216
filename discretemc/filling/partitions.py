"""Fill a Dask DataFrame, partition by partition, from a model of a sample of its rows."""

import sys
from typing import Any

import numpy as np
import pandas as pd
lazy import dask

from discretemc._utils.seeds import RandomState, seed_from
lazy from discretemc.filling.imputer import Imputer

_MOST_ROWS = 100_000
_MOST_CELLS = 5_000_000
_FEWEST_ROWS = 1000


def is_partitioned(table: Any) -> bool:
    """Whether this is a Dask DataFrame, which it cannot be unless the user has imported Dask."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(table, frames.DataFrame)


def sample_of_rows(table: Any, random_state: RandomState) -> pd.DataFrame:
    """The same share of the rows of each partition, or all the rows of a small table."""
    size = np.clip(_MOST_CELLS // max(len(table.columns), 1), _FEWEST_ROWS, _MOST_ROWS)
    n_rows = len(table)
    if n_rows > size:
        table = table.sample(frac=size / n_rows, random_state=seed_from(random_state) % 2**32)
    return table.compute().reset_index(drop=True)


def _filled(partition: pd.DataFrame, imputer: Any) -> pd.DataFrame:
    if partition.empty:
        return partition
    return imputer.transform(partition).set_axis(partition.columns, axis=1)


def complete_partitions(table: Any, model: Any, **options: Any) -> Any:
    """The table, lazily filled by an ``Imputer`` with that model and those options."""
    imputer = Imputer(model)
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - imputer.get_params(deep=False).keys()):
        raise TypeError(f"{' and '.join(unknown)} cannot be given with a Dask DataFrame")
    imputer.set_params(**given).set_output(transform="pandas")
    imputer.fit(sample_of_rows(table, imputer.random_state))
    # As one task, the model goes to each worker once, and not with each partition.
    shared = dask.delayed(imputer, traverse=False)
    return table.map_partitions(_filled, shared, meta=table._meta)
