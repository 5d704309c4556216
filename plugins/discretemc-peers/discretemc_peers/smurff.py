"""SMURFF's Bayesian matrix factorisation."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from smurff import FixedNoise, TrainSession

import discretemc as dmc
from discretemc_peers.base import FactorPeer, as_sparse, seed, threads


class Smurff(FactorPeer):
    """SMURFF: Gibbs sampling with normal noise of a set precision, on centred values.

    The first fifth of the sweeps is burn-in. SMURFF hands its draws over in a file, and
    ``peer_seconds_`` counts only its sampling, not the writing of that file.
    """

    def __init__(
        self,
        rank: int = 10,
        *,
        precision: float = 1.2,
        n_sweeps: int = 50,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.precision = precision
        self.n_sweeps = n_sweeps
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_codes(self, observations: dmc.Observations) -> None:
        mean = observations.values.mean()
        with TemporaryDirectory() as folder:
            session = TrainSession(
                num_latent=self.rank,
                burnin=self.n_sweeps // 5,
                nsamples=self.n_sweeps - self.n_sweeps // 5,
                num_threads=threads(self.n_jobs),
                seed=seed(self.random_state),
                verbose=0,
                save_freq=1,
                save_name=str(Path(folder, "draws.hdf5")),
            )
            centred = as_sparse(observations, observations.values - mean)
            session.setTrain(centred, FixedNoise(self.precision))
            session.init()
            self.peer_seconds_ = sum(status.elapsed_iter for status in iter(session.step, None))
            saved = session.makePredictSession()
            with saved.h5_file:
                lefts, rights = zip(*(draw.latents for draw in saved.samples), strict=True)
        self.keep(np.hstack(lefts) / len(lefts), np.hstack(rights), mean)
