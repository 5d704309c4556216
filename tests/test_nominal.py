"""Categories with no order inform the fit and are filled, whatever the method and the table."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import discretemc as dmc
from discretemc.data.indicators import MOST_INDICATORS, IndicatorCoding
from discretemc.filling import TableWarning

CASES = Path(__file__).parent / "cases"
PAY = {"cook": 0.0, "nurse": 3.0, "pilot": -3.0}  # the middle one by name is at an end
OPTIONS = {"random_state": 0, "n_jobs": 1}
METHODS = ["auto", "ordinal", "softimpute"]


def jobs(n_rows=300, seed=0):
    """The whole table, and one with gaps in the job or in the pay."""
    rng = np.random.default_rng(seed)
    job = pd.Series(rng.choice(list(PAY), n_rows))
    truth = pd.DataFrame({"job": job, "pay": job.map(PAY) + rng.normal(0, 0.3, n_rows)})
    truth["hours"] = (job == "cook") * 4 + rng.normal(0, 0.3, n_rows)
    table = truth.copy()
    table.loc[:29, "job"] = None
    table.loc[30:59, "pay"] = np.nan
    return truth, table


def assert_right(filled, truth, most_error=1.8):
    assert (filled["job"][:30] == truth["job"][:30]).mean() > 0.9
    assert (
        np.sqrt(np.mean((filled["pay"] - truth["pay"])[30:60] ** 2)) < most_error
    )  # 2.45 without the job


@pytest.mark.parametrize("method", [*METHODS, "optimal"])
def test_categories_inform_and_are_filled(method):
    truth, table = jobs()
    filled = dmc.complete(table, method, **OPTIONS)
    assert_right(filled, truth)
    assert filled.dtypes.equals(table.dtypes)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.astype({"job": "category"}),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).cast({"job": pl.Categorical}),
        pa.Table.from_pandas,
        lambda table: pa.Table.from_pandas(table.astype({"job": "category"})),
    ],
)
def test_any_library_keeps_its_types(convert):
    truth, table = jobs()
    given = convert(table)
    filled = dmc.complete(given, **OPTIONS)
    if isinstance(given, pd.DataFrame):
        assert filled.dtypes.equals(given.dtypes)
    else:
        assert filled.schema == given.schema
        filled = filled.to_pandas()
    assert_right(filled.astype({"job": object}), truth)


@pytest.mark.parametrize("dtype", ["float64", "Int16", "category"])
def test_codes_stay_numbers(dtype):
    truth, table = jobs()
    codes = {"cook": 2, "nurse": 10, "pilot": 30}
    table["job"] = table["job"].map(codes).astype(dtype)
    filled = dmc.complete(table, levels={"job": "nominal"}, **OPTIONS)
    assert filled.dtypes.equals(table.dtypes)
    assert_right(filled, truth.assign(job=truth["job"].map(codes)))


@pytest.mark.parametrize("method", METHODS)
def test_new_rows_may_hold_new_categories(method, tmp_path):
    truth, table = jobs(seed=1)
    table.loc[299, ["job", "pay"]] = "clown", np.nan
    imputer = dmc.Imputer(method, **OPTIONS).set_output(transform="pandas").fit(jobs()[1])
    filled = imputer.transform(table)
    assert_right(filled, truth)
    assert filled["job"][299] == "clown"
    assert filled.notna().all(axis=None)
    assert imputer.transform(table[:1].assign(job=np.nan))["job"][0] == filled["job"][0]
    dmc.save(imputer, tmp_path / "imputer")
    assert dmc.load(tmp_path / "imputer").transform(table).equals(filled)


def test_a_model_reads_categories_by_name():
    truth, _ = jobs()
    model = dmc.Indicators(**OPTIONS).fit(truth)
    new = pd.DataFrame({"job": ["clown", "nurse", "pilot"] * 2}, index=range(900, 906))
    nurse, pilot = model.predict_new_rows(new, [901, 902], "pay")
    assert pilot < -1 < 1 < nurse
    model.partial_fit(new)
    assert model.observations_.levels_of("job").tolist() == [*PAY, "clown"]
    nurse, pilot = model.predict([901, 902], "pay")
    assert pilot < -1 < 1 < nurse


def test_a_method_alone_names_what_it_leaves_out():
    truth, table = jobs()
    with pytest.warns(TableWarning, match="left out: 'job'.*Indicators"):
        model = dmc.SoftImpute().fit(table)
    assert model.observations_.col_labels.tolist() == ["pay", "hours"]
    assert np.isnan(dmc.evaluation.score(model, truth)["wrong_categories"])


def test_draws_keep_the_shares_of_categories():
    rng = np.random.default_rng(0)
    shares = {"a": 0.7, "b": 0.2, "c": 0.1}
    table = pd.DataFrame({"kind": rng.choice(list(shares), 1500, p=list(shares.values()))})
    table["noise"] = rng.normal(size=1500)
    table.loc[:499, "kind"] = None
    draws = dmc.complete_multiple(table, 5, "ordinal", **OPTIONS)
    drawn = pd.concat([draw["kind"][:500] for draw in draws]).value_counts(normalize=True)
    assert drawn.to_dict() == pytest.approx(shares, abs=0.06)


def test_compare_counts_wrong_categories_apart():
    truth, _ = jobs()
    scores = dmc.compare(["mixture", "doublemean"], truth, cv=3, n_jobs=1)
    assert scores["wrong_categories"]["mixture"] < 0.25 < scores["wrong_categories"]["doublemean"]
    assert scores["accuracy"].isna().all()


def test_thousands_of_categories_cost_a_few_indicators():
    rng = np.random.default_rng(0)
    towns = pd.Series(rng.integers(5000, size=30_000)).map("town {}".format)
    table = pd.DataFrame({"town": towns, "note": [f"note {k}" for k in range(30_000)]})
    schema = dmc.Schema.infer(table)
    assert (schema["town"].kind, schema["note"].role) == ("nominal", "text")
    seen = schema.observations(table)
    assert len(IndicatorCoding.of(seen).encode(seen)) == MOST_INDICATORS * len(table)


def test_indicators_conform():
    dmc.testing.check_completer(dmc.Indicators(dmc.BayesianOrdinal(n_sweeps=12)))


def test_the_arm_of_a_trial_keeps_its_effect():
    table = pd.read_csv(CASES / "trial.csv")

    def effect(rows):
        design = np.column_stack([np.ones(len(rows)), rows["arm"] == "drug", rows["before"]])
        return np.linalg.lstsq(design, rows["after"], rcond=None)[0][1]

    # Only the outcome has gaps, so the complete rows hold all that the file says: 12.2 ± 0.9.
    pooled = np.mean([effect(draw) for draw in dmc.complete_multiple(table, 10, **OPTIONS)])
    assert pooled == pytest.approx(effect(table.dropna()), abs=0.9)


@pytest.mark.parametrize("method", ["auto", "ordinal"])
@pytest.mark.parametrize("levels", [None, {"transport": "nominal"}])
def test_rare_middle_codes_are_never_filled_in(method, levels):
    table = pd.read_csv(CASES / "nominal-codes.csv")
    imputer = dmc.Imputer(method, levels=levels, **OPTIONS).set_output(transform="pandas")
    for filled in (
        dmc.complete(table, method, levels=levels, **OPTIONS),
        imputer.fit_transform(table),
    ):
        assert set(filled["transport"][table["transport"].isna()]) <= {1, 5}


def test_slips_of_typing_make_no_categories():
    table = pd.DataFrame(
        {"job": ["cook", "cook", "Cook ", "nurse"] * 3, "gene": ["AA", "Aa", "aa", "aa"] * 3}
    )
    schema = dmc.Schema.infer(table)
    assert (schema["job"].levels, schema["gene"].levels) == (("cook", "nurse"), ("AA", "Aa", "aa"))
    assert schema.encode(table)["job"][:4].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_column_of_nulls_takes_the_type_of_its_fills(make):
    schema = dmc.Schema.infer(jobs()[1])
    read = schema.read(make({"job": [None], "pay": [None], "hours": [4.0]}))
    filled = read.filled(*read.gaps(read.is_gap), np.array([1.0, 2.5]))
    assert pl.DataFrame(filled).rows() == [("nurse", 2.5, 4.0)]


@pytest.mark.parametrize("from_text", [False, True])
def test_a_common_category_may_be_spelled_as_a_number(from_text):
    table = pd.DataFrame({"drive": ["4"] * 30 + ["f"] * 15 + ["r"] * 5 + [None]})
    column = dmc.Schema.infer(table, from_text=from_text)["drive"]
    assert (column.kind, column.levels) == ("nominal", ("4", "f", "r"))


class BareMeans:
    """A plugin with no base class."""

    def fit(self, observations):
        self.inner = dmc.DoubleMean().fit(observations)
        return self

    def predict(self, rows, cols):
        return self.inner.predict(rows, cols)


@pytest.mark.parametrize("completer", ["doublemean", BareMeans()])
def test_behind_indicators_an_unknown_row_is_not_taken_for_the_last_one(completer):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("xyz"))
    table.iloc[-1] = 4
    table["job"] = ["cook", "nurse", "pilot"] * 20
    model = dmc.Indicators(completer).fit(table)
    unknown, last = model.estimate_any(np.array([-1, 59], np.int32), np.zeros(2, np.int32))
    assert unknown == pytest.approx(table["x"].mean(), abs=0.2)
    assert last == pytest.approx(model.predict([59], ["x"])[0])
    assert last > 1
