"""The one function through which entries are set aside."""

import numpy as np

import discretemc as dmc
from discretemc.data.holdout import select_entries, without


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
