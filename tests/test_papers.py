import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from papers import data
from papers.__main__ import PAGE, main
from papers.experiments import EXPERIMENTS
from papers.figures import FIGURES
from papers.parts import Parts
from papers.printed import PRINTED
from papers.tables import tables, with_tables


@pytest.mark.usefixtures("short_chains")
def test_a_quick_run_writes_every_table_and_figure_and_resumes(tmp_path, capsys):
    quick, folder = ["--quick", "--output", str(tmp_path)], tmp_path / "quick"
    assert main(quick) == 0
    report = (folder / "tables.md").read_text("utf-8")
    assert "not run" not in report
    assert "nan" not in report
    assert all(imread(folder / name).std() > 0 for name in FIGURES)
    parts = Parts(folder / "parts", quick=True)
    for experiment in EXPERIMENTS:
        if experiment.name.startswith("noise"):
            errors = parts.finished(experiment)["RLMC"]["rmse"]
            assert errors.iloc[0] < errors.iloc[-1]

    capsys.readouterr()
    (folder / "parts" / "rlmc-athletes" / "TwoFactor.json").unlink()
    assert main(quick) == 0
    (only_line,) = capsys.readouterr().err.splitlines()
    assert only_line.startswith("rlmc-athletes: TwoFactor")
    assert (folder / "tables.md").read_text("utf-8") == report


def test_missing_data_is_reported_and_the_page_is_kept(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("DISCRETEMC_DATA", raising=False)
    page = PAGE.read_bytes()
    assert main(["--output", str(tmp_path), "--methods", "svt", "--docs"]) == 1
    assert "DISCRETEMC_DATA" in capsys.readouterr().err
    assert PAGE.read_bytes() == page


def test_the_page_has_a_place_for_every_table(tmp_path):
    fresh = {name: f"[{name}]" for name in tables(Parts(tmp_path, quick=False))}
    page = with_tables(PAGE.read_text("utf-8"), fresh)
    assert [page.count(table) for table in fresh.values()] == [1] * len(fresh)


def test_every_printed_figure_has_a_row():
    labels = {each.name: {row.label for row in each.rows} for each in EXPERIMENTS}
    assert all(set(rows) <= labels[name] for name, rows in PRINTED.items())


def test_shared_contacts_are_counted_among_the_best_connected():
    edges = pd.DataFrame([(0, 2), (0, 3), (0, 4), (0, 5), (1, 2), (3, 1), (1, 6)])
    network = data.shared_contacts(edges.set_axis(["row", "col"], axis=1), n_users=2)
    np.testing.assert_array_equal(network.to_array(), [[np.nan, 2], [2, np.nan]])


def test_the_noisy_product_is_scored_on_the_clean_matrix():
    clean, test = data.noisy_product((200, 20), 2, 0.33, 0, seed=0)
    noisy, same_test = data.noisy_product((200, 20), 2, 0.33, 0.5, seed=0)
    assert np.linalg.matrix_rank(clean.extend(test).to_array()) == 2
    assert np.array_equal(test.values, same_test.values)
    assert np.abs(noisy.values / clean.values - 1).max() == pytest.approx(0.5, abs=0.01)
