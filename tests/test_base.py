import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import discretemc as dmc


class Constant(dmc.BaseCompleter):
    def __init__(self, value=3.0):
        self.value = value

    def fit_codes(self, observations):
        self.partial_ = "work"
        self.value_ = float(self.value)

    def estimate_codes(self, rows, cols):
        assert min(rows.min(), cols.min()) >= 0
        return np.full(len(rows), self.value_)


@pytest.fixture
def ratings():
    rows, cols = np.divmod(np.arange(400), 20)
    return dmc.Observations(rows, cols, 1 + 2 * (rows < 10) + 2 * (cols < 10), levels=range(1, 6))


def test_scikit_learn_conventions(ratings):
    model = Constant(value=2)
    with pytest.raises(NotFittedError, match="call fit first"):
        model.predict([0], [0])
    assert model.fit(ratings) is model
    assert isinstance(model, dmc.Completer)
    assert clone(model).get_params() == {"value": 2}
    assert not hasattr(clone(model), "value_")


def test_an_unknown_row_or_column_gets_the_effect_of_the_known_one(ratings):
    estimates = Constant().fit(ratings).predict([0, 19, 99, 99, 99], [99, 99, 0, 19, 99])
    np.testing.assert_allclose(estimates, [4, 2, 4, 2, 3], atol=0.05)


def test_queries_pair_up_or_broadcast_one_label(ratings):
    model = Constant().fit(ratings)
    assert model.predict(0, [1, 2, 3]).tolist() == [3, 3, 3]
    assert model.predict([], []).shape == (0,)
    with pytest.raises(ValueError, match="there are 2 and 3"):
        model.predict([0, 1], [1, 2, 3])


def test_a_failed_fit_leaves_the_model_as_it_was(ratings):
    model = Constant().fit(ratings).set_params(value="no number")
    with pytest.raises(ValueError, match="no number"):
        model.fit(ratings.take(slice(5)))
    assert model.observations_ is ratings
    assert model.predict([0], [0]) == 3
    with pytest.raises(ValueError, match="too little data"):
        model.fit(np.full((2, 2), np.nan))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, discretemc; print({'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_loads():
    assert all(getattr(dmc, name) is not None for name in dir(dmc))
