"""A Dask DataFrame is filled lazily, by one model of a sample of its rows."""

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.filling import partitions

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def tables():
    """Sorted by shop, so that no partition is like the whole."""
    rng = np.random.default_rng(0)
    shop = np.repeat([0, 1, 2], 1000)
    truth = pd.DataFrame(
        {
            "id": np.arange(3000),
            "shop": np.array(["north", "east", "south"])[shop],
            "size": pd.Categorical.from_codes(shop, ["large", "small", "medium"]),
            "price": (10 * shop + rng.normal(size=3000)).astype(np.float32),
            "stars": pd.array(2 * shop + 1, "Int8"),
        }
    )
    is_gap = rng.random(truth.shape) < [0, 0.1, 0.1, 0.1, 0.1]
    return truth, truth.mask(is_gap), is_gap


def test_partitions_are_filled_from_a_sample_of_all(tables, monkeypatch):
    truth, table, is_gap = tables
    monkeypatch.setattr(partitions, "_MOST_ROWS", 600)
    lazy = dd.from_pandas(table, npartitions=6)
    lazy = lazy[lazy["id"] >= 500]  # which empties the first partition
    assert len(partitions.sample_of_rows(lazy, 0)) == 600
    result = dmc.complete(lazy, random_state=0, n_jobs=1)
    assert (type(result), result.npartitions) == (type(lazy), 6)
    filled, given, truth = result.compute(), lazy.compute(), truth[500:]
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(is_gap[500:]), given)
    assert (filled["shop"] == truth["shop"])[is_gap[500:, 1]].mean() > 0.95
    assert (filled["price"] - truth["price"])[is_gap[500:, 3]].abs().mean() < 2


def test_filling_is_lazy_and_takes_options(tables, monkeypatch):
    lazy = dd.from_pandas(tables[1], npartitions=3)
    sizes = []
    monkeypatch.setattr(dmc.Imputer, "transform", lambda _, part: sizes.append(len(part)) or part)
    result = dmc.complete(lazy, "doublemean", ignore=["price"])
    assert not sizes
    result.partitions[1].compute(scheduler="sync")
    assert sizes == [1000]
    with pytest.raises(TypeError, match="where cannot be given with a Dask DataFrame"):
        dmc.complete(lazy, where=tables[1].isna())
