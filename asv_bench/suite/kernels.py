"""The kernels by rank, size and threads.

Each runs for a set number of steps under the public call that owns it, so that one suite can
measure commits between which a kernel's arguments differ.
"""

import numpy as np

import discretemc as dmc

from . import inputs

RANKS = inputs.cases(8, 16, 32, 64)
ENTRIES = inputs.cases(20_000, 1_000_000, 5_000_000)
THREADS = [1, 2]


class _Kernel:
    params = (RANKS, ENTRIES, THREADS)
    param_names = ("rank", "entries", "threads")
    repeat = (2, 10, 3.0)

    def setup(self, rank, entries, threads):
        if not hasattr(self, "settings"):  # setup comes before every repeat
            self.settings = {"rank": rank, "n_jobs": threads, "random_state": 0, "progress": False}
            self.prepare(rank, entries)

    def prepare(self, rank, entries):
        self.entries = dmc.Observations.from_frame(inputs.ratings(entries))


class Training(_Kernel):
    def time_sgd_epochs(self, rank, entries, threads):
        dmc.ODMC(n_epochs=20, **self.settings).fit(self.entries)

    def time_gibbs_sweeps(self, rank, entries, threads):
        dmc.BayesianOrdinal(n_sweeps=10, **self.settings).fit(self.entries)

    def time_soft_thresholding_steps(self, rank, entries, threads):
        model = dmc.create("softimpute", regularization=10, max_iter=10, tol=0, **self.settings)
        model.fit(self.entries)


class Answering(_Kernel):
    def prepare(self, rank, entries):
        super().prepare(rank, entries)
        self.model = dmc.ODMC(n_epochs=1, **self.settings).fit(self.entries)
        self.cells = self.entries.rows, self.entries.cols

    def time_sampled_products(self, rank, entries, threads):
        self.model.predict_continuous(*self.cells)

    def time_top_n(self, rank, entries, threads):
        self.model.recommend(self.entries.row_labels, n=10)


class Minors(_Kernel):
    params = (inputs.cases(1, 2, 3), ENTRIES, THREADS)

    def prepare(self, rank, entries):
        self.entries = seen = dmc.Observations.from_frame(inputs.reals(entries // 8, 20, 0.4))
        rows, cols = np.nonzero(np.isnan(seen.to_array()))
        self.gaps = seen.row_labels[rows], seen.col_labels[cols]

    def time_sums_over_minors(self, rank, entries, threads):
        dmc.RLMC(**self.settings).fit(self.entries).predict(*self.gaps)
