"""Install the committed project as users would, and run it outside the checkout.

Slow, since it compiles the kernels: `make test-install` runs it. One compilation proves all three
sources, as the git URL holds only the files of the sdist, and the wheel is the one built from it.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
GENERATED = "build/cython-release"


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def git_url_of_the_sdists_files(clone):
    run("git", "clone", ROOT, clone, cwd=ROOT)
    # This spares the sdist a run of Cython. It is not committed, so the install starts afresh.
    shutil.copytree(ROOT / GENERATED, clone / GENERATED, copy_function=shutil.copy)
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", cwd=clone)
    with tarfile.open(next(clone.glob("dist/*.tar.gz"))) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
    left_out = set(run("git", "ls-files", cwd=clone).splitlines()) - shipped
    run("git", "rm", "--", *left_out, cwd=clone)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", *author, "commit", "-m", "Keep the sdist's files", cwd=clone)
    return f"git+{clone.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=clone).strip()}"


def test_the_demo_and_the_readme_run_from_a_git_url_and_from_a_wheel(tmp_path, monkeypatch):
    # pip keeps there the wheel that it builds from a URL which names a commit.
    monkeypatch.setenv("PIP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PIP_NO_CACHE_DIR", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)

    def python(*arguments):
        return run(tmp_path / "env/bin/python", *arguments, cwd=tmp_path)

    def check_the_main_job():
        assert "odmc" in run(tmp_path / "env/bin/discretemc", "demo", cwd=tmp_path)
        example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
        assert str(tmp_path / "env") in python("-c", f"{example}\nprint(dmc.__file__)")

    python("-m", "pip", "install", git_url_of_the_sdists_files(tmp_path / "clone"))
    check_the_main_job()

    (wheel,) = tmp_path.glob("cache/wheels/**/discretemc-*.whl")
    python("-m", "pip", "uninstall", "--yes", "discretemc")
    python("-m", "pip", "install", wheel)
    check_the_main_job()

    # No extra is installed here.
    python("-c", "import discretemc; help(discretemc)")
    python("-m", "discretemc", "new-plugin", "mine")
    python("-m", "pip", "install", "./mine")
    python("-c", "import discretemc as dmc; dmc.testing.check_completer('mine')")
