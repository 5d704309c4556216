import pickle

import numpy as np
import pandas as pd
import pytest
from toys import ColumnMeans, RefilledSVD, built_in_methods

import discretemc as dmc
from discretemc.datasets import make_ratings, make_survey
from discretemc.evaluation import GridSearch
from discretemc.persistence import ArchiveError
from discretemc.registry import resolve

WORDS = np.array(["awful", "poor", "fair", "good", "great"])
PLANTED = make_ratings(30, 12, density=0.8, random_state=0)


def relabelled(entries):
    rows = entries.rows.astype(np.uint64) + np.uint64(2**64 - 100)
    days = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(entries.cols, unit="D")
    return dmc.Observations(rows, days, WORDS[entries.values.astype(int) - 1], levels=WORDS)


TRAIN, TEST = relabelled(PLANTED.train), relabelled(PLANTED.test)


@pytest.fixture
def again(tmp_path):
    def save_and_load(model):
        dmc.save(model, tmp_path / "model.dmc")
        return dmc.load(tmp_path / "model.dmc")

    return save_and_load


def assert_same_answers(model, other):
    assert type(model) is type(other)
    for method in ("predict", "predict_continuous", "predict_proba", "predict_interval"):
        if hasattr(model, method):
            answers = (getattr(m, method)(TEST.rows, TEST.cols) for m in (model, other))
            np.testing.assert_array_equal(*answers, strict=True)


@pytest.mark.parametrize("name", built_in_methods())
def test_predictions_and_updates_are_identical_after_loading(name, again):
    model = resolve(name, random_state=np.random.default_rng(0), n_jobs=1).fit(TRAIN)
    copies = again(model), pickle.loads(pickle.dumps(model))
    for copy in copies:
        assert_same_answers(model, copy)
    if hasattr(model, "partial_fit"):
        model.partial_fit(TEST)
        for copy in copies:
            assert_same_answers(model, copy.partial_fit(TEST))


def test_wrapped_completers(again):
    inner = dmc.ODMC(rank=2, random_state=0)
    for wrapper in (dmc.create("grid", completer=inner), GridSearch(inner, {"rank": [1, 2]})):
        assert_same_answers(wrapper.fit(TRAIN), again(wrapper))


@pytest.mark.parametrize("method", ["ordinal", "svd"])
def test_an_imputer(method, again):
    table = make_survey(60, random_state=0)[0]
    imputer = dmc.Imputer(method, levels={"q1": range(1, 8)}, random_state=0)
    imputer.set_output(transform="pandas").fit(table)
    assert again(imputer).transform(table).equals(imputer.transform(table))


def test_a_plugin_is_found_only_through_the_registry(again, tmp_path):
    model = RefilledSVD().fit(TRAIN)
    with pytest.raises(ValueError, match="RefilledSVD is not registered"):
        again(model)
    assert not list(tmp_path.iterdir())
    dmc.register("refilled", RefilledSVD)
    try:
        assert_same_answers(model, again(model))
    finally:
        dmc.unregister("refilled")
    with pytest.raises(ArchiveError, match="needs the plugin that provides the method 'refilled'"):
        dmc.load(tmp_path / "model.dmc")


@pytest.mark.parametrize("model", [ColumnMeans(), dmc.Imputer(), GridSearch("svd", {})])
def test_nothing_unfitted_is_saved(model, again):
    with pytest.raises(ValueError, match="not fitted"):
        again(model)


def test_the_model_of_a_multiple_imputation_can_be_saved(tmp_path):
    survey, _ = dmc.datasets.make_survey(60, 2, random_state=0)
    model = dmc.complete_multiple(survey, 2, "mixture", random_state=0).model
    dmc.save(model, tmp_path / "model.dmc")
    loaded = dmc.load(tmp_path / "model.dmc")
    assert type(loaded) is dmc.BayesianMixture
    assert loaded.predict([0, 1], "age").tolist() == model.predict([0, 1], "age").tolist()
