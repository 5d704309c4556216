"""How a table is stored changes neither its labels nor its entries."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import discretemc as dmc


def arrow_dictionary(positions, values):
    pa = pytest.importorskip("pyarrow")
    return pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays(positions, values))


@pytest.mark.parametrize("unused", [[], ["z", "a"]])
def test_labels_in_an_arrow_dictionary_stay_with_their_rows(unused):
    labels = pd.Index(arrow_dictionary([2, 0, 1], ["a", "b", "c", *unused]))
    table = pd.DataFrame({"x": [3.0, 1, 2]}, index=labels)
    wide, long = dmc.Observations.from_table(table), dmc.Observations(labels, [0] * 3, table["x"])
    for data in (wide, long):
        assert dict(zip(data.rows, data.values, strict=True)) == {"a": 1, "b": 2, "c": 3}
        assert data.row_axis.decode(data.row_axis.encode(labels)).tolist() == ["c", "a", "b"]
        assert data.shape[0] == 3
    across = dmc.Observations.from_table(table.T)
    assert dict(zip(across.cols, across.values, strict=True)) == {"a": 1, "b": 2, "c": 3}
    features = wide.with_features(row_features=table).row_features
    assert np.argsort(features.of(["a", "b", "c"])[:, 0]).tolist() == [0, 1, 2]


def stored():
    """Three ratings and an observed zero."""
    return sparse.coo_array(([5.0, 3, 4, 0], ([0, 1, 3, 2], [0, 2, 3, 1])), shape=(4, 4))


def cells(data):
    return sorted(zip(data.rows, data.cols, data.values, strict=True))


@pytest.mark.parametrize("convert", [lambda m: m.tobsr((2, 2)), lambda m: m.todia()])
def test_padding_is_no_observation_and_the_user_is_told(convert):
    matrix = convert(stored())
    before = matrix.data.copy()
    with pytest.warns(UserWarning, match="cannot tell an observed 0 from its own padding"):
        data = dmc.Observations.from_table(matrix)
    assert cells(data) == [(0, 0, 5), (1, 2, 3), (3, 3, 4)]
    assert np.array_equal(matrix.data, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "bsr"])
def test_a_format_with_no_padding_keeps_its_zeros(layout):
    matrix = stored().tobsr((1, 1)) if layout == "bsr" else stored().asformat(layout)
    assert cells(dmc.Observations.from_table(matrix)) == [
        (0, 0, 5),
        (1, 2, 3),
        (2, 1, 0),
        (3, 3, 4),
    ]


@pytest.mark.filterwarnings("error")
def test_full_blocks_and_diagonals_need_no_warning():
    for matrix in (sparse.bsr_array(np.ones((2, 2)), blocksize=(2, 2)), sparse.eye_array(5, k=1)):
        assert len(dmc.Observations.from_table(matrix)) == 4
