import io

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plotting = dmc.plotting


@pytest.fixture(autouse=True)
def close_figures():
    yield
    matplotlib.pyplot.close("all")


@pytest.fixture(scope="module")
def ratings():
    return dmc.datasets.make_ratings(130, 25, density=0.6, random_state=0)


def ordinal(data):
    return dmc.BayesianOrdinal(n_sweeps=30, random_state=0, n_jobs=1).fit(data)


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure


def panels(figure):
    return [ax.images[0].get_array().filled(np.nan) for ax in drawn(figure).axes if ax.images]


def texts(labels):
    return [label.get_text() for label in labels]


def test_the_table_shows_the_data_the_answers_and_their_spread(ratings):
    model, rows = ordinal(ratings.train), [9, 3, 4]
    before, after, spread = panels(plotting.plot_table(model, rows=rows))
    np.testing.assert_array_equal(before, ratings.train.to_array()[rows])
    is_gap = np.isnan(before)
    cells = np.array(rows)[np.nonzero(is_gap)[0]], np.nonzero(is_gap)[1]
    np.testing.assert_array_equal(after[is_gap], model.predict(*cells))
    np.testing.assert_array_equal(after[~is_gap], before[~is_gap])
    chances, levels = model.predict_proba(*cells), model.levels_
    variances = chances @ levels**2 - (chances @ levels) ** 2
    np.testing.assert_allclose(spread[is_gap] ** 2, variances, atol=1e-4)
    assert np.isnan(spread[~is_gap]).all()


def test_a_large_table_is_thinned_and_says_so(ratings):
    figure = plotting.plot_table(dmc.create("doublemean").fit(ratings.train))
    assert [panel.shape for panel in panels(figure)] == [(44, 25)] * 2
    assert figure.axes[0].get_ylabel() == "44 of 130 rows"


def test_mixed_scales_are_shaded_by_column():
    table, _ = dmc.datasets.make_survey(40, 3, random_state=0)
    _, after, _ = panels(plotting.plot_table(ordinal(table)))
    assert (after.min(axis=0) == 0).all()
    assert (after.max(axis=0) == 1).all()


@pytest.mark.parametrize("table", [[[1.0]], [[2.0, np.nan], [np.nan, 2.0]]])
def test_a_constant_table_is_drawn(table):
    after = panels(plotting.plot_table(dmc.create("doublemean").fit(table)))[1]
    assert (after == table[0][0]).all()


@pytest.mark.parametrize("name", ["odmc", "optimal"])
def test_thresholds_are_drawn_where_the_model_has_them(name):
    table, _ = dmc.datasets.make_survey(150, 3, random_state=0)
    model = dmc.create(name, random_state=0, n_jobs=1).fit(table[["q1", "q2", "q3", "smoker"]])
    for col, expected in ((None, model.thresholds_[:6]), ("smoker", model.thresholds_[6:])):
        lines = drawn(plotting.plot_thresholds(model, col=col)).axes[0].collections[-1]
        np.testing.assert_array_equal([line[0, 0] for line in lines.get_segments()], expected)


def test_calibration_counts_what_came_true():
    class Sure:
        observations_ = dmc.Observations.from_table([[0, 1, 1, 1]])
        levels_ = (0, 1)

        def predict_proba(self, rows, cols):
            return np.tile([0.05, 0.95], (len(rows), 1))

    ax = drawn(plotting.plot_calibration(Sure(), Sure.observations_)).axes[0]
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.05, 0.25], [0.95, 0.75]])
    assert ax.get_title() == "Calibration error 0.200"


def test_calibration_of_intervals_is_their_coverage():
    reals = dmc.datasets.make_low_rank(30, 20, density=0.6, random_state=0)
    model, test = ordinal(reals.train), reals.test
    curve = dict(plotting.plot_calibration(model, test).axes[0].lines[-1].get_xydata())
    low, high = model.predict_interval(test.rows, test.cols, coverage=0.8)
    assert curve[0.8] == np.mean((low <= test.values) & (test.values <= high))


def test_labels_stay_text():
    words = [r"$\bad$", "$5 to $9", "_more"]
    table = pd.DataFrame({"$a_$": [*words, None], "b": [None, *words]}, index=[*words, "$^$"])
    entries = dmc.Observations.from_table(table, levels=words)
    model = dmc.create("round", completer=dmc.create("doublemean")).fit(entries)
    assert texts(drawn(plotting.plot_table(model)).axes[0].get_xticklabels()) == ["$a_$", "b"]
    assert texts(drawn(plotting.plot_thresholds(model)).axes[0].get_yticklabels()) == words


def test_a_comparison_puts_the_best_first_and_names_failures(ratings):
    methods = {"$bad_$": dmc.ODMC(rank=-1), "means": "doublemean", "odmc": "odmc"}
    scores = dmc.compare(methods, ratings.train, cv=2, n_jobs=1)
    for metric in ("rmse", "accuracy"):
        ax = drawn(plotting.plot_comparison(scores, metric)).axes[0]
        assert texts(ax.get_yticklabels()) == ["odmc", "means", "$bad_$"]
        assert texts(ax.texts) == ["failed"]
    with pytest.raises(ValueError, match="no method has a score for log_loss"):
        plotting.plot_comparison(scores, "log_loss")


def test_what_cannot_be_drawn_is_explained(ratings):
    model = dmc.create("doublemean")
    with pytest.raises(ValueError, match="give a fitted model"):
        plotting.plot_table(model)
    model.fit(ratings.train)
    with pytest.raises(ValueError, match="no row 999"):
        plotting.plot_table(model, rows=[1, 999])
    with pytest.raises(TypeError, match="learns no thresholds"):
        plotting.plot_thresholds(model)
    with pytest.raises(TypeError, match="no probabilities or intervals"):
        plotting.plot_calibration(model, ratings.test)
    assert not matplotlib.pyplot.get_fignums()
