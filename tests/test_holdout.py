"""The one function through which entries are set aside."""

import numpy as np

import discretemc as dmc
from discretemc.data.holdout import select_entries, select_in_shard, without


def test_sparing_a_last_entry_spares_its_mirror_image():
    ties = np.triu(np.random.default_rng(0).random((30, 30)) < 0.1, 1)
    rows, cols = np.nonzero(ties | ties.T)
    data = dmc.Observations(rows, cols, np.ones(len(rows)))
    (held,) = select_entries(data, lambda n: [np.arange(n)[::-2]], symmetric=None, spare_last=True)
    assert 0 < len(held) < len(data) / 2
    assert set(zip(rows[held], cols[held], strict=True)) == set(
        zip(cols[held], rows[held], strict=True)
    )
    assert without(data, held).row_counts.all()


def test_shards_select_the_cells_that_the_whole_would():
    rows, cols = np.divmod(np.arange(10_000), 100)
    whole = select_in_shard(rows, cols, 0.2, seed=1)
    later = select_in_shard(rows[3000:], cols[3000:], 0.2, seed=1)
    assert np.array_equal(whole[whole >= 3000], 3000 + later)
    assert 1850 < len(whole) < 2150
