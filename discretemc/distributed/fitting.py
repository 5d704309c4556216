"""The one call that fits a method on a cluster."""

import os
from typing import Any

import dask
import dask.dataframe
from distributed import Client, get_client

from discretemc._utils.params import optional_integer
from discretemc.core.protocol import offers
from discretemc.data.reading import require_columns
from discretemc.data.repeats import Duplicates
from discretemc.data.values import Levels
from discretemc.distributed.entries import ClusterEntries
from discretemc.registry import methods_with, resolve


def fit(
    method: Any,
    data: dask.dataframe.DataFrame | str | os.PathLike[str],
    *,
    row: Any = "row",
    col: Any = "col",
    value: Any = "value",
    directed: bool | None = None,
    levels: Levels = None,
    duplicates: Duplicates = "error",
    row_features: Any = None,
    col_features: Any = None,
    n_shards: int | None = None,
    client: Client | None = None,
) -> Any:
    """Fit on the workers of a Dask cluster, and return an ordinary fitted model.

    Parameters
    ----------
    method : str or completer
        One that offers ``"cluster"``, such as ``"ordinal"``. An instance is copied, not changed.
        Its ``n_jobs`` is for this process; each worker uses its own number of threads.
    data : Dask DataFrame or path
        One entry a line. A path is a Parquet file or folder that every worker can read.
    row, col, value, levels, duplicates
        As for ``Observations.from_frame``.
    directed : bool, optional
        True or False makes the entries the ties of a network, as in ``Observations.from_edges``.
    row_features, col_features : pandas DataFrame, optional
        Side information, indexed by label, as for ``fit`` on one machine.
    n_shards : int, optional
        The pieces that the entries are split into, and so the most workers that can be busy.
        By default a power of two, from 4 to 256, that gives each at most four million entries.
    client : distributed.Client, optional
        By default the current one.

    Returns
    -------
    completer
        Its ``observations_`` has the labels and the scale, but none of the entries.
    """
    model = resolve(method)
    if not offers(model, "cluster"):
        raise TypeError(
            f"{type(model).__name__} cannot be fitted on a cluster, since it has no fit_entries; "
            f"these can: {', '.join(methods_with('cluster'))}"
        )
    n_shards = optional_integer("n_shards", n_shards)
    if isinstance(data, str | os.PathLike):
        data = dask.dataframe.read_parquet(data)
    if not isinstance(data, dask.dataframe.DataFrame):
        raise TypeError(f"data must be a Dask DataFrame or a path, not a {type(data).__name__}")
    require_columns(data, [row, col, value])
    client = client or get_client()

    # Factors go to the workers inside tasks, on purpose: scattered data dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        frame = data[[row, col, value]]
        entries = ClusterEntries(client, frame, levels, duplicates, n_shards, directed)
        entries.attach_features(row_features, col_features)
        with model.drafting(entries.outline) as draft:
            draft.fit_entries(entries)
    return model
