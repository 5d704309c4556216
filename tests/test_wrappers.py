"""A wrapper has the abilities of the completer in it, and no others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from toys import ColumnMeans

import discretemc as dmc
from discretemc.core.protocol import ABILITIES

WRAPPERS = {
    "round": dmc.RoundThresholds,
    "grid": dmc.GridThresholds,
    "search": lambda completer, **settings: dmc.GridSearch(completer, {}, cv=2, **settings),
}
OPTIONS = ["probabilities", "intervals", "updates", "new rows", "draws", "features"]


@pytest.fixture(scope="module")
def data():
    return dmc.datasets.make_ratings(40, 20, density=0.7, random_state=0)


def quick_ordinal():
    return dmc.BayesianOrdinal(2, n_sweeps=10, random_state=0, n_jobs=1)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("completer", [quick_ordinal(), "doublemean", ColumnMeans()])
def test_abilities_are_those_of_the_wrapped_completer(wrap, completer, data):
    inner = dmc.create(completer) if isinstance(completer, str) else completer
    expected = [dmc.offers(inner, ability) for ability in OPTIONS]
    wrapper = wrap(completer)
    assert [dmc.offers(wrapper, ability) for ability in OPTIONS] == expected
    wrapper.fit(data.train)
    assert [dmc.offers(wrapper, ability) for ability in OPTIONS] == expected


def test_a_search_around_a_strategy_loses_nothing(data):
    inner = dmc.RoundThresholds(quick_ordinal())
    search = WRAPPERS["search"](inner).fit(data.train)
    inner.fit(data.train)
    differing = {a for a in ABILITIES if dmc.offers(search, a) != dmc.offers(inner, a)}
    assert differing == {"cluster", "tuning"}  # a search needs the entries at hand


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_forwarded_answers_are_the_wrapped_completers(wrap, data):
    cells = data.test.rows, data.test.cols
    alone, wrapper = quick_ordinal().fit(data.train), wrap(quick_ordinal())
    with pytest.raises(NotFittedError):
        wrapper.sample(*cells)
    wrapper.fit(data.train)
    for name in ("predict_proba", "predict_interval", "sample", "predict_continuous"):
        assert np.array_equal(getattr(wrapper, name)(*cells), getattr(alone, name)(*cells))
    assert np.array_equal(wrapper.screening()[0], alone.screening()[0])
    pd.testing.assert_frame_equal(wrapper.recommend(n=2), alone.recommend(n=2))
    more = dmc.Observations([99, 99, data.train.rows[0]], [0, 1, data.train.cols[0]], [5, 4, 1])
    for model in (alone, wrapper):
        model.partial_fit(more, duplicates="last")
    assert np.array_equal(
        wrapper.predict_continuous(99, [2, 3]), alone.predict_continuous(99, [2, 3])
    )
    assert wrapper.observations_.to_frame().equals(alone.observations_.to_frame())


def test_a_grid_reaches_a_completer_given_by_name(data):
    strategy = dmc.RoundThresholds("svd")
    search = dmc.GridSearch(strategy, {"completer__rank": [2]}, cv=2).fit(data.train)
    assert search.completer_.completer_.rank == 2
    assert strategy.completer == "svd"


def test_only_a_wrapper_that_leaves_predict_alone_takes_a_loss():
    assert dmc.offers(dmc.GridSearch("ordinal", {}), "losses")
    assert not dmc.offers(dmc.GridSearch("svd", {}), "losses")
    assert not dmc.offers(dmc.RoundThresholds("ordinal"), "losses")


@pytest.mark.parametrize("name", ["round", "grid"])
def test_a_strategy_follows_a_new_level(name, data):
    model = WRAPPERS[name](quick_ordinal())
    model.fit(dmc.Observations(data.train.rows, data.train.cols, data.train.values))
    model.partial_fit(dmc.Observations([99] * 20, range(20), [6] * 20))
    assert len(model.thresholds_of(0)) == 5
    assert model.predict([99], [0]) >= 5


def test_a_strategy_takes_new_entries_in_words(data):
    words = ["awful", "poor", "fair", "good", "great"]
    values = np.take(words, data.train.values.astype(int) - 1)
    model = dmc.RoundThresholds(quick_ordinal())
    model.fit(dmc.Observations(data.train.rows, data.train.cols, values, levels=words))
    fan = dmc.Observations([99] * 19, range(19), ["great"] * 19, levels=words)
    assert model.predict_new_rows(fan, [99], [19]) > 2.5
    assert model.partial_fit(fan).predict([99], [19])[0] in ("good", "great")


def test_a_failed_update_leaves_a_wrapped_plugin_as_it_was(data):
    class Fragile(ColumnMeans):
        def partial_fit(self, observations):
            self.means += 1
            raise RuntimeError

    model = dmc.RoundThresholds(Fragile()).fit(data.train)
    before = model.predict_continuous([0], [0])
    with pytest.raises(RuntimeError):
        model.partial_fit(dmc.Observations([99], [0], [3]))
    assert model.predict_continuous([0], [0]) == before
    assert len(model.observations_) == len(data.train)


def test_every_method_and_strategy_is_at_the_top_level():
    built_in = [each.name for each in dmc.describe() if each.package == "discretemc"]
    for cls in map(type, map(dmc.create, built_in)):
        assert getattr(dmc, cls.__name__) is cls
