"""The command that runs the library beside its peers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not (ROOT / "benchmarks").exists(), reason="needs a checkout")


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.usefixtures("short_chains")
def test_quick_mode_adds_each_section_to_the_table_and_plot(tmp_path):
    from benchmarks.__main__ import main
    from benchmarks.sections import SECTIONS

    options = ["--quick", "--output", str(tmp_path)]
    command = [sys.executable, "-m", "benchmarks", *options, "recommend"]
    subprocess.run(command, cwd=ROOT, check=True)
    main([*options, *(name for name in SECTIONS if name != "recommend")])
    results = pd.concat(pd.read_csv(tmp_path / f"{name}.csv") for name in SECTIONS)
    assert (results["ours_seconds"] > 0).all()
    assert (
        results.loc[results["job"].isin(["fit", "fill all gaps"]), "ours_rmse"]
        .between(0, 1.2)
        .all()
    )
    table = (tmp_path / "ratios.md").read_text()
    assert "NumPy argpartition" in table
    assert table.count("**") == 2 * results["rival"].count()
    assert (tmp_path / "error_against_time.png").read_bytes().startswith(b"\x89PNG")


def test_a_race_takes_turns_keeps_the_best_and_marks_a_miss():
    from benchmarks.racing import Contender, Race
    from benchmarks.report import table

    seconds = iter([4.0, 6.0, 2.4])  # ours, the rival, ours again: both have then run enough
    own = Contender("ours", seconds.__next__, lambda: {"rmse": 0.5})
    rival = Contender("theirs", seconds.__next__, lambda: {"rmse": 0.75})
    result = Race("fit", "toy", own, rival, target=3).run(repeats=5)
    line = table(pd.DataFrame([result]).assign(conditions="a test")).splitlines()[2]
    assert "| 2.4 / 6 | **2.50** | 3 (missed) | 0.5000 / 0.7500 |" in line


def test_the_numpy_rival_does_the_job_of_recommend():
    from benchmarks.sections import top_columns

    seen = dmc.datasets.make_ratings(40, 60, random_state=0).train
    model = dmc.create("svd", rank=3, random_state=0).fit(seen)
    expected = model.recommend(seen.row_labels, n=5, by="value")["col"].to_numpy().reshape(-1, 5)
    np.testing.assert_array_equal(top_columns(*model.low_rank(), seen, 5), expected)


def test_tuning_sees_no_test_entry():
    from benchmarks.data import Data

    split = Data(quick=True).tall(2)
    tuning = split.for_tuning()
    assert pd.concat([tuning.train, tuning.test]).sort_index().equals(split.train)


def test_the_ranking_benchmark_prints_its_table(capsys):
    pytest.importorskip("implicit")
    from benchmarks.ranking import main

    main(["--quick", "accuracy", "newcomers", "pipeline", "lists"])
    table = capsys.readouterr().out
    assert table.count("| NDCG@10") == 25
    assert "nan" not in table
