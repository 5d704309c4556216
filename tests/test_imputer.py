import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from toys import ColumnMeans, RefilledSVD

import discretemc as dmc
from discretemc.datasets import make_survey
from discretemc.filling import EmptyColumnWarning, UnfilledWarning

TABLE, FULL = make_survey(500, random_state=0)
TRAIN, NEW = TABLE[:400], TABLE[400:]
METHODS = ["ordinal", "odmc", "rlmc", "softimpute", "svd", "round", RefilledSVD()]


def error(filled):
    """Over the twelve items; the other columns have too few gaps, or too long a tail."""
    errors = ((filled - FULL[400:]) / FULL.std())[NEW.isna()].filter(like="q")
    return np.sqrt((errors**2).mean(axis=None))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", [dmc.BayesianOrdinal(n_sweeps=10), "doublemean"], ids=str)
def test_scikit_learns_own_checks(method):
    imputer = dmc.Imputer(method, n_jobs=1)
    estimator_checks.check_estimator(imputer)
    estimator_checks.check_set_output_transform_pandas("Imputer", imputer)
    estimator_checks.check_global_output_transform_pandas("Imputer", imputer)
    estimator_checks.check_dataframe_column_names_consistency("Imputer", imputer)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: str(method)[:17])
def test_new_rows_are_filled_legally_alone_and_as_well_as_by_a_refit(method):
    imputer = dmc.Imputer(method, random_state=0, n_jobs=1).set_output(transform="pandas")
    filled = imputer.fit(TRAIN).transform(NEW)
    pd.testing.assert_frame_equal(filled.mask(NEW.isna()), NEW)
    assert filled.filter(like="q").isin(range(1, 8)).all(axis=None)
    assert set(filled["smoker"]) == {0, 1}
    for some in (NEW[7:8], NEW[::-3]):
        pd.testing.assert_frame_equal(
            imputer.transform(some), filled.loc[some.index], check_exact=True
        )
    refit = dmc.complete(TABLE, method, random_state=0, n_jobs=1)[400:]
    assert error(filled) < error(refit) + 0.04


def test_a_plugin_that_knows_nothing_of_rows_gives_new_rows_its_own_answers():
    filled = dmc.Imputer(ColumnMeans(0.5), levels="continuous").fit(TRAIN).transform(NEW)
    np.testing.assert_allclose(filled, NEW.fillna(TRAIN.mean() + 0.5), rtol=1e-6)


def test_words_text_and_columns_that_were_empty():
    size = pd.Categorical(["s", "l", "l", None], ["s", "m", "l"], ordered=True)
    train = pd.DataFrame({"name": list("abcd"), "size": size, "void": np.nan})
    train["n"] = pd.array([1, 1, None, 1], "Int64")
    with pytest.warns(EmptyColumnWarning, match="void"):
        imputer = dmc.Imputer(ColumnMeans()).set_output(transform="pandas").fit(train)
    pd.testing.assert_frame_equal(imputer.transform(train), train.fillna({"size": "m", "n": 1}))
    new = pd.DataFrame({"name": [None], "size": [np.nan], "void": [4.0], "n": [99]})
    assert imputer.transform(new).iloc[0].tolist() == [None, "m", 4.0, 99]
    with pytest.raises(ValueError, match="'xl' at row 0, column 'size'"):
        imputer.transform(new.assign(size="xl"))


def test_declared_levels_bind_new_rows():
    imputer = dmc.Imputer("doublemean", levels=[1, 2, 3]).fit([[1, 2], [2, None]])
    assert imputer.transform([[None, None]]).dtype == float
    with pytest.raises(ValueError, match="row 0, column 1 is not among"):
        imputer.transform([[None, 4]])


def test_in_a_tuned_pipeline():
    pipeline = make_pipeline(dmc.Imputer(dmc.create("svd"), random_state=0, n_jobs=1), Ridge())
    search = GridSearchCV(pipeline, {"imputer__method__rank": [1, 3]}, cv=2, error_score="raise")
    assert search.fit(TABLE.drop(columns="height"), FULL["height"]).best_score_ > 0.4


def test_columns_labelled_by_numbers_cannot_be_swapped():
    films = pd.DataFrame({17: [1, 1], 23: [5, np.nan]})
    with pytest.raises(ValueError, match="not those seen in fit"):
        dmc.Imputer(ColumnMeans()).fit(films).transform(films[[23, 17]])


@pytest.mark.filterwarnings("ignore::discretemc.filling.EmptyColumnWarning")
@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_indicators_and_empty_columns_are_those_of_scikit_learn(keep, output):
    train = pd.DataFrame({"a": [1.0, 3, None], "void": np.nan, "b": [0.5, 1, 1.5]})
    new = pd.DataFrame({"a": [None, 7.0], "void": np.nan, "b": [None, 2.0]})
    options = {"add_indicator": True, "keep_empty_features": keep}
    own = dmc.Imputer(ColumnMeans(), levels="continuous", **options).set_output(transform=output)
    peer = SimpleImputer(**options)
    with warnings.catch_warnings(action="ignore"):
        expected = peer.fit(train).transform(new)
    filled = own.fit(train).transform(new)
    np.testing.assert_allclose(np.asarray(filled, float), expected)
    assert list(own.get_feature_names_out()) == list(peer.get_feature_names_out())
    assert output == "default" or list(filled.columns) == list(peer.get_feature_names_out())


def test_no_observed_value_is_rounded():
    table = pd.DataFrame({"id": [2**62 + 1, 2**62 + 2], "x": [0.5, None]})
    filled = dmc.Imputer(ColumnMeans()).fit_transform(table)
    assert filled.tolist() == [[2**62 + 1, 0.5], [2**62 + 2, 0.5]]


def test_declared_codes_are_gaps_in_new_rows_too():
    imputer = dmc.Imputer(ColumnMeans(), missing=[9], levels=[1, 2, 3]).fit([[1], [3], [9]])
    assert imputer.transform([[9], [1]]).tolist() == [[2], [1]]


def test_a_usual_answer_that_training_lacked_is_kept():
    imputer = dmc.Imputer(ColumnMeans()).fit([["never", 1], ["often", 1], ["often", 1]])
    assert imputer.transform([["always", None], [None, 1]]).tolist() == [
        ["always", 1],
        ["often", 1],
    ]


def test_gaps_that_only_new_rows_have_are_named_if_they_stay():
    table = pd.DataFrame({"note": ["a", "b"], "x": [1, 2]})
    imputer = dmc.Imputer(ColumnMeans()).fit(table)
    with pytest.warns(UnfilledWarning, match="'note'"):
        imputer.transform(table.assign(note=["a", None]))


def test_side_information_reaches_new_rows():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"x": rng.normal(size=300)})
    truth = pd.DataFrame(features.to_numpy() + 0.3 * rng.normal(size=(300, 4)))
    imputer = dmc.Imputer(random_state=0, n_jobs=1).fit(truth[:250], row_features=features[:250])
    filled = imputer.transform(truth[250:] * np.nan, row_features=features[250:])
    assert np.sqrt(np.mean((filled - truth[250:].to_numpy()) ** 2)) < 0.5


def lopsided(n_rows=3000):
    """Three unrelated items whose mode is 1, whose median is 2, and whose mean is near 3."""
    shares = [0.36, 0.22, 0.08, 0.06, 0.06, 0.08, 0.14]
    answers = np.random.default_rng(0).choice(np.arange(1.0, 8), (n_rows, 3), p=shares)
    return pd.DataFrame(answers, columns=["mode", "median", "mean"])


def test_each_column_is_filled_by_its_own_loss_also_once_saved(tmp_path):
    loss = {"mode": "zero_one", "median": "absolute", None: "squared"}
    imputer = dmc.Imputer("ordinal", loss=loss, random_state=0).fit(lopsided())
    dmc.save(imputer, tmp_path / "imputer")
    new = lopsided(30).mask(np.tile(np.eye(3, dtype=bool), (10, 1)))
    for model in imputer, dmc.load(tmp_path / "imputer"):
        assert model.transform(new)[new.isna()].tolist() == [1, 2, 3] * 10


@pytest.mark.parametrize(
    ("method", "loss", "error", "message"),
    [
        ("softimpute", "absolute", TypeError, "SoftImpute cannot honour loss='absolute'"),
        ("doublemean", "median", ValueError, "loss must be"),
        ("doublemean", {"other": "squared"}, ValueError, "'other', which is not a column"),
    ],
)
def test_a_loss_that_cannot_be_honoured_is_refused(method, loss, error, message):
    with pytest.raises(error, match=message):
        dmc.Imputer(method, loss=loss).fit(lopsided(50))
