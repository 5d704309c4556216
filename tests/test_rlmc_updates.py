"""RLMC on new rows and entries."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rlmc_support import everywhere, fit, gaps, long_form, rmse, tall
from rlmc_support import route as route

import discretemc as dmc


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("part", [np.s_[-1], np.s_[:, -1], np.s_[::3, 2], np.s_[2:]], ids=str)
@pytest.mark.parametrize("center", [False, True])
def test_partial_fit_equals_a_refit(part, center):
    table = tall((24, 6), 2, 0.8, 0.2)[2]
    first, cells = table.copy(), everywhere(table)
    first[part] = np.nan
    model = fit(long_form(first), 3, center=center)
    model.predict_interval(*cells)
    model.partial_fit(long_form(np.where(np.isnan(first), table, np.nan)))
    refit = fit(model.observations_, 3, center=center)
    pd.testing.assert_frame_equal(model.explain(*cells), refit.explain(*cells), rtol=1e-6)
    assert_allclose(model.predict_interval(*cells), refit.predict_interval(*cells), rtol=1e-6)


def test_a_corrected_value_leaves_no_trace():
    table = tall(noise=0.1, seen=0.9)[2]
    wrong = table.copy()
    wrong[0, 0], table[0, 0] = 1e12, 0.5
    model = fit(wrong, 2).partial_fit(dmc.Observations([0], [0], [0.5]), duplicates="last")
    assert_allclose(model.predict(*gaps(table)), fit(table, 2).predict(*gaps(table)), rtol=1e-9)


@pytest.mark.parametrize("params", [{}, {"rank": 2, "center": True}])
def test_a_stream_of_rows_ends_near_a_refit(params):
    _, noisy, table = tall((600, 7), 3, 0.7, 0.05)
    frame, model = pd.DataFrame(table), dmc.RLMC(random_state=0, **params)
    for start, stop in pairwise([0, 1, 3, *range(20, 601, 20)]):
        model.partial_fit(frame[start:stop])
    errors = [
        rmse(m.predict(*gaps(table)), noisy[gaps(table)]) for m in (model, fit(table, **params))
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.usefixtures("route")
def test_a_new_row_is_estimated_as_a_fitted_one():
    table = tall((50, 6), 2, 0.7, 0.2)[2]
    model = fit(table, 2)
    assert_allclose(model.predict_new_rows(table, *gaps(table)), model.predict(*gaps(table)))
    hidden = table[:1].copy()
    col = np.flatnonzero(~np.isnan(hidden[0]))[0]
    hidden[0, col] = np.nan
    assert_allclose(*(model.predict_new_rows(row, [0], [col]) for row in (table[:1], hidden)))
