"""The command line on files that are easy to misread, and on formats other than text."""

import io
import shlex
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.cli import main
from discretemc.cli.messages import in_options

CASES = Path(__file__).parent / "cases"
ITEMS = [f"q{n}" for n in range(1, 7)]
QUICK = ("-m", "doublemean")
ONLY_VALUES = ("--bounds", "a=1.5,1.5", "--bounds", "b=200,200")  # so that the fills are known

pytestmark = pytest.mark.filterwarnings("always::discretemc.filling.TableWarning")


def texts(source, **options):
    return pd.read_csv(source, dtype=object, na_filter=False, **options)


@pytest.fixture
def complete(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def complete(file, *options, separator=","):
        path = CASES / file if (CASES / file).exists() else file
        status = main(["complete", str(path), "--jobs", "1", *options])
        out, err = capsys.readouterr()
        table = texts(io.StringIO(out), sep=separator) if out else None
        return SimpleNamespace(status=status, out=out, err=err, table=table)

    return complete


def changes(file, result):
    """The texts that were replaced, and those that replaced them."""
    before = texts(CASES / file)
    assert result.status == 0, result.err
    is_changed = (before != result.table).to_numpy()
    return set(before.to_numpy()[is_changed]), set(result.table.to_numpy()[is_changed])


@pytest.mark.parametrize(
    ("file", "options", "keywords"),
    [
        ("null-marks.csv", (), {}),
        ("likert-words.csv", (), {}),
        ("trial.csv", ("--ignore", "age"), {"ignore": ["age"]}),
        (
            "code-99.csv",
            ("--missing", "99", "--loss", "zero_one"),
            {"missing": [99], "loss": "zero_one"},
        ),
        ("percentages.csv", ("--bounds", "pct0=0,100"), {"bounds": {"pct0": (0, 100)}}),
    ],
)
def test_python_gives_the_same_fills(complete, file, options, keywords):
    filled = pd.read_csv(io.StringIO(complete(file, *options).out))
    expected = dmc.complete(pd.read_csv(CASES / file), random_state=0, n_jobs=1, **keywords)
    for name, column in filled.items():
        if column.dtype.kind in "if":  # a file's fills are rounded as its other cells are
            decimals = texts(CASES / file)[name].str.partition(".")[2].str.len().max()
            np.testing.assert_allclose(
                column, expected[name].astype(float), atol=0.501 / 10**decimals
            )
        else:
            assert column.tolist() == expected[name].tolist()


@pytest.mark.parametrize("file", ["code-99.csv", "negative-codes.csv"])
def test_codes_are_refused_with_advice_that_works(complete, file):
    refused = complete(file, *QUICK)
    assert refused.status == 1
    assert "column 'q" in refused.err
    assert "missing=" not in refused.err
    advice = shlex.split(refused.err[refused.err.index("--missing") :].replace(";", " "))[:2]
    assert changes(file, complete(file, *QUICK, *advice))[1] <= set("12345")


def test_codes_go_by_column_and_an_idle_one_is_reported(complete):
    file = "codes-by-column.csv"
    codes = [word for item in ITEMS for word in ("--missing", f"{item}=9")]
    result = complete(file, *QUICK, *codes, "--missing", "child_age=99,777")
    ages = texts(CASES / file)["child_age"]
    assert (result.table["child_age"][ages == "9"] == "9").all()
    assert "99" not in set(result.table["child_age"])
    assert set(result.table[ITEMS].to_numpy().ravel()) == set("12345")
    assert any("warning" in line and "777" in line for line in result.err.splitlines())


@pytest.mark.parametrize(
    ("file", "column"),
    [("tick-boxes.csv", "own_boat"), ("select-all.csv", "pets"), ("select-all-three.csv", "pets")],
)
@pytest.mark.parametrize("separator", ",;")
def test_ticks_and_lists_stay_and_are_named(complete, file, column, separator):
    before = texts(CASES / file)
    before.to_csv("in.csv", sep=separator, index=False)
    result = complete("in.csv", *QUICK, separator=separator)
    after = result.table
    assert after[column].equals(before[column])
    assert (after[ITEMS] != "").all(axis=None)
    assert any(column in line for line in result.err.splitlines()[2:])


@pytest.mark.parametrize(
    ("file", "gap"),
    [
        ("below-limit.csv", ""),
        ("null-marks.csv", "#NULL!"),
        ("likert-words.csv", ""),
        ("three-header-rows.csv", ""),
        ("two-decimal-marks.csv", ""),
    ],
)
def test_exactly_the_gaps_are_filled_with_no_options(complete, file, gap):
    result = complete(file, *QUICK)
    assert changes(file, result)[0] == {gap}
    assert not (result.table == gap).any(axis=None)


def test_each_column_keeps_its_decimal_mark(complete):
    table = complete("two-decimal-marks.csv", *QUICK).table
    assert table["mass"].str.fullmatch(r"\d+(,\d)?").all()
    assert table["index_score"].str.fullmatch(r"\d+(\.\d)?").all()


def test_two_header_rows_come_out_as_they_went_in(complete):
    result = complete("two-header-rows.csv", *QUICK, "--levels", "Tea=1,2,3,4,5")
    assert (
        result.out.splitlines()[:2] == (CASES / "two-header-rows.csv").read_text().split("\n")[:2]
    )
    assert set(result.table.iloc[1:, 1:].to_numpy().ravel()) == set("12345")


@pytest.mark.parametrize("options", [("--keep", "N/A"), ("--where", "per_day", "smokes=1")])
def test_skipped_questions_can_stay(complete, options):
    table = complete("skip-logic.csv", *QUICK, *options).table
    assert set(table["per_day"][table["smokes"] == "0"]) == {"N/A"}
    assert table["per_day"][table["smokes"] == "1"].str.isdecimal().all()


@pytest.mark.parametrize(
    ("file", "column", "group"),
    [("skip-logic.csv", "per_day", "smokes"), ("repeating-forms.csv", "pulse", "redcap_repeat")],
)
def test_a_column_that_is_blank_for_a_whole_group_is_reported(complete, file, column, group):
    said = complete(file, *QUICK).err.splitlines()
    assert any(line.startswith("warning") and column in line and group in line for line in said)


def test_nobody_gets_two_sexes(complete):
    table = complete("repeating-forms.csv", *QUICK).table
    assert table[table["sex"] != ""].groupby("record_id")["sex"].nunique().max() == 1


def test_an_answer_off_the_given_levels_names_the_way_out(complete):
    name = "How far do you agree, overall? [Point {}]"
    scale = "Strongly disagree,Disagree,Neutral,Agree,Strongly agree"
    levels = [word for x in "ABCD" for word in ("--levels", f"{name.format(x)}={scale}")]
    assert "--missing 'Not sure'" in complete("likert-words.csv", *QUICK, *levels).err
    result = complete("likert-words.csv", *QUICK, *levels, "--missing", "Not sure")
    assert changes("likert-words.csv", result)[0] == {"", "Not sure"}


def test_covariates_of_a_long_file_describe_the_rows(complete):
    result = complete("long-with-covariates.csv")
    assert "Describing the rows: 'cov_age', 'cov_gender'." in result.err
    long = pd.read_csv(CASES / "long-with-covariates.csv")
    wide = long.pivot(index="id", columns="item", values="resp")
    features = long.groupby("id")[["cov_age", "cov_gender"]].first()
    expected = dmc.complete(wide, row_features=features, random_state=0, n_jobs=1)
    assert result.table["resp"].astype(int).tolist() == expected.stack().tolist()


@pytest.mark.parametrize("name", ["visit", "variable"])
@pytest.mark.parametrize("has_blank_lines", [True, False])
def test_long_measurements_are_filled_as_in_wide_form(complete, name, has_blank_lines):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(40, 1)) + rng.normal(0, 0.3, (40, 4))) * [1, 3, 50, 2] + [
        9,
        70,
        900,
        0,
    ]
    wide = pd.DataFrame(values.round(2), columns=["v1", "v2", "v3", "v4"]).rename_axis("id")
    wide.iloc[1:] = wide.iloc[1:].mask(rng.random((39, 4)) < [0, 0.2, 0.2, 0.2])
    wide.to_csv("wide.csv")
    long = wide.reset_index().melt("id", var_name=name, value_name="measured")
    (long if has_blank_lines else long.dropna()).to_csv("long.csv", index=False)
    filled = complete("long.csv").table.pivot(index="id", columns=name, values="measured")
    assert filled.to_dict() == complete("wide.csv").table.set_index("id").to_dict()


@pytest.mark.parametrize("file", ["edges-hash-comments.txt", "edges-percent-comments.txt"])
def test_comments_above_an_edge_list_are_left_out(complete, file):
    lines = [line for line in (CASES / file).read_text().splitlines() if line[0] not in "#%"]
    Path("bare.txt").write_text("\n".join(lines))
    result = complete(file, *QUICK)
    assert "A long list of 294 lines" in result.err
    assert result.out == complete("bare.txt", "--directed", *QUICK).out


def test_library_messages_name_options():
    message = "'loss=x' isn't it: ignore=['a, b'], missing={'q': []}, bounds=, missing=[9, 'n a']"
    expected = "'loss=x' isn't it: --ignore 'a, b', --missing q=, --bounds, --missing '9,n a'"
    assert in_options(message) == expected


@pytest.mark.parametrize("file", ["value-labels.sav", "value-labels.dta"])
@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_are_kept_and_the_gaps_filled(complete, file, suffix):
    pyreadstat = pytest.importorskip("pyreadstat")
    result = complete(file, *QUICK, "-o", f"out.{suffix}")
    assert result.status == 0, result.err
    before, about = getattr(pyreadstat, f"read_{file[-3:]}")(CASES / file)
    after, kept = getattr(pyreadstat, f"read_{suffix}")(f"out.{suffix}")
    assert kept.variable_value_labels == about.variable_value_labels
    assert after.notna().all(axis=None)
    pd.testing.assert_frame_equal(after.where(before.notna()), before)
    assert set(after[ITEMS].to_numpy()[before[ITEMS].isna()]) <= {1, 2, 3, 4, 5}


def test_a_labelled_gap_gets_a_likely_category(complete):
    pytest.importorskip("pyreadstat")
    regions = pd.read_stata(CASES / "value-labels.dta")["region"]
    assert set(complete("value-labels.dta").table["region"][regions.isna()]) <= {"1", "3"}


def test_values_that_spss_declares_missing_are_gaps_unless_they_must_stay(complete):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"a": [2.0, 9, 2], "b": [9.0, 1, 1], "c": [1.0, 2, 3]})
    pyreadstat.write_sav(
        table, "in.sav", missing_ranges={"a": [9], "b": [9]}, column_labels={"a": "A?"}
    )
    result = complete(
        "in.sav", *QUICK, "--ignore", "b", "--bounds", "a=2,2", "--layout", "wide", "-o", "out.sav"
    )
    assert result.status == 0, result.err
    after, about = pyreadstat.read_sav("out.sav", user_missing=True)
    assert after.to_dict("list") == {"a": [2, 2, 2], "b": [9, 1, 1], "c": [1, 2, 3]}
    assert about.missing_ranges["b"] == [{"lo": 9, "hi": 9}]
    assert about.column_labels[0] == "A?"


def test_statas_lettered_gaps_are_plain_gaps_in_other_formats(complete):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"a": [1, "a", 3], "b": [1.5, None, 2.5]})
    pyreadstat.write_dta(table, "in.dta", missing_user_values={"a": ["a"]})
    complete("in.dta", *QUICK, "--ignore", "a", "-o", "out.sav")
    np.testing.assert_array_equal(pyreadstat.read_sav("out.sav")[0]["a"], [1, np.nan, 3])


def test_a_workbook_keeps_its_cells_and_text_stays_text(complete):
    openpyxl = pytest.importorskip("openpyxl")
    day = datetime(2024, 3, 1)
    rows = [["id", "=note", "day", "a", "b", "ok"], ["007", "=1+1", day, 1.5, 200, True]]
    rows += [["008", "#REF?", day, None, 200, None], ["009", None, day, 1.5, None, True]]
    book = openpyxl.Workbook()
    page = book.create_sheet("Answers")
    for row in [["Spring survey"], [], *rows]:
        page.append([None, *row])
    page["C3"].data_type = page["C4"].data_type = "s"
    book.save("in.xlsx")
    result = complete("in.xlsx", *QUICK, *ONLY_VALUES, "--sheet", "Answers", "-o", "out.xlsx")
    assert result.status == 0, result.err
    page = openpyxl.load_workbook("out.xlsx")["Answers"]
    assert isinstance(page["F3"].value, bool)
    rows[2][3], rows[2][5], rows[3][4] = 1.5, page["F3"].value, 200
    assert list(map(list, page.values)) == rows
    assert {page["B1"].data_type, page["B2"].data_type} == {"s"}
    assert "other sheets" in complete("in.xlsx", "-o", "in.xlsx", "--overwrite").err


@pytest.mark.parametrize("is_long", [False, True])
def test_parquet_keeps_its_types(complete, is_long):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = {"user": [2**60 + 1, 2**60 + 1, 5, 5], "item": ["x", "y", "x", "y"]}
    table["rating" if is_long else "a"] = pa.array([3, None, 3, 3], pa.int8())
    if not is_long:
        table["day"] = [datetime(2024, 1, 1).date(), None, None, None]
        table["b"] = pd.Categorical(["lo", "lo", None, "lo"], ["lo", "hi"], ordered=True)
    pq.write_table(pa.table(table), "in.parquet")
    result = complete("in.parquet", *QUICK, "--ignore", "user", "-o", "out.parquet")
    assert result.status == 0, result.err
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema.types == before.schema.types
    fills = {"rating": [3] * 4} if is_long else {"a": [3] * 4, "b": ["lo"] * 4}
    assert after.to_pydict() == before.to_pydict() | fills


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta"])
def test_text_becomes_typed_and_back(complete, suffix):
    for package in ("openpyxl", "pyarrow", "pyreadstat"):
        pytest.importorskip(package)
    Path("in.csv").write_text("id;a;b;note\n007;1,5;200;x\n008;;200;\n009;1,5;NA;y\n")
    assert complete("in.csv", *QUICK, *ONLY_VALUES, "-o", f"out.{suffix}").status == 0
    assert (
        complete(f"out.{suffix}").out == "id,a,b,note\n007,1.5,200,x\n008,1.5,200,\n009,1.5,200,y\n"
    )
    Path(f"bad.{suffix}").write_text("a,b\n1,2\n")
    assert f"bad.{suffix}" in complete(f"bad.{suffix}").err


def test_an_absent_package_is_named_before_any_work(complete, monkeypatch):
    monkeypatch.setattr("discretemc.cli.formats.find_spec", lambda name: None)
    (said,) = complete("null-marks.csv", "-o", "out.sav").err.splitlines()
    assert "pip install pyreadstat" in said


def test_groups_and_time_are_declared_found_or_turned_off(complete):
    declared = complete("country-year.csv", *QUICK, "--groups", "Country", "--time", "2")
    assert "Rows with the same 'country' are a group.\nThe time is 'year'." in declared.err
    assert declared.table.groupby("country")["coastal"].nunique().max() == 1
    assert complete("country-year.csv", *QUICK).out == declared.out
    assert "are a group" not in complete("country-year.csv", *QUICK, "--no-groups").err
    assert "no column 'land'" in complete("country-year.csv", "--groups", "land").err
