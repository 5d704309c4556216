"""RLMC on entries that are split, as on a cluster."""

import pickle
from dataclasses import dataclass
from itertools import pairwise

import pytest
from numpy.testing import assert_allclose
from rlmc_support import fit, gaps, staircase, tall

import discretemc as dmc
from discretemc.core.shards import Shard


@dataclass
class Pieces:
    """Shards as on a cluster: steps see copies of their arguments."""

    held: list

    def map(self, step, *shared):
        return [step(piece, *pickle.loads(pickle.dumps(shared))) for piece in self.held]

    def prepare(self, build, *shared):
        return Pieces(self.map(build, *shared))


class Scattered:
    def __init__(self, seen, cuts):
        self.outline = seen._with(n_remote=len(seen)).take(slice(0))
        self.row_counts, self.col_counts = seen.row_counts, seen.col_counts
        self.shards = [
            Shard(
                seen.take((start <= seen.row_codes) & (seen.row_codes < stop)), slice(start, stop)
            )
            for start, stop in pairwise([0, *cuts, seen.shape[0]])
        ]

    def split(self, axis):
        return Pieces(self.shards)


def fit_scattered(table, rank=None, **params):
    entries = Scattered(dmc.Observations.from_table(table), [5, 5, 12])
    model = dmc.RLMC(rank, random_state=0, **params)
    with model.drafting(entries.outline) as draft:
        draft.fit_entries(entries)
    return model


@pytest.mark.parametrize(
    ("table", "rank"), [(tall((900, 8), 3, 0.7, 0.1)[2], None), (staircase(3)[1], 2)]
)
def test_shards_add_up_to_the_same_model(table, rank):
    whole, pieces, cells = fit(table, rank), fit_scattered(table, rank), gaps(table)
    assert (pieces.rank_, pieces.center_) == (whole.rank_, whole.center_)
    assert_allclose(pieces.predict_new_rows(table, *cells), whole.predict(*cells), rtol=1e-7)
    with pytest.raises(ValueError, match="predict_new_rows"):
        pieces.predict(*cells)
    with pytest.raises(ValueError, match="cluster"):
        pieces.partial_fit(dmc.Observations([9999], [0], [1.0]))


def test_a_cluster_refuses_too_many_sets():
    with pytest.raises(ValueError, match="the limit is 131,072"):
        fit_scattered(tall((20, 100))[2], 2)
