import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import discretemc as dmc
from discretemc import Observations

NAN = np.nan


def cells(observations):
    return {(r, c): v for r, c, v in observations.to_frame().itertuples(index=False)}


TABLE = np.array([[0.0, NAN, 2.0], [NAN, 1.0, NAN]])
EXPECTED = {(0, 0): 0.0, (0, 2): 2.0, (1, 1): 1.0}
STORED = sparse.coo_array(([0.0, 2.0, 1.0, NAN], ([0, 0, 1, 1], [0, 2, 1, 2])))


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        np.asfortranarray(TABLE),
        TABLE.astype(np.float32),
        np.ma.masked_equal([[0, 9, 2], [9, 1, 9]], 9),
        [[0, None, 2], [None, 1, None]],
        pd.DataFrame(TABLE).astype("Int64"),
        pd.DataFrame([[0, pd.NA, 2], [None, 1, NAN]], dtype=object),
        STORED,
        STORED.tocsr(),
        sparse.csc_matrix(STORED),
    ],
)
def test_every_form_of_table_gives_the_same_entries(table):
    observations = Observations.from_table(table)
    assert cells(observations) == EXPECTED
    assert observations.shape == (2, 3)


def test_long_forms_drop_gaps_and_keep_zeros():
    frame = pd.DataFrame({"u": [0, 0, 1, 1], "f": [0, 2, 1, 2], "s": [0, 2, 1, None]})
    assert cells(Observations.from_frame(frame, row="u", col="f", value="s")) == EXPECTED
    assert cells(Observations([0, 0, 1, 1], [0, 2, 1, 2], [0, 2, 1, pd.NA])) == EXPECTED
    with pytest.raises(ValueError, match="no column 'row'"):
        Observations.from_frame(frame)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "é"],
        [9223372036854775807, 9223372036854775806, -9223372036854775808],
        [18446744073709551615, 18446744073709551614, 3],
        [10**30, 10**30 + 1, -1],
        np.array([5, -3, 100], np.int8),
        np.array([5, -3, 100], ">i8"),
        np.array([2**31 - 1, 2**31 - 2, 2**31 - 5], np.int32),
        pd.Categorical(["b", "a", "c"]),
        pd.array([1234567890123456789, 1234567890123456788, 1], "Int64"),
        pd.to_datetime(["2020-01-01", "2021-01-01", "1999-01-01"]),
        [("a", 1), ("a", 2), ("b", 1)],
    ],
)
def test_labels_come_back_as_they_went_in(labels):
    observations = Observations(labels, ["x", "y", "z"], [1, 2, 3])
    assert list(observations.row_labels[observations.row_codes]) == list(labels)
    rows, _ = observations.encode(labels, ["x", "y", "z"])
    assert rows.tolist() == observations.row_codes.tolist()
    if not isinstance(labels[0], tuple):
        assert observations.encode(labels[0], ["x", "y"])[0].tolist() == [rows[0]] * 2


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 5), min_size=1, max_size=20))
def test_integer_codes_agree_with_a_dictionary(ids):
    observations = Observations(np.array(ids), range(len(ids)), np.ones(len(ids)))
    position = {label: code for code, label in enumerate(sorted(set(ids)))}
    asked = [*ids, 0, 6, 2**63 - 1, -(2**63)]
    assert observations.row_axis.encode(np.array(asked)).tolist() == [
        position.get(label, -1) for label in asked
    ]


def test_labels_and_vast_sparse_shapes_size_no_allocation():
    vast = sparse.coo_array(([1.0, 2.0], ([0, 10**11], [10**11, 3])), shape=(10**12, 10**12))
    tracemalloc.start()
    from_sparse = Observations.from_table(vast)
    from_ids = Observations([0, 10**11], [10**11, 3], [1, 2])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6
    assert cells(from_sparse) == cells(from_ids) == {(0, 10**11): 1, (10**11, 3): 2}


def test_ids_of_the_wrong_kind_are_an_error():
    observations = Observations(["7", "8"], [7, 8], [1, 2])
    with pytest.raises(TypeError, match=r"row id 7 is of the wrong kind.*text, such as '7'"):
        observations.encode([7], [7])
    with pytest.raises(TypeError, match="column id '7' is of the wrong kind"):
        observations.encode(["7", "8"], [8, "7"])
    assert observations.encode(["7", "9"], [8.0, 7.5])[1].tolist() == [1, -1]


@pytest.mark.parametrize(
    ("rows", "values", "error", "message"),
    [
        ([7, "7"], [1, 2], TypeError, "one kind"),
        ([1, None], [1, 2], ValueError, "row id at position 1 is missing"),
        (np.ma.masked_equal([1, 10**9], 10**9), [1, 2], ValueError, "position 1 is missing"),
        ([1.0e18, 2.0], [1, 2], ValueError, "floats too large"),
        ([1, 2], [1, np.inf], ValueError, "row 2, column 'b' is infinite"),
        ([1, 2], [1, "two"], TypeError, "'two' at row 2, column 'b' is text"),
        ([1, 2], pd.Categorical([1, 2]), TypeError, "unordered"),
        ([1, 2, 3], [1, 2], ValueError, "one length"),
        ([[1], [2]], [1, 2], ValueError, "one-dimensional"),
    ],
)
def test_bad_entries_name_the_cause_and_the_place(rows, values, error, message):
    with pytest.raises(error, match=message):
        Observations(rows, ["a", "b"], values)


@pytest.mark.parametrize("n_others", [1, 20_000])  # too many cells for one bitmap
def test_a_cell_given_twice(n_others):
    others = np.arange(2, 2 + n_others)
    entries = [0, 1, 0, *others], [5, 5, 5, *others], [1, 7, 4, *np.ones(len(others))]
    with pytest.raises(ValueError, match="row 0, column 5 is given twice, as 1 and 4"):
        Observations(*entries)
    for policy, value in {"first": 1, "last": 4, "mean": 2.5, "sum": 5}.items():
        merged = cells(Observations(*entries, duplicates=policy))
        assert (merged[0, 5], merged[1, 5], len(merged)) == (value, 7, 2 + len(others))


def test_declared_levels():
    observations = Observations([0, 1], [0, 0], [3 * 0.2, np.float32(0.2)], levels=[1, 0.6, 0.2])
    assert observations.levels.tolist() == [0.2, 0.6, 1.0]
    assert observations.values.tolist() == [0.6, 0.2]
    with pytest.raises(ValueError, match=r"6\.0 at row 1, column 0 is not among the levels"):
        Observations([0, 1], [0, 0], [5, 6], levels=range(1, 6))
    with pytest.raises(ValueError, match="distinct"):
        Observations([0], [0], [1], levels=[1, 1])
    assert Observations([0, 1], [0, 0], [1, 2], levels="continuous").levels is None


def test_words_keep_their_order_and_come_back_from_a_model():
    words = ["low", "mid", "high"]
    rows, cols = np.divmod(np.arange(60), 6)
    answers = [words[0] if row < 5 else words[2] for row in rows]
    for observations in (
        Observations(rows, cols, answers, levels=words),
        Observations(rows, cols, pd.Categorical(answers, words, ordered=True)),
    ):
        assert observations.levels_of(0).tolist() == words
        model = dmc.ODMC(random_state=0).fit(observations)
        assert model.predict([0, 9], [0, 0]).tolist() == ["low", "high"]


def test_the_callers_arrays_are_neither_kept_nor_changed():
    values = np.array([0.6000000001, 0.2])
    observations = Observations([0, 1], [0, 1], values, levels=[0.2, 0.6])
    assert values[0] == 0.6000000001
    values[1] = 9
    assert pickle.loads(pickle.dumps(observations)).values.tolist() == [0.6, 0.2]


def test_extend_keeps_codes_and_grows_only_inferred_scales():
    first = Observations(["m", "z"], [1, 2], [1, 3])
    merged = first.extend(Observations(["a", "m"], [2, 2**63 + 1], [2, 5]))
    assert merged.row_labels.tolist() == ["m", "z", "a"]
    assert cells(merged) == {("m", 1): 1, ("z", 2): 3, ("a", 2): 2, ("m", 2**63 + 1): 5}
    assert merged.levels.tolist() == [1, 2, 3, 5]
    declared = Observations(["m"], [1], [1], levels=[1, 2, 3])
    with pytest.raises(ValueError, match=r"5\.0 at row 'a', column 1 is not among"):
        declared.extend(Observations(["a"], [1], [5]))
    with pytest.raises(ValueError, match="given twice"):
        first.extend(first)


def test_a_dense_copy_that_cannot_fit_is_refused():
    ids = np.arange(10**6)
    with pytest.raises(MemoryError, match=r"8,000\.0 GB"):
        Observations(ids, ids, np.ones(len(ids))).to_array()
