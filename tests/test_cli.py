import csv
import gzip
import io
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import discretemc as dmc
from discretemc import registry
from discretemc.cli import main

WIDE = "id,a,b\n007,1,2\n008,,3\n009,4,NA\n"
LONG = "user,item,rating\nann,x,1\nann,y,4\nbob,x,2\ncy,y,4\n"


class Highest:
    """Answers with the highest value of the column, so that every fill is known in advance."""

    def fit(self, observations):
        self.tops_ = pd.Series(observations.values).groupby(observations.cols).max()
        return self

    def predict(self, rows, cols):
        return self.tops_.reindex(cols).fillna(self.tops_.min()).to_numpy()


class Failing(Highest):
    def predict(self, rows, cols):
        raise RuntimeError("out of\nluck")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dmc.register("highest", Highest)
    dmc.register("failing", Failing)

    def run(*words):
        status = main(words)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    yield run
    registry.unregister("highest")
    registry.unregister("failing")


@pytest.fixture
def fill(run, tmp_path):
    def fill(content, *options):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / "in.csv").write_bytes(data)
        return run("complete", "in.csv", "-m", "highest", *options)

    return fill


def process(*words, **options):
    command = [sys.executable, "-m", "discretemc", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize(
    "content",
    [
        WIDE,
        "\ufeff" + WIDE,
        WIDE.replace("\n", "\r\n"),
        WIDE.replace("\n", "\r"),
        WIDE.replace(",", "\t"),
        WIDE.replace(",", "|"),
        WIDE.replace(",", "::"),
        WIDE.replace(",", ", "),
        WIDE.replace(",,", ",?,").replace(",", "   "),
        WIDE.replace("\n", ",\n"),
        WIDE.replace("NA", "n/a"),
        WIDE.replace("008", '"008"'),
        WIDE.rstrip(),
        WIDE + "\n\n,,\n,,\n",
        WIDE.replace("008", "\n  \n,,\n008"),
        "Spring survey,,\n,,\n" + WIDE,
        "# Exported: May 4, 2020\n# Source: us\n" + WIDE,
        "sep=,\n" + WIDE,
        "% made by hand\n% 3 2\n" + WIDE.replace(",,", ",?,").replace(",", " "),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(fill, content):
    result = fill(content)
    assert result.out == "id,a,b\n007,1,2\n008,4,3\n009,4,3\n"
    assert "Filled 2 gaps" in result.err


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1,5;2\n2,25;\n;3\n", (), "a;b\n1,5;2\n2,25;3\n2,25;3\n"),
        ('a,b\n"1,5",2\n,3\n', (), 'a,b\n"1,5",2\n"1,5",3\n'),
        ("a;b\n1.200,5;1\n900;1\n;1\n", (), "a;b\n1.200,5;1\n900;1\n1.200,5;1\n"),
        ("a;b\n1.200;1\n900;1\n;1\n", ("--decimal", ","), "a;b\n1.200;1\n900;1\n1.200;1\n"),
        ("a;b\n1.200;1\n900;1\n;1\n", ("--decimal", "."), "a;b\n1.200;1\n900;1\n900;1\n"),
        ("a,b\n\u22121,1\n-2,1\n,1\n", (), "a,b\n\u22121,1\n-2,1\n\u22121,1\n"),
        ("a,b\n4.0,1e0\n,01\n3.50,\n", (), "a,b\n4.0,1e0\n4.0,01\n3.50,01\n"),
        ("a,b\n1,2\n-99.0,3\n", ("--missing", "-99"), "a,b\n1,2\n1,3\n"),
        ("a,b\n-99,2\n,3\n", ("--missing", ""), "a,b\n-99,2\n-99,3\n"),
        ("a,b\n1,2\nRefused,3\n", ("--missing", "refused"), "a,b\n1,2\n1,3\n"),
        ("a,b\n-1,0\n,1\n", ("--levels", "-1,0,1"), "a,b\n-1,0\n-1,1\n"),
        (
            "a,b\nHigh,LOW \n,LOW\nlow,\n",
            ("--levels", "low,high"),
            "a,b\nHigh,LOW \nHigh,LOW\nlow,LOW\n",
        ),
        ("a,b\nnone,1\n,2\n", ("--levels", "A=none,some"), "a,b\nnone,1\nnone,2\n"),
        ("a,b\nYes,TRUE\nno,\n,FALSE\n", (), "a,b\nYes,TRUE\nno,TRUE\nYes,FALSE\n"),
        ("town,a,b\nRome,1,\n,,\nNA,,\n", (), "town,a,b\nRome,1,\nNA,1,\n"),
        ("a,b\n1,2\n,\n3,1\n", (), "a,b\n1,2\n3,2\n3,1\n"),
        ("1,,3\n2,5,\n", (), "1,5,3\n2,5,3\n"),
        ("bob,,\nann,1,2\ncy,2,1\n", (), "bob,2,2\nann,1,2\ncy,2,1\n"),
        (",10,20\nu,1,\nv,2,3\n", (), ",10,20\nu,1,3\nv,2,3\n"),
        (
            "land,2019,2020\nu,1,\nv,2,3\nw,1,1\nx,1,1\n",
            (),
            "land,2019,2020\nu,1,3\nv,2,3\nw,1,1\nx,1,1\n",
        ),
        ("0,1,2\n1,,4\n2,3,\n", (), "0,1,2\n1,3,4\n2,3,4\n"),
        ("a,a\n1,\n,2\n", (), "a,a\n1,2\n1,2\n"),
        ("zip,a\n01234,1\n,\n,2\n", (), "zip,a\n01234,1\n,2\n"),
        ("n,a\n9223372036854775807,1\n,2\n", (), "n,a\n9223372036854775807,1\n,2\n"),
        ("n,a\n5,1\n,2\nx,\n", ("--id", "N"), "n,a\n5,1\n,2\nx,2\n"),
        ('t,a\n"x, ""y""\nz",1\n w ,\n', (), 't,a\n"x, ""y""\nz",1\n w ,1\n'),
        ("t,a\nZo\xeb,1\nb,\n".encode("cp1252"), ("--encoding", "cp1252"), "t,a\nZo\xeb,1\nb,1\n"),
        ("# of pets,b\n1,\n,2\n", (), "# of pets,b\n1,2\n1,2\n"),
        ("a,b\nkg,cm\n1,\n,2\n", ("--header-rows", "2"), "a,b\nkg,cm\n1,2\n1,2\n"),
        ("a;b\n1,5;2.5\n3,25;\n;1.5\n", (), "a;b\n1,5;2.5\n3,25;2.5\n3,25;1.5\n"),
        ("a;b\n<0,5;1\n2,5;1\n;1\n", (), "a;b\n<0,5;1\n2,5;1\n2,5;1\n"),
        ('"x=1, y",b\n1,9\n9,2\n', ("--missing", "x=1, y=9"), '"x=1, y",b\n1,9\n1,2\n'),
        ('"x, y",b,c\n1,2,\n,,3\n', ("--ignore", "x, y,C"), '"x, y",b,c\n1,2,\n,2,3\n'),
        ("a,b\n1,N/A\n,\n2,3\n", ("--keep", "n/a"), "a,b\n1,N/A\n2,3\n2,3\n"),
        ("a,b\n0,\n1,\n1,3\n", ("--where", "b", "a=1.0"), "a,b\n0,\n1,3\n1,3\n"),
        (LONG + "bob,y,N/A\ncy,x,\n", ("--keep", "N/A"), LONG + "bob,y,N/A\ncy,x,2\n"),
        (
            "id,age,item,resp\n1,-99,x,1\n1,-99,y,2\n2,30,x,-99\n2,30,y,3\n3,40,x,2\n3,40,y,1\n",
            ("--missing", "-99"),
            "id,age,item,resp\n1,-99,x,1\n1,-99,y,2\n2,30,x,2\n2,30,y,3\n3,40,x,2\n3,40,y,1\n",
        ),
        (LONG + "bob,y,9\n", ("--missing", "rating=9"), LONG + "bob,y,4\n"),
        (LONG + "Bob,Y,\n", ("--case", "ignore"), LONG + "Bob,Y,4\n"),
        (LONG + "bob,X,\n", ("--case", "keep"), LONG + "bob,X,2\n"),
        (LONG, (), LONG + "bob,y,4\ncy,x,2\n"),
        (LONG + "bob,y,\n", (), LONG + "bob,y,4\n"),
        (LONG + "ann,x,NA\n", (), LONG + "ann,x,1\n"),
        (LONG + "cy,x,\n", ("--all",), LONG + "cy,x,2\nbob,y,4\n"),
        (LONG + "ann,x,3\nbob,y,\n", ("--duplicates", "last"), LONG + "ann,x,3\nbob,y,4\n"),
        (
            "RATING,When,Movie ID,userId\n2,9,x,7\n3,9,y,07\n",
            (),
            "RATING,When,Movie ID,userId\n2,9,x,7\n3,9,y,07\n2,,x,07\n3,,y,7\n",
        ),
        (
            "who,what,n\na,x,1\na,y,2\nb,x,3\nc,x,1\nc,y,1\n",
            (),
            "who,what,n\na,x,1\na,y,2\nb,x,3\nc,x,1\nc,y,1\nb,y,2\n",
        ),
        ("v,p,q\n1,1,1\n2,2,2\n", ("--columns", "p,3,V"), "v,p,q\n1,1,1\n2,2,2\n2,1,2\n1,2,1\n"),
        (
            "row,col,value\na,x,lo\nb,y,hi\n",
            ("--levels", "lo,hi"),
            "row,col,value\na,x,lo\nb,y,hi\na,y,hi\nb,x,lo\n",
        ),
    ],
)
def test_exactly_the_gaps_change(fill, content, options, expected):
    result = fill(content, *options)
    assert result.out == expected, result.err


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", (), "is empty"),
        ("a,b\n", (), "a header but no data"),
        ("a\n1\n2\n", (), "only one column"),
        ("Title\n\na,b\n1,2\n\n3,oops\n4,5\n", (), "line 6, column 'b': 'oops' is not a number"),
        ("a,b\n1,2\n3,inf\n", (), "line 3, column 'b': 'inf'"),
        ("a,b\n1,2\n3,1_0\n", (), "line 3, column 'b': '1_0'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", (), "line 3: the table has 3 columns"),
        ("a,b\n1,2\n4,5,6\n6,7\n", (), "line 3: the table has 2 columns"),
        ('a,b\n1,2\n"3,4\n5,6\n', (), "line 3: a quote is not closed"),
        ("a;b\n1.200;1\n900;\n", (), "line 2, column 'a': '1.200' may have decimals or thousands"),
        ('a,b\n"1,200",1\n900,\n', (), "'1,200' may have decimals or thousands"),
        ("a;b\n1,5;2,5\n3.5;\n", (), "line 3, column 'a': '3.5' needs the decimal mark"),
        ("a,b\n1,2\n3,-99\n", (), "line 3, column 'b': '-99' looks like a code for a gap"),
        ("1,2,3\n3,,1\n1,1,\n2,3,2\n", (), "--no-header or --header"),
        ("p,q,r\n1,1,5\n1,2,3\n2,1,4\n2,2,\n", (), "--layout long or --layout wide"),
        ("n,a\nx,1\ny,\nTotal,1\n", (), "line 4, column 'n': 'Total' looks like a summary"),
        ("a,b\nlo,hi\nhi,\n", (), "give their order"),
        ("a,b\nlo,hi\nhi,hj\n", ("--levels", "lo,hi"), "line 3, column 'b': 'hj' is not among"),
        (WIDE, ("--levels", "1,2,3"), "line 4, column 'a': '4' is not among the levels [1"),
        (WIDE, ("--levels", "lo,hi"), "no column holds any of the levels ['lo', 'hi']"),
        (WIDE, ("--id", "z"), "no column 'z', only 'id', 'a', 'b'"),
        (WIDE, ("--missing", "z=9"), "no column 'z'"),
        (WIDE, ("--bounds", "a=1"), "--bounds takes"),
        (WIDE, ("--bounds", "a=0,3"), "line 4, column 'a': '4'"),
        (WIDE, ("--where", "a", "b=7"), "'b=7' matches no row"),
        (WIDE, ("--keep", "none"), "'none' matches no cell"),
        (WIDE, ("--loss", "huge"), "zero_one"),
        (WIDE, ("-o", "out.ods"), "not supported"),
        (WIDE, ("-m", "ordnal"), "Did you mean 'ordinal'"),
        (WIDE, ("--set", "rnak=2"), "no parameter 'rnak'"),
        (WIDE, ("--encoding", "klingon"), "unknown encoding"),
        (WIDE, ("-o", "nowhere/out.csv"), "there is no folder"),
        (WIDE, ("-m", "failing"), "RuntimeError: out of luck"),
        (b"a,b\n1,2\nZo\xeb,3\n", (), "line 3: this is not utf-8 text"),
        (b"a,b\n1\x00,2\n", (), "line 2: there is a NUL"),
        (LONG + "ann,x,3\n", (), "lines 2 and 6: 'ann' and 'x' have two values"),
        (LONG + "ANN,z,3\n", (), "'ann' and 'ANN' differ only in letter case"),
        ("n,day,a,b\nx,mo,1,\nx,tu,,2\ny,mo,1,2\ny,tu,2,2\n", (), "--layout long or"),
        (LONG + ",x,3\n", (), "line 6, column 'user': the id is blank"),
    ],
)
def test_a_bad_or_ambiguous_file_gets_one_line_with_cause_and_place(
    fill, content, options, message
):
    result = fill(content, *options)
    assert (result.status, result.out) == (1, "")
    assert result.err.splitlines()[-1].startswith("discretemc: error: ")
    assert message in result.err.splitlines()[-1]


def test_columns_that_start_far_down_are_understood(fill):
    top = "a,note,b\n" + "1,,-9\n" * 1200
    result = fill(top + "2,late,hi\n2,,lo\n", "--levels", "lo,hi", "--missing", "-9")
    assert result.out.splitlines() == (top.replace("-9", "hi") + "2,late,hi\n2,,lo").splitlines()


def test_it_says_how_it_read_the_file(fill):
    err = fill("Title\nid;a;town;b\n1;1,5;Rome;\n2;;Oslo;\n").err
    for part in ("semicolons", "line 2", "decimal commas", "(ids): 'id'", "'town'", "them): 'b'"):
        assert part in err


def test_formulas_stay_text_and_all_else_stays_as_it_was(fill):
    content = "=h,a\n=1+1,-1\n@me,\n-x,-1\n+44 20,-1\n--,-1\n"
    guarded = "'=h,a\n'=1+1,-1\n'@me,-1\n'-x,-1\n+44 20,-1\n--,-1\n"
    result = fill(content)
    assert result.out == guarded
    assert "formula" in result.err
    assert fill(guarded).out == guarded
    assert fill(content, "--verbatim").out == guarded.replace("'", "")
    assert fill("row,col,value\n=a,x,1\nb,@y,2\n").out.endswith("'=a,'@y,2\nb,x,1\n")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(" \t\n\"',;|=-#07a\xe9", max_size=5), min_size=3, max_size=3))
def test_any_id_comes_out_as_it_went_in(fill, ids):
    content = io.StringIO()
    csv.writer(content).writerows([["id", "a", "b"], *([text, 1, ""] for text in ids), ["", "", 2]])
    out = csv.reader(io.StringIO(fill(content.getvalue(), "--verbatim").out))
    assert list(out)[1:] == [[text, "1", "2"] for text in [*ids, ""]]


def test_asked_cells_include_seen_and_unknown_ones(fill, tmp_path):
    (tmp_path / "pairs.csv").write_text("Item;User\ny;bob\nx;ann\nx;zed\n")
    result = fill(LONG, "--cells", "pairs.csv")
    assert result.out == "user,item,rating\nbob,y,4\nann,x,1\nzed,x,2\n"
    assert "1 row id, such as 'zed'" in result.err
    (tmp_path / "pairs.csv").write_text("bob,y\n")
    assert fill(LONG, "--cells", "pairs.csv").out == "user,item,rating\nbob,y,4\n"


def test_an_absurd_answer_is_refused_before_the_fit(fill):
    lines = "".join(f"u{n},i{n},{n % 5}\n" for n in range(4000))
    result = fill("user,item,rating\n" + lines, "-m", "failing")
    assert "15,996,000 gaps" in result.err


def test_added_lines_cover_every_gap_once(fill, monkeypatch):
    monkeypatch.setattr("discretemc.cli.layouts.long._CELLS_AT_ONCE", 7)
    entries = dmc.datasets.make_ratings(12, 9, density=0.6, random_state=0).train.to_frame()
    out = pd.read_csv(io.StringIO(fill(entries.to_csv(header=False, index=False)).out), header=None)
    assert len(out) == len(out[[0, 1]].drop_duplicates()) == 12 * 9


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("u77,", '"u77",'),
        lambda text: text.replace("\nu900,", "\n\n,,,,\nu900,"),
        lambda text: text.replace("\nu5001,", ",,\nu5001,"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.rstrip("\n"),
        lambda text: text + "  \n\n \n\n\n\n ",
    ],
)
@pytest.mark.parametrize("gap", ["", "NA", " n/A"])
def test_a_tall_file_keeps_every_observed_cell(fill, change, gap):
    rng, size = np.random.default_rng(0), 7000
    table = pd.DataFrame(
        {
            "name": [f"u{n}" for n in range(size)],
            "real": [f"{x:.4f}" for x in rng.normal(size=size)],
            "count": rng.integers(0, 9999, size).astype(str),
            "item": rng.integers(1, 4, size).astype(str),
            "code": [f"{n:05d}" for n in range(size)],
        }
    )
    table.loc[0, ["real", "count"]] = "9.5000", "10000"
    gaps, expected = table.copy(), table.copy()
    for col, step, top in (("real", 7, "9.5000"), ("count", 11, "10000"), ("item", 5, "3")):
        gaps.loc[1000::step, col], expected.loc[1000::step, col] = gap, top
    result = fill(change(gaps.to_csv(index=False)))
    assert result.out.splitlines() == expected.to_csv(index=False).splitlines(), result.err


@pytest.mark.parametrize(
    ("line", "message"), [("1.5,x", "line 40002, column 'b'"), ("1.5", "line 40002: the table")]
)
def test_a_fault_deep_in_a_tall_file_is_placed(fill, line, message):
    lines = "".join(f"{n}.25,{n}.5\n" for n in range(40_000))
    assert message in fill(f"a,b\n{lines}{line}\n1.5,2.5\n").err


def test_the_input_is_overwritten_only_when_asked(fill, tmp_path):
    (tmp_path / "link.csv").symlink_to("in.csv")
    assert "--overwrite" in fill(WIDE, "-o", "link.csv").err
    assert (tmp_path / "in.csv").read_text() == WIDE
    assert fill(WIDE, "-o", "in.csv", "--overwrite").status == 0
    assert "NA" not in (tmp_path / "in.csv").read_text()


def test_a_failure_while_writing_leaves_the_old_output(fill, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert fill(LONG, "-o", "out.csv", "-m", "failing").status == 1
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.csv"]


def test_an_output_file_suits_the_program_that_saved_the_input(fill, run, tmp_path):
    fill("\ufeffa;b\n1,5;2\n;3\n", "-o", "out.csv.gz")
    written = gzip.decompress((tmp_path / "out.csv.gz").read_bytes())
    assert written.decode() == "\ufeffa;b\n1,5;2\n1,5;3\n"
    run("complete", "out.csv.gz", "-o", "out.tsv")
    assert (tmp_path / "out.tsv").read_text("utf-8-sig") == "a\tb\n1,5\t2\n1,5\t3\n"


def test_the_default_method_gives_the_librarys_answer(run):
    table, _ = dmc.datasets.make_survey(80, 4, random_state=0)
    table = table.round(3)
    table.to_csv("in.csv", index=False)
    filled = pd.read_csv(io.StringIO(run("complete", "in.csv", "--jobs", "1").out))
    expected = dmc.complete(table, random_state=0, n_jobs=1)
    pd.testing.assert_frame_equal(filled, expected, check_dtype=False, atol=6e-4)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ml-100k/u.data", (943, 1682)), ("ml-latest-small/ratings.csv", (610, 9724))],
)
def test_movielens_files_need_no_options(run, data_folder, name, shape):
    result = run("compare", str(data_folder / "originals" / name), "-m", "doublemean", "--csv")
    assert f"{shape[0]} row ids" in result.err
    assert f"{shape[1]:,} column ids" in result.err
    assert pd.read_csv(io.StringIO(result.out))["rmse"][0] < 1


def test_compare_ranks_methods_and_survives_a_failure(run):
    dmc.datasets.make_ratings(40, 20, random_state=0).train.to_frame().to_csv("in.csv")
    result = run("compare", "in.csv", "-m", "highest,failing,doublemean", "--folds", "2")
    assert [line.split()[0] for line in result.out.splitlines()[1:]] == ["doublemean", "highest"]
    assert "failing failed" in result.err
    assert run("compare", "in.csv", "-m", "failing").status == 1


def test_demo_beats_its_baseline(run):
    lines = run("demo", "--jobs", "1").out.splitlines()
    rmse = {line.split()[0]: float(line.split()[-6]) for line in lines[5:8]}
    assert rmse["auto"] < 0.9 * rmse["doublemean"]


def test_methods_lists_kind_package_and_abilities(run):
    lines = {line.split()[0]: line.split()[1:] for line in run("methods").out.splitlines()}
    assert lines.keys() >= set(dmc.available())
    assert lines["optimal"][:2] == ["threshold", "discretemc"]
    assert "probabilities," in lines["ordinal"]


def test_help_loads_no_library():
    with process("complete", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as child:
        out, imports = child.communicate()
    assert b"--levels" in out
    assert b"argparse" in imports
    assert b"numpy" not in imports


@pytest.mark.parametrize(("ending", "status"), [("close", 141), ("interrupt", 130)])
def test_a_closed_pipe_and_ctrl_c_are_quiet(ending, status):
    lines = "".join(f"u{n},i{n},{n % 5}\n" for n in range(500))
    with process("complete", "-", "-m", "doublemean", stdin=subprocess.PIPE) as child:
        child.stdin.write(f"user,item,rating\n{lines}".encode())
        child.stdin.close()
        assert child.stdout.readline() == b"user,item,rating\n"
        if ending == "close":
            child.stdout.close()
        else:
            child.send_signal(signal.SIGINT)
            child.stdout.read()
        said = child.stderr.read().decode().splitlines()
    assert child.returncode == status
    assert [line.split()[0] for line in said] == ["Read", "A"]
