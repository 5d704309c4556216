"""R's softImpute, run by Rscript."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import discretemc as dmc
from discretemc_peers.base import FactorPeer, seed

SCRIPT = Path(__file__).with_suffix(".R")


def _rscript(*arguments: object) -> subprocess.CompletedProcess[str]:
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = ["Rscript", *map(str, arguments)]
    return subprocess.run(command, env=one_thread, capture_output=True, text=True)


if not shutil.which("Rscript") or _rscript("-e", "find.package('softImpute')").returncode:
    raise ImportError("it needs Rscript on the PATH, with the R package softImpute")


class RSoftImpute(FactorPeer):
    """R's softImpute, by alternating least squares on one thread, after centring both sides."""

    def __init__(
        self,
        rank: int = 30,
        *,
        regularization: float = 14.0,
        max_iter: int = 100,
        tol: float = 1e-5,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit_codes(self, observations: dmc.Observations) -> None:
        # R gets only the rows and columns that have entries, numbered from 1.
        row_ids = np.cumsum(observations.row_counts > 0)
        col_ids = np.cumsum(observations.col_counts > 0)
        n_rows, n_cols = row_ids[-1], col_ids[-1]
        rank = min(self.rank, n_rows - 1, n_cols - 1)
        entries = [
            row_ids[observations.row_codes],
            col_ids[observations.col_codes],
            observations.values,
        ]
        settings = rank, self.regularization, self.max_iter, self.tol, seed(self.random_state)
        with TemporaryDirectory() as folder:
            np.concatenate(entries, dtype=np.float64).tofile(Path(folder, "entries"))
            result = _rscript(SCRIPT, folder, n_rows, n_cols, len(observations), *settings)
            if result.returncode:
                raise RuntimeError(f"softImpute failed: {result.stderr.strip()}")
            rows = np.fromfile(Path(folder, "rows")).reshape(-1, n_rows).T[row_ids - 1]
            cols = np.fromfile(Path(folder, "cols")).reshape(-1, n_cols).T[col_ids - 1]
            self.peer_seconds_ = np.fromfile(Path(folder, "seconds")).item()
        self.keep(rows[:, 1:], cols[:, 1:], rows[:, 0], cols[:, 0])
