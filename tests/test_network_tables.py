"""Square tables of ties in `complete`, and edge lists on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import discretemc as dmc
from discretemc.cli import main

CASES = Path(__file__).parent / "cases"
N = 20
IS_UPPER = np.triu(np.ones((N, N), bool), 1)


def symmetric_table():
    """The whole table, and a copy with gaps, some of whose mirrors are known."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=N)
    names = [f"n{node}" for node in range(N)]
    truth = pd.DataFrame(np.digitize(size[:, None] + size, [-1, 0, 1]) + 1.0, names, names)
    truth = truth.mask(np.eye(N, dtype=bool))
    return truth, truth.mask(rng.random((N, N)) < 0.5)


@pytest.mark.parametrize("method", ["auto", "softimpute"])
def test_a_symmetric_table_stays_so_with_its_empty_diagonal(method):
    truth, table = symmetric_table()
    filled = dmc.complete(table, method, random_state=0)
    pd.testing.assert_frame_equal(filled, filled.T)
    pd.testing.assert_frame_equal(filled.isna(), truth.isna())
    pd.testing.assert_frame_equal(filled.where(table.T.notna()), table.T)
    assert np.nanmean((filled - truth).abs().where(table.isna() & table.T.isna())) < 0.5


def test_labels_may_be_positions_shuffled_or_in_a_column():
    table = symmetric_table()[1]
    filled = dmc.complete(table, "odmc", random_state=0)
    np.testing.assert_array_equal(dmc.complete(table.to_numpy(), "odmc", random_state=0), filled)
    pd.testing.assert_frame_equal(dmc.complete(table[::-1], "odmc", random_state=0), filled[::-1])
    by_column = dmc.complete(table.reset_index(), "odmc", random_state=0)
    np.testing.assert_array_equal(by_column.iloc[:, 1:], filled)


def test_every_draw_of_a_symmetric_table_is_symmetric():
    for draw in dmc.complete_multiple(symmetric_table()[1], 3, random_state=0):
        pd.testing.assert_frame_equal(draw, draw.T)


@pytest.mark.parametrize("half", [IS_UPPER, IS_UPPER.T])
def test_a_triangle_stays_one_unless_the_rest_is_asked_for(half):
    table = symmetric_table()[1].where(half)
    filled = dmc.complete(table, "odmc", random_state=0)
    np.testing.assert_array_equal(filled.notna(), half)
    whole = dmc.complete(table, "odmc", where=table.isna(), random_state=0)
    pd.testing.assert_frame_equal(whole, filled.fillna(filled.T))


def test_a_table_that_is_square_by_accident_is_filled_whole():
    cells = np.random.default_rng(0).normal(size=(N, N))
    for is_gap in IS_UPPER, np.eye(N, dtype=bool):
        assert np.isfinite(dmc.complete(np.where(is_gap, np.nan, cells), "doublemean")).all()


def test_a_sparse_matrix_may_be_a_network_and_any_table_may_be_declared_none():
    table = symmetric_table()[1]
    filled = dmc.complete(sparse.csr_array(table.fillna(0).to_numpy()), "odmc", random_state=0)
    np.testing.assert_array_equal(filled, dmc.complete(table, "odmc", random_state=0))
    plain = dmc.complete(table, "doublemean", levels=[1, 2, 3, 4], groups=False)
    assert plain.notna().all(axis=None)


def run(path, tmp_path, *options):
    output = tmp_path / "out.csv"
    status = main(["complete", str(path), "-o", str(output), *options])
    return None if status else output


def test_an_undirected_list_gets_each_missing_pair_once(tmp_path, capsys):
    given = pd.read_csv(CASES / "undirected-edges.csv")
    lines = pd.read_csv(run(CASES / "undirected-edges.csv", tmp_path))
    n_nodes = len({*given["source"], *given["target"]})
    pairs = set(map(frozenset, lines[["source", "target"]].to_numpy()))
    assert len(lines) == len(pairs) == n_nodes * (n_nodes - 1) // 2
    assert {len(pair) for pair in pairs} == {2}
    pd.testing.assert_frame_equal(lines[: len(given)], given)
    assert f"Filled {len(lines) - len(given)} gaps" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["edges-hash-comments.txt", "edges-percent-comments.txt"])
def test_comments_say_that_a_list_is_directed(name, tmp_path, capsys):
    lines = pd.read_csv(run(CASES / name, tmp_path), header=None)
    assert len(lines.drop_duplicates([0, 1])) == len(lines) == 30 * 29
    assert (lines[0] != lines[1]).all()
    assert set(lines[2]) == {-1, 1}
    assert "30 nodes, with directed ties" in capsys.readouterr().err


def test_the_command_line_asks_for_the_direction_and_names_a_conflict(tmp_path, capsys):
    path = tmp_path / "ties.csv"
    path.write_text("source,target,weight\nann,bo,1\nbo,cy,2\ncy,ann,3\ncy,di,1\nbo,ann,\n")
    assert run(path, tmp_path) is None
    assert "--directed or --undirected" in capsys.readouterr().err
    assert run(path, tmp_path, "--undirected").read_text().endswith("bo,ann,1\n")
    path.write_text(path.read_text() + "cy,bo,5\n")
    assert run(path, tmp_path, "--undirected") is None
    assert "lines 3 and 7: the undirected tie between" in capsys.readouterr().err


def test_a_symmetric_wide_file_stays_symmetric(tmp_path):
    truth, table = symmetric_table()
    table.to_csv(tmp_path / "wide.csv")
    filled = pd.read_csv(run(tmp_path / "wide.csv", tmp_path), index_col=0)
    pd.testing.assert_frame_equal(filled, filled.T)
    pd.testing.assert_frame_equal(filled.isna(), truth.isna())
