"""Run the examples of docs/plugins.md. test_new_plugin.py follows its commands."""

import re
from pathlib import Path

import discretemc as dmc

GUIDE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")


def test_the_first_class_conforms():
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], namespace)
    dmc.testing.check_completer(namespace["ShrunkMeans"])


def test_the_notebook_example_runs(capsys):
    exec(re.search(r"## Without a package.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1], {})
    assert "rowmean" in capsys.readouterr().out


def test_the_wrapper_example_runs():
    namespace = {}
    exec(re.search(r"### Wrapping.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1], namespace)
    assert namespace["RankBySize"]().fit([[1, 2], [2, 3], [3, 3]]).completer_.rank == 1
