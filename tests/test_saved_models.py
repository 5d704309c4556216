"""The files of every release still open, whole, with the same answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from saved_models.questions import ONLY_NEW_ROWS, TABLES, answers, questions_for
from toys import built_in_methods

import discretemc as dmc

SAVED = Path(__file__).parent / "saved_models"
FILES = sorted(SAVED.glob("*/*.dmc"))
COMPLETERS = [path for path in FILES if path.stem not in {*TABLES, *ONLY_NEW_ROWS}]


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def assert_same(found, recorded):
    for ability, expected in recorded.items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[ability], expected, 1e-4, 1e-6, err_msg=ability)
        else:
            assert found[ability] == expected, ability


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_the_answers_are_those_recorded(path, tmp_path):
    model = dmc.load(path)
    found = answers(path.stem, model)
    assert_same(found, json.loads(path.with_suffix(".json").read_text()))
    dmc.save(model, tmp_path / "again.dmc")
    np.testing.assert_equal(answers(path.stem, dmc.load(tmp_path / "again.dmc")), found)


@pytest.mark.parametrize("path", COMPLETERS, ids=name_of)
def test_an_old_model_still_draws_and_learns(path, tmp_path):
    model, asked = dmc.load(path), questions_for(path.stem)
    if hasattr(model, "sample"):
        draws = model.sample(asked.rows, asked.cols, 3)
        assert draws.shape == (3, len(asked.rows))
        assert np.isfinite(draws).all()
    if not asked.new_row:  # a network's new row would be a new column too
        return
    if hasattr(model, "partial_fit"):
        n_rows = model.observations_.shape[0]
        assert model.partial_fit(asked.new_entries()).observations_.shape[0] == n_rows + 1
    dmc.save(model, tmp_path / "again.dmc")
    cells = ["new"] * len(asked.cols), asked.cols
    estimates = dmc.load(tmp_path / "again.dmc").predict_continuous(*cells)
    assert np.isfinite(estimates).all()
    np.testing.assert_array_equal(estimates, model.predict_continuous(*cells))


def test_every_method_has_a_saved_file():
    assert {path.stem for path in FILES} >= set(built_in_methods())


def test_the_answers_recorded_before_the_first_files_were_saved():
    recorded = json.loads((SAVED / "0.1.0" / "answers.json").read_text())
    for name, expected in recorded["answers"].items():
        model = dmc.load(SAVED / "0.1.0" / f"{name}.dmc")
        if name == "imputer":
            found = model.transform(TABLES[name])[0]
        else:
            found = model.predict_continuous(recorded["rows"], recorded["cols"])
        np.testing.assert_allclose(found, expected, rtol=1e-4, err_msg=name)
