"""LIBMF, through the ``libmf`` package."""

import io
from contextlib import redirect_stdout
from functools import partial
from threading import Thread

import numpy as np

import discretemc as dmc
from discretemc_peers.base import FactorPeer, threads

with redirect_stdout(io.StringIO()):  # it prints where it found its library
    from libmf import mf

ATTEMPTS = 10
MOST_IDS = 2**24  # ids are passed as float32


class Libmf(FactorPeer):
    """LIBMF: parallel stochastic gradient descent. It takes no seed, and two fits may differ."""

    def __init__(
        self,
        rank: int = 32,
        *,
        regularization: float = 0.14,
        n_epochs: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.regularization = regularization
        self.n_epochs = n_epochs
        self.n_jobs = n_jobs

    def fit_codes(self, observations: dmc.Observations) -> None:
        if max(observations.shape) > MOST_IDS:
            raise ValueError(f"libmf takes at most {MOST_IDS:,} rows and as many columns")
        if min(self.rank, self.n_epochs) < 1 or self.regularization < 0:
            raise ValueError("rank and n_epochs must be positive, and regularization not negative")
        n_threads = threads(self.n_jobs)
        new_model = partial(
            mf.MF,
            k=self.rank,
            nr_iters=self.n_epochs,
            nr_threads=n_threads,
            nr_bins=max(20, 2 * n_threads + 1),
            lambda_p1=0.0,
            lambda_q1=0.0,
            lambda_p2=self.regularization,
            lambda_q2=self.regularization,
            quiet=True,
        )
        entries = np.column_stack(
            [observations.row_codes, observations.col_codes, observations.values]
        ).astype(np.float32, order="C")  # it reads C order, unchecked
        # When an epoch is very short, LIBMF's threads can miss the order to stop, and wait for
        # ever. So it runs in a thread that can be left behind, with far more time than it needs.
        patience = 2 + 1e-7 * len(entries) * self.n_epochs * self.rank
        for _ in range(ATTEMPTS):
            model = new_model()
            attempt = Thread(target=model.fit, args=[entries], daemon=True)
            with self.timing():
                attempt.start()
                attempt.join(patience)
            if not attempt.is_alive():
                self.keep(model.p_factors(), model.q_factors())
                return
        raise TimeoutError(f"libmf hung in each of {ATTEMPTS} attempts")
