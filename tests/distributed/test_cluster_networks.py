"""Networks on a cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.distributed import fit


def edges():
    rng = np.random.default_rng(0)
    size = rng.normal(size=40)
    rows, cols = np.nonzero(rng.random((40, 40)) < 0.3)  # some pairs are listed both ways
    return pd.DataFrame({"row": rows, "col": cols, "value": np.rint(size[rows] + size[cols])})


@pytest.mark.parametrize("directed", [False, True])
def test_a_cluster_reads_a_network_as_one_machine_does(client, directed):
    frame = edges()
    network = dmc.Observations.from_edges(frame, "row", "col", "value", directed=directed)
    method = dmc.BayesianOrdinal(0, n_sweeps=6, random_state=0)
    model = fit(method, dd.from_pandas(frame, 3), directed=directed, n_shards=2)
    assert model.observations_.n_remote == len(network)
    np.testing.assert_array_equal(model.posterior_.cols.counts[:-1], network.col_counts)
    np.testing.assert_array_equal(model.levels_, network.levels)
    cells = np.indices((40, 40)).reshape(2, -1)
    estimates = model.predict_continuous(*cells)
    assert np.corrcoef(estimates, method.fit(network).predict_continuous(*cells))[0, 1] > 0.9
    assert np.array_equal(estimates, model.predict_continuous(*cells[::-1])) != directed
    assert model.predict_proba([1], [2]).sum() == pytest.approx(1)


def test_a_tie_with_two_values_is_named(client):
    frame = pd.DataFrame({"row": list("abc"), "col": list("bca"), "value": 1.0})
    frame.loc[3] = "b", "a", 2.0
    with pytest.raises(ValueError, match="between 'a' and 'b' has two values"):
        fit("odmc", dd.from_pandas(frame, 2), directed=False)
