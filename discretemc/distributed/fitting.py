"""The one call that fits a method on a cluster."""

import os
from typing import Any

import dask
import dask.dataframe
from distributed import Client, get_client

from discretemc.data.repeats import Duplicates
from discretemc.data.values import Levels
from discretemc.distributed.entries import ClusterEntries
from discretemc.registry import resolve


def fit(
    method: Any,
    data: dask.dataframe.DataFrame | str | os.PathLike[str],
    *,
    row: Any = "row",
    col: Any = "col",
    value: Any = "value",
    levels: Levels = None,
    duplicates: Duplicates = "error",
    client: Client | None = None,
) -> Any:
    """Fit on the workers of a Dask cluster, and return an ordinary fitted model.

    Parameters
    ----------
    method : str or completer
        ``"odmc"``, ``"ordinal"``, ``"rlmc"`` or an instance, which is copied and not changed.
        Its ``n_jobs`` is for this process; each worker uses its own number of threads.
    data : Dask DataFrame or path
        One entry a line. A path is a Parquet file or folder that every worker can read.
    row, col, value, levels, duplicates
        As for ``Observations.from_frame``.
    client : distributed.Client, optional
        By default the current one.

    Returns
    -------
    completer
        Its ``observations_`` has the labels and the scale, but none of the entries.
    """
    model = resolve(method)
    if not hasattr(model, "fit_entries"):
        raise TypeError(
            f"{type(model).__name__} cannot be fitted on a cluster, since it has no fit_entries; "
            "odmc, ordinal and rlmc can"
        )
    if isinstance(data, str | os.PathLike):
        data = dask.dataframe.read_parquet(data)
    if not isinstance(data, dask.dataframe.DataFrame):
        raise TypeError(f"data must be a Dask DataFrame or a path, not a {type(data).__name__}")
    for name in (row, col, value):
        if name not in data.columns:
            raise ValueError(f"there is no column {name!r}, only {data.columns.tolist()}")
    client = client or get_client()
    client.wait_for_workers(1, timeout=60)
    workers = sorted(client.nthreads())

    # Factors go to the workers inside tasks, on purpose: scattered data dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        entries = ClusterEntries(client, workers, data[[row, col, value]], levels, duplicates)
        with model.drafting(entries.outline) as draft:
            draft.fit_entries(entries)
    return model
