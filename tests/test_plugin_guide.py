"""Follow docs/plugins.md from an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

GUIDE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")


def test_the_guide_ends_in_a_passing_plugin(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name, text in re.findall(r"go(?:es)? in `(\S+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL):
        (source / name).write_text(text)

    def run(*arguments):
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        command, env = [sys.executable, "-m", *arguments], os.environ | {"PYTHONPATH": path}
        result = subprocess.run(command, cwd=source, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run("pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, ".")
    assert "15 passed" in run("pytest")
    assert re.search(r"shrunk\s+completer\s+shrunk-means", run("discretemc", "methods"))


def test_the_notebook_example_runs(capsys):
    exec(re.search(r"## Without a package.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1], {})
    assert "rowmean" in capsys.readouterr().out


def test_the_wrapper_example_runs():
    namespace = {}
    exec(re.search(r"### Wrapping.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1], namespace)
    assert namespace["RankBySize"]().fit([[1, 2], [2, 3], [3, 3]]).completer_.rank == 1
