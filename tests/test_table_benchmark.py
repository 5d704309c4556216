"""The benchmark of tables beside missForest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not (ROOT / "benchmarks").exists(), reason="needs a checkout")


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import tables

    return tables


def test_only_hidden_cells_are_scored_and_an_unfilled_one_is_wrong(tables):
    truth = pd.DataFrame({"x": [0.0, 2, 4], "kind": ["a", "b", "c"]})
    table = pd.DataFrame({"x": [0, 2, np.nan], "kind": ["a", None, None]})
    filled = pd.DataFrame({"x": [0.0, 2, 3], "kind": ["a", "b", None]})
    assert tables.errors(truth, table, filled) == {"error": 0.5, "wrong": 0.5}


def test_no_held_out_table_is_tuned_on(tables):
    assert not set(tables.TUNING.split()) & set(tables.HELD_OUT.split())


def test_quick_mode_prints_a_table_for_each_part(tables, capsys):
    pytest.importorskip("discretemc_peers")
    tables.main(["--quick", "--peers", "iterative"])
    printed = capsys.readouterr().out
    assert printed.count("|\n| --- |") == len(tables.PARTS)
    assert "iterative error ratio" in printed
