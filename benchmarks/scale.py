"""Generated ratings of the Netflix Prize's shape, on one machine and on two Dask workers.

Each measurement has a process of its own, so that its peak memory is its own. Linux only.
"""

import argparse
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import discretemc as dmc

N_COLS, ENTRIES_A_ROW, HELD_OUT = 17_800, 100e6 / 480_000, 0.002
FIELDS = ("row", "col", "value")
SECTIONS = ("odmc", "libmf", "ordinal", "same-epochs", "odmc-cluster", "ordinal-cluster")


def alone(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def generate(folder: Path, millions: float) -> None:
    """Skewed ratings in random order, with ids as users have them: 64 bits, with gaps."""
    planted = dmc.datasets.make_ratings(
        round(millions * 1e6 / ENTRIES_A_ROW),
        N_COLS,
        rank=10,
        density=ENTRIES_A_ROW / N_COLS / (1 - HELD_OUT),
        noise=0.8,
        skew=1,
        test_size=HELD_OUT,
        random_state=0,
    )
    folder.mkdir(parents=True)
    for name, part in {"train": planted.train, "test": planted.test}.items():
        order = np.random.default_rng(0).permutation(len(part))
        np.save(folder / f"{name}-row.npy", 5 * part.rows[order].astype(np.int64))
        np.save(folder / f"{name}-col.npy", part.cols[order].astype(np.int64))
        np.save(folder / f"{name}-value.npy", part.values[order])


def read(folder: Path, name: str) -> list[np.ndarray]:
    return [np.load(folder / f"{name}-{field}.npy") for field in FIELDS]


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def rmse(model: Any, folder: Path) -> float:
    rows, cols, values = read(folder, "test")
    return dmc.evaluation.rmse(values, model.predict_continuous(rows, cols))


def fit(folder: Path, method: str, params: dict[str, Any]) -> dict[str, Any]:
    """From raw ids; a peer is timed on its own fit alone."""
    model, arrays = dmc.create(method, **params), read(folder, "train")
    before, started = peak_bytes(), perf_counter()
    model.fit(dmc.Observations(*arrays))
    seconds = getattr(model, "peer_seconds_", perf_counter() - started)
    n = len(arrays[0])
    passes = params.get("n_epochs") or getattr(model, "n_sweeps_", 0) or len(model.loss_history_)
    return {
        "rank": params.get("rank") or model.rank_,
        "seconds": seconds,
        "passes": passes,
        "ns an entry and pass": 1e9 * seconds / n / passes,
        "bytes an entry": (peak_bytes() - before) / n,
        "peak GB": peak_bytes() / 1e9,
        "RMSE": rmse(model, folder),
    }


def fit_both_ways(folder: Path, method: str) -> dict[str, Any]:
    """From the same Parquet files: two threads here, and two workers of one thread each."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    files = folder / "parquet"
    if not files.exists():
        frame = pd.DataFrame(dict(zip(FIELDS, read(folder, "train"), strict=True)), copy=False)
        dd.from_pandas(frame, npartitions=8, sort=False).to_parquet(files, write_index=False)
        del frame
    model, started = dmc.create(method, random_state=0, progress=False), perf_counter()
    model.fit(dmc.Observations.from_frame(pd.read_parquet(files)))
    local, local_rmse = perf_counter() - started, rmse(model, folder)
    model = dmc.create(method, random_state=0, progress=False)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        dmc.distributed.fit(model, dd.read_parquet(files).head(300, compute=False))  # imports
        started = perf_counter()
        model = dmc.distributed.fit(model, files)
        seconds = perf_counter() - started
    return {
        "seconds": seconds,
        "local seconds": local,
        "ratio": seconds / local,
        "RMSE": rmse(model, folder),
        "local RMSE": local_rmse,
    }


def measure(section: str, folder: Path) -> list[dict[str, Any]]:
    if section.endswith("-cluster"):
        return [alone(fit_both_ways, folder, section.removesuffix("-cluster"))]
    ours = {"random_state": 0, "progress": False}
    theirs = {"regularization": 0.05}
    runs: list[tuple[str, dict[str, Any]]] = [(section, ours)]
    if section == "libmf":
        runs = [(section, {"rank": 32, "n_epochs": 24} | theirs)]
    if section == "same-epochs":
        runs = [
            (method, {"rank": rank, "n_epochs": 24} | extra)
            for rank in (16, 32)
            for method, extra in (("odmc", ours), ("libmf", theirs))
        ]
    return [{"method": method} | alone(fit, folder, method, params) for method, params in runs]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--millions", nargs="+", type=float, default=[10, 100], help="of entries")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for millions in options.millions:
            folder = Path(options.keep or scratch, f"{millions:g}")
            if not folder.exists():
                alone(generate, folder, millions)
            for section in options.sections:
                table = pd.DataFrame(measure(section, folder))
                print(f"\n{section}, {millions:g} million entries")
                print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main()
