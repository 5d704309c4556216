import copy
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from toys import ColumnMeans

import discretemc as dmc
from discretemc.datasets import make_survey
from discretemc.filling import EmptyColumnWarning, UnfilledWarning

pytestmark = pytest.mark.filterwarnings("error")
WORDS = ["low", "mid", "high"]

# dtype, values whose last is the gap, and the legal value nearest to their mean
COLUMNS = [
    (float, [1, 2, 5, None], 2),
    (np.float32, [0.25, 0.5, 0.75, None], 0.5),
    (np.float16, [1, 2, 5, None], 2),
    ("Int8", [1, 2, 5, None], 2),
    ("UInt64", [2**63 + 1, 2**63 + 1, 2**63 + 1, None], 2**63),
    ("Float32", [1, 2, 5, None], 2),
    ("boolean", [True, True, False, None], True),
    ("int64[pyarrow]", [1, 2, 5, None], 2),
    ("bool[pyarrow]", [True, True, False, None], True),
    (pd.SparseDtype(float), [1, 2, 5, None], 2),
    (object, [1, 2, 5, pd.NA], 2),
    (object, [True, True, False, None], True),
    (object, [Decimal("0.5"), Decimal("1.0"), Decimal("1.5"), None], Decimal("1.0")),
    (pd.CategoricalDtype(WORDS, ordered=True), ["low", "high", "high", None], "mid"),
    (pd.CategoricalDtype([1, 2, 3], ordered=True), [1, 3, 3, None], 2),
    (pd.CategoricalDtype([30, 2, 1], ordered=True), [30, 1, 1, None], 2),
]


def fill(table, **options):
    return dmc.complete(table, ColumnMeans(), **options)


@pytest.mark.parametrize(("dtype", "values", "expected"), COLUMNS, ids=str)
def test_every_dtype_comes_back_with_a_legal_value(dtype, values, expected):
    if "pyarrow" in str(dtype):
        pytest.importorskip("pyarrow")
    table = pd.DataFrame({"a": pd.Series(values, dtype=dtype), "name": list("wxyz")})
    before = table.copy()
    filled = fill(table)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(filled[:3], table[:3], check_exact=True)
    assert filled["a"].iloc[3] == expected
    assert dtype is not object or type(filled["a"].iloc[3]) is type(expected)


def test_text_dates_and_ids_pass_through():
    table = pd.DataFrame(
        {
            "text": ["a", None, "b"],
            "x": [1.0, None, 1.0],
            "objects": pd.Series(["a", None, "b"], dtype=object),
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
            "id": [2**62 + 1, 2**62 + 2, 2**62 + 3],
            "y": np.array([None, 7, 7], np.float32),
        }
    )
    table.attrs["source"] = "survey"
    with pytest.warns(UnfilledWarning, match="'text', 'objects' .*'day' ") as caught:
        filled = fill(table, levels={"x": [0, 1], "y": [7, 8]})
    assert len(caught) == 1
    pd.testing.assert_frame_equal(filled, table.fillna({"x": 1, "y": 7}), check_exact=True)
    assert filled.attrs == table.attrs


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["a", "a", "b"], name="twice"),
        pd.Index([1.0, None, 2.0]),
        pd.Index([1, "1", (1,)]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pd.CategoricalIndex(["z", "y", "x"]),
    ],
)
def test_any_index_and_columns_come_back(labels):
    cells = np.array([[1, 2, np.nan], [np.nan, 2, 3], [1, np.nan, 3]])
    filled = dmc.complete(pd.DataFrame(cells, labels, labels), "doublemean", levels=[1, 2, 3])
    expected = dmc.complete(cells, "doublemean", levels=[1, 2, 3])
    pd.testing.assert_frame_equal(filled, pd.DataFrame(expected, labels, labels))


def test_arrays_lists_and_sparse_matrices():
    cells = np.array([[0, 2], [0, np.nan], [np.nan, 2]], np.float32)
    expected = np.array([[0, 2]] * 3, np.float32)
    np.testing.assert_array_equal(fill(cells), expected, strict=True)
    assert fill([[0, 2], [0, None], [None, 2]]) == expected.tolist()
    stored = sparse.coo_array(([0, 2, 0, 2], ([0, 0, 1, 2], [0, 1, 0, 1])))
    np.testing.assert_array_equal(fill(stored), expected)
    with pytest.raises(MemoryError, match=r"480,000 x 17,800,000 answer would need"):
        fill(sparse.coo_array((480_000, 17_800_000)))


@pytest.mark.parametrize("dtype", [np.uint8, float, bool, object])
def test_a_masked_array_is_unmasked_where_it_is_filled(dtype):
    mask = [[0, 0, 1], [0, 1, 1], [1, 0, 1]]
    table = np.ma.array([[1, 0, 9], [1, 9, 9], [0, 0, 9]], dtype, mask=mask, hard_mask=True)
    with pytest.warns(EmptyColumnWarning):
        filled = fill(table)
    assert filled.dtype == dtype
    assert filled.tolist() == [[1, 0, None]] * 3
    assert table.mask.tolist() == mask


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_words_are_filled_in_their_declared_order(dtype):
    answers = pd.Series(["low", "high", "high", None], dtype=dtype)
    table = pd.DataFrame({"name": list("wxyz"), "q": answers, "age": [30, None, 30, 30]})
    for levels in (WORDS, {"q": WORDS}):
        filled = fill(table, levels=levels)
        assert filled["q"].tolist() == ["low", "high", "high", "mid"]
        assert filled["q"].dtype == dtype
        assert filled["age"].tolist() == [30] * 4
    with pytest.raises(ValueError, match="'high' at row 1, column 'q'"):
        fill(table, levels=WORDS[:2])
    with pytest.raises(ValueError, match="no column holds"):
        fill(table, levels=["cold", "hot"])


def test_an_integer_column_gets_only_levels_that_it_can_hold():
    table = pd.DataFrame({"a": pd.array([1, 2, None], "UInt8")})
    assert dmc.complete(table, ColumnMeans(-1), levels=[0.5, 1, 1.5, 2])["a"][2] == 1
    assert dmc.complete(table, ColumnMeans(-9), levels="continuous")["a"][2] == 0


def test_measurements_stay_real_and_each_column_keeps_its_scale():
    table, full = make_survey(300, random_state=0)
    filled = dmc.complete(table, ColumnMeans(0.4))
    assert set(filled["smoker"]) == {0, 1}
    assert filled.filter(like="q").isin(range(1, 8)).all(axis=None)
    gaps = table["height"].isna()
    np.testing.assert_allclose(filled["height"][gaps], table["height"].mean() + 0.4)
    pd.testing.assert_frame_equal(fill(full), full)


def test_an_empty_column_is_reported_and_a_stray_word_too():
    table = pd.DataFrame({"a": [1, None, 1], "void": np.nan})
    with pytest.warns(EmptyColumnWarning, match="'void'") as caught:
        pd.testing.assert_frame_equal(fill(table), table.assign(a=1.0))
    assert caught[0].filename == __file__
    with pytest.warns(EmptyColumnWarning):
        pd.testing.assert_frame_equal(fill(table[["void"]]), table[["void"]])
    with pytest.warns(UserWarning, match="'two' at row 1, column 'b'"):
        fill(pd.DataFrame({"b": [1, "two", 2, None]}))


@pytest.mark.parametrize("shape", [(0, 0), (0, 2), (2, 0), (2, 2)])
def test_a_table_with_no_gaps_comes_back_as_a_copy(shape):
    table = pd.DataFrame(np.ones(shape))
    filled = dmc.complete(table)
    pd.testing.assert_frame_equal(filled, table)
    filled.iloc[:, :] = 2
    assert (table == 1).all(axis=None)


def test_parameters_reach_a_copy_of_the_method():
    table, _ = make_survey(60, random_state=0)
    model = dmc.create("softimpute", regularization=1.0)
    before = copy.deepcopy(vars(model))
    by_name = dmc.complete(table, "softimpute", regularization=5.0, random_state=0, progress=False)
    assert by_name.equals(dmc.complete(table, model, regularization=5.0, random_state=0))
    assert not by_name.equals(dmc.complete(table, model, random_state=0))
    assert vars(model) == before
    with pytest.raises(TypeError, match="rnak"):
        dmc.complete(table, rnak=2)


def test_a_method_that_gives_no_number_is_an_error():
    with pytest.raises(ValueError, match="ColumnMeans gave NaN"):
        dmc.complete([[1], [None]], ColumnMeans(np.nan))


def test_multiple_tables_differ_only_in_their_gaps_and_follow_the_seed():
    table, _ = make_survey(80, random_state=0)
    table["q1"] = pd.cut(table["q1"], [0, 2, 5, 7])
    draws = dmc.complete_multiple(table, 3, random_state=0, n_jobs=1)
    assert len(draws) == 3
    assert not draws[0].equals(draws[1])
    for draw, again in zip(draws, dmc.complete_multiple(table, 3, random_state=0), strict=True):
        assert draw.notna().all(axis=None)
        pd.testing.assert_frame_equal(draw.mask(table.isna()), table)
        pd.testing.assert_frame_equal(draw, again)
    with pytest.raises(TypeError, match="ColumnMeans cannot draw"):
        dmc.complete_multiple(table, 3, ColumnMeans())


def test_side_information_reaches_the_fit():
    class Told(ColumnMeans):
        def fit(self, observations, row_features=None):
            self.known = row_features

        def predict(self, rows, cols):
            return self.known[rows]

    table = pd.DataFrame({"a": [1, 2, None]}, list("xyz"))
    features = pd.Series({"z": 2, "x": 1, "y": 1})
    assert dmc.complete(table, Told(), row_features=features)["a"]["z"] == 2
    with pytest.raises(ValueError, match="labels repeat"):
        dmc.complete(pd.concat([table, table]), Told(), row_features=features)


def test_declared_numbers_apply_to_ordered_categories_of_numbers():
    table = pd.DataFrame({"a": pd.Categorical([1, 3, None], ordered=True)})
    expected = pd.Categorical([1, 3, 2], [1, 2, 3], ordered=True)
    pd.testing.assert_extension_array_equal(fill(table, levels=[1, 2, 3])["a"].array, expected)
    with pytest.raises(ValueError, match="row 1, column 'a' is not among"):
        fill(table, levels=[1, 2])
