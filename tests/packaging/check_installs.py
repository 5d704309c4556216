"""Install the committed project as users would, and run it outside the checkout.

Slow, since each install compiles the kernels: `make test-install` runs it.
"""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel_from_sdist(folder):
    run("git", "clone", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    return next(folder.glob("dist/*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_the_demo_and_the_readme_run_from_a_clean_install(source, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", source(tmp_path), cwd=tmp_path)
    assert "odmc" in run(tmp_path / "env/bin/discretemc", "demo", cwd=tmp_path)
    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    where = run(python, "-c", f"{example}\nprint(dmc.__file__)", cwd=tmp_path)
    assert str(tmp_path / "env") in where
    run(python, "-m", "discretemc", "new-plugin", "mine", cwd=tmp_path)
    run(python, "-m", "pip", "install", "./mine", cwd=tmp_path)
    run(python, "-c", "import discretemc as dmc; dmc.testing.check_completer('mine')", cwd=tmp_path)
