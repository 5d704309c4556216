"""Inputs that break other libraries, for every built-in method."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn.exceptions import NotFittedError
from toys import built_in_estimators, built_in_methods

import discretemc as dmc
from discretemc.datasets import make_counts, make_ratings
from discretemc.filling import EmptyColumnWarning
from discretemc.registry import resolve

each_method = pytest.mark.parametrize("name", built_in_methods())
each_estimator = pytest.mark.parametrize("name", built_in_estimators())

RATINGS = make_ratings(40, 12, rank=2, density=0.85, random_state=0).train.to_array()


def fit(name, data, n_jobs=1):
    return resolve(name, random_state=0, n_jobs=n_jobs, progress=False).fit(data)


def every_cell(model, method="predict_continuous"):
    seen = model.observations_
    rows, cols = np.meshgrid(seen.row_labels, seen.col_labels, indexing="ij")
    return getattr(model, method)(rows.ravel(), cols.ravel()).reshape(seen.shape)


def assert_finite_and_legal(model):
    assert np.isfinite(every_cell(model)).all()
    answers = every_cell(model, "predict")
    assert np.isfinite(answers).all()
    if model.discrete:
        cols = np.indices(answers.shape, np.int32)[1].ravel()
        assert (model.observations_.scales.snap(answers.ravel(), cols) == answers.ravel()).all()


@each_estimator
def test_counts_with_a_long_tail(name):
    counts = make_counts(60, 30, density=0.7, random_state=0).train.to_array() ** 1.7 // 1
    assert (counts == 1).sum() > 0.7 * np.isfinite(counts).sum()
    assert np.nanmax(counts) > 300
    model = fit(name, dmc.Observations.from_table(sparse.coo_array(counts)))
    assert_finite_and_legal(model)
    assert every_cell(model).min() >= 1


@each_estimator
def test_zeros_count(name):
    table = RATINGS - 1
    table[0] = [0] * 9 + [np.nan] * 3
    rows, cols = np.nonzero(~np.isnan(table))
    model = fit(name, sparse.coo_array((table[rows, cols], (rows, cols))))
    assert len(model.observations_) == len(rows)
    assert every_cell(model)[0, 9:].mean() < np.nanmean(table[:, 9:]) - 0.7


@each_estimator
def test_the_unit_does_not_matter(name):
    whole, fifths = fit(name, RATINGS), fit(name, RATINGS / 5)
    for method in ("predict_continuous", "predict"):
        np.testing.assert_allclose(
            5 * every_cell(fifths, method), every_cell(whole, method), atol=1e-3
        )


@each_estimator
@pytest.mark.parametrize("value", [0.0, 3.0, 0.1234])
def test_every_value_equal(name, value):
    model = fit(name, RATINGS * 0 + value)
    np.testing.assert_allclose(every_cell(model, "predict"), value, atol=1e-6)


@each_estimator
def test_one_observed_cell(name):
    table = np.full((3, 3), np.nan)
    table[1, 2] = 4
    np.testing.assert_allclose(every_cell(fit(name, table), "predict"), 4)


@each_method
@pytest.mark.usefixtures("short_chains")
def test_every_way_to_write_a_gap_and_every_memory_layout(name):
    def every_entry_stored(index_dtype):
        matrix = sparse.csr_array(RATINGS)
        matrix.indices, matrix.indptr = (
            a.astype(index_dtype) for a in (matrix.indices, matrix.indptr)
        )
        return matrix

    read_only = RATINGS.copy()
    read_only.flags.writeable = False
    nullable = pd.DataFrame(RATINGS).astype("Int64")
    dense = [read_only, np.asfortranarray(RATINGS), np.repeat(RATINGS, 2, axis=1)[:, ::2]]
    matrices = [every_entry_stored(np.int32), every_entry_stored(np.int64)]
    expected = every_cell(fit(name, RATINGS.copy()))
    for table in (*dense, *matrices, nullable, nullable.astype(object)):
        np.testing.assert_array_equal(every_cell(fit(name, table)), expected)
    for table in (*dense, *(matrix.toarray() for matrix in matrices)):
        np.testing.assert_array_equal(table, RATINGS)


@each_method
@pytest.mark.parametrize(("value", "cause"), [(np.inf, "infinite"), (6, "not among the levels")])
def test_a_bad_value_is_named(name, value, cause):
    table = pd.DataFrame(RATINGS).rename(index="u{}".format, columns="q{}".format)
    table.loc["u3", "q2"] = value
    with pytest.raises(ValueError, match=f"row 'u3', column 'q2' is {cause}"):
        dmc.complete(table, name, levels=[1, 2, 3, 4, 5])


@each_estimator
def test_a_column_of_one_level_and_a_row_with_no_entries(name):
    table = RATINGS.copy()
    table[:, 0], table[0] = table[:, 0] * 0 + 5, np.nan
    model = fit(name, table)
    assert_finite_and_legal(model)
    estimates = every_cell(model)
    assert estimates[np.isnan(table[:, 0]), 0].mean() > 4
    assert np.abs(estimates[0] - np.nanmean(table, axis=0)).mean() < 0.4


@each_method
def test_an_unfitted_model_is_not_saved(name, tmp_path):
    with pytest.raises(NotFittedError):
        dmc.save(dmc.create(name), tmp_path / "model.dmc")
    assert not list(tmp_path.iterdir())


def threaded_estimates(name):
    return every_cell(fit(name, RATINGS, n_jobs=2))


@each_method
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("short_chains")
def test_one_seed_gives_one_result_in_threads_and_in_a_forked_child(name):
    expected = threaded_estimates(name)
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(threaded_estimates, [name] * 2))
    with multiprocessing.get_context("fork").Pool(1) as child:
        results.append(child.apply_async(threaded_estimates, [name]).get(timeout=120))
    for result in results:
        np.testing.assert_array_equal(result, expected)


VALUES = [
    [0, 1],
    [1, 2, 3, 4, 5],
    [7],
    [1, 1, 1, 900],
    [-1.37, 0.011, 2.5, 1e6],
    [1e-150, 3.3e-150],
]
TINY_TABLES = st.sampled_from(VALUES).flatmap(
    lambda values: arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=6),
        elements=st.sampled_from([*values, np.nan]),
        fill=st.sampled_from([np.nan, values[0]]),
    )
)


@each_method
@settings(max_examples=12)
@given(table=TINY_TABLES)
@example(table=np.array([[0, np.nan], [0, np.nan], [np.nan, 1], [np.nan, np.nan]]))
def test_tiny_ragged_and_degenerate_tables(name, table):
    is_gap = np.isnan(table)
    if is_gap.all():
        with pytest.raises(ValueError, match="too little data"):
            fit(name, table)
        return
    model = fit(name, table)
    assert_finite_and_legal(model)
    assert len(model.recommend(n=2)) == np.minimum(is_gap.sum(axis=1), 2).sum()
    if model.is_ranker:
        return
    with warnings.catch_warnings(action="ignore", category=EmptyColumnWarning):
        filled = dmc.Imputer(name, random_state=0, n_jobs=1).fit_transform(table)
    np.testing.assert_array_equal(filled[~is_gap], table[~is_gap])
    assert (np.isfinite(filled) == ~is_gap.all(axis=0)).all()


@pytest.mark.parametrize("name", sorted({*built_in_methods()} - {*built_in_estimators()}))
def test_a_ranker_refuses_to_fill(name):
    with pytest.raises(ValueError, match="only ranks columns"):
        dmc.complete(RATINGS, name)
    with pytest.raises(ValueError, match="only ranks columns"):
        dmc.Imputer(name).fit(RATINGS)
