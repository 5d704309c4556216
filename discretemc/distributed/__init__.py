"""Fit on a Dask cluster, with the entries left on the workers. Needs the extra ``dask``."""

try:
    from discretemc.distributed.fitting import fit
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"fitting on a cluster needs {error.name}; install discretemc with its extra 'dask'"
    ) from error

__all__ = ["fit"]
