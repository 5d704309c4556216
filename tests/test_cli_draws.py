"""Multiple imputation from the command line."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf

import discretemc as dmc
from discretemc.cli import main

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.standard_normal(80)
    table = pd.DataFrame({"x": x, "y": x + rng.standard_normal(80)}).round(6)
    table["smokes"] = np.where(x + rng.standard_normal(80) > 0, "yes", "no")
    table = table.mask(rng.random(table.shape) < [0, 0.3, 0.2])
    table.to_csv("in.csv", index=False)
    return table


def run(*options, file="in.csv"):
    return main(["complete", str(file), "--draws", "3", "--seed", "1", *options])


@pytest.mark.parametrize(
    ("name", "read"),
    [("o.csv", pd.read_csv), ("o.xlsx", pd.read_excel), ("o.parquet", pd.read_parquet)],
)
def test_the_file_holds_what_python_draws(table, name, read):
    assert run("--shift", "y=-1.5", "-o", name) == 0
    expected = dmc.complete_multiple(table, 3, shift={"y": -1.5}, random_state=1).to_long()
    pd.testing.assert_frame_equal(read(name), expected, check_dtype=False, atol=1e-3)


def test_spss_files_keep_their_labels(table):
    assert run("-o", "o.sav", file=CASES / "value-labels.sav") == 0
    before, about = pyreadstat.read_sav(CASES / "value-labels.sav")
    after, kept = pyreadstat.read_sav("o.sav")
    assert len(after) == 4 * len(before)
    assert kept.variable_value_labels == about.variable_value_labels


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--loss", "absolute"), "--loss"), (("--shift", "y=up"), "COLUMN=AMOUNT")],
)
def test_options_that_do_not_fit_are_named(table, capsys, options, message):
    assert run(*options) != 0
    assert message in capsys.readouterr().err


def test_mice_reads_the_file_and_pools_it_alike(table):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(mice)"]).returncode:
        pytest.skip("needs R with mice")
    assert run("-o", "long.csv") == 0
    script = """imp <- mice::as.mids(read.csv("long.csv", stringsAsFactors = TRUE))
    write.csv(summary(mice::pool(with(imp, lm(y ~ smokes + x)))), "pooled.csv")"""
    subprocess.run(["Rscript", "-e", script], check=True)
    long = pd.read_csv("long.csv").query("`.imp` > 0")
    ours = dmc.pool([smf.ols("y ~ smokes + x", own).fit() for _, own in long.groupby(".imp")])
    theirs = pd.read_csv("pooled.csv")[["estimate", "std.error", "df"]]
    np.testing.assert_allclose(ours[["estimate", "std_error", "df"]], theirs)
