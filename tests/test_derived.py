"""Totals that are found, and functions that are declared."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import discretemc as dmc
from discretemc.cli import main
from discretemc.filling import TableWarning
from discretemc.filling.plan import Plan

QUICK = {"random_state": 0, "n_jobs": 1}
ITEMS = ["q1", "q2", "q3", "q4", "q5", "q6"]


def survey():
    return pd.read_csv(Path(__file__).parent / "cases" / "total.csv")


def with_gaps(whole, share=0.2):
    return whole.mask(np.random.default_rng(1).random(whole.shape) < share)


def fills_and_draws(table, **options):
    tables = [dmc.complete(table, **options, **QUICK)]
    tables += dmc.complete_multiple(table, 2, **options, **QUICK)
    for filled in tables:
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.where(table.notna()), table)
    return tables


def bodies(n=300):
    rng = np.random.default_rng(0)
    height = rng.normal(1.7, 0.1, n)
    weight = rng.normal(25, 4, n) * height**2
    return pd.DataFrame({"height": height, "weight": weight, "bmi": weight / height**2})


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("order", [[*ITEMS, "total"], ["total", *ITEMS]])
def test_a_total_is_found_and_kept(order, share):
    table = with_gaps(survey()[order], share)
    assert dmc.Schema.infer(table)["total"].reason.endswith("equal to " + " + ".join(ITEMS))
    for filled in fills_and_draws(table):
        assert (filled[ITEMS].sum(axis=1) == filled["total"]).all()
        assert filled[ITEMS].isin(range(1, 6)).all(axis=None)


def test_rounded_means_differences_and_totals_of_totals():
    rng = np.random.default_rng(0)
    t = pd.DataFrame(np.rint(3 + rng.normal(size=(600, 1)) + rng.normal(size=(600, 11))).clip(1, 5))
    t.columns = list("abcdefghijk")
    t = t.assign(first=t.a + t.b + t.c, second=t.d + t.e + 6 - t.f, change=t.k - t.j)
    t = t.assign(both=t["first"] + t.second, average=((t.g + t.h + t.i) / 3).round(2))
    for f in fills_and_draws(with_gaps(t, 0.1)):
        assert (f["first"] == f.a + f.b + f.c).all()
        assert (f.second == f.d + f.e + 6 - f.f).all()
        assert (f.both == f["first"] + f.second).all()
        assert (f.change == f.k - f.j).all()
        assert np.allclose(f.average, (f.g + f.h + f.i) / 3, atol=0.0051)
        assert f[list("abcdefghijk")].isin(range(1, 6)).all(axis=None)


def test_a_column_that_is_only_near_a_sum_is_no_total():
    table = survey()
    table["total"] += np.random.default_rng(0).random(len(table)) < 0.1
    assert not dmc.Schema.infer(table).totals


@pytest.mark.parametrize("formula", [lambda t: t.weight / t.height**2, "weight / height**2"])
def test_a_declared_function_holds_and_tells_its_parts(formula):
    whole = bodies()
    table = with_gaps(whole)
    is_implied = table.isna().sum(axis=1) == 1
    for filled in fills_and_draws(table, derived={"bmi": formula}):
        assert np.allclose(filled["bmi"], filled["weight"] / filled["height"] ** 2)
        assert np.allclose(filled[is_implied], whole[is_implied])


def test_a_function_with_steps_in_words():
    def size(t):
        return np.where(t.bmi > 27, "large", "usual")

    table = with_gaps(bodies().assign(size=size))
    for filled in fills_and_draws(table, derived={"size": size, "bmi": "weight / height**2"}):
        assert (filled["size"] == size(filled)).all()
        assert np.allclose(filled["bmi"], filled["weight"] / filled["height"] ** 2)


def test_a_constant_stays_constant_as_a_part():
    whole = bodies().assign(id=np.arange(300) // 5)
    whole["height"] = whole.groupby("id")["height"].transform("first")
    whole["bmi"] = whole["weight"] / whole["height"] ** 2
    table = with_gaps(whole).assign(id=whole["id"])
    table.loc[table["id"] < 10, "height"] = np.nan
    for filled in fills_and_draws(table, derived={"bmi": "weight / height**2"}):
        assert (filled.groupby("id")["height"].nunique() == 1).all()
        assert np.allclose(filled["bmi"], filled["weight"] / filled["height"] ** 2)


def test_an_imputer_keeps_the_total_in_a_single_new_row(tmp_path):
    dmc.save(dmc.Imputer(**QUICK).fit(survey()), tmp_path / "imputer")
    row = pd.DataFrame([[np.nan, 5, 5, 5, 5, 5, 26]], columns=[*ITEMS, "total"])
    assert dmc.load(tmp_path / "imputer").transform(row)[0, 0] == 1


def test_a_total_that_no_legal_fill_gives_is_reported():
    table = survey()
    table.loc[0, "total"] = 29
    with pytest.warns(TableWarning, match="observed 'total' in the rows 0"):
        assert dmc.complete(table, **QUICK).loc[0, ["q1", "total"]].tolist() == [5, 29]


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"BMI": "weight"}, "'BMI', which is not a column"),
        ({"bmi": "mass / height**2"}, "mass"),
        ({"bmi": "weight / (100 * height)**2"}, "misses its observed values"),
        ({"bmi": "weight / height**2", "weight": "bmi * height**2"}, "depend on themselves"),
        (["bmi"], "must be a dict"),
    ],
)
def test_bad_formulas_are_named(derived, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dmc.complete(with_gaps(bodies()), derived=derived)


def test_a_derived_column_that_is_a_part_of_another_keeps_its_bounds():
    rng = np.random.default_rng(0)
    now, before, earlier = rng.uniform(0, 50, (3, 60))
    now[0] = before[0] = 0
    table = pd.DataFrame({"now": now, "before": before, "earlier": earlier})
    table = table.assign(step=now - before, last_step=before - earlier)
    table.loc[0, ["earlier", "last_step"]] = np.nan
    derived = {"earlier": "before - last_step", "now": "earlier + step + last_step"}
    plan = Plan(dmc.Schema.infer(table).read(table), None, derived, has_features=False)
    filled = plan.filled(np.array([1.0, 5.0]))
    assert filled.loc[0, ["earlier", "last_step"]].tolist() == pytest.approx([0, 0], abs=1e-6)


def test_the_command_line_can_leave_totals_to_the_method(tmp_path, capsys):
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (60, 3)), columns=list("abc"))
    table["total"] = table.sum(axis=1)
    table.mask(np.eye(60, 4, dtype=bool)).to_csv(tmp_path / "in.csv", index=False)
    command = ["complete", str(tmp_path / "in.csv"), "-m", "doublemean"]
    for options, is_kept in ([], True), (["--no-derived"], False):
        assert main([*command, *options]) == 0
        output, said = capsys.readouterr()
        filled = pd.read_csv(io.StringIO(output))
        assert (filled["total"] == filled[list("abc")].sum(axis=1)).all() == is_kept
        assert ("Kept equal" in said) == is_kept
