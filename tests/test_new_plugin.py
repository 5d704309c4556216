"""Make a plugin as its author would, and test and measure it with no network."""

import json
import math
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import discretemc as dmc
from discretemc.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # where asv and git keep their settings
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    paths = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def python(line, status=0):
    return run(sys.executable, "-m", *line.split(), status=status)


def make_and_install(name, *options):
    assert main(["new-plugin", name, *options]) == 0
    os.chdir(name)
    python("pip install --no-deps --no-build-isolation --target ../site .")


def commit():
    run("git", "add", ".")
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", ".")
    return run("git", "rev-parse", "HEAD")[:8]


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def errors_at(commit_hash):
    (path,) = Path(".asv/results").glob(f"*/{commit_hash}-*.json")
    errors, (methods, _), *_ = json.loads(path.read_text())["results"]["methods.Error.track_rmse"]
    return {method.strip("'"): error for method, error in zip(methods, errors, strict=True)}


# A strategy fits five times over, so it gets only the checks that its own code can affect.
@pytest.mark.parametrize(
    ("name", "kind", "checks"),
    [("my-2nd_try", "completer", "check"), ("class", "threshold", "levels or beats or saving")],
)
def test_a_new_plugin_passes_its_tests(name, kind, checks):
    make_and_install(name, "--kind", kind)
    assert f"{name}-check_saving] PASSED" in run(sys.executable, "-m", "pytest", "-vk", checks)
    entry_points = tomllib.loads(Path("pyproject.toml").read_text())["project"]["entry-points"]
    assert list(entry_points) == [f"discretemc.{kind}s"]
    assert "${{ vars.DISCRETEMC_SOURCE }}" in Path(".github/workflows/ci.yml").read_text()


def test_asv_measures_each_commit_and_keeps_results_under_their_own_names():
    make_and_install("mine")  # a copy that goes stale
    run("git", "init")
    old = commit()
    source = "src/discretemc_mine/__init__.py"
    Path("src/discretemc_mine/first.py").write_text(Path(source).read_text())
    edit(source, "shrinkage=2.0", "shrinkage=1e3")
    edit("pyproject.toml", "\nmine =", '\nadded = "discretemc_mine.first:MineCompleter"\nmine =')
    edit("benchmarks/methods.py", '"mine", "doublemean", "odmc", "ordinal"', '"added", "mine"')
    new = commit()
    edit(source, "shrinkage=1e3", "shrinkage=2.0")  # not committed, so not measured

    python("asv machine --yes")
    report = python("asv continuous --bench track_rmse --factor 1.005 HEAD~1 HEAD", status=1)
    assert "PERFORMANCE DECREASED" in report
    before, after = errors_at(old), errors_at(new)
    assert math.isnan(before["added"])
    assert after["added"] == before["mine"] < 0.95 * after["mine"]


def test_asv_never_takes_the_installed_copy_for_code_that_was_not_committed():
    make_and_install("mine")
    run("git", "init")
    edit(".gitignore", "build/", "build/\nsrc/")
    commit()
    python("asv machine --yes")
    assert "discretemc_mine is not in this commit" in python("asv run", status=1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[(name, "cannot name") for name in ["", "a/b", "..", "My", "2nd", "a b", "a--b", "a-"]],
        *[(name, "cannot name") for name in ["naïve", "a\n", "a" * 41]],
        ("discretemc-mine", "leave discretemc out"),
        ("odmc", "a method named 'odmc' is installed"),
        ("neighbours", "a package named discretemc-neighbours is installed"),
    ],
)
def test_a_bad_name_is_refused(name, cause, capsys):
    assert main(["new-plugin", name]) == 1
    assert cause in capsys.readouterr().err
    assert not os.listdir()


@pytest.mark.parametrize("path", [Path("mine"), Path("mine/README.md")])
def test_nothing_is_overwritten(path, capsys):
    path.parent.mkdir(exist_ok=True)
    path.write_text("my work")
    assert main(["new-plugin", "mine"]) == 1
    assert "mine exists already" in capsys.readouterr().err
    assert [file for file in Path().rglob("*") if file.is_file()] == [path]
    assert path.read_text() == "my work"


def test_every_template_is_package_data():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    cli = Path(dmc.__file__).parent / "cli"
    patterns = settings["package-data"]["discretemc.cli"]
    assert {path for glob in patterns for path in cli.glob(glob)} == set(cli.glob("templates/*"))
