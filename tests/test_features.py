"""Side information travels with the entries."""

import pickle

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.evaluation import splits


class FromAge(dmc.OnlineCompleter):
    """A line through the first row feature, or without features the mean."""

    uses_features = handles_unknown = True

    def ages(self, entries):
        if entries.row_features is None:
            return np.zeros(entries.shape[0] + 1)
        return np.append(entries.row_features.of(entries.row_labels)[:, 0], np.float64(0))

    def fit_codes(self, observations):
        ages = self.ages(observations)[observations.row_codes]
        self.line_ = np.linalg.lstsq(np.vander(ages, 2), observations.values)[0]

    def update_codes(self, previous, added):
        pass

    def estimate_codes(self, rows, cols):
        return self.estimate_new_row_codes(self.observations_, rows, cols)

    def estimate_new_row_codes(self, known, rows, cols):
        return np.polyval(self.line_, self.ages(known)[rows])


PEOPLE = pd.DataFrame({"age": np.arange(20.0, 60), "town": ["a", "b"] * 20}, index=range(100, 140))


def entries_of(people, **features):
    """Every value is half the person's age."""
    rows = people.index.repeat(3)
    values = people["age"].repeat(3) / 2
    return dmc.Observations(rows, [0, 1, 2] * len(people), values, levels="continuous", **features)


@pytest.fixture
def data():
    return entries_of(PEOPLE, row_features=PEOPLE.sample(frac=1, random_state=0))


def test_numbers_become_z_scores_and_categories_centred_indicators(data):
    age = (PEOPLE["age"] - PEOPLE["age"].mean()) / PEOPLE["age"].std(ddof=0)
    expected = np.column_stack([age, PEOPLE["town"].eq("a") - 0.5, PEOPLE["town"].eq("b") - 0.5])
    np.testing.assert_allclose(data.row_features.of(PEOPLE.index), expected, atol=1e-6)
    assert not data.row_features.of([7]).any()


def test_every_constructor_takes_features():
    table = pd.DataFrame({"x": [1, 2], "y": [2, 1]}, index=[100, 101])
    kinds = pd.Series({"x": 1.0, "y": 3.0})
    long = dmc.Observations.from_table(table).to_frame()
    for data in (
        dmc.Observations.from_table(table, col_features=kinds),
        dmc.Observations.from_frame(long, col_features=kinds),
        dmc.Observations.from_frame(long).with_features(col_features=kinds),
    ):
        assert data.with_features(row_features=PEOPLE).col_features.of(["y"]).item() == 1
        assert data.shape == (2, 2)


def test_splits_comparisons_and_searches_carry_them(data):
    assert all(side.row_features is data.row_features for fold in splits(data) for side in fold)
    methods = [FromAge(), dmc.GridSearch(FromAge(), {}), dmc.RoundThresholds(FromAge())]
    assert (dmc.compare(methods, data)["rmse"] < 1e-4).all()
    assert (dmc.compare(methods, entries_of(PEOPLE))["rmse"] > 5).all()


@pytest.mark.parametrize("wrap", [lambda model: model, dmc.RoundThresholds])
def test_later_labels_are_encoded_as_those_of_training(wrap):
    model = wrap(FromAge()).fit(entries_of(PEOPLE[:30]), row_features=PEOPLE[:35])
    assert model.predict([134], [0]) == pytest.approx(27)  # features, and no entries
    later = PEOPLE[35:][["town", "age"]]
    answers = model.predict_new_rows(entries_of(later[:2]), [135, 139], [0, 0], row_features=later)
    assert answers == pytest.approx([27.5, 29.5])
    model.partial_fit(entries_of(later[:2]), row_features=later)
    assert model.predict([100, 135, 139], 0) == pytest.approx([10, 27.5, 29.5])


def test_a_new_row_does_not_borrow_the_features_of_a_namesake(data):
    answer = FromAge().fit(data).predict_new_rows(entries_of(PEOPLE[:1]), [100], [0])
    assert answer == pytest.approx(PEOPLE["age"].mean() / 2)


def test_an_update_may_bring_the_features_of_a_label_that_has_no_entries():
    model = FromAge().fit(entries_of(PEOPLE[:30]), row_features=PEOPLE[:31])
    model.partial_fit(entries_of(PEOPLE[30:31]), row_features=PEOPLE[39:])
    assert model.predict([139], [0]) == pytest.approx(29.5)


def test_the_first_features_bring_a_refit():
    model = FromAge().fit(entries_of(PEOPLE[:39]))
    model.partial_fit(entries_of(PEOPLE[39:]), row_features=PEOPLE)
    assert model.predict([100], [0]) == pytest.approx(10)


def test_they_are_saved_with_their_encoding(tmp_path):
    people = PEOPLE.assign(born=pd.date_range("1970", periods=40, tz="Europe/Paris"))
    model = dmc.DoubleMean().fit(entries_of(people[:30]), row_features=people[:30])
    dmc.save(model, tmp_path / "model")
    more = entries_of(people[30:], row_features=people[30:])
    expected = model.observations_.extend(more).row_features.of(people.index)
    for copy in (dmc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(
            copy.observations_.extend(more).row_features.of(people.index), expected
        )


def test_mistakes_get_clear_errors(data):
    later = PEOPLE[:2].set_axis([1, 2])
    with pytest.raises(ValueError, match="has none of the row labels"):
        data.with_features(row_features=later)
    with pytest.raises(ValueError, match=r"lack \['town'\]"):
        data.extend(entries_of(later, row_features=later[["age"]]))
    with pytest.raises(TypeError, match="'age' held numbers before"):
        data.extend(entries_of(later, row_features=later.assign(age="old")))
